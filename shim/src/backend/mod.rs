//! What moves data and runs kernels: the virtual device, or a GPU through the CUDA driver. Both tell
//! the checks of every copy and launch, whatever runtime asked for it.

pub mod cuda;
pub mod virtual_device;

use crate::base::arch::Call;
use crate::base::protection::Suspended;
use crate::base::{session, thread};
use crate::check;
use crate::observe::device::Device;
use accscope_engine::{Direction, Transfer};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static HAS_TASKS: AtomicBool = AtomicBool::new(false);

/// Whether an OpenMP task has run that nothing has waited for, so that a GPU might still be at it.
#[inline]
pub fn has_tasks() -> bool {
    HAS_TASKS.load(SeqCst)
}

pub fn set_has_tasks(has_tasks: bool) {
    HAS_TASKS.store(has_tasks, SeqCst);
}

/// What the driver's hooks ask of the runtime in whose directive they are called.
pub struct Runtime {
    /// A kernel is about to be launched. Under checks, it says what the kernel is given.
    pub launching: fn() -> Option<Given>,
    /// The same call has returned.
    pub launched: fn(),
    /// Device memory has been allocated.
    pub allocated: fn(),
    /// Whether the directive returns before its work is done.
    pub is_async: fn() -> bool,
    /// Under checks, has a function carry a copy out, and passes on whether it succeeded.
    pub transfer: fn(&Transfer, Direction, &mut dyn FnMut() -> bool) -> bool,
}

pub struct Given {
    pub device: u32,
    /// The directive.
    pub pc: u64,
    /// The addresses of the directive's items, on either side.
    pub addresses: Vec<usize>,
}

impl Runtime {
    /// The one whose directive this thread is in.
    fn current() -> Option<&'static Self> {
        let is_inside = thread::is_in_runtime() || thread::with(|thread| thread.is_open.get());
        let runtime = is_inside.then(|| thread::with(|thread| thread.runtime.get()))?;
        // SAFETY: it is null, or `directive` has set it to a static one.
        unsafe { runtime.cast::<Self>().as_ref() }
    }

    /// Runs a call to the runtime, with everything that belongs to it, as one directive.
    #[inline(always)]
    pub fn directive(
        &'static self,
        call: &mut Call,
        work: impl FnOnce(&mut Call) -> usize,
    ) -> usize {
        thread::with(|thread| thread.runtime.set(std::ptr::from_ref(self).cast()));
        check::directive(
            device,
            call,
            #[inline(always)]
            |call| {
                if check::has_started() {
                    virtual_device::queue::count_directive();
                }
                let result = work(call);
                if check::has_started() {
                    cuda::launches::finish_launch();
                }
                result
            },
        )
    }

    /// The same under checks, for a directive that takes several calls. `is_over` says if this was its last.
    pub fn part_of_directive(
        &'static self,
        call: &Call,
        work: impl FnOnce() -> usize,
        is_over: impl FnOnce() -> bool,
    ) -> usize {
        thread::with(|thread| thread.runtime.set(std::ptr::from_ref(self).cast()));
        thread::with(|it| it.is_open.set(it.is_open.get() || check::enter(device, call)));
        let suspended = Suspended::new();
        let result = work();
        cuda::launches::finish_launch();
        let is_over = is_over();
        drop(suspended);
        if is_over && thread::with(|thread| thread.is_open.replace(false)) {
            check::leave(call);
        }
        result
    }
}

/// Starts the checks before any directive, if they are on.
pub fn start_checks() {
    check::start(device());
}

fn device() -> &'static dyn Device {
    if session::is_on_gpu() { &cuda::memory::Gpu } else { &virtual_device::memory::VirtualDevice }
}
