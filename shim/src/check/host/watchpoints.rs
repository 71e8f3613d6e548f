//! Hardware watchpoints, through `perf_event_open`. They cost nothing until they are hit.

use super::super::budget::Budget;
use crate::arch::PAGE;
use crate::fault::Fault;
use crate::{protection, session, thread};
use std::ops::Range;
use std::time::Duration;

pub const WORD: usize = 4;
const COST: Duration = Duration::from_micros(50);
/// A word that is hit this often without a finding is let go.
const MOST_HITS: u32 = 32;
/// Comes back with each trap, and tells it from one that the program asked for.
const SIGNATURE: u64 = accscope_wire::layout::MAGIC;

#[derive(Default)]
pub struct Watchpoints {
    points: Vec<Point>,
    refused: bool,
    /// A debugger would stop at each trap.
    is_traced: Option<bool>,
}

struct Point {
    word: usize,
    thread: u32,
    hits: u32,
    /// The event's mapping, which keeps it alive without a descriptor.
    mapping: usize,
}

impl Drop for Point {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.mapping as _, PAGE) };
    }
}

/// The start of `perf_event_attr`, up to `sig_data`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_events: u32,
    access: u32,
    address: u64,
    length: u64,
    unused: [u64; 6],
    signature: u64,
}

impl Point {
    fn open(word: usize) -> Option<Self> {
        const BREAKPOINT: u32 = 5;
        const READ_OR_WRITE: u32 = 3;
        const USER_CODE_ONLY: u64 = 1 << 5 | 1 << 6;
        const REMOVE_ON_EXEC_AND_SIGTRAP: u64 = 1 << 36 | 1 << 37;
        const CLOSE_ON_EXEC: usize = 8;
        let attributes = Attributes {
            kind: BREAKPOINT,
            size: size_of::<Attributes>() as u32,
            sample_period: 1,
            flags: USER_CODE_ONLY | REMOVE_ON_EXEC_AND_SIGTRAP,
            access: READ_OR_WRITE,
            address: word as u64,
            length: WORD as u64,
            signature: SIGNATURE,
            ..Attributes::default()
        };
        // SAFETY: the attributes are whole, and the descriptor is closed again.
        let mapping = unsafe {
            let event =
                libc::syscall(libc::SYS_perf_event_open, &attributes, 0, -1, -1, CLOSE_ON_EXEC)
                    as i32;
            if event < 0 {
                return None;
            }
            let mapping = libc::mmap(0 as _, PAGE, libc::PROT_READ, libc::MAP_SHARED, event, 0);
            libc::close(event);
            mapping
        };
        let thread = thread::with(thread::Thread::number);
        (mapping != libc::MAP_FAILED).then(|| Self {
            word,
            thread,
            hits: 0,
            mapping: mapping as usize,
        })
    }
}

/// A field of a `TRAP_PERF` signal, after its address.
fn trap_field(fault: &Fault, index: usize) -> u64 {
    // SAFETY: a `siginfo_t` is sixteen words.
    unsafe { std::ptr::from_ref(fault.info).cast::<u64>().add(3 + index).read() }
}

pub fn is_ours(fault: &Fault) -> bool {
    const TRAP_PERF: i32 = 6;
    fault.signal == libc::SIGTRAP
        && fault.info.si_code == TRAP_PERF
        && trap_field(fault, 0) == SIGNATURE
}

/// Whether the signal was blocked at the time, so that the registers say nothing of the access.
pub fn is_late(fault: &Fault) -> bool {
    trap_field(fault, 1) >> 32 & 1 != 0
}

impl Watchpoints {
    /// Makes these the watched words of this thread. Returns false where the system forbids it.
    pub fn watch(&mut self, words: &[usize], budget: &mut Budget) -> bool {
        let thread = thread::with(thread::Thread::number);
        self.points.retain(|point| point.thread == thread && words.contains(&point.word));
        for &word in words {
            if self.refused
                || !budget.has_some()
                || self.points.iter().any(|point| point.word == word)
            {
                continue;
            }
            budget.charge(COST);
            if *self.is_traced.get_or_insert_with(protection::is_traced) {
                break;
            }
            match Point::open(word) {
                Some(point) => self.points.push(point),
                // A debugger may hold some of the registers.
                None if !self.points.is_empty() => break,
                None => {
                    self.refused = true;
                    session::caveat(
                        "watchpoints are not allowed here (they need Linux 5.13 and kernel.perf_event_paranoid at most 2), \
                         so some host reads of stale data may have gone unseen",
                    );
                }
            }
        }
        !self.refused
    }

    pub fn words(&self) -> impl Iterator<Item = Range<usize>> {
        self.points.iter().map(|point| point.word..point.word + WORD)
    }

    pub fn retain(&mut self, keep: impl Fn(&Range<usize>) -> bool) {
        self.points.retain(|point| keep(&(point.word..point.word + WORD)));
    }

    /// Counts a hit, and returns whether there have been too many.
    pub fn is_busy(&mut self, word: usize) -> bool {
        let mut hit = self.points.iter_mut().filter(|point| point.word == word);
        hit.any(|point| {
            point.hits += 1;
            point.hits > MOST_HITS
        })
    }

    /// In a forked child, which has neither the events nor their mappings.
    pub fn disown(&mut self) {
        self.points.drain(..).for_each(std::mem::forget);
    }
}
