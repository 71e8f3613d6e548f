//! Tells the recorder what it cannot see of processes that are not its children: which ranks have
//! started, and which processes ended of their own accord and not by a signal.
//!
//! An end may come from a signal handler or a child of `vfork`, so it takes no lock and allocates nothing.

use crate::base::session;
use crate::{libc_function, tap};
use accscope_wire::launcher::Membership;
use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub(crate) fn note_start() {
    let Some(header) = session::header() else { return };
    if let Some(member) = Membership::from_environment() {
        header.ranks.insert(member.rank, member.ranks);
    }
    extern "C" fn at_exit(_: c_int, _: *mut c_void) {
        note_end();
    }
    // Unlike `atexit`, this is tied to no library, so it runs after every library's destructors.
    // SAFETY: the handler ignores its arguments, and a preloaded library is never unloaded.
    unsafe { on_exit(at_exit, std::ptr::null_mut()) };
}

/// The program is exiting, or is about to be replaced by another.
pub(crate) fn note_end() {
    if let Some(header) = session::header() {
        header.note_orderly_end(std::process::id());
    }
}

macro_rules! exits {
    ($($name:ident),+) => {$(
        tap!(#[unsafe(no_mangle)] $name => |call| {
            note_end();
            libc_function!($name).require(call.pc())
        });
    )+};
}

exits!(_exit, _Exit, quick_exit);
