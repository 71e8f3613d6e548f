//! Gives each calling stack a number, so that the recorder need unwind it only once.
//!
//! Unwinding takes microseconds. So the places of a stack's return addresses are remembered, and
//! a later call with the same stack pointer only checks that they still hold the same.

use crate::base::arch::{Call, RETURN_ADDRESS_BELOW_FRAME};
use accscope_wire::records::cuda::STACK;
use std::collections::BTreeMap;
use std::sync::Mutex;

const MAX_FRAMES: usize = 64;
/// How many stacks are remembered for one stack pointer, and how many stack pointers.
const MAX_ALIKE: usize = 16;
const MAX_POINTERS: usize = 4096;

struct Stack {
    number: u64,
    /// Where each return address lies, and what it is, innermost first.
    frames: Vec<(usize, usize)>,
}

static KNOWN: Mutex<BTreeMap<(usize, u64), Vec<Stack>>> = Mutex::new(BTreeMap::new());

/// The same number for the same chain of calls. It has the [`STACK`] bit.
pub fn identify(call: &Call) -> u64 {
    // Waiting could hang a forked child, and unwinding is always right.
    let Ok(mut known) = KNOWN.try_lock() else { return unwind(call).number };
    let key = (call.stack_pointer(), call.pc());
    if let Some(stack) = known.get(&key).and_then(|alike| alike.iter().find(|s| s.is_current())) {
        return stack.number;
    }
    if known.len() == MAX_POINTERS {
        known.clear();
    }
    let (stack, alike) = (unwind(call), known.entry(key).or_default());
    alike.truncate(MAX_ALIKE - 1);
    alike.insert(0, stack);
    alike[0].number
}

impl Stack {
    fn is_current(&self) -> bool {
        // SAFETY: the first place is the present call's. Each that matches vouches for its
        // function's frame, which the next place ends.
        self.frames.iter().all(|&(place, value)| unsafe { read(place) } == value)
    }
}

unsafe fn read(place: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (place as *const usize).read_volatile() }
}

fn unwind(call: &Call) -> Stack {
    let mut frames = Vec::new();
    crate::base::frames::walk(|address, pointer| {
        let place = pointer - RETURN_ADDRESS_BELOW_FRAME;
        // The first frames are the shim's own.
        if pointer < call.stack_pointer() {
            return true;
        }
        // SAFETY: the place is on the stack that is being unwound.
        let plain = address != 0 && unsafe { read(place) } == address;
        frames.extend(plain.then_some((place, address)));
        plain && frames.len() < MAX_FRAMES
    });
    let mix = |hash, &(_, address): &(usize, usize)| {
        xxhash_rust::xxh3::xxh3_64_with_seed(&address.to_ne_bytes(), hash)
    };
    Stack { number: frames.iter().fold(call.pc(), mix) | STACK, frames }
}
