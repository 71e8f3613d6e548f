//! `stale-host`: the host used data that is newer on the device.

use super::checked::{Sighting, guess};
use super::{Finding, Kind, Severity, skipped_copy};
use crate::catalog::SiteId;
use crate::event::Certainty;
use crate::model::Direction;

pub fn read(sighting: &Sighting) -> Finding {
    let (what, here) =
        (sighting.subject(), sighting.place(sighting.context.event.site, "the read"));
    let message = format!("the host read {what}, which is newer on the device");
    let label = format!("reads the old value of {}", sighting.element());
    let mut finding = sighting.finding(Kind::StaleHost, message, label);
    sighting.cite(&mut finding, sighting.check.cause, "this kernel wrote it on the device");
    finding.fix = Some(format!("add {} before {here}", sighting.update(Direction::Download)));
    if let Some(retired) = sighting.retired {
        // A program may keep its own copy on purpose, and let kernels use theirs as scratch.
        finding.severity = Severity::Warning;
        finding.message =
            format!("the host read {what}, but a kernel's result was never copied back");
        sighting.cite_moment(&mut finding, retired.removed, "the device's copy was dropped here");
        let (acc, omp) = if retired.by_region { ("copy", "tofrom") } else { ("copyout", "from") };
        let site = if retired.by_region { retired.mapping.made.site } else { retired.removed.site };
        finding.fix = Some(format!(
            "use {} at {}",
            sighting.clause(acc, omp),
            sighting.place(site, "its directive")
        ));
    }
    sighting.cite_mapping(&mut finding, "mapped here");
    skipped_copy::blame(sighting, Direction::Download, finding)
}

/// The host's old values went back to the device, and a kernel read them.
pub fn uploaded(sighting: &Sighting, upload: SiteId, certainty: Certainty) -> Finding {
    let certainty = guess::lower_if_unused(sighting, certainty);
    let message = format!(
        "a kernel {} {} after the host's old values had replaced an earlier kernel's result",
        certainty.verb(),
        sighting.subject()
    );
    let label = format!("{} is back to its old value", sighting.element());
    let mut finding = sighting.finding(Kind::StaleHost, message, label);
    finding.severity = certainty.severity(Severity::Warning);
    sighting.cite(
        &mut finding,
        sighting.check.cause,
        "this kernel's result never reached the host",
    );
    sighting.cite(&mut finding, upload, "this uploaded the host's old values");
    sighting.cite_kernel(&mut finding);
    let upload = sighting.place(upload, "the upload");
    finding.fix = Some(format!(
        "copy the result back before {upload}, with {} or {}",
        sighting.clause("copy", "tofrom"),
        sighting.update(Direction::Download)
    ));
    finding
}
