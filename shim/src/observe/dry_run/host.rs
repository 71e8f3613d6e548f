//! Runs the host's own code ahead, from the end of one directive up to the next. That sees everything,
//! for a short way and until the program needs the outside world.

use super::recorder::{Recorder, Region};
use super::stepper::{ALLOWANCE, Guard, SAMPLED, WHILE_FILLING};
use super::{HOST_LIMIT, Outcome};
use crate::base::arch::PAGE;
use crate::base::{modules, pages, thread};
use crate::observe::Context;
use accscope_engine::{AccessKind, BAD_ON_HOST, Coverage, Extent, Mapping, Pc, State, shift};
use std::ops::Range;

/// In a mapping of up to so many bytes, so many writes to each page are stepped through to find the
/// first one to the mapping itself. In a larger one only the first write to each page is.
const SMALL: usize = 8 * PAGE;
const FOR_FIRST_WRITE: usize = 400;
/// Up to so many stale pages, reads of them are stepped through for as long as a dry run can afford;
/// and up to so many, writes too.
const FEW_TO_READ: usize = 32;
const FEW_TO_FILL: usize = 4;

/// Reports the accesses, and returns the coverage.
pub fn observe(pc: Pc, context: &mut Context) -> Vec<Coverage> {
    let targets = context.targets;
    let is_wanted = |mapping: &&Mapping| {
        mapping.host_reads_matter()
            || mapping.is_judged() && (mapping.is_fine() || targets[mapping.id].frame.is_some())
    };
    if !is_worthwhile(pc, context.recent().any(|it| is_wanted(&it)), context) {
        return Vec::new();
    }
    let mappings: Vec<&Mapping> = context.recent().filter(is_wanted).collect();
    let downloads: Vec<_> =
        context.engine.queued_downloads().iter().map(|it| it.hosts.clone()).collect();
    // Both ask the dynamic linker, whose lock another thread may hold at the fork.
    let (libraries, guards) = (Recorder::libraries(), guards(&mappings, &downloads));
    let prepare = || {
        for pages in &context.report.forbidden {
            // SAFETY: this is the copy, which ends at a fault there.
            unsafe { pages::protect(pages, libc::PROT_NONE) };
        }
        let region = |mapping: &&Mapping| {
            let region = Region::new(mapping, mapping.host.start, targets[mapping.id].frame);
            match mapping.host_reads_matter() {
                true => {
                    region.with_bad(mapping, BAD_ON_HOST, &[State::DeviceNewer], context.snapshots)
                }
                false => region,
            }
        };
        let recorder = Recorder {
            regions: mappings.iter().map(region).collect(),
            off_limits: downloads.iter().filter(|it| !it.is_empty()).cloned().collect(),
            traces_first_writes: true,
            libraries: libraries.clone(),
            ..Recorder::default()
        };
        (guards.clone(), recorder)
    };
    let Outcome::Done(log) = super::begin(context.budget, HOST_LIMIT, prepare) else {
        return Vec::new();
    };
    context.report.accesses.extend(log.accesses(|_| 0));
    context.report.is_complete = log.is_complete();
    context.report.stray = (!context.report.forbidden.is_empty()).then(|| log.stray()).flatten();
    let (ended, unsure) = (log.addresses(AccessKind::End), log.addresses(AccessKind::MaybeWrite));
    let mut coverage = Vec::new();
    // Where the memory has gone, the same call may follow, and fill it with the same values.
    for mapping in mappings.iter().filter(|it| log.knows_stores() && !ended.overlaps(&it.host)) {
        let (offsets, extent) = (0..mapping.host.len(), Extent::FirstStore);
        coverage.push(Coverage { mapping: mapping.id, offsets, extent, thread: None });
        if mapping.host_reads_matter() {
            coverage.extend(log.coverage(mapping, mapping.host.start, &unsure));
        }
    }
    let thread = Some(thread::with(thread::Thread::number));
    coverage.into_iter().map(|part| Coverage { thread, ..part }).collect()
}

fn is_worthwhile(pc: Pc, has_mappings: bool, context: &mut Context) -> bool {
    // Otherwise, what others have offered is left to them, since they cost less than a fork.
    let can_afford_all = context.budget.in_grace_period() && context.device.is_local();
    let is_needed = |mapping: &Mapping| {
        mapping.host_reads_matter()
            && (can_afford_all || !context.report.offered.contains(&mapping.id))
    };
    let is_urgent =
        !context.engine.queued_downloads().is_empty() || context.recent().any(is_needed);
    let budget = &mut *context.budget;
    let is_due = match is_urgent {
        true => budget.allows(("host reads", pc)) || budget.in_grace_period(),
        false => has_mappings && can_afford_all && budget.allows(("host writes", pc)),
    };
    is_due || !context.report.forbidden.is_empty() && budget.allows(("forbidden pages", pc))
}

fn guards(mappings: &[&Mapping], downloads: &[Range<usize>]) -> Vec<Guard> {
    let mut closed: Vec<Range<usize>> = downloads.iter().map(pages::around).collect();
    let mut guards = Vec::new();
    for mapping in mappings {
        if mapping.address.is_some() && !modules::is_read_only(mapping.host.start) {
            let allowance = if mapping.host.len() <= SMALL { FOR_FIRST_WRITE } else { 1 };
            let guard = Guard::closed(pages::around(&mapping.host), allowance, allowance, false);
            guards.push(Guard { protection: libc::PROT_READ, ..guard });
        }
        if mapping.host_reads_matter() {
            let around = |run| pages::around(&shift(&mapping.offsets(&run), mapping.host.start));
            closed.extend(mapping.states.runs(BAD_ON_HOST).into_iter().map(around));
            closed.dedup();
        }
    }
    let count: usize = closed.iter().map(|pages| pages.len() / PAGE).sum();
    let allowance = if count <= FEW_TO_READ { ALLOWANCE } else { (SAMPLED / count).max(1) };
    let for_writes = if count <= FEW_TO_FILL { allowance } else { WHILE_FILLING };
    guards
        .extend(closed.into_iter().map(|pages| Guard::closed(pages, allowance, for_writes, true)));
    guards
}
