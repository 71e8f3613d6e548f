//! `skipped-copy`: stale data was used, and a copy clause would have prevented it but for the counts.

use super::evidence::Violation;
use super::{Finding, Kind};
use crate::event::Direction;
use crate::model::{Counter, Entry};

const MAX_ENTRIES: usize = 8;

/// Recasts a finding of stale data, where a skipped copy is behind it.
pub fn blame(violation: &Violation, direction: Direction, stale: Finding) -> Finding {
    let Some((row, skipped)) =
        violation.row.and_then(|row| Some((row, row.coherence.skipped(direction)?)))
    else {
        return stale;
    };
    let (what, clause) = (violation.subject(), violation.place(skipped.site, "a copy clause"));
    let (why, who) = match direction {
        Direction::Upload => ("it was already present", "a kernel"),
        Direction::Download => ("it was still in use", "the host"),
    };
    let message =
        format!("{clause} did not copy {what}, because {why}, and {who} used the old values");
    let mut finding =
        Finding { kind: Kind::SkippedCopy, message, related: Vec::new(), ..stale.clone() };
    violation.cite_moment(&mut finding, skipped, "this only changed the count");
    let is_open = |entry: &&Entry| entry.change.raises && entry.unmatched > 0;
    let dynamic = |entry: &&Entry| entry.change.counter == Counter::Dynamic;
    // Where a routine enters without leaving, the model pairs the exit with that enter. Both are suspects.
    let entries = row.ledger.entries();
    for entry in entries
        .iter()
        .filter(|entry| is_open(entry) || entry.change.raises && dynamic(entry))
        .take(3)
    {
        violation.cite_moment(
            &mut finding,
            entry.at,
            if is_open(&entry) { "this +1 was still held" } else { "+1 here" },
        );
    }
    for related in stale.related {
        violation.cite_moment(
            &mut finding,
            crate::model::Moment { event: related.event.unwrap_or(0), site: related.site },
            related.label,
        );
    }
    finding.notes.extend(entries.iter().take(MAX_ENTRIES).map(|entry| describe(violation, entry)));
    let enters = entries
        .iter()
        .filter(|entry| entry.change.raises && !entry.change.construct.is_region())
        .count();
    if direction == Direction::Download && enters > 1 {
        let exit = violation.wording().exit(&violation.argument());
        finding.fix = Some(format!(
            "give every enter its own {exit}, or add {} before {clause}",
            violation.update(direction)
        ));
    } else if direction == Direction::Upload {
        let always = violation
            .wording()
            .pick(String::new(), format!(", or use `map(always, to: {})`", violation.argument()));
        finding.fix = Some(format!("add {} before {clause}{always}", violation.update(direction)));
    }
    finding
}

fn describe(violation: &Violation, entry: &Entry) -> String {
    let (change, dialect) = (entry.change, violation.process.dialect);
    let sign = if change.raises { "+1" } else { "-1" };
    let counter = if change.counter == Counter::Dynamic { "dynamic" } else { "structured" };
    let times = if entry.times > 1 { format!(" ({} times)", entry.times) } else { String::new() };
    let open = if entry.unmatched > 0 { "  <- unmatched" } else { "" };
    let place = violation.catalog.site(entry.at.site).label();
    format!(
        "{sign} {counter} at {place}, {} {}{times}{open}",
        change.construct.label(dialect),
        change.clause.label(dialect)
    )
}
