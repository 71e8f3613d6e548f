//! What the host reads and writes in an *interval*: the time between two directives.

use crate::State::*;
use crate::input::covered;
use crate::{Access, AccessKind, BAD_ON_HOST, BlindSpot, Contents, Coverage, Engine, Extent};
use crate::{Mapping, MappingId, Output, Pc, Side, ThreadId, Violation, ViolationKind, WORD};
use crate::{intersect, overlap};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::ops::Range;

/// A shorter stretch of never-written bytes within one read may be a struct's padding.
const MIN_UNWRITTEN: usize = 8;
/// How many stale granules of one read are compared, since on a GPU each takes a transfer.
const MAX_COMPARED: usize = 1024;

#[derive(Default)]
pub(crate) struct Threads {
    /// For each thread that has ever made a directive, how many it is in.
    depths: BTreeMap<ThreadId, usize>,
    /// The sum of those.
    active: usize,
    is_contended: bool,
    pub last_directive: Pc,
    /// The mappings that the present directives have downloaded.
    pub downloaded: BTreeSet<MappingId>,
}

impl Engine {
    /// True once two threads were in a directive at the same time, and until none is.
    pub fn is_contended(&self) -> bool {
        self.threads.is_contended
    }

    /// Whether no thread is in a directive.
    pub fn is_idle(&self) -> bool {
        self.threads.active == 0
    }

    pub fn enter_directive(&mut self, thread: ThreadId) {
        let threads = &mut self.threads;
        let depth = threads.depths.entry(thread).or_default();
        (*depth, threads.active) = (*depth + 1, threads.active + 1);
        threads.is_contended |= threads.active > *depth;
    }

    pub fn leave_directive(&mut self, thread: ThreadId, pc: Pc) {
        let threads = &mut self.threads;
        if let Some(depth) = threads.depths.get_mut(&thread).filter(|depth| **depth > 0) {
            (*depth, threads.active) = (*depth - 1, threads.active - 1);
        }
        threads.last_directive = pc;
        if threads.active > 0 {
            return;
        }
        threads.is_contended = false;
        // A mapping that outlives its download was only updated.
        for id in core::mem::take(&mut threads.downloaded) {
            if let Some(mapping) = self.table.get_mut(id).filter(|it| it.address.is_some()) {
                let overwritten = &mut mapping.overwritten;
                overwritten.on_purpose |= !core::mem::take(&mut overwritten.words).is_empty();
            }
        }
    }

    /// Judges accesses by the host, in their order. The memory is as it was before the first.
    pub fn host_accessed(&mut self, accesses: &[Access], contents: &dyn Contents) {
        let mut ended: Vec<&Range<usize>> = Vec::new();
        for access in accesses {
            if access.kind == AccessKind::End {
                ended.push(&access.addresses);
                continue;
            }
            let is_racing = access.kind != AccessKind::MaybeWrite && self.downloads.touch(access);
            for id in self.table.on_host(&access.addresses) {
                let lives = |it: &&mut Mapping| {
                    !it.has_ended && !ended.iter().any(|ended| overlap(ended, &it.host))
                };
                let Some(mapping) = self.table.get_mut(id).filter(lives) else { continue };
                let Some(offsets) = mapping.clip_host(&access.addresses) else { continue };
                if access.kind.reads()
                    && !is_racing
                    && let Some(violation) = mapping.judge_host_read(access, &offsets, contents)
                {
                    self.output.extend(mapping.report(violation, 0, &access.origin));
                }
                let granules = mapping.granules(&offsets);
                if access.kind == AccessKind::MaybeWrite {
                    mapping.history.replaced_bad = true;
                    mapping.states.mark_host_unknown(granules);
                } else if access.kind.writes() {
                    mapping.history.replaced_bad |=
                        mapping.states.any_within(granules, BAD_ON_HOST);
                    mapping.host_stored(&offsets);
                    (mapping.history.host_written_at, mapping.launches) = (self.tickets, 0);
                    mapping.causes.host_wrote_last = true;
                    if let Some(origin) = &access.origin {
                        mapping.causes.host_write = origin.pc;
                    }
                }
            }
        }
    }

    /// Ends an interval. Whatever it did not cover is no longer called stale, since the host may have
    /// overwritten it with the values already there.
    pub fn end_interval(&mut self, coverage: Vec<Coverage>, blind_spots: &[BlindSpot]) {
        let mut by_mapping: BTreeMap<MappingId, Vec<Coverage>> = BTreeMap::new();
        for part in self.for_all_threads(coverage) {
            if let Some(mapping) = self.table.get_mut(part.mapping)
                && part.offsets == (0..mapping.host.len())
                && part.extent != Extent::Provisional
            {
                let watched = &mut mapping.history.watched;
                let start =
                    if watched.end < self.intervals { self.intervals } else { watched.start };
                *watched = start..self.intervals + 1;
            }
            by_mapping.entry(part.mapping).or_default().push(part);
        }
        self.intervals += 1;
        self.bad_on_host.retain(|&id| {
            let Some(mapping) = self.table.get_mut(id) else { return false };
            let coverage = by_mapping.get(&id).map_or(&[][..], Vec::as_slice);
            if mapping.take_host_gap(coverage) {
                self.output.push(Output::gap(id, Side::Host, blind_spots));
            }
            mapping.keep_covered(coverage);
            !coverage.is_empty() && mapping.states.any(BAD_ON_HOST)
        });
    }

    /// The same for one mapping within an interval, once the host has been seen to write to it.
    pub fn review_interval(&mut self, id: MappingId, coverage: Vec<Coverage>) {
        let coverage: Vec<Coverage> = self.for_all_threads(coverage).collect();
        if let Some(mapping) = self.table.get_mut(id) {
            mapping.history.replaced_bad |= mapping.states.any(BAD_ON_HOST);
            mapping.keep_covered(&coverage);
        }
    }

    /// What holds for one thread says little once another is known.
    fn for_all_threads(&self, coverage: Vec<Coverage>) -> impl Iterator<Item = Coverage> + use<> {
        let mut threads = self.threads.depths.keys();
        let only = threads.next().copied().filter(|_| threads.next().is_none());
        coverage.into_iter().map(move |part| match part.thread {
            Some(_) if part.thread != only => {
                Coverage { extent: part.extent.min(Extent::Provisional), ..part }
            }
            _ => part,
        })
    }
}

impl Mapping {
    /// Whether a read of bad data in the interval could have gone unseen.
    fn take_host_gap(&mut self, coverage: &[Coverage]) -> bool {
        let replaced_bad = core::mem::take(&mut self.history.replaced_bad);
        let had_bad = |gap| replaced_bad || self.states.any_within(gap, BAD_ON_HOST);
        let (seen, all) = (covered(self, coverage, Extent::All), self.all());
        self.is_judged() && !self.has_host_violation() && seen.gaps(&all).any(had_bad)
    }

    fn keep_covered(&mut self, coverage: &[Coverage]) {
        let stale = self.states.count(&[DeviceNewer]);
        if stale == 0 {
            return;
        }
        let certain = covered(self, coverage, Extent::Stores);
        let kept = covered(self, coverage, Extent::Provisional);
        self.history.provisional.extend(kept.iter().flat_map(|run| certain.gaps(run)));
        // A few watched words in a large array are quicker to count than the rest is to search.
        let is_sparse = 2 * kept.iter().map(Range::len).sum::<usize>() < self.states.len();
        let states = kept.iter().flat_map(|run| &self.states[run.clone()]);
        if !is_sparse || states.filter(|&&state| state == DeviceNewer).count() < stale {
            kept.gaps(&self.all()).for_each(|gap| self.states.mark_host_unknown(gap));
        }
    }

    /// What a read of these offsets certainly did wrong.
    fn judge_host_read(
        &self,
        access: &Access,
        offsets: &Range<usize>,
        contents: &dyn Contents,
    ) -> Option<Violation> {
        if !self.is_judged() || !self.states.any_within(self.granules(offsets), BAD_ON_HOST) {
            return None;
        }
        let is_rewritten = access.kind == AccessKind::FinishedUpdate;
        let parts = |state| {
            let granules = self.granules(offsets).filter(move |&it| self.states[it] == state);
            granules.map(|granule| intersect(&self.offsets(&(granule..granule + 1)), offsets))
        };
        let violation =
            if parts(CopiedBack).count() * self.grain >= offsets.len().min(MIN_UNWRITTEN) {
                let kind = ViolationKind::HostReadUnwritten { download: self.causes.download };
                let first = parts(CopiedBack).next().filter(|_| !self.has_reported(kind))?.start;
                let word = first / WORD * WORD;
                let is_poison =
                    || self.poisoned_words(Side::Host, &(word..word + WORD), contents) == [true];
                let part = first..(first + WORD).min(offsets.end);
                (is_rewritten || is_poison()).then(|| self.violation(kind, &part))?
            } else {
                let kind =
                    self.lost_result(ViolationKind::HostReadStale { kernel: self.causes.kernel });
                let is_stale = |part: &Range<usize>| {
                    self.sides_differ(part, contents)
                        && (is_rewritten || self.host_is_unchanged(part, contents))
                };
                let parts = (!self.has_reported(kind)).then(|| parts(DeviceNewer))?;
                self.violation(kind, &parts.take(MAX_COMPARED).find(is_stale)?)
            };
        self.unless_unused(violation, &access.width, self.host.start, BAD_ON_HOST, contents)
    }

    /// The host has written, perhaps the values that were there.
    pub(crate) fn host_stored(&mut self, offsets: &Range<usize>) {
        self.history.unchanged_until = None;
        for (granules, newer) in
            [(self.whole_granules(offsets), HostNewer), (self.granules(offsets), Unknown)]
        {
            self.states.change(granules, |state| match state {
                DeviceNewer | DeviceWasNewer => newer,
                CopiedBack => NeverWritten,
                Reverted => Equal,
                other => other,
            });
        }
    }
}
