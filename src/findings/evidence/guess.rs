//! Whether a kernel on a GPU read the stale data that it was given. Its source may tell.

use super::Violation;
use crate::catalog::{Encoding, Member};
use crate::event::Certainty;
use crate::symbols::KernelText;

/// For data that the host has written.
pub fn certainty_from_source(violation: &Violation, certainty: Certainty) -> Certainty {
    if certainty == Certainty::Seen {
        return certainty;
    }
    let kernel = KernelText::of(violation.check.directive, violation.catalog);
    if violation.name().is_some_and(|name| kernel.reduces(name)) {
        Certainty::Likely
    } else if may_be_unused(&kernel, violation) {
        Certainty::Possible
    } else {
        certainty
    }
}

/// Lowers a guess where the kernel may have done without the data.
pub fn lower_if_unused(violation: &Violation, certainty: Certainty) -> Certainty {
    let kernel = || KernelText::of(violation.check.directive, violation.catalog);
    if certainty == Certainty::Likely && may_be_unused(&kernel(), violation) {
        Certainty::Possible
    } else {
        certainty
    }
}

fn may_be_unused(kernel: &KernelText, violation: &Violation) -> bool {
    violation.name().is_some_and(|name| is_unused_by(kernel, name))
        || may_use_another_part(kernel, violation)
}

/// A kernel may know a variable by another name, but not a member that is mapped on its own.
fn is_unused_by(kernel: &KernelText, name: &str) -> bool {
    kernel.only_overwrites(name) || name.contains(['.', '%', '>']) && !kernel.mentions(name)
}

fn may_use_another_part(kernel: &KernelText, violation: &Violation) -> bool {
    let element = violation.variable().and_then(|variable| variable.element.as_ref());
    let member = element.filter(|it| it.encoding == Encoding::Record).and(violation.member());
    let is_named_number =
        |it: &Member| it.encoding != Encoding::Record && kernel.mentions(&it.name);
    member.is_some_and(|it| !kernel.mentions(&it))
        || violation.has_good_numbers(violation.check.bytes)
            && !violation.members().any(is_named_number)
}
