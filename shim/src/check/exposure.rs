//! Device memory whose address the program holds. Host code that follows it faults, as with a GPU.
//!
//! Which calls may follow it is decided by who makes the access, and by no list of functions. The
//! runtime may. Under MPI any library may, and so may other processes, at any time. So a block is
//! only marked, and is closed once the program's own code is about to use it.

use super::access::Site;
use super::{Checks, launch, report, with};
use crate::base::fault::Fault;
use crate::base::modules::{self, Module};
use crate::base::pages::{self, OPEN};
use crate::observe::device::local;
use crate::observe::situations::Situations;
use crate::observe::{backtrace, marks};
use accscope_engine::{MAX_VECTOR, Pc, Transfer, WORD, overlap};
use accscope_wire::records::check::{Observation, ObservationKind};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A pointer by itself is one that libgomp borrows, and puts back.
const STRUCT_BYTES: Range<usize> = size_of::<usize>() + 1..4097;

/// Libraries whose accesses are made for their caller.
const LANGUAGE_LIBRARIES: [&str; 9] = [
    "libc.",
    "libc-",
    "libm.",
    "libm-",
    "libgfortran",
    "libnvf.",
    "libpgf90",
    "libflang",
    "libstdc++",
];
const RUNTIMES: [&str; 3] = ["libgomp", "libomp", "libLLVM"];

#[derive(Default)]
pub struct Exposed {
    /// By where they start. A block is marked unless one of the three sets has it.
    blocks: BTreeMap<usize, Block>,
    just_handed_out: BTreeSet<usize>,
    /// A kernel or a library has used these since they were marked.
    open: BTreeSet<usize>,
    closed: BTreeSet<usize>,
    /// The latest call that gave an address away.
    latest: u64,
}

struct Block {
    pages: Range<usize>,
    /// The call that last gave its address away.
    pc: u64,
}

impl Block {
    fn is_mpis(backtrace: &[u64]) -> bool {
        backtrace.iter().any(|&address| modules::is_within(address, "libmpi"))
    }

    /// Whether an access by these calls is one that would fault with a GPU.
    fn is_misused_by(&self, backtrace: &[u64]) -> bool {
        let is_under_mpi = modules::has("libmpi");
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
            checks.exposed.mark(pc, &mut checks.situations);
        }
    });
}

impl Checks {
    fn expose(&mut self, address: usize, pc: u64) -> Option<()> {
        self.exposed.latest = pc;
        if let Some(mapping) = self.engine.table().at(address) {
            self.targets[mapping.id].handed_out = Some(pc);
        }
        let pages = self.device.own_pages(address)?;
        let exposed = &mut self.exposed;
        exposed.open();
        let start = pages.start;
        if exposed.blocks.insert(start, Block { pages, pc }).is_none()
            || exposed.open.remove(&start)
        {
            exposed.just_handed_out.insert(start);
        }
        Some(())
    }

    /// Lets an access to a marked block go ahead, or makes it fault.
    pub(super) fn exposed_access(&mut self, addresses: &Range<usize>, site: Site) {
        // MPI may work on a buffer during any later call, and what it does there is known.
        if self.mpi_requests.use_device(addresses) && Block::is_mpis(&site.backtrace()) {
            return;
        }
        let exposed = &mut self.exposed;
        let Some(block) = exposed.within(addresses).find(|it| exposed.is_marked(it)) else {
            return;
        };
        let (pages, pc, is_kernels) = (block.pages.clone(), block.pc, launch::is_any_running());
        marks::clear(&pages, marks::ANY);
        // SAFETY: every directive opens it again, and so does `claim` for whoever may use it.
        let is_closed = !is_kernels
            && block.is_misused_by(&site.backtrace())
            && unsafe { pages::protect(&pages, libc::PROT_NONE) };
        if is_closed { &mut exposed.closed } else { &mut exposed.open }.insert(pages.start);
        if !is_closed && !is_kernels {
            // What the library goes on to do there is like a kernel that is not watched.
            let reach: Vec<_> = self.engine.parts(&pages).into_iter().map(|(id, _)| id).collect();
            for &id in &reach {
                let hosts = self.engine.table()[id].host.clone();
                self.take_host_stores(&hosts);
                self.host_marks.invalidate(&hosts);
            }
            self.judge(|engine, _| {
                engine.library_used(pc, &reach, crate::observe::blind_spots::LIBRARY)
            });
            self.mark_host();
        }
    }

    /// A struct that is copied back whole brings its attached pointers along.
    pub(super) fn expose_downloaded(&mut self, download: &Transfer) {
        if STRUCT_BYTES.contains(&download.bytes) {
            // SAFETY: the download has just written these bytes.
            let bytes = unsafe { local::slice(&download.hosts()) };
            for word in bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)) {
                if self.engine.table().at(word).is_some() {
                    self.exposed.latest = download.pc;
                    // A GPU's runtime may put the host's pointers back, so nothing is handed out yet.
                    self.device.is_local().then(|| self.expose(word, download.pc));
                }
            }
        }
    }
}

impl Exposed {
    fn within(&self, addresses: &Range<usize>) -> impl Iterator<Item = &Block> {
        let before_end = self.blocks.range(..addresses.end).rev().map(|(_, block)| block);
        before_end.take_while(|block| overlap(&block.pages, addresses))
    }

    fn is_marked(&self, block: &Block) -> bool {
        let sets = [&self.just_handed_out, &self.open, &self.closed];
        sets.iter().all(|set| !set.contains(&block.pages.start))
    }

    pub fn open(&mut self) {
        while let Some(start) = self.closed.pop_first() {
            // SAFETY: opening device memory harms nothing.
            unsafe { pages::protect(&self.blocks[&start].pages, OPEN) };
            self.open.insert(start);
        }
    }

    /// The host runs on from the call at `pc`.
    pub fn mark(&mut self, pc: Pc, situations: &mut Situations) {
        if !self.open.is_empty() && situations.allows(("exposed", pc)) {
            self.just_handed_out.append(&mut self.open);
        }
        while let Some(start) = self.just_handed_out.pop_first() {
            let pages = &self.blocks[&start].pages;
            situations.charge(pages.len() / WORD);
            marks::set(pages, marks::ANY);
        }
    }

    pub fn forget(&mut self, addresses: &Range<usize>) {
        for pages in self.within(addresses).map(|it| it.pages.clone()).collect::<Vec<_>>() {
            self.open();
            self.blocks.remove(&pages.start);
            self.just_handed_out.remove(&pages.start);
            self.open.remove(&pages.start);
            marks::clear(&pages, marks::ANY);
        }
    }
}

/// Opens device memory for whoever may use it. Any other access is reported, and takes its course.
pub fn claim(fault: &mut Fault) -> bool {
    let (address, pc) = (fault.address(), fault.context.pc());
    let judge = |checks: &mut Checks| {
        let exposed = &mut checks.exposed;
        let backtrace = std::cell::LazyCell::new(|| backtrace::of_fault(pc));
        let block = exposed.within(&(address..address.saturating_add(1))).next();
        let is_open = |block: &Block| !exposed.closed.contains(&block.pages.start);
        // Another thread may have opened it since the fault.
        if block.is_some_and(|it| is_open(it) || !it.is_misused_by(&*backtrace)) {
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
