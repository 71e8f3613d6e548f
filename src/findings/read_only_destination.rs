//! `read-only-destination`: a copy back into a constant.

use super::checked::Sighting;
use super::{Finding, Kind};

pub fn explain(sighting: &Sighting) -> Finding {
    let message = format!("{} is copied back into read-only memory", sighting.subject());
    let mut finding =
        sighting.finding(Kind::ReadOnlyDestination, message, "it is a constant here".to_owned());
    sighting.cite_mapping(&mut finding, "this clause copies it back");
    let made = sighting.row.map_or(finding.site, |row| row.made.site);
    sighting.cite(&mut finding, sighting.catalog.site(made).caller, "this call passed it");
    finding.fix = Some(format!(
        "use {} at {}",
        sighting.clause("copyin", "to"),
        sighting.place(made, "its directive")
    ));
    finding
}
