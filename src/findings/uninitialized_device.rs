//! `uninitialized-device`: device memory that nothing had written was read, or copied back.

use super::checked::Sighting;
use super::{Finding, Kind, Severity};
use crate::model::{Direction, Freshness};
use crate::text;

pub fn read_by_kernel(sighting: &Sighting) -> Finding {
    let message =
        format!("a kernel read {}, which nothing has written on the device", sighting.subject());
    let mut finding = sighting.finding(
        Kind::UninitializedDevice,
        message,
        format!("{} was never written", sighting.element()),
    );
    sighting.cite_mapping(&mut finding, "mapped here, without its values");
    sighting.cite_kernel(&mut finding);
    finding.notes.extend(unwritten(sighting));
    let kernel = sighting.place(sighting.check.directive, "the kernel");
    finding.fix = Some(format!(
        "{}, or add {} before {kernel}",
        map_with_values(sighting),
        sighting.update(Direction::Upload)
    ));
    finding
}

pub fn read_by_host(sighting: &Sighting) -> Finding {
    let message = format!(
        "the host read {}, where never-written device memory had been copied back",
        sighting.subject()
    );
    let label = format!("{} holds whatever the device did", sighting.element());
    let mut finding = sighting.finding(Kind::UninitializedDevice, message, label);
    sighting.cite(&mut finding, sighting.check.cause, "copied back here, written or not");
    sighting.cite_mapping(&mut finding, "mapped here, without its values");
    finding.notes.extend(unwritten(sighting));
    finding.fix =
        Some(format!("{}, or copy back only what the kernels write", map_with_values(sighting)));
    finding
}

/// Harmless if the host never looks at those elements, as with padding and unused halos.
pub fn copied_back(sighting: &Sighting, total: u64, watched: bool) -> Finding {
    let message = format!(
        "{} of {} that nothing had written on the device replaced the host's values",
        text::bytes(total),
        sighting.subject()
    );
    let label = format!("from {}", sighting.elements(sighting.offset(), sighting.check.bytes));
    let mut finding = sighting.finding(Kind::UninitializedDevice, message, label);
    finding.severity = if watched { Severity::Note } else { Severity::Warning };
    sighting.cite_mapping(&mut finding, "mapped here, without its values");
    finding.fix = Some(format!("if the host needs those elements, {}", map_with_values(sighting)));
    finding
}

fn map_with_values(sighting: &Sighting) -> String {
    let first = sighting.row.and_then(|row| row.ledger.entries().first());
    let place = sighting
        .row
        .map_or("its directive".to_owned(), |row| sighting.place(row.made.site, "its directive"));
    let comes_back = first.is_some_and(|entry| entry.change.clause.copies_out());
    let clause = if comes_back {
        sighting.clause("copy", "tofrom")
    } else {
        sighting.clause("copyin", "to")
    };
    format!("use {clause} at {place}")
}

/// Which elements were never written.
fn unwritten(sighting: &Sighting) -> Option<String> {
    const SHOWN: usize = 3;
    let spans: Vec<_> = sighting
        .row?
        .coherence
        .spans()
        .iter()
        .filter(|span| span.state == Freshness::NeverWritten)
        .collect();
    let describe = |span: &&crate::model::Span| {
        sighting.elements(span.bytes.start as i64, span.bytes.end - span.bytes.start)
    };
    let listed: Vec<String> = spans.iter().take(SHOWN).map(describe).collect();
    let more = if spans.len() > SHOWN { ", and more" } else { "" };
    (!listed.is_empty()).then(|| format!("never written: {}{more}", listed.join(", ")))
}
