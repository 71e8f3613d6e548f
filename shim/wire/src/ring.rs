//! A ring of 64-bit words with many writers and one reader.
//!
//! A writer reserves words with one atomic add, which also orders the process's records. It fills
//! them, and stores the first word last. That word holds the record's length and a tag derived
//! from its position, so the reader never clears anything, and can step over a record whose writer
//! died.

use super::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const LENGTH_BITS: u32 = 18;
/// The longest record, in words.
pub const MOST_WORDS: usize = (1 << LENGTH_BITS) - 2;

#[repr(C, align(128))]
#[derive(Default)]
pub struct Position(AtomicU64);

/// `Words` is an array whose length is a power of two.
#[repr(C)]
#[derive(Default)]
pub struct Ring<Words> {
    reserved: Position,
    consumed: Position,
    words: Words,
}

#[inline]
fn tag(position: u64) -> u64 {
    position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> LENGTH_BITS
}

impl<const N: usize> Ring<[AtomicU64; N]> {
    #[inline]
    fn word(&self, position: u64) -> &AtomicU64 {
        &self.words[position as usize % N]
    }

    /// Writes a record of `length` words, which `fill` passes one by one to its argument.
    /// While the ring is full it calls `wait`, and gives up if that returns false.
    #[inline(always)]
    pub fn write(
        &self,
        length: usize,
        mut wait: impl FnMut() -> bool,
        fill: impl FnOnce(&mut Filler<N>),
    ) -> bool {
        if length > MOST_WORDS.min(N - 1) {
            return false;
        }
        let start = self.reserved.0.fetch_add(length as u64 + 1, Relaxed);
        let end = start.wrapping_add(length as u64 + 1);
        while end.wrapping_sub(self.consumed.0.load(Acquire)) > N as u64 {
            if !wait() {
                return false;
            }
        }
        fill(&mut Filler { ring: self, last: start, left: length });
        self.word(start).store(tag(start) << LENGTH_BITS | length as u64, Release);
        true
    }

    /// Appends the record at `position` to `record` if it is whole, and returns the next position.
    #[inline(always)]
    pub fn read(&self, position: u64, record: &mut Vec<u64>) -> Option<u64> {
        let first = self.word(position).load(Acquire);
        let length = first & ((1 << LENGTH_BITS) - 1);
        if first >> LENGTH_BITS != tag(position) {
            return None;
        }
        record.extend((0..length).map(|index| self.word(position + 1 + index).load(Relaxed)));
        Some(position + length + 1)
    }

    /// Gives the words before `position` back to the writers.
    pub fn consume(&self, position: u64) {
        self.consumed.0.store(position, Release);
    }

    /// Whether a writer has reserved words at `position` or beyond.
    pub fn is_reserved(&self, position: u64) -> bool {
        self.reserved.0.load(Relaxed) > position
    }

    /// The first whole record from `position` on, for when the writers before it are dead.
    pub fn next_whole(&self, position: u64) -> Option<u64> {
        let end = self.reserved.0.load(Relaxed).min(position + N as u64);
        (position..end).find(|&at| self.word(at).load(Acquire) >> LENGTH_BITS == tag(at))
    }
}

/// Fills one reserved record, and cannot leave it.
pub struct Filler<'a, const N: usize> {
    ring: &'a Ring<[AtomicU64; N]>,
    last: u64,
    left: usize,
}

impl<const N: usize> Filler<'_, N> {
    /// A word that later records will come to.
    #[inline]
    pub fn ahead(&self, words: u64) -> &AtomicU64 {
        self.ring.word(self.last.wrapping_add(words))
    }

    /// Whether the rest of the record takes in a position that is a multiple of `words`.
    #[inline]
    pub fn passes_multiple_of(&self, words: u64) -> bool {
        self.last.wrapping_neg() % words <= self.left as u64
    }

    #[inline]
    pub fn push(&mut self, word: u64) {
        if self.left > 0 {
            (self.last, self.left) = (self.last.wrapping_add(1), self.left - 1);
            self.ring.word(self.last).store(word, Relaxed);
        }
    }

    /// Pushes bytes, padded with zeros to a whole word.
    #[inline(always)]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|word| self.push(u64::from_ne_bytes(*word)));
        if !rest.is_empty() {
            let mut word = [0; 8];
            word[..rest.len()].copy_from_slice(rest);
            self.push(u64::from_ne_bytes(word));
        }
    }
}
