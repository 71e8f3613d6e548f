//! Keeps the shim's fault handler in front of the program's, and notices when faults are blocked.

use super::{faults_are_unsafe, is_ours};
use crate::arch::Call;
use crate::real::Real;
use crate::{before, fault, hook, libc_function, modules, shield};
use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, sigaction};

fn note_mask(mask: &libc::sigset_t, call: &Call) {
    // The driver's own threads block everything, and never touch the program's arrays.
    // SAFETY: it is a valid set.
    if unsafe { libc::sigismember(mask, libc::SIGSEGV) } == 1
        && !modules::is_within(call.pc(), "libcuda")
    {
        faults_are_unsafe();
    }
}

before!(sigprocmask, pthread_sigmask => |call| {
    // SAFETY: the second argument is null or a set.
    if let Some(mask) = unsafe { (call.arg(1) as *const libc::sigset_t).as_ref() }.filter(|_| call.int(0) != libc::SIG_UNBLOCK) {
        note_mask(mask, call);
    }
});

fn forward(call: &Call, real: &Real) -> usize {
    // SAFETY: it is the function that was called, and takes at most three arguments.
    unsafe { call.forward_short(real.require(call.pc())) }
}

hook!(#[unsafe(no_mangle)] accscope_watch_sigaction => |call| {
    // SAFETY: the second argument is null or an action.
    let new = unsafe { (call.arg(1) as *const sigaction).as_ref() }.copied();
    let exchange = || {
        new.inspect(|new| note_mask(&new.sa_mask, call));
        fault::exchange(call.int(0), new.as_ref())
    };
    let Some(old) = (!is_ours(call)).then(|| shield(exchange)).flatten().flatten() else {
        return forward(call, libc_function!(sigaction));
    };
    // SAFETY: the third argument is null or a place for an action.
    if let Some(place) = unsafe { (call.arg(2) as *mut sigaction).as_mut() } {
        *place = old;
    }
    0
});

fn set_handler(call: &Call, real: &Real, sa_flags: i32) -> usize {
    // SAFETY: zeros are a valid action.
    let new = sigaction { sa_sigaction: call.arg(1), sa_flags, ..unsafe { std::mem::zeroed() } };
    let old = shield(|| fault::exchange(call.int(0), Some(&new))).flatten();
    old.map_or_else(|| forward(call, real), |old| old.sa_sigaction)
}

hook!(#[unsafe(no_mangle)] accscope_watch_signal => |call| set_handler(call, libc_function!(signal), SA_RESTART));

// What `signal` means in strict C.
hook!(#[unsafe(no_mangle)] accscope_watch___sysv_signal => |call| {
    set_handler(call, libc_function!(__sysv_signal), SA_RESETHAND | SA_NODEFER)
});
