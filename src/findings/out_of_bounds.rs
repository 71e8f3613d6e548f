//! `out-of-bounds`: a kernel ran off a mapping, or a section off its allocation.

use super::checked::Sighting;
use super::{Finding, Kind};
use crate::text;

pub fn overrun(sighting: &Sighting, wrote: bool) -> Finding {
    let (offset, bytes) = (sighting.offset(), sighting.check.bytes);
    let mapped = sighting.row.map_or(0, |row| row.bytes);
    let (distance, side) = match offset {
        ..0 => (offset.unsigned_abs(), "before the start"),
        _ => ((offset as u64).saturating_add(bytes).saturating_sub(mapped), "past the end"),
    };
    let verb = if wrote { "wrote" } else { "read" };
    let message = format!(
        "a kernel {verb} {} {side} of {} on the device",
        text::bytes(distance),
        sighting.subject()
    );
    let mut finding = sighting.finding(
        Kind::OutOfBounds,
        message,
        format!("reaches {}", sighting.elements(offset, bytes)),
    );
    sighting
        .cite_mapping(&mut finding, &format!("this maps only {}", sighting.elements(0, mapped)));
    sighting.cite_kernel(&mut finding);
    let place = sighting
        .row
        .map_or("its directive".to_owned(), |row| sighting.place(row.made.site, "its directive"));
    finding.fix = Some(format!(
        "widen the section at {place} to cover {}, or correct the loop's bounds",
        sighting.elements(offset, bytes)
    ));
    finding
}

pub fn past_allocation(sighting: &Sighting) -> Finding {
    let message = format!(
        "the section of {} runs {} past the end of its allocation",
        sighting.subject(),
        text::bytes(sighting.check.bytes)
    );
    let label = format!(
        "the allocation ends with {}",
        sighting.element_at(sighting.offset().wrapping_sub(1))
    );
    let mut finding = sighting.finding(Kind::OutOfBounds, message, label);
    sighting.cite(&mut finding, sighting.check.cause, "allocated here");
    let hint = "shorten the section; in C its second number is a count of elements, not of bytes, and not an end";
    finding.fix = Some(hint.to_owned());
    finding
}
