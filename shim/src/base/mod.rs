//! What every other layer stands on: the processor, locks, the ring, faults and the loaded files.

pub mod allocator;
pub mod arch;
pub mod fault;
pub mod frames;
pub mod futex;
pub mod guarded;
pub mod heap;
pub mod memory;
pub mod modules;
pub mod pages;
mod places;
pub mod protection;
pub mod real;
pub mod session;
pub mod stack;
pub mod stdio;
pub mod stop;
pub mod strings;
pub mod thread;
pub mod watch;
pub mod wrapper;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static CONSTRUCTED: AtomicBool = AtomicBool::new(false);

/// Whether the libraries that the program starts with are all loaded.
pub fn is_constructed() -> bool {
    CONSTRUCTED.load(Relaxed)
}

pub fn finish_construction() {
    CONSTRUCTED.store(true, Relaxed);
}

/// Runs bookkeeping with `errno` kept. A panic in it ends tracing, and the program runs on.
#[inline(always)]
pub fn shield<T>(work: impl FnOnce() -> T) -> Option<T> {
    let errno = thread::with(thread::Thread::errno);
    // SAFETY: the thread's errno is always there to be read and written.
    let saved = unsafe { *errno };
    let result = catch_unwind(AssertUnwindSafe(work)).map_err(session::abandon).ok();
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}
