//! Stands between libgomp and its real plug-in, to learn when a directive's items are all in place.

use super::{placement, plugin};
use crate::base::arch::Call;
use crate::base::wrapper::Wrapper;
use crate::{check, cu, hook, values};

type Forward<'a> = &'a dyn Fn(&Call) -> usize;

/// On the [fast path](super::fast_path), a wrapper only tells the request of its call.
macro_rules! entry {
    () => {
        use self::full as entry;
    };
    ($note:ident) => {
        crate::either_path!(entry => fast, full);

        #[unsafe(link_section = ".text.hot")]
        extern "C-unwind" fn fast(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> u64 {
            type Real = extern "C-unwind" fn(u64, u64, u64, u64, u64, u64) -> u64;
            // SAFETY: only `entry` comes here, while the fast path is open, and for a function of
            // at most six integers or pointers.
            unsafe {
                placement::on_fast_path().$note();
                std::mem::transmute::<usize, Real>(WRAPPER.real())(a, b, c, d, e, f)
            }
        }
    };
}

/// Each line is `NAME [WHAT THE FAST PATH NOTES] => HANDLER`.
macro_rules! wrappers {
    ($($name:ident $([$fast:ident])? => $handler:expr,)*) => {
        $(mod $name {
            use super::*;
            #[unsafe(link_section = ".data.hot")]
            pub static WRAPPER: Wrapper = Wrapper::new(entry);
            entry!($($fast)?);
            hook!(full => |call| {
                // SAFETY: it is the function that was looked up, and none takes more than seven arguments.
                let forward = |call: &Call| unsafe { call.forward_counted(WRAPPER.real(), 7) };
                let handler: fn(&Call, Forward) -> usize = $handler;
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
    alloc [note_allocation] => |call, forward| {
        placement::allocating(call.arg(1));
        forward(call)
    },
    run => |call, forward| {
        placement::ask_ahead();
        launch(call, forward)
    },
    openacc_exec [note_launch] => launch,
    openacc_async_exec => launch,
    // libgomp ends a queued directive's mappings in a callback. Checks must see that at once.
    openacc_async_queue_callback => |call, forward| {
        // SAFETY: it takes nothing.
        if !check::has_started() || !unsafe { cu!(cuCtxSynchronize()) } {
            return forward(call);
        }
        // SAFETY: the arguments are a queue, which is empty, a callback and what it takes.
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(usize)>(call.arg(1))(call.arg(2)) };
        0
    },
}

#[inline(always)]
fn launch(call: &Call, forward: Forward) -> usize {
    placement::settle();
    values::is_on().then(values::placed);
    let result = forward(call);
    // With NVIDIA's driver, its hook has come first.
    placement::launched();
    result
}
