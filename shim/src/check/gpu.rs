//! A real GPU's memory, through the driver that the runtime has loaded.

use super::contents::COARSE;
use crate::cu;
use crate::device::memory::POISON;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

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

/// Contexts die with their device, and their handles may be used again.
pub fn forget_contexts() {
    TOOLS.lock().unwrap_or_else(PoisonError::into_inner).clear();
}

pub fn finish_queued_work() {
    // SAFETY: it takes nothing.
    unsafe { cu!(cuCtxSynchronize()) };
}

pub fn read(addresses: Range<usize>) -> Option<Vec<u8>> {
    let mut bytes = vec![0u8; addresses.len()];
    // SAFETY: the buffer is that long, and the driver checks the device's range.
    unsafe { cu!(cuMemcpyDtoH_v2(bytes.as_mut_ptr(), addresses.start, bytes.len())) }
        .then_some(bytes)
}

pub fn poison(addresses: Range<usize>) {
    // SAFETY: the driver checks the range.
    unsafe { cu!(cuMemsetD32_v2(addresses.start, POISON, addresses.len() / 4)) };
}

pub fn checksum(words: &[u32]) -> u32 {
    let mix = |(index, &word): (usize, &u32)| {
        let mixed = (word ^ word >> 16)
            .wrapping_add((index as u32).wrapping_mul(0x85eb_ca6b))
            .wrapping_mul(0x9e37_79b1);
        (mixed ^ mixed >> 15).wrapping_mul(0xc2b2_ae35)
    };
    words.iter().enumerate().map(mix).fold(0, u32::wrapping_add)
}

/// A checksum of each granule, taken on the device. Bytes after the last whole word are left out.
pub fn checksums(addresses: Range<usize>) -> Option<Vec<u32>> {
    let mut sums = vec![0u32; addresses.len().div_ceil(COARSE)];
    let mut all = TOOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let tools = all.entry(crate::cuda::driver::current_context()).or_default();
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
