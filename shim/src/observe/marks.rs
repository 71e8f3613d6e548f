//! A byte of marks for each word of the address space. Watched code tests them before every access.
//!
//! A [`Probe`] says what an access does about them. On a *trap* mark it calls the checks. A *log* mark it
//! only clears, so that the checks can later tell which words were used.
//!
//! The marks of an address are at `BASE + ((address << 17) >> 19)`. All of them can be read, and those
//! that were ever set can be written. Threads change them without a lock, each for its own words.

use crate::base::arch::{ADDRESS_BITS, MARKS_ADDRESS};
use crate::base::guarded::Guarded;
use crate::base::memory;
use crate::base::pages::{self, OPEN};
use crate::base::protection::Suspended;
use accscope_engine::{AccessKind, WORD};
use rangemap::RangeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use crate::base::arch::Probe;

/// Traps a read. A store clears it, since the word is then good.
pub const READ: u8 = 1;
/// Traps a store.
pub const WRITE: u8 = 2;
/// Traps every access.
pub const ANY: u8 = 4;
/// These log a store, a read, and a vector's read, some of whose lanes may go unused.
pub const STORED: u8 = 8;
pub const LOADED: u8 = 16;
pub const VECTOR_LOADED: u8 = 32;
/// These trap a read and a store, only so that a variable's history can list them.
pub const FIRST_READ: u8 = 64;
pub const FIRST_WRITE: u8 = 128;

const BYTES: usize = (1 << ADDRESS_BITS) / WORD;
/// How many marks are made writable at a time.
const SLAB: usize = 1 << 22;
/// So many marks are looked at in one go, which the compiler vectorizes.
const BLOCK: usize = 64;

/// Where the marks begin, or 0 until [`reserve`] has succeeded.
pub static BASE: AtomicUsize = AtomicUsize::new(0);
static WRITABLE: Guarded<RangeSet<usize>> = Guarded::new(RangeSet::new());

pub const fn probe(kind: AccessKind, is_vector: bool) -> Probe {
    const UPDATE: u8 = READ | WRITE | FIRST_READ | FIRST_WRITE;
    let (traps, clears) = match kind {
        AccessKind::Read if is_vector => (READ | FIRST_READ, VECTOR_LOADED),
        AccessKind::Read => (READ | FIRST_READ, LOADED),
        AccessKind::Write | AccessKind::MaybeWrite => (WRITE | FIRST_WRITE, READ | STORED),
        AccessKind::Update => (UPDATE, STORED | LOADED),
        AccessKind::Atomic => (UPDATE | STORED | LOADED, 0),
    };
    Probe { traps: traps | ANY, clears }
}

/// Takes the address space for the marks, once. Returns whether it is there.
pub fn reserve() -> bool {
    let reserve = |_: &mut RangeSet<usize>| {
        // The last word's marks are read together with those after it.
        let (bytes, _suspended) = (BYTES + SLAB, Suspended::new());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, whose address is only a hint. Core dumps are to leave it out.
        unsafe {
            let base = libc::mmap(MARKS_ADDRESS as _, bytes, libc::PROT_READ, flags, -1, 0);
            if base != libc::MAP_FAILED {
                libc::syscall(libc::SYS_madvise, base, bytes, libc::MADV_DONTDUMP);
                BASE.store(base as usize, Relaxed);
                WRITABLE.survive_forks();
            }
        }
    };
    if !exist() {
        WRITABLE.with(|writable| exist() || (reserve(writable), true).1);
    }
    exist()
}

#[inline]
pub fn exist() -> bool {
    BASE.load(Relaxed) != 0
}

/// The whole words that some addresses touch.
pub fn words(addresses: &Range<usize>) -> Range<usize> {
    let end = addresses.end.min(1 << ADDRESS_BITS).next_multiple_of(WORD);
    if addresses.is_empty() { end..end } else { (addresses.start / WORD * WORD).min(end)..end }
}

#[inline]
fn of(addresses: &Range<usize>) -> *mut [u8] {
    let (words, base) = (words(addresses), BASE.load(Relaxed));
    let count = if base == 0 { 0 } else { words.len() / WORD };
    std::ptr::slice_from_raw_parts_mut((base.max(1) + words.start / WORD) as *mut u8, count)
}

#[inline]
fn read(addresses: &Range<usize>) -> &'static [u8] {
    // SAFETY: all marks are readable for good, and any byte is a mark.
    unsafe { &*of(addresses) }
}

#[inline]
fn union(marks: &[u8]) -> u8 {
    marks.iter().fold(0, |all, mark| all | mark)
}

/// Whether any word has any of these marks.
#[inline]
pub fn any(addresses: &Range<usize>, marks: u8) -> bool {
    read(addresses).chunks(BLOCK).any(|block| union(block) & marks != 0)
}

/// Returns false if the system has no memory for them.
pub fn set(addresses: &Range<usize>, marks: u8) -> bool {
    replace(addresses, 0, marks)
}

/// The same, and clears the `old` ones in the same pass.
pub fn replace(addresses: &Range<usize>, old: u8, marks: u8) -> bool {
    let place = of(addresses);
    // An access may clear the marks of the words beside its own.
    let (start, end) = (place.addr().saturating_sub(BLOCK), place.addr() + place.len() + BLOCK);
    let slabs = (start / SLAB * SLAB).max(BASE.load(Relaxed))..end.next_multiple_of(SLAB);
    let open = |writable: &mut RangeSet<usize>| {
        // SAFETY: the pages are the marks' own.
        let protect = |gap: &Range<usize>| unsafe { pages::protect(gap, OPEN) };
        let open = |gap: Range<usize>| {
            // Those of a large array are all written, so they waste little.
            (place.len() >= SLAB).then(|| pages::prefer_huge(&gap));
            protect(&gap)
        };
        let is_open = writable.get(&slabs.start).is_some_and(|it| it.end >= slabs.end);
        is_open || writable.gaps(&slabs).all(open) && (writable.insert(slabs.clone()), true).1
    };
    let is_open = !place.is_empty() && WRITABLE.with(open) == Some(true);
    if is_open {
        // SAFETY: they are writable from now on.
        unsafe { &mut *place }.iter_mut().for_each(|mark| *mark = *mark & !old | marks);
    }
    is_open || addresses.is_empty()
}

pub fn clear(addresses: &Range<usize>, marks: u8) {
    for block in read(addresses).chunks(BLOCK).filter(|block| union(block) & marks != 0) {
        let block = std::ptr::slice_from_raw_parts_mut(block.as_ptr().cast_mut(), block.len());
        // SAFETY: one of them has been set, so those within a block of it are writable.
        unsafe { &mut *block }.iter_mut().for_each(|mark| *mark &= !marks);
    }
}

/// The runs of whole words in which a log mark has been cleared.
pub fn cleared(addresses: &Range<usize>, mark: u8) -> Vec<Range<usize>> {
    let (mut runs, start) = (Vec::<Range<usize>>::new(), words(addresses).start);
    let mut add = |words: Range<usize>| {
        let run = start + words.start * WORD..start + words.end * WORD;
        match runs.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => runs.push(run),
        }
    };
    for (block, first) in read(addresses).chunks(BLOCK).zip((0..).step_by(BLOCK)) {
        if union(block) & mark == 0 {
            add(first..first + block.len());
        } else if block.iter().fold(mark, |all, it| all & it) == 0 {
            let words = block.iter().zip(first..).filter(|(it, _)| *it & mark == 0);
            words.for_each(|(_, word)| add(word..word + 1));
        }
    }
    runs
}

/// Carries a probe out. Returns whether the access is trapped, which leaves the marks as they were.
#[inline]
pub fn is_trapped(addresses: &Range<usize>, probe: Probe) -> bool {
    // A wrong length may reach over terabytes, where the access itself soon faults.
    let is_absurd =
        || addresses.len() > SLAB && !memory::is_mapped(addresses.start, addresses.len());
    if is_absurd() || !any(addresses, probe.traps | probe.clears) {
        return false;
    }
    any(addresses, probe.traps) || (clear(addresses, probe.clears), false).1
}
