//! What the copy saw, in memory that it shares with the program.

use super::stepper::MAX_STEPS;
use crate::base::modules;
use crate::base::pages::OPEN;
use crate::observe::backtrace::{self, Backtrace};
use accscope_engine::{Access, AccessKind, Coverage, Extent, Mapping, Origin, Width, shift};
use rangemap::RangeSet;
use std::ops::Range;
use std::sync::Arc;

/// An instruction has at most two operands in memory, and scrambled words come on top.
const MAX_ENTRIES: usize = 3 * MAX_STEPS;
const MAX_BACKTRACES: usize = 1024;

/// By their numbers in an entry.
const KINDS: [AccessKind; 6] = {
    use AccessKind::*;
    [Read, Write, Update, Atomic, MaybeWrite, End]
};

/// It holds only numbers, since the program's code in the copy could write anything over it.
#[derive(Clone, Copy)]
struct Entry {
    start: usize,
    end: usize,
    kind: u8,
    /// 0 for exact, 1 for wide and 2 for a vector.
    width: u8,
    /// The backtrace's index plus one, or 0.
    backtrace: u16,
}

/// It starts as zeros.
pub struct Log {
    pub is_isolated: bool,
    /// The code ran to its end.
    pub has_finished: bool,
    /// Some access may have gone unseen.
    pub has_gaps: bool,
    /// Some store to the stale data of a fine mapping may have.
    pub has_overflowed: bool,
    /// The futex that the copy would have waited on for ever, or 0.
    pub awaited_lock: usize,
    /// The address of a fault outside the guards and its backtrace, or zeros.
    pub stray: (usize, Backtrace),
    entry_count: usize,
    backtrace_count: usize,
    backtraces: [Backtrace; MAX_BACKTRACES],
    entries: [Entry; MAX_ENTRIES],
}

impl Log {
    pub fn push(&mut self, addresses: &Range<usize>, kind: AccessKind, width: &Width) {
        let Some(entry) = self.entries.get_mut(self.entry_count) else {
            return self.has_overflowed = true;
        };
        let kind = KINDS.iter().position(|&known| known == kind).unwrap_or(0) as u8;
        let width = u8::from(*width != Width::Exact) + u8::from(matches!(width, Width::Vector(_)));
        *entry = Entry { start: addresses.start, end: addresses.end, kind, width, backtrace: 0 };
        self.entry_count += 1;
    }

    /// Returns the backtrace's number, or 0 if there is no room.
    pub fn add_backtrace(&mut self, backtrace: &Backtrace) -> u16 {
        let known = &self.backtraces[..self.backtrace_count];
        let index = known.iter().rposition(|it| it == backtrace).unwrap_or(known.len());
        let Some(place) = self.backtraces.get_mut(index) else { return 0 };
        (*place, self.backtrace_count) = (*backtrace, self.backtrace_count.max(index + 1));
        index as u16 + 1
    }

    /// Gives the latest entry a backtrace.
    pub fn attach(&mut self, backtrace: u16) {
        if !self.has_overflowed {
            self.entries[self.entry_count - 1].backtrace = backtrace;
        }
    }

    fn entries(&self) -> impl Iterator<Item = (&Entry, AccessKind)> {
        let entries = self.entries.iter().take(self.entry_count).filter(|it| it.start < it.end);
        entries.filter_map(|entry| Some((entry, *KINDS.get(usize::from(entry.kind))?)))
    }

    /// The accesses that were stepped through, each moved by what `distance` says of it.
    pub fn accesses(&self, distance: impl Fn(&Range<usize>) -> usize) -> Vec<Access> {
        let backtraces = self.backtraces.iter().take(self.backtrace_count);
        let origins: Vec<_> = backtraces.map(|it| Arc::new(backtrace::origin(it))).collect();
        let access = |(entry, kind): (&Entry, AccessKind)| {
            let distance = distance(&(entry.start..entry.end));
            let addresses = entry.start.wrapping_add(distance)..entry.end.wrapping_add(distance);
            let width = match entry.width {
                0 => Width::Exact,
                1 => Width::Wide,
                _ => Width::Vector(addresses.clone()),
            };
            let origin = origins.get(usize::from(entry.backtrace).wrapping_sub(1)).cloned();
            Access { addresses, kind, width, origin }
        };
        self.entries().filter(|&(_, kind)| kind != AccessKind::MaybeWrite).map(access).collect()
    }

    /// The addresses of all entries of a kind.
    pub fn addresses(&self, wanted: AccessKind) -> RangeSet<usize> {
        self.entries().filter(|&(_, kind)| kind == wanted).map(|(it, _)| it.start..it.end).collect()
    }

    /// Whether the first store to each page is known, and every store to a fine mapping's stale data
    /// has an entry or lies in a `MaybeWrite`.
    pub fn knows_stores(&self) -> bool {
        self.has_finished && !self.has_overflowed
    }

    pub fn is_complete(&self) -> bool {
        self.knows_stores() && !self.has_gaps
    }

    /// The coverage of a mapping whose bad pages were closed, and which the copy found at `base`.
    pub fn coverage(
        &self,
        mapping: &Mapping,
        base: usize,
        unsure: &RangeSet<usize>,
    ) -> Vec<Coverage> {
        let whole = 0..mapping.host.len();
        let cover =
            |offsets, extent| Coverage { mapping: mapping.id, offsets, extent, thread: None };
        if self.is_complete() {
            vec![cover(whole, Extent::All)]
        } else if self.knows_stores() && mapping.is_fine() {
            let addresses = shift(&whole, base);
            let known = unsure.gaps(&addresses).filter_map(|gap| mapping.clip(base, &gap));
            known.map(|offsets| cover(offsets, Extent::Stores)).collect()
        } else {
            Vec::new()
        }
    }

    pub fn stray(&self) -> Option<(usize, Origin)> {
        let (address, backtrace) = &self.stray;
        (backtrace[0] != 0).then(|| (*address, backtrace::origin(backtrace)))
    }

    /// Whether another thread was loading a library at the fork, as the first to exit does.
    pub fn met_the_loader(&self) -> bool {
        // SAFETY: it takes no pointer.
        let loader = || unsafe { libc::getauxval(libc::AT_BASE) } as usize;
        self.awaited_lock != 0
            && modules::around(self.awaited_lock).is_some_and(|it| it.span().contains(&loader()))
    }
}

pub struct SharedLog(*mut Log);

impl SharedLog {
    pub fn new() -> Option<Self> {
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping, and zeros are an empty log.
        let log = unsafe { libc::mmap(0 as _, size_of::<Log>(), OPEN, flags, -1, 0) };
        (log != libc::MAP_FAILED).then(|| Self(log.cast()))
    }

    /// For the copy, while the program waits for it.
    pub fn leak(self) -> &'static mut Log {
        // SAFETY: the mapping is this value's own, and is now never removed.
        unsafe { &mut *std::mem::ManuallyDrop::new(self).0 }
    }
}

impl std::ops::Deref for SharedLog {
    type Target = Log;

    fn deref(&self) -> &Log {
        // SAFETY: the mapping lives as long as this does, and the copy has gone.
        unsafe { &*self.0 }
    }
}

impl Drop for SharedLog {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.0.cast(), size_of::<Log>()) };
    }
}
