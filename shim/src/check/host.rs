//! The host's own code, between two directives.

use super::{Checks, concerning};
use crate::base::fault::Fault;
use crate::base::thread;
use crate::observe::{Report, backtrace, dry_run, interest};
use accscope_engine::{Access, AccessKind, MappingId, Pc, Width};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// The program protects or locks these addresses for itself.
pub fn never_guard(addresses: Range<usize>) {
    interest::exclude(&addresses);
    concerning(addresses.clone(), |checks| checks.open(&addresses));
}

/// A system call is about to read or write these addresses.
pub fn system_call(addresses: Range<usize>, reads: bool, pc: Pc) {
    let kind = if reads { AccessKind::Read } else { AccessKind::Write };
    concerning(addresses.clone(), |checks| match thread::is_in_runtime() {
        true => checks.open(&addresses),
        false => checks.call_accesses(addresses, kind, Width::Wide, pc),
    });
}

/// The directive at `pc` passes the host's value at these addresses to its kernel.
pub fn passing_value(addresses: Range<usize>, pc: Pc) {
    concerning(addresses.clone(), |checks| {
        checks.call_accesses(addresses, AccessKind::Read, Width::Exact, pc);
    });
}

impl Checks {
    /// The host is about to run. In the copy of a dry run, it does.
    pub(super) fn begin_interval(&mut self, pc: Pc) {
        let mut report = Report { forbidden: self.exposed.shared_with_mpi(), ..Report::default() };
        let all = 0..self.observers.len();
        self.ask_some(all.clone(), &mut report, |observer, context| observer.offer(context));
        for index in all {
            self.ask_some(index..index + 1, &mut report, |observer, context| {
                observer.host_resumes(pc, context)
            });
            if dry_run::is_copy() {
                return;
            }
            // What one has foreseen changes what the next has to watch.
            self.host_accessed(&report.accesses);
            report.accesses.clear();
            if let Some((address, origin)) = report.stray.take() {
                self.exposed.will_be_used(address, &origin.backtrace);
            }
            if report.is_complete {
                return;
            }
        }
    }

    pub(super) fn end_interval(&mut self) {
        let (mut review, all) = (self.review(), 0..self.observers.len());
        self.ask_some(all, &mut review, |observer, context| observer.host_pauses(context));
        self.judge(|engine, _| engine.end_interval(review.coverage, &review.blind_spots));
    }

    pub(super) fn on_fault(&mut self, fault: &Fault) -> bool {
        let mut is_claimed = false;
        let report = self.ask(|observer, context| {
            is_claimed = is_claimed || observer.on_fault(fault, context);
        });
        self.host_is_accessing(report.accesses);
        is_claimed
    }

    fn review(&mut self) -> Report {
        let mut report = self.ask(|observer, context| observer.review(context));
        self.host_accessed(&std::mem::take(&mut report.accesses));
        report
    }

    fn call_accesses(&mut self, addresses: Range<usize>, kind: AccessKind, width: Width, pc: Pc) {
        self.open(&addresses);
        let origin = Some(Arc::new(backtrace::origin(&backtrace::of_call(pc))));
        self.host_is_accessing(vec![Access { addresses, kind, width, origin }]);
    }

    /// Takes in what this thread is doing at this moment.
    fn host_is_accessing(&mut self, accesses: Vec<Access>) {
        if accesses.is_empty() {
            return;
        }
        let Report { coverage, .. } = self.review();
        let table = self.engine.table();
        let touched = |wanted: fn(AccessKind) -> bool| -> BTreeSet<MappingId> {
            let accesses = accesses.iter().filter(|access| wanted(access.kind));
            accesses.flat_map(|access| table.on_host(&access.addresses)).collect()
        };
        let (read, written) = (touched(AccessKind::reads), touched(AccessKind::writes));
        // Unwinding is slow, so it is left for where a return would explain a bad read.
        let has_returned = |&&id: &&MappingId| {
            let is_suspect = read.contains(&id) && table[id].host_reads_matter();
            self.targets[id]
                .frame
                .is_some_and(|frame| !frame.lives() || is_suspect && frame.is_unwound())
        };
        let end = |&id: &MappingId| {
            let (addresses, kind) = (table[id].host.clone(), AccessKind::End);
            Access { addresses, kind, width: Width::Wide, origin: None }
        };
        let ends = read.union(&written).filter(has_returned).map(end);
        self.host_accessed(&ends.chain(accesses).collect::<Vec<_>>());
        for id in written {
            self.judge(|engine, _| engine.review_interval(id, coverage.clone()));
        }
    }

    pub(super) fn host_accessed(&mut self, accesses: &[Access]) {
        if !accesses.is_empty() {
            self.judge(|engine, contents| engine.host_accessed(accesses, contents));
        }
    }
}
