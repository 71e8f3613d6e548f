//! The beginning and the end of a mapping, and of the host memory behind it.
//!
//! A mapping whose results never reached the host is *retired* rather than removed. It stays while
//! later mappings of the same memory come and go, until the host's old values are replaced. Those
//! that are uploaded again are still the old ones.

use crate::State::*;
use crate::output::blind_spots;
use crate::states::States;
use crate::{BAD_ON_HOST, Causes, Contents, DeviceId, Direction, Engine, Mapping, MappingId};
use crate::{Output, Pc, contains, shift};
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

/// [`Mapping`] explains the fields.
pub struct NewMapping {
    pub device: DeviceId,
    pub host: Range<usize>,
    pub address: usize,
    pub grain: usize,
    pub is_descriptor: bool,
    pub padding: Option<Range<usize>>,
}

impl Engine {
    /// Adds a mapping, which overlaps no other on the device. [`Self::initialize`] must follow.
    pub fn map(&mut self, new: NewMapping) -> MappingId {
        let id = self.table.new_id();
        self.table.insert(Mapping {
            id,
            device: new.device,
            states: States::never_written(new.host.len().div_ceil(new.grain)),
            host: new.host,
            address: Some(new.address),
            grain: new.grain,
            is_descriptor: new.is_descriptor,
            padding: new.padding,
            causes: Causes::default(),
            has_ended: false,
            behind: Default::default(),
            launches: 0,
            history: Default::default(),
            reported: Vec::new(),
            overwritten: Default::default(),
            undone: Default::default(),
        });
        id
    }

    /// The new mapping has a snapshot. The directive at `pc` has uploaded these offsets of it.
    pub fn initialize(
        &mut self,
        id: MappingId,
        uploaded: &[Range<usize>],
        pc: Pc,
        contents: &dyn Contents,
    ) {
        let is_contended = self.is_contended();
        let Some(mapping) = self.table.get_mut(id) else { return };
        for offsets in uploaded {
            mapping.states.change(mapping.granules(offsets), |_| Equal);
        }
        let snapshot = contents.snapshot(id).filter(|it| it.is_comparable);
        if is_contended && snapshot.is_none_or(|it| it.host != it.device) {
            // Its uploads are not known, and another thread's kernel may have used it already.
            mapping.states.change(mapping.all(), |_| Unknown);
        }
        mapping.mark_poison(mapping.all(), NeverWritten, contents);
        if mapping.states.any(&[Unknown]) && mapping.is_judged() {
            self.output.push(Output::gap(id, pc, blind_spots::MAPPED_AMONG_THREADS));
        }
        let history = &mut mapping.history;
        (history.host_compared_at, history.reverted_since) = (self.intervals, self.intervals);
        mapping.causes.upload = pc;
        self.output.push(Output::Changed { mapping: id, runs: vec![mapping.all()], pc });
        let hosts = mapping.host.clone();
        uploaded.iter().for_each(|offsets| self.notice_staging(id, &shift(offsets, hosts.start)));
        self.meet_earlier(id, &hosts, Direction::Upload, contents);
    }

    /// A mapping has got its first data from these host addresses. If another device had other data
    /// from them, they are a buffer that the program fills for each in turn.
    pub(crate) fn notice_staging(&mut self, id: MappingId, hosts: &Range<usize>) {
        let had_other_data = |other: &Mapping| {
            let granules = other.granules(&other.clip_host(hosts).unwrap_or(0..0));
            other.address.is_some()
                && other.device != self.table[id].device
                && (other.history.is_staged || other.states.any_within(granules, &[HostNewer]))
        };
        let mut others = self.table.on_host(hosts);
        others.retain(|&mut other| had_other_data(&self.table[other]));
        for id in others.iter().copied().chain(others.first().map(|_| id)) {
            if let Some(mapping) = self.table.get_mut(id) {
                mapping.history.is_staged = true;
                mapping.states.replace(mapping.all(), &[HostNewer], Unknown);
            }
        }
    }

    /// The device side has gone. `may_retire` says that the host side's end would be reported.
    pub fn unmap(&mut self, id: MappingId, may_retire: bool) {
        let Some(mapping) = self.table.get_mut(id) else { return };
        mapping.forget_undone();
        mapping.treat_overwritten_as_result();
        mapping.behind.clear();
        if !(may_retire && mapping.may_leave_host_stale()) {
            return self.remove(id);
        }
        let hosts = mapping.host.clone();
        self.remove_retired(&hosts, |older| contains(&hosts, &older.host));
        self.table.retire(id);
        self.bad_on_host.insert(id);
    }

    pub fn remove(&mut self, id: MappingId) {
        self.bad_on_host.remove(&id);
        self.output.extend(self.table.remove(id).map(|_| Output::Removed(id)));
    }

    /// The host side is gone, or one side cannot be read.
    pub fn end(&mut self, id: MappingId) {
        match self.table.get_mut(id) {
            Some(mapping) if mapping.address.is_some() => {
                mapping.has_ended = true;
                mapping.states.mark_host_unknown(mapping.all());
            }
            _ => self.remove(id),
        }
    }

    /// The host side has stayed in place after all.
    pub fn revive(&mut self, id: MappingId) {
        self.table.get_mut(id).into_iter().for_each(|mapping| mapping.has_ended = false);
    }

    pub(crate) fn remove_retired(
        &mut self,
        hosts: &Range<usize>,
        which: impl Fn(&Mapping) -> bool,
    ) {
        for id in self.table.on_host(hosts) {
            if self.table[id].address.is_none() && which(&self.table[id]) {
                self.remove(id);
            }
        }
    }

    /// These host addresses have been copied to a mapping, or from it.
    pub(crate) fn meet_earlier(
        &mut self,
        id: MappingId,
        hosts: &Range<usize>,
        direction: Direction,
        contents: &dyn Contents,
    ) {
        for other in self.table.on_host(hosts).into_iter().filter(|&other| other != id) {
            // On one device, an earlier mapping is retired only once the queues are idle.
            let Mapping { address, device, .. } = self.table[other];
            match direction {
                _ if address.is_some() && device != self.table[id].device => {
                    let (earlier, upload) = (&self.table[other], self.table[id].causes.upload);
                    let granules = earlier.granules(&earlier.clip_host(hosts).unwrap_or(0..0));
                    if direction == Direction::Upload
                        && earlier.is_judged()
                        && earlier.states.any_within(granules, &[DeviceNewer])
                    {
                        self.output.push(Output::gap(id, upload, blind_spots::OLDER_THAN_OTHER));
                    }
                }
                // A queue may come late to the upload for a mapping that the program made before the other.
                Direction::Upload if other > id && device == self.table[id].device => {}
                Direction::Upload => self.table.with_pair(id, other, |mapping, earlier| {
                    mapping.inherit(earlier, hosts, contents);
                }),
                Direction::Download => self.table.with_pair(other, id, |earlier, mapping| {
                    earlier.replace_from(mapping, hosts);
                }),
            }
        }
    }
}

impl Mapping {
    /// Whether it would be retired if it were unmapped now.
    pub fn may_leave_host_stale(&self) -> bool {
        self.is_judged()
            && (self.states.any(self.bad_on_host()) || !self.overwritten.words.is_empty())
    }

    /// Where the last copy back undid the host's writes, the host is left with old values, just as
    /// when a kernel's result is dropped.
    fn treat_overwritten_as_result(&mut self) {
        if self.states.any(BAD_ON_HOST) {
            self.overwritten.words.clear();
        } else if !self.overwritten.words.is_empty() {
            self.overwritten.words.keys().for_each(|&word| self.states.set(word, DeviceNewer));
            self.causes.kernel = self.causes.host_write;
            self.causes.overwrite = self.overwritten.download;
        }
    }

    /// The granule of `other` that stands for the same host bytes as one of this mapping's.
    fn counterpart(&self, granule: usize, other: &Self) -> Option<usize> {
        let offset = (self.host.start + granule * self.grain).checked_sub(other.host.start)?;
        let is_aligned = self.grain == other.grain && offset.is_multiple_of(self.grain);
        (is_aligned && offset < other.host.len()).then_some(offset / self.grain)
    }

    fn inherit(&mut self, earlier: &Self, hosts: &Range<usize>, contents: &dyn Contents) {
        let snapshots = contents.snapshot(self.id).zip(contents.snapshot(earlier.id));
        // An update may have put the host's values in place of the result just before its mapping ended.
        let is_reverted = earlier.history.is_just_reverted && earlier.address.is_none();
        let is_stale = is_reverted || earlier.states.any(&[DeviceNewer]);
        let offsets = self.clip_host(hosts).filter(|_| is_stale);
        let Some((offsets, (now, then))) = offsets.zip(snapshots) else { return };
        for granule in self.whole_granules(&offsets) {
            let digest = now.host[granule];
            let theirs = self.counterpart(granule, earlier);
            let Some(theirs) =
                theirs.filter(|&it| self.states[granule] == Equal && then.host[it] == digest)
            else {
                continue;
            };
            self.causes.revert = match earlier.states[theirs] {
                DeviceNewer
                    if !earlier.is_fine() || earlier.newer_word(theirs, &then) != digest =>
                {
                    self.causes.upload
                }
                Reverted if is_reverted => earlier.causes.revert,
                _ => continue,
            };
            self.states.set(granule, Reverted);
            (self.causes.kernel, self.causes.overwrite) =
                (earlier.causes.kernel, earlier.causes.overwrite);
        }
    }

    /// A download has replaced the host's values, unless it only brought the old ones back.
    fn replace_from(&mut self, source: &Self, hosts: &Range<usize>) {
        let Some(offsets) = self.clip_host(hosts) else { return };
        // A mapping that is still on the device has old values there too.
        let bad = if self.address.is_some() { BAD_ON_HOST } else { self.bad_on_host() };
        if !source.states.any(&[Reverted]) {
            return self.states.replace(self.granules(&offsets), bad, Unknown);
        }
        for granule in self.granules(&offsets) {
            let is_old = |theirs: usize| source.states[theirs] == Reverted;
            if !self.is_fine() || !self.counterpart(granule, source).is_some_and(is_old) {
                self.states.replace(granule..granule + 1, bad, Unknown);
            }
        }
    }
}
