//! `redundant-transfer`: unchanged data was moved again, or there and back.

use super::evidence::Violation;
use super::wording::{self, Wording};
use super::{Context, Detector, Finding, Findings, Kind, Severity};
use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::{CheckResult, Direction, EventKind, ProcessId};
use crate::model::{Model, Moment};
use crate::text;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What one place must waste to earn a warning.
const MIN_REPEATS: u64 = 10;
const MIN_BYTES: u64 = 1_000_000;
const MAX_PLACES: usize = 4096;
const MAX_LISTED: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RedundantTransfers {
    places: BTreeMap<(ProcessId, SiteId), Vec<WastedTransfers>>,
}

/// The needless transfers of one variable, one way, at one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct WastedTransfers {
    first: Moment,
    var: VarId,
    host: u64,
    direction: Direction,
    round_trip: bool,
    count: u64,
    bytes: u64,
    nanoseconds: u64,
}

impl Detector for RedundantTransfers {
    #[inline(always)]
    fn observe(&mut self, context: &Context, _: &mut Findings) {
        let EventKind::Check(check) = &context.event.kind else { return };
        let CheckResult::Redundant { direction, round_trip, nanoseconds } = check.result else {
            return;
        };
        let Some(row) = Violation::new(context, check).and_then(|violation| violation.row) else {
            return;
        };
        // The end of a region is counted at the directive whose clause asked for the copy.
        let is_last = context.process().and_then(|process| {
            process.devices.get(&check.device)?.table.last_retired(row.host, 0)
        });
        let site = is_last
            .filter(|old| old.by_region && *old.mapping == *row)
            .map_or(check.directive, |_| row.made.site);
        let key = (context.event.process, site);
        if self.places.len() == MAX_PLACES && !self.places.contains_key(&key) {
            return;
        }
        let transfers = self.places.entry(key).or_default();
        let name = |var| context.catalog.name(var);
        let index = transfers.iter().position(|transfer| {
            transfer.direction == direction && name(transfer.var) == name(row.var)
        });
        let index = index.unwrap_or_else(|| {
            let first = Moment { site, ..context.now() };
            transfers.push(WastedTransfers {
                first,
                var: row.var,
                host: row.host,
                direction,
                round_trip,
                count: 0,
                bytes: 0,
                nanoseconds: 0,
            });
            transfers.len() - 1
        });
        let transfer = &mut transfers[index];
        transfer.count += 1;
        transfer.bytes = transfer.bytes.saturating_add(check.bytes);
        transfer.nanoseconds = transfer.nanoseconds.saturating_add(nanoseconds);
    }

    /// One loop wastes at many places, so the places of one variable become one finding.
    fn conclude(&self, model: &Model, catalog: &Catalog, found: &mut Findings) {
        let mut findings: Vec<Finding> = self
            .places
            .iter()
            .filter_map(|(&(process, _), transfers)| explain(process, transfers, model, catalog))
            .collect();
        findings.sort_by_key(|finding| (finding.severity, finding.event));
        let mut merged: Vec<Finding> = Vec::new();
        for finding in findings {
            let same = |old: &&mut Finding| {
                old.process == finding.process
                    && (old.variable == finding.variable || old.host == finding.host)
            };
            match merged.iter_mut().find(same) {
                Some(old) if old.related.len() < MAX_LISTED => old.relate(
                    Moment { event: finding.event, site: finding.site },
                    format!("and here: {}", finding.label),
                ),
                Some(_) => {}
                None => merged.push(finding),
            }
        }
        merged.into_iter().for_each(|finding| found.add(finding, catalog));
    }
}

fn explain(
    process: ProcessId,
    transfers: &[WastedTransfers],
    model: &Model,
    catalog: &Catalog,
) -> Option<Finding> {
    let worst = transfers.iter().max_by_key(|transfer| {
        (transfer.direction == Direction::Upload && transfer.count > 1, transfer.bytes)
    })?;
    let total =
        |part: fn(&WastedTransfers) -> u64| transfers.iter().map(part).fold(0, u64::saturating_add);
    let (bytes, repeats) =
        (total(|transfer| transfer.bytes), transfers.iter().map(|transfer| transfer.count).max()?);
    // Any copy back of an array that kernels only read would be a note otherwise.
    if repeats < 2 {
        return None;
    }
    let severity = if repeats >= MIN_REPEATS && bytes >= MIN_BYTES {
        Severity::Warning
    } else {
        Severity::Note
    };
    let describe = |transfer: &WastedTransfers| {
        let how = match (transfer.direction, transfer.round_trip) {
            (Direction::Upload, true) => "went to the host and came back unchanged",
            (Direction::Upload, false) => "was uploaded again unchanged",
            (Direction::Download, _) => "was copied back unchanged",
        };
        format!(
            "{} {how} ({})",
            wording::subject(catalog.name(transfer.var), Some(transfer.host)),
            text::counted(transfer.count, "time")
        )
    };
    let mut finding =
        Finding::new(Kind::RedundantTransfer, severity, process, worst.first, describe(worst));
    (finding.variable, finding.host, finding.count) =
        (catalog.name(worst.var).map(str::to_owned), Some(worst.host), repeats);
    finding.label = format!(
        "{} and {} could be saved",
        text::bytes(bytes),
        text::duration(total(|transfer| transfer.nanoseconds))
    );
    finding.notes = transfers
        .iter()
        .filter(|transfer| !std::ptr::eq(*transfer, worst))
        .take(MAX_LISTED)
        .map(describe)
        .collect();
    let wording = Wording::at(worst.first.site, model.processes.get(&process)?.dialect, catalog);
    let what = catalog.variable(worst.var).map_or("...".to_owned(), |variable| {
        wording::clause_argument(variable, worst.bytes / worst.count)
    });
    finding.fix = Some(if worst.direction == Direction::Download {
        format!(
            "the host has these values already; drop the copy back, or use {}",
            wording.pick(format!("`copyin({what})`"), format!("`map(to: {what})`"))
        )
    } else {
        let region = wording
            .directive(&format!("data copy({what})"), &format!("target data map(tofrom: {what})"));
        format!(
            "keep it on the device, with {region} around the loop, and update it only when the host has changed it"
        )
    });
    Some(finding)
}
