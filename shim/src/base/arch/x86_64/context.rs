//! The registers of an interrupted thread, and the memory that its instruction touches.

use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
};
use std::ops::Range;

const MAX_INSTRUCTION_BYTES: usize = 15;
const TRAP_FLAG: i64 = 1 << 8;
const DIRECTION_FLAG: i64 = 1 << 10;

/// How many hardware watchpoints a thread has.
pub const WATCHPOINTS: usize = 4;
/// Added to a user address, it gives one that faults and is reported whole.
pub const FORBIDDEN_HALF: usize = 0xffff_8000_0000_0000;

/// Memory that an instruction touches.
#[derive(Clone, Debug)]
pub struct Operand {
    pub addresses: Range<usize>,
    pub reads: bool,
    pub writes: bool,
    pub atomic: bool,
    /// A vector or masked access, which may take in bytes that the source does not name.
    pub wide: bool,
    /// All that a vector loads, where some lanes may be thrown away. libc uses them all.
    pub vector: Option<Range<usize>>,
}

impl Operand {
    /// One that is no instruction's, or whose instruction is not known.
    pub fn bulk(addresses: Range<usize>, writes: bool) -> Self {
        Self { addresses, reads: !writes, writes, atomic: false, wide: true, vector: None }
    }
}

/// What a signal handler is given.
#[repr(transparent)]
pub struct Context(libc::ucontext_t);

/// Builds the decoder's tables, which a signal handler should not have to do.
pub fn prepare_decoder() {
    std::hint::black_box(InstructionInfoFactory::new().info(&decode(&[0x90], 0)));
}

fn decode(code: &[u8], address: usize) -> Instruction {
    Decoder::with_ip(64, code, address as u64, DecoderOptions::NONE).decode()
}

impl Context {
    fn get(&self, register: i32) -> usize {
        self.0.uc_mcontext.gregs[register as usize] as usize
    }

    fn register(&mut self, register: i32) -> &mut i64 {
        &mut self.0.uc_mcontext.gregs[register as usize]
    }

    pub fn pc(&self) -> usize {
        self.get(libc::REG_RIP)
    }

    pub fn stack_pointer(&self) -> usize {
        self.get(libc::REG_RSP)
    }

    /// Whether the page fault was a write.
    pub fn faulted_writing(&self) -> bool {
        self.get(libc::REG_ERR) & 2 != 0
    }

    /// Makes the thread trap after each instruction, or no longer.
    pub fn set_stepping(&mut self, on: bool) {
        let flags = self.register(libc::REG_EFL);
        *flags = if on { *flags | TRAP_FLAG } else { *flags & !TRAP_FLAG };
    }

    /// The number and the arguments of a system call that seccomp or dispatching has stopped.
    pub fn system_call(&self) -> (i64, [usize; 6]) {
        use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RSI};
        let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9];
        (self.get(REG_RAX) as i64, arguments.map(|register| self.get(register)))
    }

    /// Whether that call came from `syscall`, and not from `int 0x80` with its other numbers.
    pub fn is_native_call(&self) -> bool {
        self.get(libc::REG_RCX) == self.pc()
    }

    /// Has the thread make that call again, at its own instruction.
    pub fn repeat_system_call(&mut self) {
        *self.register(libc::REG_RIP) -= 2;
    }

    /// Has the thread make that call where it is not dispatched, and then go on.
    pub fn replay_system_call(&mut self) {
        *self.register(libc::REG_RIP) = super::replay_code().start as i64;
    }

    /// The same for `rt_sigreturn`, which needs the stack pointer as it is.
    pub fn return_from_handler(&mut self) {
        *self.register(libc::REG_RIP) = super::restorer() as i64;
    }

    /// Where a handler was entered from.
    ///
    /// # Safety
    /// The thread is stopped at that handler's `rt_sigreturn`.
    pub unsafe fn interrupted(&self) -> &Self {
        // SAFETY: the caller's promise; the handler's frame begins with the context.
        unsafe { &*(self.stack_pointer() as *const Self) }
    }

    pub fn set_result(&mut self, result: isize) {
        *self.register(libc::REG_RAX) = result as i64;
    }

    fn value(&self, register: Register) -> Option<u64> {
        use libc::*;
        const GENERAL: [i32; 16] = [
            REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
        ];
        match register {
            Register::ES | Register::CS | Register::SS | Register::DS => Some(0),
            _ if register.is_gpr() => {
                Some(self.get(GENERAL[register.full_register().number()]) as u64)
            }
            _ => None,
        }
    }

    /// Each operand in memory, at address 0 where the registers do not tell.
    fn operands(&self, instruction: &Instruction) -> Vec<Operand> {
        let mut factory = InstructionInfoFactory::new();
        let operand = |memory: &iced_x86::UsedMemory| {
            let start = memory
                .virtual_address(0, |register, _, _| self.value(register))
                .unwrap_or(0) as usize;
            let (mut bytes, mut wide) =
                (memory.memory_size().size(), memory.memory_size().size() > 8);
            let (reads, writes) = match memory.access() {
                _ if instruction.is_string_instruction() => {
                    let count =
                        if instruction.has_rep_prefix() { self.get(libc::REG_RCX) } else { 1 };
                    (bytes, wide) = (instruction.memory_size().size().saturating_mul(count), true);
                    let writes = matches!(memory.access(), OpAccess::Write | OpAccess::CondWrite);
                    (!writes && is_block_move(instruction), writes)
                }
                OpAccess::Read => (!(wide && crate::base::strings::is_searching(self.pc())), false),
                OpAccess::Write | OpAccess::CondWrite => (false, true),
                OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
                // A conditional move reads whatever its condition; a masked load may read nothing.
                _ => (false, false),
            };
            let addresses = start..start.saturating_add(bytes);
            let is_vector = wide
                && !writes
                && !instruction.is_string_instruction()
                && !crate::base::strings::is_in_libc(self.pc())
                // SAFETY: the thread is at the instruction, or has just run it.
                && !unsafe { super::lanes::uses_every_lane(instruction) };
            let vector = is_vector.then(|| addresses.clone());
            Operand { addresses, reads, writes, atomic: is_atomic(instruction), wide, vector }
        };
        factory.info(instruction).used_memory().iter().map(operand).collect()
    }

    fn instruction(&self) -> Instruction {
        let within_page = super::PAGE - self.pc() % super::PAGE;
        let read = |length| {
            // SAFETY: the instruction was fetched, so its bytes are there. The next page is read only
            // if the instruction does not end in this one.
            decode(unsafe { std::slice::from_raw_parts(self.pc() as _, length) }, self.pc())
        };
        let near = read(within_page.min(MAX_INSTRUCTION_BYTES));
        if near.is_invalid() && within_page < MAX_INSTRUCTION_BYTES {
            read(MAX_INSTRUCTION_BYTES)
        } else {
            near
        }
    }

    /// The first address that the instruction uses, if the registers tell.
    pub fn operand_address(&self) -> Option<usize> {
        Some(self.operands(&self.instruction()).first()?.addresses.start)
    }

    /// What the instruction that faulted on `address` is about to touch, reads first.
    pub fn operands_at(&self, address: usize) -> Vec<Operand> {
        let instruction = self.instruction();
        let mut accesses = self.operands(&instruction);
        if !accesses.iter().any(|access| access.addresses.contains(&address)) {
            let faulted = Operand::bulk(address..address + 1, self.faulted_writing());
            accesses = vec![Operand { atomic: is_atomic(&instruction), ..faulted }];
        }
        accesses.sort_by_key(|access| access.writes);
        accesses
    }

    /// Whether the instruction is a forward `rep movs` or `rep stos`, which stepping would take byte by byte.
    pub fn is_at_block_operation(&self) -> bool {
        let instruction = self.instruction();
        let stores = matches!(
            instruction.mnemonic(),
            Mnemonic::Stosb | Mnemonic::Stosw | Mnemonic::Stosd | Mnemonic::Stosq
        );
        let forward = self.get(libc::REG_EFL) as i64 & DIRECTION_FLAG == 0;
        instruction.has_rep_prefix() && forward && (stores || is_block_move(&instruction))
    }

    /// Does that instruction's work, and moves past it.
    ///
    /// # Safety
    /// [`Self::is_at_block_operation`] holds, and its memory is accessible.
    pub unsafe fn do_block_operation(&mut self) {
        let instruction = self.instruction();
        let (size, moves) = (instruction.memory_size().size(), is_block_move(&instruction));
        let (to, from, value) = (
            self.get(libc::REG_RDI),
            self.get(libc::REG_RSI),
            self.get(libc::REG_RAX).to_le_bytes(),
        );
        let bytes = size * self.get(libc::REG_RCX);
        for index in 0..bytes {
            // SAFETY: the caller's promise.
            unsafe {
                ((to + index) as *mut u8).write_volatile(if moves {
                    *((from + index) as *const u8)
                } else {
                    value[index % size]
                })
            };
        }
        *self.register(libc::REG_RDI) += bytes as i64;
        *self.register(libc::REG_RSI) += if moves { bytes as i64 } else { 0 };
        *self.register(libc::REG_RCX) = 0;
        *self.register(libc::REG_RIP) = instruction.next_ip() as i64;
    }

    /// What the instruction that has just touched `word` did to it. Code cannot be decoded
    /// backwards for certain, so anything that could have been a plain store is taken for one.
    pub fn finished_operand(&self, word: &Range<usize>) -> Operand {
        let store = Operand::bulk(word.clone(), true);
        let mut code = [0; MAX_INSTRUCTION_BYTES];
        if crate::base::memory::read(self.pc() - code.len(), &mut code) < code.len() {
            return store;
        }
        let ends_here = |length: usize| {
            Some(decode(&code[code.len() - length..], self.pc() - length))
                .filter(|i| i.len() == length && !i.is_invalid())
        };
        let candidates: Vec<Instruction> = (1..=code.len()).filter_map(ends_here).collect();
        let plain = candidates.iter().filter(|instruction| !instruction.is_string_instruction());
        let operands: Vec<Operand> =
            plain.flat_map(|instruction| self.operands(instruction)).collect();
        let touches = |access: &&Operand| {
            access.addresses.start < word.end && word.start < access.addresses.end
        };
        if let Some(access) = operands
            .iter()
            .filter(touches)
            .min_by_key(|a| (a.reads, std::cmp::Reverse(a.addresses.len())))
        {
            // Without its prefix, an instruction may seem to load more than it did.
            let is_shorter = |other: &&Operand| {
                let Range { start, end } = other.addresses;
                !other.writes
                    && start <= word.start
                    && word.end <= end
                    && end < access.addresses.end
            };
            let may_shrink = !access.writes && !access.wide;
            return operands
                .iter()
                .filter(|_| may_shrink)
                .find(is_shorter)
                .unwrap_or(access)
                .clone();
        }
        let next = self.instruction();
        let mut strings = candidates
            .iter()
            .chain([&next])
            .filter(|i| i.is_string_instruction() && i.has_rep_prefix());
        let reads = match strings.next() {
            // Both pointers have moved on, and the nearer one has just passed the word.
            Some(instruction) => {
                let past = |register| self.get(register).wrapping_sub(word.start);
                is_block_move(instruction) && past(libc::REG_RSI) < past(libc::REG_RDI)
            }
            // A push or a call has moved the stack pointer; a load may have replaced its own base.
            None => {
                word.start.abs_diff(self.stack_pointer()) > 16 && operands.iter().any(|a| a.reads)
            }
        };
        Operand::bulk(word.clone(), !reads)
    }
}

fn is_atomic(instruction: &Instruction) -> bool {
    instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg
}

fn is_block_move(instruction: &Instruction) -> bool {
    instruction.is_string_instruction()
        && matches!(
            instruction.mnemonic(),
            Mnemonic::Movsb | Mnemonic::Movsw | Mnemonic::Movsd | Mnemonic::Movsq
        )
}
