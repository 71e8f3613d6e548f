//! A ring of 64-bit words with many writers and one reader.
//!
//! A writer reserves words with one atomic add, which also orders the process's records. It fills
//! them, and stores the first word last. That word holds the record's length and a tag derived
//! from its position, so the reader never clears anything, and can step over a record whose writer
//! died.
//!
//! No record wraps. Words that would are left as padding, and the writer reserves again.

use super::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const LENGTH_BITS: u32 = 18;
/// The longest record, in words.
pub const MAX_WORDS: usize = (1 << LENGTH_BITS) - 2;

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
    pub fn word(&self, position: u64) -> &AtomicU64 {
        &self.words[position as usize % N]
    }

    /// The `length` words that follow the one at `position`, unless they would wrap.
    #[inline(always)]
    fn after(&self, position: u64, length: usize) -> Option<&[AtomicU64]> {
        let first = position as usize % N + 1;
        self.words.get(first..first + length)
    }

    /// The length that was stored at `position` for this turn of the ring.
    #[inline(always)]
    fn length_at(&self, position: u64) -> Option<usize> {
        let first = self.word(position).load(Acquire);
        (first >> LENGTH_BITS == tag(position)).then_some(first as usize % (1 << LENGTH_BITS))
    }

    #[inline(always)]
    fn publish(&self, position: u64, length: usize) {
        self.word(position).store(tag(position) << LENGTH_BITS | length as u64, Release);
    }

    #[inline(always)]
    fn reserve(&self, length: usize) -> u64 {
        self.reserved.0.fetch_add(length as u64 + 1, Relaxed)
    }

    #[inline(always)]
    fn has_room(&self, position: u64, length: usize) -> bool {
        let end = position.wrapping_add(length as u64 + 1);
        end.wrapping_sub(self.consumed.0.load(Acquire)) <= N as u64
    }

    /// Writes a record of `length` words, which `fill` pushes, given their position.
    /// While the ring is full it calls `wait`, and gives up if that returns false.
    #[inline(always)]
    pub fn write(
        &self,
        length: usize,
        wait: impl FnMut() -> bool,
        fill: impl FnOnce(u64, &mut Filler),
    ) -> bool {
        if length > MAX_WORDS.min(N / 2 - 1) {
            return false;
        }
        let mut position = self.reserve(length);
        if !self.has_room(position, length) || self.after(position, length).is_none() {
            let Some(free) = self.make_room(position, length, wait) else { return false };
            position = free;
        }
        let Some(words) = self.after(position, length) else { return false };
        fill(position, &mut Filler(words));
        self.publish(position, length);
        true
    }

    #[cold]
    #[inline(never)]
    fn make_room(
        &self,
        mut position: u64,
        length: usize,
        mut wait: impl FnMut() -> bool,
    ) -> Option<u64> {
        loop {
            while !self.has_room(position, length) {
                wait().then_some(())?;
            }
            if self.after(position, length).is_some() {
                return Some(position);
            }
            self.publish(position, length);
            position = self.reserve(length);
        }
    }

    /// Appends the record at `position` to `record` if it is whole, and returns the next position.
    #[inline(always)]
    pub fn read(&self, mut position: u64, record: &mut Vec<u64>) -> Option<u64> {
        loop {
            let length = self.length_at(position)?;
            let next = position + length as u64 + 1;
            if let Some(words) = self.after(position, length) {
                record.extend(words.iter().map(|word| word.load(Relaxed)));
                return Some(next);
            }
            position = next;
        }
    }

    /// Gives the words before `position` back to the writers.
    pub fn consume(&self, position: u64) {
        self.consumed.0.store(position, Release);
    }

    /// Where the next record will begin.
    #[inline]
    pub fn next_position(&self) -> u64 {
        self.reserved.0.load(Relaxed)
    }

    /// Whether a writer has reserved words at `position` or beyond.
    pub fn is_reserved(&self, position: u64) -> bool {
        self.next_position() > position
    }

    /// The first whole record from `position` on, for when the writers before it are dead.
    pub fn next_whole(&self, position: u64) -> Option<u64> {
        let end = self.next_position().min(position + N as u64);
        let is_record = |&at: &u64| self.length_at(at).and_then(|n| self.after(at, n)).is_some();
        (position..end).find(is_record)
    }
}

/// Fills the words of one record, and cannot leave them.
pub struct Filler<'a>(pub &'a [AtomicU64]);

impl Filler<'_> {
    #[inline(always)]
    pub fn push(&mut self, word: u64) {
        self.push_bytes(&word.to_ne_bytes());
    }

    /// Pushes bytes, padded with zeros to a whole word.
    #[inline(always)]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        let Some((places, later)) = self.0.split_at_checked(bytes.len().div_ceil(8)) else {
            return;
        };
        self.0 = later;
        let (words, rest) = bytes.as_chunks();
        for (place, word) in places.iter().zip(words) {
            place.store(u64::from_ne_bytes(*word), Relaxed);
        }
        if let Some(place) = places.get(words.len()) {
            let mut word = [0; 8];
            word[..rest.len()].copy_from_slice(rest);
            place.store(u64::from_ne_bytes(word), Relaxed);
        }
    }
}
