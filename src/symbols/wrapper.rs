//! Looks through a function that only passes its argument on to a routine such as `acc_copyin`.
//! What a person wants to know then is the caller's variable and line.

use super::request::{Text, is_routine};
use super::source::Sources;
use super::stack::Activation;
use super::text::{self, Call, Step, Written};
use crate::catalog::Language;
use gimli::constants as dw;

const HEADERS: [&str; 5] = [".h", ".hh", ".hpp", ".hxx", ".cuh"];

/// How many of the innermost activations are wrappers. `text` becomes that of the outermost's call.
pub(super) fn skip(activations: &[Activation], text: &mut Text, sources: &Sources) -> usize {
    let mut callee = "";
    for (depth, pair) in activations.windows(2).enumerate() {
        let [own, caller] = pair else { break };
        let (Some(file), Some(_)) = (&own.place.site.file, caller.place.site.line) else {
            return depth;
        };
        let is_wrapper = match sources.get(file) {
            Some(source) => {
                let outer = call_of(own, caller, callee, text, &source.lines, sources);
                outer.map(|outer| *text = outer).is_some()
            }
            // With no text to read, a function in a header is taken for one.
            None => HEADERS.iter().any(|extension| file.ends_with(extension)),
        };
        if !is_wrapper || !caller.place.is_users {
            return depth;
        }
        callee = name(own).unwrap_or_default();
    }
    activations.len().saturating_sub(1)
}

/// Without template arguments.
fn name(activation: &Activation) -> Option<&'static str> {
    activation.function()?.name()?.split('<').next()
}

/// The text of the call to `own`, if all that `own` maps is one parameter.
fn call_of(
    own: &Activation,
    caller: &Activation,
    callee: &str,
    text: &Text,
    lines: &[String],
    sources: &Sources,
) -> Option<Text> {
    let [Written { designator: Some(subject), clause, .. }] = &text.written[..] else {
        return None;
    };
    let is_whole = !subject.steps.iter().any(|step| matches!(step, Step::Member(_)));
    let function = own.function().filter(|_| is_whole && caller.place.is_users)?;
    let declared = function.lineage().last()?.children().into_iter();
    let mut parameters = declared
        .filter(|die| die.tag == dw::DW_TAG_formal_parameter && !die.has(dw::DW_AT_artificial));
    let position = parameters.position(|die| die.name() == Some(&subject.base))?;

    let is_fortran = |it: &Activation| it.place.site.language == Some(Language::Fortran);
    let first = function.number(dw::DW_AT_decl_line)? as u32;
    let end = text::function_end(lines, own.place.site.line?, is_fortran(own));
    let maps = |name: &str| {
        name == callee || is_routine(name) && !name.contains("wait") && !name.contains("_get_")
    };
    let mentions_it = |call: &Call| {
        (0..call.arguments.len())
            .any(|at| call.pointee(at).is_some_and(|it| it.base == subject.base))
    };
    let is_plain = |line: u32| {
        let code = lines.get(line as usize - 1).map_or(String::new(), |code| code.to_lowercase());
        !["$acc", "pragma acc", "omp target"].iter().any(|directive| code.contains(directive))
            && text::calls_at(lines, line, is_fortran(own), maps).iter().all(mentions_it)
    };
    (first.max(1)..end).all(is_plain).then_some(())?;

    let (site, wrapper) = (&caller.place.site, name(own)?);
    let source = sources.get(site.file.as_deref()?)?;
    let calls = text::calls_at(&source.lines, site.line?, is_fortran(caller), |it| it == wrapper);
    let written = |call: &Call| Written {
        designator: call.pointee(position),
        clause: *clause,
        in_order: false,
    };
    let lines = if let [only] = &calls[..] { Some(only.lines) } else { None };
    Some(Text { written: calls.iter().map(written).collect(), lines, ..Text::default() })
}
