//! x86-64, with the System V calling convention.

mod call;
pub use call::*;

pub const PAGE: usize = 4096;
