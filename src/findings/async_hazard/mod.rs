//! `async-hazard`: conflicting work with no wait between.

mod access;
mod mpi;
mod older;
mod order;

pub use order::Order;

use super::evidence::Violation;
use super::wording::{self, Wording};
use super::{Context, Finding, Kind, Remedy, Severity};
use crate::catalog::SiteId;
use crate::event::{CheckResult, Construct, DeviceKind, Direction, EventKind};
use crate::model::Retired;
use crate::symbols::stores_atomically;
use access::Access;
use accscope_engine::order::UseKind;
use order::{Operation, Race};

/// Two operations on the device raced.
pub fn explain(race: Race, context: &Context) -> Option<Finding> {
    if race.first.is_mpi || race.second.is_mpi {
        return mpi::explain(race, context);
    }
    let Race { first, done, second, doing } = race;
    let queue = first.queue()?;
    let name = context.catalog.name(doing.variable).or(context.catalog.name(done.variable));
    let mut severity = Severity::Warning;
    // An `atomic write` is a plain store, so only the source tells.
    let may_be_shared = |(operation, access): (&Operation, &Access)| match access.kind {
        UseKind::Write => {
            name.is_some_and(|name| stores_atomically(context.catalog, operation.at.site, name))
        }
        kind => matches!(kind, UseKind::Read | UseKind::VectorRead),
    };
    if [(first, done), (second, doing)].into_iter().all(may_be_shared) {
        return None;
    }
    if [done, doing].iter().all(|access| access.kind == UseKind::Write) && !are_plain(context) {
        severity = Severity::Note;
    }
    let host = Some(done.mapping.0);
    let message = if doing.kind == UseKind::PassByValue {
        let subject = wording::subject(name, None);
        format!("{subject} is passed to a kernel before its value has come back from {queue}")
    } else {
        let subject = wording::subject(name, host);
        format!("{subject} is used on {queue} and {}, with no wait between", on_queue(second))
    };
    let process = context.event.process;
    let mut finding = Finding::new(Kind::AsyncHazard, severity, process, second.at, message);
    if severity == Severity::Note {
        finding.notes.push("that is harmless if both kernels change it atomically".to_owned());
    }
    (finding.variable, finding.host) = (name.map(str::to_owned), host);
    finding.label = format!("this {}", words(doing.kind));
    finding.relate(
        first.at,
        format!("this {} on {queue}, and may not have finished", words(done.kind)),
    );
    let mut tables = context.process()?.devices.values().map(|device| &device.table);
    let is_ended_by_second = |old: &&Retired| old.removed.event == second.at.event;
    let ended =
        tables.find_map(|it| it.last_retired(doing.mapping.0, 0).filter(is_ended_by_second));
    advise_wait(&mut finding, first, second.at.site, ended, context);
    Some(finding)
}

/// Whether the stores of the event's kernel are seen not to be atomic. A GPU's checksums do not tell.
fn are_plain(context: &Context) -> bool {
    let is_exact = matches!(&context.event.kind, EventKind::Check(check)
        if matches!(check.result, CheckResult::Touched { is_exact: true, .. }));
    let devices = context.process().into_iter().flat_map(|process| process.devices.values());
    let mut kinds = devices.filter_map(|device| Some(device.info.as_ref()?.kind));
    is_exact || !kinds.any(|kind| kind == DeviceKind::Gpu)
}

/// Recasts a finding as a race, where work that has not been waited for explains it.
pub fn explain_symptom(order: &Order, violation: &Violation, symptom: &Finding) -> Option<Finding> {
    match violation.check.result {
        CheckResult::HostReadUnwritten => copied_back_early(order, violation, symptom),
        CheckResult::KernelFault { .. } if symptom.kind == Kind::DeviceFault => {
            launched_early(order, violation, symptom)
        }
        _ => None,
    }
}

/// Even `create` uploads something: an array's descriptor, or a member's pointer.
fn launched_early(order: &Order, violation: &Violation, symptom: &Finding) -> Option<Finding> {
    let (entry, used) = order.entry_in_flight()?;
    let (queue, name) = (entry.queue()?, violation.catalog.name(used.variable));
    let subject = wording::subject(name, Some(used.mapping.0));
    let mut finding = Finding {
        kind: Kind::AsyncHazard,
        message: format!("a kernel crashed while {subject} was still being mapped on {queue}"),
        variable: name.map(str::to_owned),
        host: Some(used.mapping.0),
        ..symptom.clone()
    };
    finding.relate(entry.at, "nothing has waited for this");
    advise_wait(&mut finding, entry, violation.check.directive, None, violation.context);
    Some(finding)
}

fn copied_back_early(order: &Order, violation: &Violation, symptom: &Finding) -> Option<Finding> {
    let row = violation.row?;
    let kernel = order.kernel_in_flight((row.host, row.made.event))?;
    let queue = kernel.queue()?;
    let message = format!(
        "{} was copied back before the kernel on {queue} had written it",
        violation.subject()
    );
    let mut finding =
        Finding { kind: Kind::AsyncHazard, message, notes: Vec::new(), ..symptom.clone() };
    finding.relate(kernel.at, "nothing has waited for this kernel");
    let download = violation.check.cause;
    let ended =
        violation.retired.filter(|old| violation.catalog.same_place(old.removed.site, download));
    advise_wait(&mut finding, kernel, download, ended, violation.context);
    Some(finding)
}

/// The host touched what a queued transfer was to read or write.
pub fn with_host(violation: &Violation, direction: Direction, wrote: bool) -> Option<Finding> {
    let transfer = violation.check.cause;
    let text = violation.catalog.directive_text(transfer).to_lowercase();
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
        violation.subject()
    );
    let mut finding = violation.finding(
        Kind::AsyncHazard,
        message,
        format!("the {kind} may not have happened yet"),
    );
    violation.cite(&mut finding, transfer, format!("this only queues the {kind}"));
    let wait = violation.wording().directive("wait", "taskwait");
    finding.fix = Some(format!(
        "add {wait} before the host touches it, or drop `{}` at {}",
        violation.wording().pick("async", "nowait"),
        violation.place(transfer, "the transfer")
    ));
    Some(finding)
}

fn on_queue(operation: &Operation) -> String {
    operation.queue().map_or("with no queue".to_owned(), |queue| format!("on {queue}"))
}

fn words(kind: UseKind) -> &'static str {
    match kind {
        UseKind::Read | UseKind::VectorRead | UseKind::HostRead => "reads it",
        UseKind::Write | UseKind::HostWrite => "writes it",
        UseKind::Upload => "uploads it",
        UseKind::Download => "copies it back",
        UseKind::Unmap => "unmaps it",
        UseKind::PassByValue => "takes its value from the host",
    }
}

/// Advises a wait for `queued` before an operation. `ended` is a mapping that the operation ends.
fn advise_wait(
    finding: &mut Finding,
    queued: &Operation,
    before: SiteId,
    ended: Option<&Retired>,
    context: &Context,
) {
    let (catalog, region) = (context.catalog, ended.filter(|old| old.by_region));
    // Compilers give the end of a region the line of whatever lies near it.
    let site = region.map_or(before, |old| old.mapping.made.site);
    let dialect = context.process().map(|process| process.dialect).unwrap_or_default();
    let wait = Wording::at(site, dialect, catalog).directive("wait", "taskwait");
    let place = wording::place(site, finding.site, catalog).unwrap_or_else(|| "that".to_owned());
    let is_data = region.and_then(|old| old.mapping.ledger.entries().first());
    let at_end = is_data.is_some_and(|entry| entry.change.construct == Construct::Data);
    finding.fix = Some(match at_end {
        true => format!("add {wait} at the end of the region that begins at {place}"),
        false => format!("add {wait} before {place}"),
    });
    finding.remedies = vec![Remedy::Wait { queued: queued.at.site, before: site, at_end }];
}
