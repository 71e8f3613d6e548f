//! Vector loads that take in bad data only to throw it away.
//!
//! To read one member of each struct, optimized code loads them all and shuffles. So where good and
//! bad data alternate, a vector that holds both proves nothing.

use super::{Shadow, State};
use crate::arch::{Access, PAGE};
use accscope_wire::records::check::Observation;
use std::ops::Range;

const WORD: usize = 4;
/// How far a pattern is looked for before a load, and in all.
const BEFORE: usize = 96;
const WINDOW: usize = 256;

impl Shadow {
    /// The observation of a read of bad data, unless that may be in an unused lane.
    /// The reader finds the mapping at `base`, and `bad` is what it should not read.
    pub fn unless_unused(
        &self,
        observation: Observation,
        access: &Access,
        base: usize,
        bad: &[State],
    ) -> Option<Observation> {
        let Some(vector) = access.vector.as_ref().and_then(|vector| self.clip(base, vector)) else {
            return Some(observation);
        };
        // A neighbouring page may be closed.
        let page = (base + observation.offset as usize) / PAGE * PAGE;
        let readable = self.clip(base, &(page..page + PAGE))?;
        let start =
            vector.start.saturating_sub(BEFORE).max(readable.start).next_multiple_of(2 * WORD);
        let window = start..(start + WINDOW).min(readable.end).max(start);
        let words = self.bad_words(&window, bad)?;
        let loaded = |lane: usize| {
            vector.start.saturating_sub(start) / lane
                ..vector.end.saturating_sub(start).div_ceil(lane)
        };
        let pairs: Vec<bool> = words.chunks(2).map(|pair| pair.contains(&true)).collect();
        let halves = alternates(&words, loaded(WORD)).into();
        (!alternates(&pairs, loaded(2 * WORD))).then_some(Observation { halves, ..observation })
    }

    fn bad_words(&self, offsets: &Range<usize>, bad: &[State]) -> Option<Vec<bool>> {
        let (host, device) = self.sides(offsets)?;
        let words = offsets.clone().step_by(WORD).zip(host.chunks(WORD).zip(device.chunks(WORD)));
        let is_bad = |(offset, (host, device))| match self.states[offset / self.grain] {
            state @ (State::HostNewer | State::DeviceNewer) => {
                bad.contains(&state) && host != device
            }
            state => bad.contains(&state),
        };
        Some(words.map(is_bad).collect())
    }
}

/// Whether bad lanes recur with a period at which one of the loaded lanes is always good.
fn alternates(bad: &[bool], loaded: Range<usize>) -> bool {
    (2..=bad.len() / 2).any(|period| {
        let is_always_good =
            |lane: usize| !bad.iter().skip(lane % period).step_by(period).any(|&is| is);
        let recurs = bad.iter().zip(&bad[period..]).any(|(&one, &other)| one && other);
        recurs && loaded.clone().any(is_always_good)
    })
}
