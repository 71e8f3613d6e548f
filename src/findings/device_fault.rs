//! `device-fault`: a kernel faulted, and no check saw why.

use super::evidence::Failure;
use super::{Finding, Kind};
use crate::catalog::SiteId;

pub fn explain(failure: &Failure) -> Finding {
    let message = format!("a kernel faulted on {}", failure.device());
    let mut finding = failure.finding(Kind::DeviceFault, message);
    finding.notes.extend(failure.quotation());
    let kernel = failure.recent.kernel.map(|kernel| kernel.at);
    match kernel {
        Some(kernel) if finding.site == SiteId::UNKNOWN || finding.site == kernel.site => {
            finding.site = kernel.site;
            finding.label = "the last kernel before the fault".to_owned();
        }
        _ => {
            finding.label = "the fault was noticed here".to_owned();
            finding.notes.push(
                "a fault is reported by the next call that waits for the device, so the kernel \
                 at fault may be an earlier one"
                    .to_owned(),
            );
            if let Some(kernel) = kernel {
                finding.relate(kernel, "the last kernel before it");
            }
        }
    }
    cite_empty_mappings(failure, &mut finding);
    finding.notes.extend(failure.history());
    let mut fix = "look for an index out of bounds, a section that is too short, or a pointer \
                   whose target is not mapped or not attached"
        .to_owned();
    if !failure.context.model.run.checks {
        fix += "; with a GCC or clang build, `accscope run --device virtual` names the variable";
    }
    Finding { fix: Some(fix), ..finding }
}

/// A pointer that is mapped with no length gives a kernel nothing to point to.
fn cite_empty_mappings(failure: &Failure, finding: &mut Finding) {
    let rows = failure.table().into_iter().flat_map(|table| table.rows());
    let empty: Vec<_> = rows.filter(|row| row.bytes == 0).take(4).collect();
    let name = |var| failure.catalog.name(var).map(|name| format!("`{name}`"));
    let names: Vec<_> = empty.iter().filter_map(|row| name(row.var)).collect();
    if !names.is_empty() {
        let names = names.join(", ");
        finding.relate(empty[0].made, format!("0 bytes of {names} were mapped here"));
        finding.notes.push(format!(
            "nothing of {names} is on the device: a pointer needs a section with its length, \
             such as `[0:n]`"
        ));
    }
}
