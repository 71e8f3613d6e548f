//! What the host reads and writes between two directives.
//!
//! Three things can see it. A rehearsal sees everything, for a short way and until the program
//! needs the outside world. Protected pages see the inside of large arrays for as long as it takes.
//! Watchpoints see four words anywhere. Whatever none of them covered is no longer called stale.

mod guards;
mod judge;
mod lookahead;
mod watchpoints;

use super::report::{self, Trail};
use super::shadow::{BAD_ON_HOST, Kind, Shadow, State, overlap, shift};
use super::{Checker, Key, concerning, interest, with};
use crate::arch::{Access, PAGE, WATCHPOINTS};
use crate::fault::{self, Fault};
use crate::{protection, thread};
use guards::Guards;
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use watchpoints::Watchpoints;

#[derive(Default)]
pub struct Watch {
    guards: Guards,
    points: Watchpoints,
    foresight: lookahead::Foresight,
}

static READS_UNSEEN: AtomicBool = AtomicBool::new(false);

/// Whether the host's reads can be seen at all on this machine.
pub fn can_see_reads() -> bool {
    !READS_UNSEEN.load(Relaxed)
}

impl Watch {
    /// Removes the protection from every mapping that these addresses touch.
    pub fn open(&mut self, addresses: &Range<usize>) {
        self.guards.open(addresses);
    }

    pub fn open_all(&mut self) {
        self.open(&(0..usize::MAX));
        self.points.retain(|_| false);
    }

    pub fn disown_watchpoints(&mut self) {
        self.points.disown();
    }

    pub fn release(&mut self, key: Key, shadow: &Shadow) {
        self.guards.release(key);
        self.points.retain(|word| !overlap(word, &shadow.host));
    }
}

pub fn never_guard(addresses: Range<usize>) {
    interest::shun(&addresses);
    concerning(addresses.clone(), |checker| checker.watch.open(&addresses));
}

/// A system call is about to read or write these addresses.
pub fn system_call(addresses: Range<usize>, reads: bool, pc: u64) {
    concerning(addresses.clone(), |checker| {
        let concerned = checker.watch.guards.covers_any(&addresses)
            || checker.recent.iter().any(|key| overlap(&checker.shadows[key].host, &addresses));
        if concerned && !is_in_runtime() {
            checker.watch.open(&addresses);
            let access = Access::bulk(addresses, !reads);
            checker.host_touched(&access, false, &report::trail_from_call(pc));
        } else if concerned {
            checker.watch.open(&addresses);
        }
    });
}

/// The directive at `pc` passes the host's value at these addresses to its kernel.
pub fn passing_value(addresses: Range<usize>, pc: u64) {
    concerning(addresses.clone(), |checker| {
        let access = Access { wide: false, ..Access::bulk(addresses, false) };
        checker.watch.open(&access.addresses);
        checker.host_touched(&access, false, &report::trail_from_call(pc));
    });
}

fn is_in_runtime() -> bool {
    thread::with(|thread| thread.directive().is_some())
}

/// Handles a watchpoint's trap, or a fault on a page that was protected here.
pub fn claim(fault: &mut Fault) -> bool {
    const ACCESS_DENIED: i32 = 2;
    if watchpoints::is_ours(fault) {
        if !is_in_runtime() && !protection::is_suspended() && !watchpoints::is_late(fault) {
            with(|checker| checker.word_touched(fault));
        }
        return true;
    }
    if !fault.is_access() || fault.info.si_code != ACCESS_DENIED {
        return false;
    }
    let page = fault::pages_around(&(fault.address()..fault.address() + 1));
    // Without the checker, it is the checks themselves that have touched a page, if it is leased.
    with(|checker| checker.page_touched(fault, &page)).unwrap_or_else(|| protection::open(&page))
        || {
            // Another thread may have opened the page since, so the first fault there is tried again.
            thread_local!(static RETRIED: Cell<(usize, u64)> = const { Cell::new((0, 0)) });
            let attempt = (page.start, guards::changes());
            attempt.1 > 0 && RETRIED.replace(attempt) != attempt
        }
}

impl Checker {
    /// The host is about to run.
    pub(super) fn begin_host_interval(&mut self, pc: u64) {
        let shadows = self.recent.iter().map(|key| &self.shadows[key]);
        self.watch.guards.prepare(shadows, &mut self.budget);
        self.watch.foresight = self.look_ahead(pc);
        if self.watch.foresight.is_complete || super::is_rehearsal() {
            return;
        }
        for key in self.recent.iter().rev() {
            let awaited = self.downloads.awaited.iter().map(|awaited| &awaited.host);
            self.watch.guards.arm(*key, &self.shadows[key], awaited, &mut self.budget);
        }
        let words = self.words_to_watch();
        if !self.watch.points.watch(&words, &mut self.budget) && !super::rehearsal::is_possible() {
            READS_UNSEEN.store(true, Relaxed);
        }
    }

    /// The host has run. It may have overwritten whatever was not watched with the values already there.
    pub(super) fn end_host_interval(&mut self) {
        self.doubt_overwritten();
        let foresight = std::mem::take(&mut self.watch.foresight);
        for key in &self.recent {
            let Some(shadow) = self.shadows.get_mut(key) else { continue };
            let is_guarded = self.watch.guards.intact(*key).is_some();
            shadow.host_current &= is_guarded;
            shadow.unwatched_intervals +=
                u64::from(!is_guarded && !foresight.watched.contains(key));
            if foresight.is_complete || shadow.count(&[State::DeviceNewer]) == 0 {
                continue;
            }
            if let Some(stores) = foresight.stores.get(key) {
                stores.iter().for_each(|offsets| shadow.doubt(shadow.granules(offsets)));
                continue;
            }
            let words = self.watch.points.words();
            let words = words.filter_map(|word| shadow.clip(shadow.host.start, &word));
            shadow.thinly_watched = words.map(|offsets| shadow.granules(&offsets)).collect();
            let mut unseen = rangemap::RangeSet::from_iter([shadow.all()]);
            for seen in self.watch.guards.pieces(*key).chain(self.watch.points.words()) {
                shadow
                    .clip(shadow.host.start, &seen)
                    .inspect(|offsets| unseen.remove(shadow.granules(offsets)));
            }
            let seen = shadow.all().len() - unseen.iter().map(Range::len).sum::<usize>();
            if seen > WATCHPOINTS
                || shadow.count(&[State::DeviceNewer]) > seen
                || shadow.all().len() < PAGE
            {
                unseen.into_iter().for_each(|granules| shadow.doubt(granules));
            }
        }
    }

    /// The granules of a mapping that the host may have written unnoticed. They are opened.
    pub(super) fn unguarded(&mut self, key: Key) -> Vec<Range<usize>> {
        let Some(shadow) = self.shadows.get(&key) else { return Vec::new() };
        if let Some(inside) = self
            .watch
            .guards
            .intact(key)
            .filter(|_| shadow.host_current)
            .and_then(|pages| shadow.clip(shadow.host.start, &pages))
        {
            let inside = shadow.whole_granules(&inside);
            let edges = [0..inside.start, inside.end..shadow.all().end];
            // An edge's granule can reach into a protected page.
            edges.iter().for_each(|edge| {
                self.watch
                    .guards
                    .make_readable(key, &shift(&shadow.offsets(edge), shadow.host.start))
            });
            return edges.into();
        }
        self.watch.open(&shadow.host);
        vec![shadow.all()]
    }

    /// The first stale word of each mapping, the latest first; then their last words, and so on.
    fn words_to_watch(&self) -> Vec<usize> {
        let mut choices: Vec<Vec<usize>> = Vec::new();
        for awaited in self
            .downloads
            .awaited
            .iter()
            .rev()
            .filter(|awaited| !awaited.is_full())
            .take(WATCHPOINTS)
        {
            let ends = [awaited.host.start, awaited.host.end - 1];
            choices.push(
                ends.into_iter().filter(|&address| !awaited.was_touched_at(address)).collect(),
            );
        }
        let watchable = |shadow: &&Shadow| {
            shadow.is_worth_watching() && (shadow.kind != Kind::Declared || self.budget.is_rich())
        };
        for shadow in self
            .recent
            .iter()
            .rev()
            .map(|key| &self.shadows[key])
            .filter(watchable)
            .take(WATCHPOINTS)
        {
            choices.push(
                shadow.landmarks().into_iter().map(|offset| shadow.host.start + offset).collect(),
            );
        }
        let mut words = Vec::new();
        for word in (0..WATCHPOINTS)
            .flat_map(|rank| choices.iter().filter_map(move |choice| choice.get(rank)))
        {
            let word = word / watchpoints::WORD * watchpoints::WORD;
            if words.len() < WATCHPOINTS && !words.contains(&word) {
                words.push(word);
            }
        }
        words
    }

    fn word_touched(&mut self, fault: &Fault) {
        let word = fault.address()..fault.address() + watchpoints::WORD;
        let mut access = fault.context.finished_access(&word);
        if access.wide {
            access.addresses = word.clone();
        }
        let trail = report::trail_from(fault.context.pc(), fault.context.pc());
        self.host_touched(&access, true, &trail);
        if access.writes {
            // The rest was probably written too, perhaps by threads that have no watchpoint.
            let is_unwatched = |key: &&Key| {
                self.watch.guards.intact(**key).is_none()
                    && !self.watch.foresight.stores.contains_key(key)
            };
            for key in self.recent.iter().filter(is_unwatched) {
                if let Some(shadow) =
                    self.shadows.get_mut(key).filter(|shadow| overlap(&shadow.host, &word))
                {
                    shadow.doubt(shadow.all());
                }
            }
        }
        if access.writes && access.wide {
            // One store can hit several watchpoints, and their signals then come as one.
            let is_near = |other: &Range<usize>| other.start.abs_diff(word.start) < PAGE;
            for other in self.watch.points.words().filter(is_near).collect::<Vec<_>>() {
                self.doubt_host(&other);
            }
            self.watch.points.retain(|other| !is_near(other));
        } else if access.writes || self.watch.points.is_busy(word.start) {
            self.watch.points.retain(|other| *other != word);
        }
    }

    /// Neither a protected page nor a watchpoint shows what a system call writes.
    fn doubt_overwritten(&mut self) {
        protection::take_overwritten().iter().for_each(|addresses| self.doubt_host(addresses));
    }

    fn doubt_host(&mut self, addresses: &Range<usize>) {
        for key in &self.recent {
            if let Some(shadow) = self.shadows.get_mut(key)
                && let Some(offsets) = shadow.clip(shadow.host.start, addresses)
            {
                shadow.doubt(shadow.granules(&offsets));
            }
        }
    }

    /// Returns whether the page was protected here.
    fn page_touched(&mut self, fault: &Fault, page: &Range<usize>) -> bool {
        if !self.watch.guards.fault(page) {
            return false;
        }
        let pc = fault.context.pc();
        if !is_in_runtime() {
            let trail = report::trail_from(pc, pc + 1);
            for mut access in fault
                .context
                .accesses(fault.address())
                .into_iter()
                .filter(|access| overlap(&access.addresses, page))
            {
                access.addresses =
                    access.addresses.start.max(page.start)..access.addresses.end.min(page.end);
                self.host_touched(&access, false, &trail);
            }
        }
        true
    }

    /// `done` says that the access has already happened.
    fn host_touched(&mut self, access: &Access, done: bool, trail: &Trail) {
        self.doubt_overwritten();
        self.downloads
            .awaited
            .iter_mut()
            .for_each(|awaited| awaited.touch(&access.addresses, access.writes, *trail));
        for key in &self.recent {
            let Some(shadow) = self.shadows.get_mut(key) else { continue };
            let Some(offsets) = shadow.clip(shadow.host.start, &access.addresses) else { continue };
            if shadow.frame.is_some_and(|frame| !frame.lives()) || shadow.dead {
                continue;
            }
            let awaited = self
                .downloads
                .awaited
                .iter()
                .any(|awaited| overlap(&awaited.host, &access.addresses));
            if access.reads
                && !awaited
                && let Some((what, observation)) =
                    shadow.judge_host_read(&offsets, done && access.writes)
                && let Some(observation) =
                    shadow.unless_unused(observation, access, shadow.host.start, BAD_ON_HOST)
                && !shadow.has_reported(&[what])
                && !shadow.frame.is_some_and(|frame| frame.is_unwound())
                && shadow.is_news(what)
            {
                report::finding(0, &observation, trail);
            }
            if access.writes {
                shadow.host_stored(&offsets);
                shadow.note_host_write(trail);
            }
        }
    }
}
