//! The runtime gives up by printing its table and its verdict, and calling `exit`. This overhears
//! the words on their way to standard error, which stays the program's own.

use super::data::IN_HAND;
use crate::arch::VaList;
use crate::{session, shield, stdio, thread};
use accscope_wire::layout::Registers;
use accscope_wire::records::nvidia::{GaveUp, Item, Said};

/// Whether the instruction at `pc` is the runtime's, or is working for it.
fn for_runtime(pc: u64) -> bool {
    IN_HAND.get().is_some() || super::is_runtime(pc)
}

/// Looks at a call to one of the `fprintf` family.
#[inline]
pub fn overhear(pc: u64, stream: usize, format: usize, arguments: impl FnOnce() -> VaList) {
    if super::is_in_use() && stdio::is_stderr(stream) {
        shield(|| {
            let session = session::current().filter(|_| for_runtime(pc))?;
            let mut text = vec![0; 4096];
            // SAFETY: the format and the arguments are those of the call.
            let length = unsafe { stdio::format(&mut text, format, arguments()) };
            session.emit(0, &Said {}, &text[..length]);
            Some(())
        });
    }
}

/// Looks at a call to `exit`.
pub fn exiting(pc: u64, status: i32) {
    if super::is_in_use()
        && status != 0
        && for_runtime(pc)
        && let Some(session) = session::current()
    {
        let pc = thread::with(thread::Thread::directive).unwrap_or(0);
        if let Some(item) = IN_HAND.take() {
            session.emit(pc, &Item { refused: 1, ..item }, "");
        }
        session.stop(&Registers { pc, ..Registers::default() }, &GaveUp {}, "");
    }
}
