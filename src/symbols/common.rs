//! The members of Fortran's common blocks. gfortran gives them no location in a file with a kernel,
//! so they are laid out here as it does.

use super::dwarf::{Die, Form, Type};
use super::module::Loaded;
use crate::catalog::Encoding;
use gimli::constants as dw;

/// The address of each member of the blocks that some scopes declare.
pub(super) fn members(scopes: &[Die], loaded: Loaded) -> Vec<(Die, u64)> {
    let declared = scopes.iter().flat_map(|scope| scope.lineage().take(2)).flat_map(Die::children);
    let blocks = declared.filter(|die| die.tag == dw::DW_TAG_common_block);
    blocks.filter_map(|block| lay_out(block, loaded)).flatten().collect()
}

/// `None` unless the members fill the block exactly, which an `equivalence` prevents.
fn lay_out(block: Die, loaded: Loaded) -> Option<Vec<(Die, u64)>> {
    let name = block.text(dw::DW_AT_linkage_name).or(block.name())?;
    let symbol = loaded.module.symbol_named(name)?;
    let (mut members, mut end, mut widest) = (Vec::new(), 0_u64, 1);
    for member in block.children() {
        let ty = member.ty()?;
        let alignment = alignment(ty)?;
        let offset = end.checked_next_multiple_of(alignment)?;
        members.push((member, symbol.address.wrapping_add(loaded.bias).wrapping_add(offset)));
        (end, widest) = (offset.checked_add(ty.bytes?)?, widest.max(alignment));
    }
    (end..=end.checked_next_multiple_of(widest)?).contains(&symbol.bytes).then_some(members)
}

fn alignment(ty: &Type) -> Option<u64> {
    match ty.form {
        Form::Array { element, described: false, .. } => alignment(element),
        Form::Scalar(Encoding::Character) => Some(1),
        Form::Scalar(Encoding::Complex) => Some(ty.bytes? / 2),
        Form::Scalar(_) => ty.bytes,
        _ => None,
    }
}
