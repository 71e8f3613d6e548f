//! What an access by the host means for a mapping.

use super::super::report::Trail;
use super::super::shadow::{BAD_ON_HOST, Kind, Shadow, State};
use crate::modules;
use accscope_wire::records::check::{Observation, What};
use std::ops::Range;

impl Shadow {
    pub(super) fn is_worth_watching(&self) -> bool {
        !self.dead
            && self.kind != Kind::Descriptor
            && self.count(BAD_ON_HOST) > 0
            && !self.has_reported(&[
                What::HostReadStale,
                What::HostReadUnwritten,
                What::ReadOverwritten,
            ])
    }

    /// The offsets of the stale words that a program is likeliest to read.
    pub(super) fn landmarks(&self) -> Vec<usize> {
        let is_bad = |granule: &usize| BAD_ON_HOST.contains(&self.states()[*granule]);
        let (Some(first), Some(last)) = (self.all().find(is_bad), self.all().rfind(is_bad)) else {
            return Vec::new();
        };
        let later = |from: usize| (from..=last).find(is_bad).unwrap_or(last) * self.grain;
        vec![
            first * self.grain,
            self.offsets(&(last..last + 1)).end - 1,
            later(self.all().end / 2),
            later(first + 2),
        ]
    }

    /// What a read of these offsets certainly did wrong. `rewritten` says that the instruction has also stored.
    pub(super) fn judge_host_read(
        &self,
        offsets: &Range<usize>,
        rewritten: bool,
    ) -> Option<(What, Observation)> {
        let granules = self.granules(offsets);
        let states = &self.states()[granules.clone()];
        let intact = |part: &Range<usize>| rewritten || self.host_is_unchanged(part);
        // Less than that may be a struct's padding.
        let least = offsets.len().min(8);
        let unwritten = granules
            .clone()
            .zip(states)
            .filter(|(_, state)| **state == State::CopiedBack)
            .map(|(granule, _)| granule);
        let first =
            unwritten.clone().next().map(|granule| (granule * self.grain).max(offsets.start));
        if let Some(first) = first.filter(|_| unwritten.count() * self.grain >= least) {
            let part = first..(first + 4).min(offsets.end);
            let observation = Observation {
                cause: self.causes.download,
                ..self.observation(What::HostReadUnwritten, &part)
            };
            return intact(&part).then_some((What::HostReadUnwritten, observation));
        }
        let parts = granules.zip(states).filter(|(_, state)| **state == State::DeviceNewer).map(
            |(granule, _)| {
                let whole = self.offsets(&(granule..granule + 1));
                whole.start.max(offsets.start)..whole.end.min(offsets.end)
            },
        );
        let part = parts.take(1024).find(|part| intact(part) && self.sides_differ(part))?;
        Some((What::HostReadStale, self.missed_result(What::HostReadStale, &part)))
    }

    /// The host has written, perhaps the values that were there.
    pub(super) fn host_stored(&mut self, offsets: &Range<usize>) {
        let whole = self.whole_granules(offsets);
        for granules in [whole.clone(), self.granules(offsets)] {
            let newer = if granules == whole { State::HostNewer } else { State::Unknown };
            self.change(granules, |state| match state {
                State::DeviceNewer | State::DeviceWasNewer => newer,
                State::CopiedBack => State::NeverWritten,
                State::Reverted => State::Equal,
                other => other,
            });
        }
    }

    pub(super) fn note_host_write(&mut self, trail: &Trail) {
        self.host_writes += 1;
        self.host_wrote_last = true;
        let is_users =
            |&&address: &&u64| modules::around(address as usize).is_some_and(|m| !m.is_system());
        (self.causes.host_write, self.launches) =
            (trail.iter().find(is_users).map_or(0, |address| address - 1), 0);
    }
}
