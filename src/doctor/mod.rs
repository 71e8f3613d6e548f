//! What this machine and a program allow, and what would mend the rest.

#![deny(unsafe_code)]

mod binary;
mod libgomp;
mod libraries;
mod machine;
#[allow(unsafe_code)]
pub mod nvidia;
mod packages;
#[allow(unsafe_code)]
pub mod probe;
mod program;

pub use binary::examine as examine_program;
pub use libgomp::substitute_for as substitute_libgomp;
pub use machine::{examine as examine_machine, has_gpu};
pub use program::Program;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Fine,
    /// Something is not available, and the rest works.
    Limited,
    /// There is nothing to trace until it is mended.
    Broken,
}

/// One line of the examination.
#[derive(Clone, Debug)]
pub struct Check {
    pub health: Health,
    pub subject: &'static str,
    pub state: String,
    pub fix: Option<String>,
}

impl Check {
    fn new(health: Health, subject: &'static str, state: impl Into<String>) -> Self {
        Self { health, subject, state: state.into(), fix: None }
    }

    fn fine(subject: &'static str, state: impl Into<String>) -> Self {
        Self::new(Health::Fine, subject, state)
    }

    fn limited(subject: &'static str, state: impl Into<String>) -> Self {
        Self::new(Health::Limited, subject, state)
    }

    fn broken(subject: &'static str, state: impl Into<String>) -> Self {
        Self::new(Health::Broken, subject, state)
    }

    fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
