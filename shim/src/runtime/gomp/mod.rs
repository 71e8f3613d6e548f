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
    // An OpenMP task has a queue too, but runs at once.
    is_async: || {
        let is_queued = |it: &Request| {
            it.is_async() && it.flags & accscope_wire::records::gomp::flag::OPENMP == 0
        };
        placement::with_current(|current| current.is_some_and(|it| is_queued(&it.request)))
    },
    transfer: super::tasks::transfer,
};
