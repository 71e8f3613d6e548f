//! Puts LLVM's host device on the virtual device's memory, and under its checks.
//!
//! That device allocates with `malloc` and transfers with `memcpy`, so this redirects those
//! imports of libomptarget's, and of nothing else.

use super::images;
use crate::backend::virtual_device;
use crate::backend::virtual_device::memory::{self, Use};
use crate::base::{arch, modules, session, shield, thread};
use crate::observe::dry_run;
use crate::runtime::tasks;
use crate::{check, real};
use accscope_engine::{Direction, Transfer};
use accscope_wire::arch::Registers;
use accscope_wire::records::process::Fatal;
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;

thread_local! {
    /// The device that this thread's call to the runtime is for, if that is checked.
    static DEVICE: Cell<Option<u32>> = const { Cell::new(None) };
    /// The widest moat that a new mapping of that call needs.
    static MOAT: Cell<usize> = const { Cell::new(0) };
}

/// Whether the runtime's devices are being checked.
pub fn are_on() -> bool {
    static REDIRECTED: OnceLock<bool> = OnceLock::new();
    let wanted =
        || session::config().is_some_and(|config| config.checks != 0 && config.virtual_device != 0);
    let redirect = || {
        let imports = [
            (c"malloc", allocate as *const () as usize),
            (c"free", release as *const () as usize),
            (c"memcpy", copy as *const () as usize),
        ];
        let runtime = modules::all().into_iter().find(|module| module.is_named("libomptarget."));
        runtime.is_some_and(|runtime| runtime.redirect(&imports))
    };
    images::count() > 0
&& !super::mappings::are_checked_on_gpu()
        && check::is_on()
        && *REDIRECTED.get_or_init(|| {
            let redirected = wanted() && images::only_for_processor() && !images::requires_unified_memory() && redirect();
            if !redirected {
                session::caveat("contents and accesses were not checked: for clang and flang, that takes separate memory, and a build for the device that was asked for");
            }
            redirected
        })
}

/// Runs a call to the runtime that is for this device.
pub fn on_device<T>(device: u16, moat: usize, work: impl FnOnce() -> T) -> T {
    let outer = DEVICE.replace((shield(are_on) == Some(true)).then_some(device.into()));
    let outer_moat = MOAT.replace(moat);
    let result = work();
    MOAT.set(outer_moat);
    DEVICE.set(outer);
    result
}

fn directive() -> u64 {
    thread::with(thread::Thread::directive).unwrap_or(0)
}

extern "C" fn allocate(bytes: usize) -> *mut c_void {
    match DEVICE.get() {
        Some(device) => shield(|| memory::allocate(device, bytes, Use::Whole, MOAT.get()))
            .flatten()
            .unwrap_or(0) as _,
        // SAFETY: it takes any size.
        None => unsafe { libc::malloc(bytes) },
    }
}

unsafe extern "C" fn release(address: *mut c_void) {
    if shield(|| virtual_device::free(address as usize) || memory::is_freed(address as usize))
        != Some(true)
    {
        // SAFETY: it is not ours, so it came from `malloc`.
        unsafe { libc::free(address) };
    }
}

unsafe extern "C" fn copy(to: usize, from: usize, bytes: usize) -> usize {
    // SAFETY: the runtime vouches for both ranges.
    let copy = || unsafe { libc::memmove(to as _, from as _, bytes) } as usize == to;
    let on_device = |address| memory::is_live(address) || virtual_device::is_in_image(address);
    let transfer = |host, address| Transfer {
        device: DEVICE.get().unwrap_or(0),
        pc: directive(),
        host,
        address,
        bytes,
    };
    let checked = |transfer: Transfer, direction| {
        tasks::transfer(&transfer, direction, &mut || check::copy(&transfer, direction, copy))
    };
    // It may be for a routine that has no hook, or on one of the runtime's helper threads.
    match (bytes > 0 && !dry_run::is_copy()).then(|| (on_device(to), on_device(from))) {
        Some((true, false)) => drop(checked(transfer(from, to), Direction::Upload)),
        Some((false, true)) if !checked(transfer(to, from), Direction::Download) => {
            fail(c"virtual device: a copy back failed")
        }
        Some((false, true)) => {}
        Some((true, true)) => {
            copy();
            check::device_overwritten(to..to + bytes);
        }
        _ => drop(copy()),
    }
    to
}

/// Ends the program as the runtime does when a GPU reports a fault.
fn fail(message: &std::ffi::CStr) -> ! {
    let message = message.to_string_lossy();
    eprintln!("{message}");
    if let Some(session) = session::current() {
        session.stop(
            &Registers { pc: directive(), ..Registers::default() },
            &Fatal {},
            message.as_ref(),
        );
    }
    std::process::abort()
}

/// Kernels may reach all of the library that they were loaded from.
pub fn image_around(address: usize) {
    if !virtual_device::is_in_image(address)
        && let Some(module) = modules::around(address)
    {
        virtual_device::add_image(module.span());
    }
}

/// Runs a kernel. `roots` are the device addresses of its directive's items.
///
/// # Safety
/// `function` takes these arguments.
pub unsafe fn launch(device: u16, function: usize, arguments: &mut [usize], roots: &[usize]) {
    shield(|| image_around(function));
    if let Some(count_processors) = real!(omp_get_num_procs).find(0) {
        // SAFETY: it takes nothing. It makes libomp survey the machine, which a dry run cannot.
        unsafe { arch::call_with(count_processors, &[]) };
    }
    let run = |arguments: &mut [usize]| {
        if dry_run::is_copy() {
            // A dry run can start no thread.
            let settings = [
                real!(omp_set_num_teams),
                real!(omp_set_teams_thread_limit),
                real!(omp_set_num_threads),
            ];
            let settings = settings
                .into_iter()
                .map(|set| (set, 1))
                .chain([(real!(omp_set_max_active_levels), 0)]);
            for (set, value) in settings.filter_map(|(set, value)| Some((set.find(0)?, value))) {
                // SAFETY: each takes an `int`.
                unsafe { arch::call_with(set, &[value]) };
            }
        }
        // SAFETY: the caller's promise.
        unsafe { arch::call_with(virtual_device::entry(function), arguments) };
    };
    virtual_device::launch(device.into(), directive(), arguments, roots, None, &run);
    if virtual_device::has_faulted() {
        fail(virtual_device::FAULT_MESSAGE);
    }
}
