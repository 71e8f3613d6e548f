//! `async-hazard`: conflicting work with no wait between.

mod access;
mod order;

pub use order::Order;

use super::checked::Sighting;
use super::wording::{self, Wording};
use super::{Context, Finding, Kind, Severity};
use crate::catalog::{Catalog, SiteId};
use crate::event::{Queue, Seen};
use crate::model::Direction;
use access::Deed;
use order::{Operation, Race};

/// In lines.
const LONGEST_KERNEL: usize = 200;

/// Two operations on the device raced.
pub fn explain(race: Race, context: &Context) -> Option<Finding> {
    let Race { first, done, second, doing } = race;
    let queue = first.queue()?;
    let name = context.catalog.name(doing.var).or(context.catalog.name(done.var));
    let stores = [done, doing].iter().all(|access| access.deed == Deed::Writes);
    if stores
        && name.is_some_and(|name| is_stored_atomically(name, second.at.site, context.catalog))
    {
        return None;
    }
    let host = Some(done.mapping.0);
    let message = if doing.deed == Deed::Passes {
        let subject = wording::subject(name, None);
        format!("{subject} is passed to a kernel before its value has come back from {queue}")
    } else {
        let subject = wording::subject(name, host);
        format!("{subject} is used on {queue} and {}, with no wait between", on_queue(second))
    };
    let process = context.event.process;
    let mut finding =
        Finding::new(Kind::AsyncHazard, Severity::Warning, process, second.at, message);
    (finding.variable, finding.host) = (name.map(str::to_owned), host);
    finding.label = format!("this {}", words(doing.deed));
    finding.relate(
        first.at,
        format!("this {} on {queue}, and may not have finished", words(done.deed)),
    );
    finding.fix = fix(queue, second.at.site, context);
    Some(finding)
}

/// An `atomic write` is a plain store, so only the source near a kernel tells.
fn is_stored_atomically(name: &str, kernel: SiteId, catalog: &Catalog) -> bool {
    let site = catalog.site(kernel);
    let source = site.file.as_deref().and_then(|file| catalog.source(file));
    let after = source.into_iter().flat_map(|lines| lines.range(site.line.unwrap_or(0)..));
    let lines: Vec<String> =
        after.take(LONGEST_KERNEL).map(|(_, line)| line.to_lowercase()).collect();
    let name = name.to_lowercase();
    lines
        .windows(2)
        .any(|pair| pair[0].contains("acc atomic") && pair[1].trim_start().starts_with(&name))
}

/// Recasts a finding as a race, where work that has not been waited for explains it.
pub fn explain_symptom(order: &Order, sighting: &Sighting, symptom: &Finding) -> Option<Finding> {
    match sighting.check.seen {
        Seen::HostReadUnwritten => copied_back_early(order, sighting, symptom),
        Seen::KernelFault { .. } if symptom.kind == Kind::DeviceFault => {
            launched_early(order, sighting, symptom)
        }
        _ => None,
    }
}

/// Even `create` uploads something: an array's descriptor, or a member's pointer.
fn launched_early(order: &Order, sighting: &Sighting, symptom: &Finding) -> Option<Finding> {
    let (entry, used) = order.entry_in_flight()?;
    let (queue, name) = (entry.queue()?, sighting.catalog.name(used.var));
    let subject = wording::subject(name, Some(used.mapping.0));
    let mut finding = Finding {
        kind: Kind::AsyncHazard,
        message: format!("a kernel crashed while {subject} was still being mapped on {queue}"),
        variable: name.map(str::to_owned),
        host: Some(used.mapping.0),
        fix: fix(queue, sighting.check.directive, sighting.context),
        ..symptom.clone()
    };
    finding.relate(entry.at, "nothing has waited for this");
    Some(finding)
}

fn copied_back_early(order: &Order, sighting: &Sighting, symptom: &Finding) -> Option<Finding> {
    let row = sighting.row?;
    let kernel = order.kernel_in_flight((row.host, row.made.event))?;
    let queue = kernel.queue()?;
    let message = format!(
        "{} was copied back before the kernel on {queue} had written it",
        sighting.subject()
    );
    let mut finding =
        Finding { kind: Kind::AsyncHazard, message, notes: Vec::new(), ..symptom.clone() };
    finding.relate(kernel.at, "nothing has waited for this kernel");
    finding.fix = fix(queue, sighting.check.cause, sighting.context);
    Some(finding)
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

fn on_queue(operation: &Operation) -> String {
    operation.queue().map_or("with no queue".to_owned(), |queue| format!("on {queue}"))
}

fn words(deed: Deed) -> &'static str {
    match deed {
        Deed::Reads | Deed::Skims => "reads it",
        Deed::Writes => "writes it",
        Deed::Uploads => "uploads it",
        Deed::Downloads => "copies it back",
        Deed::Unmaps => "unmaps it",
        Deed::Passes => "takes its value from the host",
    }
}

fn fix(queue: Queue, before: SiteId, context: &Context) -> Option<String> {
    let catalog = context.catalog;
    let wait =
        if queue == Queue::DEFAULT { "wait".to_owned() } else { format!("wait({})", queue.0) };
    let directive =
        Wording::at(before, context.process()?.dialect, catalog).directive(&wait, "taskwait");
    Some(format!(
        "add {directive} before {}",
        wording::place(before, before, catalog).as_deref().unwrap_or("that")
    ))
}
