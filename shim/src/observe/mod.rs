//! Observers: the ways to find out what kernels and the host do with mapped data.
//!
//! An observer reports accesses, and how much it would have seen. It never judges: it can read the
//! engine's states to choose what to watch, but cannot change them.

pub mod backtrace;
pub mod budget;
mod canaries;
pub mod device;
mod digests;
pub mod dry_run;
pub mod interest;
mod page_guards;
pub mod snapshots;
pub mod targets;
mod watchpoints;

pub use canaries::CANARY;

use crate::base::arch::Operand;
use crate::base::fault::Fault;
use accscope_engine::{Access, AccessKind, BlindSpot, Changes, Coverage, DeviceId, Engine};
use accscope_engine::{Mapping, MappingId, Origin, Pc, Width};
use budget::Budget;
use device::Device;
use snapshots::Snapshots;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use targets::Targets;

/// Every observer, in the order in which they are asked.
pub fn all() -> Vec<Box<dyn Observer>> {
    vec![
        Box::<dry_run::DryRun>::default(),
        Box::<page_guards::PageGuards>::default(),
        Box::<watchpoints::Watchpoints>::default(),
        Box::new(digests::Digests),
        Box::new(canaries::Canaries),
    ]
}

/// Each method may add to the context's [`Report`].
#[allow(unused_variables)]
pub trait Observer: Send {
    /// A kernel is about to run. Its `code` is there if it runs in this process.
    fn before_kernel(&mut self, kernel: &Kernel, code: Option<&mut Code>, context: &mut Context) {}

    fn after_kernel(&mut self, kernel: &Kernel, context: &mut Context) {}

    /// The host is about to run. This is the moment to say what it could cover cheaply.
    fn offer(&mut self, context: &mut Context) {}

    /// The host runs on from the directive at `pc`. It is not called once the report is complete.
    fn host_resumes(&mut self, pc: Pc, context: &mut Context) {}

    /// Reports its coverage since the host resumed, and any accesses that it has held back.
    fn review(&mut self, context: &mut Context) {}

    /// The host has reached a directive. The report holds every observer's review.
    fn host_pauses(&mut self, context: &mut Context) {}

    /// Returns whether the fault or trap was its own.
    fn on_fault(&mut self, fault: &Fault, context: &mut Context) -> bool {
        false
    }

    /// Reports what has happened to part of a mapping, and has not been reported yet.
    fn catch_up(&mut self, request: &CatchUp, context: &mut Context) {}

    /// The shim or the system is about to use these host addresses, and must not fault.
    fn open(&mut self, hosts: &Range<usize>) {}

    /// Stops watching the host side of a mapping.
    fn unwatch(&mut self, mapping: MappingId, hosts: &Range<usize>) {}

    /// This is a forked child, which has none of what the kernel keeps for the parent.
    fn disown(&mut self) {}

    /// Whether it can see the host's reads of any memory, on this machine.
    fn sees_host_reads(&self) -> bool {
        false
    }
}

pub struct Context<'a> {
    pub engine: &'a Engine,
    pub device: &'static dyn Device,
    pub targets: &'a Targets,
    pub snapshots: &'a mut Snapshots,
    pub budget: &'a mut Budget,
    pub report: &'a mut Report,
}

impl<'a> Context<'a> {
    /// The mappings whose host side is to be watched, the latest last.
    pub fn recent(&self) -> impl DoubleEndedIterator<Item = &'a Mapping> + Clone + use<'a> {
        let table = self.engine.table();
        self.targets.recent().filter_map(|id| table.get(id))
    }
}

/// What the observers have said so far in answer to one call.
#[derive(Default)]
pub struct Report {
    /// By the kernel at device addresses, or else by the host.
    pub accesses: Vec<Access>,
    pub changes: Vec<Changes>,
    pub coverage: Vec<Coverage>,
    pub blind_spots: Vec<BlindSpot>,
    /// Every access to bad data up to the next directive has been reported.
    pub is_complete: bool,
    /// The mappings that an observer has offered to cover.
    pub offered: BTreeSet<MappingId>,
    /// In a [`CatchUp`], granules that the host is known not to have written.
    pub unwritten: Range<usize>,
    /// Pages that the host should not touch, though they cannot be closed in the real process.
    pub forbidden: Vec<Range<usize>>,
    /// An access at which the host is going to fault if those are closed.
    pub stray: Option<(usize, Origin)>,
}

pub struct CatchUp {
    pub mapping: MappingId,
    pub granules: Range<usize>,
    /// Whether the host side is wanted too.
    pub with_host: bool,
}

pub struct Kernel {
    pub device: DeviceId,
    /// Its directive.
    pub pc: Pc,
    /// Whether other work may run at the same time, which makes all that it touches matter.
    pub is_concurrent: bool,
    /// The mappings that it may be able to reach.
    pub reach: Vec<MappingId>,
    /// Those whose states have been brought up to date for it.
    pub current: BTreeSet<MappingId>,
}

/// A kernel that runs in this process.
pub struct Code<'a> {
    pub arguments: &'a mut [usize],
    pub run: &'a dyn Fn(&mut [usize]),
}

/// Offers a signal to the observers, through `ask` if that takes their state. `ask` gives `None` where
/// this thread is in the middle of a check. Returns whether the signal was theirs.
pub fn claim(fault: &Fault, ask: impl FnOnce() -> Option<bool>) -> bool {
    if watchpoints::is_ours(fault) {
        watchpoints::is_programs(fault).then(ask);
        return true;
    }
    page_guards::may_be_ours(fault) && page_guards::settle(fault, ask())
}

/// `None` if the operand is neither certainly read nor certainly written.
fn kind_of(operand: &Operand) -> Option<AccessKind> {
    match (operand.reads, operand.writes) {
        (true, true) if operand.atomic => Some(AccessKind::Atomic),
        (true, true) => Some(AccessKind::Update),
        (true, false) => Some(AccessKind::Read),
        (false, true) => Some(AccessKind::Write),
        (false, false) => None,
    }
}

fn access_of(operand: Operand, origin: &Arc<Origin>) -> Option<Access> {
    let (kind, origin) = (kind_of(&operand)?, Some(origin.clone()));
    let plain = if operand.wide { Width::Wide } else { Width::Exact };
    let width = operand.vector.map_or(plain, Width::Vector);
    Some(Access { addresses: operand.addresses, kind, width, origin })
}
