//! Uploads and downloads.

use crate::State::*;
use crate::output::blind_spots;
use crate::{Contents, DeviceId, Engine, Mapping, MappingId, Output, Pc, State, ViolationKind};
use crate::{Snapshot, Violation, intersect, shift};
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;
use smallvec::SmallVec;

/// How many of the host's words that one download undoes are remembered.
const MAX_LOST: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Upload,
    Download,
}

#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub device: DeviceId,
    /// The directive that asked for it.
    pub pc: Pc,
    pub host: usize,
    pub address: usize,
    pub bytes: usize,
}

impl Transfer {
    pub fn hosts(&self) -> Range<usize> {
        self.host..self.host + self.bytes
    }

    pub fn addresses(&self) -> Range<usize> {
        self.address..self.address + self.bytes
    }

    /// Whether it is between a mapping's own two sides.
    pub fn is_within(&self, mapping: &Mapping) -> bool {
        let distance = |address: usize| mapping.host.start.wrapping_sub(address);
        mapping.address.map(distance) == Some(self.host.wrapping_sub(self.address))
    }
}

impl Engine {
    /// Each mapping that some device addresses touch, with the offsets.
    pub fn parts(&self, addresses: &Range<usize>) -> SmallVec<[(MappingId, Range<usize>); 2]> {
        let mappings = self.table.on_device(addresses.clone());
        mappings.filter_map(|it| Some((it.id, it.clip_device(addresses)?))).collect()
    }

    /// Remembers the host's writes that a download is about to undo. It is only for where kernels' stores
    /// are observed: elsewhere, a program that uses the host's copy as scratch could not be told apart.
    pub fn note_undone_writes(&mut self, download: &Transfer, contents: &dyn Contents) {
        for (id, offsets) in self.parts(&download.addresses()) {
            let Some(mapping) = self.table.get_mut(id) else { continue };
            mapping.note_overwritten(&offsets, download.pc, contents);
            if download.is_within(mapping) {
                mapping.find_undone(&offsets, contents);
                if mapping.is_judged() && mapping.may_lose_writes(&offsets, contents) {
                    self.output.push(Output::gap(id, download.pc, blind_spots::UNDONE_WRITE));
                }
            }
        }
    }

    /// A download is about to be made. Its source has been compared since the last kernel.
    pub fn begin_download(&mut self, download: &Transfer) {
        let source = self.table.at(download.address).filter(|it| download.is_within(it));
        let is_elsewhere = |other: &Mapping| {
            other.address.is_some()
                && (source.is_none() || other.device != download.device)
                && other.states.any(&[DeviceNewer, Reverted])
        };
        let mut others = self.table.on_host(&download.hosts());
        others.retain(|&mut id| is_elsewhere(&self.table[id]));
        let runs = |source: &Mapping, states| {
            let hosts = |run| shift(&source.offsets(&run), source.host.start);
            source.states.runs(states).into_iter().map(hosts).collect()
        };
        let (results, unsure): (Vec<_>, Vec<_>) = match source {
            _ if others.is_empty() => return,
            Some(source) => {
                // A kernel may have stored words as they were.
                let has_run = source.launches > 0 || source.states.any(&[DeviceNewer]);
                let unsure: &[State] = match has_run {
                    true => &[HostNewer, DeviceWasNewer, NeverWritten, Unknown, Equal],
                    false => &[HostNewer, DeviceWasNewer, NeverWritten, Unknown],
                };
                (runs(source, &[DeviceNewer]), runs(source, unsure))
            }
            None => (vec![download.hosts()], Vec::new()),
        };
        // To other mappings of the same host memory, a result that arrives is a store by the host.
        for id in others {
            let Some(other) = self.table.get_mut(id) else { continue };
            let offsets = |list: &[Range<usize>]| -> Vec<_> {
                let copied = list.iter().map(|hosts| intersect(hosts, &download.hosts()));
                copied.filter_map(|hosts| other.clip_host(&hosts)).collect()
            };
            let (results, unsure) = (offsets(&results), offsets(&unsure));
            results.iter().for_each(|offsets| other.host_stored(offsets));
            let stale = other.states.count(&[DeviceNewer]);
            unsure
                .iter()
                .for_each(|offsets| other.states.mark_host_unknown(other.granules(offsets)));
            if other.states.count(&[DeviceNewer]) < stale && !other.history.is_staged {
                self.output.push(Output::gap(id, download.pc, blind_spots::SHARED_BY_DEVICES));
            }
        }
    }

    /// A copy has been made, and the snapshots of its destination are fresh.
    pub fn copied(&mut self, transfer: &Transfer, direction: Direction, contents: &dyn Contents) {
        let parts = self.parts(&transfer.addresses());
        if parts.is_empty() && direction == Direction::Download {
            self.remove_retired(&transfer.hosts(), |_| true);
        }
        for (id, offsets) in parts {
            let Some(mapping) = self.table.get_mut(id) else { continue };
            let (granules, history) = (mapping.granules(&offsets), &mut mapping.history);
            if !mapping.states.any(&[Reverted]) {
                history.reverted_since = self.intervals;
            } else if direction == Direction::Upload && history.reverted_since < self.unwatched {
                // The host may have stored the old values on purpose by now.
                mapping.states.replace(granules.clone(), &[Reverted], Equal);
                self.output.push(Output::gap(id, transfer.pc, blind_spots::UNWATCHED_HOST));
            }
            let was_blank = mapping.states.any_within(granules, &[NeverWritten]);
            mapping.copied(&offsets, direction, transfer.pc, contents);
            let runs = vec![mapping.granules(&offsets)];
            if !transfer.is_within(mapping) {
                // A pointer that the runtime rewrites, or a copy from elsewhere: the sides differ on purpose.
                mapping.states.change(mapping.granules(&offsets), |_| Unknown);
            }
            self.output.push(Output::Changed { mapping: id, runs, pc: transfer.pc });
            if direction == Direction::Download {
                mapping.revert_undone(transfer.pc);
                self.output.extend(mapping.copied_back(&offsets, transfer.pc));
                self.threads.downloaded.insert(id);
            } else if was_blank {
                self.notice_staging(id, &transfer.hosts());
            }
            self.bad_on_host.insert(id);
            self.meet_earlier(id, &transfer.hosts(), direction, contents);
        }
    }

    /// Something other than a kernel or an upload has written these device addresses.
    pub fn device_overwritten(&mut self, addresses: &Range<usize>) {
        for (id, offsets) in self.parts(addresses) {
            if let Some(mapping) = self.table.get_mut(id) {
                mapping.states.change(mapping.granules(&offsets), |_| Unknown);
            }
        }
    }
}

impl Mapping {
    fn copied(
        &mut self,
        offsets: &Range<usize>,
        direction: Direction,
        pc: Pc,
        contents: &dyn Contents,
    ) {
        let (touched, whole) = (self.granules(offsets), self.whole_granules(offsets));
        for edge in [touched.start, touched.end - 1].into_iter().filter(|it| !whole.contains(it)) {
            self.states.change(edge..edge + 1, |it| if it == Equal { Equal } else { Unknown });
        }
        let is_upload = direction == Direction::Upload;
        if is_upload && self.states.any_within(whole.clone(), &[DeviceNewer]) {
            self.forget_undone();
            (self.history.is_just_reverted, self.causes.revert) = (true, pc);
        }
        // What a download has spoilt stays so on the host when it is uploaded again.
        let spoilt: Vec<_> = self.states.runs_within(whole.clone(), &[CopiedBack]).collect();
        self.states.change(whole.clone(), |state| match state {
            DeviceNewer if is_upload => Reverted,
            Reverted => Reverted,
            _ => Equal,
        });
        if !self.history.tied.is_empty() {
            self.history.tied.remove(touched);
        }
        self.mark_poison(whole, if is_upload { NeverWritten } else { CopiedBack }, contents);
        spoilt.into_iter().for_each(|run| self.states.replace(run, &[NeverWritten], CopiedBack));
        *if is_upload { &mut self.causes.upload } else { &mut self.causes.download } = pc;
        (self.launches, self.causes.last_copy) = (0, Some(direction));
        self.reported.clear();
        self.history.has_lost_track &= self.states.any(&[Unknown]);
    }

    /// Gives a state to those of some granules in which the device holds poison.
    pub(crate) fn mark_poison(
        &mut self,
        granules: Range<usize>,
        state: State,
        contents: &dyn Contents,
    ) {
        let Some(Snapshot { device, poison, .. }) = contents.snapshot(self.id) else { return };
        let mut start = granules.start;
        if device[granules.clone()].contains(&poison) {
            for run in device[granules].chunk_by(|&a, &b| (a == poison) == (b == poison)) {
                if run[0] == poison {
                    self.states.change(start..start + run.len(), |_| state);
                }
                start += run.len();
            }
        }
    }

    fn copied_back(&self, offsets: &Range<usize>, directive: Pc) -> Option<Output> {
        let runs = self.states.runs_within(self.granules(offsets), &[CopiedBack]);
        let mut runs = runs.map(|run| self.offsets(&run));
        let first = runs.next().filter(|_| self.is_judged())?;
        let total = first.len() + runs.map(|run| run.len()).sum::<usize>();
        let violation = self.violation(ViolationKind::CopiedBackUnwritten { total }, &first);
        Some(Output::Violation(Violation { directive, ..violation }))
    }

    /// Remembers the host's writes that a download is about to replace with old values.
    fn note_overwritten(&mut self, offsets: &Range<usize>, download: Pc, contents: &dyn Contents) {
        let is_known = self.is_fine() && !self.behind.overlaps(&self.granules(offsets));
        if is_known
            && !self.overwritten.on_purpose
            && self.states.any(&[HostNewer])
            && let Some(snapshot) = contents.snapshot(self.id)
        {
            let lost = self.host_writes(offsets, contents).take(MAX_LOST);
            self.overwritten.words = lost.map(|at| (at, snapshot.host[at])).collect();
            self.overwritten.download = download;
        }
    }
}
