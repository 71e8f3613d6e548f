//! `async-hazard`: conflicting work with no wait between.
//!
//! Each operation carries a vector clock of the queues that it is known to follow, so a race is
//! found from the order of the calls, whatever the timing was.

use super::checked::Sighting;
use super::wording::{self, Wording};
use super::{Context, Finding, Kind, Severity};
use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::*;
use crate::model::{Direction, Effect, Moment, Outcome};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

const MOST_OPERATIONS: usize = 128;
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Operation {
    at: Moment,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Access {
    deed: Deed,
    hosts: Range<u64>,
    /// The mapping: where it starts, and the event that made it.
    mapping: (u64, u64),
    var: VarId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Deed {
    Reads,
    Writes,
    Uploads,
    Downloads,
    Unmaps,
    /// A launch takes a scalar's value from the host.
    Passes,
}

impl Deed {
    fn words(self) -> &'static str {
        match self {
            Self::Reads => "reads it",
            Self::Writes => "writes it",
            Self::Uploads => "uploads it",
            Self::Downloads => "copies it back",
            Self::Unmaps => "unmaps it",
            Self::Passes => "takes its value from the host",
        }
    }

    fn changes_device(self) -> bool {
        matches!(self, Self::Writes | Self::Uploads | Self::Unmaps)
    }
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
                .any(|access| access.deed == Deed::Downloads && overlap(&access.hosts, hosts))
        };
        let conflict = |&(first, second): &(&'a Access, &'a Access)| {
            overlap(&first.hosts, &second.hosts)
                && if first.mapping == second.mapping && second.deed != Deed::Passes {
                    first.deed.changes_device() || second.deed.changes_device()
                } else {
                    // Through the host: a result is still on its way there.
                    let result = first.deed == Deed::Writes
                        || first.deed == Deed::Downloads && self.construct != Construct::Kernel;
                    result
                        && matches!(second.deed, Deed::Passes | Deed::Uploads)
                        && comes_back(&second.hosts)
                }
        };
        let pairs = self
            .accesses
            .iter()
            .flat_map(|first| later.accesses.iter().map(move |second| (first, second)));
        (!self.is_before(&later.clock)).then(|| pairs.into_iter().find(conflict)).flatten()
    }

    fn queue(&self) -> String {
        self.lane.map_or("with no queue".to_owned(), |(_, queue)| format!("on {queue}"))
    }
}

impl Order {
    pub fn observe(&mut self, context: &Context) -> Option<Finding> {
        let index = match &context.event.kind {
            EventKind::Directive(request) => {
                let passed = self.begin(request, context)?;
                return self
                    .find(self.operations.len() - 1, context)
                    .or_else(|| self.find(passed, context));
            }
            EventKind::End => self.end(context)?,
            EventKind::Check(check) => self.touch(check, context)?,
            _ => return None,
        };
        self.find(index, context)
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
        if self.operations.len() == MOST_OPERATIONS {
            self.operations.pop_front();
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

    /// Records a directive, as the last operation. Returns the index of the one before it that holds what it passes by value.
    fn begin(&mut self, request: &Directive, context: &Context) -> Option<usize> {
        let device = request.device?;
        if self.is_settled() {
            self.operations.clear();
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
            deed: Deed::Passes,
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
            _ => access(Deed::Reads, device, item, context),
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
        let Seen::Touched { reads, writes } = &check.seen else { return None };
        let is_it = |operation: &Operation| {
            operation.awaited && context.catalog.same_place(operation.at.site, check.directive)
        };
        // One line may launch on several queues, so the data has to match too.
        let fits = |operation: &Operation| {
            reads
                .iter()
                .chain(writes)
                .all(|hosts| operation.named.iter().any(|named| overlap(&named.hosts, hosts)))
        };
        let due = |operation: &Operation| operation.is_before(&self.host);
        let choices: [&dyn Fn(&Operation) -> bool; 3] = [&|o| due(o) && fits(o), &due, &fits];
        let index = choices
            .iter()
            .find_map(|choice| self.operations.iter().position(|o| is_it(o) && choice(o)))?;
        let operation = &mut self.operations[index];
        operation.awaited = false;
        for (deed, hosts) in reads
            .iter()
            .map(|hosts| (Deed::Reads, hosts))
            .chain(writes.iter().map(|hosts| (Deed::Writes, hosts)))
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
            let known = named.or_else(|| access(deed, check.device, &item, context));
            operation.accesses.extend(known.map(|known| Access {
                deed,
                hosts: hosts.clone(),
                ..known
            }));
        }
        Some(index)
    }

    /// A race between one operation and any other.
    fn find(&self, index: usize, context: &Context) -> Option<Finding> {
        let subject =
            self.operations.get(index).filter(|operation| !operation.accesses.is_empty())?;
        let earlier = self.operations.iter().take(index).rev().map(|other| (other, subject));
        let mut pairs =
            earlier.chain(self.operations.iter().skip(index + 1).map(|other| (subject, other)));
        let ((first, second), (done, doing)) =
            pairs.find_map(|(first, second)| Some(((first, second), first.race(second)?)))?;
        let name = context.catalog.name(doing.var).or(context.catalog.name(done.var));
        let message = format!(
            "{} is used {} and {}, with no wait between",
            wording::subject(name, Some(done.mapping.0)),
            first.queue(),
            second.queue()
        );
        let message = if doing.deed == Deed::Passes {
            format!(
                "{} is passed to a kernel before its value has come back from {}",
                wording::subject(name, None),
                first.lane?.1
            )
        } else {
            message
        };
        let mut finding = Finding::new(
            Kind::AsyncHazard,
            Severity::Warning,
            context.event.process,
            second.at,
            message,
        );
        (finding.variable, finding.host) = (name.map(str::to_owned), Some(done.mapping.0));
        finding.label = format!("this {}", doing.deed.words());
        finding.relate(
            first.at,
            format!("this {} {}, and may not have finished", done.deed.words(), first.queue()),
        );
        finding.fix = fix(first.lane?.1, second.at.site, context);
        Some(finding)
    }

    /// Recasts wrong data on the host as a race, where a kernel that names it has not been waited for.
    pub fn explain_symptom(&self, sighting: &Sighting, symptom: &Finding) -> Option<Finding> {
        let row = sighting.row.filter(|_| sighting.check.seen == Seen::HostReadUnwritten)?;
        let names_it = |operation: &Operation| {
            operation.named.iter().any(|named| named.mapping == (row.host, row.made.event))
        };
        let kernel = self.operations.iter().find(|o| {
            o.construct == Construct::Kernel && !o.is_before(&self.host) && names_it(o)
        })?;
        let message = format!(
            "{} was copied back before the kernel {} had written it",
            sighting.subject(),
            kernel.queue()
        );
        let mut finding =
            Finding { kind: Kind::AsyncHazard, message, notes: Vec::new(), ..symptom.clone() };
        finding.relate(kernel.at, "nothing has waited for this kernel");
        finding.fix = fix(kernel.lane?.1, sighting.check.cause, sighting.context);
        Some(finding)
    }
}

fn access(deed: Deed, device: DeviceId, item: &Item, context: &Context) -> Option<Access> {
    let table = &context.process()?.devices.get(&device)?.table;
    let row = table
        .find(item.host, item.bytes)
        .or_else(|| Some(&table.last_retired(item.host, item.bytes)?.mapping))?;
    let var = if item.var == VarId::UNKNOWN { row.var } else { item.var };
    let hosts = if matches!(deed, Deed::Unmaps) || item.bytes == 0 {
        row.host..row.end()
    } else {
        item.host..item.end()
    };
    (!row.descriptor).then_some(Access { deed, hosts, mapping: (row.host, row.made.event), var })
}

/// What the event's own transfers and unmappings touch.
fn accesses(context: &Context) -> Vec<Access> {
    let of = |effect: &Effect| {
        let deed = match effect.outcome {
            _ if effect.item.has(Modifiers::DESCRIPTOR)
                || matches!(effect.item.clause, Clause::Attach | Clause::Detach) =>
            {
                return None;
            }
            Outcome::Moved(Direction::Upload) => Deed::Uploads,
            Outcome::Moved(Direction::Download) => Deed::Downloads,
            Outcome::Removed => Deed::Unmaps,
            _ => return None,
        };
        access(deed, effect.device, &effect.item, context).filter(|_| effect.item.other == 0)
    };
    context.effects.iter().filter_map(of).collect()
}

fn fix(queue: Queue, before: SiteId, context: &Context) -> Option<String> {
    let catalog: &Catalog = context.catalog;
    let wait =
        if queue == Queue::DEFAULT { "wait".to_owned() } else { format!("wait({})", queue.0) };
    let directive =
        Wording::at(before, context.process()?.dialect, catalog).directive(&wait, "taskwait");
    Some(format!(
        "add {directive} before {}",
        wording::place(before, before, catalog).as_deref().unwrap_or("that")
    ))
}

/// The host touched what a queued transfer was to read or write.
pub fn with_host(sighting: &Sighting, direction: Direction, wrote: bool) -> Option<Finding> {
    let transfer = sighting.check.cause;
    let text = sighting.catalog.directive_text(transfer).to_lowercase();
    if direction == Direction::Upload && text.contains("firstprivate") {
        // GCC passes such an array as a `copyin`, but the program may change it at once.
        return None;
    }
    let (verb, kind) = (
        if wrote { "changed" } else { "read" },
        if direction == Direction::Upload { "upload" } else { "download" },
    );
    let message = format!(
        "the host {verb} {} before its queued {kind} had been waited for",
        sighting.subject()
    );
    let mut finding = sighting.finding(
        Kind::AsyncHazard,
        message,
        format!("the {kind} may not have happened yet"),
    );
    sighting.cite(&mut finding, transfer, format!("this only queues the {kind}"));
    let wait = sighting.wording().directive("wait", "taskwait");
    finding.fix = Some(format!(
        "add {wait} before the host touches it, or drop `async` at {}",
        sighting.place(transfer, "the transfer")
    ));
    Some(finding)
}
