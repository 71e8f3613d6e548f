//! Device memory in use over time, in a size that does not grow with the trace.

use crate::event::ProcessId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MAX_SAMPLES: usize = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage(BTreeMap<ProcessId, Series>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Series {
    /// Events whose numbers agree but for this many low bits share a sample.
    shift: u32,
    samples: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Sample {
    event: u64,
    peak: u64,
    last: u64,
}

impl Usage {
    pub(super) fn record(&mut self, process: ProcessId, event: u64, bytes: u64) {
        let series = self.0.entry(process).or_default();
        if series.samples.last().map_or(0, |sample| sample.last) == bytes {
            return;
        }
        series.push(Sample { event, peak: bytes, last: bytes });
        while series.samples.len() > MAX_SAMPLES {
            series.shift += 1;
            std::mem::take(&mut series.samples).into_iter().for_each(|old| series.push(old));
        }
    }

    /// The most bytes in use during each of `slices` equal parts of events `0..=events`.
    pub fn peaks(&self, process: ProcessId, events: u64, slices: usize) -> Vec<u64> {
        let samples = self.0.get(&process).map_or(&[][..], |series| &series.samples);
        let (mut samples, mut level) = (samples.iter().peekable(), 0);
        let boundary =
            |slice: usize| ((u128::from(events) + 1) * slice as u128 / slices as u128) as u64;
        let peak_of = |slice| {
            let (start, mut peak) = (boundary(slice), level);
            let end = boundary(slice + 1).max(start + 1);
            while let Some(sample) = samples.next_if(|sample| sample.event < end) {
                peak = if sample.event == start { sample.peak } else { peak.max(sample.peak) };
                level = sample.last;
            }
            peak
        };
        (0..slices).map(peak_of).collect()
    }
}

impl Series {
    fn push(&mut self, new: Sample) {
        match self.samples.last_mut() {
            Some(old) if (old.event ^ new.event).unbounded_shr(self.shift) == 0 => {
                (old.peak, old.last) = (old.peak.max(new.peak), new.last);
            }
            _ => self.samples.push(new),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_holds_until_the_next_change() {
        let mut usage = Usage::default();
        usage.record(ProcessId(0), 2, 100);
        usage.record(ProcessId(0), 6, 40);
        assert_eq!(usage.peaks(ProcessId(0), 7, 4), [0, 100, 100, 40]);
    }

    #[test]
    fn a_brief_peak_survives_thinning() {
        let mut usage = Usage::default();
        for event in 0..100_000 {
            usage.record(ProcessId(0), event, if event == 60_001 { 9 } else { event % 2 });
        }
        assert!(usage.0[&ProcessId(0)].samples.len() <= MAX_SAMPLES);
        assert_eq!(usage.peaks(ProcessId(0), 99_999, 4), [1, 1, 9, 1]);
    }
}
