//! Protects the pages that lie wholly inside mapped arrays on the heap and in static data. Stale ones
//! are closed, and the others made read-only to learn where the host writes.
//!
//! [`protection`] keeps system calls off them. None is protected under MPI, whose other processes
//! and network cards use memory without any call of this one's.

use super::budget::cost;
use super::targets::{self, Layout};
use super::{CatchUp, Context, Observer, access_of, backtrace, interest};
use crate::base::arch::PAGE;
use crate::base::fault::Fault;
use crate::base::pages::{self, OPEN};
use crate::base::protection::{self, Lease};
use crate::base::{modules, thread};
use accscope_engine::{Access, AccessKind, BAD_ON_HOST, BlindSpot, Coverage, Extent, Mapping};
use accscope_engine::{MappingId, Pc, Width, intersect, overlap, shift};
use rangemap::RangeMap;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// After this many faults the rest of an array is opened, since the host is going through it.
const MAX_FAULTS: u32 = 16;
/// Each piece takes a system call, and one of the process's limited mappings.
const MAX_PIECES: usize = 64;

/// How often pages have been protected.
static CHANGES: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct PageGuards {
    guards: BTreeMap<MappingId, Guard>,
    /// Whether pages can be protected until the next directive, and if not, why.
    is_possible: bool,
    refusal: Option<protection::Refusal>,
    is_under_mpi: bool,
}

struct Guard {
    pages: Range<usize>,
    /// `None` where the pages are of a kind that is not protected.
    lease: Option<Lease>,
    /// What is still protected while the lease holds, and how.
    pieces: RangeMap<usize, i32>,
    faults: u32,
    /// The version of the states, and how many downloads were queued, when the pieces were chosen.
    basis: (u64, usize),
}

impl Guard {
    fn protect(&self, pages: &Range<usize>, protection: i32) -> bool {
        CHANGES.fetch_add(1, SeqCst);
        self.lease.as_ref().is_some_and(|lease| lease.protect(pages, protection))
    }

    fn holds(&self) -> bool {
        self.lease.as_ref().is_some_and(Lease::holds)
    }

    /// Whether the host has touched none of the pages.
    fn is_intact(&self) -> bool {
        self.holds() && self.faults == 0
    }

    fn make_readable(&mut self, addresses: &Range<usize>) {
        for page in pages::around(addresses).step_by(PAGE).filter(|_| !addresses.is_empty()) {
            if self.pieces.get(&page) == Some(&libc::PROT_NONE) {
                self.protect(&(page..page + PAGE), libc::PROT_READ);
                self.pieces.insert(page..page + PAGE, libc::PROT_READ);
            }
        }
    }
}

fn can_guard(mapping: &Mapping, context: &Context) -> bool {
    !pages::within(&mapping.host).is_empty()
        && !mapping.has_ended
        && context.targets[mapping.id].frame.is_none()
        && context.targets[mapping.id].layout != Layout::Declared
}

impl PageGuards {
    fn arm(&mut self, mapping: &Mapping, context: &mut Context) {
        let pages = pages::within(&mapping.host);
        let downloads = context.engine.queued_downloads().iter().map(|it| it.hosts.clone());
        let downloads: Vec<_> = downloads.filter(|hosts| overlap(hosts, &pages)).collect();
        let basis = (mapping.states.version(), downloads.len());
        let is_current = self.guards.get(&mapping.id).is_some_and(|guard| guard.basis == basis);
        if is_current || !context.budget.has_some() {
            return;
        }
        self.guards.remove(&mapping.id);
        let pieces = RangeMap::new();
        let mut guard = Guard { pages: pages.clone(), lease: None, pieces, faults: 0, basis };
        if self.may_protect(&pages) {
            // SAFETY: the pages are writable data whose end is noticed, and `on_fault` opens them.
            let Some(lease) = (unsafe { Lease::take(&pages) }) else { return };
            guard.lease = Some(lease);
            guard.pieces.insert(pages.clone(), libc::PROT_READ);
            let stale = mapping.host_reads_matter().then(|| mapping.states.runs(BAD_ON_HOST));
            let stale =
                stale.iter().flatten().map(|run| shift(&mapping.offsets(run), mapping.host.start));
            let closed =
                stale.chain(downloads).map(|hosts| intersect(&pages::around(&hosts), &pages));
            guard.pieces.extend(closed.filter(|it| !it.is_empty()).map(|it| (it, libc::PROT_NONE)));
            if guard.pieces.len() > MAX_PIECES {
                guard.pieces.insert(pages.clone(), libc::PROT_NONE);
            }
            context.budget.charge(MAX_FAULTS * cost::FAULT + cost::protection(pages.len()));
            if !guard.pieces.iter().all(|(piece, &protection)| guard.protect(piece, protection)) {
                return;
            }
        }
        self.guards.insert(mapping.id, guard);
    }

    fn may_protect(&self, pages: &Range<usize>) -> bool {
        !modules::is_read_only(pages.start)
            && targets::is_heap_or_static(pages.start)
            && !self.guards.values().any(|guard| guard.pieces.overlaps(pages))
            && !interest::is_excluded(pages)
    }
}

impl Observer for PageGuards {
    fn offer(&mut self, context: &mut Context) {
        self.guards.retain(|_, guard| guard.lease.is_none() || guard.holds());
        self.is_possible = false;
        let is_wanted = !self.is_under_mpi && context.recent().any(|it| can_guard(it, context));
        if !is_wanted || !context.budget.has_some() {
            return;
        }
        if modules::has("libmpi") {
            self.is_under_mpi = true;
            return self.guards.clear();
        }
        self.refusal = protection::prepare().err();
        self.is_possible = self.refusal.is_none();
        if !self.is_possible {
            return context.budget.charge(2 * cost::SETTING);
        }
        // The ends of a fine mapping are too large a part of it to be left out.
        let large = context.recent().filter(|it| it.host.len() >= super::snapshots::MAX_FINE);
        let large: Vec<_> = large.filter(|it| can_guard(it, context)).map(|it| it.id).collect();
        context.report.offered.extend(large);
    }

    fn host_resumes(&mut self, _: Pc, context: &mut Context) {
        for mapping in context.recent().rev() {
            if self.is_possible && can_guard(mapping, context) {
                self.arm(mapping, context);
            }
        }
    }

    fn review(&mut self, context: &mut Context) {
        let report = &mut *context.report;
        // Neither a protected page nor a watchpoint shows what a system call writes.
        for addresses in protection::take_overwritten() {
            let kind = AccessKind::MaybeWrite;
            report.accesses.push(Access { addresses, kind, width: Width::Wide, origin: None });
        }
        for (&id, guard) in self.guards.iter().filter(|(_, guard)| guard.holds()) {
            let mapping = &context.engine.table()[id];
            let cover = |offsets, extent| Coverage { mapping: id, offsets, extent, thread: None };
            let whole = 0..mapping.host.len();
            report.coverage.extend(guard.is_intact().then(|| cover(whole, Extent::FirstStore)));
            for (piece, &protection) in guard.pieces.iter() {
                let extent =
                    if protection == libc::PROT_NONE { Extent::All } else { Extent::Stores };
                let offsets =
                    mapping.clip_host(piece).map(|it| mapping.offsets(&mapping.granules(&it)));
                report.coverage.extend(offsets.map(|offsets| cover(offsets, extent)));
            }
        }
        let what = "some host reads of stale data may have gone unseen: pages were not protected";
        report.blind_spots.extend(self.refusal.map(|because| BlindSpot { what, because }));
    }

    fn on_fault(&mut self, fault: &Fault, context: &mut Context) -> bool {
        let page = page_of(fault);
        let mut guards = self.guards.values_mut().filter(|_| may_be_ours(fault));
        let Some(guard) = guards.find(|guard| guard.pieces.overlaps(&page)) else { return false };
        guard.faults += 1;
        if guard.faults < MAX_FAULTS && guard.protect(&page, OPEN) {
            guard.pieces.remove(page.clone());
        } else {
            guard.lease = None;
            guard.pieces.clear();
        }
        if !thread::is_in_runtime() {
            let origin = Arc::new(backtrace::origin(&backtrace::of_fault(fault.context.pc())));
            for mut operand in fault.context.operands_at(fault.address()) {
                operand.addresses = intersect(&operand.addresses, &page);
                context.report.accesses.extend(access_of(operand, &origin));
            }
        }
        true
    }

    /// Pages that the host has not written need no comparing, and stay protected.
    fn catch_up(&mut self, request: &CatchUp, context: &mut Context) {
        let mapping = &context.engine.table()[request.mapping];
        let is_current = context.snapshots.host_is_current.contains(&mapping.id);
        match self.guards.get_mut(&mapping.id).filter(|guard| is_current && guard.is_intact()) {
            Some(guard) => {
                let inside =
                    mapping.whole_granules(&mapping.clip_host(&guard.pages).unwrap_or(0..0));
                // An edge's granule can reach into a protected page.
                for edge in [0..inside.start, inside.end..mapping.all().end] {
                    guard.make_readable(&shift(&mapping.offsets(&edge), mapping.host.start));
                }
                context.report.unwritten = inside;
            }
            None => self.open(&mapping.host),
        }
    }

    fn open(&mut self, hosts: &Range<usize>) {
        self.guards.retain(|_, guard| !overlap(&guard.pages, hosts));
    }

    fn unwatch(&mut self, mapping: MappingId, _: &Range<usize>) {
        self.guards.remove(&mapping);
    }
}

fn page_of(fault: &Fault) -> Range<usize> {
    pages::around(&(fault.address()..fault.address() + 1))
}

pub fn may_be_ours(fault: &Fault) -> bool {
    const ACCESS_DENIED: i32 = 2;
    fault.is_access() && fault.info.si_code == ACCESS_DENIED
}

/// Whether a fault is mended, given the observers' answer to it.
pub fn settle(fault: &Fault, answer: Option<bool>) -> bool {
    thread_local!(static RETRIED: Cell<(usize, u64)> = const { Cell::new((0, 0)) });
    // With no answer, it is the checks themselves that have touched a page, if it is leased.
    answer.unwrap_or_else(|| protection::open(&page_of(fault))) || {
        // Another thread may have opened the page since, so the first fault there is tried again.
        let attempt = (page_of(fault).start, CHANGES.load(SeqCst));
        attempt.1 > 0 && RETRIED.replace(attempt) != attempt
    }
}
