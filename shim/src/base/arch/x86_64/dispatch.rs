//! The instructions whose system calls Syscall User Dispatch lets through.

use std::ops::Range;

// `accscope_replay` makes the call that the registers describe, and goes on at rcx, where the
// `syscall` instruction left its return address. It skips the caller's red zone and keeps the flags.
// Unwinders know `accscope_restorer` by its bytes, and look the byte before it up first.
std::arch::global_asm!(
    ".pushsection .text.accscope_dispatch,\"ax\",@progbits",
    ".globl accscope_replay, accscope_replayed, accscope_restorer, accscope_dispatch_end",
    ".hidden accscope_replay, accscope_replayed, accscope_restorer, accscope_dispatch_end",
    "accscope_replay:",
    ".cfi_startproc",
    ".cfi_def_cfa rsp, 0",
    ".cfi_register rip, rcx",
    "lea rsp, [rsp - 128]",
    ".cfi_def_cfa_offset 128",
    "push rcx",
    ".cfi_def_cfa_offset 136",
    ".cfi_offset rip, -136",
    "syscall",
    "accscope_replayed:",
    "pop rcx",
    ".cfi_def_cfa_offset 128",
    ".cfi_register rip, rcx",
    "lea rsp, [rsp + 128]",
    ".cfi_def_cfa_offset 0",
    "jmp rcx",
    ".cfi_endproc",
    "nop",
    "accscope_restorer:",
    ".byte 0x48, 0xc7, 0xc0, 15, 0, 0, 0",
    "syscall",
    "ud2",
    "accscope_dispatch_end:",
    ".popsection",
);

unsafe extern "C" {
    static accscope_replay: u8;
    static accscope_replayed: u8;
    static accscope_restorer: u8;
    static accscope_dispatch_end: u8;
}

pub fn undispatched_code() -> Range<usize> {
    &raw const accscope_replay as usize..&raw const accscope_dispatch_end as usize
}

/// The part of that code which leads up to a replayed call.
pub fn replay_code() -> Range<usize> {
    &raw const accscope_replay as usize..&raw const accscope_replayed as usize
}

/// The part that returns from a signal handler.
pub fn restorer() -> usize {
    &raw const accscope_restorer as usize
}

/// `struct sigaction` as the kernel has it.
#[repr(C)]
#[derive(Default, zerocopy::FromBytes, zerocopy::IntoBytes)]
pub struct KernelAction {
    pub handler: usize,
    flags: u64,
    restorer: usize,
    pub mask: u64,
}

impl KernelAction {
    /// An action whose handler returns without being dispatched.
    pub fn undispatched(handler: usize, flags: i32) -> Self {
        const SA_RESTORER: u64 = 0x0400_0000;
        Self {
            handler,
            flags: u64::from(flags as u32) | SA_RESTORER,
            restorer: restorer(),
            mask: 0,
        }
    }
}
