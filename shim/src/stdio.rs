//! What it takes to overhear a runtime's messages.

use crate::arch::{VaList, VariadicCall};
use crate::{libc_function, llvm, nvidia, tap_variadic};

unsafe extern "C" {
    static stderr: usize;
    fn vsnprintf(buffer: *mut u8, size: usize, format: usize, arguments: *mut VaList) -> i32;
}

#[inline]
pub fn is_stderr(stream: usize) -> bool {
    // SAFETY: libc defines it, and it is only compared.
    stream == unsafe { stderr }
}

/// Formats as `printf` does, with a final zero, and returns the length of what fitted.
///
/// # Safety
/// `format` is a format string, and `arguments` are the ones for it.
pub unsafe fn format(buffer: &mut [u8], format: usize, mut arguments: VaList) -> usize {
    // SAFETY: the caller's promise, and the size is the buffer's.
    let length = unsafe { vsnprintf(buffer.as_mut_ptr(), buffer.len(), format, &mut arguments) };
    usize::try_from(length).unwrap_or(0).min(buffer.len().saturating_sub(1))
}

fn printing(call: &VariadicCall, format: usize) {
    let arguments = || call.rest(format + 1);
    nvidia::fatal::overhear(call.pc(), call.arg(0), call.arg(format), arguments);
    llvm::overhear(call.pc(), call.arg(0), call.arg(format), arguments);
}

tap_variadic!(#[unsafe(no_mangle)] fprintf => |call| {
    printing(call, 1);
    libc_function!(fprintf).require(call.pc())
});

tap_variadic!(#[unsafe(no_mangle)] __fprintf_chk => |call| {
    printing(call, 2);
    libc_function!(__fprintf_chk).require(call.pc())
});
