//! Sends the compiler's constant strings to the recorder, each once.

use crate::memory;
use crate::session::Session;
use accscope_wire::records::nvidia::Text;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

const LONGEST: usize = 1024;

/// The strings sent lately. One that loses its place here is only sent again.
static SENT: [AtomicUsize; 4096] = [const { AtomicUsize::new(0) }; 4096];

/// The text at an address, if there is any that a compiler might have put there.
pub fn read(address: usize) -> Option<Vec<u8>> {
    memory::string(address, LONGEST).filter(|text| !text.iter().any(u8::is_ascii_control))
}

/// Defines the string at an address and returns that; `None` if no text lies there. Null is 0.
pub fn cite(session: Session, address: usize) -> Option<u64> {
    // A forked child has a slot at another address, and a recorder that has seen none of them.
    let mark = address ^ std::ptr::from_ref(session.slot).addr().rotate_left(16);
    let sent = &SENT[(address ^ address >> 12) % SENT.len()];
    if address != 0 && sent.load(Acquire) != mark {
        session.emit(0, &Text { address: address as u64 }, read(address)?.as_slice());
        sent.store(mark, Release);
    }
    Some(address as u64)
}
