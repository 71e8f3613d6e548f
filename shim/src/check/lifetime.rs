//! The beginning and the end of a mapping, and of the host memory behind it.

use super::contents::Space;
use super::shadow::{BAD_ON_HOST, Kind, Shadow, State, shift};
use super::{Checker, Key, concerning, rehearsal, report, with};
use crate::arch::Call;
use crate::frames::Frame;
use crate::watch::heap;
use crate::{memory, modules};
use accscope_wire::records::check::{Observation, What};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// How much poison lies on each side of a padded mapping.
pub const CANARY: usize = 256;
const MOST_REMEMBERED: usize = 256;

/// What is remembered of mappings that are gone.
#[derive(Default)]
pub struct Past {
    /// Their device addresses, with the host's.
    pub places: VecDeque<(Range<usize>, usize)>,
    /// By host address and size: their contents, where both sides agreed, and whether those came from the device.
    contents: BTreeMap<(usize, usize), (u64, bool)>,
    /// How many have left a ghost.
    pub ghosts: usize,
    /// The shadows of `declare`d globals, which every kernel can reach.
    pub declared: Vec<Key>,
    /// The shadows that the latest `realloc` ended.
    reallocated: Vec<Key>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Freed,
    Reallocated,
    Unmapped,
}

/// The runtime has mapped `host` at `address`, for the directive at `pc`.
pub fn bind(device: u32, kind: Kind, host: Range<usize>, address: usize, pc: u64) {
    if matches!(kind, Kind::Declared | Kind::Resident) && super::is_on() {
        super::start();
    }
    with(|checker| checker.bind(device, kind, host, address, pc));
}

/// Device memory is about to be freed.
pub fn freeing(addresses: Range<usize>) {
    with(|checker| {
        checker.exposed.forget(&addresses);
        let keys: Vec<Key> = checker.shadows.range(addresses).map(|(&key, _)| key).collect();
        keys.into_iter().for_each(|key| checker.retire(key));
    });
}

/// The mapping at a device address has left the runtime's table.
pub fn unmapped(address: usize) {
    with(|checker| checker.key_at(address).map(|key| checker.retire(key)));
}

/// Device memory has gone without notice.
pub fn abandon(addresses: Range<usize>) {
    with(|checker| {
        let keys: Vec<Key> = checker.shadows.range(addresses).map(|(&key, _)| key).collect();
        keys.into_iter().for_each(|key| drop(checker.remove(key)));
    });
}

/// The call at `pc` is about to end the life of host memory.
pub fn host_ending(addresses: Range<usize>, how: Ending, pc: u64) {
    if rehearsal::is_rehearsal() {
        return rehearsal::forget(addresses);
    }
    concerning(addresses.clone(), |checker| {
        checker.watch.open(&addresses);
        checker.downloads.forget(&addresses);
        let within = checker.by_host.range((addresses.start, 0)..(addresses.end, 0));
        let keys: Vec<Key> =
            within.map(|&(_, key)| key).filter(|key| !checker.shadows[key].dead).collect();
        let what = match how {
            Ending::Freed => What::Freed,
            Ending::Reallocated => What::Reallocated,
            Ending::Unmapped => What::Unmapped,
        };
        for &key in &keys {
            // `realloc` may yet leave the block where it is, and reports that in `host_kept`.
            checker.end_host_side(key, what, || report::trail_from_call(pc));
        }
        checker.past.reallocated = if how == Ending::Reallocated { keys } else { Vec::new() };
    });
}

/// A `realloc` has left these addresses in place after all.
pub fn host_kept(addresses: Range<usize>) {
    concerning(addresses.clone(), |checker| {
        for key in std::mem::take(&mut checker.past.reallocated) {
            let kept = |shadow: &&mut Shadow| {
                addresses.start <= shadow.host.start && shadow.host.end <= addresses.end
            };
            if let Some(shadow) = checker.shadows.get_mut(&key).filter(kept) {
                shadow.dead = false;
                report::state(0, &shadow.observation(What::Kept, &(0..0)), &[]);
            }
        }
    });
}

/// Whether an address is on the heap or in static data, where the checks learn of its end.
pub fn is_heap_or_static(address: usize) -> bool {
    heap::block_at(address).is_some() || modules::around(address).is_some()
}

impl Checker {
    fn bind(&mut self, device: u32, kind: Kind, host: Range<usize>, address: usize, pc: u64) {
        if self.key_at(address).is_some()
            || (self.space == Space::Gpu && !address.is_multiple_of(4))
        {
            return;
        }
        self.watch.open(&host);
        // Each look at a GPU is a transfer, which a kernel's scalars cannot afford at every launch.
        let is_scalar_on_gpu = self.space == Space::Gpu && host.len() <= CANARY;
        if is_scalar_on_gpu && !self.budget.allows(pc, host.start as u64) {
            return;
        }
        let addresses = address..address + host.len();
        let mut uploads = self.transfers.take_unbound(&addresses);
        // Another thread may have used the mapping already, so nothing in it may be poisoned.
        if self.crowded || matches!(kind, Kind::Declared | Kind::Resident) {
            uploads.offsets = std::iter::once(0..host.len()).collect();
        }
        self.poison(kind, &addresses, &uploads.offsets);
        let readable = |address| memory::value::<u8>(address).is_some();
        if !self.fits_allocation(device, &host, pc)
            || !readable(host.start)
            || !readable(host.end - 1)
        {
            return;
        }
        let mut shadow = Shadow::new(device, self.space, kind, host, address, &uploads.offsets);
        self.budget.charge(2 * shadow.cost(&shadow.all()));
        (shadow.frame, shadow.looked_at, shadow.causes.upload) =
            (Frame::holding(shadow.host.start), self.kernels, pc);
        if self.crowded {
            shadow.change(shadow.all(), |_| State::Unknown);
        }
        shadow.find_poison(shadow.all(), State::NeverWritten);
        if matches!(kind, Kind::Declared | Kind::Resident) {
            shadow.start_from_device();
            self.past.declared.push(address);
        }
        shadow.announce(&[shadow.all()], pc);
        let before = self.past.contents.remove(&(shadow.host.start, shadow.host.len()));
        if let Some((contents, round_trip)) = before
            && shadow.count(&[State::Equal]) == shadow.all().len()
            && contents == shadow.fingerprint()
        {
            shadow.report_redundant(
                What::RedundantUpload,
                &(0..shadow.host.len()),
                round_trip,
                uploads.took,
                pc,
            );
        }
        let host = shadow.host.clone();
        self.insert(address, shadow);
        self.meet_ghosts(address, &host, true);
    }

    /// Poisons what no upload has written, and the room around it.
    fn poison(&self, kind: Kind, addresses: &Range<usize>, written: &[Range<usize>]) {
        let mut gaps = rangemap::RangeSet::new();
        let room = if kind == Kind::Padded { CANARY } else { 0 };
        gaps.insert(addresses.start - room..addresses.end + room);
        written.iter().for_each(|offsets| gaps.remove(shift(offsets, addresses.start)));
        for gap in gaps {
            // SAFETY: the mapping is new, and a padded one has that much room.
            unsafe { self.space.poison(gap) };
        }
    }

    /// Reports a section that runs off the end of its heap block.
    fn fits_allocation(&self, device: u32, host: &Range<usize>, pc: u64) -> bool {
        let Some(block) = heap::block_at(host.start).filter(|block| block.addresses.end < host.end)
        else {
            return true;
        };
        let observation = Observation {
            what: What::PastAllocation as u8,
            device: device as u16,
            host: host.start as u64,
            offset: (block.addresses.end - host.start) as i64,
            bytes: (host.end - block.addresses.end) as u64,
            cause: block.pc,
            ..Observation::default()
        };
        report::finding(pc, &observation, &Default::default());
        false
    }

    /// Forgets a mapping, but for a host side that was left stale.
    fn retire(&mut self, key: Key) {
        if self.shadows[&key].missed && self.budget.has_some() {
            self.look(key, None);
        }
        let Some(mut shadow) = self.remove(key) else { return };
        if self.past.places.len() == MOST_REMEMBERED {
            self.past.places.pop_front();
        }
        self.past.places.push_back((key..key + shadow.host.len(), shadow.host.start));
        if shadow.dead || shadow.kind == Kind::Descriptor {
            return;
        }
        if shadow.count(&[State::Equal]) == shadow.all().len() && !shadow.missed {
            if self.past.contents.len() == MOST_REMEMBERED {
                self.past.contents.pop_first();
            }
            let contents = (shadow.fingerprint(), shadow.causes.download != 0);
            self.past.contents.insert((shadow.host.start, shadow.host.len()), contents);
        }
        shadow.mourn_overwritten();
        if shadow.count(BAD_ON_HOST) > 0
            && (shadow.frame.is_some() || is_heap_or_static(shadow.host.start))
        {
            self.add_ghost(shadow);
        }
    }

    /// Finds mappings whose function has returned.
    pub(super) fn notice_returns(&mut self, call: &Call) {
        let returned = |&key: &Key| {
            let shadow = &self.shadows[&key];
            let gone = |frame: &Frame| !frame.lives() || frame.is_below(call.stack_pointer());
            Some((key, shadow.frame.filter(|frame| !shadow.dead && gone(frame))?))
        };
        for (key, frame) in self.recent.iter().filter_map(returned).collect::<Vec<_>>() {
            let mut trail = report::Trail::default();
            trail[0] = frame.return_address as u64;
            self.end_host_side(key, What::Returned, || trail);
        }
    }

    fn end_host_side(&mut self, key: Key, what: What, trail: impl FnOnce() -> report::Trail) {
        let Some(shadow) = self.shadows.get_mut(&key) else { return };
        shadow.dead = true;
        self.watch.release(key, shadow);
        shadow.doubt(shadow.all());
        if shadow.address.is_none() {
            self.remove(key);
        } else if shadow.kind != Kind::Descriptor {
            report::finding(0, &shadow.observation(what, &(0..shadow.host.len())), &trail());
        }
    }
}
