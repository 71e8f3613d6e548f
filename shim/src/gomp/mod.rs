//! GCC's runtime, libgomp: OpenACC and OpenMP target.

mod arrays;
mod constructs;
mod fatal;
mod globals;
pub mod gpu;
mod managed;
mod on_device;
pub mod placement;
mod plugin;
mod request;
mod requirements;
mod routines;
mod selection;
mod substitute;
mod target;
mod target_routines;

pub(crate) use request::Request;
