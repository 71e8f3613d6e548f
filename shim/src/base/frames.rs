//! The stack's frames, found with the unwinder that is linked into the shim.

use super::arch::RETURN_ADDRESS_BELOW_FRAME;
use super::thread;
use std::ffi::c_void;
use std::ops::Range;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> i32,
        state: *mut c_void,
    ) -> i32;
    fn _Unwind_FindEnclosingFunction(return_address: usize) -> usize;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// Calls `visit` with each return address and the stack pointer that it returns to, innermost
/// first, until it returns false.
pub fn walk(mut visit: impl FnMut(usize, usize) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(usize, usize) -> bool;
    unsafe extern "C" fn step(context: *mut c_void, visit: *mut c_void) -> i32 {
        const END_OF_STACK: i32 = 5;
        // SAFETY: the unwinder passes its context, and the pointer given to it below.
        let more =
            unsafe { (*visit.cast::<Visit>())(_Unwind_GetIP(context), _Unwind_GetCFA(context)) };
        if more { 0 } else { END_OF_STACK }
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: the callback matches, and `visit` outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}

/// Where the function around an instruction begins, or 0.
pub fn function(pc: usize) -> usize {
    // SAFETY: it only looks the address up.
    unsafe { _Unwind_FindEnclosingFunction(pc + 1) }
}

/// The addresses that this thread's stack may take.
#[inline]
pub fn stack() -> Range<usize> {
    thread::with(|thread| {
        let (low, top) = Some(thread.stack.get()).filter(|it| it.1 != 0).unwrap_or_else(find_stack);
        thread.stack.set((low.min(stack_pointer()), top));
        thread.stack.get().0..top
    })
}

/// Asking libc would allocate from the program's heap.
#[cold]
fn find_stack() -> (usize, usize) {
    let here = stack_pointer();
    let mut top = here;
    walk(|_, pointer| {
        top = top.max(pointer);
        true
    });
    (here.saturating_sub(1 << 16), top)
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let marker = 0u8;
    std::hint::black_box(&raw const marker) as usize
}

/// One activation of a function, known by the return address at its top.
#[derive(Clone, Copy, PartialEq)]
pub struct Frame {
    slot: usize,
    pub return_address: usize,
    /// The top of the stack that it is on.
    stack: usize,
}

impl Frame {
    /// The frame of this thread that an address lies in.
    pub fn holding(address: usize) -> Option<Self> {
        let stack = stack().end;
        let mut found = None;
        if (stack_pointer()..stack).contains(&address) {
            walk(|return_address, pointer| {
                let slot = pointer - RETURN_ADDRESS_BELOW_FRAME;
                found = (slot > address).then_some(Self { slot, return_address, stack });
                found.is_none()
            });
        }
        // A signal's frame, for one, keeps its return address elsewhere.
        found.filter(Self::lives)
    }

    /// Whether a stack pointer of the frame's own stack has risen past it.
    pub fn is_below(&self, stack_pointer: usize) -> bool {
        self.slot < stack_pointer && stack_pointer <= self.stack && self.stack == stack().end
    }

    /// Whether unwinding shows that the function has returned. It is slow, but not misled by a later
    /// frame that has left the return address in place.
    pub fn is_unwound(&self) -> bool {
        let mut above = None;
        if self.stack == stack().end {
            walk(|return_address, pointer| {
                let slot = pointer - RETURN_ADDRESS_BELOW_FRAME;
                above = (self.slot..self.stack).contains(&slot).then_some((slot, return_address));
                above.is_none()
            });
        }
        above.is_some_and(|found| found != (self.slot, self.return_address))
    }

    /// Whether the function is still running. Another call from the same place looks the same.
    pub fn lives(&self) -> bool {
        if self.stack != stack().end {
            return crate::base::memory::value(self.slot) == Some(self.return_address);
        }
        // SAFETY: the slot lies in the part of this thread's stack that is in use.
        self.slot > stack_pointer()
            && unsafe { (self.slot as *const usize).read_volatile() } == self.return_address
    }
}
