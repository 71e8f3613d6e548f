//! What the shim keeps for each thread. None of it has a destructor, so it outlives theirs.

use crate::base::arch;
use std::cell::Cell;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

/// What every directive needs, since this is quicker to reach than a `thread_local!`. It starts as zeros.
#[repr(C)]
pub struct Thread {
    /// The same as `request` while libgomp's fast path is open, and otherwise null.
    /// It comes first for [`either_path!`](crate::either_path).
    pub fast_path: Cell<*const ()>,
    /// The number plus one.
    number: Cell<u32>,
    /// The program's instruction that called the runtime, while the thread is inside that call.
    directive: Cell<u64>,
    /// A generation of libgomp's choices, and the thread's OpenACC device in it.
    pub chosen_device: Cell<(u32, u16)>,
    /// The bounds of the latest module that it called libgomp from.
    pub calling_module: Cell<(usize, usize)>,
    /// The request that libgomp is carrying out for it, or null.
    pub request: Cell<*const ()>,
    /// What NVIDIA's hooks keep for it, or null before its first call to them.
    pub nvidia_state: Cell<*const ()>,
    /// The program's call that NVIDIA's runtime is carrying out, or null.
    pub nvidia_call: Cell<*const arch::Call>,
    /// Null until it is first needed.
    errno: Cell<*mut i32>,
    /// The bounds of its [stack](crate::base::frames::stack), once they are known.
    pub stack: Cell<(usize, usize)>,
    /// The runtime that it last called, for the driver's hooks, or null.
    pub runtime: Cell<*const ()>,
    /// Whether it is inside a call to the driver that is being recorded.
    pub in_driver: Cell<bool>,
    /// Under checks, whether it is between the calls of one directive, or in one of them.
    pub is_open: Cell<bool>,
    /// Whether it has launched a kernel that the checks have yet to conclude.
    pub has_launch: Cell<bool>,
    /// Whether it has run ahead of a stop, which must be over before its call returns.
    pub is_ahead: Cell<bool>,
    /// The driver's device when it was last asked.
    pub driver_device: Cell<u16>,
    pub binding: Cell<Binding>,
    /// Null, or the byte that tells the kernel whether to [dispatch](crate::base::protection) its system calls.
    pub selector: Cell<*const AtomicU8>,
    /// How many [`Suspended`](crate::base::protection::Suspended) it holds.
    pub suspensions: Cell<u32>,
    /// Whether its start routine is over.
    pub is_ending: Cell<bool>,
    pub has_small_stack: Cell<bool>,
    /// Whether it is [alone](crate::base::allocator::alone) in the heap's quick part.
    pub keeps_blocks: Cell<bool>,
}

/// The driver's device and context behind one of libgomp's devices. It starts as zeros.
#[derive(Clone, Copy)]
pub struct Binding {
    /// Which of them it holds for.
    pub target: u64,
    pub context: u64,
    pub device: u16,
}

const _: () = assert!(size_of::<Thread>() <= 8 * arch::LOCAL_WORDS);

#[inline(always)]
pub fn with<T>(work: impl FnOnce(&Thread) -> T) -> T {
    // SAFETY: the words are large enough, zeros are a valid `Thread`, and only this thread has them.
    work(unsafe { &*arch::local_words().cast() })
}

/// Whether this thread is inside a call to a runtime.
pub fn is_in_runtime() -> bool {
    with(Thread::directive).is_some()
}

/// Whether this thread is inside NVIDIA's runtime or driver, which never call the program back.
pub fn is_in_nvidias_code() -> bool {
    with(|thread| thread.in_driver.get() || !thread.nvidia_call.get().is_null())
}

impl Thread {
    /// Threads are numbered from 0 as they first write a record.
    #[inline]
    pub fn number(&self) -> u32 {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        if self.number.get() == 0 {
            self.number.set(NEXT.fetch_add(1, Relaxed) + 1);
        }
        self.number.get() - 1
    }

    #[inline]
    pub fn errno(&self) -> *mut i32 {
        if self.errno.get().is_null() {
            // SAFETY: it takes nothing, and its result holds for the life of the thread.
            self.errno.set(unsafe { libc::__errno_location() });
        }
        self.errno.get()
    }

    /// The place of the directive that the runtime is carrying out on this thread, if any.
    #[inline]
    pub fn directive(&self) -> Option<u64> {
        Some(self.directive.get()).filter(|&pc| pc != 0)
    }

    /// Runs `work` as the directive at `pc`, or with 0 as the program's own code.
    #[inline(always)]
    pub fn within<T>(&self, pc: u64, work: impl FnOnce() -> T) -> T {
        let outer = self.directive.replace(pc);
        let result = work();
        self.directive.set(outer);
        result
    }
}
