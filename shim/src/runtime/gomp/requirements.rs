//! `requires unified_shared_memory`, for which the virtual device shares the host's memory.
//!
//! An offload image says so. Without one, GCC leaves no sign in the binary, and only the source does.

use crate::backend::virtual_device;
use crate::base::arch::Call;
use crate::base::{modules, session};
use accscope_wire::records::process::{SharedMemoryQuestion, required};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Among an image's requirements: `unified_shared_memory`, and `self_maps`.
const SHARED_MEMORY: u32 = 0x20 | 0x400;
/// Marks that an image has stated any requirements, or none.
const STATED: u32 = 1 << 31;

static OF_IMAGES: AtomicU32 = AtomicU32::new(0);

/// # Safety
/// These are the version and the data that an image is being registered with.
pub unsafe fn note_image(version: i32, data: usize) {
    if version >> 16 > 1 {
        // SAFETY: the caller's promise; from that version the data begins with the requirements.
        OF_IMAGES.fetch_or(STATED | unsafe { *(data as *const u32) }, Relaxed);
    }
}

/// Sets the device up for what the program requires. libgomp is loading it.
pub fn meet(call: &Call) {
    let answer = match OF_IMAGES.load(Relaxed) {
        0 => ask_sources(call),
        stated if stated & SHARED_MEMORY == 0 => required::NO,
        _ => required::YES,
    };
    if answer == required::YES {
        virtual_device::share_memory();
        session::caveat(
            "the program requires unified shared memory, so the device shared the host's: map clauses \
             moved nothing, and there were no copies to check",
        );
    } else if answer == required::PERHAPS {
        virtual_device::reach_host_memory();
        session::caveat(
            "kernels were allowed to follow host pointers, since the source requires unified shared \
             memory under an `#if`; with `-foffload=nvptx-none` the binary says whether it does",
        );
    }
}

fn ask_sources(call: &Call) -> u32 {
    let offloads =
        |module: &modules::Module| !module.is_system() && module.imports(c"GOMP_target_ext");
    let offloading = modules::all().into_iter().filter(offloads);
    let segments = offloading.flat_map(|module| module.segments);
    let addresses: Vec<u64> = segments.map(|segment| segment.addresses.start as u64).collect();
    let session = session::current().filter(|_| !addresses.is_empty());
    session.map_or(required::NO, |it| it.ask(call, &SharedMemoryQuestion {}, addresses.as_slice()))
}
