//! A data operation with everything that varies between equal runs taken out: addresses and times.

use super::variables::exact_size;
use crate::catalog::{Catalog, Role, SiteId, VarId};
use crate::event::*;
use crate::findings::Analysis;
use crate::model::{Effect, Outcome};
use crate::report::{Place, log};
use rustc_hash::FxHashMap;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub struct Operation {
    pub event: u64,
    pub place: Rc<Place>,
    /// `enter data`, `kernel`, `upload`.
    pub verb: &'static str,
    /// The device and the queues, where they are not the default ones.
    pub setting: String,
    pub asked: Vec<Fact>,
    pub done: Vec<Fact>,
}

/// One thing that was asked for a variable, or that happened to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fact {
    pub name: Option<Rc<str>>,
    pub descriptor: bool,
    pub bytes: u64,
    pub what: OperationKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperationKind {
    Clause(&'static str, Modifiers),
    Mapped(MappingKind),
    Unmapped,
    Moved(Direction),
    Skipped(Direction),
    Counts(u32, u32),
    Other(&'static str),
}

/// The modifiers that a programmer writes, with their spellings.
const WRITTEN: [(Modifiers, &str); 3] = [
    (Modifiers::ALWAYS, "always"),
    (Modifiers::FINALIZE, "finalize"),
    (Modifiers::IF_PRESENT, "if_present"),
];

impl Fact {
    /// A name that one build does not know, as when it is optimised, may be any.
    fn agrees(&self, other: &Self) -> bool {
        let named_alike = match (&self.name, &other.name) {
            (Some(own), Some(other)) => own.eq_ignore_ascii_case(other),
            _ => true,
        };
        self.what == other.what && self.bytes == other.bytes && named_alike
    }

    pub fn subject(&self) -> String {
        subject(&self.name, self.descriptor)
    }

    pub fn words(&self) -> String {
        let (name, size) = (self.subject(), exact_size(self.bytes));
        match self.what {
            OperationKind::Clause(clause, modifiers) => {
                let written = WRITTEN.iter().filter(|(flag, _)| modifiers.contains(*flag));
                let written: String = written.map(|(_, word)| format!("{word}: ")).collect();
                format!("{clause}({written}{name}) of {size}")
            }
            OperationKind::Mapped(MappingKind::Mapped) => format!("{name} mapped ({size})"),
            OperationKind::Mapped(kind) => format!("{name} mapped as {} ({size})", kind.label()),
            OperationKind::Unmapped => format!("{name} unmapped"),
            OperationKind::Moved(to) => {
                format!("{name} {} ({size})", log::outcome(Outcome::Moved(to)))
            }
            OperationKind::Skipped(to) => format!("{name}: {}", log::outcome(Outcome::Skipped(to))),
            OperationKind::Counts(structured, dynamic) => {
                format!("{name} counted {structured}+{dynamic}")
            }
            OperationKind::Other(word) => format!("{name} {word} ({size})"),
        }
    }
}

pub fn subject(name: &Option<Rc<str>>, descriptor: bool) -> String {
    let name = name.as_deref().unwrap_or("(unnamed)");
    if descriptor { format!("{name}'s descriptor") } else { name.to_owned() }
}

/// The facts of `own` that have no partner in `other`. Compilers order items as they please.
pub fn unmatched<'a>(own: &'a [Fact], other: &[Fact]) -> Vec<&'a Fact> {
    let mut others: Vec<_> = other.iter().collect();
    let mut rest: Vec<_> = own.iter().collect();
    for fits in [Fact::eq, Fact::agrees] {
        rest.retain(|fact| {
            others.iter().position(|other| fits(fact, other)).map(|at| others.remove(at)).is_none()
        });
    }
    rest
}

fn agree(a: &[Fact], b: &[Fact]) -> bool {
    a.len() == b.len() && (a == b || unmatched(a, b).is_empty())
}

impl Operation {
    pub fn asks_as(&self, other: &Self) -> bool {
        self.verb == other.verb && self.setting == other.setting && agree(&self.asked, &other.asked)
    }

    pub fn agrees(&self, other: &Self) -> bool {
        self.asks_as(other) && agree(&self.done, &other.done)
    }

    /// `enter data copyin(u) copyin(v)`
    pub fn words(&self) -> String {
        let clauses =
            self.asked.iter().filter(|fact| !fact.descriptor).map(|fact| match fact.what {
                OperationKind::Clause(clause, _) => format!(" {clause}({})", fact.subject()),
                _ => format!(" {}", fact.subject()),
            });
        let stated = self.done.first().filter(|_| self.asked.is_empty() && self.done.len() == 1);
        let clauses = clauses.chain(stated.map(|fact| format!(" {}", fact.subject())));
        format!("{}{}{}", self.verb, clauses.collect::<String>(), self.setting)
    }
}

/// Turns the events of one trace into operations.
#[derive(Default)]
pub struct Extractor {
    names: FxHashMap<VarId, (Option<Rc<str>>, bool)>,
    places: FxHashMap<SiteId, Rc<Place>>,
    /// Each thread's open regions. An end is cited by its directive, having no reliable line.
    open: FxHashMap<(ProcessId, u32), Vec<(SiteId, Construct)>>,
}

impl Extractor {
    /// `analysis` has just applied the event.
    pub fn operation(
        &mut self,
        event: &Event,
        analysis: &Analysis,
        catalog: &Catalog,
    ) -> Option<Operation> {
        let open = self.open.entry((event.process, event.thread)).or_default();
        let ended = match &event.kind {
            EventKind::Directive(request) if request.construct.is_region() => {
                open.push((event.site, request.construct));
                None
            }
            EventKind::End => open.pop(),
            _ => None,
        };
        let site = ended.map_or(event.site, |(site, _)| site);
        let mut fact = |var, bytes, what| self.fact(var, bytes, what, catalog);
        let (mut setting, mut asked, mut done) = (String::new(), Vec::new(), Vec::new());
        let verb = match &event.kind {
            EventKind::Directive(request) => {
                let written = WRITTEN.iter().fold(Modifiers::empty(), |all, (flag, _)| all | *flag);
                // What is passed by value is the optimiser's choice, and is no data operation.
                for item in request.items.iter().filter(|item| item.clause != Clause::FirstPrivate)
                {
                    let what =
                        OperationKind::Clause(log::clause(request, item), item.modifiers & written);
                    let fact = fact(item.var, item.bytes, what);
                    asked.push(Fact {
                        descriptor: fact.descriptor || item.has(Modifiers::DESCRIPTOR),
                        ..fact
                    });
                }
                setting = log::setting(request);
                request.construct.label(request.dialect)
            }
            EventKind::End => match ended {
                Some((_, Construct::Kernel)) => "end kernel",
                Some((_, Construct::HostData)) => "end host_data",
                _ => "end data",
            },
            EventKind::Fatal(_) => "fatal error",
            EventKind::Driver(call) if call.caller != Caller::Runtime => {
                let facts = driver_facts(call)?;
                asked.extend(facts.into_iter().map(|(var, bytes, what)| fact(var, bytes, what)));
                call.label()
            }
            EventKind::Stated(stated) => {
                let (verb, facts) = stated_facts(stated)?;
                done.extend(facts.into_iter().map(|(var, bytes, what)| fact(var, bytes, what)));
                verb
            }
            _ => return None,
        };
        if matches!(event.kind, EventKind::Directive(_) | EventKind::End) {
            done.extend(analysis.effects().iter().map(|effect| {
                let fact = fact(effect.item.var, effect.item.bytes, what(effect, event, analysis));
                let is_pointer = matches!(effect.item.clause, Clause::Attach | Clause::Detach);
                let descriptor =
                    fact.descriptor || is_pointer || effect.item.has(Modifiers::DESCRIPTOR);
                Fact { descriptor, ..fact }
            }));
        }
        let place = self.places.entry(site).or_insert_with(|| Place::new(site, catalog).into());
        Some(Operation {
            event: analysis.model.events,
            place: place.clone(),
            verb,
            setting,
            asked,
            done,
        })
    }

    pub fn fact(&mut self, var: VarId, bytes: u64, what: OperationKind, catalog: &Catalog) -> Fact {
        let (name, descriptor) = self.names.entry(var).or_insert_with(|| {
            let role = catalog.variable(var).map(|variable| variable.role);
            (catalog.name(var).map(Rc::from), role == Some(Role::Descriptor))
        });
        Fact { name: name.clone(), descriptor: *descriptor, bytes, what }
    }
}

fn what(effect: &Effect, event: &Event, analysis: &Analysis) -> OperationKind {
    match effect.outcome {
        Outcome::Created => {
            let process = analysis.model.processes.get(&event.process);
            let device = process.and_then(|process| process.devices.get(&effect.device));
            let row = device.and_then(|device| device.table.find(effect.item.host, 0));
            OperationKind::Mapped(row.map(|row| row.kind).unwrap_or_default())
        }
        Outcome::Counted { structured, dynamic } => OperationKind::Counts(structured, dynamic),
        Outcome::Removed => OperationKind::Unmapped,
        Outcome::Moved(direction) => OperationKind::Moved(direction),
        Outcome::Skipped(direction) => OperationKind::Skipped(direction),
        Outcome::Attached => OperationKind::Other("attached"),
        Outcome::Detached => OperationKind::Other("detached"),
        Outcome::Ignored => OperationKind::Other("ignored"),
        Outcome::Absent => OperationKind::Other("not present"),
        Outcome::Overlaps => OperationKind::Other("partially present"),
    }
}

type Facts = Vec<(VarId, u64, OperationKind)>;

/// `None` for a call that is no data operation.
fn driver_facts(call: &Driver) -> Option<Facts> {
    Some(match call.call {
        DriverCall::Alloc { bytes, var, .. } => {
            vec![(var, bytes, OperationKind::Other("allocated"))]
        }
        DriverCall::Copy { bytes, .. } | DriverCall::Fill { bytes, .. } => {
            vec![(VarId::UNKNOWN, bytes, OperationKind::Other(call.label()))]
        }
        DriverCall::Free { .. } | DriverCall::Launch { .. } | DriverCall::Failed(_) => Vec::new(),
        _ => return None,
    })
}

fn stated_facts(stated: &Stated) -> Option<(&'static str, Facts)> {
    let counts = |row: &Row| {
        let known = row.structured.or(row.dynamic).is_some();
        let counts = OperationKind::Counts(row.structured.unwrap_or(0), row.dynamic.unwrap_or(0));
        known.then_some((row.var, row.bytes, counts))
    };
    let with_counts =
        |row: &Row, what| std::iter::once((row.var, row.bytes, what)).chain(counts(row)).collect();
    Some(match stated {
        &Stated::Transfer { direction, var, bytes, .. } => {
            ("transfer", vec![(var, bytes, OperationKind::Moved(direction))])
        }
        Stated::Kernel { .. } => ("kernel", Vec::new()),
        Stated::Mapped(row) => ("mapping", with_counts(row, OperationKind::Mapped(row.kind))),
        Stated::Counted(row) => ("look-up", Vec::from_iter(counts(row))),
        Stated::Listed(row) => ("table dump", with_counts(row, OperationKind::Other("listed"))),
        &Stated::Unmapped { var, .. } => ("release", vec![(var, 0, OperationKind::Unmapped)]),
        _ => return None,
    })
}
