//! `unattached-pointer`: a kernel followed a member that holds a host or outdated address.

use super::checked::Sighting;
use super::{Finding, Kind};
use crate::catalog::{Encoding, Language, Role, Variable};

/// `None` where the pointer is no member, but was itself passed to the kernel.
pub fn explain(sighting: &Sighting, target: u64, dangling: bool) -> Option<Finding> {
    let row = sighting.row.filter(|row| !row.descriptor)?;
    let member = match sighting.variable() {
        Some(variable) => Some(member(variable, sighting.offset(), row.bytes)?),
        None if row.bytes > 8 => None,
        None => return None,
    };
    let what = member.as_ref().map_or(
        format!("the pointer at byte {} of {}", sighting.offset(), sighting.subject()),
        |name| format!("`{name}`"),
    );
    let holds = if dangling {
        "the address of a device copy that has been deleted"
    } else {
        "a host address"
    };
    let message = format!("a kernel followed {what}, which holds {holds} on the device");
    let mut finding =
        sighting.finding(Kind::UnattachedPointer, message, "follows the pointer".to_owned());
    sighting.cite_kernel(&mut finding);
    sighting.cite_mapping(
        &mut finding,
        "its parent was mapped here, with the pointer as the host had it",
    );
    let table = &sighting.process.devices.get(&sighting.check.device)?.table;
    let (name, wording) = (member.clone().unwrap_or("...".to_owned()), sighting.wording());
    let kernel = sighting.place(sighting.check.directive, "the kernel");
    let section = wording.pointee(&name);
    if let Some(old) = table.last_retired(target, 0).filter(|_| dangling) {
        sighting.cite_moment(
            &mut finding,
            old.removed,
            "what it was attached to was unmapped here",
        );
    }
    let directive = match table.find(target, 0) {
        Some(data) => {
            sighting.cite_moment(
                &mut finding,
                data.made,
                "its data was mapped here, but not attached",
            );
            wording.directive(
                &format!("enter data attach({name})"),
                &format!("target enter data map(alloc: {section})"),
            )
        }
        None => wording.enter(&section),
    };
    finding.fix = Some(format!("add {directive} before {kernel}, once the parent is mapped"));
    finding.variable = member.or(finding.variable);
    Some(finding)
}

/// The program is right by the specification, and the runtime is not.
pub fn moved(sighting: &Sighting) -> Finding {
    let variable = sighting.variable().zip(sighting.row);
    let member =
        variable.and_then(|(variable, row)| member(variable, sighting.offset(), row.bytes));
    let what = member.as_ref().map_or("a member".to_owned(), |name| format!("`{name}`"));
    let message = format!("a kernel followed {what}, whose device pointer an update has moved");
    let mut finding =
        sighting.finding(Kind::UnattachedPointer, message, "follows the pointer".to_owned());
    sighting.cite(&mut finding, sighting.check.cause, "libgomp moved the pointer here");
    sighting.cite_kernel(&mut finding);
    finding.notes.push(
        "this is a fault in GCC's runtime: along with a member's data, it uploads a wrong address"
            .to_owned(),
    );
    let alias = match sighting.wording().language {
        Some(Language::Fortran) => "a dummy argument",
        _ => "a plain pointer",
    };
    finding.fix = Some(format!(
        "at {}, name the data through {alias}, or call `acc_update_device`",
        sighting.place(sighting.check.cause, "the update")
    ));
    finding.variable = member.or(finding.variable);
    finding
}

/// The member or the element at an offset, for a record or an array of pointers.
fn member(variable: &Variable, offset: i64, bytes: u64) -> Option<String> {
    let element = variable.element.as_ref().filter(|_| variable.role == Role::Data);
    let Some(element) =
        element.filter(|element| element.encoding == Encoding::Record && element.bytes > 0)
    else {
        return (bytes > 8).then(|| variable.element_at(offset));
    };
    let within =
        variable.offset.unwrap_or(0).wrapping_add(offset).rem_euclid(element.bytes as i64) as u64;
    let member = element.members.iter().find(|member| {
        (member.offset..member.offset.saturating_add(member.bytes)).contains(&within)
    });
    let separator = if variable.language == Some(Language::Fortran) { "%" } else { "." };
    let parent = variable.element_at(offset);
    Some(match (member, parent.strip_suffix("[0]").filter(|_| bytes == element.bytes)) {
        (Some(member), Some(pointer)) => format!("{pointer}->{}", member.name),
        (Some(member), None) => format!("{parent}{separator}{}", member.name),
        (None, _) => parent,
    })
}
