//! Joins the parts of the checks. Runtimes name mappings here, and backends tell of copies and launches.
//! The [observers](crate::observe) are asked at each such moment, the engine judges what they report,
//! and its conclusions go to the recorder.

mod access;
mod copies;
pub mod coverage;
mod exposure;
mod host;
mod launch;
mod mappings;
pub mod mpi;
mod queued_work;
mod reach;
mod repeats;
pub mod report;
mod rules;
mod staging;
mod uses;
mod values;

pub use access::{
    instrumented_access, passing_value, rely_on_translation, system_call, use_instrumentation,
};
pub use copies::{QueuedDownload, copy, device_overwritten, raced_upload, skipping_upload};
pub use copies::{copy_on_stream, host_overwritten, written_in_pieces};
pub use exposure::handed_to_host;
pub use launch::{Launch, Request, Verdict, queue_kernel, unknown_kernel};
pub use mappings::{
    Ending, abandon, freeing, has_room, host_ending, host_kept, mapped, mapped_addresses, released,
    unmapped,
};
pub use queued_work::waited;
pub use values::is_routine;

use crate::base::arch::Call;
use crate::base::fault::{self, Claimant, Fault};
use crate::base::guarded::Guarded;
use crate::base::protection::Suspended;
use crate::base::{allocator, session, shield, thread};
use crate::observe::device::Device;
use crate::observe::host_marks::HostMarks;
use crate::observe::situations::Situations;
use crate::observe::snapshots::Snapshots;
use crate::observe::targets::Targets;
use crate::observe::{
    self, CatchUp, Context, Observer, Report, dry_run, interest, marks, translator,
};
use accscope_engine::{Access, AccessKind, Engine, MappingId, Output, Pc, Width, shift};
use rules::Rule;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// No scalar or descriptor is larger.
pub const MAX_VALUE: usize = 256;

struct Checks {
    engine: Engine,
    device: &'static dyn Device,
    targets: Targets,
    snapshots: Snapshots,
    situations: Situations,
    host_marks: HostMarks,
    /// By the count of launches at each.
    running: BTreeMap<u64, launch::Running>,
    launches: u64,
    /// The kernels that have touched guarded pages, each with the size of the mapping.
    touch_bad_pages: BTreeSet<(Pc, usize)>,
    /// By directive, the mappings that its kernels were seen to use though no pointer led there.
    found: BTreeMap<Pc, BTreeSet<MappingId>>,
    repeats: repeats::Repeats,
    /// The access that is being judged as it happens.
    site: Option<access::Site>,
    bare_origins: access::BareOrigins,
    /// The translator's count, when that was last looked at.
    losses: u64,
    observers: Vec<Box<dyn Observer>>,
    rules: Vec<Box<dyn Rule>>,
    exposed: exposure::Exposed,
    values: values::Values,
    uses: uses::Uses,
    mpi_requests: mpi::Requests,
    /// What the present directives have written on the device, perhaps before its mapping is known.
    early_writes: Vec<copies::EarlyWrite>,
    unsettled: Vec<staging::Unsettled>,
    queued_work: Vec<queued_work::QueuedWork>,
    /// The mappings that the latest `realloc` ended.
    reallocated: Vec<MappingId>,
}

static CHECKS: Guarded<Option<Checks>> = Guarded::new(None);
#[unsafe(link_section = ".data.hot")]
static STARTED: AtomicBool = AtomicBool::new(false);
static STOPPED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_on() -> bool {
    session::config().is_some_and(|config| config.checks != 0)
}

#[inline]
pub fn has_started() -> bool {
    STARTED.load(Relaxed)
}

fn has_stopped() -> bool {
    STOPPED.load(Relaxed)
}

/// Runs `work`, unless checks are off or this thread is in the middle of one. A panic ends the checks.
fn with<T>(work: impl FnOnce(&mut Checks) -> T) -> Option<T> {
    if !has_started() || dry_run::is_copy() {
        return None;
    }
    let attempt = |slot: &mut Option<Checks>| {
        let run = || {
            let checks = slot.as_mut()?;
            checks.count_unknown_kernels();
            Some(work(checks))
        };
        // SAFETY: this thread holds the checks' lock, and `shield` catches a panic.
        let result = unsafe { allocator::alone(|| shield(run)) };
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
        // The child has none of the parent's table.
        shield(|| CHECKS.with(|slot| slot.take().map(Checks::stop)));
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
        STOPPED.store(false, Relaxed);
    };
    if is_on() && !dry_run::is_copy() && session::current().is_some() {
        translator::ON_ACCESS.get_or_init(|| access::translated_access);
        translator::ON_LOSS.get_or_init(|| access::unwatched);
        shield(|| marks::reserve() & translator::start());
        shield(|| CHECKS.with(create));
        shield(|| translator::loss().inspect(|&(_, why)| access::unwatched(why)));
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
    if with(|checks| checks.leave(call.pc())) == Some(true) {
        translator::attach(call);
        translator::refusal().into_iter().for_each(access::unwatched);
    }
}

fn claim(fault: &mut Fault) -> bool {
    let is_guard = fault.is_access() && with(|checks| checks.on_kernel_fault(fault)) == Some(true);
    if is_guard {
        fault.context.set_pc(translator::entry(fault.context.pc()));
    }
    is_guard || exposure::claim(fault)
}

impl Checks {
    fn new(device: &'static dyn Device) -> Self {
        Self {
            engine: Engine::default(),
            device,
            targets: Targets::default(),
            snapshots: Snapshots::new(device),
            situations: Situations::new(device.is_local()),
            host_marks: HostMarks::default(),
            running: BTreeMap::new(),
            launches: 0,
            touch_bad_pages: BTreeSet::new(),
            found: BTreeMap::new(),
            repeats: Default::default(),
            site: None,
            bare_origins: Default::default(),
            losses: 0,
            observers: observe::all(),
            rules: rules::all(),
            exposed: Default::default(),
            values: Default::default(),
            uses: uses::Uses::new(),
            mpi_requests: Default::default(),
            early_writes: Vec::new(),
            unsettled: Vec::new(),
            queued_work: Vec::new(),
            reallocated: Vec::new(),
        }
    }

    fn stop(mut self) {
        STOPPED.store(true, Relaxed);
        self.exposed.open();
    }

    fn enter(&mut self, call: &Call) {
        let thread = thread::with(thread::Thread::number);
        if !self.engine.is_in_directive(thread) {
            self.end_interval(call);
            self.notice_unreported(call);
        }
        self.engine.enter_directive(thread);
        self.exposed.open();
        self.notice_returns(call);
    }

    /// Returns whether the program's own code comes next.
    fn leave(&mut self, pc: u64) -> bool {
        let thread = thread::with(thread::Thread::number);
        self.map_lasting_scalars();
        self.engine.leave_directive(thread, pc);
        self.ask_rules(|rule, context| rule.after_directive(context));
        self.targets.find_frames();
        if self.engine.is_idle() {
            self.early_writes.clear();
            self.settle_downloads();
            self.exposed.mark(pc, &mut self.situations);
        }
        self.mark_host();
        let is_outermost = !self.engine.is_in_directive(thread);
        if is_outermost {
            self.mark_host_uses(pc);
        }
        is_outermost
    }

    /// Puts one question to every observer in turn, and returns what they report.
    fn ask(&mut self, mut ask: impl FnMut(&mut dyn Observer, &mut Context)) -> Report {
        let Self { engine, device, targets, snapshots, situations, observers, .. } = self;
        let mut report = Report::default();
        let mut context = Context {
            engine,
            device: *device,
            targets,
            snapshots,
            situations,
            report: &mut report,
        };
        observers.iter_mut().for_each(|observer| ask(&mut **observer, &mut context));
        report
    }

    fn ask_rules(&mut self, mut ask: impl FnMut(&mut dyn Rule, &mut Context)) {
        let Self { engine, device, targets, snapshots, situations, rules, .. } = self;
        let report = &mut Report::default();
        let mut context =
            Context { engine, device: *device, targets, snapshots, situations, report };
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
                Output::Violation(mut violation) => {
                    violation.origin =
                        violation.origin.or_else(|| self.site.map(access::Site::origin));
                    report::violation(
                        &violation,
                        access::is_instrumented() || translator::refusal().is_none(),
                    );
                }
                Output::Changed { mapping, runs, pc } => {
                    let Some(mapping) = self.engine.table().get(mapping) else { continue };
                    let span = runs
                        .first()
                        .zip(runs.last())
                        .map_or(0..0, |(first, last)| first.start..last.end);
                    self.host_marks.invalidate(&shift(&mapping.offsets(&span), mapping.host.start));
                    report::states(mapping, &runs, pc);
                }
                Output::Gap(gap) => {
                    coverage::gap(self.engine.table().get(gap.mapping), gap.pc, gap.blind_spot)
                }
                Output::UncheckedLaunch => coverage::kernel_unchecked(),
                Output::Removed(id) => {
                    self.targets
                        .remove(id)
                        .inspect(|it| self.host_marks.invalidate(it.interest.addresses()));
                    self.snapshots.remove(id);
                    self.uses.remove(id);
                    self.repeats.forget();
                }
            }
        }
        result
    }

    /// Brings the states of some granules up to date.
    fn catch_up(&mut self, request: CatchUp) {
        for changes in self.ask(|observer, context| observer.catch_up(&request, context)).changes {
            // A thread or a handler that is not watched may also have stored values that were there.
            let has_stranger = self.losses > 0
                && request.device
                && changes.host.as_ref().is_some_and(|it| !it.is_empty());
            self.judge(|engine, contents| engine.compared(changes, contents));
            if let Some(mapping) = self.engine.table().get(request.mapping).filter(|_| has_stranger)
            {
                let (addresses, kind) = (mapping.host.clone(), AccessKind::MaybeWrite);
                self.host_accessed(&[Access { addresses, kind, width: Width::Wide, origin: None }]);
            }
        }
    }

    /// The same for all that both sides have done to some granules of a mapping, or with `None` to all.
    fn catch_up_with_both(
        &mut self,
        id: MappingId,
        granules: Option<Range<usize>>,
        compares_host: bool,
    ) {
        let Some(mapping) = self.engine.table().get(id) else { return };
        let granules = granules.unwrap_or(mapping.all());
        self.take_host_stores(&shift(&mapping.offsets(&granules), mapping.host.start));
        if self.engine.table().get(id).is_some_and(|it| it.address.is_some()) {
            let host = compares_host || self.doubts_host(id);
            self.catch_up(CatchUp { mapping: id, granules, device: true, host });
        }
    }
}
