//! Walks two runs side by side, thread by thread, to where they part.

use super::operation::{Operation, OperationKind};
use super::side::ThreadKey;
use crate::event::Direction;
use std::collections::{BTreeMap, VecDeque};

/// How far past a parting each run is read, to tell an added directive from a changed one.
const LOOKAHEAD: usize = 32;
/// Where a log takes part, at most this many operations between two kernels are put in order.
const MAX_UNORDERED: usize = 4096;

/// Which of the runs: 0 is A, and 1 is B.
pub type Which = usize;

pub struct Alignment {
    /// Whether only outcomes are compared, since a log does not tell the requests behind them.
    by_outcome: bool,
    /// Whether one run is a log and the other is not, so that they share only the plainest facts.
    mixed: bool,
    threads: BTreeMap<ThreadKey, Pair>,
}

#[derive(Default)]
struct Pair {
    agreed: u64,
    parted: bool,
    /// What each run has done that the other has yet to match.
    ahead: [VecDeque<Operation>; 2],
    /// By outcome: what each has done since its latest kernel.
    unordered: [Vec<Operation>; 2],
}

pub struct Divergence {
    pub thread_key: ThreadKey,
    /// How many operations of the thread came before.
    pub agreed: u64,
    /// What each run does there; `None` where it has ended.
    pub next: [Option<Operation>; 2],
    /// The run whose operation is an extra one, after which they carry on alike.
    pub extra: Option<Which>,
}

impl Alignment {
    pub fn new(by_outcome: bool, mixed: bool) -> Self {
        Self { by_outcome, mixed, threads: BTreeMap::new() }
    }

    pub fn push(&mut self, which: Which, thread_key: ThreadKey, operation: Operation) {
        let pair = self.threads.entry(thread_key).or_default();
        if !self.by_outcome {
            return pair.push(which, operation);
        }
        let bare =
            Operation { setting: String::new(), asked: Vec::new(), done: Vec::new(), ..operation };
        for fact in operation.done {
            let verb = match fact.what {
                _ if self.mixed && fact.descriptor => continue,
                OperationKind::Moved(Direction::Upload) => "upload",
                OperationKind::Moved(Direction::Download) => "download",
                _ if self.mixed => continue,
                _ => bare.verb,
            };
            pair.unordered[which].push(Operation { verb, done: vec![fact], ..bare.clone() });
        }
        let verb = match bare.verb {
            "kernel" | "target" | "launch" => Some("kernel"),
            "fatal error" => Some(bare.verb),
            _ => None,
        };
        if verb.is_some() || pair.unordered[which].len() >= MAX_UNORDERED {
            pair.put_in_order(which);
        }
        if let Some(verb) = verb {
            pair.push(which, Operation { verb, ..bare });
        }
    }

    /// How many operations of a run are waiting for the other.
    pub fn lead(&self, which: Which) -> usize {
        self.threads.values().filter(|pair| !pair.parted).map(|pair| pair.ahead[which].len()).sum()
    }

    /// Once the other run has ended, nothing will match what this one is ahead by.
    pub fn forget_surplus(&mut self, which: Which) {
        self.threads
            .values_mut()
            .for_each(|pair| pair.ahead[which].truncate(MAX_UNORDERED + LOOKAHEAD));
    }

    /// The earliest parting, and how many strands part in all.
    pub fn finish(self) -> Option<(Divergence, usize)> {
        let divergences =
            self.threads.into_iter().filter_map(|(thread_key, pair)| pair.divergence(thread_key));
        let divergences: Vec<_> = divergences.collect();
        let count = divergences.len();
        // A rank that merely stops was most likely stopped because of another.
        let order = |divergence: &Divergence| {
            (divergence.next.iter().any(Option::is_none), divergence.agreed)
        };
        Some((divergences.into_iter().min_by_key(order)?, count))
    }
}

/// Among the transfers of one size that come next, the one with the same name, or else with none.
fn partner_of_transfer(own: &Operation, others: &VecDeque<Operation>) -> Option<usize> {
    let bytes = |operation: &Operation| operation.done.first().map(|fact| fact.bytes);
    let mut alike = others.iter().take_while(|it| it.verb == own.verb && bytes(it) == bytes(own));
    // Those with no name come last.
    alike.position(|other| own.agrees(other))
}

impl Pair {
    fn push(&mut self, which: Which, operation: Operation) {
        if !self.parted || self.ahead[which].len() < LOOKAHEAD {
            self.ahead[which].push_back(operation);
        }
        self.pair_off();
    }

    fn pair_off(&mut self) {
        while let (false, Some(a), Some(b)) =
            (self.parted, self.ahead[0].front(), self.ahead[1].front())
        {
            let partner = if matches!(a.verb, "upload" | "download") && a.done.len() == 1 {
                partner_of_transfer(a, &self.ahead[1])
            } else {
                a.agrees(b).then_some(0)
            };
            self.parted = partner.is_none();
            if let Some(partner) = partner {
                self.agreed += 1;
                self.ahead[0].pop_front();
                self.ahead[1].remove(partner);
            }
        }
    }

    /// Runtimes move the items of a directive in different orders.
    fn put_in_order(&mut self, which: Which) {
        let mut operations = std::mem::take(&mut self.unordered[which]);
        operations.sort_by_cached_key(|operation| {
            let fact = &operation.done[0];
            let name = fact.name.as_deref().map(str::to_lowercase);
            // One run may have names that the other lacks, so they only break ties.
            (fact.what == OperationKind::Moved(Direction::Upload), fact.bytes, name.is_none(), name)
        });
        if !self.parted || self.ahead[which].len() < LOOKAHEAD {
            self.ahead[which].extend(operations);
        }
        self.pair_off();
    }

    fn divergence(mut self, thread_key: ThreadKey) -> Option<Divergence> {
        self.put_in_order(0);
        self.put_in_order(1);
        let next = self.ahead.each_ref().map(|ahead| ahead.front().cloned());
        let extra = match &next {
            [None, None] => return None,
            [Some(a), Some(b)]
                if a.verb != b.verb
                    || a.place.lines != b.place.lines
                    || a.place.lines.is_empty() =>
            {
                let fits = |own: &Operation, other: &Operation| {
                    if own.asked.is_empty() { own.agrees(other) } else { own.asks_as(other) }
                };
                // How much of each run must be passed over to reach what the other does now.
                let skip = |which: Which, other| {
                    self.ahead[which].iter().take(LOOKAHEAD).position(|own| fits(own, other))
                };
                let skips = [(skip(0, b), 0), (skip(1, a), 1)];
                let skips = skips.into_iter().filter_map(|(skip, which)| Some((skip?, which)));
                skips.min().filter(|&(skip, _)| skip > 0).map(|(_, which)| which)
            }
            _ => None,
        };
        Some(Divergence { thread_key, agreed: self.agreed, next, extra })
    }
}
