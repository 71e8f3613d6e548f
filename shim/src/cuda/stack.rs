//! Gives each calling stack a number, so that the recorder need unwind it only once.
//!
//! Unwinding takes microseconds. So the places of a stack's return addresses are remembered, and
//! a later call with the same stack pointer only checks that they still hold the same.

use crate::arch::{Call, RETURN_ADDRESS_BELOW_FRAME};
use accscope_wire::records::cuda::STACK;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

const MOST_FRAMES: usize = 64;
/// How many stacks are remembered for one stack pointer, and how many stack pointers.
const MOST_ALIKE: usize = 16;
const MOST_POINTERS: usize = 4096;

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
    if known.len() == MOST_POINTERS {
        known.clear();
    }
    let (stack, alike) = (unwind(call), known.entry(key).or_default());
    alike.truncate(MOST_ALIKE - 1);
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

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Walk) -> i32,
        walk: &mut Walk,
    ) -> i32;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

#[repr(C)]
struct Walk {
    /// Frames below this are the shim's own.
    from: usize,
    frames: Vec<(usize, usize)>,
}

fn unwind(call: &Call) -> Stack {
    const GO_ON: i32 = 0;
    const STOP: i32 = 5;
    extern "C" fn visit(frame: *mut c_void, walk: &mut Walk) -> i32 {
        // SAFETY: the unwinder passes a live frame.
        let (base, address) = unsafe { (_Unwind_GetCFA(frame), _Unwind_GetIP(frame)) };
        if base < walk.from {
            return GO_ON;
        }
        let place = base - RETURN_ADDRESS_BELOW_FRAME;
        // SAFETY: the place is on the stack that is being unwound.
        if address == 0 || walk.frames.len() == MOST_FRAMES || unsafe { read(place) } != address {
            return STOP;
        }
        walk.frames.push((place, address));
        GO_ON
    }
    let mut walk = Walk { from: call.stack_pointer(), frames: Vec::new() };
    // SAFETY: `visit` has the signature that the unwinder calls it with.
    unsafe { _Unwind_Backtrace(visit, &mut walk) };
    let mix = |hash, &(_, address): &(usize, usize)| {
        xxhash_rust::xxh3::xxh3_64_with_seed(&address.to_ne_bytes(), hash)
    };
    Stack { number: walk.frames.iter().fold(call.pc(), mix) | STACK, frames: walk.frames }
}
