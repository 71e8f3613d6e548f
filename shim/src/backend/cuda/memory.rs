//! A real GPU's memory, through the driver that the runtime has loaded.

use super::{driver, graph};
use crate::base::session;
use crate::cu;
use crate::observe::device::Device;
use crate::observe::snapshots::COARSE;
use accscope_engine::POISON;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, Once, PoisonError};

/// One warp sums each granule, as [`checksum`] does.
const KERNEL: &str = concat!(include_str!("checksum.ptx"), "\0");
const WARP: usize = 32;
const BLOCK: usize = 256;

/// What one context needs to take checksums.
#[derive(Default)]
struct Tools {
    function: usize,
    results: usize,
    capacity: usize,
}

static TOOLS: Mutex<BTreeMap<u64, Tools>> = Mutex::new(BTreeMap::new());

/// A context's handle may be used again once it has ended.
pub(super) fn forget_context(context: u64) {
    TOOLS.lock().unwrap_or_else(PoisonError::into_inner).remove(&context);
}

pub struct Gpu;

impl Device for Gpu {
    fn is_local(&self) -> bool {
        false
    }

    fn read(&self, addresses: Range<usize>) -> Option<Vec<u8>> {
        let mut bytes = vec![0u8; addresses.len()];
        // SAFETY: the buffer is that long, and the driver checks the device's range.
        let read =
            || unsafe { cu!(cuMemcpyDtoH_v2(bytes.as_mut_ptr(), addresses.start, bytes.len())) };
        in_context_of(addresses.start, read)?.then_some(bytes)
    }

    unsafe fn digests(&self, addresses: Range<usize>) -> Option<Vec<u32>> {
        in_context_of(addresses.start, || checksums(addresses))?
    }

    fn digest_of(&self, words: &[u32]) -> u32 {
        checksum(words)
    }

    /// It is waited for, since an upload on another stream could overtake it.
    unsafe fn poison(&self, addresses: Range<usize>) {
        let start = addresses.start.next_multiple_of(size_of::<u32>());
        let words = addresses.end.saturating_sub(start) / size_of::<u32>();
        // SAFETY: the caller's promise, and the driver checks the range.
        let fill =
            || unsafe { cu!(cuMemsetD32_v2(start, POISON, words)) && cu!(cuStreamSynchronize(0)) };
        (words > 0).then(|| in_context_of(start, fill));
    }
}

/// Runs `work` in the context that owns an address. A kernel in another would end that for good.
fn in_context_of<T>(address: usize, work: impl FnOnce() -> T) -> Option<T> {
    static SAID: Once = Once::new();
    if graph::may_capture() {
        let text = "contents were not checked once the program had begun to capture graphs, which that would spoil";
        SAID.call_once(|| session::caveat(text));
        return None;
    }
    let (owner, mut popped) = (driver::pointer(address as u64).context, 0usize);
    if owner == 0 || owner == driver::current_context() {
        return Some(work());
    }
    // SAFETY: the driver has just named the context, and the result is a local.
    unsafe {
        let result = cu!(cuCtxPushCurrent_v2(owner)).then(work)?;
        cu!(cuCtxPopCurrent_v2(&raw mut popped));
        Some(result)
    }
}

fn checksum(words: &[u32]) -> u32 {
    let mix = |(index, &word): (usize, &u32)| {
        let mixed = (word ^ word >> 16)
            .wrapping_add((index as u32).wrapping_mul(0x85eb_ca6b))
            .wrapping_mul(0x9e37_79b1);
        (mixed ^ mixed >> 15).wrapping_mul(0xc2b2_ae35)
    };
    words.iter().enumerate().map(mix).fold(0, u32::wrapping_add)
}

/// A checksum of each granule, taken on the device. Bytes after the last whole word are left out.
fn checksums(addresses: Range<usize>) -> Option<Vec<u32>> {
    let mut sums = vec![0u32; addresses.len().div_ceil(COARSE)];
    let mut all = TOOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let tools = all.entry(driver::current_context()).or_default();
    let (mut module, bytes) = (0usize, size_of_val(sums.as_slice()));
    // SAFETY: each call gets the arguments that the driver documents, and the kernel its four parameters.
    unsafe {
        if tools.function == 0 {
            cu!(cuModuleLoadData(&raw mut module, KERNEL.as_ptr())).then_some(())?;
            cu!(cuModuleGetFunction(
                &raw mut tools.function,
                module,
                c"accscope_checksum".as_ptr()
            ))
            .then_some(())?;
        }
        if tools.capacity < bytes {
            if std::mem::take(&mut tools.capacity) > 0 {
                cu!(cuMemFree_v2(tools.results));
            }
            cu!(cuMemAlloc_v2(&raw mut tools.results, bytes)).then_some(())?;
            tools.capacity = bytes;
        }
        let values = [addresses.start, addresses.len() / 4, tools.results, sums.len()];
        let parameters = values.each_ref().map(std::ptr::from_ref);
        let blocks = (sums.len() * WARP).div_ceil(BLOCK);
        cu!(cuLaunchKernel(
            tools.function,
            blocks,
            1,
            1,
            BLOCK,
            1,
            1,
            0,
            0,
            parameters.as_ptr(),
            0
        ))
        .then_some(())?;
        cu!(cuMemcpyDtoH_v2(sums.as_mut_ptr(), tools.results, bytes)).then_some(sums)
    }
}
