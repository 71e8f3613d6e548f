//! Writes that were found afterwards, by comparing contents.

use crate::State::*;
use crate::{Changes, Contents, Engine, Mapping, MappingId, Output, Pc, Side, Snapshot, intersect};
use core::ops::Range;
use rangemap::RangeSet;

/// The ends of more runs than this are not read, where reading the device is dear.
const MAX_RUNS_READ: usize = 64;

impl Engine {
    /// Takes in a comparison that was made outside a launch.
    pub fn compared(&mut self, changes: Changes, contents: &dyn Contents) {
        let Changes { mapping: id, granules, device, handed_out, host } = changes;
        let Some(mapping) = self.table.get(id).filter(|_| !granules.is_empty()) else { return };
        let (was_behind, knows_host) =
            (mapping.behind.overlaps(&granules), self.knows_host(mapping));
        let is_ordered = self.was_watched(if was_behind {
            mapping.history.behind_since
        } else {
            mapping.history.host_compared_at
        });
        let writer = match was_behind {
            true => mapping.history.likely_writer,
            false => handed_out.unwrap_or(self.last_kernel),
        };
        if let Some(runs) = &device {
            self.device_changed(id, &granules, runs, writer, contents);
        }
        let Some(mapping) = self.table.get_mut(id) else { return };
        let device = device.unwrap_or_default();
        if !device.is_empty() && !was_behind {
            // A library has written it, or a kernel has found a way to it that nobody reported.
            mapping.states.mark_device_unknown(mapping.all());
        }
        if !is_ordered {
            // The host has run unwatched since, and may have stored the values that it had.
            device.iter().for_each(|run| mapping.states.mark_host_unknown(run.clone()));
        }
        let Some(host) = host else { return };
        if granules == mapping.all() {
            mapping.history.host_compared_at = self.intervals;
        }
        let superseded = mapping.history.superseded.take();
        if host.is_empty() && superseded.is_none() {
            return;
        }
        if !knows_host && self.redeemed < self.tickets {
            mapping.history.late.extend(host.iter().map(|run| (run.clone(), self.tickets)));
        }
        if !mapping.causes.host_wrote_last {
            (mapping.causes.host_write, mapping.causes.host_write_after) =
                (0, self.threads.last_directive);
        }
        host.iter().for_each(|run| mapping.host_changed(run, knows_host || !was_behind, contents));
        // Where both sides have changed, the order is unknown.
        let contested = device.into_iter().filter(|_| !host.is_empty());
        contested.for_each(|run| mapping.states.replace(run, &[HostNewer], Unknown));
        let crate::Causes { host_write, host_write_after, .. } = mapping.causes;
        let pc = if host_write == 0 { host_write_after } else { host_write };
        let runs = match superseded {
            None => host,
            Some(all) => {
                let stored = mapping.states.runs_within(all, &[HostNewer, Unknown]);
                stored.chain(host).collect::<RangeSet<_>>().into_iter().collect()
            }
        };
        self.output.push(Output::Changed { mapping: id, runs, pc });
    }

    /// Of the device side's `compared` granules, `runs` have changed.
    pub(crate) fn device_changed(
        &mut self,
        id: MappingId,
        compared: &Range<usize>,
        runs: &[Range<usize>],
        writer: Pc,
        contents: &dyn Contents,
    ) {
        let Some(mapping) = self.table.get_mut(id).filter(|_| !compared.is_empty()) else { return };
        let contested = core::mem::take(&mut mapping.history.contested);
        for run in runs {
            let is_scattered = runs.len() > MAX_RUNS_READ;
            contested
                .gaps(run)
                .for_each(|part| mapping.device_changed(&part, is_scattered, contents));
            for part in contested.overlapping(run) {
                mapping.states.replace(intersect(part, run), &[Equal, NeverWritten], Unknown);
            }
        }
        mapping.history.contested = contested;
        mapping.history.contested.remove(compared.clone());
        mapping.behind.remove(compared.clone());
        mapping.history.has_unseen_stores &= mapping.is_behind();
        if !runs.is_empty() {
            (mapping.causes.kernel, mapping.causes.overwrite) = (writer, 0);
            self.bad_on_host.insert(id);
            self.output.push(Output::Changed { mapping: id, runs: runs.to_vec(), pc: writer });
        }
    }
}

impl Mapping {
    /// A launch whose stores are not all known leaves nothing stale on the device, so a double that
    /// is stored with one word unchanged needs no care here.
    fn device_changed(&mut self, run: &Range<usize>, is_scattered: bool, contents: &dyn Contents) {
        let snapshot = contents.snapshot(self.id).filter(|snapshot| snapshot.is_comparable);
        let is_partly_written = |end: usize| {
            !self.is_fine()
                && (snapshot.is_some() || !is_scattered)
                && self.states[end] == NeverWritten
                && self
                    .poisoned_words(Side::Device, &self.offsets(&(end..end + 1)), contents)
                    .contains(&true)
        };
        let partly_written =
            [run.start, run.end - 1].map(|end| is_partly_written(end).then_some(end));
        self.states.change(run.clone(), |_| DeviceNewer);
        partly_written.into_iter().flatten().for_each(|end| self.states.set(end, NeverWritten));
        snapshot.inspect(|snapshot| self.mark_equal(run, snapshot));
    }

    /// `is_later` says that the host wrote after every kernel so far.
    fn host_changed(&mut self, run: &Range<usize>, is_later: bool, contents: &dyn Contents) {
        let (is_fine, newer) = (self.is_fine(), if is_later { self.host_newer() } else { Unknown });
        for end in [run.start, run.end - 1].into_iter().filter(|_| !is_fine) {
            // The granule may also hold bytes that are newer on the device.
            self.states.replace(end..end + 1, &[DeviceNewer, DeviceWasNewer], Unknown);
        }
        self.states.change(run.clone(), |state| match state {
            NeverWritten | CopiedBack => NeverWritten,
            Unknown if !is_fine => Unknown,
            _ => newer,
        });
        self.contest(run);
        if !self.behind.overlaps(run) {
            let snapshot = contents.snapshot(self.id).filter(|snapshot| snapshot.is_comparable);
            snapshot.inspect(|snapshot| self.mark_equal(run, snapshot));
        }
    }

    /// Finds where the side that has changed has come to hold what the other does.
    fn mark_equal(&mut self, run: &Range<usize>, Snapshot { host, device, poison, .. }: &Snapshot) {
        for granule in run.clone().filter(|&it| host[it] == device[it] && device[it] != *poison) {
            let pair = self.pair(granule);
            if host[pair.clone()] == device[pair] {
                self.states.set(granule, Equal);
            }
        }
    }

    /// A granule and its neighbour, which may be one double.
    fn pair(&self, granule: usize) -> Range<usize> {
        granule & !1..((granule | 1) + 1).min(self.states.len())
    }
}
