//! Which operations are known to come before which.
//!
//! Each operation carries a vector clock of the queues that it is known to follow, so a race is
//! found from the order of the calls, whatever the timing was.

use super::access::{Access, AccessKind, access, accesses};
use crate::catalog::VarId;
use crate::event::*;
use crate::findings::Context;
use crate::model::Moment;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

const MAX_OPERATIONS: usize = 128;
/// No scalar is larger.
const LARGEST_VALUE: u64 = 16;

type Lane = (DeviceId, Queue);
/// For each queue, how many of its operations come before.
type Clock = BTreeMap<Lane, u64>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Order {
    host: Clock,
    queues: BTreeMap<Lane, Clock>,
    operations: VecDeque<Operation>,
    /// How many kernels of each queue were pushed out of `operations` before they had run.
    forgotten: BTreeMap<Lane, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub at: Moment,
    thread: u32,
    construct: Construct,
    lane: Option<Lane>,
    clock: Clock,
    /// Its `End` is still to come.
    open: bool,
    /// A kernel whose accesses are still to be reported.
    awaited: bool,
    /// The mappings that it names, as accesses that touch nothing.
    named: Vec<Access>,
    accesses: Vec<Access>,
}

/// Two operations that conflict, in the order of their calls, with no wait between.
pub struct Race<'a> {
    pub first: &'a Operation,
    /// What `first` does.
    pub done: &'a Access,
    pub second: &'a Operation,
    /// What `second` does.
    pub doing: &'a Access,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

fn join(clock: &mut Clock, other: &Clock) {
    for (&lane, &count) in other {
        clock.entry(lane).and_modify(|known| *known = count.max(*known)).or_insert(count);
    }
}

impl Operation {
    fn is_before(&self, clock: &Clock) -> bool {
        self.lane.is_none_or(|lane| clock.get(&lane) >= self.clock.get(&lane))
    }

    /// An access of this operation's that races with one of a later operation's.
    fn race<'a>(&'a self, later: &'a Self) -> Option<(&'a Access, &'a Access)> {
        let comes_back = |hosts| {
            self.accesses
                .iter()
                .any(|access| access.kind == AccessKind::Download && overlap(&access.hosts, hosts))
        };
        let conflict = |&(first, second): &(&'a Access, &'a Access)| {
            first.overlaps(second)
                && if first.mapping == second.mapping && second.kind != AccessKind::PassByValue {
                    first.kind.changes_device() || second.kind.changes_device()
                } else {
                    // Through the host: a result is still on its way there.
                    let result = first.kind == AccessKind::Write
                        || first.kind == AccessKind::Download
                            && self.construct != Construct::Kernel;
                    result
                        && matches!(second.kind, AccessKind::PassByValue | AccessKind::Upload)
                        && comes_back(&second.hosts)
                }
        };
        let pairs = self
            .accesses
            .iter()
            .flat_map(|first| later.accesses.iter().map(move |second| (first, second)));
        (!self.is_before(&later.clock)).then(|| pairs.into_iter().find(conflict)).flatten()
    }

    pub fn queue(&self) -> Option<Queue> {
        self.lane.map(|(_, queue)| queue)
    }
}

impl Order {
    /// Takes in one event, and returns a race that it reveals.
    pub fn observe(&mut self, context: &Context) -> Option<Race<'_>> {
        let index = match &context.event.kind {
            EventKind::Directive(request) => {
                let passed = self.begin(request, context)?;
                return self.find(self.operations.len() - 1).or_else(|| self.find(passed));
            }
            EventKind::End => self.end(context)?,
            EventKind::Check(check) => self.touch(check, context)?,
            // The program has waited for a stream itself, and which queue that is cannot be seen.
            EventKind::Driver(Driver {
                caller: Caller::Program | Caller::Library,
                call: DriverCall::Control { verb: Verb::Synchronize | Verb::Await, .. },
                ..
            }) => {
                self.queues.values().for_each(|clock| join(&mut self.host, clock));
                return None;
            }
            _ => return None,
        };
        self.find(index)
    }

    fn is_settled(&self) -> bool {
        self.queues.iter().all(|(lane, clock)| self.host.get(lane) >= clock.get(lane))
    }

    fn push(
        &mut self,
        construct: Construct,
        lane: Option<Lane>,
        accesses: Vec<Access>,
        context: &Context,
    ) -> usize {
        if self.operations.len() == MAX_OPERATIONS
            && let Some(Operation { lane: Some(lane), awaited: true, .. }) =
                self.operations.pop_front()
        {
            *self.forgotten.entry(lane).or_default() += 1;
        }
        let clock = lane.and_then(|lane| self.queues.get(&lane)).unwrap_or(&self.host).clone();
        let (at, thread, kernel) =
            (context.now(), context.event.thread, construct == Construct::Kernel);
        self.operations.push_back(Operation {
            at,
            thread,
            construct,
            lane,
            clock,
            open: kernel,
            awaited: kernel,
            named: Vec::new(),
            accesses,
        });
        self.operations.len() - 1
    }

    /// Records a directive, as the last operation. Returns the index of the one before it, which
    /// holds what it passes by value.
    fn begin(&mut self, request: &Directive, context: &Context) -> Option<usize> {
        let device = request.device?;
        if self.is_settled() {
            self.operations.clear();
            self.forgotten.clear();
        }
        let lane = request.queue.map(|queue| (device, queue));
        let mut clock = self.host.clone();
        let awaited = |(other, queue): &Lane| {
            *other == device
                && (request.waits.contains(queue) || request.waits.contains(&Queue::ALL))
        };
        self.queues
            .iter()
            .filter(|(other, _)| awaited(other) || Some(**other) == lane)
            .for_each(|(_, other)| join(&mut clock, other));
        match lane {
            Some(lane) => {
                *clock.entry(lane).or_default() += 1;
                self.queues.insert(lane, clock);
            }
            None => self.host = clock,
        }
        if self.is_settled() || request.construct == Construct::Wait {
            return None;
        }
        let is_value =
            |item: &&Item| item.clause == Clause::FirstPrivate && item.bytes <= LARGEST_VALUE;
        let passed = |item: &Item| Access {
            kind: AccessKind::PassByValue,
            hosts: item.host..item.end(),
            mapping: (item.host, 0),
            var: item.var,
        };
        let values = request.items.iter().filter(is_value).map(passed).collect();
        self.push(Construct::Update, None, values, context);
        // A private copy is a mapping of this kernel's own.
        let named = |item: &Item| match item.clause {
            Clause::FirstPrivate => {
                Some(Access { mapping: (item.host, context.model.events), ..passed(item) })
            }
            _ => access(AccessKind::Read, device, item, context),
        };
        let index = self.push(request.construct, lane, accesses(context), context);
        self.operations[index].named = request.items.iter().filter_map(named).collect();
        Some(index.saturating_sub(1))
    }

    fn end(&mut self, context: &Context) -> Option<usize> {
        let open = self
            .operations
            .iter()
            .rposition(|operation| operation.open && operation.thread == context.event.thread);
        let Some(index) = open else {
            return (!self.is_settled())
                .then(|| self.push(Construct::Data, None, accesses(context), context));
        };
        let operation = &mut self.operations[index];
        operation.accesses.extend(accesses(context));
        (operation.open, operation.awaited) =
            (false, operation.awaited && operation.lane.is_some());
        Some(index)
    }

    fn touch(&mut self, check: &Check, context: &Context) -> Option<usize> {
        let Seen::Touched { reads, writes, skims, queue } = &check.seen else { return None };
        let lane = queue.map(|queue| (check.device, queue));
        if let Some(left @ 1..) = lane.and_then(|lane| self.forgotten.get_mut(&lane)) {
            *left -= 1;
            return None;
        }
        let is_it = |operation: &Operation| match lane {
            Some(_) => operation.lane == lane,
            None => operation.open && operation.thread == context.event.thread,
        };
        let index = self.operations.iter().position(|it| it.awaited && is_it(it))?;
        let operation = &mut self.operations[index];
        operation.awaited = false;
        let all = [
            (AccessKind::Read, reads),
            (AccessKind::VectorRead, skims),
            (AccessKind::Write, writes),
        ];
        for (kind, hosts) in
            all.into_iter().flat_map(|(kind, runs)| runs.iter().map(move |run| (kind, run)))
        {
            let item = Item {
                host: hosts.start,
                bytes: 1,
                other: 0,
                var: VarId::UNKNOWN,
                clause: Clause::Present,
                modifiers: Modifiers::empty(),
            };
            let named =
                operation.named.iter().find(|named| named.hosts.contains(&hosts.start)).cloned();
            let known = named.or_else(|| access(kind, check.device, &item, context));
            let done = known.map(|known| Access { kind, hosts: hosts.clone(), ..known });
            operation.accesses.extend(done.map(|done| done.trimmed(context.catalog)));
        }
        Some(index)
    }

    /// A race between one operation and any other.
    fn find(&self, index: usize) -> Option<Race<'_>> {
        let subject =
            self.operations.get(index).filter(|operation| !operation.accesses.is_empty())?;
        let earlier = self.operations.iter().take(index).rev().map(|other| (other, subject));
        let later = self.operations.iter().skip(index + 1).map(|other| (subject, other));
        earlier.chain(later).find_map(|(first, second)| {
            let (done, doing) = first.race(second)?;
            Some(Race { first, done, second, doing })
        })
    }

    /// The queued `enter data` that made a mapping of the latest kernel's, if that has not waited for it.
    pub fn entry_in_flight(&self) -> Option<(&Operation, &Access)> {
        let kernel = self.operations.iter().rfind(|it| it.construct == Construct::Kernel)?;
        let early =
            |it: &&Operation| it.construct == Construct::EnterData && !it.is_before(&kernel.clock);
        self.operations.iter().filter(early).find_map(|entry| {
            Some((entry, kernel.named.iter().find(|named| named.mapping.1 == entry.at.event)?))
        })
    }

    /// A kernel that names `mapping`, and that the host has not waited for.
    pub fn kernel_in_flight(&self, mapping: (u64, u64)) -> Option<&Operation> {
        self.operations.iter().find(|operation| {
            operation.construct == Construct::Kernel
                && !operation.is_before(&self.host)
                && operation.named.iter().any(|named| named.mapping == mapping)
        })
    }
}
