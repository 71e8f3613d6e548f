//! The memory that an instruction is about to touch.

use super::PAGE;
use crate::base::strings;
use accscope_engine::{AccessKind, Width};
use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory};
use iced_x86::{InstructionInfoOptions, Mnemonic, OpAccess, Register, UsedMemory};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::LazyLock;

const MAX_INSTRUCTION_BYTES: usize = 15;
const DIRECTION_FLAG: usize = 1 << 10;

pub struct Operand {
    pub addresses: Range<usize>,
    pub kind: AccessKind,
    pub width: Width,
}

/// A thread's registers. A trap lays this out.
#[repr(C)]
pub struct Processor {
    /// What `xsave` has stored, or null.
    vectors: *const u8,
    /// By their numbers in an instruction.
    pub(super) general: [usize; 16],
    flags: usize,
}

impl Processor {
    /// Without the vector registers.
    pub(super) fn new(general: [usize; 16], flags: usize) -> Self {
        Self { vectors: std::ptr::null(), general, flags }
    }

    pub fn stack_pointer(&self) -> usize {
        self.general[4]
    }

    /// A register, or one of its elements of `bytes` each.
    fn value(&self, register: Register, element: usize, bytes: usize) -> Option<u64> {
        /// Where `xsave` puts each component: 2 is the upper halves of ymm0 to 15, 5 the masks, 6 the
        /// upper halves of zmm0 to 15, and 7 all of the others.
        static OFFSETS: LazyLock<[usize; 8]> = LazyLock::new(|| {
            // SAFETY: every x86-64 processor has the instruction.
            #[allow(unused_unsafe, reason = "older compilers need it")]
            std::array::from_fn(
                |it| unsafe { std::arch::x86_64::__cpuid_count(13, it as u32) }.ebx as usize,
            )
        });
        const XMM: usize = 160;
        let (number, at) = (register.number(), element * bytes);
        let offset = match register {
            Register::ES | Register::CS | Register::SS | Register::DS => return Some(0),
            _ if register.is_gpr() => {
                return Some(self.general[register.full_register().number()] as u64);
            }
            _ if self.vectors.is_null() => return None,
            _ if register.is_k() => OFFSETS[5] + 8 * number,
            _ if !register.is_vector_register() => return None,
            _ if number >= 16 => OFFSETS[7] + 64 * (number - 16) + at,
            _ if at >= 32 => OFFSETS[6] + 32 * number + at - 32,
            _ if at >= 16 => OFFSETS[2] + 16 * number + at - 16,
            _ => XMM + 16 * number + at,
        };
        let mut value = [0; 8];
        // SAFETY: the thread is using the register, so it has been saved there.
        unsafe { value.as_mut_ptr().copy_from(self.vectors.add(offset), bytes.min(8)) };
        Some(u64::from_le_bytes(value))
    }

    /// Whether a masked instruction uses one of its elements of `bytes` each.
    fn is_enabled(&self, instruction: &Instruction, element: usize, bytes: usize) -> bool {
        let (register, element, bytes, bit) = match instruction.op_mask() {
            Register::None if instruction.is_vsib() => {
                (instruction.op2_register(), element, bytes, 8 * bytes - 1)
            }
            Register::None => (instruction.op1_register(), element, bytes, 8 * bytes - 1),
            mask => (mask, 0, 8, element),
        };
        self.value(register, element, bytes).is_some_and(|value| value >> bit & 1 != 0)
    }
}

/// Builds the decoder's tables, which a signal handler should not have to do.
pub fn prepare_decoder() {
    let nop = Decoder::new(64, &[0x90], DecoderOptions::NONE).decode();
    std::hint::black_box(InstructionInfoFactory::new().info(&nop));
}

/// # Safety
/// There is an instruction at `pc`.
unsafe fn decode(pc: usize) -> Instruction {
    let read = |length| {
        // SAFETY: the caller's promise. The next page is read only if it does not end in this one.
        let code = unsafe { std::slice::from_raw_parts(pc as _, length) };
        Decoder::with_ip(64, code, pc as u64, DecoderOptions::NONE).decode()
    };
    let near = read((PAGE - pc % PAGE).min(MAX_INSTRUCTION_BYTES));
    if near.is_invalid() { read(MAX_INSTRUCTION_BYTES) } else { near }
}

/// What the instruction at `pc` touches, reads first.
///
/// # Safety
/// There is an instruction there.
pub unsafe fn of(pc: usize, processor: &Processor) -> SmallVec<[Operand; 2]> {
    // SAFETY: the caller's promise.
    let (instruction, mut factory) = (unsafe { decode(pc) }, InstructionInfoFactory::new());
    let mut operands = SmallVec::<[Operand; 2]>::new();
    if let Some(super::Announcement { bytes, kind }) = super::announcement(&instruction) {
        let start = processor.general[Register::RDI.number()];
        let width = if bytes > 8 { Width::Wide } else { Width::Exact };
        operands.push(Operand {
            addresses: start..start.saturating_add(bytes.into()),
            kind,
            width,
        });
        return operands;
    }
    for memory in
        factory.info_options(&instruction, InstructionInfoOptions::NO_REGISTER_USAGE).used_memory()
    {
        let kind = match memory.access() {
            OpAccess::Read | OpAccess::CondRead => AccessKind::Read,
            OpAccess::Write | OpAccess::CondWrite => AccessKind::Write,
            _ if is_atomic(&instruction) => AccessKind::Atomic,
            _ => AccessKind::Update,
        };
        let operand = |addresses: Range<usize>| {
            let width = match addresses.len() {
                _ if instruction.is_string_instruction() => Width::Wide,
                ..=8 => Width::Exact,
                // SAFETY: the caller's promise.
                _ if kind == AccessKind::Read && unsafe { may_waste_lanes(&instruction) } => {
                    Width::Vector(addresses.clone())
                }
                _ => Width::Wide,
            };
            Operand { addresses, kind, width }
        };
        operands.extend(ranges(&instruction, memory, processor).into_iter().map(operand));
    }
    operands.sort_by_key(|it| it.kind.writes());
    operands
}

/// Whether a read of more than a word at `pc` only looks for the end of a string.
pub fn is_search(operand: &Operand, pc: usize) -> bool {
    operand.kind == AccessKind::Read && operand.width != Width::Exact && strings::is_searching(pc)
}

fn ranges(
    instruction: &Instruction,
    memory: &UsedMemory,
    processor: &Processor,
) -> SmallVec<[Range<usize>; 1]> {
    let address = |element| {
        let value = |register, element, bytes| processor.value(register, element, bytes);
        memory.virtual_address(element, value).map(|address| address as usize)
    };
    let size = instruction.memory_size();
    let span = |start: usize, bytes: usize| start..start.saturating_add(bytes);
    if instruction.is_string_instruction() {
        let is_repeated = instruction.has_rep_prefix() || instruction.has_repne_prefix();
        // A comparison may stop at its first element.
        let count = match processor.general[1] {
            count if is_repeated && instruction.rflags_modified() == 0 => count,
            count => usize::from(!is_repeated || count > 0),
        };
        let bytes = size.size().saturating_mul(count);
        let is_backwards = processor.flags & DIRECTION_FLAG != 0;
        let below = if is_backwards { bytes.saturating_sub(size.size()) } else { 0 };
        return address(0)
            .map(|start| span(start.wrapping_sub(below), bytes))
            .into_iter()
            .collect();
    }
    if !is_masked(instruction) {
        return address(0)
            .map(|start| span(start, memory.memory_size().size()))
            .into_iter()
            .collect();
    }
    let (each, mut ranges) = (size.element_size().max(1), SmallVec::<[Range<usize>; 1]>::new());
    let count = match instruction.is_vsib() {
        true => {
            let data = [instruction.op0_register(), instruction.op1_register()].map(Register::size);
            let indices = memory.index().size() / memory.vsib_size() as usize;
            indices.min(data[0].max(data[1]) / each)
        }
        false => size.element_count(),
    };
    for element in (0..count).filter(|&element| processor.is_enabled(instruction, element, each)) {
        let start = match instruction.is_vsib() {
            true => address(element),
            false => address(0).map(|start| start.wrapping_add(element * each)),
        };
        match (ranges.last_mut(), start) {
            (Some(last), Some(start)) if last.end == start => last.end += each,
            (_, start) => ranges.extend(start.map(|start| span(start, each))),
        }
    }
    ranges
}

pub fn is_atomic(instruction: &Instruction) -> bool {
    instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg
}

/// Whether a register says which elements in memory it uses.
pub fn is_masked(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.is_vsib()
        || instruction.has_op_mask() && instruction.memory_size().element_count() > 1
        || matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq)
}

/// Whether it loads a vector, some of whose lanes may be thrown away. libc uses them all.
///
/// # Safety
/// The instruction has been fetched from its `ip`.
pub unsafe fn may_waste_lanes(load: &Instruction) -> bool {
    load.memory_size().size() > 8
        && !strings::is_in_libc(load.ip() as usize)
        // SAFETY: the caller's promise.
        && !unsafe { super::lanes::uses_every_lane(load) }
}
