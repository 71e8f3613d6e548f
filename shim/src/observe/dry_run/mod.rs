//! Runs code ahead of time in a copy of the process, to see what it touches.
//!
//! The copy protects pages, steps through each access to them, and writes a log. It can make no system
//! call that leaves a mark and is thrown away, so nothing that is tried there can harm the program.

mod host;
mod kernel;
mod log;
mod recorder;
mod sandbox;
mod stepper;

use super::budget::Budget;
use super::{Code, Context, Kernel, Observer};
use crate::base::protection;
use accscope_engine::{BlindSpot, Coverage, Origin, Pc};
use log::{Log, SharedLog};
use recorder::Recorder;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use stepper::Guard;

/// The processor time that a copy gets. The host's code may run long, and has other observers.
const HOST_LIMIT: Duration = Duration::from_millis(250);
const KERNEL_LIMIT: Duration = Duration::from_secs(1);

static IS_COPY: AtomicBool = AtomicBool::new(false);
static IS_REFUSED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct DryRun {
    /// What the latest dry run of the host has covered, up to the next directive.
    host_coverage: Vec<Coverage>,
}

impl Observer for DryRun {
    fn before_kernel(&mut self, kernel: &Kernel, code: Option<&mut Code>, context: &mut Context) {
        if let Some(code) = code {
            kernel::observe(kernel, code, context);
            let what = "what kernels read was not checked";
            context.report.blind_spots.extend(refusal().map(|because| BlindSpot { what, because }));
        }
    }

    /// In the copy, it returns into the program.
    fn host_resumes(&mut self, pc: Pc, context: &mut Context) {
        self.host_coverage = host::observe(pc, context);
    }

    fn review(&mut self, context: &mut Context) {
        context.report.coverage.extend_from_slice(&self.host_coverage);
        let what = "some host reads of stale data may have gone unseen";
        context.report.blind_spots.extend(refusal().map(|because| BlindSpot { what, because }));
    }

    fn host_pauses(&mut self, _: &mut Context) {
        self.host_coverage.clear();
    }

    fn sees_host_reads(&self) -> bool {
        refusal().is_none()
    }
}

/// Whether this process is the copy.
#[inline]
pub fn is_copy() -> bool {
    IS_COPY.load(Relaxed)
}

/// In the copy: the code has run to its end.
pub fn finish() -> ! {
    stepper::finish()
}

/// In the copy: some of the program's memory has been freed.
pub fn freed(addresses: Range<usize>) {
    stepper::freed(addresses);
}

/// Tries a kernel out after `prepare` has changed the copy. Returns the address at which it faults.
pub fn first_fault(
    code: &mut Code,
    budget: &mut Budget,
    prepare: impl Fn(&mut [usize]),
) -> Option<(usize, Origin)> {
    // Nothing is stepped through, so a kernel gets as long as one that is and then runs on.
    let outcome = begin(budget, 2 * KERNEL_LIMIT, || {
        prepare(code.arguments);
        (Vec::new(), Recorder::default())
    });
    outcome.or_run(code)?.stray()
}

fn refusal() -> Option<&'static str> {
    match IS_REFUSED.load(Relaxed) {
        true => Some("this system does not allow a seccomp filter"),
        false => (!sandbox::is_safe()).then_some("on this Linux a fork could disturb InfiniBand"),
    }
}

enum Outcome {
    /// This is the copy: run the code, then call [`finish`].
    InCopy,
    Done(SharedLog),
    Impossible,
}

impl Outcome {
    /// The log; or in the copy, runs the kernel and ends.
    fn or_run(self, code: &mut Code) -> Option<SharedLog> {
        match self {
            Self::InCopy => {
                (code.run)(code.arguments);
                finish()
            }
            Self::Done(log) => Some(log),
            Self::Impossible => None,
        }
    }
}

/// Forks. The copy runs for at most `limit` of processor time under what `prepare` sets up there.
fn begin(
    budget: &mut Budget,
    limit: Duration,
    mut prepare: impl FnMut() -> (Vec<Guard>, Recorder),
) -> Outcome {
    // Waiting for the loader's lock itself could deadlock, since its holder may need the checks.
    for pause in [1, 4, 16].map(Duration::from_millis) {
        match attempt(budget, limit, &mut prepare) {
            Outcome::Done(log) if log.met_the_loader() && budget.in_grace_period() => {
                budget.charge(pause);
                std::thread::sleep(pause);
            }
            outcome => return outcome,
        }
    }
    attempt(budget, limit, prepare)
}

fn attempt(
    budget: &mut Budget,
    limit: Duration,
    prepare: impl FnOnce() -> (Vec<Guard>, Recorder),
) -> Outcome {
    let Some(shared) = refusal().is_none().then(SharedLog::new).flatten() else {
        return Outcome::Impossible;
    };
    match sandbox::fork() {
        Some(sandbox::Side::Copy(parent)) => {
            IS_COPY.store(true, Relaxed);
            let log: &'static mut Log = shared.leak();
            let set_up = move || {
                sandbox::isolate(parent, &raw const *log as usize, limit, stepper::on_signal);
                log.is_isolated = true;
                protection::open(&(0..usize::MAX));
                let (guards, recorder) = prepare();
                stepper::start(guards, recorder, log);
            };
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(set_up)).is_err() {
                sandbox::leave();
            }
            Outcome::InCopy
        }
        Some(sandbox::Side::Original(cost)) => {
            budget.charge(cost);
            IS_REFUSED.fetch_or(!shared.is_isolated, Relaxed);
            Outcome::Done(shared)
        }
        None => Outcome::Impossible,
    }
}
