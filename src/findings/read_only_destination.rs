//! `read-only-destination`: a copy back into a constant.

use super::evidence::Violation;
use super::{Context, Detector, Finding, Findings, Kind};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadOnlyDestinations;

impl Detector for ReadOnlyDestinations {
    #[inline]
    fn observe(&mut self, context: &Context, found: &mut Findings) {
        if let Some(violation) = Violation::named(context, "download into read-only memory") {
            found.add(explain(&violation), context.catalog);
        }
    }
}

fn explain(violation: &Violation) -> Finding {
    let message = format!("{} is copied back into read-only memory", violation.subject());
    let mut finding =
        violation.finding(Kind::ReadOnlyDestination, message, "it is a constant here".to_owned());
    violation.cite_mapping(&mut finding, "this clause copies it back");
    let made = violation.row.map_or(finding.site, |row| row.made.site);
    violation.cite(&mut finding, violation.catalog.site(made).caller, "this call passed it");
    finding.fix = Some(format!(
        "use {} at {}",
        violation.clause("copyin", "to"),
        violation.place(made, "its directive")
    ));
    finding
}
