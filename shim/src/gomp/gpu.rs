//! Stands between libgomp and its real plug-in, to learn when it allocates and launches.

use super::{placement, plugin};
use crate::arch::Call;
use crate::dlsym::Wrapper;
use crate::hook;

macro_rules! wrappers {
    ($($name:ident => $handler:expr,)*) => {
        $(mod $name {
            use super::*;
            pub static WRAPPER: Wrapper = Wrapper::new(entry);
            hook!(entry => |call| {
                // SAFETY: it is the function that was looked up, and none takes more than seven arguments.
                let forward = |call: &Call| unsafe { call.forward(WRAPPER.real()) };
                let handler: fn(&Call, &dyn Fn(&Call) -> usize) -> usize = $handler;
                handler(call, &forward)
            });
        })*

        /// The wrapper for one of a plug-in's functions.
        pub fn wrapper(name: &[u8]) -> Option<&'static Wrapper> {
            let name = name.strip_prefix(b"GOMP_OFFLOAD_").filter(|_| !plugin::is_wanted())?;
            [$((stringify!($name), &$name::WRAPPER),)*].into_iter().find_map(|(known, wrapper)| (known.as_bytes() == name).then_some(wrapper))
        }
    };
}

wrappers! {
    alloc => |call, forward| {
        placement::allocating();
        forward(call)
    },
    run => launch,
    openacc_exec => launch,
    openacc_async_exec => launch,
}

fn launch(call: &Call, forward: &dyn Fn(&Call) -> usize) -> usize {
    placement::launching();
    forward(call)
}
