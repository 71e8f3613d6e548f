//! What is kept of operations that are no longer among the latest, for as long as a queue has work.

use super::access::Access;
use super::order::{Lane, Operation};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

const MAX_MAPPINGS: usize = 4096;
const MAX_PER_MAPPING: usize = 32;
/// The virtual device runs a queue that is longer.
const MAX_UNRUN: usize = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Older {
    /// By where a mapping starts: the latest of each different operation, with its uses of that one.
    uses: BTreeMap<u64, VecDeque<Operation>>,
    unrun: BTreeMap<Lane, Unrun>,
}

/// A queue's kernels whose accesses are still to be reported.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Unrun {
    /// How many come before those that are kept.
    forgotten: u64,
    kernels: VecDeque<Operation>,
}

fn mappings(operation: &Operation) -> Vec<u64> {
    let mut starts: Vec<_> = operation.work.uses.iter().map(|it| it.mapping.0).collect();
    starts.sort_unstable();
    starts.dedup();
    starts
}

fn is_repeat(one: &Operation, other: &Operation) -> bool {
    let shape = |it: &Access| (it.kind, it.hosts.clone());
    (one.at.site, one.work.stamp.queue) == (other.at.site, other.work.stamp.queue)
        && one.work.uses.iter().map(shape).eq(other.work.uses.iter().map(shape))
}

impl Older {
    pub fn add(&mut self, operation: &Operation) {
        // What the host has done can race only with a kernel that was queued before it.
        if operation.queue().is_none() && self.unrun.is_empty() {
            return;
        }
        for start in mappings(operation) {
            if self.uses.len() == MAX_MAPPINGS && !self.uses.contains_key(&start) {
                continue;
            }
            let (part, known) = (operation.on_mapping(start), self.uses.entry(start).or_default());
            if let Some(same) = known.iter_mut().find(|it| is_repeat(it, &part)) {
                if same.number < part.number {
                    *same = part;
                }
            } else {
                known.push_front(part);
                known.truncate(MAX_PER_MAPPING);
            }
        }
    }

    pub fn add_unrun(&mut self, lane: Lane, kernel: Operation) {
        let Unrun { forgotten, kernels } = self.unrun.entry(lane).or_default();
        kernels.push_back(kernel);
        if kernels.len() > MAX_UNRUN {
            kernels.pop_front();
            *forgotten += 1;
        }
    }

    /// A queue's next kernel, if it is among the older; and `Some(None)` if it has been forgotten.
    pub fn take_unrun(&mut self, lane: Lane) -> Option<Option<Operation>> {
        let Unrun { forgotten, kernels } = self.unrun.get_mut(&lane)?;
        if *forgotten > 0 {
            *forgotten -= 1;
            return Some(None);
        }
        let kernel = kernels.pop_front();
        if kernels.is_empty() {
            self.unrun.remove(&lane);
        }
        Some(kernel)
    }

    /// Those that use one of an operation's mappings.
    pub fn beside(&self, operation: &Operation) -> impl Iterator<Item = &Operation> {
        let starts = if self.uses.is_empty() { Vec::new() } else { mappings(operation) };
        starts.into_iter().filter_map(|start| self.uses.get(&start)).flatten()
    }
}
