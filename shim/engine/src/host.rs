//! What the host reads and writes in an *interval*: the time between two directives.

use crate::State::*;
use crate::output::blind_spots;
use crate::{Access, AccessKind, BlindSpot, Contents, Engine};
use crate::{Mapping, MappingId, Output, Pc, Side, ThreadId, Violation, ViolationKind, WORD};
use crate::{State, intersect};
use alloc::collections::{BTreeMap, BTreeSet};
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

    /// Whether no other thread has ever made a directive.
    pub fn has_one_thread(&self) -> bool {
        self.threads.depths.len() <= 1
    }

    /// Whether the thread is in a directive.
    pub fn is_in_directive(&self, thread: ThreadId) -> bool {
        self.threads.depths.get(&thread).is_some_and(|&depth| depth > 0)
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

    /// Judges accesses by the host, in their order. The memory is as it was before the first. What
    /// they read has been compared since the last kernel, or else some of it goes unjudged.
    pub fn host_accessed(&mut self, accesses: &[Access], contents: &dyn Contents) {
        for access in accesses {
            let is_racing = access.kind != AccessKind::MaybeWrite
                && self.downloads.touch(access, &mut self.output);
            for id in self.table.on_host(&access.addresses) {
                let Some(mapping) = self.table.get_mut(id).filter(|it| !it.has_ended) else {
                    continue;
                };
                let Some(offsets) = mapping.clip_host(&access.addresses) else { continue };
                if access.kind.reads() {
                    mapping.notice_wanted(mapping.granules(&offsets));
                }
                if access.kind.reads()
                    && !is_racing
                    && let Some(violation) = mapping.judge_host_read(access, &offsets, contents)
                {
                    self.output.extend(mapping.report(violation, 0, &access.origin));
                }
                let granules = mapping.granules(&offsets);
                if access.kind == AccessKind::MaybeWrite {
                    mapping.contest(&granules);
                    mapping.states.mark_host_unknown(granules);
                } else if access.kind.writes() {
                    if mapping.is_staged() && mapping.address.is_some() {
                        self.output.push(Output::gap(id, 0, blind_spots::STAGED));
                    }
                    if mapping.states.any_within(granules.clone(), &[DeviceNewer, DeviceWasNewer]) {
                        let all = mapping.history.superseded.get_or_insert(granules.clone());
                        *all = all.start.min(granules.start)..all.end.max(granules.end);
                    }
                    mapping.host_stored(&offsets);
                    (mapping.causes.host_wrote_last, mapping.launches) = (true, 0);
                    if self.redeemed < self.tickets {
                        mapping.history.late.insert(granules, self.tickets);
                    }
                    if let Some(origin) = &access.origin {
                        mapping.causes.host_write = origin.pc;
                        mapping.causes.host_write_after = self.threads.last_directive;
                    }
                }
            }
        }
    }

    /// Ends an interval, in which every access was seen unless there is a blind spot. Then nothing is
    /// called stale any longer, since the host may have overwritten it with the values already there.
    pub fn end_interval(&mut self, blind_spot: Option<BlindSpot>) {
        self.intervals += 1;
        let Some(blind_spot) = blind_spot else { return };
        self.unwatched = self.intervals;
        self.bad_on_host.retain(|&id| {
            let Some(mapping) = self.table.get_mut(id) else { return false };
            if mapping.host_reads_matter() {
                self.output.push(Output::gap(id, self.threads.last_directive, blind_spot));
            }
            mapping.states.mark_host_unknown(mapping.all());
            mapping.history.is_just_reverted = false;
            mapping.notice_wanted(mapping.all());
            mapping.states.any(mapping.bad_on_host())
        });
    }

    /// Whether the host has been watched ever since so many intervals had ended.
    pub(crate) fn was_watched(&self, since: u64) -> bool {
        self.unwatched <= since
    }

    /// Whether every write to a mapping's host side has been seen, or found by a comparison.
    pub fn knows_host(&self, mapping: &Mapping) -> bool {
        self.was_watched(mapping.history.host_compared_at)
    }
}

impl Mapping {
    /// What a read of these offsets certainly did wrong.
    fn judge_host_read(
        &self,
        access: &Access,
        offsets: &Range<usize>,
        contents: &dyn Contents,
    ) -> Option<Violation> {
        let granules = self.granules(offsets);
        if !self.is_judged() || !self.states.any_within(granules.clone(), self.bad_on_host()) {
            return None;
        }
        let parts = |state: State| {
            let granules = self.states.runs_within(granules.clone(), &[state]).flatten();
            granules.map(|granule| intersect(&self.offsets(&(granule..granule + 1)), offsets))
        };
        let crate::Causes { kernel, revert: upload, download, .. } = self.causes;
        let unwritten = parts(CopiedBack).take(MIN_UNWRITTEN).count() * self.grain;
        let violation = if unwritten >= offsets.len().min(MIN_UNWRITTEN) {
            let kind = ViolationKind::HostReadUnwritten { download };
            let first = parts(CopiedBack).next().filter(|_| !self.has_reported(kind))?.start;
            let word = first / WORD * WORD;
            let is_poison =
                self.poisoned_words(Side::Host, &(word..word + WORD), contents) == [true];
            is_poison.then(|| self.violation(kind, &(first..(first + WORD).min(offsets.end))))?
        } else if let Some(part) = parts(Reverted).next().filter(|_| self.history.is_just_reverted)
        {
            let kind = ViolationKind::HostReadReverted { kernel, upload };
            self.host_is_unchanged(&part, contents).then(|| self.violation(kind, &part))?
        } else {
            let kind = self.lost_result(ViolationKind::HostReadStale { kernel });
            let is_stale = |part: &Range<usize>| {
                self.sides_differ(part, contents)
                    && !self.holds_device_pointer(part, contents)
                    && self.host_is_unchanged(part, contents)
            };
            let most = if self.is_fine() { usize::MAX } else { MAX_COMPARED };
            let parts = (!self.has_reported(kind)).then(|| parts(DeviceNewer))?;
            self.violation(kind, &parts.take(most).find(is_stale)?)
        };
        self.unless_unused(violation, &access.width, self.host.start, self.bad_on_host(), contents)
    }

    /// The state of what the host has written since the device had it.
    pub(crate) fn host_newer(&self) -> State {
        if self.history.is_staged { Unknown } else { HostNewer }
    }

    /// The host has written, perhaps the values that were there.
    pub(crate) fn host_stored(&mut self, offsets: &Range<usize>) {
        self.contest(&self.granules(offsets));
        for (granules, newer) in
            [(self.whole_granules(offsets), self.host_newer()), (self.granules(offsets), Unknown)]
        {
            self.states.change(granules, |state| match state {
                DeviceNewer | DeviceWasNewer => newer,
                CopiedBack => NeverWritten,
                Reverted => Equal,
                other => other,
            });
        }
    }

    /// What a comparison finds on the device in these granules may be older than the host's write.
    pub(crate) fn contest(&mut self, granules: &Range<usize>) {
        if !granules.is_empty() {
            let behind = self.behind.overlapping(granules).map(|it| intersect(it, granules));
            self.history.contested.extend(behind);
        }
    }
}
