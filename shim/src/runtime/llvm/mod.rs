//! LLVM's runtime, libomptarget: OpenMP target from clang and flang.

mod constructs;
mod devices;
mod fatal;
pub mod host_device;
mod images;
mod kernels;
mod mappings;
mod maps;
mod request;
mod sections;
mod values;

pub use devices::{choose, is_runtime};
pub use fatal::capture;
pub use kernels::wrapper;

pub static RUNTIME: crate::backend::Runtime = crate::backend::Runtime {
    launching: request::launching,
    launched: || {},
    allocated: || {},
    is_async: || false,
    transfer: super::tasks::transfer,
};
