//! Good and bad data that alternate, as where one member of each struct is stale.
//!
//! To read another member, optimized code loads them all and shuffles, so a vector that holds both
//! proves nothing. Nor does a GPU's kernel that was given both.

use super::super::contents::FINE;
use super::{Shadow, State};
use crate::arch::{Access, PAGE};
use accscope_wire::records::check::Observation;
use std::ops::Range;

/// No number is taken to be wider.
const WIDEST: usize = 8;
/// How far a pattern is looked for before a load, and in all.
const BEFORE: usize = 96;
const WINDOW: usize = 256;

impl Shadow {
    /// The observation of a read of bad data, unless that may be in an unused lane. Narrower lanes
    /// may be parts of one number, which only the variable's type tells, so they are passed on.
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
        let window = self.window(base, &vector, observation.offset as usize)?;
        let bytes = self.bad_bytes(&window, bad)?;
        match widest_lane(&bytes, window.start, &vector) {
            None => Some(observation),
            Some(WIDEST) => None,
            Some(size) => {
                let mut loaded = window.zip(bytes).filter(|(at, _)| vector.contains(at));
                let first = loaded.find_map(|(at, is_bad)| is_bad.then_some(at / size * size));
                let offset = first.map_or(observation.offset, |first| first as i64);
                Some(Observation { halves: 1, offset, bytes: size as u64, ..observation })
            }
        }
    }

    /// Marks the guess at a kernel's read of data in `state`, if good lanes lie all among that.
    pub fn mark_good_lanes(&self, guess: Observation, state: State) -> Observation {
        let lanes = self.states.chunks((WIDEST / self.grain).max(1));
        let is_sparse =
            4 * lanes.clone().filter(|it| it.contains(&state)).count() <= 3 * lanes.len();
        let first = guess.offset as usize;
        let start = first / WIDEST * WIDEST;
        let window = start..(start + WINDOW).min(self.host.len());
        let short_pattern = || widest_lane(&self.bad_bytes(&window, &[state])?, start, &window);
        match is_sparse.then_some(WIDEST).or_else(short_pattern) {
            Some(size) => Observation { halves: 1, bytes: size as u64, ..guess },
            None => guess,
        }
    }

    /// The offsets around a vector in which to look for a pattern, given a bad byte of it.
    fn window(&self, base: usize, vector: &Range<usize>, bad: usize) -> Option<Range<usize>> {
        let readable = if self.grain == FINE {
            0..self.host.len()
        } else {
            // A large mapping is read from memory, where a neighbouring page may be closed.
            let page = (base + bad) / PAGE * PAGE;
            self.clip(base, &(page..page + PAGE)).filter(|part| part.len() >= WINDOW)?
        };
        let start = vector.start.saturating_sub(BEFORE).min(readable.end.saturating_sub(WINDOW));
        let start = start.max(readable.start).next_multiple_of(WIDEST);
        Some(start..(start + WINDOW).min(readable.end).max(start))
    }

    fn bad_bytes(&self, offsets: &Range<usize>, bad: &[State]) -> Option<Vec<bool>> {
        let (host, device) = self.sides(offsets)?;
        let is_bad = |(offset, (host, device))| match self.states[offset / self.grain] {
            state @ (State::HostNewer | State::DeviceNewer) => {
                bad.contains(&state) && host != device
            }
            state => bad.contains(&state),
        };
        Some(offsets.clone().zip(host.iter().zip(&device)).map(is_bad).collect())
    }
}

/// The widest lanes that alternate among the `loaded` offsets. `bad` tells of each byte from `start`.
fn widest_lane(bad: &[bool], start: usize, loaded: &Range<usize>) -> Option<usize> {
    [WIDEST, 4, 2, 1].into_iter().find(|&size| {
        let lanes: Vec<bool> = bad.chunks(size).map(|lane| lane.contains(&true)).collect();
        let lane = |at: usize| (at as isize - start as isize).div_euclid(size as isize);
        alternates(&lanes, lane(loaded.start)..lane(loaded.end - 1) + 1)
    })
}

/// Whether bad lanes recur with a period at which one of the loaded lanes is always good.
/// Some of those may lie outside `bad`.
fn alternates(bad: &[bool], loaded: Range<isize>) -> bool {
    (2..=bad.len() / 2).any(|period| {
        let is_always_good = |lane: isize| {
            let first = lane.rem_euclid(period as isize) as usize;
            !bad.iter().skip(first).step_by(period).any(|&is| is)
        };
        let recurs = bad.iter().zip(&bad[period..]).any(|(&one, &other)| one && other);
        recurs && loaded.clone().any(is_always_good)
    })
}
