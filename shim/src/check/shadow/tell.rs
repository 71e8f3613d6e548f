//! Tells the recorder about a mapping, and about each of its faults only once.

use super::super::contents::FINE;
use super::super::{rehearsal, report};
use super::{Kind, Shadow, extend};
use accscope_wire::records::check::{Fresh, Observation, What};
use std::ops::Range;

impl Shadow {
    /// Whether this is the first such report since the last transfer.
    pub fn is_news(&mut self, what: What) -> bool {
        let before = self.reported;
        self.reported |= 1 << what as u32;
        before != self.reported
    }

    pub fn report(&mut self, what: What, pc: u64, sighting: &rehearsal::Sighting) {
        if self.is_news(what) {
            report::finding(pc, &sighting.observation, &sighting.trail);
        }
    }

    pub fn has_reported(&self, kinds: &[What]) -> bool {
        kinds.iter().any(|&what| self.reported >> what as u32 & 1 != 0)
    }

    pub fn observation(&self, what: What, offsets: &Range<usize>) -> Observation {
        let (host, offset, bytes) =
            (self.host.start as u64, offsets.start as i64, offsets.len() as u64);
        Observation {
            what: what as u8,
            device: self.device as u16,
            host,
            offset,
            bytes,
            ..Observation::default()
        }
    }

    /// The observation of a read of an old value, in place of one that never reached this side.
    pub fn missed_result(&self, what: What, offsets: &Range<usize>) -> Observation {
        let (what, other) = match self.causes.overwrite {
            0 => (what, self.causes.upload),
            download => (What::ReadOverwritten, download),
        };
        Observation { cause: self.causes.kernel, other, ..self.observation(what, offsets) }
    }

    /// Tells the recorder the state of some runs. A scattered pattern is told in broad strokes.
    pub fn announce(&self, runs: &[Range<usize>], pc: u64) {
        const MOST_RUNS: usize = 24;
        let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return };
        if self.kind == Kind::Descriptor || self.address.is_none() {
            return;
        }
        let mut by_state: [Vec<Range<usize>>; Fresh::Unknown as usize + 1] = Default::default();
        let gap = if runs.len() > MOST_RUNS { (last.end - first.start) / MOST_RUNS } else { 1 };
        for granule in runs.iter().cloned().flatten() {
            let list = &mut by_state[self.states[granule].shown() as usize];
            let gap = if list.len() >= MOST_RUNS { usize::MAX } else { gap };
            extend(list, granule, gap);
        }
        for (state, runs) in by_state.iter().enumerate().filter(|(_, runs)| !runs.is_empty()) {
            let widened = |run: &Range<usize>| {
                if self.grain == FINE && state != Fresh::NeverWritten as usize {
                    run.start & !1..run.end
                } else {
                    run.clone()
                }
            };
            let bounds = runs
                .iter()
                .map(|run| self.offsets(&widened(run)))
                .flat_map(|o| [o.start as u64, o.end as u64]);
            let observation =
                Observation { detail: state as u8, ..self.observation(What::Became, &(0..0)) };
            report::state(pc, &observation, &bounds.collect::<Vec<_>>());
        }
    }
}
