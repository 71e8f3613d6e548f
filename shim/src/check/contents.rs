//! Reading and summarising memory on the host and on either kind of device.

use super::gpu;
use crate::device::memory::POISON;
use std::ops::Range;

/// The grain of a small mapping, whose digests are its words themselves.
pub const FINE: usize = 4;
pub const COARSE: usize = 512;

/// Where memory lies.
#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    /// In this process: the host's, or the virtual device's.
    Local,
    Gpu,
}

impl Space {
    pub fn grain(self, bytes: usize) -> usize {
        let most = if self == Self::Gpu { 16 << 10 } else { 256 << 10 };
        if bytes <= most { FINE } else { COARSE }
    }

    pub fn read(self, addresses: Range<usize>) -> Option<Vec<u8>> {
        match self {
            Self::Local => {
                let mut bytes = vec![0; addresses.len()];
                (crate::memory::read(addresses.start, &mut bytes) == bytes.len()).then_some(bytes)
            }
            Self::Gpu => gpu::read(addresses),
        }
    }

    /// A digest of each granule.
    ///
    /// # Safety
    /// The addresses are readable in this space.
    pub unsafe fn digests(self, addresses: Range<usize>, grain: usize) -> Option<Vec<u32>> {
        match (self, grain) {
            // SAFETY: the caller's promise.
            (Self::Local, FINE) => Some(words(unsafe { local(&addresses) })),
            (Self::Local, _) => {
                // SAFETY: the caller's promise.
                Some(unsafe { local(&addresses) }.chunks(grain).map(digest).collect())
            }
            (Self::Gpu, FINE) => Some(words(&gpu::read(addresses)?)),
            (Self::Gpu, _) => gpu::checksums(addresses),
        }
    }

    /// The digest of a whole granule of poison.
    pub fn poison_digest(self, grain: usize) -> u32 {
        match (self, grain) {
            (_, FINE) => POISON,
            (Self::Local, _) => digest(zerocopy::IntoBytes::as_bytes(&[POISON; COARSE / 4])),
            (Self::Gpu, _) => gpu::checksum(&[POISON; COARSE / 4]),
        }
    }

    /// # Safety
    /// The addresses are writable in this space, and hold nothing of value.
    pub unsafe fn poison(self, addresses: Range<usize>) {
        match self {
            // SAFETY: the caller's promise.
            Self::Local => unsafe { crate::device::memory::poison(addresses) },
            Self::Gpu => gpu::poison(addresses),
        }
    }
}

/// # Safety
/// The addresses are readable while the slice is used.
pub unsafe fn local<'a>(addresses: &Range<usize>) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(addresses.start as *const u8, addresses.len()) }
}

fn words(bytes: &[u8]) -> Vec<u32> {
    let mut words = vec![0u32; bytes.len().div_ceil(FINE)];
    zerocopy::IntoBytes::as_mut_bytes(words.as_mut_slice())[..bytes.len()].copy_from_slice(bytes);
    words
}

fn digest(bytes: &[u8]) -> u32 {
    xxhash_rust::xxh3::xxh3_64(bytes) as u32
}
