//! The start and the end of the program's threads.

use crate::{arch, before, check, hook, libc_function, protection};

hook!(#[unsafe(no_mangle)] accscope_watch_pthread_create => |call| {
    let real = libc_function!(pthread_create).require(call.pc());
    // SAFETY: it is the function that was called, and takes four arguments.
    let create = |arguments: [usize; 4]| unsafe { arch::call_with(real, &arguments) };
    let arguments = std::array::from_fn(|index| call.arg(index));
    if check::is_rehearsal() {
        return create(arguments);
    }
    // SAFETY: they are this call's.
    unsafe { protection::spawn(call.pc(), arguments, create) }
});

before!(pthread_exit => |_| protection::thread_is_ending());
