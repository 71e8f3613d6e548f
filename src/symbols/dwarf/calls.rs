//! What optimising compilers record about calls: the arguments' values, and which are jumps.

use super::{Die, Reader};
use crate::symbols::module::Module;
use gimli::constants as dw;

fn is_call(die: &Die) -> bool {
    matches!(die.tag, dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site)
}

fn return_address(call: Die) -> Option<u64> {
    call.address(dw::DW_AT_call_return_pc).or_else(|| call.address(dw::DW_AT_low_pc))
}

/// The symbol that a call goes to, unless it goes through a pointer.
pub(super) fn callee(call: Die) -> Option<&'static str> {
    symbol(call.target(dw::DW_AT_call_origin).or_else(|| call.target(dw::DW_AT_abstract_origin))?)
}

pub(super) fn symbol(function: Die) -> Option<&'static str> {
    function.text(dw::DW_AT_linkage_name).or_else(|| function.name())
}

/// The call whose instruction ends at `pc`.
pub(super) fn call_at(module: &'static Module, pc: u64) -> Option<Die> {
    let scopes = module.debug()?.scopes(pc);
    let function = scopes.iter().position(|scope| scope.tag == dw::DW_TAG_subprogram)?;
    let mut calls = scopes[..=function].iter().flat_map(|scope| scope.children()).filter(is_call);
    calls.find(|&call| return_address(call) == Some(pc + 1))
}

/// How to work out, in the caller's frame, what a call passed in a register.
pub(super) fn argument(
    call: Die,
    register: gimli::Register,
) -> Option<(Die, gimli::Expression<Reader>)> {
    call.children().into_iter().find_map(|parameter| {
        let location = parameter.own(dw::DW_AT_location)?.exprloc_value()?;
        (only_register(location, call.unit.raw.encoding())? == register).then_some(())?;
        let value = parameter.own(dw::DW_AT_call_value);
        let value = value.or_else(|| parameter.own(dw::DW_AT_GNU_call_site_value))?;
        Some((parameter, value.exprloc_value()?))
    })
}

pub(super) fn only_register(
    expression: gimli::Expression<Reader>,
    encoding: gimli::Encoding,
) -> Option<gimli::Register> {
    match expression.operations(encoding).next().ok()?? {
        gimli::Operation::Register { register } => Some(register),
        _ => None,
    }
}

/// A function that ends by jumping to another leaves no frame, so the return address is that of
/// its own caller. Given that `pc`, this finds the jump, if just one goes to a `wanted` symbol.
pub(in crate::symbols) fn tail_call(
    module: &'static Module,
    pc: u64,
    wanted: impl Fn(&str) -> bool,
) -> Option<u64> {
    let called = callee(call_at(module, pc)?).filter(|name| !wanted(name))?;
    let scopes = module.debug()?.scopes(module.symbol_named(called)?.address);
    let mut open = vec![scopes.into_iter().find(|scope| scope.tag == dw::DW_TAG_subprogram)?];
    let mut jumps = Vec::new();
    while let Some(die) = open.pop() {
        if !is_call(&die) {
            open.extend(die.children().into_iter().filter(|die| die.tag != dw::DW_TAG_subprogram));
        } else if (die.has(dw::DW_AT_call_tail_call) || die.has(dw::DW_AT_GNU_tail_call))
            && callee(die).is_some_and(&wanted)
        {
            jumps.push(
                die.address(dw::DW_AT_call_pc).or_else(|| return_address(die)?.checked_sub(1)),
            );
        }
    }
    if let [jump] = jumps[..] { jump } else { None }
}
