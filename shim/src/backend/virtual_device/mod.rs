//! The virtual device: separate memory, deferred queues, and kernels that run on the processor.
//!
//! It knows no runtime. A runtime's plug-in hands it allocations, transfers and kernels.

pub mod deferred;
pub mod globals;
pub mod managed;
pub mod memory;
pub mod moats;
pub mod queue;

use crate::base::fault::{self, Claimant, Fault};
use crate::base::guarded::Guarded;
use crate::base::{heap, modules, stop};
use crate::check;
use crate::check::{Launch, Request, Verdict, report};
use crate::observe::{Code, backtrace, translator};
use crate::values;
use accscope_engine::{Direction, Ticket, Transfer};
use accscope_wire::records::check::{Observation, ObservationKind};
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

thread_local! {
    /// The device and the directive of the kernel that this thread is running.
    static KERNEL: Cell<Option<(u32, u64)>> = const { Cell::new(None) };
    static LAUNCHES: Cell<bool> = const { Cell::new(false) };
    static IS_TRANSLATED: Cell<bool> = const { Cell::new(false) };
}

/// The directive of a running kernel, with its device from bit 48; or 0.
static LATEST: AtomicU64 = AtomicU64::new(0);

/// A kernel has faulted. As on a GPU, nothing works after that.
static FAULTED: AtomicBool = AtomicBool::new(false);

/// What a runtime is told of that.
pub const FAULT_MESSAGE: &std::ffi::CStr =
    c"virtual device: an illegal memory access was encountered";

pub fn has_faulted() -> bool {
    FAULTED.load(Relaxed)
}

/// The device and the directive of the kernel that this thread is running. While one runs, a thread
/// that has launched none is taken for one of its team.
pub fn running_kernel() -> Option<(u32, u64)> {
    let latest = || Some(LATEST.load(Relaxed)).filter(|&latest| latest != 0 && !LAUNCHES.get());
    KERNEL.get().or_else(|| latest().map(|latest| ((latest >> 48) as u32, latest << 16 >> 16)))
}

/// Whether this thread has launched a kernel, and is running it.
pub fn is_launching_thread() -> bool {
    KERNEL.get().is_some()
}

/// Libraries of device code, where a runtime loads those by itself.
static IMAGES: Guarded<Vec<Range<usize>>> = Guarded::new(Vec::new());

pub fn add_image(addresses: Range<usize>) {
    IMAGES.with(|images| images.push(addresses));
}

pub fn is_in_image(address: usize) -> bool {
    IMAGES.with(|images| images.iter().any(|image| image.contains(&address))) == Some(true)
}

/// The host's modules whose kernels are in such a library, and so use none of their code or constants.
static HOST_MODULES: Guarded<Vec<Range<usize>>> = Guarded::new(Vec::new());

pub fn add_host_module(addresses: Range<usize>) {
    HOST_MODULES.with(|modules| modules.push(addresses));
}

fn is_in_host_module(address: usize) -> bool {
    HOST_MODULES.with(|modules| modules.iter().any(|module| module.contains(&address)))
        == Some(true)
}

pub fn start() {
    stop::offer_device_reader(|_, address, buffer| {
        crate::base::memory::read(address, buffer) == buffer.len()
    });
}

static SHARED: AtomicBool = AtomicBool::new(false);
static REACHES_HOST: AtomicBool = AtomicBool::new(false);

/// From now on the device works on the host's memory, and keeps no copies.
pub fn share_memory() {
    SHARED.store(true, Relaxed);
}

#[inline]
pub fn is_memory_shared() -> bool {
    SHARED.load(Relaxed)
}

/// From now on kernels may follow host addresses, although mapped data keeps its copies.
pub fn reach_host_memory() {
    REACHES_HOST.store(true, Relaxed);
}

/// Whether an address is the host's, where a GPU could not go. A kernel may rightly hold the
/// addresses of what it has allocated; and where it is host code, those of functions and constants.
fn is_out_of_reach(address: usize) -> bool {
    match heap::block_at(address) {
        _ if is_memory_shared() || REACHES_HOST.load(Relaxed) => false,
        Some(block) => !block.by_kernel && !managed::is_on(),
        None => {
            crate::base::memory::is_mapped(address, 1)
                && !is_in_image(address)
                && (!modules::is_read_only(address) || is_in_host_module(address))
        }
    }
}

/// Frees a block once no queued work can touch it. Returns whether it was a block.
pub fn free(address: usize) -> bool {
    let known = memory::give_up(address);
    if known {
        queue::once_idle(address, memory::release);
    }
    known
}

/// # Safety
/// Both ranges are valid.
unsafe fn copy(from: usize, to: usize, bytes: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
    true
}

pub fn copy_within(to: usize, from: usize, bytes: usize) -> bool {
    let valid = memory::holds(to, bytes) && memory::holds(from, bytes);
    if valid {
        // SAFETY: both ranges lie in device memory.
        unsafe { copy(from, to, bytes) };
        check::device_overwritten(to..to + bytes);
    }
    valid
}

pub fn fill(address: usize, value: u8, bytes: usize) -> bool {
    let valid = memory::holds(address, bytes);
    if valid {
        // SAFETY: the range lies in device memory.
        unsafe { std::ptr::write_bytes(address as *mut u8, value, bytes) };
        check::device_overwritten(address..address + bytes);
    }
    valid
}

/// Copies to the device, from `captured` where the host's bytes were read earlier.
/// Fails, as a driver does, if the device range leaves its allocation.
pub fn upload(transfer: Transfer, captured: Option<&[u8]>) -> bool {
    let Transfer { address, bytes, .. } = transfer;
    let host = captured.map_or(transfer.host, |captured| captured.as_ptr() as usize);
    // SAFETY: the device range is checked first, and the runtime vouches for the host's.
    let make = || unsafe { copy(host, address, bytes) };
    memory::holds(address, bytes)
        && check::copy(&Transfer { host, ..transfer }, Direction::Upload, make)
}

pub fn download(transfer: Transfer) -> bool {
    let Transfer { host, address, bytes, .. } = transfer;
    // SAFETY: as for an upload.
    let make = || unsafe { copy(address, host, bytes) };
    memory::holds(address, bytes) && check::copy(&transfer, Direction::Download, make)
}

pub enum Arguments {
    Given(Vec<usize>),
    /// An array in device memory, which is read when the kernel starts.
    OnDevice {
        address: usize,
        count: usize,
    },
}

pub struct Kernel {
    pub device: u32,
    /// The directive that launched it.
    pub pc: u64,
    pub function: usize,
    pub arguments: Arguments,
    /// Runs `function` on an array of arguments, given `context`.
    pub call: unsafe fn(function: usize, arguments: *mut usize, context: usize),
    pub context: usize,
    pub values: Option<values::Launch>,
}

impl Kernel {
    /// A fault is left for the runtime to find through [`has_faulted`].
    pub fn run(self, queued: Option<(i32, Ticket)>) {
        let mut arguments = match self.arguments {
            Arguments::Given(arguments) => arguments,
            Arguments::OnDevice { count: 0, .. } => Vec::new(),
            Arguments::OnDevice { address, count } => {
                // SAFETY: the runtime made an array of that length there.
                unsafe { std::slice::from_raw_parts(address as _, count) }.to_vec()
            }
        };
        // SAFETY: the runtime passed this function with these arguments.
        let run = |arguments: &mut [usize]| unsafe {
            (self.call)(self.function, arguments.as_mut_ptr(), self.context)
        };
        values::Launch::around(self.values, 0, || {
            launch(self.device, self.pc, &mut arguments, &[], queued, &run)
        });
    }
}

/// Runs a kernel under the checks. `roots` are device addresses that it can reach besides its arguments.
pub fn launch(
    device: u32,
    pc: u64,
    arguments: &mut [usize],
    roots: &[usize],
    queued: Option<(i32, Ticket)>,
    run: &dyn Fn(&mut [usize]),
) {
    if has_faulted() {
        return;
    }
    LAUNCHES.set(true);
    let is_concurrent = queue::has_work() || super::has_tasks();
    let request = Request { device, pc, arguments, roots, is_concurrent, queued };
    let mut launch = Launch::begin(&request);
    if let Some(launch) = &mut launch {
        launch.is_alone = queued.is_some() && queue::is_alone();
        fault::install_claimant(Claimant::VirtualKernel, on_kernel_fault);
    }
    let swapped = globals::swap_in(device, arguments);
    let outer = KERNEL.replace(Some((device, pc)));
    LATEST.store(u64::from(device) << 48 | pc, Relaxed);
    match launch.as_mut().map(|launch| launch.inspect(Some(Code { arguments, run }))) {
        Some(Verdict::Fault) => FAULTED.store(true, Relaxed),
        _ => {
            IS_TRANSLATED.set(launch.as_ref().is_some_and(Launch::is_translated));
            managed::around_kernel(device, pc, || run(arguments));
        }
    }
    LATEST.store(0, Relaxed);
    KERNEL.set(outer);
    drop(swapped);
    if let Some(launch) = launch {
        launch.conclude();
    }
}

/// What to call in order to run the function of the kernel that this thread is launching.
pub fn entry(function: usize) -> usize {
    if IS_TRANSLATED.take() { translator::entry(function) } else { function }
}

/// Reports a fault in a running kernel. The fault then takes its course.
fn on_kernel_fault(fault: &mut Fault) -> bool {
    if let Some((device, directive)) = running_kernel().filter(|_| fault.is_access()) {
        // For an address that no page could have, the signal says 0.
        let is_unsaid = fault.info.si_code == libc::SI_KERNEL;
        let address = is_unsaid.then(|| fault.context.operand_address()).flatten();
        let observation = Observation {
            detail: fault.context.faulted_writing().into(),
            other: address.unwrap_or(fault.address()) as u64,
            ..report::of_device(ObservationKind::KernelFault, device)
        };
        let backtrace = backtrace::of_fault(fault.context.pc());
        if memory::is_within_moats(observation.other as usize) {
            let wrote = fault.context.faulted_writing();
            let name = if wrote { "write far from a mapping" } else { "read far from a mapping" };
            let observation = Observation { kind: ObservationKind::Named as u8, ..observation };
            let calls = backtrace.split(|&address| address == 0).next().unwrap_or_default();
            report::named(name, directive, &observation, calls);
        } else {
            report::finding(directive, &observation, &backtrace);
        }
    }
    false
}
