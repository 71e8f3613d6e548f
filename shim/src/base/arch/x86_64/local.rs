//! A few words for each thread, reached without a call.
//!
//! A library's `thread_local!` goes through `__tls_get_addr`, which takes longer than writing a
//! record and may allocate. A preloaded library can use a fixed offset instead.

pub const LOCAL_WORDS: usize = 20;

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

/// Defines an entry point that jumps to `$short` while the thread's first word is set, and
/// otherwise to `$full`. The function that they stand for must not be variadic.
#[macro_export]
macro_rules! either_path {
    ($name:ident => $short:path, $full:path) => {
        #[unsafe(naked)]
        #[unsafe(link_section = ".text.hot")]
        pub unsafe extern "C-unwind" fn $name() {
            std::arch::naked_asm!(
                "mov r11d, 0",
                "mov rax, [rip + accscope_local@GOTTPOFF]",
                "cmp qword ptr fs:[rax], 0",
                "jne {short}",
                "jmp {full}",
                short = sym $short,
                full = sym $full,
            )
        }
    };
}
