//! Pages, and their protection.

use super::arch::PAGE;
use super::protection::Suspended;
use std::ops::Range;

pub const OPEN: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// `mprotect`, past every hook.
///
/// # Safety
/// Whatever touches the pages while they are closed is ready to fault.
pub unsafe fn protect(pages: &Range<usize>, protection: i32) -> bool {
    let _suspended = Suspended::new();
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(libc::SYS_mprotect, pages.start, pages.len(), protection) == 0 }
}

/// Asks for huge pages, which spare faults and misses of the address translation.
pub fn prefer_huge(pages: &Range<usize>) {
    let _suspended = Suspended::new();
    // SAFETY: it changes no contents, and a kernel without them only refuses it.
    unsafe { libc::syscall(libc::SYS_madvise, pages.start, pages.len(), libc::MADV_HUGEPAGE) };
}

/// The pages that a range touches.
pub fn around(range: &Range<usize>) -> Range<usize> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

/// The pages that a range covers whole.
pub fn within(range: &Range<usize>) -> Range<usize> {
    range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE
}
