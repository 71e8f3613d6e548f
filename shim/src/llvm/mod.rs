//! LLVM's runtime, libomptarget: OpenMP target from clang and flang.

pub mod checks;
mod constructs;
mod devices;
mod fatal;
mod images;
mod kernels;
mod maps;
mod request;

pub use devices::{choose, is_runtime};
pub use fatal::overhear;
pub use kernels::wrapper;
pub use request::launching;
