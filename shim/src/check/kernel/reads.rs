//! Rehearses a kernel with the pages of bad data protected, and those around each mapping.

use super::super::contents::FINE;
use super::super::rehearsal::{self, Deed, Guard, Notes, Observer, Outcome, Scrambled, Step};
use super::super::shadow::{BAD_ON_DEVICE, Kind, Shadow, State, overlap, shift};
use super::super::{Checker, Key};
use super::{Launch, Run, STALE};
use crate::arch::{Access, PAGE};
use crate::device::memory::ROOM;
use crate::fault::pages_around;
use accscope_wire::records::check::{Observation, What};
use std::ops::Range;
use std::time::Duration;
use zerocopy::TryFromBytes;

/// Accesses that are watched in all, shared among the protected pages.
const ALLOWANCE: usize = 20_000;
/// The same, for the pages that are watched only because other work may run at the same time.
const SAMPLED: usize = 3000;
/// Accesses that are watched on the page where a mapping ends.
const AT_THE_END: usize = 3000;

/// Accesses that are watched on a page that is being filled, which the digests will show anyway.
const WHILE_FILLING: usize = 24;

impl Checker {
    pub(super) fn rehearse_reads(
        &mut self,
        launch: &mut Launch,
        arguments: &mut [usize],
        run: Run,
    ) {
        let checked = |&(key, looking): &(Key, bool)| {
            (self.shadows.get(&key)?.kind != Kind::Descriptor).then_some((key, looking))
        };
        let keys: Vec<(Key, bool)> = launch.reach.iter().filter_map(checked).collect();
        let is_bad = |&(key, looking): &(Key, bool)| {
            looking && !self.shadows[&key].dead && self.shadows[&key].count(BAD_ON_DEVICE) > 0
        };
        let describe = |entry: &(Key, bool)| {
            let shadow = &self.shadows[&entry.0];
            let states = BAD_ON_DEVICE
                .iter()
                .map(|&state| u64::from(is_bad(entry) && shadow.count(&[state]) > 0));
            states.fold(shadow.host.len() as u64, |hash, bit| hash << 1 | bit)
        };
        let situation =
            keys.iter().map(describe).fold(2 + u64::from(launch.concurrent), |hash: u64, part| {
                hash.wrapping_mul(1_000_003) ^ part
            });
        let urgent = launch.concurrent || keys.iter().any(is_bad);
        if keys.is_empty()
            || !(self.budget.allows(launch.pc, situation) || (urgent && self.budget.is_rich()))
        {
            return;
        }
        let bad: Vec<bool> = keys.iter().map(is_bad).collect();
        let (shadows, concurrent) = (&mut self.shadows, launch.concurrent);
        let prepare = || {
            let take = |(&(key, _), &bad): (&(Key, bool), &bool)| {
                let overtaken = launch.meanwhile.get(&key).is_some_and(|it| it.overtaken);
                Some(Target { key, shadow: shadows.remove(&key)?, bad, overtaken })
            };
            let targets = keys.iter().zip(&bad).filter_map(take).collect();
            let reads = Reads { targets, concurrent, scrambled: Scrambled::default() };
            (reads.guards(), Box::new(reads) as _)
        };
        match rehearsal::begin(&mut self.budget, Duration::from_secs(1), prepare) {
            Outcome::InCopy => {
                run(arguments);
                rehearsal::finish()
            }
            Outcome::Done(notes) => {
                let is_known = |key: &Key| {
                    notes.is_complete() || (notes.knows_stores() && self.shadows[key].grain == FINE)
                };
                let watched =
                    keys.iter().zip(bad).filter(|(_, bad)| *bad).map(|(entry, _)| entry.0);
                launch.rehearsed = watched.filter(is_known).collect();
                self.take_notes(launch, &notes);
            }
            Outcome::Impossible => {}
        }
    }

    fn take_notes(&mut self, launch: &mut Launch, notes: &Notes) {
        for sighting in notes.sightings() {
            let what = What::try_read_from_bytes(&[sighting.observation.what]).ok();
            if let Some((shadow, what)) = self.shadows.get_mut(&sighting.target).zip(what) {
                shadow.report(what, launch.pc, sighting);
            }
        }
        for run in notes.runs() {
            let Some(shadow) = self.shadows.get_mut(&run.target) else { continue };
            if run.deed == Deed::MayHaveStored {
                shadow.doubt_device(shadow.granules(&run.range()));
                continue;
            }
            shadow.is_atomic |= run.deed == Deed::Exchanged;
            if matches!(run.deed, Deed::Stored | Deed::Exchanged) {
                shadow.kernel_stored(&run.range());
                shadow.causes.kernel = launch.pc;
            }
            if launch.concurrent {
                launch.touched.push((shift(&run.range(), shadow.host.start), run.deed));
            }
        }
    }
}

impl Shadow {
    /// A kernel has written, perhaps the values that were there.
    fn kernel_stored(&mut self, offsets: &Range<usize>) {
        let stored = if self.grain == FINE { State::DeviceNewer } else { State::Unknown };
        self.change(self.granules(offsets), |state| {
            // The rest of a large granule may stay unwritten, which its poison tells.
            let stays = stored == State::Unknown && state == State::NeverWritten;
            if BAD_ON_DEVICE.contains(&state) && !stays { stored } else { state }
        });
    }

    /// The bad state that a read of these offsets certainly meets.
    fn judge_kernel_read(&self, offsets: &Range<usize>) -> Option<(State, Range<usize>)> {
        let granules = self.granules(offsets);
        let states = &self.states()[granules.clone()];
        // Part of a read may be padding, or a lane that is thrown away.
        if states.iter().all(|state| matches!(state, State::NeverWritten | State::CopiedBack)) {
            let is_poison = || {
                let words = self.poisoned_words(offsets);
                !words.is_empty() && !words.contains(&false)
            };
            return (self.grain == FINE || is_poison())
                .then(|| (State::NeverWritten, offsets.clone()));
        }
        granules.zip(states).find_map(|(granule, &state)| {
            let whole = self.offsets(&(granule..granule + 1));
            let part = whole.start.max(offsets.start)..whole.end.min(offsets.end);
            let stale =
                state == State::Reverted || (state == State::HostNewer && self.sides_differ(&part));
            stale.then_some((state, part))
        })
    }
}

struct Target {
    key: Key,
    shadow: Shadow,
    /// Whether its states are fresh, and some are bad.
    bad: bool,
    /// The host may have written it after the kernel was queued, which the kernel need not see.
    overtaken: bool,
}

impl Target {
    fn addresses(&self) -> Range<usize> {
        shift(&(0..self.shadow.host.len()), self.shadow.kernel_address(self.key))
    }
}

struct Reads {
    targets: Vec<Target>,
    concurrent: bool,
    scrambled: Scrambled,
}

impl Reads {
    fn guards(&self) -> Vec<Guard> {
        let (mut all, mut bad, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        for target in &self.targets {
            let (addresses, shadow) = (target.addresses(), &target.shadow);
            let pages = pages_around(&addresses);
            all.extend(self.concurrent.then(|| pages.clone()));
            if target.bad {
                let pages = |run: &Range<usize>| {
                    pages_around(&shift(&shadow.offsets(run), addresses.start))
                };
                bad.extend(shadow.runs(BAD_ON_DEVICE).iter().map(pages));
                bad.dedup();
            }
            if shadow.kind == Kind::Padded {
                ends.push(pages.start - ROOM..pages.start);
                ends.push(addresses.end / PAGE * PAGE..pages.end + ROOM);
            }
        }
        let share = |total: usize, among: &[Range<usize>]| {
            total / among.iter().map(|pages| pages.len() / PAGE).sum::<usize>().clamp(1, total)
        };
        let (sampled, each) = (share(SAMPLED, &all), share(ALLOWANCE, &bad));
        // A few pages are watched for as long as the rehearsal can afford.
        let is_few = each >= ALLOWANCE / 16;
        let each = if is_few { ALLOWANCE } else { each };
        // The stale data of a large mapping stays known as such only if every store is seen.
        let needs_stores = |Target { shadow, .. }: &Target| {
            shadow.count(&STALE) > 0 && (is_few || shadow.grain != FINE)
        };
        let for_writes = if self.targets.iter().any(needs_stores) { each } else { WHILE_FILLING };
        let guard = |pages: &Range<usize>, allowance, for_writes, essential| Guard {
            pages: pages.clone(),
            protection: libc::PROT_NONE,
            allowance,
            for_writes,
            essential,
        };
        let at_end = |pages| match bad.iter().any(|bad| overlap(bad, pages)) {
            true => guard(pages, each.max(AT_THE_END), each.max(AT_THE_END), true),
            false => guard(pages, AT_THE_END, AT_THE_END, false),
        };
        let all = all.iter().map(|pages| guard(pages, sampled, WHILE_FILLING, false));
        let bad = bad.iter().map(|pages| guard(pages, each, for_writes, true));
        all.chain(bad).chain(ends.iter().map(at_end)).collect()
    }
}

impl Observer for Reads {
    fn access(&mut self, access: &Access, step: &mut Step) {
        let mut inside = false;
        for target in &mut self.targets {
            let addresses = target.addresses();
            let Some(offsets) = target.shadow.clip(addresses.start, &access.addresses) else {
                continue;
            };
            // A wide read may overhang by design; a wide write may be masked.
            inside |= access.wide && access.addresses.len() <= 64
                || offsets.len() == access.addresses.len();
            if access.reads
                && target.bad
                && let Some((state, part)) = target.shadow.judge_kernel_read(&offsets)
                && !(target.overtaken && state == State::HostNewer)
                && let misread = target.shadow.misread(state, &part)
                && let Some(misread) =
                    target.shadow.unless_unused(misread, access, addresses.start, BAD_ON_DEVICE)
            {
                let trail = step.trail();
                step.notes.sighting(target.key, misread, trail);
            }
            if access.writes {
                target.shadow.kernel_stored(&offsets);
            }
            if access.writes || (access.reads && self.concurrent) {
                let (start, end) = (offsets.start, offsets.end);
                let deed = match access.vector {
                    _ if access.atomic && access.writes => Deed::Exchanged,
                    Some(_) => Deed::Skimmed,
                    None => access.into(),
                };
                step.notes.add_run(rehearsal::Run { target: target.key, start, end, deed });
            }
        }
        if !inside && (access.reads || access.writes) {
            self.note_overrun(access, step);
        }
    }

    fn gave_up(&mut self, page: &Range<usize>) {
        for target in self.targets.iter().filter(|target| target.bad) {
            let base = target.addresses().start;
            self.scrambled.add((target.key, &target.shadow), base, page, &STALE);
        }
    }

    fn conclude(&mut self, notes: &mut Notes) {
        self.scrambled.conclude(notes);
    }
}

impl Reads {
    fn note_overrun(&self, access: &Access, step: &mut Step) {
        let near = |target: &&Target| {
            let pages = pages_around(&target.addresses());
            target.shadow.kind == Kind::Padded
                && overlap(&(pages.start - ROOM..pages.end + ROOM), &access.addresses)
        };
        let Some(target) = self.targets.iter().find(near) else { return };
        let offset = |address: usize| address.wrapping_sub(target.key) as i64;
        let (mut start, end) = (offset(access.addresses.start), offset(access.addresses.end));
        if start >= 0 {
            start = start.max(target.shadow.host.len() as i64);
        }
        let first =
            Observation { offset: start, ..target.shadow.observation(What::Overran, &(0..0)) };
        let trail = step.trail();
        // It grows to take in every access on the side where the first one was.
        if let Some(seen) = step
            .notes
            .sighting(target.key, first, trail)
            .filter(|seen| (seen.offset < 0) == (start < 0))
        {
            let end =
                (seen.offset + seen.bytes as i64).max(if start < 0 { end.min(0) } else { end });
            seen.offset = seen.offset.min(start);
            seen.bytes = (end - seen.offset) as u64;
            seen.detail |= u8::from(access.writes);
        }
    }
}
