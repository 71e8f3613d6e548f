//! Good and bad data that alternate, as where one member of each struct is stale.
//!
//! To read another member, optimized code loads them all and shuffles, so a vector that holds both
//! proves nothing.

use crate::{Contents, Mapping, State, Violation, Width};
use alloc::vec::Vec;
use core::ops::Range;

/// No number is taken to be wider.
const MAX_LANE: usize = 8;
/// How far a pattern is looked for in all, and before a load. Structs of up to half of it are found.
const WINDOW: usize = 256;
const BEFORE: usize = 96;

impl Mapping {
    /// The violation of a read of bad data, unless that may be in an unused lane. Narrower lanes may
    /// be parts of one number, so they are passed on. The reader finds the mapping at `base`, and
    /// `bad` is what it should not read.
    pub(crate) fn unless_unused(
        &self,
        violation: Violation,
        width: &Width,
        base: usize,
        bad: &[State],
        contents: &dyn Contents,
    ) -> Option<Violation> {
        let Width::Vector(vector) = width else { return Some(violation) };
        let loaded = self.clip(base, vector)?;
        let start = loaded.start.saturating_sub(BEFORE).min(self.host.len().saturating_sub(WINDOW));
        let window = self.window(start.next_multiple_of(MAX_LANE));
        let bytes = self.bad_bytes(&window, bad, contents)?;
        match widest_lane(&bytes, window.start, &loaded) {
            None => Some(violation),
            Some(MAX_LANE) => None,
            Some(size) => {
                let mut loaded = window.zip(bytes).filter(|(at, _)| loaded.contains(at));
                let first = loaded.find_map(|(at, is_bad)| is_bad.then_some(at / size * size));
                let start = first.map_or(violation.offsets.start, |first| first as isize);
                Some(Violation {
                    offsets: start..start + size as isize,
                    is_lane: true,
                    ..violation
                })
            }
        }
    }

    /// The size of the lanes, if good ones alternate with those in `state` from an offset on.
    pub fn lane_at(&self, offset: usize, state: State, contents: &dyn Contents) -> Option<usize> {
        let window = self.window(offset / MAX_LANE * MAX_LANE);
        widest_lane(&self.bad_bytes(&window, &[state], contents)?, window.start, &window)
    }

    fn window(&self, start: usize) -> Range<usize> {
        start..(start + WINDOW).min(self.host.len()).max(start)
    }

    fn bad_bytes(
        &self,
        offsets: &Range<usize>,
        bad: &[State],
        contents: &dyn Contents,
    ) -> Option<Vec<bool>> {
        let (host, device) = self.values(offsets, contents)?;
        let is_bad = |(offset, (host, device))| {
            let state = self.states[offset / self.grain];
            let is_stale = matches!(state, State::HostNewer | State::DeviceNewer);
            bad.contains(&state) && !(is_stale && host == device)
        };
        Some(offsets.clone().zip(host.iter().zip(&device)).map(is_bad).collect())
    }
}

/// The widest lanes that alternate among the `loaded` offsets. `bad` tells of each byte from `start`.
fn widest_lane(bad: &[bool], start: usize, loaded: &Range<usize>) -> Option<usize> {
    [MAX_LANE, 4, 2, 1].into_iter().find(|&size| {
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
