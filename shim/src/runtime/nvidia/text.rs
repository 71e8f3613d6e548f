//! Sends the compiler's strings to the recorder, each constant one only once.

use crate::base::session::Session;
use crate::base::{memory, modules};
use accscope_wire::records::nvidia::Text;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

const MAX_BYTES: usize = 4096;

/// The constants sent lately. One that loses its place here is only sent again.
static SENT: [AtomicUsize; 4096] = [const { AtomicUsize::new(0) }; 4096];

/// Defines the string at an address and returns its number; `None` if no text lies there. Null is 0.
#[inline]
pub fn cite(session: Session, address: usize) -> Option<u64> {
    // A forked child has a slot at another address, and a recorder that has seen none of them.
    let mark = address ^ std::ptr::from_ref(session.slot).addr().rotate_left(16);
    let sent = &SENT[(address ^ address >> 12) % SENT.len()];
    if address == 0 || sent.load(Acquire) == mark {
        return Some(address as u64);
    }
    let (number, is_constant) = define(session, address)?;
    if is_constant {
        sent.store(mark, Release);
    }
    Some(number)
}

/// A deep copy spells its members' names in a buffer that it reuses, so those go by their contents.
#[cold]
fn define(session: Session, address: usize) -> Option<(u64, bool)> {
    let text = memory::string(address, MAX_BYTES)?;
    (!text.iter().any(u8::is_ascii_control)).then_some(())?;
    let is_constant = modules::around(address).is_some();
    let number =
        if is_constant { address as u64 } else { xxhash_rust::xxh3::xxh3_64(&text) | 1 << 63 };
    session.emit(0, &Text { number }, text.as_slice());
    Some((number, is_constant))
}
