//! Ghosts: mappings that are gone, whose results never reached the host.
//!
//! A ghost stays while later mappings of the same memory come and go, until the host's old values
//! are replaced. Those that are uploaded again are still the old ones.

use super::contents::FINE;
use super::shadow::{BAD_ON_HOST, Shadow, State, overlap};
use super::{Checker, Key};
use std::ops::Range;

impl Checker {
    fn ghosts_over(&self, host: &Range<usize>) -> Vec<Key> {
        let is_over = |key: &&Key| {
            self.shadows.get(key).is_some_and(|it| it.address.is_none() && overlap(&it.host, host))
        };
        self.recent.iter().filter(is_over).copied().collect()
    }

    /// Keeps the host side of a mapping that has just gone.
    pub(super) fn add_ghost(&mut self, mut shadow: Shadow) {
        for key in self.ghosts_over(&shadow.host) {
            let old = &self.shadows[&key].host;
            if shadow.host.start <= old.start && old.end <= shadow.host.end {
                self.remove(key);
            }
        }
        shadow.retire();
        self.past.ghosts += 1;
        self.insert(Key::MAX - self.past.ghosts, shadow);
    }

    /// Something that the checks do not follow has been copied to these host addresses.
    pub(super) fn lay_ghosts(&mut self, host: &Range<usize>) {
        self.ghosts_over(host).into_iter().for_each(|key| drop(self.remove(key)));
    }

    /// These host addresses have been copied to a mapping, or from it.
    pub(super) fn meet_ghosts(&mut self, key: Key, host: &Range<usize>, upload: bool) {
        let Some(mut shadow) = self.shadows.remove(&key) else { return };
        // An earlier mapping becomes a ghost only once the queues are idle, but counts as one now.
        let device = shadow.device;
        let is_ghost = |other: &&mut Shadow| {
            overlap(&other.host, host) && (other.address.is_none() || other.device == device)
        };
        for key in &self.recent {
            match self.shadows.get_mut(key).filter(is_ghost) {
                Some(ghost) if upload => shadow.inherit(ghost, host),
                Some(ghost) => ghost.replace_from(&shadow, host),
                None => {}
            }
        }
        self.shadows.insert(key, shadow);
    }
}

impl Shadow {
    /// The granule of `other` that stands for the same host bytes as one of this mapping's.
    fn counterpart(&self, granule: usize, other: &Self) -> Option<usize> {
        let offset = (self.host.start + granule * self.grain).checked_sub(other.host.start)?;
        (self.grain == other.grain
            && offset.is_multiple_of(self.grain)
            && offset < other.host.len())
        .then_some(offset / self.grain)
    }

    fn inherit(&mut self, ghost: &Self, host: &Range<usize>) {
        let Some(offsets) = self.clip(self.host.start, host) else { return };
        for granule in self.whole_granules(&offsets) {
            let is_old = |theirs| ghost.is_still_stale(theirs, self.host_digest(granule));
            if self.states()[granule] == State::Equal
                && self.counterpart(granule, ghost).is_some_and(is_old)
            {
                self.change(granule..granule + 1, |_| State::Reverted);
                (self.causes.kernel, self.causes.overwrite) =
                    (ghost.causes.kernel, ghost.causes.overwrite);
            }
        }
    }

    /// A download has replaced the host's values, unless it only brought the old ones back.
    fn replace_from(&mut self, source: &Self, host: &Range<usize>) {
        let Some(offsets) = self.clip(self.host.start, host) else { return };
        for granule in self.granules(&offsets) {
            let is_old = |theirs: usize| source.states()[theirs] == State::Reverted;
            if self.grain != FINE || !self.counterpart(granule, source).is_some_and(is_old) {
                self.change(granule..granule + 1, |state| {
                    if BAD_ON_HOST.contains(&state) { State::Unknown } else { state }
                });
            }
        }
    }
}
