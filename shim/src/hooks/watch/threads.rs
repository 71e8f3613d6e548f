//! The start and the end of the program's threads.

use crate::base::{arch, protection};
use crate::observe::dry_run;
use crate::{before, hook, libc_function};

hook!(#[unsafe(no_mangle)] accscope_watch_pthread_create => |call| {
    let real = libc_function!(pthread_create).require(call.pc());
    // SAFETY: it is the function that was called, and takes four arguments.
    let create = |arguments: [usize; 4]| unsafe { arch::call_with(real, &arguments) };
    let arguments = std::array::from_fn(|index| call.arg(index));
    if dry_run::is_copy() {
        return create(arguments);
    }
    // SAFETY: they are this call's.
    unsafe { protection::spawn(call.pc(), arguments, create) }
});

before!(pthread_exit => |_| protection::thread_is_ending());
