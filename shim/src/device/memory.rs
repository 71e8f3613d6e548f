//! The virtual devices' memory.

use crate::session;
use std::alloc::Layout;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What fresh memory holds: a quiet NaN as a float and, twice over, as a double.
pub const POISON: u32 = 0x7ffb_adda;
const ALIGNMENT: usize = 64;

struct Block {
    device: u32,
    bytes: usize,
    /// What it counts for against the device's limit; 0 once the runtime has freed it.
    charge: usize,
    freed: bool,
}

struct Memory {
    blocks: BTreeMap<usize, Block>,
    used: BTreeMap<u32, usize>,
}

fn memory() -> MutexGuard<'static, Memory> {
    static MEMORY: Mutex<Memory> =
        Mutex::new(Memory { blocks: BTreeMap::new(), used: BTreeMap::new() });
    MEMORY.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn used(device: u32) -> usize {
    memory().used.get(&device).copied().unwrap_or(0)
}

fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.max(1).checked_next_multiple_of(4)?, ALIGNMENT).ok()
}

/// A poisoned block, if `charge` more bytes fit in the device.
pub fn allocate(device: u32, bytes: usize, charge: usize) -> Option<usize> {
    let mut memory = memory();
    let used = memory.used.entry(device).or_default();
    let total = used
        .checked_add(charge)
        .filter(|&total| session::config().is_some_and(|c| total as u64 <= c.device_memory))?;
    let layout = layout(bytes)?;
    // SAFETY: the layout is not empty.
    let address = std::ptr::NonNull::new(unsafe { std::alloc::alloc(layout) })?.as_ptr() as usize;
    *used = total;
    memory.blocks.insert(address, Block { device, bytes, charge, freed: false });
    drop(memory);
    // SAFETY: the block is that long, and nobody else has it yet.
    unsafe { std::slice::from_raw_parts_mut(address as *mut u32, layout.size() / 4) }.fill(POISON);
    Some(address)
}

/// The runtime has freed a block. It stays usable until [`release`].
pub fn give_up(address: usize) -> bool {
    let Memory { blocks, used } = &mut *memory();
    let Some(block) = blocks.get_mut(&address).filter(|block| !block.freed) else { return false };
    *used.entry(block.device).or_default() -= block.charge;
    (block.charge, block.freed) = (0, true);
    true
}

pub fn release(address: usize) {
    if let Some(layout) = memory().blocks.remove(&address).and_then(|block| layout(block.bytes)) {
        // SAFETY: it was allocated with this layout, and is now out of the map.
        unsafe { std::alloc::dealloc(address as _, layout) };
    }
}

/// Whether a range lies within one block.
pub fn holds(address: usize, bytes: usize) -> bool {
    let memory = memory();
    let block = memory.blocks.range(..=address).next_back();
    bytes == 0
        || block
            .is_some_and(|(start, block)| (address - start).saturating_add(bytes) <= block.bytes)
}
