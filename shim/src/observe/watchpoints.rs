//! Hardware watchpoints on a few stale words, anywhere. They cost nothing until they are hit.

use super::budget::cost;
use super::targets::Layout;
use super::{Context, Observer, access_of, backtrace};
use crate::base::arch::{PAGE, WATCHPOINTS};
use crate::base::fault::Fault;
use crate::base::{protection, thread};
use accscope_engine::{AccessKind, BAD_ON_HOST, BlindSpot, Coverage, Extent, Mapping, MappingId};
use accscope_engine::{Pc, WORD, overlap};
use perf_event_open_sys::bindings as perf;
use std::ops::Range;
use std::sync::Arc;

/// A word that is hit this often without a finding is let go.
const MAX_HITS: u32 = 32;
/// Comes back with each trap, and tells it from one that the program asked for.
const SIGNATURE: u64 = accscope_wire::layout::MAGIC;

const REFUSED: BlindSpot = BlindSpot {
    what: "some host reads of stale data may have gone unseen",
    because: "watchpoints are not allowed here (they need Linux 5.13 and kernel.perf_event_paranoid at most 2)",
};

#[derive(Default)]
pub struct Watchpoints {
    points: Vec<Point>,
    /// The mappings that the host has been seen to write since it resumed. It has probably written the
    /// rest too, perhaps with threads that have no watchpoint.
    written: Vec<MappingId>,
    is_refused: bool,
    /// A debugger would stop at each trap.
    is_traced: Option<bool>,
}

struct Point {
    word: Range<usize>,
    thread: u32,
    hits: u32,
    /// The event's mapping, which keeps it alive without a descriptor.
    mapping: usize,
}

impl Drop for Point {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.mapping as _, PAGE) };
    }
}

impl Point {
    fn open(word: usize, thread: u32) -> Option<Self> {
        let mut attributes = perf::perf_event_attr {
            type_: perf::PERF_TYPE_BREAKPOINT,
            // Older kernels take the longer struct, since its end is zeros.
            size: size_of::<perf::perf_event_attr>() as u32,
            bp_type: perf::HW_BREAKPOINT_RW,
            sig_data: SIGNATURE,
            ..Default::default()
        };
        attributes.sample_period = 1;
        attributes.bp_addr = word as u64;
        attributes.bp_len = WORD as u64;
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        attributes.set_remove_on_exec(1);
        attributes.set_sigtrap(1);
        // SAFETY: the attributes are whole, and the descriptor is closed again.
        let mapping = unsafe {
            let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
            let event = perf_event_open_sys::perf_event_open(&mut attributes, 0, -1, -1, flags);
            if event < 0 {
                return None;
            }
            let mapping = libc::mmap(0 as _, PAGE, libc::PROT_READ, libc::MAP_SHARED, event, 0);
            libc::close(event);
            mapping
        };
        let point = || Self { word: word..word + WORD, thread, hits: 0, mapping: mapping as usize };
        (mapping != libc::MAP_FAILED).then(point)
    }
}

/// A field of a `TRAP_PERF` signal, after its address.
fn trap_field(fault: &Fault, index: usize) -> u64 {
    // SAFETY: a `siginfo_t` is sixteen words.
    unsafe { std::ptr::from_ref(fault.info).cast::<u64>().add(3 + index).read() }
}

pub fn is_ours(fault: &Fault) -> bool {
    fault.signal == libc::SIGTRAP
        && fault.info.si_code == libc::TRAP_PERF
        && trap_field(fault, 0) == SIGNATURE
}

/// Whether the program made the access, and the registers still tell of it. They do not if the signal
/// was blocked at the time.
pub fn is_programs(fault: &Fault) -> bool {
    let is_late = trap_field(fault, 1) >> 32 & 1 != 0;
    !is_late && !thread::is_in_runtime() && !protection::is_suspended()
}

/// The stale words that a program is likeliest to read: the first, last, middle and second number.
fn landmarks(mapping: &Mapping) -> Vec<usize> {
    let is_bad = |granule: &usize| BAD_ON_HOST.contains(&mapping.states[*granule]);
    let Some((first, last)) = mapping.all().find(is_bad).zip(mapping.all().rfind(is_bad)) else {
        return Vec::new();
    };
    let from = |start: usize| (start..=last).find(is_bad).unwrap_or(last) * mapping.grain;
    let end = mapping.offsets(&(last..last + 1)).end;
    let offsets = [from(first), end - 1, from(mapping.all().end / 2), from(first + 2)];
    offsets.iter().map(|offset| mapping.host.start + offset).collect()
}

/// The first choice of each queued download and mapping, the latest first; then their second, and so on.
fn choose_words(context: &Context) -> Vec<usize> {
    let ends = context.engine.queued_downloads().iter().rev().map(|download| {
        let ends = [download.hosts.start, download.hosts.end - 1];
        ends.into_iter().filter(|&address| download.wants(address)).collect::<Vec<_>>()
    });
    // A declared global is swapped at every kernel, and its watchpoints would be set anew each time.
    let is_affordable = |mapping: &Mapping| {
        context.targets[mapping.id].layout != Layout::Declared || context.budget.in_grace_period()
    };
    let stale = context.recent().rev().filter(|it| it.host_reads_matter() && is_affordable(it));
    let ends = ends.filter(|ends| !ends.is_empty()).take(WATCHPOINTS);
    let choices: Vec<Vec<usize>> = ends.chain(stale.take(WATCHPOINTS).map(landmarks)).collect();
    let mut words = Vec::new();
    for address in
        (0..WATCHPOINTS).flat_map(|rank| choices.iter().filter_map(move |it| it.get(rank)))
    {
        let word = address / WORD * WORD;
        if words.len() < WATCHPOINTS && !words.contains(&word) {
            words.push(word);
        }
    }
    words
}

impl Observer for Watchpoints {
    fn host_resumes(&mut self, _: Pc, context: &mut Context) {
        let (words, thread) = (choose_words(context), thread::with(thread::Thread::number));
        self.points.retain(|point| point.thread == thread && words.contains(&point.word.start));
        for word in words {
            let is_set = self.points.iter().any(|point| point.word.start == word);
            if is_set || self.is_refused || !context.budget.has_some() {
                continue;
            }
            context.budget.charge(cost::SETTING);
            if *self.is_traced.get_or_insert_with(protection::is_traced) {
                break;
            }
            match Point::open(word, thread) {
                Some(point) => self.points.push(point),
                // A debugger may hold some of the registers.
                None if !self.points.is_empty() => break,
                None => self.is_refused = true,
            }
        }
    }

    /// A word stands for its granule.
    fn review(&mut self, context: &mut Context) {
        let table = context.engine.table();
        for point in &self.points {
            for id in table.on_host(&point.word).into_iter().filter(|id| !self.written.contains(id))
            {
                let granules =
                    table[id].granules(&table[id].clip_host(&point.word).unwrap_or(0..0));
                let (offsets, thread) = (table[id].offsets(&granules), Some(point.thread));
                let coverage =
                    Coverage { mapping: id, offsets, extent: Extent::Provisional, thread };
                context.report.coverage.push(coverage);
            }
        }
        context.report.blind_spots.extend(self.is_refused.then_some(REFUSED));
    }

    fn host_pauses(&mut self, _: &mut Context) {
        self.written.clear();
    }

    fn on_fault(&mut self, fault: &Fault, context: &mut Context) -> bool {
        if !is_ours(fault) {
            return false;
        }
        let word = fault.address()..fault.address() + WORD;
        let mut operand = fault.context.finished_operand(&word);
        let (writes, is_wide) = (operand.writes, operand.wide);
        if is_wide {
            operand.addresses = word.clone();
        }
        let origin = Arc::new(backtrace::origin(&backtrace::of_trap(fault.context.pc())));
        if let Some(mut access) = access_of(operand, &origin) {
            if writes && access.kind.reads() {
                access.kind = AccessKind::FinishedUpdate;
            }
            context.report.accesses.push(access);
        }
        // One store can hit several watchpoints, and their signals then come as one.
        let reach = if writes && is_wide { PAGE } else { 1 };
        self.points.retain_mut(|point| {
            let is_hit = point.word.start.abs_diff(word.start) < reach;
            point.hits += u32::from(is_hit);
            if is_hit && writes {
                self.written.extend(context.engine.table().on_host(&point.word));
            }
            !is_hit || !writes && point.hits <= MAX_HITS
        });
        true
    }

    fn unwatch(&mut self, _: MappingId, hosts: &Range<usize>) {
        self.points.retain(|point| !overlap(&point.word, hosts));
    }

    fn disown(&mut self) {
        self.points.drain(..).for_each(std::mem::forget);
    }

    fn sees_host_reads(&self) -> bool {
        !self.is_refused
    }
}
