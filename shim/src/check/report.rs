//! Sends observations to the recorder.

use crate::{frames, session, thread};
use accscope_wire::layout::Registers;
use accscope_wire::records::check::Observation;
use std::cell::Cell;

/// Return addresses, innermost first, padded with zeros. An unoptimized C++ library takes a dozen.
pub type Trail = [u64; 32];

thread_local! {
    /// The program's registers at its latest directive, with which the recorder names addresses.
    static REGISTERS: Cell<Registers> = const { Cell::new(Registers { general: [0; 16], known: 0, pc: 0 }) };
}

pub fn set_registers(registers: Registers) {
    REGISTERS.set(registers);
}

/// From a signal handler: the calls that led to `pc`. It is one past an instruction's first byte,
/// or at most its end, as a return address is.
pub fn trail_from(interrupted: usize, pc: usize) -> Trail {
    let (mut trail, mut length) = (Trail::default(), 0);
    frames::walk(|address, _| {
        if length > 0 || address == interrupted {
            (trail[length], length) = (address as u64, length + 1);
        }
        length < trail.len()
    });
    trail[0] = pc as u64;
    trail
}

/// From a hook: the calls that led to it.
pub fn trail_from_call(pc: u64) -> Trail {
    trail_from(pc as usize + 1, pc as usize + 1)
}

/// A change of state, for which the thread need not stop.
pub fn state(pc: u64, observation: &Observation, tail: &[u64]) {
    if let Some(session) = session::current().filter(|_| !super::is_rehearsal()) {
        session.emit(pc, observation, tail);
    }
}

/// Something that may be a finding. The thread stops, so that the user can break on it.
pub fn finding(pc: u64, observation: &Observation, trail: &Trail) {
    if let Some(session) = session::current() {
        // Queued work runs within a later directive, whose frames can still name an address.
        let in_directive = pc != 0 && thread::with(|thread| thread.directive().is_some());
        let registers = Some(REGISTERS.get()).filter(|latest| latest.pc == pc || in_directive);
        let registers = registers.unwrap_or(Registers { pc, ..Registers::default() });
        session.stop_as(pc, &registers, observation, trail);
    }
}
