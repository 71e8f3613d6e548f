//! What `compare` has found: `diverges`, and the proof of a missing copy or wait.
//!
//! A cause that the checks have reported too only makes their finding `proven`.

use super::{Detector, Finding, Findings, Kind, Severity, wording};
use crate::catalog::Catalog;
use crate::event::{Culprit, CulpritKind, Verdict};
use crate::model::{Model, Moment};
use serde::{Deserialize, Serialize};

/// The findings of the checks that a supplied copy can prove.
pub const MISSING_COPIES: [Kind; 5] = [
    Kind::StaleHost,
    Kind::StaleDevice,
    Kind::SkippedCopy,
    Kind::UninitializedDevice,
    Kind::HostFreedWhileMapped,
];

/// Those that the runtime's refusal of absent data leads to.
pub const REFUSALS: [Kind; 2] = [Kind::NotPresent, Kind::PartiallyPresent];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Compared;

impl Detector for Compared {
    fn conclude(&self, model: &Model, catalog: &Catalog, found: &mut Findings) {
        let Some(comparison) = &model.comparison else { return };
        for cause in &comparison.causes {
            match found.list.iter_mut().find(|finding| proves(cause, finding)) {
                Some(finding) => {
                    (finding.proven, finding.severity) = (true, Severity::Error);
                    finding.notes.extend(cause.notes.iter().cloned());
                }
                None => found.list.push(explain(cause, catalog, model.run.checks)),
            }
        }
        let first_nan = found.list.iter_mut().find(|finding| finding.kind == Kind::FirstNan);
        if let Some(finding) = first_nan
            && comparison.verdict == Verdict::Different
            && !comparison.other_has_nan
        {
            finding.severity = Severity::Warning;
            finding.notes.push("with one memory, no array holds NaN or Inf".to_owned());
        }
    }
}

fn proves(cause: &Culprit, finding: &Finding) -> bool {
    let is_of_kind = match cause.kind {
        CulpritKind::MissingWait => finding.kind == Kind::AsyncHazard,
        CulpritKind::Absent => REFUSALS.contains(&finding.kind),
        CulpritKind::TooShort => finding.kind == Kind::OutOfBounds,
        _ => MISSING_COPIES.contains(&finding.kind),
    };
    let is_of_data = match cause.name.as_deref() {
        None if cause.host.is_empty() => true,
        Some(name) if finding.variable.as_deref() == Some(name) => true,
        _ => {
            finding.process == cause.process
                && finding.host.is_some_and(|it| cause.host.contains(&it))
        }
    };
    cause.proven && finding.is_alarm() && !finding.proven && is_of_kind && is_of_data
}

fn explain(cause: &Culprit, catalog: &Catalog, had_checks: bool) -> Finding {
    let (name, host) =
        (cause.name.as_deref(), (!cause.host.is_empty()).then_some(cause.host.start));
    let what = wording::subject(name, host);
    let place = |site, or: &str| wording::place(site, cause.site, catalog).unwrap_or(or.to_owned());
    let try_checks = |what: &str| (!had_checks).then(|| format!("`accscope run --check` {what}"));
    let (kind, message, label, fix) = match cause.kind {
        CulpritKind::StaleDevice | CulpritKind::NeverUploaded | CulpritKind::StaleHost
            if cause.is_ambiguous =>
        {
            (
                if cause.kind == CulpritKind::StaleHost {
                    Kind::StaleHost
                } else {
                    Kind::StaleDevice
                },
                format!(
                    "the results depend on a copy of {what} that is missing, in one direction or the other"
                ),
                "",
                Some(
                    "`accscope run --check` says which side uses old values, and where".to_owned(),
                ),
            )
        }
        CulpritKind::StaleDevice => (
            Kind::StaleDevice,
            format!("the results depend on {what}, which is newer on the host"),
            "given the device's old values",
            Some(format!(
                "update {what} on the device after the host changes it, before {}",
                place(cause.site, "the kernel")
            )),
        ),
        CulpritKind::NeverUploaded => (
            Kind::UninitializedDevice,
            format!("the results depend on the host's values of {what}, which were never uploaded"),
            "the device's copy lacks them",
            Some(format!(
                "copy {what} in at {}, where it is mapped",
                place(cause.mapped_at, "the directive")
            )),
        ),
        CulpritKind::StaleHost => (
            Kind::StaleHost,
            format!("the host went on without a kernel's result in {what}"),
            "writes it on the device",
            Some(format!(
                "copy {what} back after {}, before the host uses it",
                place(cause.site, "the kernel")
            )),
        ),
        CulpritKind::MissingWait if host.is_none() => (
            Kind::AsyncHazard,
            "the results depend on when queued work is done".to_owned(),
            "",
            try_checks("looks for the access that does not wait"),
        ),
        CulpritKind::MissingWait => (
            Kind::AsyncHazard,
            format!("the results depend on when queued work on {what} is done"),
            "nothing waits for this in time",
            None,
        ),
        CulpritKind::Absent => (
            Kind::NotPresent,
            "the program uses data that is not on the device".to_owned(),
            "",
            None,
        ),
        CulpritKind::TooShort => (
            Kind::OutOfBounds,
            format!("the results depend on a part of {what} that its section leaves out"),
            "maps too little of it",
            Some("widen the section to all that the kernels reach".to_owned()),
        ),
        CulpritKind::Diverges if host.is_some() => (
            Kind::Diverges,
            format!(
                "a kernel's result in {what} differs from the host's, and no stale input explains it"
            ),
            "the runs first differ here",
            None,
        ),
        CulpritKind::Diverges => (
            Kind::Diverges,
            "the results differ, and no missing copy or wait was shown to be the cause".to_owned(),
            "",
            try_checks("also looks for bad pointers and overruns"),
        ),
    };
    let at = Moment { event: cause.event, site: cause.site };
    let mut finding = Finding::new(kind, Severity::Error, cause.process, at, message);
    (finding.variable, finding.host) = (name.map(str::to_owned), host);
    (finding.label, finding.fix, finding.proven) = (label.to_owned(), fix, cause.proven);
    finding.notes.clone_from(&cause.notes);
    if !catalog.same_place(cause.mapped_at, cause.site) {
        finding.relate(Moment { event: 0, site: cause.mapped_at }, "mapped here");
    }
    finding
}
