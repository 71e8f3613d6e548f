//! What this machine and a program allow, and what would mend the rest.

mod machine;
mod program;

pub use machine::has_gpu;
pub use program::{Program, Unrunnable};
