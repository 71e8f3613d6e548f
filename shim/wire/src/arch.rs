//! What both sides need to know of x86-64 and its 4 KiB pages.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// It takes no room, and makes the struct that holds it whole pages.
#[repr(C, align(4096))]
pub struct PageAligned;

/// The program's registers, by DWARF number: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct Registers {
    pub general: [u64; 16],
    /// A bit for each register that is known.
    pub known: u64,
    /// An address within the instruction: a call's return address less one, or a faulting one.
    pub pc: u64,
}

impl Registers {
    pub const STACK_POINTER: usize = 7;
}

/// The clock that records are stamped with. The recorder converts it to nanoseconds.
#[inline]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}
