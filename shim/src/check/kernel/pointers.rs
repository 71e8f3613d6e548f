//! Pointers that a kernel is given, and which of them lead somewhere that a GPU cannot go.
//!
//! Holding a host address is no bug; following it is. So a rehearsal replaces each suspect word
//! with an address that faults. An integer that only looked like a pointer causes no fault there.

use super::super::contents::{self, Space};
use super::super::rehearsal::{self, Observer, Outcome, Step};
use super::super::shadow::Kind;
use super::super::{Checker, Key, report};
use super::{Launch, Run};
use crate::arch::{Access, FORBIDDEN_HALF};
use crate::device::memory;
use accscope_wire::records::check::{Observation, What};
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

/// How much of a mapping is searched for pointers at every launch, and at the first ones.
const USUALLY: usize = 1 << 10;
const AT_FIRST: usize = 256 << 10;
const MOST_SUSPECTS: usize = 1024;
/// How many mapped sections of one array are tried for a pointer to it.
const MOST_SECTIONS: usize = 8;
const MOST_PROBES: usize = 2048;
/// How far from a pointer an access through it may be.
const FURTHEST: usize = 1 << 34;

#[derive(Clone, Copy)]
pub struct Suspect {
    holder: Holder,
    value: usize,
    flaw: Flaw,
}

pub struct Reach {
    /// The mappings that a kernel may be able to reach.
    pub keys: Vec<Key>,
    /// Those that it was given. A section's pointer lies before the section, maybe in another mapping.
    pub given: BTreeSet<Key>,
    /// The pointers on the way that lead to no mapping.
    pub suspects: Vec<Suspect>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    OnHost,
    /// A device address that has been freed, and stood for this host address.
    Dead(usize),
    /// The directive at this instruction has moved it within the device.
    Moved(u64),
}

#[derive(Clone, Copy, Hash)]
enum Holder {
    Argument(usize),
    Mapping { key: Key, offset: usize },
}

impl Checker {
    pub(super) fn trace_pointers(
        &mut self,
        device: u32,
        pc: u64,
        arguments: &[usize],
        roots: &[usize],
    ) -> Reach {
        let mut reach: Vec<Key> = Vec::new();
        let mut known = BTreeSet::new();
        let declared = self
            .past
            .declared
            .iter()
            .filter(|key| self.shadows.get(key).is_some_and(|s| s.device == device));
        for key in arguments
            .iter()
            .chain(roots)
            .filter_map(|&address| self.key_at(address))
            .chain(declared.copied())
        {
            reach.extend(known.insert(key).then_some(key));
        }
        let mut given = known.clone();
        let depth = if self.budget.allows(pc, 0) { AT_FIRST } else { USUALLY };
        let likely = self.likely_addresses();
        let is_plausible = |value: usize| likely.iter().any(|range| range.contains(&value));
        let (mut suspects, mut probes, mut next) = (Vec::new(), 0, 0);
        let mut words: Vec<(Holder, usize)> = arguments
            .iter()
            .enumerate()
            .map(|(index, &value)| (Holder::Argument(index), value))
            .collect();
        loop {
            for (holder, value) in words.drain(..).filter(|&(_, value)| is_plausible(value)) {
                suspects.extend(self.moved(holder, value));
                let inside = self.key_at(value);
                let attached = self.key_attached(holder, value, inside);
                if let Some(key) = attached.or(inside).or_else(|| self.key_after(value)) {
                    let is_given =
                        matches!(holder, Holder::Mapping { key, .. } if given.contains(&key));
                    given.extend(attached.filter(|_| is_given));
                    let keys = [key, inside.unwrap_or(key)];
                    reach.extend(keys.into_iter().filter(|&key| known.insert(key)));
                } else if self.space == Space::Local
                    && suspects.len() < MOST_SUSPECTS
                    && probes < MOST_PROBES
                {
                    probes += 1;
                    suspects.extend(self.suspect(holder, value));
                }
            }
            let Some(&key) = reach.get(next) else { return Reach { keys: reach, given, suspects } };
            next += 1;
            let shadow = &self.shadows[&key];
            let word = |(index, bytes): (usize, &[u8; 8])| {
                (Holder::Mapping { key, offset: 8 * index }, usize::from_ne_bytes(*bytes))
            };
            let bytes = match self.space {
                // SAFETY: the mapping's device side is open during a directive.
                Space::Local => unsafe {
                    contents::local(&(key..key + shadow.host.len().min(depth)))
                },
                Space::Gpu => shadow.device_bytes_seen(),
            };
            words.extend(
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .enumerate()
                    .map(word)
                    .filter(|&(_, value)| is_plausible(value)),
            );
        }
    }

    /// Where a pointer may lead: to mapped memory, the heap or a GPU's. Most numbers lie elsewhere.
    fn likely_addresses(&self) -> [Range<usize>; 3] {
        const MAPPED: Range<usize> = 1 << 44..1 << 47;
        // SAFETY: it only reads the break.
        let heap_end = unsafe { libc::sbrk(0) } as usize;
        let below = if self.space == Space::Gpu { MAPPED.start } else { 0 };
        let mut low =
            self.shadows.range(..below).map(|(&key, shadow)| key..key + shadow.host.len());
        let on_gpu =
            low.next().map_or(0..0, |first| first.start / 2..low.next_back().unwrap_or(first).end);
        [MAPPED, 1 << 22..heap_end.min(1 << 32), on_gpu]
    }

    /// A pointer for a section points before it, mostly by little.
    fn key_after(&self, address: usize) -> Option<Key> {
        self.shadows.range(address..address.saturating_add(4096)).next().map(|(&key, _)| key)
    }

    /// The section that a mapped pointer lies in or before, just as the host's pointer does.
    fn key_attached(&self, holder: Holder, value: usize, inside: Option<Key>) -> Option<Key> {
        let Holder::Mapping { key, offset } = holder else { return None };
        let on_host = self.shadows[&key].host_word_seen(offset).filter(|&word| word != value)?;
        let inside = inside.map(|key| (self.shadows[&key].host.start, key));
        let later = self.by_host.range((on_host, 0)..).take(MOST_SECTIONS).copied();
        let is_alike =
            |&(start, key): &(usize, Key)| key.wrapping_sub(value) == start.wrapping_sub(on_host);
        inside.into_iter().chain(later).find(is_alike).map(|(_, key)| key)
    }

    fn moved(&self, holder: Holder, value: usize) -> Option<Suspect> {
        let Holder::Mapping { key, offset } = holder else { return None };
        Some(Suspect { holder, value, flaw: Flaw::Moved(self.moves.cause(key + offset, value)?) })
    }

    fn suspect(&self, holder: Holder, value: usize) -> Option<Suspect> {
        let is_global =
            |key: &Key| self.shadows.get(key).is_some_and(|shadow| shadow.host.contains(&value));
        if memory::is_live(value) || self.past.declared.iter().any(is_global) {
            return None;
        }
        let place = self.past.places.iter().rfind(|(addresses, _)| addresses.contains(&value));
        let dead = place
            .filter(|_| memory::is_freed(value))
            .map(|(addresses, host)| host + (value - addresses.start));
        let on_host = || crate::device::is_out_of_reach(value).then_some(Flaw::OnHost);
        Some(Suspect { holder, value, flaw: dead.map(Flaw::Dead).or_else(on_host)? })
    }

    /// Reports a suspect that the kernel would follow, and returns whether a GPU would fault on it.
    pub(super) fn follows_bad_pointer(
        &mut self,
        launch: &Launch,
        arguments: &mut [usize],
        run: Run,
    ) -> bool {
        let offset = |suspect: &Suspect| match suspect.holder {
            Holder::Argument(offset) | Holder::Mapping { offset, .. } => {
                offset as u64 + u64::from(suspect.flaw != Flaw::OnHost)
            }
        };
        let situation = launch
            .suspects
            .iter()
            .map(offset)
            .fold(1, |hash: u64, offset| hash.wrapping_mul(1_000_003) ^ offset);
        if launch.suspects.is_empty()
            || !(self.budget.allows(launch.pc, situation) || self.budget.is_rich())
        {
            return false;
        }
        let shadows = &self.shadows;
        let prepare = || {
            for suspect in &launch.suspects {
                let word = match suspect.holder {
                    Holder::Argument(index) => &raw mut arguments[index],
                    Holder::Mapping { key, offset } => {
                        (shadows[&key].kernel_address(key) + offset) as *mut usize
                    }
                };
                // SAFETY: this is the copy, and the word was read from there.
                unsafe { word.write_unaligned(suspect.value | FORBIDDEN_HALF) };
            }
            (Vec::new(), Box::new(Strays) as _)
        };
        let notes = match rehearsal::begin(&mut self.budget, Duration::from_secs(2), prepare) {
            Outcome::InCopy => {
                run(arguments);
                rehearsal::finish()
            }
            Outcome::Done(notes) => notes,
            Outcome::Impossible => return false,
        };
        let Some(sighting) = notes.sightings().first() else { return false };
        let address = sighting.observation.other as usize;
        // Arrays are indexed upwards, so a pointer below the address is the likelier one.
        let distance = |suspect: &&Suspect| {
            address.abs_diff(suspect.value) * if address < suspect.value { 64 } else { 1 }
        };
        let nearest = launch.suspects.iter().min_by_key(distance);
        let Some(suspect) = nearest.filter(|s| address.abs_diff(s.value) < FURTHEST) else {
            return false;
        };
        let (what, other, cause) = match suspect.flaw {
            Flaw::Moved(pc) => (What::FollowedMovedPointer, 0, pc),
            _ if memory::is_live(address) => return false,
            Flaw::Dead(host) => (What::FollowedDeadPointer, host as u64, 0),
            Flaw::OnHost => (What::FollowedHostPointer, suspect.value as u64, 0),
        };
        let place = match suspect.holder {
            Holder::Argument(_) => Observation {
                what: what as u8,
                device: launch.device as u16,
                ..Observation::default()
            },
            Holder::Mapping { key, offset } => {
                self.shadows[&key].observation(what, &(offset..offset + 8))
            }
        };
        report::finding(launch.pc, &Observation { other, cause, ..place }, &sighting.trail);
        what != What::FollowedMovedPointer
    }
}

impl super::Shadow {
    /// Where a running kernel finds the mapping.
    pub(super) fn kernel_address(&self, key: Key) -> usize {
        if self.kind == Kind::Declared { self.host.start } else { key }
    }
}

struct Strays;

impl Observer for Strays {
    fn access(&mut self, _: &Access, _: &mut Step) {}

    fn stray(&mut self, address: usize, step: &mut Step) {
        if address & FORBIDDEN_HALF == FORBIDDEN_HALF {
            let (other, trail) = ((address & !FORBIDDEN_HALF) as u64, step.trail());
            step.notes.sighting(0, Observation { other, ..Observation::default() }, trail);
        }
    }
}
