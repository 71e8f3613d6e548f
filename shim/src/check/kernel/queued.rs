//! A kernel keeps its place in the program's order, however late its queue runs it.
//!
//! Where the host writes in the meantime, neither side is known to be the newer.

use super::super::shadow::{Shadow, State};
use super::super::{Checker, Key, with};

/// A mapping of this size is looked at whenever a kernel is queued.
const SMALL: usize = 1 << 10;

/// The recent mappings as they were when a kernel was queued.
pub struct Queued {
    pub(super) queue: i32,
    mappings: Vec<(Key, Then)>,
}

#[derive(Clone, Copy)]
struct Then {
    host_writes: u64,
    unwatched_intervals: u64,
}

/// What the host has done to a mapping since.
pub struct Meanwhile {
    /// It has written. Otherwise it has only run unwatched.
    pub overtaken: bool,
    /// The states just before the kernel runs, if it is being looked at.
    before: Option<Vec<State>>,
}

impl Queued {
    pub fn now(queue: i32) -> Self {
        let note = |checker: &mut Checker| {
            let keys: Vec<Key> = checker.recent.iter().copied().collect();
            let then = |key| {
                // A write that is first noticed when the kernel runs would count as a later one.
                let is_small = checker.shadows.get(&key)?.host.len() <= SMALL;
                if checker.budget.is_rich() || (is_small && checker.budget.has_some()) {
                    checker.look(key, None);
                }
                let Shadow { host_writes, unwatched_intervals, .. } = *checker.shadows.get(&key)?;
                Some((key, Then { host_writes, unwatched_intervals }))
            };
            keys.into_iter().filter_map(then).collect()
        };
        Self { queue, mappings: with(note).unwrap_or_default() }
    }

    /// `None` if the host has certainly left the mapping alone.
    pub(super) fn meanwhile(&self, key: Key, shadow: &Shadow, looking: bool) -> Option<Meanwhile> {
        let then = self.mappings.iter().find(|(other, _)| *other == key).map(|&(_, then)| then);
        let overtaken = then.is_some_and(|then| then.host_writes != shadow.host_writes);
        let watched =
            then.is_some_and(|then| then.unwatched_intervals == shadow.unwatched_intervals);
        (overtaken || !watched)
            .then(|| Meanwhile { overtaken, before: looking.then(|| shadow.states().to_vec()) })
    }
}

impl Meanwhile {
    /// The kernel has run. Over what it wrote, the host may have stored the values that it had.
    pub(super) fn doubt_writes(&self, shadow: &mut Shadow) {
        let Some(before) = &self.before else {
            shadow.written_late = true;
            return shadow.doubt(if self.overtaken { shadow.all() } else { 0..0 });
        };
        for (granule, &before) in before.iter().enumerate() {
            if before != State::DeviceNewer && shadow.states()[granule] == State::DeviceNewer {
                match self.overtaken {
                    true => shadow.doubt(granule..granule + 1),
                    false => shadow.written_late = true,
                }
            }
        }
    }
}
