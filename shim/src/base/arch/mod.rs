//! Everything that depends on the processor.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("the shim supports x86-64 Linux only");

mod x86_64;
pub use x86_64::*;
