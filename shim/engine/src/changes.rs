//! Writes that were found afterwards, by comparing contents.

use crate::State::*;
use crate::{Changes, Contents, Engine, Mapping, MappingId, Output, Pc, Side};
use alloc::vec::Vec;
use core::ops::Range;

impl Engine {
    /// Takes in a comparison that was made outside a launch.
    pub fn compared(&mut self, changes: Changes, contents: &dyn Contents) {
        let Changes { mapping: id, granules, device, handed_out, host } = changes;
        let Some(mapping) = self.table.get_mut(id) else { return };
        let writer = handed_out.filter(|_| !mapping.is_behind).unwrap_or(self.last_kernel);
        if !device.is_empty() && !mapping.is_behind {
            // A library has written it, or a kernel has found a way to it that nobody reported.
            (mapping.is_behind, mapping.causes.host_wrote_last) = (true, false);
            mapping.states.mark_device_unknown(mapping.all());
        }
        self.device_changed(id, &device, writer, contents);
        let Some(mapping) = self.table.get_mut(id) else { return };
        let history = &mapping.history;
        if !history.unchanged_until.is_some_and(|since| history.was_watched(since..self.intervals))
        {
            // The host has run since, and may have stored the values that it had.
            device.iter().for_each(|run| mapping.states.mark_host_unknown(run.clone()));
        }
        let Some(host) = host else { return };
        let is_whole = granules == mapping.all();
        if !host.is_empty() {
            mapping.history.host_written_at = self.tickets;
            let pc = mapping.host_changed(&host, &device, self.threads.last_directive);
            self.output.push(Output::Changed { mapping: id, runs: host, pc });
        }
        if is_whole {
            mapping.history.provisional.clear();
            (mapping.is_behind, mapping.history.unchanged_until) = (false, Some(self.intervals));
        }
    }

    pub(crate) fn device_changed(
        &mut self,
        id: MappingId,
        runs: &[Range<usize>],
        writer: Pc,
        contents: &dyn Contents,
    ) {
        if let Some(mapping) = self.table.get_mut(id).filter(|_| !runs.is_empty()) {
            runs.iter().for_each(|run| mapping.device_changed(run, contents));
            (mapping.causes.kernel, mapping.causes.overwrite) = (writer, 0);
            self.bad_on_host.insert(id);
            self.output.push(Output::Changed { mapping: id, runs: runs.to_vec(), pc: writer });
        }
    }
}

impl Mapping {
    /// A launch whose stores are not all known leaves nothing stale on the device, so a double that
    /// is stored with one word unchanged needs no care here.
    fn device_changed(&mut self, run: &Range<usize>, contents: &dyn Contents) {
        let snapshot = contents.snapshot(self.id).filter(|snapshot| snapshot.is_comparable);
        let is_partly_written = |&end: &usize| {
            let offsets = self.offsets(&(end..end + 1));
            !self.is_fine()
                && snapshot.is_some()
                && self.states[end] == NeverWritten
                && self.poisoned_words(Side::Device, &offsets, contents).contains(&true)
        };
        let partly_written: Vec<usize> =
            [run.start, run.end - 1].into_iter().filter(is_partly_written).collect();
        self.states.change(run.clone(), |_| DeviceNewer);
        partly_written.into_iter().for_each(|end| self.states.set(end, NeverWritten));
        let Some(snapshot) = snapshot else { return };
        for granule in run.clone() {
            let pair = self.pair(granule);
            if snapshot.host[granule] == snapshot.device[granule]
                && snapshot.host[pair.clone()] == snapshot.device[pair]
            {
                self.states.set(granule, Equal);
            }
        }
    }

    /// The host has changed `runs` since the directive `after`. Where kernels have changed the
    /// granules `contested` in the same time, the order is unknown. Returns the best place to blame.
    fn host_changed(&mut self, runs: &[Range<usize>], contested: &[Range<usize>], after: Pc) -> Pc {
        // Whatever wrote their neighbours may have stored the values that were there.
        for granules in core::mem::take(&mut self.history.provisional) {
            self.states.mark_host_unknown(granules);
        }
        // A mapping that no kernel has ever changed is taken to be one that kernels only read.
        let is_later = self.causes.host_wrote_last || !self.is_behind || self.causes.kernel == 0;
        let is_fine = self.is_fine();
        for run in runs {
            for end in [run.start, run.end - 1].into_iter().filter(|_| !is_fine) {
                // The granule may also hold bytes that are newer on the device.
                self.states.replace(end..end + 1, &[DeviceNewer, DeviceWasNewer], Unknown);
            }
            self.states.change(run.clone(), |state| match state {
                NeverWritten | CopiedBack => NeverWritten,
                Unknown if !is_fine => Unknown,
                _ if is_later => HostNewer,
                _ => Unknown,
            });
        }
        if !self.causes.host_wrote_last {
            contested
                .iter()
                .for_each(|run| self.states.replace(run.clone(), &[HostNewer], Unknown));
            self.causes.host_write = 0;
        }
        self.causes.host_write_after = after;
        if self.causes.host_write == 0 { after } else { self.causes.host_write }
    }

    /// A granule and its neighbour, which may be one double.
    fn pair(&self, granule: usize) -> Range<usize> {
        granule & !1..((granule | 1) + 1).min(self.states.len())
    }
}
