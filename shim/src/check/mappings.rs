//! The beginning and the end of a mapping, and of the host memory behind it.

use super::{Checks, concerning, coverage, report, with};
use crate::base::arch::Call;
use crate::base::frames::{self, Frame};
use crate::base::{heap, memory, pages};
use crate::observe::device::ROOM;
use crate::observe::situations::{cost, watches_all};
use crate::observe::targets::{self, Layout, Target};
use crate::observe::{CANARY, backtrace, blind_spots};
use accscope_engine::{
    BlindSpot, DeviceId, Mapping, MappingId, NewMapping, Pc, WORD, contains, intersect, overlap,
    shift,
};
use accscope_wire::records::check::ObservationKind;
use rangemap::RangeSet;
use std::ops::Range;
use std::time::Duration;

/// On the virtual device each takes pages of its own, and a process can have only 65,530 such blocks.
const MAX_MAPPINGS: usize = 20_000;
/// How many mappings of the same memory are followed on one device.
const MAX_QUEUED: usize = 64;
const MAX_QUEUED_VALUES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Freed,
    Reallocated,
    Unmapped,
}

/// A mapping as a runtime tells of it.
#[derive(Clone)]
pub(super) struct Announced {
    pub device: DeviceId,
    pub layout: Layout,
    pub hosts: Range<usize>,
    pub address: usize,
    pub pc: Pc,
}

/// Whether another mapping can be checked.
pub fn has_room() -> bool {
    with(|checks| checks.has_room()) == Some(true)
}

/// The runtime has mapped `hosts` at `address`, for the directive at `pc`.
pub fn mapped(device: DeviceId, layout: Layout, hosts: Range<usize>, address: usize, pc: Pc) {
    with(|checks| {
        let mapping = Announced { device, layout, hosts, address, pc };
        (!checks.passes_over(&mapping)).then(|| checks.map(mapping))
    });
}

/// A device address in each mapping.
pub fn mapped_addresses() -> Vec<usize> {
    let all = |checks: &mut Checks| {
        checks.engine.table().on_device(0..usize::MAX).filter_map(|it| it.address).collect()
    };
    with(all).unwrap_or_default()
}

/// The mapping at a device address has left the runtime's table.
pub fn unmapped(address: usize) {
    with(|checks| {
        checks.drop_values(&(address..address + 1));
        checks.engine.table().at(address).map(|it| it.id).map(|id| checks.unmap(id))
    });
}

/// The same where the runtime keeps a pool, and may have given the address to another mapping already.
pub fn released(host: usize, address: usize) {
    with(|checks| {
        let is_it = |it: &&Mapping| it.host.start == host && it.address == Some(address);
        checks.engine.table().at(address).filter(is_it).map(|it| it.id).map(|id| checks.unmap(id))
    });
}

/// Device memory is about to be freed.
pub fn freeing(addresses: Range<usize>) {
    with(|checks| {
        checks.exposed.forget(&addresses);
        checks.drop_values(&addresses);
        checks.engine.parts(&addresses).into_iter().for_each(|(id, _)| checks.unmap(id));
    });
}

/// Device memory has gone without notice.
pub fn abandon(addresses: Range<usize>) {
    with(|checks| {
        checks.judge(|engine, _| {
            engine.parts(&addresses).into_iter().for_each(|(id, _)| engine.remove(id))
        });
    });
}

/// The call at `pc` is about to end the life of host memory.
pub fn host_ending(addresses: Range<usize>, how: Ending, pc: Pc) {
    concerning(addresses.clone(), |checks| {
        checks.judge(|engine, contents| engine.orphan_downloads(&addresses, contents));
        let within = checks.engine.table().starting_on_host(addresses);
        let ids: Vec<MappingId> = within.filter(|it| !it.has_ended).map(|it| it.id).collect();
        let kind = match how {
            Ending::Freed => ObservationKind::Freed,
            Ending::Reallocated => ObservationKind::Reallocated,
            Ending::Unmapped => ObservationKind::Unmapped,
        };
        ids.iter().for_each(|&id| checks.end_host_side(id, kind, || backtrace::of_call(pc).into()));
        checks.mark_host();
        // `realloc` may yet leave the block where it is, and reports that in `host_kept`.
        checks.reallocated = if how == Ending::Reallocated { ids } else { Vec::new() };
    });
}

/// A `realloc` has left these addresses in place after all.
pub fn host_kept(addresses: Range<usize>) {
    concerning(addresses.clone(), |checks| {
        for id in std::mem::take(&mut checks.reallocated) {
            if let Some(mapping) =
                checks.engine.table().get(id).filter(|it| contains(&addresses, &it.host))
            {
                report::note(0, &report::of_mapping(ObservationKind::Kept, mapping, &(0..0)), &[]);
                checks.host_marks.invalidate(&mapping.host);
                checks.engine.revive(id);
            }
        }
        checks.mark_host();
    });
}

impl Checks {
    fn has_room(&self) -> bool {
        self.engine.table().count() < MAX_MAPPINGS
    }

    pub(super) fn map(&mut self, mapping: Announced) {
        let Announced { device, layout, hosts: host, address, pc } = mapping;
        let addresses = address..address + host.len();
        // Memory that the device shares with the host has no second copy.
        if host.is_empty() || overlap(&host, &addresses) {
            return;
        }
        self.remove_predecessors(&addresses, host.start);
        if self.engine.table().at(address).is_some() {
            return;
        }
        if let Some(why) = self.why_unfollowed(&host, address, pc) {
            return coverage::mapping_unwatched(host, pc, why);
        }
        self.take_host_stores(&host);
        self.remove_duplicates(device, &host, pc);
        let (uploaded, took) = self.written_already(&addresses, layout);
        self.poison(layout, &addresses, &uploaded);
        let is_known = frames::stack().contains(&(host.end - 1))
            && host.start > frames::stack_pointer()
            || heap::block_at(host.start).is_some_and(|block| contains(&block.addresses, &host));
        let is_readable = |address| is_known || memory::value::<u8>(address).is_some();
        let padding = self.has_canaries(layout).then(|| pages::around(&addresses));
        let new = NewMapping {
            device,
            address,
            grain: self.snapshots.grain_for(host.len()),
            is_descriptor: layout == Layout::Descriptor,
            padding: padding.map(|pages| pages.start - ROOM..pages.end + ROOM),
            host: host.clone(),
        };
        let mut is_allowed = true;
        self.ask_rules(|rule, _| is_allowed &= rule.before_mapping(&new, pc));
        if !is_allowed || !is_readable(host.start) || !is_readable(host.end - 1) {
            return;
        }
        self.situations.charge(cost::MAPPING);
        let id = self.engine.map(new);
        self.repeats.forget();
        self.targets.insert(id, Target::new(layout, host));
        self.uses.add(id);
        let (mapping, kernels) = (&self.engine.table()[id], self.engine.kernels());
        self.snapshots.add(mapping, layout.is_global(), kernels, &mut self.situations);
        self.judge(|engine, contents| engine.initialize(id, &uploaded, pc, contents));
        self.ask_rules(|rule, context| {
            rule.after_mapping(&context.engine.table()[id], took, pc, context)
        });
        uploaded.iter().for_each(|offsets| self.find_pointers(id, offsets.clone()));
        if layout.is_global() {
            self.catch_up_with_both(id, None, true);
            // Where the runtime has written it already, as it does a descriptor, the sides may differ on purpose.
            for offsets in uploaded.iter().rev().skip(1) {
                self.judge(|engine, _| engine.device_overwritten(&shift(offsets, address)));
            }
        }
        if self.engine.is_idle() {
            self.mark_host();
        }
    }

    /// Each kernel that waits in a queue can have a mapping of its own of the same variable, and every
    /// access by the host concerns them all. Those of a scalar hold no more than the value that was passed.
    fn remove_duplicates(&mut self, device: DeviceId, hosts: &Range<usize>, pc: Pc) {
        let is_value = hosts.len() <= super::MAX_VALUE;
        let mut earlier = self.engine.table().on_host(hosts);
        earlier.retain(|&mut id| {
            let mapping = &self.engine.table()[id];
            mapping.device == device && mapping.address.is_some()
        });
        if earlier.len() >= if is_value { MAX_QUEUED_VALUES } else { MAX_QUEUED } {
            (!is_value)
                .then(|| coverage::mapping_unwatched(hosts.clone(), pc, blind_spots::LONG_QUEUE));
            self.judge(|engine, _| engine.remove(earlier[0]));
        }
    }

    /// A runtime that keeps a pool gives memory out again without freeing it.
    fn remove_predecessors(&mut self, addresses: &Range<usize>, host: usize) {
        let distance = host.wrapping_sub(addresses.start);
        for (id, _) in self.engine.parts(addresses) {
            let other = &self.engine.table()[id];
            if other.address.map(|address| other.host.start.wrapping_sub(address)) != Some(distance)
            {
                self.judge(|engine, _| engine.remove(id));
            }
        }
    }

    /// Each look at a GPU is a transfer of whole words, which a kernel's scalars cannot afford at every launch.
    fn why_unfollowed(&mut self, host: &Range<usize>, address: usize, pc: Pc) -> Option<BlindSpot> {
        if !self.has_room() {
            Some(blind_spots::TOO_MANY)
        } else if self.device.is_local() {
            None
        } else if !address.is_multiple_of(WORD) {
            Some(blind_spots::UNALIGNED_ON_GPU)
        } else {
            let is_followed = host.len() > super::MAX_VALUE
                || watches_all()
                || self.situations.is_due(("value", pc, host.start));
            (!is_followed).then_some(blind_spots::GPU_SCALAR)
        }
    }

    /// The offsets of a new mapping that hold data, and how long their uploads took.
    fn written_already(
        &mut self,
        addresses: &Range<usize>,
        layout: Layout,
    ) -> (Vec<Range<usize>>, Duration) {
        let (mut written, mut took) = (Vec::new(), Duration::ZERO);
        self.early_writes.retain(|write| {
            let part = intersect(&write.addresses, addresses);
            if !part.is_empty() {
                written.push(part.start - addresses.start..part.end - addresses.start);
                took += write.took;
            }
            !contains(addresses, &write.addresses)
        });
        // Outside a directive, or beside another thread's, its uploads are not known.
        if self.engine.is_idle() || self.engine.is_contended() || layout.is_global() {
            written.push(0..addresses.len());
        }
        (written, took)
    }

    /// On a GPU the room before a mapping may lie outside its allocation.
    fn has_canaries(&self, layout: Layout) -> bool {
        layout == Layout::Padded && self.device.is_local()
    }

    /// Poisons what nothing has written, and the canaries.
    fn poison(&self, layout: Layout, addresses: &Range<usize>, written: &[Range<usize>]) {
        let canary = if self.has_canaries(layout) { CANARY } else { 0 };
        let written: RangeSet<usize> =
            written.iter().map(|it| shift(it, addresses.start)).collect();
        for gap in written.gaps(&(addresses.start - canary..addresses.end + canary)) {
            // SAFETY: the mapping is new, and a padded one has that much room.
            unsafe { self.device.poison(gap) };
        }
    }

    fn unmap(&mut self, id: MappingId) {
        self.settle_downloads();
        let Some(mapping) = self.engine.table().get(id) else { return };
        if mapping.is_behind() {
            self.catch_up_with_both(id, None, false);
        } else {
            self.take_host_stores(&mapping.host.clone());
        }
        let Some(mapping) = self.engine.table().get(id) else { return };
        let is_stale = mapping.may_leave_host_stale();
        is_stale.then(|| self.targets.find_frames());
        let is_end_seen = is_stale
            && (self.targets[id].frame.is_some() || targets::is_heap_or_static(mapping.host.start));
        self.snapshots.keep_remnant(mapping);
        self.repeats.forget();
        self.ask_rules(|rule, context| rule.before_unmapping(&context.engine.table()[id], context));
        self.judge(|engine, _| engine.unmap(id, is_end_seen));
        self.engine.table().get(id).inspect(|it| self.host_marks.invalidate(&it.host));
    }

    /// Finds mappings whose function has returned.
    pub(super) fn notice_returns(&mut self, call: &Call) {
        let returned = |id: MappingId| {
            let (target, has_ended) = (&self.targets[id], self.engine.table()[id].has_ended);
            let has_returned =
                |it: &Frame| !has_ended && (!it.lives() || it.is_below(call.stack_pointer()));
            Some(id).zip(target.frame.filter(|it| target.has_returned || has_returned(it)))
        };
        for (id, frame) in self.targets.on_stack().filter_map(returned).collect::<Vec<_>>() {
            self.targets[id].has_returned = false;
            self.end_host_side(id, ObservationKind::Returned, || vec![frame.return_address as u64]);
        }
    }

    fn end_host_side(
        &mut self,
        id: MappingId,
        how: ObservationKind,
        backtrace: impl FnOnce() -> Vec<u64>,
    ) {
        self.judge(|engine, _| engine.end(id));
        self.engine.table().get(id).inspect(|it| self.host_marks.invalidate(&it.host));
        if let Some(mapping) = self.engine.table().get(id).filter(|it| !it.is_descriptor) {
            report::finding(
                0,
                &report::of_mapping(how, mapping, &(0..mapping.host.len())),
                &backtrace(),
            );
        }
    }
}
