//! When each place that the program calls from is to stop again.

use accscope_wire::layout::Backoff;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

/// Threads may lose each other's updates, which only moves a stop.
struct Place {
    address: AtomicU64,
    /// How many more calls need no stop.
    skips: AtomicU32,
    backoff: AtomicI32,
    /// Of the record and the callers at its last stop, or 0.
    digest: AtomicU64,
}

/// The places seen lately.
static PLACES: [Place; 1 << 15] = [const {
    Place {
        address: AtomicU64::new(0),
        skips: AtomicU32::new(0),
        backoff: AtomicI32::new(0),
        digest: AtomicU64::new(0),
    }
}; 1 << 15];
/// How many neighbouring entries a place may use.
const WAYS: usize = 4;

pub fn fault_in() {
    crate::base::memory::fault_in(&PLACES);
}

pub fn after_fork() {
    for place in PLACES.iter().filter(|place| place.address.load(Relaxed) != 0) {
        place.address.store(0, Relaxed);
    }
}

#[inline(always)]
fn ways(address: u64) -> &'static [Place] {
    let first = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize * WAYS % PLACES.len();
    &PLACES[first..first + WAYS]
}

#[inline(always)]
fn find(address: u64) -> Option<&'static Place> {
    ways(address).iter().find(|place| place.address.load(Relaxed) == address)
}

/// Uses up one of the calls that the recorder has let this place make without stopping.
#[inline(always)]
pub fn may_skip(address: u64) -> bool {
    find(address).is_some_and(|Place { skips, .. }| {
        skips.load(Relaxed).checked_sub(1).map(|left| skips.store(left, Relaxed)).is_some()
    })
}

/// Whether a stop would show the recorder just what the last did. It then counts as made.
pub fn repeats(address: u64, digest: u64) -> bool {
    let place = find(address).filter(|place| place.digest.load(Relaxed) == digest);
    place.inspect(|place| place.back_off(Backoff(place.backoff.load(Relaxed)).next())).is_some()
}

pub fn stopped(address: u64, digest: u64, backoff: Backoff) {
    let ways = ways(address);
    let usable = |place: &&Place| [0, address].contains(&place.address.load(Relaxed));
    let place = ways.iter().find(usable).unwrap_or(&ways[address as usize % WAYS]);
    place.back_off(backoff);
    place.digest.store(digest, Relaxed);
    place.address.store(address, Relaxed);
}

impl Place {
    fn back_off(&self, backoff: Backoff) {
        self.backoff.store(backoff.0, Relaxed);
        self.skips.store(backoff.skips(), Relaxed);
    }
}
