//! An access that has met a mark, just before it is made: by translated code, by instrumented code,
//! or by a library's function.

use super::{Checks, coverage, has_started, with};
use crate::base::arch::Call;
use crate::base::arch::operands::Operand;
use crate::base::thread;
use crate::observe::backtrace::{self, Backtrace};
use crate::observe::situations::cost;
use crate::observe::{dry_run, marks, translator};
use accscope_engine::{AccessKind, BlindSpot, Origin, Pc, Width};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

static IS_INSTRUMENTED: AtomicBool = AtomicBool::new(false);
static UNREPORTED: OnceLock<BlindSpot> = OnceLock::new();

/// Where this thread is making an access.
#[derive(Clone, Copy)]
pub(super) enum Site {
    Instruction(usize),
    Call(Pc),
}

impl Site {
    pub fn backtrace(self) -> Backtrace {
        match self {
            Self::Instruction(pc) => backtrace::of_fault(pc),
            Self::Call(pc) => backtrace::of_call(pc),
        }
    }

    pub fn origin(self) -> Arc<Origin> {
        Arc::new(backtrace::origin(&self.backtrace()))
    }
}

/// Origins with no callers, which spare the unwinding where an instruction is the program's own.
#[derive(Default)]
pub(super) struct BareOrigins(FxHashMap<usize, Option<Arc<Origin>>>);

impl BareOrigins {
    pub fn of(&mut self, site: Site) -> Arc<Origin> {
        let Site::Instruction(pc) = site else { return site.origin() };
        let find = || {
            let mut alone = Backtrace::default();
            alone[0] = pc as u64 + 1;
            Some(backtrace::origin(&alone)).filter(|it| it.pc != 0).map(Arc::new)
        };
        self.0.entry(pc).or_insert_with(find).clone().unwrap_or_else(|| site.origin())
    }
}

/// The program reports its own accesses, so every launch is watched, and code that is not
/// translated is seen too.
pub fn use_instrumentation() {
    IS_INSTRUMENTED.store(true, Relaxed);
}

/// Some of an instrumented program's accesses go unreported, which is a gap wherever it is not translated.
pub fn rely_on_translation(unreported: BlindSpot) {
    UNREPORTED.get_or_init(|| unreported);
}

pub(super) fn is_instrumented() -> bool {
    IS_INSTRUMENTED.load(Relaxed)
}

/// The call at `pc` announces an access that [`marks::is_trapped`].
pub fn instrumented_access(addresses: Range<usize>, kind: AccessKind, pc: Pc) {
    let width = if addresses.len() > size_of::<usize>() { Width::Wide } else { Width::Exact };
    trapped(Operand { addresses, kind, width }, Site::Call(pc));
}

/// A system call or a library's function is about to read or write these addresses.
pub fn system_call(addresses: Range<usize>, reads: bool, pc: Pc) {
    let kind = if reads { AccessKind::Read } else { AccessKind::Write };
    if !thread::is_in_runtime() || super::launch::is_any_running() {
        call_accesses(Operand { addresses, kind, width: Width::Wide }, pc);
    }
}

/// The directive at `pc` passes the host's value at these addresses to its kernel.
pub fn passing_value(addresses: Range<usize>, pc: Pc) {
    call_accesses(Operand { addresses, kind: AccessKind::Read, width: Width::Exact }, pc);
}

fn call_accesses(operand: Operand, pc: Pc) {
    if has_started() && marks::is_trapped(&operand.addresses, marks::probe(operand.kind, false)) {
        trapped(operand, Site::Call(pc));
    }
}

pub(super) fn translated_access(operand: Operand, pc: usize) {
    trapped(operand, Site::Instruction(pc));
}

/// The program is about to run unwatched. That is said at once, since no directive may follow.
pub(super) fn unwatched(why: BlindSpot) {
    let unseen = if is_instrumented() && marks::exist() { UNREPORTED.get() } else { Some(&why) };
    if let Some(&why) = unseen.filter(|_| !dry_run::is_copy()) {
        coverage::gap(None, 0, why);
    }
}

fn trapped(operand: Operand, site: Site) {
    if with(|checks| checks.access(&operand, site)).is_none()
        && (super::has_stopped() || dry_run::is_copy())
    {
        marks::clear(&operand.addresses, u8::MAX);
    }
}

impl Checks {
    /// The thread has run the program's code up to this call.
    pub(super) fn notice_unreported(&self, call: &Call) {
        let was_translated = || call.is_translated() && translator::loss().is_none();
        if let Some(&unreported) = UNREPORTED.get()
            && self.engine.table().count() > 0
            && !was_translated()
        {
            coverage::gap(None, 0, unreported);
        }
    }

    fn access(&mut self, operand: &Operand, site: Site) {
        let probe = marks::probe(operand.kind, matches!(operand.width, Width::Vector(_)));
        self.note_use(operand, site);
        if !marks::any(&operand.addresses, probe.traps) {
            return marks::clear(&operand.addresses, probe.clears);
        }
        self.situations.charge(cost::TRAP);
        self.site = Some(site);
        self.exposed_access(&operand.addresses, site);
        // Another thread's directive may have changed the marks meanwhile.
        if marks::is_trapped(&operand.addresses, probe) && !self.kernel_access(operand, site) {
            self.host_access(operand, site);
        }
        marks::clear(&operand.addresses, probe.clears);
        self.site = None;
    }
}
