//! An update that goes the wrong way: a download that does nothing but undo the host's writes.
//!
//! A program that has used the host's copy as scratch asks for the same, in order to read the old values
//! there. So it is a violation only if a kernel reads them first.

use crate::State::*;
use crate::{Contents, Mapping, Pc, intersect};
use alloc::vec::Vec;
use core::ops::Range;

#[derive(Default)]
pub(crate) struct Undone {
    /// The granules that the download in progress is undoing.
    runs: Vec<Range<usize>>,
    /// The write and the download, where those are why some granules are reverted.
    pub by: Option<(Pc, Pc)>,
    /// The host has read what such a download brought back.
    is_wanted: bool,
}

impl Mapping {
    /// The granules at these offsets that the host has given other values than the device has.
    pub(crate) fn host_writes<'a>(
        &'a self,
        offsets: &Range<usize>,
        contents: &'a dyn Contents,
    ) -> impl Iterator<Item = usize> + use<'a> {
        let snapshot = self.states.any(&[HostNewer]).then(|| contents.snapshot(self.id)).flatten();
        let granules = self.whole_granules(offsets);
        snapshot.into_iter().flat_map(move |snapshot| {
            let newer = self.states.runs_within(granules.clone(), &[HostNewer]).flatten();
            newer.filter(move |&at| snapshot.host[at] != snapshot.device[at])
        })
    }

    /// A queued kernel stores to these granules, so the host's writes there are neither older nor newer.
    pub(crate) fn tie(&mut self, granules: Range<usize>) {
        self.history.tied.extend(self.states.runs_within(granules.clone(), &[HostNewer]));
        self.states.replace(granules, &[HostNewer], Unknown);
    }

    /// Whether it is still open which side is the newer in any such granule among these.
    pub(crate) fn has_tie(&self, granules: &Range<usize>) -> bool {
        let is_open = |tied| self.states.any_within(intersect(tied, granules), &[Unknown]);
        self.history.tied.overlapping(granules).any(is_open)
    }

    /// Whether a download of these offsets would replace a write of the host's that no kernel has outdated.
    pub(crate) fn may_lose_writes(&self, offsets: &Range<usize>, contents: &dyn Contents) -> bool {
        self.host_writes(offsets, contents).next().is_some()
            || self.has_tie(&self.granules(offsets))
    }

    /// These offsets are about to be downloaded.
    pub(crate) fn find_undone(&mut self, offsets: &Range<usize>, contents: &dyn Contents) {
        let granules = self.granules(offsets);
        let may_bring_results = || {
            self.behind.overlaps(&granules)
                || self.states.any_within(granules.clone(), &[DeviceNewer, DeviceWasNewer, Unknown])
        };
        let lost_kernels_result = self.undone.by.is_none() && self.states.any(&[Reverted]);
        let mut runs = Vec::<Range<usize>>::new();
        if self.states.any(&[HostNewer])
            && !(self.undone.is_wanted || lost_kernels_result || may_bring_results())
            && contents.snapshot(self.id).is_some_and(|it| it.is_comparable)
        {
            for granule in self.host_writes(offsets, contents) {
                match runs.last_mut() {
                    Some(last) if last.end == granule => last.end += 1,
                    _ => runs.push(granule..granule + 1),
                }
            }
        }
        self.undone.runs = runs;
    }

    /// That download has been made.
    pub(crate) fn revert_undone(&mut self, download: Pc) {
        for run in core::mem::take(&mut self.undone.runs) {
            self.states.replace(run, &[Equal], Reverted);
            self.undone.by = Some((self.causes.host_write, download));
        }
    }

    /// The host reads these granules, or may have.
    pub(crate) fn notice_wanted(&mut self, granules: Range<usize>) {
        if self.undone.by.is_some() && self.states.any_within(granules, &[Reverted]) {
            self.undone.is_wanted = true;
            self.forget_undone();
        }
    }

    pub(crate) fn forget_undone(&mut self) {
        if self.undone.by.take().is_some() {
            self.states.replace(self.all(), &[Reverted], Equal);
        }
    }
}
