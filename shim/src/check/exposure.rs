//! Device memory whose address the program holds. Host code that follows it faults, as with a GPU.

use super::budget::Budget;
use super::shadow::overlap;
use super::{Checker, Space, contents, report, with};
use crate::device::{Transfer, memory};
use crate::fault::{self, Fault, OPEN};
use accscope_wire::records::check::{Observation, What};
use std::ops::Range;
use std::time::Duration;

const MOST_EXPOSED: usize = 64;
/// A pointer by itself is one that libgomp borrows, and puts back.
const STRUCT_BYTES: Range<usize> = size_of::<usize>() + 1..4097;

#[derive(Default)]
pub struct Exposed {
    /// Whole blocks, each with the call that last gave its address away.
    blocks: Vec<(Range<usize>, u64)>,
    closed: bool,
    /// The latest call that gave an address away.
    latest: u64,
}

/// The call at `pc` gives the program a device address.
pub fn handed_to_host(address: usize, pc: u64) {
    with(|checker| checker.expose(address, pc));
}

impl Checker {
    fn expose(&mut self, address: usize, pc: u64) -> Option<()> {
        self.exposed.latest = pc;
        let pages = memory::own_pages(address).filter(|_| self.space == Space::Local)?;
        let exposed = &mut self.exposed;
        exposed.forget(&pages);
        if exposed.blocks.len() == MOST_EXPOSED {
            exposed.forget(&exposed.blocks[0].0.clone());
        }
        exposed.open();
        exposed.blocks.push((pages, pc));
        (self.active == 0).then(|| exposed.close(&mut self.budget))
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

/// MPI may use device memory at any time from now on, from this process or another.
pub fn open_device_memory() {
    with(|checker| checker.exposed.forget(&(0..usize::MAX)));
}

impl Exposed {
    fn protect(&self, protection: i32) {
        for (pages, _) in &self.blocks {
            // SAFETY: they are open during every directive, and nothing else should touch them.
            unsafe { fault::protect(pages, protection) };
        }
    }

    pub fn open(&mut self) {
        if std::mem::take(&mut self.closed) {
            self.protect(OPEN);
        }
    }

    pub fn close(&mut self, budget: &mut Budget) {
        if !self.blocks.is_empty() && budget.has_some() {
            let cost = |(pages, _): &(Range<usize>, u64)| {
                Duration::from_nanos(3000 + pages.len() as u64 / 100)
            };
            budget.charge(self.blocks.iter().map(cost).sum());
            self.protect(libc::PROT_NONE);
            self.closed = true;
        }
    }

    pub fn forget(&mut self, addresses: &Range<usize>) {
        for (pages, _) in self.blocks.extract_if(.., |(pages, _)| overlap(pages, addresses)) {
            // SAFETY: opening device memory harms nothing.
            unsafe { fault::protect(&pages, OPEN) };
        }
    }
}

/// Reports a host access to device memory. The fault then takes its course.
pub fn claim(fault: &mut Fault) -> bool {
    let address = fault.address();
    with(|checker| {
        let holds = |(pages, _): &&(Range<usize>, u64)| pages.contains(&address);
        // A vector load may start a little before the data.
        let key = checker.key_at(address).or_else(|| checker.key_at(address.wrapping_add(64)));
        let handed = checker
            .exposed
            .blocks
            .iter()
            .find(holds)
            .filter(|_| checker.exposed.closed)
            .map(|&(_, pc)| pc);
        // A GPU's memory faults by itself.
        let cause = handed
            .or(key.filter(|_| checker.space == Space::Gpu).map(|_| checker.exposed.latest))
            .filter(|_| fault.is_access())?;
        let place = |key: usize| {
            checker.shadows[&key]
                .observation(What::HostUsedDevice, &(address.saturating_sub(key)..0))
        };
        let unplaced = Observation { what: What::HostUsedDevice as u8, ..Observation::default() };
        let (detail, other) = (fault.context.faulted_writing().into(), address as u64);
        let pc = fault.context.pc();
        report::finding(
            0,
            &Observation { detail, other, cause, ..key.map_or(unplaced, place) },
            &report::trail_from(pc, pc + 1),
        );
        Some(())
    });
    false
}
