//! What a kernel reads and writes.
//!
//! A kernel keeps its place in the program's order, however late its queue runs it. Where the host
//! has written in the meantime, neither side is known to be the newer.

use crate::State::*;
use crate::input::covered;
use crate::output::blind_spots;
use crate::{Access, AccessKind, BAD_ON_DEVICE, BlindSpot, Changes, Contents, Coverage, Engine};
use crate::{Extent, Mapping, MappingId, Output, Pc, STALE_ON_DEVICE, Side, State};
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

#[derive(Default)]
struct Reached {
    /// Whether all of the host's writes were known when the kernel began.
    knows_host: bool,
    /// How many granules were bad then.
    bad: usize,
    coverage: Vec<Coverage>,
    /// The offsets that the kernel has written in never-written granules of a mapping that is not fine.
    filled: RangeSet<usize>,
    /// The granules that the host has written since the kernel was queued, which the kernel need not see.
    overtaken: RangeSet<usize>,
    /// The host had written, before the kernel was queued, what an earlier one was still to write.
    follows_tie: bool,
    /// It is known not to have written there.
    is_spared: bool,
    /// Another launch has run on it at the same time, and may have made any of the accesses there.
    is_shared: bool,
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
        reach.iter().for_each(|&id| self.reach(&mut launch, id));
        self.redeemed += u64::from(ticket.is_some());
        launch
    }

    /// Adds a mapping to those that a kernel can reach.
    pub fn reach(&mut self, launch: &mut Launch, id: MappingId) {
        let knows_host = self.table.get(id).is_some_and(|mapping| self.knows_host(mapping));
        let Some(mapping) = self.table.get_mut(id) else { return };
        launch.reach.entry(id).or_insert_with(|| {
            let history = &mut mapping.history;
            let is_later =
                |&(_, &queued): &(_, &u64)| launch.ticket.is_some_and(|it| queued >= it.number);
            let overtaken: RangeSet<usize> =
                history.late.iter().filter(is_later).map(|(it, _)| it.clone()).collect();
            if self.redeemed + u64::from(launch.ticket.is_some()) >= self.tickets {
                history.late.clear();
            }
            history.is_just_reverted = false;
            mapping.launches = mapping.launches.saturating_add(1);
            let bad = mapping.states.count(BAD_ON_DEVICE);
            let follows_tie = overtaken.is_empty() && mapping.has_tie(&mapping.all());
            Reached { knows_host, bad, overtaken, follows_tie, ..Reached::default() }
        });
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
        self.reach(launch, id);
        let mapping = self.table.get_mut(id).filter(|it| !it.is_descriptor);
        let Some((mapping, reached)) = mapping.zip(launch.reach.get_mut(&id)) else { return };
        if access.kind.reads()
            && access.width != Width::Logged
            && let Some(violation) = mapping.judge_kernel_read(access, offsets, reached, contents)
        {
            self.output.extend(mapping.report(violation, launch.pc, &access.origin));
        }
        if access.kind.writes() {
            mapping.kernel_stored(offsets, reached);
            mapping.causes.kernel = launch.pc;
            if access.kind == AccessKind::Atomic {
                mapping.history.atomic_writers.insert(launch.pc);
            }
            self.bad_on_host.insert(id);
        }
        launch.add_to_footprint(mapping, offsets, access);
    }

    /// Reads by a concurrent kernel that were only logged, since they were of good data.
    pub fn kernel_read_good_data(&self, launch: &mut Launch, reads: &[Access]) {
        for read in reads {
            for (id, offsets) in self.parts(&read.addresses) {
                launch.add_to_footprint(&self.table[id], &offsets, read);
            }
        }
    }

    /// A library that the call at `pc` gave device addresses has used these mappings, unwatched.
    pub fn library_used(&mut self, pc: Pc, reach: &[MappingId], blind_spot: BlindSpot) {
        let mut launch = self.begin_launch(pc, reach, None, false);
        launch.blind_spots.push(blind_spot);
        self.kernel_ran(&launch);
        self.end_launch(launch);
        self.output.retain(|output| !matches!(output, Output::UncheckedLaunch));
    }

    /// Judges a library's read of the device side, at these offsets, as that of a kernel at `pc`.
    pub fn library_read(
        &mut self,
        id: MappingId,
        parts: &[Range<usize>],
        pc: Pc,
        contents: &dyn Contents,
    ) {
        let knows_host = self.table.get(id).is_some_and(|mapping| self.knows_host(mapping));
        let Some(mapping) = self.table.get_mut(id).filter(|it| !it.is_descriptor) else { return };
        let reached = Reached { knows_host, ..Reached::default() };
        let read =
            Access { addresses: 0..0, kind: AccessKind::Read, width: Width::Wide, origin: None };
        let violation =
            parts.iter().find_map(|it| mapping.judge_kernel_read(&read, it, &reached, contents));
        self.output.extend(violation.and_then(|violation| mapping.report(violation, pc, &None)));
    }

    /// The call at `pc` has written these granules of the device side, whose snapshots are fresh.
    pub fn library_wrote(
        &mut self,
        id: MappingId,
        runs: &[Range<usize>],
        pc: Pc,
        contents: &dyn Contents,
    ) {
        if let Some(first) = runs.first() {
            self.device_changed(id, first, runs, pc, contents);
        }
    }

    /// A kernel that has stored at these host addresses might not have run yet, so that what the host
    /// has written there since may be the older.
    pub fn overtake(&mut self, hosts: &Range<usize>) {
        for id in self.table.on_host(hosts) {
            if self.table[id].states.any(&[HostNewer])
                && let Some(mapping) = self.table.get_mut(id)
                && let Some(offsets) = mapping.clip_host(hosts)
            {
                mapping.tie(mapping.granules(&offsets));
            }
        }
    }

    /// The kernel has run.
    pub fn kernel_ran(&mut self, launch: &Launch) {
        (self.kernels, self.last_kernel) = (self.kernels + 1, launch.pc);
        let began = launch.ticket.map_or(self.intervals, |ticket| ticket.intervals);
        for (&id, reached) in launch.reach.iter().filter(|(_, it)| !it.is_spared) {
            let Some(mapping) = self.table.get_mut(id) else { continue };
            let (was_behind, all) = (mapping.is_behind(), mapping.all());
            let history = &mut mapping.history;
            history.behind_since = if was_behind { history.behind_since.min(began) } else { began };
            if !was_behind || history.writers.contains(&launch.pc) {
                history.likely_writer = launch.pc;
            }
            history.contested.extend(reached.overtaken.iter().cloned());
            if mapping.behind.first() != Some(&all) {
                mapping.behind.insert(all);
            }
            mapping.causes.host_wrote_last = false;
            self.bad_on_host.insert(id);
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
        let runs = changes.device.unwrap_or_default();
        self.device_changed(changes.mapping, &changes.granules, &runs, launch.pc, contents);
        // Another thread's kernel or upload may have made some of the changes.
        let footprint = launch.footprint.as_mut().filter(|_| !self.is_contended());
        let Some(mapping) = self.table.get_mut(changes.mapping) else { return };
        mapping.history.writers.extend((!runs.is_empty()).then_some(launch.pc));
        // The ends of a run of large granules may not have been written.
        let margin = usize::from(!mapping.is_fine());
        let write = |run: &Range<usize>| {
            let offsets = mapping.offsets(&(run.start + margin..run.end - margin));
            let addresses = shift(&offsets, mapping.host.start);
            let (kind, width) = (AccessKind::Write, Width::Exact);
            (mapping.id, Access { addresses, kind, width, origin: None })
        };
        if let Some(footprint) = footprint {
            footprint.extend(runs.iter().filter(|run| run.len() > 2 * margin).map(write));
        }
    }

    /// Whatever was not covered is no longer called stale, since the kernel may have stored the very
    /// values that were there. Returns a concurrent launch's accesses that could race with other work.
    pub fn end_launch(&mut self, launch: Launch) -> Option<Vec<Access>> {
        let is_ordered = launch.ticket.is_none_or(|ticket| self.was_watched(ticket.intervals));
        let mut is_unchecked = false;
        for (&id, reached) in &launch.reach {
            let Some(mapping) = self.table.get_mut(id) else { continue };
            let (is_seen, are_stores_seen) = mapping.forget_uncovered(reached);
            mapping.history.has_unseen_stores |= !are_stores_seen && mapping.is_behind();
            if !is_ordered {
                // While it was queued, the host may have stored the values that it had.
                mapping.states.mark_host_unknown(mapping.all());
            }
            let observers = || launch.blind_spots.first().copied();
            let blind_spot = match reached.knows_host && is_ordered {
                true => (!is_seen).then(|| observers().unwrap_or(blind_spots::UNWATCHED_KERNEL)),
                false => Some(blind_spots::UNWATCHED_HOST),
            };
            let blind_spot = blind_spot.or(reached.follows_tie.then_some(blind_spots::TIED_WRITE));
            if let Some(blind_spot) = blind_spot.filter(|_| mapping.is_judged()) {
                self.output.push(Output::gap(id, launch.pc, blind_spot));
                is_unchecked = true;
            }
        }
        self.output.extend(is_unchecked.then_some(Output::UncheckedLaunch));
        // Atomics do not order a result on its way through the host, as a reduction's is.
        let is_plain = |id| {
            self.table.get(id).is_none_or(|it| {
                !it.history.atomic_writers.contains(&launch.pc)
                    || it.causes.upload == launch.pc && it.host.len() <= size_of::<u128>()
            })
        };
        // Like reads, atomics may overlap each other, but not a plain store or an upload.
        let as_use = |(id, access)| match is_plain(id) {
            true => access,
            false => Access { kind: AccessKind::Read, ..access },
        };
        let is_own = |(id, _): &(MappingId, _)| launch.reach.get(id).is_none_or(|it| !it.is_shared);
        Some(launch.footprint?.into_iter().filter(is_own).map(as_use).collect())
    }
}

impl Launch {
    pub fn add_coverage(&mut self, coverage: Vec<Coverage>, blind_spots: Vec<BlindSpot>) {
        self.blind_spots.extend(blind_spots);
        for part in coverage {
            self.reach.entry(part.mapping).and_modify(|reached| reached.coverage.push(part));
        }
    }

    /// The kernel is known not to have written a mapping, which so does not fall behind.
    pub fn spare(&mut self, id: MappingId) {
        self.reach.entry(id).and_modify(|reached| reached.is_spared = true);
    }

    /// The two run at the same time, and an observer cannot tell their accesses apart. Returns the
    /// mappings in which a race may so go unseen.
    pub fn share_with(&mut self, other: &mut Launch) -> Vec<MappingId> {
        let mut shared = Vec::new();
        for (id, reached) in &mut self.reach {
            if let Some(others) = other.reach.get_mut(id) {
                (reached.is_shared, others.is_shared) = (true, true);
                shared
                    .extend((self.footprint.is_some() || other.footprint.is_some()).then_some(id));
            }
        }
        shared
    }

    fn add_to_footprint(&mut self, mapping: &Mapping, offsets: &Range<usize>, access: &Access) {
        if let Some(footprint) = &mut self.footprint {
            let addresses = shift(offsets, mapping.host.start);
            footprint.push((mapping.id, Access { addresses, origin: None, ..access.clone() }));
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
    /// Whether a kernel of this directive has been found to change it.
    pub fn is_written_by(&self, pc: Pc) -> bool {
        self.history.writers.contains(&pc)
    }

    /// The violation of a kernel that reads bytes in one of [`BAD_ON_DEVICE`].
    pub fn kernel_violation(&self, state: State, offsets: &Range<usize>) -> Violation {
        let crate::Causes { kernel, revert: upload, host_write, host_write_after, .. } =
            self.causes;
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
            || !reached.knows_host
            || !self.states.any_within(granules.clone(), BAD_ON_DEVICE)
        {
            return None;
        }
        let is_new = |it: &Violation| !self.has_reported(it.kind);
        let is_tested = access.width == Width::Tested;
        // Part of a read may be padding, or a lane that is thrown away.
        let mut unwritten = self.states.runs_within(granules.clone(), &[NeverWritten, CopiedBack]);
        let unwritten =
            unwritten.find(|run| *run == granules || self.offsets(run).len() > MAX_VECTOR);
        let violation = if let Some(run) = unwritten {
            let offsets = &intersect(&self.offsets(&run), offsets);
            let is_poison = |_: &Violation| {
                let words = || self.poisoned_words(Side::Device, offsets, contents);
                is_tested
                    || self.is_fine() && !self.history.has_unseen_stores
                    || !reached.filled.overlaps(offsets)
                        && words().into_iter().reduce(|all, word| all && word) == Some(true)
            };
            Some(self.kernel_violation(NeverWritten, offsets)).filter(is_new).filter(is_poison)?
        } else {
            self.states.runs_within(granules, STALE_ON_DEVICE).flatten().find_map(|granule| {
                let state = self.states[granule];
                let part = intersect(&self.offsets(&(granule..granule + 1)), offsets);
                let is_old = !reached.overtaken.contains(&granule);
                let violation = is_old.then(|| self.kernel_violation(state, &part)).filter(is_new);
                violation.filter(|_| {
                    is_tested || state == Reverted || self.sides_differ(&part, contents)
                })
            })?
        };
        self.unless_unused(violation, &access.width, self.address?, BAD_ON_DEVICE, contents)
    }

    /// A kernel has written, perhaps the values that were there.
    fn kernel_stored(&mut self, offsets: &Range<usize>, reached: &mut Reached) {
        let granules = self.granules(offsets);
        reached.overtaken.overlapping(&granules).for_each(|it| self.tie(intersect(it, &granules)));
        if self.is_fine() {
            for part in reached.overtaken.overlapping(&granules) {
                self.states.replace(intersect(part, &granules), BAD_ON_DEVICE, Unknown);
            }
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

    /// Returns whether every use of bad data by a launch would have been seen, and every store to it.
    fn forget_uncovered(&mut self, reached: &Reached) -> (bool, bool) {
        if reached.bad == 0 {
            return (!self.history.has_lost_track, true);
        }
        let [seen, stores] =
            [Extent::All, Extent::Stores].map(|it| covered(self, &reached.coverage, it));
        let is_within = |covered: &RangeSet<usize>| {
            let count =
                |run| self.states.runs_within(run, BAD_ON_DEVICE).map(|it| it.len()).sum::<usize>();
            covered.first() == Some(&self.all())
                || covered.iter().cloned().map(count).sum::<usize>() == reached.bad
        };
        let (is_seen, are_stores_seen) = (is_within(&seen), is_within(&stores));
        let stale = self.states.count(STALE_ON_DEVICE);
        stores.gaps(&self.all()).for_each(|gap| self.states.mark_device_unknown(gap));
        let has_forgotten = self.states.count(STALE_ON_DEVICE) < stale;
        self.history.has_lost_track |= has_forgotten;
        // A download may now replace those writes unnoticed, which would have shown them to be scratch.
        self.overwritten.on_purpose |= has_forgotten;
        (is_seen && !self.history.has_lost_track, are_stores_seen)
    }
}
