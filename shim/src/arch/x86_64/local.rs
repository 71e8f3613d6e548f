//! A few words for each thread, reached without a call.
//!
//! A library's `thread_local!` goes through `__tls_get_addr`, which takes longer than writing a
//! record and may allocate. A preloaded library can use a fixed offset instead.

pub const LOCAL_WORDS: usize = 10;

std::arch::global_asm!(
    ".pushsection .tbss.accscope_local,\"awT\",@nobits",
    ".globl accscope_local",
    ".hidden accscope_local",
    ".balign 8",
    "accscope_local: .zero {bytes}",
    ".popsection",
    bytes = const 8 * LOCAL_WORDS,
);

/// This thread's words. They start as zeros, and last as long as the thread.
#[inline]
pub fn local_words() -> *mut [u64; LOCAL_WORDS] {
    let address;
    // SAFETY: it only adds the linker's offset to the thread pointer, neither of which changes.
    unsafe {
        std::arch::asm!(
            "mov {0}, fs:[0]",
            "add {0}, [rip + accscope_local@GOTTPOFF]",
            out(reg) address,
            options(pure, nomem, nostack),
        );
    }
    address
}
