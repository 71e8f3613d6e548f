//! The library that accscope preloads into a program. Its rules:
//!
//! - It never changes, hangs or crashes a correct program, and keeps `errno` as the real call left it.
//! - It is inert without its environment variable, and passes calls through once the recorder is gone.
//! - It starts no thread, holds no descriptor, and loads nothing that the user did not ask for.
//! - It allocates from its own heap, so the program's addresses are what they would have been.
//! - A hook on libc waits for the checks only where the call concerns mapped memory.
//! - Its bookkeeping runs inside [`shield`], so no panic reaches the program.
//! - A pointer whose validity no ABI promises is read through [`memory`].

// Hooks have the contracts of the functions that they replace.
#![allow(clippy::missing_safety_doc)]

mod allocator;
pub mod arch;
pub mod check;
pub mod cuda;
pub mod device;
pub mod dlsym;
mod exec;
pub mod fault;
pub mod frames;
mod futex;
pub mod gomp;
pub mod guarded;
mod lifecycle;
pub mod llvm;
pub mod memory;
pub mod modules;
pub mod nvidia;
mod places;
pub mod protection;
pub mod real;
pub mod session;
mod stack;
pub mod stdio;
pub mod stop;
mod strings;
pub mod thread;
pub mod watch;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

// The unwinder is linked in, so that libgcc_s is not loaded into programs that lack it.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

static CONSTRUCTED: AtomicBool = AtomicBool::new(false);

/// Whether the libraries that the program starts with are all loaded.
pub fn is_constructed() -> bool {
    CONSTRUCTED.load(Relaxed)
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        // Reads the variable before the program can clear its environment.
        shield(session::config);
        if session::config().is_some_and(|config| config.checks != 0 || config.managed != 0) {
            watch::heap::prepare();
        }
        watch::prepare();
        shield(lifecycle::note_start);
        CONSTRUCTED.store(true, Relaxed);
    }
    construct
};

/// Runs bookkeeping with `errno` kept. A panic in it ends tracing, and the program runs on.
#[inline(always)]
pub fn shield<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: the thread's errno is always there to be read and written.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let saved = unsafe { *errno };
    let result = catch_unwind(AssertUnwindSafe(work)).map_err(session::abandon).ok();
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}
