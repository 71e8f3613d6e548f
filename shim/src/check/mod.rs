//! Joins the parts of the checks. Runtimes name mappings here, and backends tell of copies and launches.
//! The [observers](crate::observe) are asked at each such moment, the engine judges what they report,
//! and its conclusions go to the recorder.

mod copies;
mod exposure;
mod host;
mod launch;
mod mappings;
mod reach;
pub mod report;
mod rules;
mod staging;

pub use copies::{QueuedDownload, copy, device_overwritten, raced_upload, skipping_upload};
pub use copies::{host_overwritten, written_in_pieces};
pub use exposure::handed_to_host;
pub use host::{never_guard, passing_value, system_call};
pub use launch::{Launch, Request, Verdict, queue_kernel, unknown_kernel};
pub use mappings::{
    Ending, abandon, freeing, has_room, host_ending, host_kept, mapped, released, unmapped,
};

use crate::base::arch::Call;
use crate::base::fault::{self, Claimant, Fault};
use crate::base::guarded::Guarded;
use crate::base::protection::Suspended;
use crate::base::{session, shield, strings, thread};
use crate::observe::budget::Budget;
use crate::observe::device::Device;
use crate::observe::snapshots::Snapshots;
use crate::observe::targets::Targets;
use crate::observe::{self, CatchUp, Context, Observer, Report, dry_run, interest};
use accscope_engine::{BlindSpot, Engine, MappingId, Output};
use rules::Rule;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// No scalar or descriptor is larger.
pub const MAX_VALUE: usize = 256;

struct Checks {
    engine: Engine,
    device: &'static dyn Device,
    targets: Targets,
    snapshots: Snapshots,
    budget: Budget,
    observers: Vec<Box<dyn Observer>>,
    rules: Vec<Box<dyn Rule>>,
    exposed: exposure::Exposed,
    /// What the present directives have written on the device, perhaps before its mapping is known.
    early_writes: Vec<copies::EarlyWrite>,
    unsettled: Vec<staging::Unsettled>,
    /// The mappings that the latest `realloc` ended.
    reallocated: Vec<MappingId>,
    /// What the user has been told of.
    blind_spots: Vec<BlindSpot>,
}

static CHECKS: Guarded<Option<Checks>> = Guarded::new(None);
#[unsafe(link_section = ".data.hot")]
static STARTED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_on() -> bool {
    session::config().is_some_and(|config| config.checks != 0)
}

#[inline]
pub fn has_started() -> bool {
    STARTED.load(Relaxed)
}

/// Runs `work`, unless checks are off or this thread is in the middle of one. A panic ends the checks.
fn with<T>(work: impl FnOnce(&mut Checks) -> T) -> Option<T> {
    if !has_started() || dry_run::is_copy() {
        return None;
    }
    let attempt = |slot: &mut Option<Checks>| {
        let result = shield(|| {
            let checks = slot.as_mut()?;
            checks.count_unknown_kernels();
            Some(work(checks))
        });
        if result.is_none() {
            shield(|| slot.take().map(Checks::stop));
        }
        result?
    };
    CHECKS.with(attempt)?
}

/// As [`with`], if any of these host addresses is the checks' concern.
fn concerning(addresses: Range<usize>, work: impl FnOnce(&mut Checks)) {
    if has_started() && !dry_run::is_copy() && interest::concerns(&addresses) {
        with(work);
    }
}

/// Starts the checks, unless they are running.
#[cold]
pub fn start(device: &'static dyn Device) {
    extern "C" fn in_child() {
        // The child has the parent's protections, and none of its watchpoints or its table.
        let stop = |mut checks: Checks| {
            checks.observers.iter_mut().for_each(|observer| observer.disown());
            checks.stop();
        };
        shield(|| CHECKS.with(|slot| slot.take().map(stop)));
    }
    let create = |slot: &mut Option<Checks>| {
        if !STARTED.swap(true, Relaxed) {
            fault::install_claimant(Claimant::Checks, claim);
            interest::survive_forks();
            CHECKS.survive_forks();
            // SAFETY: the handler only touches the shim's own state.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
        slot.get_or_insert_with(|| Checks::new(device));
    };
    if is_on() && !dry_run::is_copy() && session::current().is_some() {
        shield(strings::find);
        shield(|| CHECKS.with(create));
    }
}

/// Runs a call to the runtime, with everything that belongs to it, as one directive.
#[inline(always)]
pub fn directive(
    device: fn() -> &'static dyn Device,
    call: &mut Call,
    work: impl FnOnce(&mut Call) -> usize,
) -> usize {
    let entered = is_on() && enter(device, call);
    // A GPU's driver makes calls of its own, on no memory but that of the transfers it is given.
    let suspended = (entered && session::is_on_gpu()).then(Suspended::new);
    let result = work(call);
    drop(suspended);
    if entered {
        leave(call);
    }
    result
}

/// Returns whether the checks are running.
#[cold]
pub fn enter(device: fn() -> &'static dyn Device, call: &Call) -> bool {
    if dry_run::is_copy() {
        dry_run::finish();
    }
    report::set_registers(call.registers());
    let enter = || with(|checks| checks.enter(call)).is_some();
    enter() || {
        start(device());
        enter()
    }
}

#[cold]
pub fn leave(call: &Call) {
    with(|checks| checks.leave(call.pc()));
}

fn claim(fault: &mut Fault) -> bool {
    observe::claim(fault, || with(|checks| checks.on_fault(fault))) || exposure::claim(fault)
}

impl Checks {
    fn new(device: &'static dyn Device) -> Self {
        Self {
            engine: Engine::default(),
            device,
            targets: Targets::default(),
            snapshots: Snapshots::new(device),
            budget: Budget::new(device.is_local()),
            observers: observe::all(),
            rules: rules::all(),
            exposed: Default::default(),
            early_writes: Vec::new(),
            unsettled: Vec::new(),
            reallocated: Vec::new(),
            blind_spots: Vec::new(),
        }
    }

    /// Observers take their protections with them.
    fn stop(mut self) {
        self.exposed.open();
    }

    fn enter(&mut self, call: &Call) {
        self.engine.enter_directive(thread::with(thread::Thread::number));
        self.exposed.open();
        self.notice_returns(call);
        self.end_interval();
    }

    fn leave(&mut self, pc: u64) {
        self.engine.leave_directive(thread::with(thread::Thread::number), pc);
        self.ask_rules(|rule, context| rule.after_directive(context));
        if self.engine.is_idle() {
            self.early_writes.clear();
            self.settle_downloads();
            self.exposed.close(&mut self.budget);
            self.begin_interval(pc);
        }
    }

    /// Puts one question to every observer in turn, and returns what they report.
    fn ask(&mut self, ask: impl FnMut(&mut dyn Observer, &mut Context)) -> Report {
        let mut report = Report::default();
        self.ask_some(0..self.observers.len(), &mut report, ask);
        report
    }

    fn ask_some(
        &mut self,
        which: Range<usize>,
        report: &mut Report,
        mut ask: impl FnMut(&mut dyn Observer, &mut Context),
    ) {
        let Self { engine, device, targets, snapshots, budget, observers, .. } = self;
        let mut context = Context { engine, device: *device, targets, snapshots, budget, report };
        observers[which].iter_mut().for_each(|observer| ask(&mut **observer, &mut context));
    }

    fn ask_rules(&mut self, mut ask: impl FnMut(&mut dyn Rule, &mut Context)) {
        let Self { engine, device, targets, snapshots, budget, rules, .. } = self;
        let report = &mut Report::default();
        let mut context = Context { engine, device: *device, targets, snapshots, budget, report };
        rules.iter_mut().for_each(|rule| ask(&mut **rule, &mut context));
    }

    /// Gives the engine some input, and acts on its output.
    fn judge<T>(&mut self, input: impl FnOnce(&mut Engine, &Snapshots) -> T) -> T {
        std::mem::take(&mut self.snapshots.unreadable)
            .into_iter()
            .for_each(|id| self.engine.end(id));
        let result = input(&mut self.engine, &self.snapshots);
        for output in self.engine.take_output() {
            match output {
                Output::Violation(violation) => {
                    report::violation(
                        &violation,
                        self.observers.iter().any(|it| it.sees_host_reads()),
                    );
                }
                Output::Changed { mapping, runs, pc } => {
                    self.engine.table().get(mapping).inspect(|it| report::states(it, &runs, pc));
                }
                Output::Gap(gap) => gap.blind_spots.into_iter().for_each(|it| self.mention(it)),
                Output::Removed(id) => {
                    self.unwatch(id);
                    self.targets.remove(id);
                    self.snapshots.remove(id);
                }
            }
        }
        result
    }

    fn mention(&mut self, blind_spot: BlindSpot) {
        if !self.blind_spots.iter().any(|known| known.what == blind_spot.what) {
            self.blind_spots.push(blind_spot);
            session::caveat(&format!("{}, because {}", blind_spot.what, blind_spot.because));
        }
    }

    /// Brings the states of some granules of a mapping up to date, or with `None` of all.
    fn catch_up(&mut self, id: MappingId, granules: Option<Range<usize>>, with_host: bool) {
        let Some(mapping) = self.engine.table().get(id) else { return };
        let request =
            CatchUp { mapping: id, granules: granules.unwrap_or(mapping.all()), with_host };
        let report = self.ask(|observer, context| observer.catch_up(&request, context));
        for changes in report.changes {
            self.judge(|engine, contents| engine.compared(changes, contents));
        }
    }

    fn open(&mut self, hosts: &Range<usize>) {
        self.observers.iter_mut().for_each(|observer| observer.open(hosts));
    }

    fn unwatch(&mut self, id: MappingId) {
        let hosts = self.targets[id].interest.addresses();
        self.observers.iter_mut().for_each(|observer| observer.unwatch(id, hosts));
    }

    /// Makes a mapping the most recent of those whose host side is watched.
    fn note_use(&mut self, id: MappingId) {
        if let Some(oldest) = self.targets.note_use(id) {
            self.unwatch(oldest);
            if self.engine.table()[oldest].address.is_none() {
                self.judge(|engine, _| engine.remove(oldest));
            }
        }
    }
}
