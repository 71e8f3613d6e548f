//! NVIDIA HPC SDK and PGI, whose runtime writes four kinds of text.

mod debug;
mod dump;
mod fatal;
mod notify;

pub use debug::Debug;
pub use dump::Dump;
pub use fatal::Fatal;
pub use notify::Notify;

const RUNTIME: &str = "NVIDIA";
