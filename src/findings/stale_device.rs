//! `stale-device`: a kernel read data that is newer on the host, or such data was copied back.

use super::checked::{Sighting, guess};
use super::{Finding, Kind, Severity, skipped_copy};
use crate::catalog::SiteId;
use crate::event::Certainty;
use crate::model::Direction;

pub fn explain(sighting: &Sighting, after: SiteId, certainty: Certainty) -> Finding {
    let (kernel, certainty) =
        (sighting.check.directive, guess::certainty_from_source(sighting, certainty));
    let message =
        format!("a kernel {} {}, which is newer on the host", certainty.verb(), sighting.subject());
    let label = format!("the device still has the old value of {}", sighting.element());
    let mut finding = sighting.finding(Kind::StaleDevice, message, label);
    finding.severity = certainty.severity(Severity::Error);
    if sighting.check.cause == SiteId::UNKNOWN {
        let (after, before) =
            (sighting.place(after, "an earlier directive"), sighting.place(kernel, "this one"));
        finding.notes.push(format!("the host's write was not seen; it came before {before}, and {after} ran just before that"));
    }
    sighting.cite(&mut finding, sighting.check.cause, "the host wrote it here");
    sighting.cite_kernel(&mut finding);
    match sighting.row.and_then(|row| row.coherence.last_moved(Direction::Upload)) {
        Some(upload) => sighting.cite_moment(&mut finding, upload, "last uploaded here"),
        None => sighting.cite_mapping(&mut finding, "on the device since here, and never uploaded"),
    }
    finding.fix = Some(format!(
        "add {} before {}",
        sighting.update(Direction::Upload),
        sighting.place(kernel, "the kernel")
    ));
    skipped_copy::blame(sighting, Direction::Upload, finding)
}

/// The device's old values went back to the host, and were used there or uploaded again.
pub fn copied_back(sighting: &Sighting, download: SiteId) -> Finding {
    let message = format!(
        "{} was read after the device's old values had replaced what the host wrote",
        sighting.subject()
    );
    let label = format!("{} is back to its old value", sighting.element());
    let mut finding = sighting.finding(Kind::StaleDevice, message, label);
    finding.severity = Severity::Warning;
    sighting.cite(&mut finding, sighting.check.cause, "this write never reached the device");
    sighting.cite(&mut finding, download, "this copied the device's old values back");
    finding.fix = Some(format!(
        "add {} after {}",
        sighting.update(Direction::Upload),
        sighting.place(sighting.check.cause, "the host's write")
    ));
    finding
}
