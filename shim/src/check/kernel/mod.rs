//! What a kernel reads and writes.
//!
//! Its writes are found by comparing digests. Its reads are found by rehearsing it, which is only
//! worth doing when it could reach something that it should not.

mod pointers;
mod queued;
mod reads;

pub use queued::Queued;

use super::budget::is_due;
use super::contents::{self, Space};
use super::lifetime::CANARY;
use super::rehearsal::Deed;
use super::report::{self, Trail};
use super::shadow::{BAD_ON_DEVICE, Kind, Shadow, State, shift};
use super::{Checker, Key, with};
use crate::device::{self, memory};
use crate::fault::Fault;
use accscope_wire::records::check::{Observation, What};
use queued::Meanwhile;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A mapping this small is looked at around every launch.
const CHEAP: usize = 8 << 10;
const MOST_TOUCHED: usize = 48;
/// Where the device holds an old value.
const STALE: [State; 2] = [State::HostNewer, State::Reverted];

pub struct Launch {
    /// If it comes from a queue: the mappings that the host may have written since, as it is free to.
    meanwhile: BTreeMap<Key, Meanwhile>,
    queue: Option<i32>,
    /// On a GPU, whose queues run each kernel at once under checks.
    is_queued: bool,
    device: u32,
    pc: u64,
    /// Whether other work may run at the same time, which makes all that it touches matter.
    concurrent: bool,
    /// The mappings that it can reach, and whether each is being looked at.
    reach: Vec<(Key, bool)>,
    given: BTreeSet<Key>,
    suspects: Vec<pointers::Suspect>,
    /// The mappings in which every store to stale data is known.
    rehearsed: Vec<Key>,
    /// Host addresses.
    touched: Vec<(Range<usize>, Deed)>,
}

#[derive(PartialEq)]
pub enum Verdict {
    Run,
    /// On a GPU it would fault.
    Fault,
}

/// Runs a kernel on an array of arguments.
pub type Run<'a> = &'a dyn Fn(&mut [usize]);

impl Launch {
    /// `roots` are further device addresses that the kernel can reach.
    pub fn prepare(
        device: u32,
        pc: u64,
        arguments: &[usize],
        roots: &[usize],
        concurrent: bool,
        queued: Option<&Queued>,
    ) -> Option<Self> {
        with(|checker| {
            let pointers::Reach { keys, given, suspects } =
                checker.trace_pointers(device, pc, arguments, roots);
            let reach: Vec<_> =
                keys.into_iter().map(|key| (key, checker.look_before(key))).collect();
            let meanwhile = |&(key, looking): &(Key, bool)| {
                Some((key, queued?.meanwhile(key, checker.shadows.get(&key)?, looking)?))
            };
            Self {
                meanwhile: reach.iter().filter_map(meanwhile).collect(),
                queue: queued.map(|queued| queued.queue),
                is_queued: false,
                device,
                pc,
                concurrent,
                reach,
                given,
                suspects,
                rehearsed: Vec::new(),
                touched: Vec::new(),
            }
        })
    }

    pub fn on_queue(self, is_queued: bool) -> Self {
        Self { is_queued, ..self }
    }

    /// Tries the kernel out. Globals have been swapped in.
    pub fn rehearse(&mut self, arguments: &mut [usize], run: Run) -> Verdict {
        let rehearse = |checker: &mut Checker| {
            if checker.follows_bad_pointer(self, arguments, run) {
                return Verdict::Fault;
            }
            checker.rehearse_reads(self, arguments, run);
            Verdict::Run
        };
        with(rehearse).unwrap_or(Verdict::Run)
    }

    /// The kernel has run.
    pub fn conclude(mut self) {
        with(|checker| {
            (checker.kernels, checker.last_kernel) = (checker.kernels + 1, self.pc);
            for (key, looking) in std::mem::take(&mut self.reach) {
                checker.look_after(key, looking, &mut self);
            }
            self.report_touched();
        });
    }

    /// A sample of the accesses of one kind: the longest runs, and some from all over.
    fn triples(&self, deed: Deed) -> Vec<u64> {
        let alike = self.touched.iter().filter(|(hosts, kind)| *kind == deed && !hosts.is_empty());
        let mut runs: Vec<Range<usize>> = alike.map(|(hosts, _)| hosts.clone()).collect();
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, run| {
            let joins = next.start <= run.end;
            run.end = if joins { run.end.max(next.end) } else { run.end };
            joins
        });
        let spread = runs.iter().step_by(runs.len().div_ceil(MOST_TOUCHED).max(1));
        let mut sample: Vec<&Range<usize>> = runs.iter().collect();
        sample.sort_by_key(|run| std::cmp::Reverse(run.len()));
        sample.truncate(MOST_TOUCHED);
        sample.extend(spread);
        sample.sort_by_key(|run| run.start);
        sample.dedup();
        sample
            .into_iter()
            .flat_map(|run| [run.start as u64, run.len() as u64, deed as u64])
            .collect()
    }

    fn report_touched(&self) {
        if self.concurrent {
            let tail: Vec<u64> = [Deed::Read, Deed::Stored, Deed::Skimmed]
                .into_iter()
                .flat_map(|deed| self.triples(deed))
                .collect();
            let observation = Observation {
                what: What::Touched as u8,
                device: self.device as u16,
                detail: self.queue.is_some().into(),
                other: self.queue.unwrap_or(0) as u64,
                ..Observation::default()
            };
            report::state(self.pc, &observation, &tail);
        }
    }
}

impl Checker {
    /// Returns whether the mapping is looked at for this launch.
    fn look_before(&mut self, key: Key) -> bool {
        self.touch(key);
        let Some(shadow) = self.shadows.get_mut(&key) else { return false };
        shadow.launches = shadow.launches.saturating_add(1);
        let cheap = shadow.host.len() <= CHEAP && self.space == Space::Local;
        let due = cheap || is_due(shadow.launches) || shadow.count(&STALE) > 0;
        let looking = self.budget.is_rich() || (due && self.budget.has_some());
        if shadow.kind == Kind::Declared {
            self.watch.release(key, shadow);
        }
        if looking {
            self.look(key, None);
        }
        looking
    }

    fn look_after(&mut self, key: Key, looking: bool, launch: &mut Launch) {
        let Some(shadow) = self.shadows.get_mut(&key) else { return };
        let is_guessed = self.space == Space::Gpu && launch.given.contains(&key);
        let before = is_guessed.then(|| STALE.map(|state| shadow.first_stale(state)));
        if looking {
            self.budget.charge(shadow.cost(&shadow.all()));
            // Another thread's kernel or upload may have made some of the changes.
            let are_its_own = launch.concurrent && !self.crowded;
            for run in shadow.look_at_device(shadow.all(), launch.pc).iter().filter(|_| are_its_own)
            {
                launch.touched.extend(
                    shadow
                        .surely_within(run)
                        .map(|offsets| (shift(&offsets, shadow.host.start), Deed::Stored)),
                );
            }
            shadow.looked_at = self.kernels;
        }
        (shadow.missed, shadow.host_wrote_last) = (!looking, false);
        let was_queued = std::mem::replace(&mut shadow.last_kernel_queued, launch.is_queued);
        for (state, offsets) in STALE.into_iter().zip(before.unwrap_or_default()) {
            if let Some(offsets) = offsets {
                // The host may have written while that kernel ran, which is free to overwrite it.
                let likely = !was_queued && shadow.is_stale_all_over(state);
                shadow.guess_read(state, &offsets, likely, launch.pc);
            }
        }
        // The kernel may have stored the very values that were there.
        if !launch.rehearsed.contains(&key) && shadow.count(&STALE) > 0 {
            shadow.doubt_device(shadow.all());
        }
        launch.meanwhile.get(&key).inspect(|meanwhile| meanwhile.doubt_writes(shadow));
        if shadow.is_atomic {
            launch.touched.retain(|(hosts, _)| !shadow.host.contains(&hosts.start));
        }
        if shadow.kind == Kind::Padded {
            shadow.check_canaries(key, launch.pc);
        }
    }
}

impl Shadow {
    /// A kernel may have overwritten these granules unseen.
    pub(super) fn doubt_device(&mut self, granules: Range<usize>) {
        self.change(granules, |state| if STALE.contains(&state) { State::Unknown } else { state });
    }

    /// The first bytes in a state, unless the sides hold the same values there after all.
    fn first_stale(&self, state: State) -> Option<Range<usize>> {
        let offsets = self.offsets(
            self.runs(&[state]).first().filter(|_| !self.dead && self.kind != Kind::Descriptor)?,
        );
        let offsets = offsets.start..offsets.end.min(offsets.start + 4096);
        (state == State::Reverted || self.sides_differ(&offsets)).then_some(offsets)
    }

    /// Not so where the sides have shared the mapping out. New values may differ in only some words.
    fn is_stale_all_over(&self, state: State) -> bool {
        let (runs, all) = (self.runs(&[state]), self.all().len());
        let span = runs.first().zip(runs.last()).map_or(0, |(first, last)| last.end - first.start);
        let is_spread = 4 * self.count(&[state]) >= all && (4 * span >= 3 * all || all <= 4);
        is_spread && self.count(&[State::DeviceNewer]) == 0 && self.kind != Kind::Declared
    }

    /// Where reads cannot be seen: a kernel that was given stale data and left it alone probably read it.
    fn guess_read(&mut self, state: State, offsets: &Range<usize>, likely: bool, pc: u64) {
        if self.is_news(What::KernelReadStale) {
            let observation = self.mark_good_lanes(self.misread(state, offsets), state);
            report::finding(
                pc,
                &Observation { guessed: 1, detail: likely.into(), ..observation },
                &Trail::default(),
            );
        }
    }

    /// The observation of a kernel's read of bytes in one of [`BAD_ON_DEVICE`].
    fn misread(&self, state: State, offsets: &Range<usize>) -> Observation {
        debug_assert!(BAD_ON_DEVICE.contains(&state));
        let (what, cause, other) = match state {
            State::HostNewer => {
                (What::KernelReadStale, self.causes.host_write, self.causes.host_write_after)
            }
            State::Reverted => return self.missed_result(What::KernelReadReverted, offsets),
            _ => (What::KernelReadUnwritten, 0, 0),
        };
        Observation { cause, other, ..self.observation(what, offsets) }
    }

    /// Finds writes just outside the mapping, on every launch.
    fn check_canaries(&mut self, address: usize, pc: u64) {
        let end = address + self.host.len();
        for room in [address - CANARY..address, end..end + CANARY] {
            // SAFETY: a padded mapping has that much room.
            let bytes = unsafe { contents::local(&room) };
            let spoiled = |&(at, &byte): &(usize, &u8)| byte != memory::poison_byte(at);
            let mut spoiled = room.clone().zip(bytes).filter(spoiled).map(|(at, _)| at);
            let Some(first) = spoiled.next() else { continue };
            let (first, last) = (first / 4 * 4, spoiled.next_back().unwrap_or(first) | 3);
            if self.is_news(What::Overran) {
                let (offset, bytes) =
                    (first.max(room.start).wrapping_sub(address) as i64, (last + 1 - first) as u64);
                let observation = Observation {
                    offset,
                    bytes,
                    detail: 1,
                    ..self.observation(What::Overran, &(0..0))
                };
                report::finding(pc, &observation, &Trail::default());
            }
            // SAFETY: as above.
            unsafe { memory::poison(room) };
        }
    }
}

/// Reports a fault in a running kernel. The fault then takes its course.
pub fn witness(fault: &mut Fault) -> bool {
    if let Some((device, directive)) = device::running_kernel().filter(|_| fault.is_access()) {
        let (pc, detail) = (fault.context.pc(), fault.context.faulted_writing().into());
        // For an address that no page could have, the signal says 0.
        let is_unsaid = fault.info.si_code == libc::SI_KERNEL;
        let address = is_unsaid.then(|| fault.context.operand_address()).flatten();
        let (what, other) = (What::KernelFault as u8, address.unwrap_or(fault.address()) as u64);
        let observation =
            Observation { what, device: device as u16, detail, other, ..Observation::default() };
        report::finding(directive, &observation, &report::trail_from(pc, pc + 1));
    }
    false
}
