//! Which mappings each kernel, and the host between two directives, reads and writes.
//!
//! That is for a variable's history, and nothing is judged by it. The first read and the first store
//! trap, which takes that mark off the whole mapping. A short run is recorded whole, and a long one at
//! the occasions that are [due](crate::observe::situations::is_due).

use super::access::Site;
use super::{Checks, report};
use crate::base::arch::operands::Operand;
use crate::observe::Kernel;
use crate::observe::marks::{self, FIRST_READ, FIRST_WRITE};
use crate::observe::situations::Situations;
use crate::observe::targets::Layout;
use accscope_engine::{Mapping, MappingId, Pc, Side, shift};
use accscope_wire::records::check::{Observation, ObservationKind};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

const BOTH: u8 = FIRST_READ | FIRST_WRITE;
/// In bytes that are marked. It is apart from the checks' own, so that it changes no finding.
const ALLOWANCE: usize = 64 << 20;
const COST_OF_USE: usize = 16 << 10;
/// What a microsecond counts for, of a kernel that is translated for its uses alone.
const COST_OF_MICROSECOND: usize = 2 << 10;

pub struct Uses {
    situations: Situations,
    /// By the first address. No two overlap.
    marked: BTreeMap<usize, Marked>,
    /// The mappings whose host side lacks a mark.
    unmarked: BTreeSet<MappingId>,
    /// Where the marks of each host side start.
    hosts: BTreeMap<MappingId, usize>,
    /// Whether the recorder has been told that uses are being left out.
    has_thinned: bool,
}

#[derive(Clone, Copy)]
struct Marked {
    end: usize,
    id: MappingId,
    side: Side,
    marks: u8,
}

/// This thread's own, so that a busy machine does not use the allowance up.
pub(super) fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills in `time`.
    unsafe { libc::syscall(libc::SYS_clock_gettime, libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Uses {
    pub fn new() -> Self {
        let (marked, unmarked, hosts) = Default::default();
        let situations = Situations::with_allowance(ALLOWANCE);
        Self { situations, marked, unmarked, hosts, has_thinned: false }
    }

    pub fn records_all(&self) -> bool {
        self.situations.has_allowance()
    }

    pub fn add(&mut self, id: MappingId) {
        self.unmarked.insert(id);
    }

    pub fn remove(&mut self, id: MappingId) {
        self.unmarked.remove(&id);
        if let Some(start) = self.hosts.remove(&id)
            && self.marked.get(&start).is_some_and(|it| it.id == id)
        {
            self.unmark(&(start..start + 1));
        }
    }

    /// A kernel that is translated for its uses alone has taken so long.
    pub fn charge(&mut self, time: Duration) {
        self.situations.charge(time.as_micros() as usize * COST_OF_MICROSECOND);
    }

    /// Some use is not going to be recorded.
    pub fn thin(&mut self) {
        if !std::mem::replace(&mut self.has_thinned, true) {
            report::note(0, &report::of_device(ObservationKind::UsesThinned, 0), &[]);
        }
    }

    fn overlapping(&self, addresses: &Range<usize>) -> Vec<usize> {
        let before = self.marked.range(..addresses.end).rev();
        before.take_while(|(_, it)| it.end > addresses.start).map(|(&start, _)| start).collect()
    }

    fn mark(&mut self, id: MappingId, side: Side, addresses: Range<usize>) {
        self.unmark(&addresses);
        self.situations.charge(addresses.len());
        if marks::set(&addresses, BOTH) {
            self.marked
                .insert(addresses.start, Marked { end: addresses.end, id, side, marks: BOTH });
        }
    }

    fn unmark(&mut self, addresses: &Range<usize>) {
        for start in self.overlapping(addresses) {
            if let Some(old) = self.marked.remove(&start).filter(|it| it.marks != 0) {
                marks::clear(&(start..old.end), old.marks);
            }
        }
    }
}

impl Checks {
    /// A scalar that is uploaded for one launch is a value that is passed, as a descriptor is.
    fn has_history(&self, mapping: &Mapping) -> bool {
        !mapping.is_descriptor
            && !mapping.has_ended
            && mapping.address.is_some()
            && self.targets[mapping.id].layout != Layout::Routine
    }

    /// The host is about to go on from the directive at `pc`.
    pub(super) fn mark_host_uses(&mut self, pc: Pc) {
        let mut unmarked = std::mem::take(&mut self.uses.unmarked);
        if unmarked.is_empty() {
            return;
        }
        if !self.uses.records_all() && !self.uses.situations.is_due(pc) {
            self.uses.unmarked = unmarked;
            return self.uses.thin();
        }
        unmarked.retain(|&id| self.engine.table().get(id).is_some_and(|it| self.has_history(it)));
        for id in unmarked {
            let hosts = self.engine.table()[id].host.clone();
            self.uses.hosts.insert(id, hosts.start);
            self.uses.mark(id, Side::Host, hosts);
        }
    }

    /// Where a kernel in this process finds each of its mappings.
    fn places_of(&self, kernel: &Kernel) -> Vec<(MappingId, Range<usize>)> {
        let mappings = kernel.reach.iter().filter_map(|&id| self.engine.table().get(id));
        let place = |it: &Mapping| shift(&(0..it.host.len()), self.targets.kernel_address(it));
        mappings.filter(|it| self.has_history(it)).map(|it| (it.id, place(it))).collect()
    }

    /// A translated kernel is about to run. Returns what to give [`Self::unmark_kernel_uses`].
    pub(super) fn mark_kernel_uses(&mut self, kernel: &Kernel) -> Vec<Range<usize>> {
        let places = self.places_of(kernel);
        let mark = |(id, addresses): (MappingId, Range<usize>)| {
            self.uses.mark(id, Side::Device, addresses.clone());
            addresses
        };
        places.into_iter().map(mark).collect()
    }

    pub(super) fn unmark_kernel_uses(&mut self, places: &[Range<usize>]) {
        places.iter().for_each(|it| self.uses.unmark(it));
    }

    /// A patched kernel on a GPU has used a mapping.
    pub(super) fn report_patched_use(&self, id: MappingId, wrote: bool, pc: Pc) {
        if let Some(mapping) = self.engine.table().get(id).filter(|it| self.has_history(it)) {
            report_use(mapping, Side::Device, wrote, pc, &[]);
        }
    }

    /// Takes the marks of uses off an access that has trapped, and reports them.
    pub(super) fn note_use(&mut self, operand: &Operand, site: Site) {
        let met = marks::probe(operand.kind, false).traps & BOTH;
        if !marks::any(&operand.addresses, met) {
            return;
        }
        for start in self.uses.overlapping(&operand.addresses) {
            let Some(marked) = self.uses.marked.get_mut(&start) else { continue };
            let (new, Marked { end, id, side, .. }) = (marked.marks & met, *marked);
            marked.marks &= !met;
            marks::clear(&(start..end), new);
            // The memory of a function that has returned is another variable's by now.
            let lives = |it: &&Mapping| {
                !it.has_ended && self.targets[id].frame.is_none_or(|frame| frame.lives())
            };
            let Some(mapping) = self.engine.table().get(id).filter(lives) else { continue };
            for mark in [FIRST_READ, FIRST_WRITE].into_iter().filter(|mark| new & mark != 0) {
                self.uses.situations.charge(COST_OF_USE);
                self.uses.unmarked.extend((side == Side::Host).then_some(id));
                let origin = self.bare_origins.of(site);
                report_use(mapping, side, mark == FIRST_WRITE, 0, &origin.backtrace);
            }
        }
        // Two small mappings may share a word.
        marks::clear(&operand.addresses, met);
    }
}

fn report_use(mapping: &Mapping, side: Side, wrote: bool, pc: Pc, backtrace: &[u64]) {
    let observation = report::of_mapping(ObservationKind::Used, mapping, &(0..mapping.host.len()));
    let (detail, other) = (wrote.into(), (side == Side::Device).into());
    report::note(pc, &Observation { detail, other, ..observation }, backtrace);
}
