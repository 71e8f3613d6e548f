//! Stands between libgomp and its real plug-in, to learn when it allocates and launches.
//!
//! Under checks, queued work is finished as soon as it is queued, so that its effects can be
//! looked at. Races are still found, since they follow from the calls and not from the timing.

use super::placement::{self, with_current};
use super::plugin;
use crate::arch::Call;
use crate::check::{self, Launch};
use crate::device::Transfer;
use crate::dlsym::Wrapper;
use crate::{hook, shield, thread};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

type Forward<'a> = &'a dyn Fn(&Call) -> usize;

/// On the [short way](crate::cuda::brief), a wrapper only tells the request of its call.
macro_rules! entry {
    () => {
        use self::full as entry;
    };
    ($note:ident) => {
        crate::either_way!(entry => short, full);

        #[unsafe(link_section = ".text.hot")]
        extern "C-unwind" fn short(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> u64 {
            type Real = extern "C-unwind" fn(u64, u64, u64, u64, u64, u64) -> u64;
            // SAFETY: only `entry` comes here, while the short way is open, and for a function of
            // at most six integers or pointers.
            unsafe {
                placement::on_short_way().$note();
                std::mem::transmute::<usize, Real>(WRAPPER.real())(a, b, c, d, e, f)
            }
        }
    };
}

/// Each line is `NAME [WHAT THE SHORT WAY NOTES] => HANDLER`.
macro_rules! wrappers {
    ($($name:ident $([$short:ident])? => $handler:expr,)*) => {
        $(mod $name {
            use super::*;
            #[unsafe(link_section = ".data.hot")]
            pub static WRAPPER: Wrapper = Wrapper::new(entry);
            entry!($($short)?);
            hook!(full => |call| {
                // SAFETY: it is the function that was looked up, and none takes more than seven arguments.
                let forward = |call: &Call| unsafe { call.forward_counted(WRAPPER.real(), 7) };
                let handler: fn(&Call, Forward) -> usize = $handler;
                handler(call, &forward)
            });
        })*

        /// The wrapper for one of a plug-in's functions. Most matter only to the checks.
        pub fn wrapper(name: &[u8]) -> Option<&'static Wrapper> {
            let name = name.strip_prefix(b"GOMP_OFFLOAD_").filter(|_| !plugin::is_wanted())?;
            (check::is_on() || name == b"alloc" || name == b"run" || name.ends_with(b"_exec")).then_some(())?;
            [$((stringify!($name), &$name::WRAPPER),)*].into_iter().find_map(|(known, wrapper)| (known.as_bytes() == name).then_some(wrapper))
        }
    };
}

wrappers! {
    alloc [note_allocation] => allocate,
    free => release,
    fini_device => |call, forward| {
        check::gpu::forget_contexts();
        std::mem::take(&mut state().blocks).into_iter().for_each(|(address, bytes)| check::abandon(address..address + bytes));
        forward(call)
    },
    host2dev => |call, forward| upload(call, forward, false),
    dev2host => |call, forward| download(call, forward, false),
    run [note_launch] => |call, forward| launch(call, forward, false),
    openacc_exec [note_launch] => |call, forward| launch(call, forward, false),
    openacc_async_host2dev => |call, forward| upload(call, forward, true),
    openacc_async_dev2host => |call, forward| download(call, forward, true),
    openacc_async_exec => |call, forward| launch(call, forward, true),
    openacc_async_queue_callback => |call, forward| {
        if !check::has_started() {
            return forward(call);
        }
        // SAFETY: the arguments are a queue, which is empty, a callback and what it takes.
        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(usize)>(call.arg(1))(call.arg(2)) };
        0
    },
}

struct State {
    /// The size of each allocation, under checks.
    blocks: BTreeMap<usize, usize>,
    /// Whether the program has used a queue.
    queues: bool,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State { blocks: BTreeMap::new(), queues: false });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline(always)]
fn allocate(call: &Call, forward: Forward) -> usize {
    placement::allocating(call.arg(1));
    let address = forward(call);
    if address != 0 && check::has_started() {
        state().blocks.insert(address, call.arg(1));
    }
    address
}

fn release(call: &Call, forward: Forward) -> usize {
    let bytes = check::has_started().then(|| state().blocks.remove(&call.arg(1))).flatten();
    bytes.inspect(|bytes| check::freeing(call.arg(1)..call.arg(1) + bytes));
    forward(call)
}

fn transfer(call: &Call, host: usize, address: usize) -> Transfer {
    let pc = thread::with(thread::Thread::directive).unwrap_or(0);
    Transfer { device: call.int(0) as u32, pc, host, address, bytes: call.arg(3) }
}

fn complete(call: &Call, forward: Forward, queued: bool) -> usize {
    let result = forward(call);
    if queued && check::has_started() {
        state().queues = true;
        check::gpu::finish_queued_work();
    }
    result
}

fn upload(call: &Call, forward: Forward, queued: bool) -> usize {
    check::upload(&transfer(call, call.arg(2), call.arg(1)), || {
        complete(call, forward, queued) as u8 != 0
    })
    .into()
}

fn download(call: &Call, forward: Forward, queued: bool) -> usize {
    check::download(&transfer(call, call.arg(1), call.arg(2)), || {
        complete(call, forward, queued) as u8 != 0
    })
    .into()
}

#[inline(always)]
fn launch(call: &Call, forward: Forward, queued: bool) -> usize {
    if check::has_started() {
        return launch_checked(call, forward, queued);
    }
    placement::settle();
    let result = forward(call);
    // With NVIDIA's driver, its hook has come first.
    placement::launched();
    result
}

#[cold]
fn launch_checked(call: &Call, forward: Forward, queued: bool) -> usize {
    placement::launching();
    let prepare = |current: &placement::Current| {
        let concurrent = queued || state().queues;
        Launch::prepare(
            current.request.device.into(),
            current.pc,
            &[],
            &current.addresses(),
            concurrent,
            None,
        )
    };
    let launch = shield(|| with_current(|current| prepare(current?))).flatten();
    let result = complete(call, forward, queued);
    if let Some(launch) = launch {
        launch.on_queue(queued).conclude();
    }
    result
}
