//! A thread that is holding still, and its memory.

use super::AddressSpace;
use accscope_wire::arch::Registers;
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// Reads are slow, so memory is fetched in pieces of this size. It divides every page size.
const PIECE: u64 = crate::arch::PAGE_BYTES;
/// Bounds the time that one stop can take, whatever the program's pointers lead to.
const MAX_PIECES: usize = 1024;

pub trait Memory {
    /// Returns how many bytes were read, which is fewer than asked where memory ends.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;
}

pub struct Stopped<'a> {
    pub space: &'a AddressSpace,
    pub registers: Registers,
    memory: &'a dyn Memory,
    pieces: RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl<'a> Stopped<'a> {
    pub fn new(space: &'a AddressSpace, registers: Registers, memory: &'a dyn Memory) -> Self {
        Self { space, registers, memory, pieces: RefCell::default() }
    }

    pub(super) fn stack_pointer(&self) -> u64 {
        self.registers.general[Registers::STACK_POINTER]
    }

    /// An unsigned integer of at most 8 bytes.
    pub(super) fn unsigned(&self, address: u64, bytes: u64) -> Option<u64> {
        let mut pieces = self.pieces.borrow_mut();
        (0..bytes.min(8)).try_fold(0, |value, index| {
            let at = address.checked_add(index)?;
            let start = at - at % PIECE;
            if start == 0 || (pieces.len() >= MAX_PIECES && !pieces.contains_key(&start)) {
                return None;
            }
            let piece = pieces.entry(start).or_insert_with(|| {
                let mut piece = vec![0; PIECE as usize];
                let read = self.memory.read(start, &mut piece);
                piece.truncate(read);
                piece
            });
            Some(value | u64::from(*piece.get((at - start) as usize)?) << (8 * index))
        })
    }

    pub(super) fn word(&self, address: u64) -> Option<u64> {
        self.unsigned(address, 8)
    }

    /// The usable size of the block of glibc's `malloc` that begins at `address`, if one seems to.
    pub(super) fn heap_block(&self, address: u64) -> Option<u64> {
        const IN_USE: u64 = 1;
        const MAPPED: u64 = 2;
        let size_at = |block: u64| self.word(block.checked_sub(8)?).map(|w| (w & !7, w & 7));
        let is_size = |size: u64| size >= 32 && size.is_multiple_of(16);
        let (size, flags) = size_at(address).filter(|&(size, _)| is_size(size))?;
        let start = address.checked_sub(16).filter(|start| start.is_multiple_of(16))?;
        if flags & MAPPED != 0 {
            return (start.is_multiple_of(PIECE) && size.is_multiple_of(PIECE)).then(|| size - 16);
        }
        // The next block's header says whether this one is in use.
        let (next, flags) = size_at(address.checked_add(size)?)?;
        (is_size(next) && flags & (IN_USE | MAPPED) == IN_USE).then_some(size - 8)
    }
}
