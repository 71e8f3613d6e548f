//! `leak`: mappings or allocations pile up at one line.
//!
//! Many programs map their fields once and never unmap them. A leak differs in that the pile keeps
//! growing between kernels, and that nothing goes back to its older members.

use super::holdings::{Holder, Holding, Pile, holdings, piles, total};
use super::wording::last_exit;
use super::{Context, Detector, Finding, Findings, Kind, Severity};
use crate::catalog::{Catalog, SiteId};
use crate::event::{Construct, Directive, EventKind, Exit, ProcessId};
use crate::model::{MappingKind, Model, Process};
use crate::text;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A pile must have grown this many times, with kernels between, to be a leak.
const ROUNDS: usize = 8;

const MOST_MARKS: usize = 512;
const LEFTOVERS_SHOWN: usize = 4;

/// When a process ran its kernels, ever more coarsely as they add up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Pace {
    kernels: u64,
    /// One kernel in 2 to this power has a mark.
    thinning: u32,
    /// Event numbers.
    marks: Vec<u64>,
    /// For each place that maps, the latest event that went back to an old mapping from there
    /// without counting a reference.
    revisited: BTreeMap<SiteId, u64>,
}

impl Pace {
    fn kernel(&mut self, event: u64) {
        if self.kernels.trailing_zeros() >= self.thinning {
            self.marks.push(event);
        }
        self.kernels += 1;
        if self.marks.len() > MOST_MARKS {
            self.marks = self.marks.iter().copied().step_by(2).collect();
            self.thinning += 1;
        }
    }

    /// How many marks precede an event.
    fn round(&self, event: u64) -> usize {
        self.marks.partition_point(|&mark| mark < event)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Leaks {
    kernels: u64,
    paces: BTreeMap<ProcessId, Pace>,
}

impl Detector for Leaks {
    #[inline(always)]
    fn observe(&mut self, context: &Context, _found: &mut Findings) {
        if self.kernels != context.model.bill.kernels {
            self.kernels = context.model.bill.kernels;
            self.paces.entry(context.event.process).or_default().kernel(context.model.events);
        } else if let EventKind::Directive(request) = &context.event.kind
            && matches!(request.construct, Construct::Update | Construct::HostData)
        {
            self.revisit(request, context);
        }
    }

    fn conclude(&self, model: &Model, catalog: &Catalog, found: &mut Findings) {
        let idle = Pace::default();
        for (&id, process) in model.processes.iter().filter(|(_, p)| ran_to_its_end(p, model)) {
            let pace = self.paces.get(&id).unwrap_or(&idle);
            let attached = attachment_targets(process);
            let abandoned = process.driver.blocks.abandoned.iter().filter_map(Holding::of_block);
            let owed = holdings(process).chain(abandoned).filter(is_owed);
            let (leaks, rest): (Vec<_>, Vec<_>) =
                piles(owed, catalog).into_iter().partition(|pile| is_leak(pile, pace, &attached));
            let mut reported = BTreeSet::new();
            // The largest pile of a line speaks for the line.
            for pile in leaks.iter().filter(|pile| reported.insert(pile.first().made.site)) {
                found.add(leak(pile, id, process, model, catalog), catalog);
            }
            if !rest.is_empty() && !model.run.imported {
                found.add(leftovers(&rest, id, catalog), catalog);
            }
        }
    }
}

impl Leaks {
    fn revisit(&mut self, request: &Directive, context: &Context) -> Option<()> {
        let table = &context.process()?.devices.get(&request.device?)?.table;
        let pace = self.paces.get_mut(&context.event.process)?;
        let long_ago = *pace.marks.iter().nth_back(ROUNDS / 2)?;
        for row in request.items.iter().filter_map(|item| table.find(item.host, item.bytes)) {
            if row.made.event < long_ago {
                pace.revisited.insert(row.made.site, context.model.events);
            }
        }
        Some(())
    }
}

/// A run that failed or was cut short never got to its clean-up.
fn ran_to_its_end(process: &Process, model: &Model) -> bool {
    let exit = process.exit.or(model.exit);
    let ended_well = exit == Some(Exit::Code(0)) || model.run.imported;
    model.finished && model.lost == 0 && process.failed.is_none() && ended_well
}

/// Whether it is for the program to release.
fn is_owed(holding: &Holding) -> bool {
    if let Holder::Library = holding.holder {
        return false;
    }
    holding.mapping().is_none_or(|row| {
        !row.permanent && !row.descriptor && row.structured == 0 && row.kind == MappingKind::Mapped
    })
}

fn attachment_targets(process: &Process) -> BTreeSet<u64> {
    let rows = process.devices.values().flat_map(|device| device.table.rows());
    rows.flat_map(|row| &row.attachments).map(|attachment| attachment.target).collect()
}

fn is_leak(pile: &Pile, pace: &Pace, attached: &BTreeSet<u64>) -> bool {
    let (first, last) = (pile.first().made, pile.last().made);
    if pile.members.len() < ROUNDS || pace.revisited.get(&first.site) > Some(&last.event) {
        return false;
    }
    let mut rounds: Vec<_> = pile.members.iter().map(|h| pace.round(h.made.event)).collect();
    rounds.dedup();
    let older = &pile.members[..pile.members.len() * 3 / 4];
    let still_used = |holding: &&Holding| {
        let mut entries = holding.mapping().into_iter().flat_map(|row| row.ledger.entries());
        entries.any(|entry| entry.at.event > last.event)
    };
    let abandoned = older.iter().filter(still_used).count() * 10 < older.len();
    // Kernels reach raw memory and attached members unseen, so only the timing tells: a set-up
    // is over before most of the work.
    let uses_show = older.iter().all(|holding| {
        holding.mapping().is_some_and(|row| attached.range(row.host..=row.end()).next().is_none())
    });
    let growing = pace.round(last.event) - pace.round(first.event);
    rounds.len() >= ROUNDS && abandoned && (uses_show || growing * 4 >= pace.marks.len() * 3)
}

fn leak(
    pile: &Pile,
    id: ProcessId,
    process: &Process,
    model: &Model,
    catalog: &Catalog,
) -> Finding {
    let (first, size) = (pile.first(), text::bytes(pile.bytes));
    let message = format!("{} piled up on device {}", pile.describe(catalog), first.device);
    // A log may simply stop before the clean-up.
    let severity = if model.run.imported { Severity::Note } else { Severity::Warning };
    let variable = catalog.variable(first.var()).filter(|variable| !variable.name.is_empty());
    let release = match first.holder {
        Holder::Block { freed_by, .. } => format!("`{freed_by}`"),
        Holder::Library => "the library that allocated it".to_owned(),
        Holder::Mapping(row) => last_exit(row, process, catalog),
    };
    let mut finding = Finding {
        variable: variable.map(|variable| variable.name.clone()),
        host: first.mapping().map(|row| row.host),
        count: pile.members.len() as u64,
        label: format!("{size} from here was never released"),
        notes: vec!["the pile grew as kernels ran, so a longer run needs ever more".to_owned()],
        fix: Some(format!("release each one after its last use, with {release}")),
        ..Finding::new(Kind::Leak, severity, id, first.made, message)
    };
    let caller = crate::model::Moment { event: 0, site: catalog.site(first.made.site).caller };
    finding.relate(caller, "called from here");
    finding
}

/// One note for all that was simply left for the end of the process to free.
fn leftovers(piles: &[Pile], id: ProcessId, catalog: &Catalog) -> Finding {
    let size = text::bytes(total(piles.iter().map(|pile| pile.bytes)));
    let message = format!("{size} was still on the device at exit");
    let held = |pile: &Pile| format!("{} ({})", pile.describe(catalog), text::bytes(pile.bytes));
    let made = piles[0].first().made;
    let mut finding = Finding::new(Kind::Leak, Severity::Note, id, made, message);
    finding.variable = catalog.name(piles[0].first().var()).map(str::to_owned);
    finding.label = held(&piles[0]);
    for pile in piles.iter().take(LEFTOVERS_SHOWN).skip(1) {
        if pile.first().made.site == made.site {
            finding.label += &format!(", {}", held(pile));
        } else {
            finding.relate(pile.first().made, held(pile));
        }
    }
    finding.notes.push("that is harmless for data that the program needs to its end".to_owned());
    finding
}
