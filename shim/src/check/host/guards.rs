//! Protects the pages that lie wholly inside mapped arrays on the heap and in static data.
//!
//! [`protection`] keeps system calls off them. None is protected under MPI, whose other processes
//! and network cards use memory without any call of this one's.

use super::super::budget::Budget;
use super::super::shadow::{BAD_ON_HOST, Kind, Shadow, overlap, shift};
use super::super::{Key, interest, lifetime};
use crate::arch::PAGE;
use crate::fault::{self, OPEN};
use crate::protection::{self, Lease};
use crate::{modules, session};
use rangemap::RangeMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// After this many faults the rest of an array is opened, since the host is going through it.
const MOST_FAULTS: u32 = 16;
const MOST_PIECES: usize = 64;
const FAULT_COST: Duration = Duration::from_micros(10);
/// Asking /proc about the threads and their signals.
const REFUSAL_COST: Duration = Duration::from_micros(100);

static CHANGES: AtomicU64 = AtomicU64::new(0);

/// How often pages have been protected.
pub fn changes() -> u64 {
    CHANGES.load(SeqCst)
}

struct Guard {
    pages: Range<usize>,
    /// `None` where the pages are of a kind that is not protected.
    lease: Option<Lease>,
    /// What is still protected while the lease holds, and how.
    pieces: RangeMap<usize, i32>,
    faults: u32,
    /// The shadow's version, and how many downloads were awaited, when the pieces were chosen.
    basis: (u64, usize),
}

impl Guard {
    fn protect(&self, pages: &Range<usize>, protection: i32) -> bool {
        CHANGES.fetch_add(1, SeqCst);
        self.lease.as_ref().is_some_and(|lease| lease.protect(pages, protection))
    }

    fn was_revoked(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.holds())
    }
}

#[derive(Default)]
pub struct Guards {
    guards: BTreeMap<Key, Guard>,
    /// Whether pages can be protected until the next directive.
    is_possible: bool,
    is_under_mpi: bool,
    has_told_refusal: bool,
}

impl Guards {
    /// The host is about to run, with these mappings.
    pub fn prepare<'a>(&mut self, shadows: impl Iterator<Item = &'a Shadow>, budget: &mut Budget) {
        self.guards.retain(|_, guard| !guard.was_revoked());
        let mut candidates = shadows.filter(|shadow| shadow.can_be_guarded()).peekable();
        self.is_possible = false;
        if candidates.peek().is_none() || self.is_under_mpi || !budget.has_some() {
            return;
        }
        if modules::has("libmpi") {
            self.is_under_mpi = true;
            return self.guards.clear();
        }
        match protection::prepare() {
            Ok(()) => self.is_possible = true,
            Err(reason) => {
                budget.charge(REFUSAL_COST);
                if !self.has_told_refusal && candidates.any(Shadow::is_worth_watching) {
                    self.has_told_refusal = true;
                    session::caveat(&format!(
                        "some host reads of stale data may have gone unseen: pages were not protected, because {reason}"
                    ));
                }
            }
        }
    }

    fn holding(&self, key: Key) -> Option<&Guard> {
        self.guards.get(&key).filter(|guard| !guard.was_revoked())
    }

    /// Stale pages are closed, and the others made read-only to learn where the host writes.
    pub fn arm<'a>(
        &mut self,
        key: Key,
        shadow: &Shadow,
        awaited: impl Iterator<Item = &'a Range<usize>>,
        budget: &mut Budget,
    ) {
        let pages = fault::pages_within(&shadow.host);
        if !self.is_possible || !shadow.can_be_guarded() {
            return;
        }
        let awaited: Vec<_> = awaited.filter(|hosts| overlap(hosts, &pages)).cloned().collect();
        let basis = (shadow.version, awaited.len());
        if self.guards.get(&key).is_some_and(|guard| guard.basis == basis) || !budget.has_some() {
            return;
        }
        self.guards.remove(&key);
        let pieces = RangeMap::new();
        let mut guard =
            Guard { pages: pages.clone(), lease: None, pieces, faults: MOST_FAULTS, basis };
        if self.may_guard(&pages) {
            // SAFETY: the pages are writable data whose end is noticed, and `fault` opens them.
            let Some(lease) = (unsafe { Lease::take(&pages) }) else { return };
            guard.lease = Some(lease);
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
            budget.charge(MOST_FAULTS * FAULT_COST + shadow.cost(&shadow.all()) / 8);
            guard.faults = 0;
            if !guard.pieces.iter().all(|(piece, &protection)| guard.protect(piece, protection)) {
                return;
            }
        }
        self.guards.insert(key, guard);
    }

    /// Whether a mapping is large, and of a kind whose pages are protected.
    pub fn could_cover(&self, shadow: &Shadow) -> bool {
        const LARGE: usize = 64 * PAGE;
        shadow.host.len() >= LARGE && shadow.can_be_guarded() && self.is_possible
    }

    fn may_guard(&self, pages: &Range<usize>) -> bool {
        !modules::is_read_only(pages.start)
            && lifetime::is_heap_or_static(pages.start)
            && !self.covers_any(pages)
            && !interest::is_shunned(pages)
    }

    pub fn covers_any(&self, addresses: &Range<usize>) -> bool {
        !addresses.is_empty() && self.guards.values().any(|guard| guard.pieces.overlaps(addresses))
    }

    pub fn pieces(&self, key: Key) -> impl Iterator<Item = Range<usize>> {
        self.holding(key)
            .into_iter()
            .flat_map(|guard| guard.pieces.iter().map(|(piece, _)| piece.clone()))
    }

    /// A mapping's protected pages, if the host has written none of them.
    pub fn intact(&self, key: Key) -> Option<Range<usize>> {
        self.holding(key).filter(|guard| guard.faults == 0).map(|guard| guard.pages.clone())
    }

    pub fn make_readable(&mut self, key: Key, addresses: &Range<usize>) {
        let Some(guard) = self.guards.get_mut(&key).filter(|_| !addresses.is_empty()) else {
            return;
        };
        for page in fault::pages_around(addresses).step_by(PAGE) {
            if guard.pieces.get(&page) == Some(&libc::PROT_NONE) {
                guard.protect(&(page..page + PAGE), libc::PROT_READ);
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
        if guard.faults < MOST_FAULTS && guard.protect(page, OPEN) {
            guard.pieces.remove(page.clone());
        } else {
            guard.lease = None;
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

impl Shadow {
    fn can_be_guarded(&self) -> bool {
        !fault::pages_within(&self.host).is_empty()
            && !self.dead
            && self.frame.is_none()
            && self.kind != Kind::Declared
    }
}
