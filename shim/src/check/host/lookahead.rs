//! Rehearses the host's own code, from the end of one directive up to the next.

use super::super::contents::FINE;
use super::super::rehearsal::{self, Deed, Guard, Notes, Observer, Outcome, Run, Scrambled, Step};
use super::super::shadow::{BAD_ON_HOST, Kind, Shadow, State, overlap, shift};
use super::super::{Checker, Key, Space, exposure};
use crate::arch::{Access, PAGE};
use crate::fault::{self, pages_around};
use accscope_wire::records::check::{Observation, What};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;
use zerocopy::TryFromBytes;

const LIMIT: Duration = Duration::from_millis(250);
/// Accesses that are watched on stale pages in all, and on each page that is only watched for its first write.
const ALLOWANCE: usize = 20_000;
const FOR_WRITES: usize = 400;
/// The same for one of many stale pages, while it has only been written.
const WHILE_FILLING: usize = 32;
/// In a larger mapping, only the first write to each page is watched for.
const SMALL: usize = 8 * PAGE;

/// What is known of the host's doings up to its next directive.
#[derive(Default)]
pub struct Foresight {
    /// Every access to stale data has been seen.
    pub is_complete: bool,
    /// The mappings for which a first write would have been seen.
    pub watched: Vec<Key>,
    /// The mappings whose stale data it leaves alone, but for these offsets.
    pub stores: BTreeMap<Key, Vec<Range<usize>>>,
}

impl Checker {
    /// In the copy, it returns into the program.
    pub(super) fn look_ahead(&mut self, pc: u64) -> Foresight {
        let shadows = || self.recent.iter().map(|key| (*key, &self.shadows[key]));
        // Protected pages see nearly all of a large array, and cost less than a fork.
        let is_lavish = self.budget.is_rich() && self.space == Space::Local;
        let urgent = !self.downloads.awaited.is_empty()
            || shadows().any(|(_, shadow)| {
                shadow.is_worth_watching() && (is_lavish || !self.watch.guards.could_cover(shadow))
            });
        let is_target = |shadow: &Shadow| {
            shadow.is_worth_watching()
                || (!shadow.dead
                    && shadow.kind != Kind::Descriptor
                    && (shadow.grain == FINE || shadow.frame.is_some()))
        };
        let keys: Vec<Key> =
            shadows().filter(|(_, shadow)| is_target(shadow)).map(|(key, _)| key).collect();
        let situation = 1 << 63 | u64::from(urgent);
        let worthwhile = if urgent {
            self.budget.allows(pc, situation) || self.budget.is_rich()
        } else {
            !keys.is_empty() && is_lavish && self.budget.allows(pc, situation)
        };
        let device_memory = self.exposed.shared_with_mpi();
        if !(worthwhile || (!device_memory.is_empty() && self.budget.allows(pc, 1 << 62))) {
            return Foresight::default();
        }
        let Self { shadows, watch, downloads, budget, .. } = self;
        let prepare = || {
            watch.disown_watchpoints();
            watch.open_all();
            for block in &device_memory {
                // SAFETY: this is the copy, which ends at a fault there.
                unsafe { fault::protect(&block.pages, libc::PROT_NONE) };
            }
            let targets = keys.iter().filter_map(|key| shadows.remove_entry(key)).collect();
            let ahead = Ahead {
                targets,
                scrambled: Scrambled::default(),
                device_memory: device_memory.clone(),
                awaited: downloads.awaited.iter().map(|awaited| awaited.host.clone()).collect(),
            };
            (ahead.guards(), Box::new(ahead) as _)
        };
        match rehearsal::begin(budget, LIMIT, prepare) {
            Outcome::Done(notes) => self.foresee(&notes, keys),
            Outcome::InCopy | Outcome::Impossible => Foresight::default(),
        }
    }

    fn foresee(&mut self, notes: &Notes, mut watched: Vec<Key>) -> Foresight {
        watched.retain(|_| notes.knows_stores());
        let was_scrambled =
            |key: &&Key| self.shadows[key].grain == FINE && self.shadows[key].is_worth_watching();
        let mut stores: BTreeMap<Key, Vec<Range<usize>>> =
            watched.iter().filter(was_scrambled).map(|&key| (key, Vec::new())).collect();
        for sighting in notes.sightings() {
            let what = What::try_read_from_bytes(&[sighting.observation.what]).ok();
            match (self.shadows.get_mut(&sighting.target), what) {
                (_, Some(What::HostUsedDevice)) => self.exposed.will_be_misused(sighting.target),
                (Some(shadow), Some(FIRST_WRITE)) => shadow.note_host_write(&sighting.trail),
                (Some(shadow), Some(what)) => shadow.report(what, 0, sighting),
                _ => {}
            }
        }
        for run in notes.runs() {
            if run.deed == Deed::MayHaveStored {
                stores.entry(run.target).and_modify(|offsets| offsets.push(run.range()));
            } else if let Some(shadow) = self.shadows.get_mut(&run.target) {
                shadow.host_stored(&run.range());
            } else if let Some(awaited) = self.downloads.awaited.get_mut(run.target) {
                let first = notes.sightings().iter().find(|sighting| sighting.target == run.target);
                awaited.touch(
                    &run.range(),
                    run.deed == Deed::Stored,
                    first.map(|sighting| sighting.trail).unwrap_or_default(),
                );
            }
        }
        Foresight { is_complete: notes.is_complete(), watched, stores }
    }
}

/// Marks the sighting that only says where a mapping was first written.
const FIRST_WRITE: What = What::Became;

/// A run's target is a shadow's key, or the index of an awaited download.
struct Ahead {
    targets: Vec<(Key, Shadow)>,
    awaited: Vec<Range<usize>>,
    scrambled: Scrambled,
    device_memory: Vec<exposure::Block>,
}

impl Ahead {
    fn guards(&self) -> Vec<Guard> {
        let mut closed: Vec<Range<usize>> = self.awaited.iter().map(pages_around).collect();
        let mut guards = Vec::new();
        for (_, shadow) in &self.targets {
            if shadow.address.is_some() && !crate::modules::is_read_only(shadow.host.start) {
                let allowance = if shadow.host.len() <= SMALL { FOR_WRITES } else { 1 };
                guards.push(Guard {
                    pages: pages_around(&shadow.host),
                    protection: libc::PROT_READ,
                    allowance,
                    for_writes: allowance,
                    essential: false,
                });
            }
            if shadow.is_worth_watching() {
                let pages = |run: &Range<usize>| {
                    pages_around(&shift(&shadow.offsets(run), shadow.host.start))
                };
                closed.extend(shadow.runs(BAD_ON_HOST).iter().map(pages));
                closed.dedup();
            }
        }
        let pages: usize = closed.iter().map(|pages| pages.len() / PAGE).sum();
        let allowance = if pages <= 32 { ALLOWANCE } else { (ALLOWANCE / 8 / pages).max(1) };
        let for_writes = if pages <= 4 { allowance } else { WHILE_FILLING };
        guards.extend(closed.into_iter().map(|pages| Guard {
            pages,
            protection: libc::PROT_NONE,
            allowance,
            for_writes,
            essential: true,
        }));
        guards
    }
}

impl Observer for Ahead {
    fn access(&mut self, access: &Access, step: &mut Step) {
        let mut awaited = false;
        for (target, hosts) in
            self.awaited.iter().enumerate().filter(|(_, hosts)| overlap(hosts, &access.addresses))
        {
            let (start, end) =
                (access.addresses.start.max(hosts.start), access.addresses.end.min(hosts.end));
            let trail = step.trail();
            step.notes.sighting(target, Observation::default(), trail);
            step.notes.add_run(Run { target, start, end, deed: access.into() });
            awaited = true;
        }
        for (key, shadow) in &mut self.targets {
            shadow.dead |= shadow.frame.is_some_and(|frame| frame.is_below(step.stack_pointer));
            let Some(offsets) =
                shadow.clip(shadow.host.start, &access.addresses).filter(|_| !shadow.dead)
            else {
                continue;
            };
            if access.reads
                && !awaited
                && let Some((_, observation)) = shadow.judge_host_read(&offsets, false)
                && step.notes.position(*key, &observation).is_none()
                && let Some(observation) =
                    shadow.unless_unused(observation, access, shadow.host.start, BAD_ON_HOST)
            {
                // Its return is only seen on a guarded page.
                shadow.dead = shadow.frame.is_some_and(|frame| frame.is_unwound());
                if shadow.dead {
                    continue;
                }
                let trail = step.trail();
                step.notes.sighting(*key, observation, trail);
            }
            if access.writes {
                let (version, trail) = (shadow.version, step.trail());
                shadow.host_stored(&offsets);
                if shadow.version != version {
                    step.notes.add_run(Run {
                        target: *key,
                        start: offsets.start,
                        end: offsets.end,
                        deed: Deed::Stored,
                    });
                }
                step.notes.sighting(*key, shadow.observation(FIRST_WRITE, &offsets), trail);
            }
        }
    }

    fn stray(&mut self, address: usize, step: &mut Step) {
        if let Some(block) = self.device_memory.iter().find(|block| block.pages.contains(&address))
            && let trail = step.trail()()
            && block.is_misused_by(&trail, true)
        {
            let misuse = Observation { what: What::HostUsedDevice as u8, ..Observation::default() };
            step.notes.sighting(address, misuse, || trail);
        }
    }

    fn gave_up(&mut self, page: &Range<usize>) {
        for (key, shadow) in self.targets.iter().filter(|(_, shadow)| shadow.is_worth_watching()) {
            self.scrambled.add((*key, shadow), shadow.host.start, page, &[State::DeviceNewer]);
        }
    }

    fn conclude(&mut self, notes: &mut Notes) {
        self.scrambled.conclude(notes);
        // The same call may follow, and fill the same memory with the same values.
        for (key, shadow) in self.targets.iter().filter(|(_, it)| it.dead && it.address.is_none()) {
            notes.add_run(Run {
                target: *key,
                start: 0,
                end: shadow.host.len(),
                deed: Deed::Stored,
            });
        }
    }

    fn freed(&mut self, addresses: Range<usize>) {
        self.scrambled.forget(&addresses);
        self.targets
            .iter_mut()
            .for_each(|(_, shadow)| shadow.dead |= overlap(&shadow.host, &addresses));
        self.awaited
            .iter_mut()
            .filter(|hosts| overlap(hosts, &addresses))
            .for_each(|hosts| *hosts = 0..0);
    }
}
