//! A kernel's launch.

use super::reach::{self, Reach};
use super::{Checks, report, with};
use crate::observe::budget::is_due;
use crate::observe::targets::Layout;
use crate::observe::{Code, Kernel, Report};
use accscope_engine::{DeviceId, MappingId, Pc, STALE_ON_DEVICE, Ticket};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// A mapping this small is compared around every launch, as long as the budget lasts.
const ALWAYS_COMPARED: usize = 8 << 10;
/// The same for every mapping whenever a kernel is queued.
const COMPARED_AT_QUEUEING: usize = 1 << 10;

/// What a backend knows of a kernel.
pub struct Request<'a> {
    pub device: DeviceId,
    /// Its directive.
    pub pc: Pc,
    /// Its arguments where those are known, and further device addresses that it can reach.
    pub arguments: &'a [usize],
    pub roots: &'a [usize],
    /// Whether other work may run at the same time.
    pub is_concurrent: bool,
    /// Whether its directive does not wait for it.
    pub is_async: bool,
    /// Where it has waited in a queue until now: which, and since when.
    pub queued: Option<(i32, Ticket)>,
}

pub struct Launch {
    pub(super) kernel: Kernel,
    pub(super) reach: Reach,
    pub(super) is_async: bool,
    queue: Option<i32>,
    judged: accscope_engine::Launch,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Run,
    /// On a GPU it would fault.
    Fault,
}

/// A kernel is being put in a queue, and will run later.
pub fn queue_kernel() -> Option<Ticket> {
    with(|checks| {
        // A write that is first noticed when the kernel runs would count as a later one.
        for id in checks.targets.recent().collect::<Vec<_>>() {
            let is_small = checks
                .engine
                .table()
                .get(id)
                .is_some_and(|it| it.host.len() <= COMPARED_AT_QUEUEING);
            if checks.budget.in_grace_period() || is_small && checks.budget.has_some() {
                checks.catch_up(id, None, true);
            }
        }
        checks.engine.queue_kernel()
    })
}

static HAS_UNKNOWN_KERNEL: AtomicBool = AtomicBool::new(false);

/// A kernel has been launched that no directive stands for. Later comparisons find what it writes.
/// This does not wait for the checks, which may be waiting for that kernel.
pub fn unknown_kernel() {
    HAS_UNKNOWN_KERNEL.store(true, Relaxed);
}

impl Launch {
    /// The kernel is about to run.
    pub fn begin(request: &Request) -> Option<Self> {
        with(|checks| {
            let reach = reach::trace(request, checks);
            let ids: Vec<MappingId> = reach.mappings.clone();
            let current = ids.iter().copied().filter(|&id| checks.prepare_for_kernel(id)).collect();
            let Request { device, pc, is_concurrent, is_async, queued, .. } = *request;
            let (queue, ticket) = queued.unzip();
            let judged = checks.engine.begin_launch(pc, &ids, ticket, is_concurrent);
            let kernel = Kernel { device, pc, is_concurrent, reach: ids, current };
            Self { kernel, reach, is_async, queue, judged }
        })
    }

    /// Lets the rules and the observers see it first. With its `code`, globals have been swapped in.
    pub fn inspect(&mut self, mut code: Option<Code>) -> Verdict {
        let inspect = |checks: &mut Checks| {
            let mut verdict = Verdict::Run;
            checks.ask_rules(|rule, context| {
                if verdict == Verdict::Run {
                    verdict = rule.before_kernel(self, code.as_mut(), context);
                }
            });
            if verdict == Verdict::Run {
                let report = checks.ask(|observer, context| {
                    observer.before_kernel(&self.kernel, code.as_mut(), context);
                });
                self.take_in(report, checks);
            }
            verdict
        };
        with(inspect).unwrap_or(Verdict::Run)
    }

    /// The kernel has run.
    pub fn conclude(mut self) {
        with(|checks| {
            checks.engine.kernel_ran(&self.judged);
            let report = checks.ask(|observer, context| {
                observer.after_kernel(&self.kernel, context);
            });
            self.take_in(report, checks);
            checks.ask_rules(|rule, context| rule.after_kernel(&self, context));
            if let Some(footprint) = checks.judge(|engine, _| engine.end_launch(self.judged)) {
                report::footprint(&self.kernel, self.queue, &footprint);
            }
        });
    }

    fn take_in(&mut self, report: Report, checks: &mut Checks) {
        let launch = &mut self.judged;
        launch.add_coverage(report.coverage, report.blind_spots);
        checks.judge(|engine, contents| {
            report.changes.into_iter().for_each(|it| engine.kernel_changed(launch, it, contents));
            engine.kernel_accessed(launch, &report.accesses, contents);
        });
    }
}

impl Checks {
    pub(super) fn count_unknown_kernels(&mut self) {
        if HAS_UNKNOWN_KERNEL.load(Relaxed) && HAS_UNKNOWN_KERNEL.swap(false, Relaxed) {
            // The runtime may be filling a new mapping with it.
            self.note_early_write(0..usize::MAX, Duration::ZERO);
            let launch = self.engine.begin_launch(0, &[], None, false);
            self.engine.kernel_ran(&launch);
        }
    }

    /// Returns whether the mapping is compared around this launch.
    fn prepare_for_kernel(&mut self, id: MappingId) -> bool {
        self.note_use(id);
        let mapping = &self.engine.table()[id];
        let is_cheap = mapping.host.len() <= ALWAYS_COMPARED && self.device.is_local();
        let is_due = is_cheap
            || is_due(mapping.launches.saturating_add(1))
            || mapping.states.any(STALE_ON_DEVICE);
        let is_compared = self.budget.in_grace_period() || is_due && self.budget.has_some();
        if self.targets[id].layout == Layout::Declared {
            self.unwatch(id);
        }
        if is_compared {
            self.catch_up(id, None, true);
        }
        is_compared
    }
}
