//! The arrays in which a directive passes its items, and how they become a record's maps.

use crate::base::arch::Call;
use crate::base::session::Tail;
use crate::base::{memory, shield};
use accscope_wire::records::gomp::{Map, kind};
use accscope_wire::ring::Filler;
use std::sync::atomic::AtomicU64;
use zerocopy::IntoBytes;

/// A directive's three parallel arrays.
#[derive(Clone, Copy, Default)]
pub struct Arrays<'a> {
    pub hosts: &'a [usize],
    pub sizes: &'a [usize],
    /// Each a map kind, with the logarithm of its alignment in the high byte.
    pub kinds: &'a [u16],
}

const MAP_WORDS: usize = size_of::<Map>() / 8;

impl Tail for &Arrays<'_> {
    #[inline(always)]
    fn words(&self) -> usize {
        self.hosts.len() * MAP_WORDS
    }

    /// A loop without a call in it keeps to registers, so attachments take a second pass.
    #[inline(always)]
    fn fill(self, filler: &mut Filler) {
        if self.write(filler.0, |kind, host, size| Map::new(kind, host, size, 0)) {
            self.write_attachments(filler.0);
        }
    }
}

impl<'a> Arrays<'a> {
    /// Returns whether there is an attachment among them.
    #[inline(always)]
    fn write(&self, words: &[AtomicU64], describe: impl Fn(u8, usize, usize) -> Map) -> bool {
        let items = self.hosts.iter().zip(self.sizes).zip(self.kinds);
        let mut attaches = false;
        for (place, ((&host, &size), &kind)) in words.as_chunks::<MAP_WORDS>().0.iter().zip(items) {
            Filler(place).push_bytes(describe(kind as u8, host, size).as_bytes());
            attaches |= kind::is_attachment(kind as u8);
        }
        attaches
    }

    #[cold]
    #[inline(never)]
    fn write_attachments(&self, words: &[AtomicU64]) {
        self.write(words, described);
    }

    /// The arrays whose length is argument `first`, and whose addresses follow it.
    ///
    /// # Safety
    /// The call has such arguments.
    #[inline]
    pub unsafe fn of(call: &Call, first: usize) -> Self {
        let count = call.arg(first);
        if count == 0 {
            return Self::default();
        }
        // SAFETY: the caller's promise; the compiler passes arrays of `count`.
        unsafe {
            Self {
                hosts: std::slice::from_raw_parts(call.arg(first + 1) as _, count),
                sizes: std::slice::from_raw_parts(call.arg(first + 2) as _, count),
                kinds: std::slice::from_raw_parts(call.arg(first + 3) as _, count),
            }
        }
    }
}

/// A map, with the address that it points to where it is an attachment.
#[inline(always)]
pub fn described(kind: u8, host: usize, size: usize) -> Map {
    Map::new(kind, host, size, if kind::is_attachment(kind) { target(host, size) } else { 0 })
}

#[cold]
fn target(pointer: usize, bias: usize) -> usize {
    let target = shield(|| memory::value::<usize>(pointer)).flatten().filter(|&target| target != 0);
    target.map_or(0, |target| target.wrapping_add(bias))
}
