//! The virtual device as a libgomp plug-in. plugin.so exports these without their prefix.

// The names are libgomp's.
#![allow(non_snake_case)]

use super::placement::{self, with_current};
use super::{globals, on_device, requirements, selection};
use crate::backend::virtual_device::deferred::{Download, Upload};
use crate::backend::virtual_device::queue::{Operation, Queue};
use crate::backend::virtual_device::{self, Kernel};
use crate::base::{real, session, shield};
use crate::runtime::tasks;
use crate::{hook, real, values};
use accscope_engine::{Direction, Transfer};
use accscope_wire::records::gomp::{Construct, kind};
use std::cell::Cell;
use std::ffi::c_char;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

static LOADED: AtomicBool = AtomicBool::new(false);
static GCC: AtomicU32 = AtomicU32::new(0);
/// An address within libgomp, from which its functions are found.
static LIBGOMP: AtomicU64 = AtomicU64::new(0);

pub fn is_wanted() -> bool {
    session::config().is_some_and(|config| config.virtual_device != 0)
}

/// Whether libgomp has taken the virtual device.
pub fn is_loaded() -> bool {
    LOADED.load(Relaxed)
}

macro_rules! plugin {
    ($(fn $name:ident($($argument:tt: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("accscope_plugin_GOMP_OFFLOAD_", stringify!($name)))]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) $(-> $result)? $body
    )*};
}

hook!(#[unsafe(no_mangle)] accscope_plugin_GOMP_OFFLOAD_version => |call| {
    let gcc = selection::libgomp_version(call.pc());
    GCC.store(gcc, Relaxed);
    LIBGOMP.store(call.pc(), Relaxed);
    match gcc {
        10..=12 => 1,
        13 => 2,
        14.. => 3,
        _ => {
            session::caveat(match real!(GOACC_data_start).find(call.pc()) {
                Some(_) => "the virtual device needs the libgomp of GCC 10 or later, and this one is older",
                None => "libgomp is linked statically into the program, so the virtual device cannot be used; link it dynamically",
            });
            0
        }
    }
});

hook!(#[unsafe(no_mangle)] accscope_plugin_GOMP_OFFLOAD_get_caps => |call| {
    const SHARED_MEMORY: usize = 1 << 0;
    const NATIVE_EXEC: usize = 1 << 1;
    const OPENMP_400: usize = 1 << 2;
    const OPENACC_200: usize = 1 << 3;
    // Older compilers refuse the requirement, but a substitute does not tell the compiler's age.
    if is_wanted() && (GCC.load(Relaxed) >= 13 || super::substitute::is_in_use()) {
        shield(|| requirements::meet(call));
    }
    let shared = if virtual_device::is_memory_shared() { SHARED_MEMORY } else { 0 };
    shared | NATIVE_EXEC | OPENMP_400 | OPENACC_200
});

/// Whether a host address belongs to a descriptor or to a kernel's `copyin`. libgomp passes
/// `firstprivate` values as `copyin` or as a scalar's `copy`, so these are read at once, as a GPU's driver reads them.
fn is_passed_by_value(host: usize) -> bool {
    with_current(|current| {
        let Some(request) = current.map(|current| current.request) else { return false };
        request.maps().filter(|map| map.host == host as u64).any(|map| match map.kind() {
            kind::TO => request.construct == Construct::Kernel,
            other if other & !kind::FORCE == kind::TO | kind::FROM => {
                request.construct == Construct::Kernel && map.size <= 16
            }
            other => other == kind::DESCRIPTOR || map.is_managed(),
        })
    })
}

/// Tells libgomp if a kernel has faulted, and returns whether one has.
fn report_fault(how: &real::Real) -> bool {
    if virtual_device::has_faulted() {
        type Report = unsafe extern "C-unwind" fn(*const c_char, ...);
        // SAFETY: both ways take a format, and this one needs no arguments.
        unsafe {
            std::mem::transmute::<usize, Report>(how.require(LIBGOMP.load(Relaxed)))(
                virtual_device::FAULT_MESSAGE.as_ptr(),
            )
        };
    }
    virtual_device::has_faulted()
}

fn site() -> u64 {
    crate::base::thread::with(crate::base::thread::Thread::directive).unwrap_or(0)
}

/// Runs an OpenACC kernel: a host function that takes an array of addresses.
unsafe fn call_directly(function: usize, arguments: *mut usize, _: usize) {
    let function = virtual_device::entry(function);
    // SAFETY: the caller's promise.
    unsafe {
        std::mem::transmute::<usize, unsafe extern "C-unwind" fn(*mut usize)>(function)(arguments)
    }
}

/// Runs an OpenMP kernel through libgomp's own fallback, which gives it a fresh team.
unsafe fn call_with_team(function: usize, arguments: *mut usize, launch: usize) {
    if crate::observe::dry_run::is_copy() {
        let serialise = real!(omp_set_max_active_levels).require(LIBGOMP.load(Relaxed));
        // SAFETY: that is its type. A dry run can start no thread, and needs no fresh team.
        return unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(i32)>(serialise)(0);
            call_directly(function, arguments, launch)
        };
    }
    thread_local!(static FUNCTION: Cell<usize> = const { Cell::new(0) });
    unsafe extern "C-unwind" fn marked(arguments: *mut usize) {
        if let Some((device, _)) = virtual_device::running_kernel() {
            on_device::mark_task(device, LIBGOMP.load(Relaxed));
        }
        // SAFETY: libgomp calls this at once, on this thread, with the kernel's arguments.
        unsafe { call_directly(FUNCTION.get(), arguments, 0) }
    }
    FUNCTION.set(function);
    const HOST_FALLBACK: i32 = -2;
    type Target =
        unsafe extern "C-unwind" fn(i32, usize, usize, *mut usize, usize, usize, u32, usize, usize);
    let target = real!(GOMP_target_ext).require(LIBGOMP.load(Relaxed));
    // SAFETY: that is its type; with no items, it passes the array on as it is.
    unsafe {
        std::mem::transmute::<usize, Target>(target)(
            HOST_FALLBACK,
            marked as unsafe extern "C-unwind" fn(*mut usize) as usize,
            0,
            arguments,
            0,
            0,
            0,
            0,
            launch,
        )
    }
}

/// # Safety
/// Both arrays hold `count` addresses.
unsafe fn openacc_kernel(
    function: usize,
    count: usize,
    hosts: *const usize,
    addresses: *const usize,
) -> Kernel {
    placement::launching();
    let device = with_current(|current| current.map_or(0, |current| current.request.device.into()));
    // From GCC 13 the addresses lie in device memory, and a queue may not have filled them in yet.
    let arguments = if GCC.load(Relaxed) >= 13 {
        virtual_device::Arguments::OnDevice { address: addresses as usize, count }
    } else {
        // SAFETY: the caller's promise.
        let argument = |index| unsafe {
            Some(*addresses.add(index)).filter(|&a| a != 0).unwrap_or(*hosts.add(index))
        };
        virtual_device::Arguments::Given((0..count).map(argument).collect())
    };
    let values = values::place_and_launch();
    Kernel { device, pc: site(), function, arguments, call: call_directly, context: 0, values }
}

#[repr(C)]
struct Bounds(usize, usize);

/// # Safety
/// `table` can be written. libgomp frees what it is given.
unsafe fn describe_image(device: u32, key: usize, table: *mut *mut Bounds) -> Option<i32> {
    let image = globals::image(key)?;
    let mut bounds: Vec<Bounds> =
        image.functions.iter().map(|&function| Bounds(function, function + 1)).collect();
    for global in image.globals {
        let address = global.copy_on(device)?;
        bounds.push(Bounds(address, address + if global.is_link() { 8 } else { global.bytes() }));
    }
    // From GCC 15 the list must end with the device's OpenMP settings, or with zeros for none.
    bounds.extend((GCC.load(Relaxed) >= 15).then_some(Bounds(0, 0)));
    // SAFETY: the block is made large enough, and the caller promises the rest.
    unsafe {
        let block =
            libc::calloc(bounds.len() + 1, size_of::<Bounds>()).cast::<Bounds>().as_mut()?;
        std::ptr::from_mut(block).copy_from_nonoverlapping(bounds.as_ptr(), bounds.len());
        *table = block;
    }
    bounds.len().try_into().ok()
}

type Handle = *const Queue;

/// # Safety
/// The handle came from `openacc_async_construct`, and has not been destroyed.
unsafe fn queue(handle: Handle) -> Arc<Queue> {
    // SAFETY: the caller's promise.
    unsafe {
        Arc::increment_strong_count(handle);
        Arc::from_raw(handle)
    }
}

plugin! {
    fn get_name() -> *const c_char { c"nvptx".as_ptr() }
    fn get_type() -> i32 { 5 }
    fn get_num_devices(requires: u32) -> i32 {
        const REVERSE_OFFLOAD: u32 = 0x80;
        let Some(config) = session::config().filter(|config| config.virtual_device != 0) else { return 0 };
        if GCC.load(Relaxed) >= 13 && requires & REVERSE_OFFLOAD != 0 {
            session::caveat("the program requires reverse offload, which the virtual device lacks");
            return 0;
        }
        LOADED.store(true, Relaxed);
        config.devices as i32
    }
    fn init_device(_: u32) -> bool { shield(virtual_device::start).is_some() }
    fn fini_device(_: u32) -> bool { true }
    fn load_image(device: u32, _: u32, key: usize, table: *mut *mut Bounds) -> i32 {
        // SAFETY: libgomp passes a place for the table.
        shield(|| unsafe { describe_image(device, key, table) }).flatten().unwrap_or(-1)
    }
    fn unload_image(_: u32, _: u32, _: usize) -> bool { true }
    fn alloc(device: u32, bytes: usize) -> usize {
        shield(|| virtual_device::memory::allocate(device, bytes, placement::allocating(bytes), 0)).flatten().unwrap_or(0)
    }
    fn free(_: u32, address: usize) -> bool { shield(|| virtual_device::free(address)) == Some(true) }
    fn host2dev(device: u32, address: usize, host: usize, bytes: usize) -> bool {
        let transfer = Transfer { device, pc: site(), host, address, bytes };
        tasks::transfer(&transfer, Direction::Upload, &mut || virtual_device::upload(transfer, None))
    }
    fn dev2host(device: u32, host: usize, address: usize, bytes: usize) -> bool {
        let transfer = Transfer { device, pc: site(), host, address, bytes };
        tasks::transfer(&transfer, Direction::Download, &mut || virtual_device::download(transfer))
    }
    fn dev2dev(_: u32, to: usize, from: usize, bytes: usize) -> bool { virtual_device::copy_within(to, from, bytes) }
    fn memset(_: u32, address: usize, value: i32, bytes: usize) -> bool { virtual_device::fill(address, value as u8, bytes) }
    fn run(device: u32, function: usize, address: usize, context: usize) {
        placement::launching();
        let count = with_current(|current| current.map_or(0, |current| current.request.arrays.hosts.len()));
        let arguments = virtual_device::Arguments::OnDevice { address, count };
        let values = values::place_and_launch();
        Kernel { device, pc: site(), function, arguments, call: call_with_team, context, values }.run(None);
        report_fault(real!(GOMP_PLUGIN_fatal));
    }
    fn openacc_exec(function: usize, count: usize, hosts: *const usize, addresses: *const usize) {
        // SAFETY: libgomp passes arrays of `count`.
        unsafe { openacc_kernel(function, count, hosts, addresses) }.run(None);
        report_fault(real!(GOMP_PLUGIN_fatal));
    }
    fn openacc_create_thread_data(_: u32) -> usize { 0 }
    fn openacc_destroy_thread_data(_: usize) {}
    fn openacc_get_property(device: u32, property: u32) -> usize {
        let capacity = session::config().map_or(0, |config| config.device_memory as usize);
        match property {
            1 => capacity,
            2 => capacity.saturating_sub(virtual_device::memory::used(device)),
            0x10001 => c"accscope virtual device".as_ptr() as usize,
            0x10002 | 0x10003 => c"accscope".as_ptr() as usize,
            _ => 0,
        }
    }
    fn openacc_async_construct(_: u32) -> Handle { Arc::into_raw(Arc::default()) }
    fn openacc_async_destruct(handle: Handle) -> bool {
        // SAFETY: libgomp gives up a handle of ours.
        unsafe { Arc::from_raw(handle) }.close();
        true
    }
    fn openacc_async_test(handle: Handle) -> i32 {
        // libgomp polls a queue before making another wait for it, which must not run it.
        let deferring = with_current(|current| current.is_some_and(|current| current.request.is_async()));
        // SAFETY: libgomp passes a handle of ours.
        let queue = unsafe { queue(handle) };
        if !deferring {
            queue.finish();
        }
        (queue.is_idle() && !report_fault(real!(GOMP_PLUGIN_fatal))).into()
    }
    fn openacc_async_synchronize(handle: Handle) -> bool {
        // SAFETY: libgomp passes a handle of ours.
        unsafe { queue(handle) }.finish();
        !report_fault(real!(GOMP_PLUGIN_error))
    }
    fn openacc_async_serialize(first: Handle, second: Handle) -> bool {
        // SAFETY: libgomp passes handles of ours.
        unsafe { queue(second).push(Operation::after(queue(first))) };
        true
    }
    fn openacc_async_queue_callback(handle: Handle, callback: unsafe extern "C" fn(usize), argument: usize) {
        // SAFETY: libgomp passes a handle of ours.
        unsafe { queue(handle) }.push(Operation::Callback(callback, argument));
    }
    fn openacc_async_exec(function: usize, count: usize, hosts: *const usize, addresses: *const usize, _: usize, _: usize, handle: Handle) {
        // SAFETY: libgomp passes arrays of `count`.
        let kernel = unsafe { openacc_kernel(function, count, hosts, addresses) };
        // Only now are the kernel's own mappings known to the checks.
        let queued = crate::check::queue_kernel().map(|ticket| (with_current(|current| current.map_or(0, |current| current.request.queue)), ticket));
        // SAFETY: libgomp passes a handle of ours.
        unsafe { queue(handle) }.push(Operation::Kernel(kernel, queued));
    }
    fn openacc_async_host2dev(device: u32, address: usize, host: usize, bytes: usize, handle: Handle) -> bool {
        let transfer = Transfer { device, pc: site(), host, address, bytes };
        // SAFETY: libgomp passes a handle of ours.
        unsafe { queue(handle) }.push(Operation::Upload(Upload::new(transfer, is_passed_by_value(host))));
        true
    }
    fn openacc_async_dev2host(device: u32, host: usize, address: usize, bytes: usize, handle: Handle) -> bool {
        let transfer = Transfer { device, pc: site(), host, address, bytes };
        // SAFETY: libgomp passes a handle of ours.
        unsafe { queue(handle) }.push(Operation::Download(Download::new(transfer, is_passed_by_value(host))));
        true
    }
    fn openacc_async_dev2dev(_: u32, to: usize, from: usize, bytes: usize, handle: Handle) -> bool {
        // SAFETY: libgomp passes a handle of ours.
        unsafe { queue(handle) }.push(Operation::CopyWithin { to, from, bytes });
        true
    }
}
