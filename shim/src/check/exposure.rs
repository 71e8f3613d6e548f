//! Device memory whose address the program holds. Host code that follows it faults, as with a GPU.
//!
//! Which calls may follow it is decided by who makes the access, and by no list of functions. The
//! runtime may. Under MPI any library may, and so may other processes, at any time: there a block is
//! protected only in rehearsals, until one of them has seen the program's own code use it.

use super::budget::Budget;
use super::report::{self, Trail};
use super::shadow::overlap;
use super::{Checker, Space, contents, with};
use crate::device::{Transfer, memory};
use crate::fault::{self, Fault, OPEN};
use crate::modules::{self, Module};
use accscope_wire::records::check::{Observation, What};
use std::ops::Range;
use std::time::Duration;

const MOST_EXPOSED: usize = 64;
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
pub struct Block {
    pub pages: Range<usize>,
    /// The call that last gave its address away.
    pc: u64,
    /// Whether it is protected in the real process, and not only in rehearsals.
    faults: bool,
}

impl Block {
    /// Whether an access by these calls is one that would fault with a GPU.
    pub fn is_misused_by(&self, trail: &Trail, is_under_mpi: bool) -> bool {
        let is_among = |module: &Module, names: &[&str]| names.iter().any(|it| module.is_named(it));
        let callers = trail.iter().filter_map(|&address| modules::around(address as usize));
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
    with(|checker| {
        if checker.expose(address, pc).is_some() && checker.active == 0 {
            checker.exposed.close(&mut checker.budget);
            if checker.exposed.is_under_mpi {
                checker.end_host_interval();
                checker.begin_host_interval(pc);
            }
        }
    });
}

impl Checker {
    fn expose(&mut self, address: usize, pc: u64) -> Option<()> {
        self.exposed.latest = pc;
        if let Some(key) = self.key_at(address) {
            self.shadows.entry(key).and_modify(|shadow| shadow.handed_out = Some(pc));
        }
        let pages = memory::own_pages(address).filter(|_| self.space == Space::Local)?;
        let exposed = &mut self.exposed;
        exposed.open();
        exposed.forget(&pages);
        if exposed.blocks.len() == MOST_EXPOSED {
            exposed.blocks.remove(0);
        }
        exposed.blocks.push(Block { pages, pc, faults: !exposed.is_under_mpi });
        Some(())
    }

    /// A struct that is copied back whole brings its attached pointers along.
    pub(super) fn expose_downloaded(&mut self, download: &Transfer) {
        if self.space == Space::Local && STRUCT_BYTES.contains(&download.bytes) {
            // SAFETY: the download has just read these bytes.
            let bytes = unsafe { contents::local(&download.addresses()) };
            for word in bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)) {
                self.key_at(word).and_then(|_| self.expose(word, download.pc));
            }
        }
    }
}

impl Exposed {
    fn protect(&self, protection: i32) {
        for block in self.blocks.iter().filter(|block| block.faults) {
            // SAFETY: they are open during every directive, and `claim` opens them for the runtime.
            unsafe { fault::protect(&block.pages, protection) };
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
        let cost = |block: &Block| Duration::from_nanos(3000 + block.pages.len() as u64 / 100);
        let cost: Duration = self.blocks.iter().filter(|block| block.faults).map(cost).sum();
        if !cost.is_zero() && budget.has_some() {
            budget.charge(cost);
            self.protect(libc::PROT_NONE);
            self.closed = true;
        }
    }

    /// The blocks that only a rehearsal may protect.
    pub fn shared_with_mpi(&self) -> Vec<Block> {
        self.blocks.iter().filter(|block| !block.faults).cloned().collect()
    }

    /// A rehearsal has seen the program's own code use this address, so let it fault there.
    pub fn will_be_misused(&mut self, address: usize) {
        let misused = self.blocks.iter_mut().filter(|block| block.pages.contains(&address));
        misused.for_each(|block| block.faults = true);
        self.protect(libc::PROT_NONE);
        self.closed = true;
    }

    pub fn forget(&mut self, addresses: &Range<usize>) {
        for block in self.blocks.extract_if(.., |block| overlap(&block.pages, addresses)) {
            // SAFETY: opening device memory harms nothing.
            (self.closed && block.faults).then(|| unsafe { fault::protect(&block.pages, OPEN) });
        }
    }
}

/// Opens device memory for whoever may use it. Any other access is reported, and takes its course.
pub fn claim(fault: &mut Fault) -> bool {
    let (address, pc) = (fault.address(), fault.context.pc());
    let judge = |checker: &mut Checker| {
        let exposed = &mut checker.exposed;
        let trail = std::cell::LazyCell::new(|| report::trail_from(pc, pc + 1));
        let block = exposed.blocks.iter().find(|block| block.pages.contains(&address));
        // Another thread may have opened it since the fault.
        if block
            .is_some_and(|it| !exposed.closed || !it.is_misused_by(&trail, exposed.is_under_mpi))
        {
            exposed.open();
            return Some(true);
        }
        let (handed, latest) = (block.map(|block| block.pc), exposed.latest);
        // A vector load may start a little before the data.
        let key = checker.key_at(address).or_else(|| checker.key_at(address.wrapping_add(64)));
        // A GPU's memory faults by itself.
        let cause = handed.or(key.filter(|_| checker.space == Space::Gpu).map(|_| latest))?;
        let place = |key: usize| {
            checker.shadows[&key]
                .observation(What::HostUsedDevice, &(address.saturating_sub(key)..0))
        };
        let unplaced = Observation { what: What::HostUsedDevice as u8, ..Observation::default() };
        let (detail, other) = (fault.context.faulted_writing().into(), address as u64);
        report::finding(
            0,
            &Observation { detail, other, cause, ..key.map_or(unplaced, place) },
            &trail,
        );
        Some(false)
    };
    // Jumping there faults however open it is.
    fault.is_access() && address != pc && with(judge).flatten() == Some(true)
}
