//! The program's heap blocks, as the hooks on its allocator have seen them.

use super::guarded::Guarded;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone)]
pub struct Block {
    pub addresses: Range<usize>,
    /// The call that allocated it.
    pub pc: u64,
    /// Whether a kernel on the virtual device allocated it.
    pub by_kernel: bool,
}

pub static BLOCKS: Guarded<BTreeMap<usize, Block>> = Guarded::new(BTreeMap::new());

pub fn block_at(address: usize) -> Option<Block> {
    let block = BLOCKS
        .with(|blocks| blocks.range(..=address).next_back().map(|(_, block)| block.clone()))?;
    block.filter(|block| block.addresses.contains(&address))
}
