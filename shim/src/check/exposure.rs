//! Device memory whose address the program holds. Host code that follows it faults, as with a GPU.
//!
//! Which calls may follow it is decided by who makes the access, and by no list of functions. The
//! runtime may. Under MPI any library may, and so may other processes, at any time: there a block is
//! protected only in dry runs, until one of them has seen the program's own code use it.

use super::{Checks, report, with};
use crate::base::fault::Fault;
use crate::base::modules::{self, Module};
use crate::base::pages::{self, OPEN};
use crate::observe::backtrace;
use crate::observe::budget::{Budget, cost};
use crate::observe::device::local;
use accscope_engine::{MAX_VECTOR, Transfer, overlap};
use accscope_wire::records::check::{Observation, ObservationKind};
use std::ops::Range;
use std::time::Duration;

const MAX_EXPOSED: usize = 64;
/// A pointer by itself is one that libgomp borrows, and puts back.
const STRUCT_BYTES: Range<usize> = size_of::<usize>() + 1..4097;

/// Libraries whose accesses are made for their caller.
const LANGUAGE_LIBRARIES: [&str; 6] =
    ["libc.", "libc-", "libm.", "libm-", "libgfortran", "libstdc++"];
const RUNTIMES: [&str; 3] = ["libgomp", "libomp", "libLLVM"];

#[derive(Default)]
pub struct Exposed {
    blocks: Vec<Block>,
    closed: bool,
    /// The latest call that gave an address away.
    latest: u64,
    is_under_mpi: bool,
}

#[derive(Clone)]
struct Block {
    pages: Range<usize>,
    /// The call that last gave its address away.
    pc: u64,
    /// Whether it is protected in the real process, and not only in dry runs.
    faults: bool,
}

impl Block {
    /// Whether an access by these calls is one that would fault with a GPU.
    fn is_misused_by(&self, backtrace: &[u64], is_under_mpi: bool) -> bool {
        let is_among = |module: &Module, names: &[&str]| names.iter().any(|it| module.is_named(it));
        let callers = backtrace.iter().filter_map(|&address| modules::around(address as usize));
        let mut callers = callers.filter(|it| !it.is_ours() && !is_among(it, &LANGUAGE_LIBRARIES));
        let is_programs =
            |module: &Module| module.is_executable() || module.span().contains(&(self.pc as usize));
        match callers.next() {
            Some(first) if is_among(&first, &RUNTIMES) => false,
            Some(first) if is_under_mpi => {
                is_programs(&first)
                    && callers.all(|it| is_programs(&it) || is_among(&it, &RUNTIMES))
            }
            first => first.is_some() || !is_under_mpi,
        }
    }
}

/// The call at `pc` gives the program a device address.
pub fn handed_to_host(address: usize, pc: u64) {
    with(|checks| {
        if checks.expose(address, pc).is_some() && checks.engine.is_idle() {
            checks.exposed.close(&mut checks.budget);
            if checks.exposed.is_under_mpi {
                checks.end_interval();
                checks.begin_interval(pc);
            }
        }
    });
}

impl Checks {
    fn expose(&mut self, address: usize, pc: u64) -> Option<()> {
        self.exposed.latest = pc;
        if let Some(mapping) = self.engine.table().at(address) {
            self.targets.hand_out(mapping.id, pc);
        }
        let pages = self.device.own_pages(address)?;
        let exposed = &mut self.exposed;
        exposed.open();
        exposed.forget(&pages);
        if exposed.blocks.len() == MAX_EXPOSED {
            exposed.blocks.remove(0);
        }
        exposed.blocks.push(Block { pages, pc, faults: !exposed.is_under_mpi });
        Some(())
    }

    /// A struct that is copied back whole brings its attached pointers along.
    pub(super) fn expose_downloaded(&mut self, download: &Transfer) {
        if self.device.is_local() && STRUCT_BYTES.contains(&download.bytes) {
            // SAFETY: the download has just read these bytes.
            let bytes = unsafe { local::slice(&download.addresses()) };
            for word in bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)) {
                if self.engine.table().at(word).is_some() {
                    self.expose(word, download.pc);
                }
            }
        }
    }
}

impl Exposed {
    fn protect(&self, protection: i32) {
        for block in self.blocks.iter().filter(|block| block.faults) {
            // SAFETY: they are open during every directive, and `claim` opens them for the runtime.
            unsafe { pages::protect(&block.pages, protection) };
        }
    }

    pub fn open(&mut self) {
        if std::mem::take(&mut self.closed) {
            self.protect(OPEN);
        }
    }

    pub fn close(&mut self, budget: &mut Budget) {
        if !self.blocks.is_empty() && !self.is_under_mpi && modules::has("libmpi") {
            self.open();
            self.is_under_mpi = true;
            self.blocks.iter_mut().for_each(|block| block.faults = false);
        }
        let cost = |block: &Block| cost::protection(block.pages.len());
        let cost: Duration = self.blocks.iter().filter(|block| block.faults).map(cost).sum();
        if !cost.is_zero() && budget.has_some() {
            budget.charge(cost);
            self.protect(libc::PROT_NONE);
            self.closed = true;
        }
    }

    /// The blocks that only a dry run may protect.
    pub fn shared_with_mpi(&self) -> Vec<Range<usize>> {
        self.blocks.iter().filter(|block| !block.faults).map(|block| block.pages.clone()).collect()
    }

    /// A dry run has seen these calls use an address. If they are the program's own, let it fault there.
    pub fn will_be_used(&mut self, address: usize, backtrace: &[u64]) {
        let is_misused =
            |it: &&mut Block| it.pages.contains(&address) && it.is_misused_by(backtrace, true);
        if let Some(block) = self.blocks.iter_mut().find(is_misused) {
            (block.faults, self.closed) = (true, true);
            self.protect(libc::PROT_NONE);
        }
    }

    pub fn forget(&mut self, addresses: &Range<usize>) {
        for block in self.blocks.extract_if(.., |block| overlap(&block.pages, addresses)) {
            // SAFETY: opening device memory harms nothing.
            (self.closed && block.faults).then(|| unsafe { pages::protect(&block.pages, OPEN) });
        }
    }
}

/// Opens device memory for whoever may use it. Any other access is reported, and takes its course.
pub fn claim(fault: &mut Fault) -> bool {
    let (address, pc) = (fault.address(), fault.context.pc());
    let judge = |checks: &mut Checks| {
        let exposed = &mut checks.exposed;
        let backtrace = std::cell::LazyCell::new(|| backtrace::of_fault(pc));
        let block = exposed.blocks.iter().find(|block| block.pages.contains(&address));
        // Another thread may have opened it since the fault.
        if block.is_some_and(|it| {
            !exposed.closed || !it.is_misused_by(&*backtrace, exposed.is_under_mpi)
        }) {
            exposed.open();
            return Some(true);
        }
        let (handed, latest) = (block.map(|block| block.pc), exposed.latest);
        // A vector load may start a little before the data.
        let table = checks.engine.table();
        let mapping = table.at(address).or_else(|| table.at(address.wrapping_add(MAX_VECTOR)));
        // A GPU's memory faults by itself.
        let cause = handed.or(mapping.filter(|_| !checks.device.is_local()).map(|_| latest))?;
        let kind = ObservationKind::HostUsedDevice;
        let place = mapping.map_or(report::of_device(kind, 0), |mapping| {
            let offset = address.saturating_sub(mapping.address.unwrap_or(address));
            report::of_mapping(kind, mapping, &(offset..offset))
        });
        let (detail, other) = (fault.context.faulted_writing().into(), address as u64);
        report::finding(0, &Observation { detail, other, cause, ..place }, &*backtrace);
        Some(false)
    };
    // Jumping there faults however open it is.
    fault.is_access() && address != pc && with(judge).flatten() == Some(true)
}
