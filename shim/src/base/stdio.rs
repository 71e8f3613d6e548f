//! What it takes to capture a runtime's messages.

use super::arch::VaList;

unsafe extern "C" {
    static stderr: usize;
    fn vsnprintf(buffer: *mut u8, size: usize, format: usize, arguments: *mut VaList) -> i32;
}

#[inline]
pub fn is_stderr(stream: usize) -> bool {
    // SAFETY: libc defines it, and it is only compared.
    stream == unsafe { stderr }
}

/// Formats as `printf` kind, with a final zero, and returns the length of what fitted.
///
/// # Safety
/// `format` is a format string, and `arguments` are the ones for it.
pub unsafe fn format(buffer: &mut [u8], format: usize, mut arguments: VaList) -> usize {
    // SAFETY: the caller's promise, and the size is the buffer's.
    let length = unsafe { vsnprintf(buffer.as_mut_ptr(), buffer.len(), format, &mut arguments) };
    usize::try_from(length).unwrap_or(0).min(buffer.len().saturating_sub(1))
}
