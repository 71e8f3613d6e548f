//! What would have prevented a violation.

use super::Violation;
use crate::catalog::{Encoding, SiteId};
use crate::event::{CheckResult, Construct, Direction, Freshness};
use crate::findings::{Data, Finding, Kind, Pointer, Remedy, wording};
use crate::model::{Counter, Mapping, Moment, Retired, Table};

/// `finding` is the violation's explanation.
pub fn of(violation: &Violation, finding: &Finding) -> Option<Remedy> {
    let check = violation.check;
    let data = || violation.row.map(Data::of);
    Some(match (finding.kind, &check.result) {
        (
            Kind::WrongAddressSpace,
            CheckResult::FollowedPointer { .. } | CheckResult::KernelFault { .. },
        ) => {
            let pointers =
                vec![Pointer { name: finding.variable.clone()?, target: target(violation) }];
            Remedy::MapTargets { kernel: check.directive, pointers, parent: None }
        }
        (Kind::UnattachedPointer, CheckResult::FollowedPointer { dangling: false, .. }) => {
            attachment(violation)?
        }
        (Kind::UnattachedPointer, _) => return None,
        (_, CheckResult::HostReadStale) => match violation.retired {
            Some(retired) => copy_out(retired, check.cause),
            None => download(violation, violation.row?, violation.context.event.site),
        },
        (
            _,
            &(CheckResult::KernelReadReverted { upload }
            | CheckResult::HostReadReverted { upload }),
        ) => {
            let row = violation.row?;
            let is_upload = |at: Moment| violation.catalog.same_place(upload, at.site);
            if is_upload(row.made) {
                copy_out(table(violation)?.last_retired(row.host, row.bytes)?, check.cause)
            } else if row.coherence.last_moved(Direction::Upload).is_some_and(is_upload) {
                download(violation, row, upload)
            } else {
                // It has been uploaded again since, perhaps to another mapping.
                Remedy::TurnRound { data: data()?, update: upload }
            }
        }
        (_, CheckResult::KernelReadStale { .. }) => {
            Remedy::Upload { data: data()?, write: check.cause, used: check.directive }
        }
        (_, &CheckResult::ReadOverwritten { download }) => {
            Remedy::Upload { data: data()?, write: check.cause, used: download }
        }
        (_, CheckResult::KernelReadUnwritten) => {
            Remedy::CopyIn { data: data()?, kernel: check.directive }
        }
        (_, CheckResult::HostReadUnwritten | CheckResult::CopiedBackUnwritten { .. }) => {
            Remedy::CopyIn { data: data()?, kernel: SiteId::UNKNOWN }
        }
        (_, CheckResult::Overran { .. }) => {
            let start = violation.variable()?.offset?.checked_add(violation.offset())?;
            let reach = u64::try_from(start).ok()?.checked_add(violation.access_bytes())?;
            Remedy::Widen { data: data()?, kernel: check.directive, reach }
        }
        // A store that was found only by a later directive has no place that a wait could precede.
        (_, CheckResult::HostRaced { .. }) if is_at_directive(violation) => return None,
        (_, CheckResult::HostRaced { .. }) => Remedy::Wait {
            queued: check.cause,
            before: violation.context.event.site,
            at_end: false,
        },
        _ => return None,
    })
}

fn is_at_directive(violation: &Violation) -> bool {
    let text = violation.catalog.directive_text(violation.context.event.site);
    let text = text.trim_start();
    text.starts_with('#') || text.get(1..2) == Some("$")
}

fn table<'a>(violation: &Violation<'a>) -> Option<&'a Table> {
    Some(&violation.process.devices.get(&violation.check.device)?.table)
}

/// The mapping of what the followed pointer leads to.
fn target(violation: &Violation) -> Option<Data> {
    let CheckResult::FollowedPointer { target, .. } = violation.check.result else { return None };
    table(violation)?.find(target, 0).map(Data::of)
}

fn copy_out(old: &Retired, kernel: SiteId) -> Remedy {
    let clause = if old.by_region { old.mapping.made.site } else { old.removed.site };
    Remedy::CopyOut { data: Data::of(&old.mapping), clause, kernel }
}

fn download(violation: &Violation, row: &Mapping, used: SiteId) -> Remedy {
    let (writer, entries) = (violation.check.cause, row.ledger.entries().iter());
    let kernels = entries.clone().filter(|entry| entry.change.construct == Construct::Kernel);
    let newer = row.coherence.spans().iter().filter(|span| span.state == Freshness::DeviceNewer);
    let written = kernels
        .clone()
        .filter(|entry| violation.catalog.same_place(entry.at.site, writer))
        .map(|entry| entry.at);
    let written = written.chain(newer.map(|span| span.since)).map(|at| at.event).max();
    let upload = row
        .coherence
        .last_moved(Direction::Upload)
        .filter(|at| written.is_some_and(|it| at.event > it));
    // Several kernels may have written parts of it, so a copy has to follow the last of them.
    let in_time = |at: &Moment| {
        upload.is_none_or(|upload| at.event < upload.event) && Some(at.event) >= written
    };
    let last = kernels.map(|entry| entry.at).filter(in_time).max_by_key(|at| at.event);
    let mut held =
        entries.filter(|entry| entry.change.counter == Counter::Dynamic && entry.unmatched > 0);
    let unmatched = held
        .next()
        .filter(|_| held.next().is_none() && row.coherence.skipped(Direction::Download).is_some());
    Remedy::Download {
        data: Data::of(row),
        kernel: last.map_or(writer, |at| at.site),
        used: upload.map_or(used, |at| at.site),
        unmatched: unmatched.map(|entry| entry.at.site),
    }
}

fn attachment(violation: &Violation) -> Option<Remedy> {
    let (row, variable, kernel) =
        (violation.row?, violation.variable()?, violation.check.directive);
    let element = variable.element.as_ref()?;
    let is_attached = |offset: i64| {
        row.attachments.iter().any(|it| it.slot == row.host.wrapping_add_signed(offset))
    };
    (!is_attached(violation.offset())).then_some(())?;
    if element.encoding == Encoding::Pointer {
        // Only libomptarget attaches the elements of an array.
        let runtime = violation
            .process
            .devices
            .get(&violation.check.device)?
            .info
            .as_ref()?
            .runtime
            .as_ref()?;
        let rows = Remedy::MapRows { table: Data::of(row), row: target(violation)?, kernel };
        return runtime.starts_with("libomptarget").then_some(rows);
    }
    let first = Pointer {
        name: violation.member().filter(|_| row.bytes <= element.bytes)?,
        target: target(violation),
    };
    // The run has stopped at the first, so the kernel may follow others that are no better.
    let members = element.members.iter().filter(|member| member.encoding == Encoding::Pointer);
    let offsets = members.map(|member| member.offset as i64 - variable.offset.unwrap_or(0));
    let names = offsets
        .filter(|&offset| !is_attached(offset))
        .filter_map(|offset| wording::member(variable, offset, row.bytes));
    let others: Vec<_> = names
        .filter(|name| *name != first.name)
        .map(|name| Pointer { name, target: None })
        .collect();
    Some(Remedy::MapTargets {
        kernel,
        pointers: [vec![first], others].concat(),
        parent: Some(Data::of(row)),
    })
}
