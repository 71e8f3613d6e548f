//! GCC's runtime, libgomp: OpenACC and OpenMP target.

mod absent;
mod arrays;
mod constructs;
pub mod fast_path;
pub mod fatal;
mod globals;
pub mod gpu;
mod managed;
mod on_device;
mod placement;
mod plugin;
mod regions;
pub mod request;
mod requirements;
mod routines;
pub mod selection;
mod substitute;
mod target;
mod values;

pub(crate) use request::Request;

static RUNTIME: crate::backend::Runtime = crate::backend::Runtime {
    launching: placement::given,
    launched: placement::launched,
    allocated: fast_path::bind,
    is_async: || {
        placement::with_current(|current| current.is_some_and(|it| it.request.runs_later()))
    },
    transfer: super::tasks::transfer,
};
