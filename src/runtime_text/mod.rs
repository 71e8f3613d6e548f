//! Reads what runtimes print: their error messages, and the numbers and names in any of their lines.

#![forbid(unsafe_code)]

mod error;
pub mod scan;

pub use error::*;
