//! What a kernel reads and writes.
//!
//! A kernel keeps its place in the program's order, however late its queue runs it. Where the host
//! has written in the meantime, neither side is known to be the newer.

use crate::State::*;
use crate::input::covered;
use crate::{Access, AccessKind, BAD_ON_DEVICE, BlindSpot, Changes, Contents, Coverage, Engine};
use crate::{Extent, Mapping, MappingId, Output, Pc, Side, State};
use crate::{MAX_VECTOR, Violation, ViolationKind, Width, intersect, overlap, shift};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;
use rangemap::RangeSet;

/// The moment at which a kernel was queued.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    number: u64,
    intervals: u64,
}

/// A kernel, from just before it runs until just after.
pub struct Launch {
    pc: Pc,
    ticket: Option<Ticket>,
    reach: BTreeMap<MappingId, Reached>,
    blind_spots: Vec<BlindSpot>,
    /// Where other work may run at the same time: the accesses, at the host addresses that they stand for.
    footprint: Option<Vec<(MappingId, Access)>>,
}

struct Reached {
    /// Whether its states were up to date when the kernel began.
    is_current: bool,
    had_bad_data: bool,
    coverage: Vec<Coverage>,
    /// The offsets that the kernel has written in never-written granules of a mapping that is not fine.
    filled: RangeSet<usize>,
    /// The host has written it since the kernel was queued, which the kernel need not see.
    is_overtaken: bool,
    /// The states before the kernel, if the host has or may have.
    before: Option<Vec<State>>,
}

impl Engine {
    pub fn queue_kernel(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket { number: self.tickets, intervals: self.intervals }
    }

    /// The kernel of the directive at `pc` is about to run, and can reach these mappings.
    /// `is_concurrent` says that other work may run at the same time.
    pub fn begin_launch(
        &mut self,
        pc: Pc,
        reach: &[MappingId],
        ticket: Option<Ticket>,
        is_concurrent: bool,
    ) -> Launch {
        let footprint = is_concurrent.then(Vec::new);
        let mut launch =
            Launch { pc, ticket, reach: BTreeMap::new(), blind_spots: Vec::new(), footprint };
        for &id in reach {
            if let Some(mapping) = self.table.get_mut(id) {
                launch.reach.insert(id, Reached::new(mapping, ticket, self.intervals));
            }
        }
        launch
    }

    /// Judges a kernel's accesses, in their order.
    pub fn kernel_accessed(
        &mut self,
        launch: &mut Launch,
        accesses: &[Access],
        contents: &dyn Contents,
    ) {
        let mut overruns: BTreeMap<MappingId, Violation> = BTreeMap::new();
        for access in accesses {
            let mut is_inside = false;
            for (id, offsets) in self.parts(&access.addresses) {
                let bytes = access.addresses.len();
                is_inside |=
                    offsets.len() == bytes || access.width != Width::Exact && bytes <= MAX_VECTOR;
                self.kernel_accessed_part(launch, id, &offsets, access, contents);
            }
            let is_near = |it: &&Mapping| {
                it.padding.as_ref().is_some_and(|padding| overlap(padding, &access.addresses))
            };
            let mut reach = launch.reach.keys().filter_map(|&id| self.table.get(id));
            if !is_inside && let Some(mapping) = reach.find(is_near) {
                let new = mapping.overrun(access);
                widen(overruns.entry(mapping.id).or_insert_with(|| new.clone()), &new);
            }
        }
        for (id, overrun) in overruns {
            let origin = overrun.origin.clone();
            let mapping = self.table.get_mut(id);
            self.output.extend(mapping.and_then(|it| it.report(overrun, launch.pc, &origin)));
        }
    }

    fn kernel_accessed_part(
        &mut self,
        launch: &mut Launch,
        id: MappingId,
        offsets: &Range<usize>,
        access: &Access,
        contents: &dyn Contents,
    ) {
        let Some(mapping) = self.table.get_mut(id).filter(|it| !it.is_descriptor) else { return };
        let reached = launch.reach.entry(id);
        let reached =
            reached.or_insert_with(|| Reached::new(mapping, launch.ticket, self.intervals));
        if access.kind.reads()
            && let Some(violation) = mapping.judge_kernel_read(access, offsets, reached, contents)
        {
            self.output.extend(mapping.report(violation, launch.pc, &access.origin));
        }
        if access.kind.writes() {
            mapping.kernel_stored(offsets, reached);
            mapping.causes.kernel = launch.pc;
            mapping.history.is_atomic |= access.kind == AccessKind::Atomic;
            self.bad_on_host.insert(id);
        }
        if let Some(footprint) = &mut launch.footprint {
            let addresses = shift(offsets, mapping.host.start);
            footprint.push((id, Access { addresses, origin: None, ..access.clone() }));
        }
    }

    /// The kernel has run.
    pub fn kernel_ran(&mut self, launch: &Launch) {
        (self.kernels, self.last_kernel) = (self.kernels + 1, launch.pc);
        for &id in launch.reach.keys() {
            if let Some(mapping) = self.table.get_mut(id) {
                if !mapping.is_behind {
                    mapping.history.unchanged_until = Some(self.intervals);
                }
                (mapping.is_behind, mapping.causes.host_wrote_last) = (true, false);
            }
        }
    }

    /// Takes in a comparison of a mapping's whole device side just after the kernel. Both sides were
    /// compared just before it.
    pub fn kernel_changed(
        &mut self,
        launch: &mut Launch,
        changes: Changes,
        contents: &dyn Contents,
    ) {
        self.device_changed(changes.mapping, &changes.device, launch.pc, contents);
        // Another thread's kernel or upload may have made some of the changes.
        let footprint = launch.footprint.as_mut().filter(|_| !self.is_contended());
        let Some(mapping) = self.table.get_mut(changes.mapping) else { return };
        mapping.is_behind = false;
        // The ends of a run of large granules may not have been written.
        let margin = usize::from(!mapping.is_fine());
        let write = |run: &Range<usize>| {
            let offsets = mapping.offsets(&(run.start + margin..run.end - margin));
            let addresses = shift(&offsets, mapping.host.start);
            let (kind, width) = (AccessKind::Write, Width::Exact);
            (mapping.id, Access { addresses, kind, width, origin: None })
        };
        if let Some(footprint) = footprint {
            footprint.extend(changes.device.iter().filter(|run| run.len() > 2 * margin).map(write));
        }
    }

    /// Whatever was not covered is no longer called stale, since the kernel may have stored the very
    /// values that were there. Returns a concurrent launch's accesses that could race with other work.
    pub fn end_launch(&mut self, launch: Launch) -> Option<Vec<Access>> {
        for (id, reached) in launch.reach {
            let Some(mapping) = self.table.get_mut(id) else { continue };
            let seen = covered(mapping, &reached.coverage, Extent::All);
            let has_gap = !reached.is_current
                || mapping.is_behind
                || !launch.blind_spots.is_empty()
                || reached.before.is_some()
                || reached.had_bad_data && seen.gaps(&mapping.all()).next().is_some();
            if has_gap && mapping.is_judged() {
                self.output.push(Output::gap(id, Side::Device, &launch.blind_spots));
            }
            let stores = covered(mapping, &reached.coverage, Extent::Stores);
            stores.gaps(&mapping.all()).for_each(|gap| mapping.states.mark_device_unknown(gap));
            mapping.allow_for_late_host(&reached);
        }
        let is_plain = |id| self.table.get(id).is_none_or(|mapping| !mapping.history.is_atomic);
        let plain = launch.footprint?.into_iter().filter(|&(id, _)| is_plain(id));
        Some(plain.map(|(_, access)| access).collect())
    }
}

impl Launch {
    pub fn add_coverage(&mut self, coverage: Vec<Coverage>, blind_spots: Vec<BlindSpot>) {
        self.blind_spots.extend(blind_spots);
        for part in coverage {
            self.reach.entry(part.mapping).and_modify(|reached| reached.coverage.push(part));
        }
    }
}

impl Reached {
    fn new(mapping: &mut Mapping, ticket: Option<Ticket>, intervals: u64) -> Self {
        mapping.launches = mapping.launches.saturating_add(1);
        let history = &mapping.history;
        let is_overtaken = ticket.is_some_and(|it| history.host_written_at >= it.number);
        let was_watched = ticket.is_none_or(|it| history.was_watched(it.intervals..intervals));
        Self {
            is_current: !mapping.is_behind,
            had_bad_data: mapping.states.any(BAD_ON_DEVICE),
            coverage: Vec::new(),
            filled: RangeSet::new(),
            is_overtaken,
            before: (is_overtaken || !was_watched).then(|| mapping.states.to_vec()),
        }
    }
}

/// Grows an overrun to take in another, if that is on the same side of the mapping.
fn widen(known: &mut Violation, new: &Violation) {
    if (known.offsets.start < 0) == (new.offsets.start < 0) {
        let Range { start, end } = known.offsets;
        known.offsets = start.min(new.offsets.start)..end.max(new.offsets.end);
        if new.kind == (ViolationKind::Overrun { wrote: true }) {
            known.kind = new.kind;
        }
    }
}

impl Mapping {
    /// The violation of a kernel that reads bytes in one of [`BAD_ON_DEVICE`].
    pub fn kernel_violation(&self, state: State, offsets: &Range<usize>) -> Violation {
        let crate::Causes { kernel, upload, host_write, host_write_after, .. } = self.causes;
        let kind = match state {
            HostNewer => {
                ViolationKind::KernelReadStale { write: host_write, after: host_write_after }
            }
            Reverted => self.lost_result(ViolationKind::KernelReadReverted { kernel, upload }),
            _ => ViolationKind::KernelReadUnwritten,
        };
        self.violation(kind, offsets)
    }

    /// What a read of these offsets certainly did wrong.
    fn judge_kernel_read(
        &self,
        access: &Access,
        offsets: &Range<usize>,
        reached: &Reached,
        contents: &dyn Contents,
    ) -> Option<Violation> {
        let granules = self.granules(offsets);
        if self.has_ended
            || !reached.is_current
            || !self.states.any_within(granules.clone(), BAD_ON_DEVICE)
        {
            return None;
        }
        let is_new = |it: &Violation| !self.has_reported(it.kind);
        let states = &self.states[granules.clone()];
        // Part of a read may be padding, or a lane that is thrown away.
        let violation = if states.iter().all(|state| matches!(state, NeverWritten | CopiedBack)) {
            let is_poison = |_: &Violation| {
                let words = || self.poisoned_words(Side::Device, offsets, contents);
                self.is_fine()
                    || !reached.filled.overlaps(offsets)
                        && words().into_iter().reduce(|all, word| all && word) == Some(true)
            };
            Some(self.kernel_violation(NeverWritten, offsets)).filter(is_new).filter(is_poison)?
        } else {
            granules.zip(states).find_map(|(granule, &state)| {
                let part = intersect(&self.offsets(&(granule..granule + 1)), offsets);
                let is_old = state == Reverted || state == HostNewer && !reached.is_overtaken;
                let violation = is_old.then(|| self.kernel_violation(state, &part)).filter(is_new);
                violation.filter(|_| state == Reverted || self.sides_differ(&part, contents))
            })?
        };
        self.unless_unused(violation, &access.width, self.address?, BAD_ON_DEVICE, contents)
    }

    /// A kernel has written, perhaps the values that were there.
    fn kernel_stored(&mut self, offsets: &Range<usize>, reached: &mut Reached) {
        let granules = self.granules(offsets);
        if self.is_fine() {
            return self.states.replace(granules, BAD_ON_DEVICE, DeviceNewer);
        }
        // The rest of a large granule may stay unwritten, which its poison tells.
        if self.states.any_within(granules.clone(), &[NeverWritten]) {
            reached.filled.insert(offsets.clone());
        }
        self.states.replace(granules, &[HostNewer, CopiedBack, Reverted], Unknown);
    }

    /// The part of an access that lies outside the mapping.
    fn overrun(&self, access: &Access) -> Violation {
        let offset = |address: usize| address.wrapping_sub(self.address.unwrap_or(0)) as isize;
        let (start, end) = (offset(access.addresses.start), offset(access.addresses.end));
        let offsets =
            if start < 0 { start..end.min(0) } else { start.max(self.host.len() as _)..end };
        let kind = ViolationKind::Overrun { wrote: access.kind.writes() };
        Violation { offsets, origin: access.origin.clone(), ..self.violation(kind, &(0..0)) }
    }

    /// Over what a queued kernel wrote, the host may have stored the values that it had.
    fn allow_for_late_host(&mut self, reached: &Reached) {
        let Some(before) = &reached.before else { return };
        if self.is_behind {
            self.history.written_late = true;
            return self.states.mark_host_unknown(if reached.is_overtaken {
                self.all()
            } else {
                0..0
            });
        }
        for (granule, &before) in before.iter().enumerate() {
            if before != DeviceNewer && self.states[granule] == DeviceNewer {
                if reached.is_overtaken {
                    self.states.set(granule, DeviceWasNewer);
                } else {
                    self.history.written_late = true;
                }
            }
        }
    }
}
