//! The functions and blocks of a unit, and which of them enclose an address.

use super::{DebugInfo, Die, Unit};
use gimli::constants as dw;

pub(super) struct Scope {
    offset: gimli::UnitOffset,
    parent: Option<usize>,
    ranges: Vec<gimli::Range>,
}

fn is_scope(tag: gimli::DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_compile_unit
            | dw::DW_TAG_module
            | dw::DW_TAG_namespace
            | dw::DW_TAG_subprogram
            | dw::DW_TAG_inlined_subroutine
            | dw::DW_TAG_lexical_block
    )
}

/// Every scope, each before those within it. A damaged unit gives those before the damage.
fn index(unit: &Unit) -> Vec<Scope> {
    let (mut scopes, mut open) = (Vec::new(), Vec::<(isize, usize)>::new());
    let mut cursor = unit.raw.entries();
    while let Ok(Some(entry)) = cursor.next_dfs() {
        open.truncate(open.partition_point(|&(depth, _)| depth < entry.depth()));
        if !is_scope(entry.tag()) {
            continue;
        }
        let mut found = unit.dwarf.die_ranges(&unit.raw, entry).ok();
        let ranges = std::iter::from_fn(|| found.as_mut()?.next().ok()?);
        // The linker leaves the functions that it discards at address 0.
        let ranges = ranges.filter(|range| range.begin != 0).collect();
        let parent = open.last().map(|&(_, index)| index);
        open.push((entry.depth(), scopes.len()));
        scopes.push(Scope { offset: entry.offset(), parent, ranges });
    }
    scopes
}

pub(super) fn around(debug: &'static DebugInfo, unit: &'static Unit, pc: u64) -> Vec<Die> {
    let scopes = unit.scopes.get_or_init(|| index(unit));
    let holds = |scope: &&Scope| scope.ranges.iter().any(|r| (r.begin..r.end).contains(&pc));
    let innermost = scopes.iter().rfind(holds).or(scopes.first());
    let chain = std::iter::successors(innermost, |scope| Some(&scopes[scope.parent?]));
    chain.filter_map(|scope| Die::at(debug, unit, scope.offset)).collect()
}
