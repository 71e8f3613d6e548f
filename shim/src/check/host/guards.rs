//! Protects the pages that lie wholly inside mapped arrays on the heap and in static data.
//!
//! A system call on a protected page fails instead of faulting. So pages are opened before the calls
//! that libc makes on a program's buffers, and none is protected where MPI might use it.

use super::super::budget::Budget;
use super::super::shadow::{BAD_ON_HOST, Kind, Shadow, overlap, shift};
use super::super::{Key, interest, lifetime};
use crate::arch::PAGE;
use crate::fault::{self, OPEN};
use crate::{modules, watch};
use rangemap::RangeMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

/// After this many faults the rest of an array is opened, since the host is going through it.
const MOST_FAULTS: u32 = 16;
const MOST_PIECES: usize = 64;
const FAULT_COST: Duration = Duration::from_micros(10);

static FORBIDDEN: AtomicBool = AtomicBool::new(false);
static CHANGES: AtomicU64 = AtomicU64::new(0);
static LOWEST: AtomicUsize = AtomicUsize::new(usize::MAX);
static HIGHEST: AtomicUsize = AtomicUsize::new(0);

pub fn forbid() {
    FORBIDDEN.store(true, SeqCst);
}

/// How often a protection has been set or lifted.
pub fn changes() -> u64 {
    CHANGES.load(SeqCst)
}

pub fn was_ever_guarded(address: usize) -> bool {
    (LOWEST.load(Relaxed)..HIGHEST.load(Relaxed)).contains(&address)
}

fn protect(pages: &Range<usize>, protection: i32) -> bool {
    CHANGES.fetch_add(1, SeqCst);
    // SAFETY: the handler opens a page for whatever touches it, and they were writable before.
    unsafe { fault::protect(pages, protection) }
}

struct Guard {
    pages: Range<usize>,
    /// What is still protected, and how.
    pieces: RangeMap<usize, i32>,
    faults: u32,
    /// The shadow's version, and how many downloads were awaited, when the pieces were chosen.
    basis: (u64, usize),
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.pieces.is_empty() {
            protect(&self.pages, OPEN);
        }
    }
}

#[derive(Default)]
pub struct Guards {
    guards: BTreeMap<Key, Guard>,
}

impl Guards {
    /// Stale pages are closed, and the others made read-only to learn where the host writes.
    pub fn arm<'a>(
        &mut self,
        key: Key,
        shadow: &Shadow,
        awaited: impl Iterator<Item = &'a Range<usize>>,
        budget: &mut Budget,
    ) {
        let pages = fault::pages_within(&shadow.host);
        if pages.is_empty()
            || FORBIDDEN.load(SeqCst)
            || shadow.dead
            || shadow.frame.is_some()
            || shadow.kind == Kind::Declared
        {
            return;
        }
        let awaited: Vec<_> = awaited.filter(|hosts| overlap(hosts, &pages)).cloned().collect();
        let basis = (shadow.version, awaited.len());
        if self.guards.get(&key).is_some_and(|guard| guard.basis == basis) || !budget.has_some() {
            return;
        }
        self.guards.remove(&key);
        let mut guard =
            Guard { pages: pages.clone(), pieces: RangeMap::new(), faults: MOST_FAULTS, basis };
        if self.may_guard(&pages) {
            guard.pieces.insert(pages.clone(), libc::PROT_READ);
            let stale =
                if shadow.is_worth_watching() { shadow.runs(BAD_ON_HOST) } else { Vec::new() };
            let stale = stale.iter().map(|run| shift(&shadow.offsets(run), shadow.host.start));
            for around in stale
                .chain(awaited)
                .map(|hosts| fault::pages_around(&hosts))
                .filter(|around| overlap(around, &pages))
            {
                guard.pieces.insert(
                    around.start.max(pages.start)..around.end.min(pages.end),
                    libc::PROT_NONE,
                );
            }
            if guard.pieces.len() > MOST_PIECES {
                guard.pieces.insert(pages.clone(), libc::PROT_NONE);
            }
            LOWEST.fetch_min(pages.start, Relaxed);
            HIGHEST.fetch_max(pages.end, Relaxed);
            budget.charge(MOST_FAULTS * FAULT_COST + shadow.cost(&shadow.all()) / 8);
            guard.faults = 0;
            if !guard.pieces.iter().all(|(piece, &protection)| protect(piece, protection)) {
                return;
            }
        }
        self.guards.insert(key, guard);
    }

    /// Whether a mapping is large, and of a kind whose pages are protected.
    pub fn could_cover(&self, shadow: &Shadow) -> bool {
        const LARGE: usize = 64 * PAGE;
        shadow.host.len() >= LARGE
            && shadow.frame.is_none()
            && shadow.kind != Kind::Declared
            && !FORBIDDEN.load(SeqCst)
    }

    fn may_guard(&self, pages: &Range<usize>) -> bool {
        let blocked = fault::set_mask(libc::SIG_BLOCK, None);
        let modules = modules::all();
        // SAFETY: it is a valid set.
        let can_fault = unsafe { libc::sigismember(&blocked, libc::SIGSEGV) } == 0;
        if modules.iter().any(|module| module.is_named("libmpi") || module.is_named("liburing")) {
            forbid();
            return false;
        }
        can_fault
            && !modules::is_read_only(pages.start)
            && lifetime::is_heap_or_static(pages.start)
            && !self.covers_any(pages)
            && !interest::is_shunned(pages)
            && !watch::io::may_be_busy(pages)
    }

    pub fn covers_any(&self, addresses: &Range<usize>) -> bool {
        !addresses.is_empty() && self.guards.values().any(|guard| guard.pieces.overlaps(addresses))
    }

    pub fn pieces(&self, key: Key) -> impl Iterator<Item = Range<usize>> {
        self.guards
            .get(&key)
            .into_iter()
            .flat_map(|guard| guard.pieces.iter().map(|(piece, _)| piece.clone()))
    }

    /// A mapping's protected pages, if the host has written none of them.
    pub fn intact(&self, key: Key) -> Option<Range<usize>> {
        self.guards.get(&key).filter(|guard| guard.faults == 0).map(|guard| guard.pages.clone())
    }

    pub fn make_readable(&mut self, key: Key, addresses: &Range<usize>) {
        let Some(guard) = self.guards.get_mut(&key).filter(|_| !addresses.is_empty()) else {
            return;
        };
        for page in fault::pages_around(addresses).step_by(PAGE) {
            if guard.pieces.get(&page) == Some(&libc::PROT_NONE) {
                protect(&(page..page + PAGE), libc::PROT_READ);
                guard.pieces.insert(page..page + PAGE, libc::PROT_READ);
            }
        }
    }

    /// Opens a page that has faulted, and returns whether it was protected here.
    pub fn fault(&mut self, page: &Range<usize>) -> bool {
        let Some(guard) = self.guards.values_mut().find(|guard| guard.pieces.overlaps(page)) else {
            return false;
        };
        guard.faults += 1;
        // Splitting a mapping can fail where joining it cannot.
        if guard.faults < MOST_FAULTS && protect(page, OPEN) {
            guard.pieces.remove(page.clone());
        } else {
            protect(&guard.pages, OPEN);
            guard.pieces.clear();
        }
        true
    }

    pub fn open(&mut self, addresses: &Range<usize>) {
        self.guards.retain(|_, guard| !overlap(&guard.pages, addresses));
    }

    pub fn release(&mut self, key: Key) {
        self.guards.remove(&key);
    }
}
