//! Walking a stack with `.eh_frame`, which every binary has, with `-g` or without.

use super::Stopped;
use super::dwarf::{Machine, Reader};
use super::module::{Loaded, Module, Modules};
use crate::arch::{CALLEE_SAVED, RETURN_ADDRESS};
use accscope_wire::arch::Registers;
use gimli::{CfaRule, RegisterRule, UnwindSection};

const MAX_FRAMES: usize = 64;

/// One function's activation.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub registers: Registers,
    pub loaded: Loaded,
    /// The canonical frame address: the caller's stack pointer.
    pub cfa: Option<u64>,
}

impl Frame {
    /// The frame's place in its module's file.
    pub fn pc(&self) -> u64 {
        self.loaded.linked(self.registers.pc)
    }

    pub fn holds(&self, address: u64) -> bool {
        (self.registers.general[Registers::STACK_POINTER]..self.cfa.unwrap_or(0)).contains(&address)
    }
}

pub(super) fn register(registers: &Registers, number: gimli::Register) -> Option<u64> {
    if number == RETURN_ADDRESS {
        return Some(registers.pc);
    }
    let value = registers.general.get(usize::from(number.0))?;
    (registers.known >> number.0 & 1 == 1).then_some(*value)
}

/// The thread's frames, innermost first, as far as they can be followed.
pub(super) fn frames(modules: &Modules, stopped: &Stopped) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut next = Some(stopped.registers);
    while let Some(registers) = next.filter(|_| frames.len() < MAX_FRAMES) {
        let Some(loaded) = modules.at(stopped.space, registers.pc) else { break };
        let frame = Frame { registers, loaded, cfa: None };
        let step = step(frame, stopped);
        next = step.and_then(|(_, caller)| caller);
        frames.push(Frame { cfa: step.map(|(cfa, _)| cfa), ..frame });
    }
    frames
}

type Entry = gimli::FrameDescriptionEntry<Reader>;

fn entry(
    module: &Module,
    pc: u64,
) -> Option<(gimli::EhFrame<Reader>, gimli::BaseAddresses, Entry)> {
    let (data, address) = module.section(".eh_frame")?;
    let (section, from_offset) = (gimli::EhFrame::from(data), gimli::EhFrame::cie_from_offset);
    let mut bases = gimli::BaseAddresses::default().set_eh_frame(address);
    let entry = match module.section(".eh_frame_hdr") {
        Some((data, address)) => {
            bases = bases.set_eh_frame_hdr(address);
            let header = gimli::EhFrameHdr::from(data).parse(&bases, 8).ok()?;
            header.table()?.fde_for_address(&section, &bases, pc, from_offset)
        }
        None => section.fde_for_address(&bases, pc, from_offset),
    };
    Some((section, bases, entry.ok()?))
}

/// A frame's canonical address, and its caller's registers unless it is the outermost.
fn step(frame: Frame, stopped: &Stopped) -> Option<(u64, Option<Registers>)> {
    let (module, pc, registers) = (frame.loaded.module, frame.pc(), &frame.registers);
    let (section, bases, entry) = entry(module, pc)?;
    let mut context = gimli::UnwindContext::new();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, pc).ok()?;
    let machine = Machine::new(stopped, frame, &[]);
    let evaluate = |expression: &gimli::UnwindExpression<usize>, pushed| {
        machine.unwind(expression.get(&section).ok()?, entry.cie().encoding(), pushed)
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register: number, offset } => {
            register(registers, *number)?.wrapping_add_signed(*offset)
        }
        CfaRule::Expression(expression) => evaluate(expression, None)?,
    };
    let recover = |number: gimli::Register| match row.register(number) {
        None if CALLEE_SAVED.contains(&number) => register(registers, number),
        None => None,
        Some(RegisterRule::SameValue) => register(registers, number),
        Some(RegisterRule::Offset(offset)) => stopped.word(cfa.wrapping_add_signed(offset)),
        Some(RegisterRule::ValOffset(offset)) => Some(cfa.wrapping_add_signed(offset)),
        Some(RegisterRule::Register(other)) => register(registers, other),
        Some(RegisterRule::Expression(at)) => stopped.word(evaluate(&at, Some(cfa))?),
        Some(RegisterRule::ValExpression(value)) => evaluate(&value, Some(cfa)),
        Some(_) => None,
    };
    let caller = recover(RETURN_ADDRESS).filter(|&address| address != 0).map(|address| {
        // A signal returns to the instruction that it interrupted, and a call to the next one.
        let pc = address - u64::from(!entry.is_signal_trampoline());
        let mut caller = Registers { pc, ..Registers::default() };
        for number in 0..caller.general.len() {
            let fallback = (number == Registers::STACK_POINTER).then_some(cfa);
            if let Some(value) = recover(gimli::Register(number as u16)).or(fallback) {
                caller.general[number] = value;
                caller.known |= 1 << number;
            }
        }
        caller
    });
    Some((cfa, caller))
}
