//! In the copy: writes accesses to the log, with a backtrace where one may be needed.
//!
//! It also finds the stores to stale data on pages that are no longer stepped through. A store of the
//! value already there changes nothing, so the data is first *scrambled*. Correct code does not read
//! stale data, and so cannot tell.

use super::log::Log;
use crate::base::arch::Operand;
use crate::base::frames::Frame;
use crate::base::modules;
use crate::observe::{backtrace, kind_of};
use accscope_engine::{
    AccessKind, Contents, Mapping, State, WORD, Width, intersect, overlap, shift,
};
use rangemap::RangeSet;
use std::collections::BTreeMap;
use std::ops::Range;

/// With this flipped, a word is unlike its old value and any that a program is likely to store.
const FLIP: u32 = 0x5aa5_c33d;

#[derive(Default)]
pub struct Recorder {
    pub regions: Vec<Region>,
    /// Addresses outside the regions, or within, at which every access needs a backtrace.
    pub off_limits: RangeSet<usize>,
    /// Whether each region's first write needs one.
    pub traces_first_writes: bool,
    /// The system's code. It has many callers, so its backtraces are not remembered.
    pub libraries: Vec<Range<usize>>,
    /// By instruction and stack pointer.
    pub backtraces: BTreeMap<(usize, usize), u16>,
    /// By address: what each stale word on an open page was given, or `None` if it was left alone.
    pub scrambled: BTreeMap<usize, Option<u32>>,
}

/// A mapping, where the code finds it.
pub struct Region {
    addresses: Range<usize>,
    grain: usize,
    /// It is empty where none is bad.
    granules: Vec<Granule>,
    frame: Option<Frame>,
    is_written: bool,
    has_ended: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Granule {
    Good,
    /// Bad, and not to be scrambled or followed further.
    Bad,
    /// A stale word that equals the newer one, so the code may rightly use it.
    Harmless,
    Stale,
}

/// The instruction that makes an access.
#[derive(Clone, Copy)]
pub struct Step {
    pub pc: usize,
    pub stack_pointer: usize,
}

impl Region {
    pub fn new(mapping: &Mapping, base: usize, frame: Option<Frame>) -> Self {
        let (addresses, grain) = (shift(&(0..mapping.host.len()), base), mapping.grain);
        Self { addresses, grain, granules: Vec::new(), frame, is_written: false, has_ended: false }
    }

    /// Marks the granules that should not be read, and those among them whose stores must all be known.
    pub fn with_bad(
        self,
        mapping: &Mapping,
        bad: &[State],
        stale: &[State],
        contents: &dyn Contents,
    ) -> Self {
        let differs =
            if mapping.is_fine() { mapping.differing_words(contents) } else { Vec::new() };
        let granule = |(index, state): (usize, &State)| match differs.get(index) {
            _ if !bad.contains(state) => Granule::Good,
            Some(false) if stale.contains(state) && *state != State::Reverted => Granule::Harmless,
            Some(_) if stale.contains(state) => Granule::Stale,
            _ => Granule::Bad,
        };
        Self { granules: mapping.states.iter().enumerate().map(granule).collect(), ..self }
    }

    /// The indices of the granules that some addresses touch.
    fn touched(&self, addresses: &Range<usize>) -> Range<usize> {
        let (part, start) = (intersect(addresses, &self.addresses), self.addresses.start);
        let end = (part.end - start).div_ceil(self.grain).min(self.granules.len());
        if part.is_empty() { 0..0 } else { ((part.start - start) / self.grain).min(end)..end }
    }

    fn end(&mut self, log: &mut Log) {
        if !std::mem::replace(&mut self.has_ended, true) {
            log.push(&self.addresses, AccessKind::End, &Width::Wide);
        }
    }
}

impl Recorder {
    /// It asks the dynamic linker, so it is for the program to call, and not the copy.
    pub fn libraries() -> Vec<Range<usize>> {
        modules::all().iter().filter(|it| it.is_system()).map(modules::Module::span).collect()
    }

    /// Guarded pages open as this touches them.
    pub fn access(&mut self, operand: &Operand, step: Step, log: &mut Log) {
        let (addresses, Some(kind)) = (&operand.addresses, kind_of(operand)) else { return };
        let mut needs_backtrace = !addresses.is_empty() && self.off_limits.overlaps(addresses);
        let mut is_wanted = needs_backtrace;
        for region in &mut self.regions {
            if region.frame.is_some_and(|frame| frame.is_below(step.stack_pointer)) {
                region.end(log);
            }
            if region.has_ended || !overlap(&region.addresses, addresses) {
                continue;
            }
            let (touched, is_fine) = (region.touched(addresses), region.grain == WORD);
            let is_suspect = kind.reads()
                && region.granules[touched.clone()].iter().any(|&it| it != Granule::Good);
            // A function's return is only seen on a guarded page.
            if is_suspect
                && !self.backtraces.contains_key(&(step.pc, step.stack_pointer))
                && region.frame.is_some_and(|frame| frame.is_unwound())
            {
                region.end(log);
                continue;
            }
            let is_first_write = kind.writes() && !std::mem::replace(&mut region.is_written, true);
            needs_backtrace |= is_suspect || is_first_write && self.traces_first_writes;
            is_wanted = true;
            if kind.writes() && is_fine {
                region.granules[touched].fill(Granule::Good);
            }
        }
        if is_wanted {
            let plain = if operand.wide { Width::Wide } else { Width::Exact };
            // Unwinding may end the copy, and what is known by then should count.
            log.push(addresses, kind, &operand.vector.clone().map_or(plain, Width::Vector));
        }
        if needs_backtrace {
            let known = self.backtraces.get(&(step.pc, step.stack_pointer)).copied();
            let number = known.unwrap_or_else(|| log.add_backtrace(&backtrace::of_fault(step.pc)));
            if !self.libraries.iter().any(|library| library.contains(&step.pc)) {
                self.backtraces.insert((step.pc, step.stack_pointer), number);
            }
            log.attach(number);
        }
    }

    /// Memory that has been freed may be unreadable.
    pub fn freed(&mut self, addresses: &Range<usize>, log: &mut Log) {
        self.scrambled.retain(|address, _| !addresses.contains(address));
        let gone: Vec<_> = self.off_limits.overlapping(addresses).cloned().collect();
        gone.into_iter().for_each(|range| self.off_limits.remove(range));
        let freed = self.regions.iter_mut().filter(|it| overlap(&it.addresses, addresses));
        freed.for_each(|region| region.end(log));
    }

    /// A page stays open from now on.
    pub fn scramble(&mut self, page: &Range<usize>) {
        for region in self.regions.iter().filter(|region| !region.has_ended) {
            for index in region.touched(page) {
                let (address, granule) =
                    (region.addresses.start + index * WORD, region.granules[index]);
                // An earlier mapping of the same memory may have the same word.
                let mut taken =
                    self.scrambled.range(address.saturating_sub(WORD - 1)..address + WORD);
                if !matches!(granule, Granule::Stale | Granule::Harmless) || taken.next().is_some()
                {
                    continue;
                }
                let is_whole =
                    page.start <= address && address + WORD <= page.end.min(region.addresses.end);
                // SAFETY: this is the copy, and the word lies on an open page.
                let value = (is_whole && granule == Granule::Stale).then(|| unsafe {
                    let value = (address as *const u32).read_unaligned() ^ FLIP;
                    (address as *mut u32).write_unaligned(value);
                    value
                });
                self.scrambled.insert(address, value);
            }
        }
    }

    /// The code has run to its end. Logs the scrambled words that may have been stored to.
    pub fn conclude(&self, log: &mut Log) {
        // SAFETY: its page was left open.
        let now = |address: usize| unsafe { (address as *const u32).read_unaligned() };
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (&address, _) in
            self.scrambled.iter().filter(|(at, it)| it.is_none_or(|it| it != now(**at)))
        {
            match runs.last_mut() {
                Some(last) if last.end == address => last.end += WORD,
                _ => runs.push(address..address + WORD),
            }
        }
        runs.iter().for_each(|run| log.push(run, AccessKind::MaybeWrite, &Width::Wide));
    }
}
