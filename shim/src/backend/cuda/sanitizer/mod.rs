//! Shows a launch's accesses, by having NVIDIA's Sanitizer API patch its kernel's machine code.
//!
//! A whole module is patched at a time, and only while none of its context's kernels runs. A launch
//! that is not watched gets no log, and the patch only slows it. So the module stays patched for as long
//! again as the patching took, in case another launch is watched soon.

mod library;
mod lines;
mod log;

pub(super) use library::{has_tried, load};
pub(super) use log::watch;

use super::{driver, streams};
use crate::base::{session, shield};
use crate::cu;
use crate::observe::blind_spots;
use accscope_engine::BlindSpot;
use accscope_wire::records::cuda::ToolkitFile;
use library::Library;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

const PATCH: &str = include_str!("patch.ptx");
/// Each `Sanitizer_InstructionId` that is patched, with its function.
const CALLS: [(usize, &CStr); 3] =
    [(3, c"accscope_access"), (9, c"accscope_call"), (14, c"accscope_copy")];

struct Patches {
    /// The contexts that have the patch's code.
    prepared: BTreeSet<u64>,
    /// The patched modules, with their contexts.
    modules: BTreeMap<usize, u64>,
    /// How long those took to patch, and when the latest watched launch ended.
    took: Duration,
    released: Option<Instant>,
}

fn patches() -> MutexGuard<'static, Patches> {
    static PATCHES: Mutex<Patches> = Mutex::new(Patches {
        prepared: BTreeSet::new(),
        modules: BTreeMap::new(),
        took: Duration::ZERO,
        released: None,
    });
    PATCHES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Launches share it, and patching has it alone.
static CODE: RwLock<()> = RwLock::new(());
/// Whether there are modules to restore, and no launch is being watched.
static SHOULD_UNPATCH: AtomicBool = AtomicBool::new(false);
/// Patches could not be taken out, and a graph may now hold them. So they stay, and none is added.
static IS_STUCK: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The kernel whose launch the checks are being asked about, or 0 for a graph.
    pub(super) static KERNEL: Cell<usize> = const { Cell::new(0) };
}

/// The right to watch a launch. It is taken before the checks' own lock.
pub(super) fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has the recorder assemble the patch while a context is being made, which takes longer.
pub(super) fn anticipate(session: session::Session) {
    /// `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR` and `_MINOR`.
    const ATTRIBUTES: [u32; 2] = [75, 76];
    let [major, minor] = ATTRIBUTES.map(|attribute| {
        let mut value = 0u32;
        // SAFETY: the result is a local. A node's devices are mostly alike, so it asks the first.
        unsafe { cu!(cuDeviceGetAttribute(&raw mut value, attribute, 0)) };
        u64::from(value)
    });
    if major != 0 && refusal().is_none() {
        session.emit(0, &ToolkitFile { capability: 10 * major + minor }, PATCH);
        session::ring_doorbell();
    }
}

/// Why no launch can be watched, if that is so.
pub(super) fn refusal() -> Option<BlindSpot> {
    library::get().err()
}

/// A kernel that may be patched is still running, and will not be waited for.
pub(super) fn give_up() {
    IS_STUCK.fetch_or(!patches().modules.is_empty(), Relaxed);
}

/// Whether this thread's next launch is watched.
pub(super) fn is_armed() -> bool {
    library::NEXT_LOG.get().is_some()
}

/// Runs a call that launches kernels, or puts them in a graph. Only a directive's `may_stay_patched`.
pub(super) fn using_code(may_stay_patched: bool, call: impl FnOnce() -> usize) -> usize {
    let is_recent = || {
        // Otherwise a long queue of slowed kernels would take no time yet.
        streams::lock().finish_directives();
        let patches = patches();
        patches.released.is_some_and(|it| it.elapsed() < patches.took)
    };
    if SHOULD_UNPATCH.load(Relaxed) {
        shield(|| (!may_stay_patched || !is_recent()).then(unpatch));
    }
    let _shared = CODE.read();
    call()
}

/// Patches the module of the kernel that is about to be launched, and returns it with its capability.
fn patch(library: &Library) -> Result<(usize, u32), BlindSpot> {
    /// `CU_FUNC_ATTRIBUTE_BINARY_VERSION`.
    const CAPABILITY: u32 = 6;
    let (handle, context) = (KERNEL.get(), driver::current_context());
    let (mut function, mut module, mut capability) = (handle, 0usize, 0u32);
    // SAFETY: the handle is a function's or a kernel's, and the results are locals.
    let is_known = unsafe {
        (cu!(cuFuncGetModule(&raw mut module, handle))
            || cu!(cuKernelGetFunction(&raw mut function, handle))
                && cu!(cuFuncGetModule(&raw mut module, function)))
            && cu!(cuFuncGetAttribute(&raw mut capability, CAPABILITY, function))
    };
    is_known.then_some(()).ok_or(blind_spots::PATCH_REFUSED)?;
    let _alone = CODE.write();
    (!IS_STUCK.load(Relaxed) && streams::lock().finish_all())
        .then_some(())
        .ok_or(blind_spots::BUSY_GPU)?;
    if !patches().prepared.contains(&context) {
        let file =
            session::current().and_then(|it| library::toolkit_file(it, capability.into(), PATCH));
        let file = file.ok_or(blind_spots::PATCH_REFUSED)?;
        // SAFETY: they are a path and the current context.
        let is_added = unsafe {
            library.call("sanitizerAddPatchesFromFile", [file.as_ptr() as _, context as _, 0, 0])
        };
        is_added.then(|| patches().prepared.insert(context)).ok_or(blind_spots::PATCH_REFUSED)?;
    }
    // The lock is not held meanwhile, since the library may call back.
    let was_patched = patches().modules.contains_key(&module);
    if !was_patched {
        let began = Instant::now();
        // SAFETY: the module is loaded, and the patch has functions of those names.
        let is_patched = unsafe {
            CALLS.iter().all(|&(instruction, name)| {
                library.call(
                    "sanitizerPatchInstructions",
                    [instruction, module, name.as_ptr() as _, 0],
                )
            }) && library.call("sanitizerPatchModule", [module, 0, 0, 0])
        };
        is_patched
            .then(|| patches().modules.insert(module, context))
            .ok_or(blind_spots::PATCH_REFUSED)?;
        patches().took += began.elapsed();
    }
    SHOULD_UNPATCH.store(false, Relaxed);
    Ok((module, capability))
}

/// No launch is being watched any more.
fn release() {
    library::NEXT_LOG.set(None);
    patches().released = Some(Instant::now());
    SHOULD_UNPATCH.store(!IS_STUCK.load(Relaxed), Relaxed);
}

#[cold]
fn unpatch() {
    let _alone = CODE.write();
    let Some(library) = library::get().ok().filter(|_| SHOULD_UNPATCH.swap(false, Relaxed)) else {
        return;
    };
    let modules = std::mem::take(&mut patches().modules);
    patches().took = Duration::ZERO;
    for (module, context) in modules {
        // SAFETY: the module is loaded, and none of its kernels is running.
        let restore = || unsafe {
            streams::lock().finish_all()
                && library.call("sanitizerUnpatchModule", [module, 0, 0, 0])
        };
        IS_STUCK.fetch_or(driver::in_context(context, restore) != Some(true), Relaxed);
    }
}

fn forget_module(module: usize) {
    patches().modules.remove(&module);
    lines::forget_module(module);
}

pub(super) fn forget_context(context: u64) {
    let mut patches = patches();
    patches.prepared.remove(&context);
    patches.modules.retain(|_, owner| *owner != context);
    log::forget_context(context);
}
