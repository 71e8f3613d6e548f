//! Evaluating DWARF expressions in one frame of a stopped thread.

use super::die::MAX_LINKS;
use super::{Die, Reader, calls};
use crate::arch::ARGUMENT_REGISTERS;
use crate::catalog::Language;
use crate::symbols::Stopped;
use crate::symbols::unwind::{self, Frame};
use accscope_wire::arch::Registers;
use gimli::constants as dw;
use gimli::{AttributeValue, EvaluationResult as Needs, Value};
use std::ops::Range;

type Expression = gimli::Expression<Reader>;

/// The frame of a kernel that has not been called. No process has memory there.
const FAKE_STACK: Range<u64> = 0xdead << 48..0xdeaf << 48;
/// An expression can jump backwards, so a damaged one may never end.
const MAX_OPERATIONS: u32 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::symbols) enum Location {
    Memory(u64),
    /// It has no address: it is in a register, or the compiler knows its value.
    Value(u64),
}

impl Location {
    pub fn address(self) -> Option<u64> {
        if let Self::Memory(address) = self { Some(address) } else { None }
    }

    /// An expression that computes a number leaves it where an address would be.
    fn number(self) -> u64 {
        let (Self::Memory(number) | Self::Value(number)) = self;
        number
    }
}

#[derive(Clone, Copy)]
pub(in crate::symbols) struct Machine<'a> {
    pub stopped: &'a Stopped<'a>,
    pub frame: Frame,
    callers: &'a [Frame],
    /// The function that the frame belongs to, not one inlined in it.
    pub function: Option<Die>,
    /// Whether registers are to be read as they were when the function was called.
    at_entry: bool,
    /// An address, and the value that reads from it give in place of the real one.
    imagined: Option<(u64, u64)>,
    depth: usize,
}

/// What an expression needs to know of where it was found.
#[derive(Clone, Copy)]
struct Context {
    encoding: gimli::Encoding,
    die: Option<Die>,
    object: Option<u64>,
    pushed: Option<u64>,
}

impl Context {
    fn of(die: Die) -> Self {
        Self { encoding: die.unit.raw.encoding(), die: Some(die), object: None, pushed: None }
    }
}

/// Each place where a variable is kept, with the code for which that holds.
fn locations(variable: Die, name: gimli::DwAt) -> Vec<(Range<u64>, Die, Expression)> {
    let Some((die, value)) = variable.find(name) else { return Vec::new() };
    if let Some(expression) = value.exprloc_value() {
        return vec![(0..u64::MAX, die, expression)];
    }
    let mut list = die.unit.dwarf.attr_locations(&die.unit.raw, value).ok().flatten();
    let entries = std::iter::from_fn(|| list.as_mut()?.next().ok()?);
    entries.map(|entry| (entry.range.begin..entry.range.end, die, entry.data)).collect()
}

fn location_at(variable: Die, name: gimli::DwAt, pc: u64) -> Option<(Die, Expression)> {
    let mut all = locations(variable, name).into_iter();
    all.find(|(range, ..)| range.contains(&pc)).map(|(_, die, expression)| (die, expression))
}

fn constant(value: &AttributeValue<Reader>) -> Option<u64> {
    value.udata_value().or_else(|| value.sdata_value().map(|value| value as u64))
}

impl<'a> Machine<'a> {
    pub fn new(stopped: &'a Stopped<'a>, frame: Frame, callers: &'a [Frame]) -> Self {
        Self { stopped, frame, callers, function: None, at_entry: false, imagined: None, depth: 0 }
    }

    /// Makes the frame's variables readable, which unwinding does not need.
    pub fn with_function(self) -> Self {
        let scopes = self.frame.loaded.module.debug().map(|debug| debug.scopes(self.frame.pc()));
        let mut scopes = scopes.into_iter().flatten();
        Self { function: scopes.find(|scope| scope.tag == dw::DW_TAG_subprogram), ..self }
    }

    /// Evaluates an expression of `.eh_frame`.
    pub fn unwind(
        &self,
        expression: Expression,
        encoding: gimli::Encoding,
        pushed: Option<u64>,
    ) -> Option<u64> {
        let context = Context { encoding, die: None, object: None, pushed };
        self.evaluate(expression, context).map(Location::number)
    }

    pub fn read(&self, location: Location, bytes: u64) -> Option<u64> {
        match (location, self.imagined) {
            (Location::Value(value), _) => Some(value),
            (Location::Memory(address), Some((at, value))) if address == at => Some(value),
            (Location::Memory(address), _) if FAKE_STACK.contains(&address) => None,
            (Location::Memory(address), _) => self.stopped.unsigned(address, bytes),
        }
    }

    /// The value of an integer of `bytes` bytes.
    pub fn read_signed(&self, location: Location, bytes: u64) -> Option<i64> {
        let unused = 64 - 8 * bytes.clamp(1, 8);
        Some((self.read(location, bytes)? << unused) as i64 >> unused)
    }

    pub fn locate(&self, variable: Die) -> Option<Location> {
        if let Some((_, value)) = variable.find(dw::DW_AT_const_value) {
            return constant(&value).map(Location::Value);
        }
        let found = location_at(variable, dw::DW_AT_location, self.frame.pc());
        let found = found.and_then(|(die, at)| self.evaluate(at, Context::of(die)));
        found.or_else(|| self.locate_as_passed(variable))
    }

    /// A Fortran dummy argument never moves, so where it was on entry is where it is.
    fn locate_as_passed(&self, variable: Die) -> Option<Location> {
        let is_dummy = variable.tag == dw::DW_TAG_formal_parameter;
        (is_dummy && variable.language() == Some(Language::Fortran)).then_some(())?;
        let (die, at) = location_at(variable, dw::DW_AT_location, self.function?.entry_pc()?)?;
        let location = Self { at_entry: true, ..*self }.evaluate(at, Context::of(die))?;
        location.address().map(Location::Memory)
    }

    /// Where a variable of a kernel would be if the kernel were called here with `record`, the
    /// block of addresses that is its one `parameter`.
    pub fn locate_in_kernel(&self, variable: Die, parameter: Die, record: u64) -> Option<Location> {
        locations(variable, dw::DW_AT_location).into_iter().find_map(|(range, die, at)| {
            let pc = range.start.max(self.frame.pc()).wrapping_add(self.frame.loaded.bias);
            let registers = Registers { pc, ..Registers::default() };
            let cfa = Some(FAKE_STACK.start.midpoint(FAKE_STACK.end));
            let frame = Frame { registers, cfa, ..self.frame };
            let mut kernel = Self { frame, imagined: Some((0, record)), ..*self };
            if let Some((die, kept)) = location_at(parameter, dw::DW_AT_location, frame.pc()) {
                if let Some(number) = calls::only_register(kept, die.unit.raw.encoding()) {
                    *kernel.frame.registers.general.get_mut(usize::from(number.0))? = record;
                    kernel.frame.registers.known = 1 << number.0;
                } else if let Some(Location::Memory(at)) = kernel.evaluate(kept, Context::of(die)) {
                    kernel.imagined = Some((at, record));
                }
            }
            let location = kernel.evaluate(at, Context::of(die))?;
            (!FAKE_STACK.contains(&location.number())).then_some(location)
        })
    }

    /// An attribute that may be a constant, a variable or an expression about `object`.
    pub fn dynamic(&self, die: Die, name: gimli::DwAt, object: Option<u64>) -> Option<i64> {
        let (die, value) = die.find(name)?;
        if let Some(expression) = value.exprloc_value() {
            let location = self.evaluate(expression, Context { object, ..Context::of(die) })?;
            return Some(location.number() as i64);
        }
        match die.follow(value) {
            Some(variable) => self.read_signed(self.locate(variable)?, variable.ty()?.bytes?),
            None => constant(&value).map(|value| value as i64),
        }
    }

    fn deeper(&self) -> Option<Self> {
        (self.depth < MAX_LINKS).then_some(Self { depth: self.depth + 1, ..*self })
    }

    fn register(&self, number: gimli::Register) -> Option<u64> {
        if self.at_entry {
            return self.entry_value(number);
        }
        unwind::register(&self.frame.registers, number)
    }

    /// What the caller passed in a register.
    fn entry_value(&self, number: gimli::Register) -> Option<u64> {
        if let Some((_, record)) = self.imagined {
            return (number == ARGUMENT_REGISTERS[0]).then_some(record);
        }
        let (caller, callers) = self.callers.split_first()?;
        let call = calls::call_at(caller.loaded.module, caller.pc())?;
        // Otherwise the call went to a function that then jumped here.
        (calls::callee(call)? == calls::symbol(self.function?)?).then_some(())?;
        let (die, value) = calls::argument(call, number)?;
        let caller = Self { frame: *caller, callers, at_entry: false, ..self.deeper()? };
        caller.with_function().evaluate(value, Context::of(die)).map(Location::number)
    }

    fn frame_base(&self) -> Option<u64> {
        let (die, base) = location_at(self.function?, dw::DW_AT_frame_base, self.frame.pc())?;
        self.deeper()?.evaluate(base, Context::of(die)).map(Location::number)
    }

    fn evaluate(&self, expression: Expression, context: Context) -> Option<Location> {
        let mut evaluation = expression.evaluation(context.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(value) = context.pushed {
            evaluation.set_initial_value(value);
        }
        if let Some(object) = context.object {
            evaluation.set_object_address(object);
        }
        let bias = self.frame.loaded.bias;
        let mut needs = evaluation.evaluate().ok()?;
        while needs != Needs::Complete {
            needs = match needs {
                Needs::RequiresMemory { address, size, .. } => {
                    let value = self.read(Location::Memory(address), size.into())?;
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                Needs::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register)?))
                }
                Needs::RequiresFrameBase => evaluation.resume_with_frame_base(self.frame_base()?),
                Needs::RequiresCallFrameCfa => {
                    evaluation.resume_with_call_frame_cfa(self.frame.cfa?)
                }
                Needs::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address.wrapping_add(bias))
                }
                Needs::RequiresIndexedAddress { index, relocate } => {
                    let unit = context.die?.unit;
                    let address = unit.dwarf.address(&unit.raw, index).ok()?;
                    let bias = if relocate { bias } else { 0 };
                    evaluation.resume_with_indexed_address(address.wrapping_add(bias))
                }
                Needs::RequiresEntryValue(inner) => {
                    let value = self.entry_value(calls::only_register(inner, context.encoding)?)?;
                    evaluation.resume_with_entry_value(Value::Generic(value))
                }
                _ => return None,
            }
            .ok()?;
        }
        let [piece] = evaluation.as_result() else { return None };
        match piece.location {
            gimli::Location::Address { address } => Some(Location::Memory(address)),
            gimli::Location::Register { register } => self.register(register).map(Location::Value),
            gimli::Location::Value { value } => value.to_u64(u64::MAX).ok().map(Location::Value),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbols::module::Modules;
    use crate::symbols::{AddressSpace, Memory};

    struct Unreadable;

    impl Memory for Unreadable {
        fn read(&self, _: u64, _: &mut [u8]) -> usize {
            0
        }
    }

    #[test]
    fn an_expression_that_loops_has_no_value() {
        let (space, registers) = (AddressSpace::of(std::process::id()), Registers::default());
        let loaded = Modules::default().at(&space, constant as *const () as u64).unwrap();
        let stopped = Stopped::new(&space, registers, &Unreadable);
        let machine = Machine::new(&stopped, Frame { registers, loaded, cfa: None }, &[]);
        let encoding =
            gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 5 };
        let value = |code| {
            machine.unwind(
                gimli::Expression(Reader::new(code, gimli::LittleEndian)),
                encoding,
                None,
            )
        };
        assert_eq!(value(&[dw::DW_OP_lit7.0]), Some(7));
        assert_eq!(value(&[dw::DW_OP_skip.0, 0xfd, 0xff]), None);
    }
}
