//! Copies of the program's code that test the marks before each access.
//!
//! A copy leaves the registers, the flags and the stack as the original would, with the original's
//! return addresses. So a thread can go back to the original between any two instructions.
//!
//! Each block borrows one register that it does not use, and keeps its value in a thread-local slot.
//! Direct jumps go through a word that is filled in once their target has a copy. Indirect ones go
//! through a table, to a chain of comparisons with the known targets.

mod announcements;
mod assembler;
mod block;
mod plan;
mod trap;

pub use announcements::{ANNOUNCEMENTS, Announcement, OMITS_READS, announcement};
pub use trap::{Reason, Trap, TrapHandler};

use super::Context;
use assembler::{Assembler, RAX, RCX, Slot};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// How many bits of an address a program can use.
pub const ADDRESS_BITS: u32 = 47;
/// Free address space, far from the executable, the heap, the libraries and AddressSanitizer's ranges.
pub const MARKS_ADDRESS: usize = 0x2000_0000_0000;
const CACHE_ADDRESS: usize = MARKS_ADDRESS - 2 * CACHE_BYTES;

const CACHE_BYTES: usize = 1 << 30;
/// The cache begins with the table, which the low 16 bits of a target index, and then the other words.
const TABLE_WORDS: usize = 1 << 16;
const WORDS: usize = CACHE_BYTES / 8 / 16;
/// No block takes more bytes, or more words.
const MAX_BLOCK: usize = 1 << 16;

/// What an access does about the marks of its words.
#[derive(Clone, Copy, PartialEq)]
pub struct Probe {
    /// With any of these it calls the handler.
    pub traps: u8,
    /// Otherwise it clears these.
    pub clears: u8,
}

pub struct Probes {
    pub read: Probe,
    pub vector_read: Probe,
    pub write: Probe,
    pub update: Probe,
    pub atomic: Probe,
}

#[derive(Default)]
pub struct CodeCache {
    start: usize,
    /// How many words are in use, and where the code ends.
    words: usize,
    end: usize,
    /// Words that hold the marks' base, and the addresses of the shim's trampolines.
    marks: usize,
    trap: usize,
    system_call: usize,
    native_call: usize,
    /// The end of every chain.
    miss: usize,
    /// In the order of their addresses in the cache.
    sites: Vec<Site>,
}

/// Where the copy of an instruction begins.
struct Site {
    offset: u32,
    /// The register whose value is in its slot wherever this copy can fault.
    borrowed: Option<u8>,
    pc: usize,
}

/// Whether copies can run here. A shadow stack would object to the way that they call and return.
pub fn can_translate() -> bool {
    let shadow_stack: usize;
    // SAFETY: without a shadow stack, `rdssp` does nothing.
    unsafe { std::arch::asm!("rdsspq {}", inout(reg) 0_usize => shadow_stack, options(nostack)) };
    shadow_stack == 0 && std::arch::is_x86_feature_detected!("xsave")
}

impl CodeCache {
    /// There can be one in a process. `marks` is their base.
    pub fn new(marks: usize, handler: TrapHandler) -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, whose address is only a hint.
        let start = unsafe { libc::mmap(CACHE_ADDRESS as _, CACHE_BYTES, access, flags, -1, 0) };
        let start = (start != libc::MAP_FAILED).then_some(start as usize)?;
        crate::base::pages::prefer_huge(&(start..start + CACHE_BYTES));
        let (words, end) = (TABLE_WORDS, start + 8 * WORDS);
        let mut cache = Self { start, words, end, ..Self::default() };
        [cache.marks, cache.trap, cache.system_call, cache.native_call] =
            [marks, trap::trap(), trap::system_call(), trap::native_call()]
                .map(|it| cache.word(it));
        let mut code = cache.assembler()?;
        cache.miss = code.here();
        code.restore(RAX, Slot::Rax);
        code.restore(RCX, Slot::Borrowed);
        code.skip_red_zone();
        code.push_slot(Slot::Target);
        code.call_trap(trap::INDIRECT, cache.trap);
        let after_system_call = code.here();
        code.save(Slot::Borrowed, RCX);
        code.look_up(start);
        let after_native_call = code.here();
        code.save(Slot::Borrowed, RCX);
        code.pop_rcx();
        code.look_up(start);
        cache.commit(code);
        cache.forget_indirect_targets();
        trap::connect(handler, after_system_call, after_native_call);
        Some(cache)
    }

    pub fn addresses(&self) -> Range<usize> {
        self.start..self.start + CACHE_BYTES
    }

    /// Code for a function that is to run as it is, and whose caller then goes on in the cache.
    pub fn call_natively(&mut self, function: usize) -> Option<usize> {
        let mut code = self.assembler()?;
        code.load_constant(assembler::R11, function);
        code.jump_through(self.native_call);
        Some(self.commit(code))
    }

    /// Code that leaves the cache for `pc`.
    pub fn leave_for(&mut self, pc: usize) -> Option<usize> {
        let mut code = self.assembler()?;
        code.jump_through(self.word(pc));
        Some(self.commit(code))
    }

    /// Makes the jump that gave this trap go straight to `block` from now on.
    pub fn link(&mut self, trap: &Trap, block: usize) -> Option<()> {
        let (word, destination) = match trap.reason() {
            Reason::Jump { word: Some(word) } => (word, block),
            _ => {
                let (word, mut code) = (trap.pc() % TABLE_WORDS, self.assembler()?);
                code.jump_unless_target_is(trap.pc(), self.atomic(word).load(Relaxed));
                code.restore(RAX, Slot::Rax);
                code.restore(RCX, Slot::Borrowed);
                code.jump(block);
                (word, self.commit(code))
            }
        };
        self.atomic(word).store(destination, Release);
        Some(())
    }

    pub fn forget_indirect_targets(&mut self) {
        (0..TABLE_WORDS).for_each(|word| self.atomic(word).store(self.miss, Release));
    }

    /// Makes the context of a fault in the cache that of the original instruction.
    pub fn to_original(&self, context: &mut Context) {
        let offset = context.pc().wrapping_sub(self.start);
        let after = self.sites.partition_point(|site| site.offset as usize <= offset);
        if let Some(site) = after.checked_sub(1).map(|index| &self.sites[index]) {
            site.borrowed.inspect(|&it| context.set_general(it.into(), trap::borrowed_value()));
            context.set_pc(site.pc);
        }
    }

    fn atomic(&self, word: usize) -> &AtomicUsize {
        assert!(word < WORDS);
        // SAFETY: the word is the cache's own, and is only ever written through this.
        unsafe { AtomicUsize::from_ptr((self.start + 8 * word) as *mut usize) }
    }

    /// The address of a new word.
    fn word(&mut self, value: usize) -> usize {
        self.atomic(self.words).store(value, Release);
        self.words += 1;
        self.start + 8 * (self.words - 1)
    }

    /// `None` once the cache is full.
    fn assembler(&self) -> Option<Assembler> {
        let has_room =
            self.words + MAX_BLOCK < WORDS && self.end + MAX_BLOCK < self.addresses().end;
        has_room.then(|| Assembler::new(self.end))
    }

    /// Returns where the code begins.
    fn commit(&mut self, code: Assembler) -> usize {
        let (start, bytes) = (self.end, code.finish());
        assert!(bytes.len() <= MAX_BLOCK);
        // SAFETY: there was that much room, and no thread has been there.
        unsafe { (start as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.end = (start + bytes.len()).next_multiple_of(16);
        start
    }
}
