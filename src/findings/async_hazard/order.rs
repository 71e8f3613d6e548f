//! Feeds the trace's operations to the engine's happens-before, and finds what each kernel's accesses belong to.

use super::access::{Access, access, accesses, trimmed, within};
use super::older::Older;
use crate::catalog::VarId;
use crate::event::*;
use crate::findings::Context;
use crate::model::Moment;
use accscope_engine::order::{Clocks, Stamp, UseKind, Work};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;

/// So many of the latest are kept whole.
const MAX_OPERATIONS: usize = 128;
/// No scalar is larger.
const MAX_SCALAR_BYTES: u64 = 16;

pub type Lane = (DeviceId, Queue);
/// Each MPI operation in flight has a lane of its own, on this stand-in for a device.
const MPI: DeviceId = DeviceId::MAX;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Order {
    clocks: Clocks<Lane>,
    operations: VecDeque<Operation>,
    older: Older,
    /// The latest of the older kernels to have had its accesses reported.
    late: Option<Operation>,
    /// How many operations there have been.
    count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub at: Moment,
    /// Its place among all operations, of which one event may have two.
    pub number: u64,
    pub is_mpi: bool,
    thread: u32,
    construct: Construct,
    pub work: Work<Lane, VarId>,
    /// Its `End` is still to come.
    open: bool,
    /// A kernel whose accesses are still to be reported.
    awaited: bool,
    /// The mappings that it names, as accesses that touch nothing.
    named: Vec<Access>,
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

impl Operation {
    pub fn queue(&self) -> Option<Queue> {
        self.work.stamp.queue.map(|(_, queue)| queue)
    }

    /// The same with only its uses of the mapping that starts there.
    pub fn on_mapping(&self, start: u64) -> Self {
        let uses = self.work.uses.iter().filter(|it| it.mapping.0 == start).cloned().collect();
        let work = Work { stamp: self.work.stamp.clone(), uses, ..self.work };
        Self { work, named: Vec::new(), ..*self }
    }

    /// Takes in the accesses that a kernel is reported to have made.
    fn add_accesses(
        &mut self,
        runs: [(UseKind, &[Range<u64>]); 3],
        device: DeviceId,
        context: &Context,
    ) {
        self.awaited = false;
        for (kind, hosts) in
            runs.into_iter().flat_map(|(kind, runs)| runs.iter().map(move |run| (kind, run)))
        {
            let parts = within(kind, device, hosts, &self.named, context);
            self.work.uses.extend(parts.into_iter().map(|part| trimmed(part, context.catalog)));
        }
    }

    fn precedes(&self, later: &Stamp<Lane>) -> bool {
        self.work.stamp.precedes(later)
    }
}

impl Order {
    /// Takes in one event, and returns a race that it reveals.
    pub fn observe(&mut self, context: &Context) -> Option<Race<'_>> {
        let index = match &context.event.kind {
            EventKind::Directive(request) => {
                let passed = self.begin(request, context)?;
                return self.operations.range(passed..).rev().find_map(|it| self.find(it));
            }
            EventKind::End => self.end(context)?,
            EventKind::Check(check) if matches!(check.result, CheckResult::Touched { .. }) => {
                return self.touch(check, context);
            }
            EventKind::Check(check) => self.communicate(check, context)?,
            // The program has waited for a stream itself, and which queue that is cannot be seen.
            EventKind::Driver(Driver {
                caller: Caller::Program | Caller::Library,
                call: DriverCall::Control { verb: Verb::Synchronize | Verb::Await, .. },
                ..
            }) => {
                self.clocks.submit(None, |(device, _)| device != MPI);
                return None;
            }
            _ => return None,
        };
        self.find(&self.operations[index])
    }

    fn push(
        &mut self,
        construct: Construct,
        lane: Option<Lane>,
        accesses: Vec<Access>,
        context: &Context,
    ) -> usize {
        if self.operations.len() == MAX_OPERATIONS
            && let Some(oldest) = self.operations.pop_front()
        {
            self.older.add(&oldest);
            let is_unrun = oldest.awaited && context.model.run.checks;
            if let Some(lane) = oldest.work.stamp.queue.filter(|_| is_unrun) {
                self.older.add_unrun(lane, oldest);
            }
        }
        self.count += 1;
        let (at, thread, kernel) =
            (context.now(), context.event.thread, construct == Construct::Kernel);
        self.operations.push_back(Operation {
            at,
            number: self.count,
            is_mpi: false,
            thread,
            construct,
            work: Work { stamp: self.clocks.stamp(lane), is_kernel: kernel, uses: accesses },
            open: kernel,
            awaited: kernel,
            named: Vec::new(),
        });
        self.operations.len() - 1
    }

    fn forget_if_settled(&mut self) {
        if self.clocks.is_settled() {
            self.operations.clear();
            self.older = Older::default();
        }
    }

    /// Records the start or the end of an MPI operation.
    fn communicate(&mut self, check: &Check, context: &Context) -> Option<usize> {
        let lane = |request: u32| (MPI, Queue(request as i32));
        if let CheckResult::MpiFinished { request } = check.result {
            self.clocks.submit(None, |other| other == lane(request));
        }
        let CheckResult::MpiStarted { reads, writes, on_device, request } = &check.result else {
            return None;
        };
        self.forget_if_settled();
        let lane = request.map(lane);
        self.clocks.submit(lane, |_| false);
        let kinds = match on_device {
            true => [UseKind::Read, UseKind::Write],
            false => [UseKind::HostRead, UseKind::HostWrite],
        };
        let uses = kinds.into_iter().zip([reads, writes]).flat_map(|(kind, runs)| {
            runs.iter().flat_map(move |hosts| within(kind, check.device, hosts, &[], context))
        });
        let index = self.push(Construct::Update, lane, uses.collect(), context);
        self.operations[index].is_mpi = true;
        Some(index)
    }

    /// Records a directive, as the last operation. Returns the index of the one before it, which
    /// holds what it passes by value.
    fn begin(&mut self, request: &Directive, context: &Context) -> Option<usize> {
        let device = request.device?;
        self.forget_if_settled();
        let lane = request.queue.map(|queue| (device, queue));
        self.clocks.submit(lane, |(other, queue)| {
            other == device
                && (request.waits.contains(&queue) || request.waits.contains(&Queue::ALL))
        });
        if self.clocks.is_settled() || request.construct == Construct::Wait {
            return None;
        }
        let is_value =
            |item: &&Item| item.clause == Clause::FirstPrivate && item.bytes <= MAX_SCALAR_BYTES;
        let passed = |item: &Item| Access {
            kind: UseKind::PassByValue,
            hosts: item.host..item.end(),
            mapping: (item.host, 0),
            variable: item.var,
        };
        let values = request.items.iter().filter(is_value).map(passed).collect();
        self.push(Construct::Update, None, values, context);
        // A private copy is a mapping of this kernel's own.
        let named = |item: &Item| match item.clause {
            Clause::FirstPrivate => {
                Some(Access { mapping: (item.host, context.model.events), ..passed(item) })
            }
            _ => access(UseKind::Read, device, item, context),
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
            return (!self.clocks.is_settled())
                .then(|| self.push(Construct::Data, None, accesses(context), context));
        };
        let operation = &mut self.operations[index];
        operation.work.uses.extend(accesses(context));
        (operation.open, operation.awaited) =
            (false, operation.awaited && operation.work.stamp.queue.is_some());
        Some(index)
    }

    fn touch(&mut self, check: &Check, context: &Context) -> Option<Race<'_>> {
        let CheckResult::Touched { reads, writes, vector_reads, queue, .. } = &check.result else {
            return None;
        };
        let lane = queue.map(|queue| (check.device, queue));
        let runs = [
            (UseKind::Read, &reads[..]),
            (UseKind::VectorRead, vector_reads),
            (UseKind::Write, writes),
        ];
        if let Some(kernel) = lane.and_then(|lane| self.older.take_unrun(lane)) {
            let kernel = self.late.insert(kernel?);
            kernel.add_accesses(runs, check.device, context);
            self.older.add(kernel);
            return self.find(self.late.as_ref()?);
        }
        let is_it = |operation: &Operation| match lane {
            Some(_) => operation.work.stamp.queue == lane,
            None => operation.open && operation.thread == context.event.thread,
        };
        let index = self.operations.iter().position(|it| it.awaited && is_it(it))?;
        self.operations[index].add_accesses(runs, check.device, context);
        self.find(&self.operations[index])
    }

    /// A race between one operation and any other, the nearest first.
    fn find<'a>(&'a self, subject: &'a Operation) -> Option<Race<'a>> {
        if subject.work.uses.is_empty() {
            return None;
        }
        let index = self.operations.partition_point(|it| it.number < subject.number);
        let (earlier, later) = (self.operations.range(..index), self.operations.range(index..));
        let others = earlier.rev().chain(later).chain(self.older.beside(subject));
        let others =
            others.filter(|it| it.number != subject.number && !(it.is_mpi && subject.is_mpi));
        let mut pairs =
            others.map(|it| if it.number < subject.number { (it, subject) } else { (subject, it) });
        pairs.find_map(|(first, second)| {
            let (done, doing) = first.work.race(&second.work)?;
            Some(Race { first, done, second, doing })
        })
    }

    /// The queued `enter data` that made a mapping of the latest kernel's, if that has not waited for it.
    pub fn entry_in_flight(&self) -> Option<(&Operation, &Access)> {
        let kernel = self.operations.iter().rfind(|it| it.construct == Construct::Kernel)?;
        let early = |it: &&Operation| {
            it.construct == Construct::EnterData && !it.precedes(&kernel.work.stamp)
        };
        self.operations.iter().filter(early).find_map(|entry| {
            Some((entry, kernel.named.iter().find(|named| named.mapping.1 == entry.at.event)?))
        })
    }

    /// A kernel that names `mapping`, and that the host has not waited for.
    pub fn kernel_in_flight(&self, mapping: (u64, u64)) -> Option<&Operation> {
        self.operations.iter().find(|operation| {
            operation.construct == Construct::Kernel
                && !operation.precedes(&self.clocks.stamp(None))
                && operation.named.iter().any(|named| named.mapping == mapping)
        })
    }
}
