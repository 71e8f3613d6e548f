//! Builds a program in a folder of its own, runs it under accscope, and reads the result.
//!
//! A test that fails keeps its folder, and prints the command that replays each trace in it.

// Each helper serves some topics only, and topics come and go.
#![allow(dead_code)]

mod command;
mod compiler;
mod events;
mod program;
mod pty;
mod run;
mod scenes;
mod scratch;

pub use command::*;
pub use compiler::*;
pub use events::*;
pub use program::*;
pub use pty::*;
pub use run::*;
pub use scratch::*;

/// How many sequences each random test tries, unless `ACCSCOPE_TEST_SEEDS` says otherwise.
pub fn seeds() -> u32 {
    std::env::var("ACCSCOPE_TEST_SEEDS").map_or(4, |count| count.parse().unwrap())
}
