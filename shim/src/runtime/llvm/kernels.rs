//! Stands in front of the kernels of LLVM's host device, which looks each one up by name.

use super::{images, request};
use crate::base::arch::ENTRY_BYTES;
use crate::base::wrapper::Wrapper;
use crate::base::{session, shield};
use crate::{hook, numbered_entries};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Each device that is used has its own copy of each kernel.
const MAX_KERNELS: usize = 8192;

static WRAPPERS: [OnceLock<Wrapper>; MAX_KERNELS] = [const { OnceLock::new() }; MAX_KERNELS];

numbered_entries!(entries, MAX_KERNELS, enter);

hook!(enter => |call| {
    let real = WRAPPERS[call.entry_number()].get().map_or(0, Wrapper::real);
    // SAFETY: it is the kernel that was called.
    unsafe { request::launch(call, real) };
    0
});

/// A new wrapper, if the name is a kernel's.
pub fn wrapper(name: &[u8]) -> Option<&'static Wrapper> {
    static USED: AtomicUsize = AtomicUsize::new(0);
    type Entry = unsafe extern "C-unwind" fn();
    shield(|| images::is_kernel(name))?.then_some(())?;
    let number = USED.fetch_add(1, Relaxed);
    if number == MAX_KERNELS {
        session::caveat("the program has so many kernels that some of them are not looked into");
    }
    let wrapper = WRAPPERS.get(number)?;
    let address = entries as Entry as usize + number * ENTRY_BYTES;
    // SAFETY: it is the address of one of the entry points.
    let hook = unsafe { std::mem::transmute::<usize, Entry>(address) };
    Some(wrapper.get_or_init(|| Wrapper::new(hook)))
}
