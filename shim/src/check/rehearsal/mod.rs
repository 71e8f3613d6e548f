//! Runs code ahead of time in a copy of the process, to see what it touches.
//!
//! The copy protects pages and steps through each access to them. It can make no system call that
//! leaves a mark and is thrown away, so nothing that is tried there can harm the program.

mod sandbox;
mod scramble;
mod stepper;

pub use scramble::Scrambled;
pub use stepper::{Guard, Observer, Step};

use super::budget::Budget;
use super::report::Trail;
use crate::arch::Access;
use crate::fault::OPEN;
use accscope_wire::records::check::Observation;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use std::time::Duration;

/// A run of accesses of one kind to one target.
#[derive(Clone, Copy)]
pub struct Run {
    /// What the observer calls the target.
    pub target: usize,
    pub start: usize,
    pub end: usize,
    pub deed: Deed,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Deed {
    Read,
    Stored,
    /// Read by vectors, some of whose lanes may have been thrown away.
    Skimmed,
    /// Stored to by an atomic instruction.
    Exchanged,
    /// At some time after its page was last stepped through.
    MayHaveStored,
}

impl From<&Access> for Deed {
    fn from(access: &Access) -> Self {
        if access.writes { Self::Stored } else { Self::Read }
    }
}

impl Run {
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }
}

#[derive(Clone, Copy)]
pub struct Sighting {
    pub target: usize,
    pub observation: Observation,
    pub trail: Trail,
}

/// What the copy found, in memory that it shares with the program. It starts as zeros.
pub struct Notes {
    isolated: bool,
    /// The code ran to its end.
    finished: bool,
    /// Some access may have gone unseen.
    pub gaps: bool,
    /// There were more runs than fit.
    overflowed: bool,
    /// The futex that the copy would have waited on for ever, or 0.
    awaited_lock: usize,
    run_count: usize,
    sighting_count: usize,
    sightings: [Sighting; 128],
    runs: [Run; 1 << 15],
}

impl Notes {
    pub fn is_complete(&self) -> bool {
        self.knows_stores() && !self.gaps
    }

    /// Whether the runs take in every store to the stale data of small mappings.
    pub fn knows_stores(&self) -> bool {
        self.finished && !self.overflowed
    }

    /// Whether another thread was loading a library at the fork, as the first to exit does.
    fn met_the_loader(&self) -> bool {
        // SAFETY: it takes no pointer.
        let loader = || unsafe { libc::getauxval(libc::AT_BASE) } as usize;
        self.awaited_lock != 0
            && crate::modules::around(self.awaited_lock)
                .is_some_and(|it| it.span().contains(&loader()))
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs[..self.run_count.min(self.runs.len())]
    }

    pub fn sightings(&self) -> &[Sighting] {
        &self.sightings[..self.sighting_count.min(self.sightings.len())]
    }

    pub fn add_run(&mut self, new: Run) {
        let recent = self.run_count.saturating_sub(24)..self.run_count;
        let joins = |run: &&mut Run| {
            (run.target, run.deed) == (new.target, new.deed)
                && run.start <= new.end
                && new.start <= run.end
        };
        if let Some(run) = self.runs[recent].iter_mut().rfind(joins) {
            (run.start, run.end) = (run.start.min(new.start), run.end.max(new.end));
        } else if let Some(place) = self.runs.get_mut(self.run_count) {
            (*place, self.run_count) = (new, self.run_count + 1);
        } else {
            self.overflowed = true;
        }
    }

    /// Where the sighting of this kind for a target is, if there is one.
    pub fn position(&self, target: usize, observation: &Observation) -> Option<usize> {
        let same =
            |known: &Sighting| known.target == target && known.observation.what == observation.what;
        self.sightings().iter().position(same)
    }

    /// The one sighting of this kind for a target, which `first` supplies if there is none yet.
    pub fn sighting(
        &mut self,
        target: usize,
        observation: Observation,
        trail: impl FnOnce() -> Trail,
    ) -> Option<&mut Observation> {
        let index = self.position(target, &observation).unwrap_or(self.sighting_count);
        let place = self.sightings.get_mut(index)?;
        if index == self.sighting_count {
            // Unwinding may end the copy, and what is known by then should count.
            (*place, self.sighting_count) =
                (Sighting { target, observation, trail: Trail::default() }, index + 1);
            place.trail = trail();
        }
        Some(&mut place.observation)
    }
}

/// Set in the copy only.
static NOTES: AtomicPtr<Notes> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
pub fn is_rehearsal() -> bool {
    !NOTES.load(Relaxed).is_null()
}

static REFUSED: AtomicBool = AtomicBool::new(false);

pub fn is_possible() -> bool {
    !REFUSED.load(Relaxed) && sandbox::is_safe()
}

/// In the copy: the code has run to its end.
pub fn finish() -> ! {
    // SAFETY: the copy has one thread, and its notes are mapped for good.
    if let Some(notes) = unsafe { NOTES.load(Relaxed).as_mut() } {
        stepper::conclude(notes);
        notes.finished = true;
    }
    sandbox::leave()
}

pub enum Outcome {
    /// This is the copy: run the code, then call [`finish`].
    InCopy,
    Done(Shared),
    Impossible,
}

pub struct Shared(*mut Notes);

impl std::ops::Deref for Shared {
    type Target = Notes;

    fn deref(&self) -> &Notes {
        // SAFETY: the mapping lives as long as this does, and the copy has gone.
        unsafe { &*self.0 }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.0.cast(), size_of::<Notes>()) };
    }
}

/// Forks. The copy runs for at most `limit` of processor time under what `prepare` sets up there.
pub fn begin(
    budget: &mut Budget,
    limit: Duration,
    mut prepare: impl FnMut() -> (Vec<Guard>, Box<dyn Observer>),
) -> Outcome {
    // Waiting for the loader's lock itself could deadlock, since its holder may need the checks.
    for milliseconds in [1, 4, 16] {
        match attempt(budget, limit, &mut prepare) {
            Outcome::Done(notes) if notes.met_the_loader() && budget.is_rich() => {
                let pause = Duration::from_millis(milliseconds);
                budget.charge(pause);
                std::thread::sleep(pause);
            }
            outcome => return outcome,
        }
    }
    attempt(budget, limit, prepare)
}

fn attempt(
    budget: &mut Budget,
    limit: Duration,
    prepare: impl FnOnce() -> (Vec<Guard>, Box<dyn Observer>),
) -> Outcome {
    if !is_possible() {
        return Outcome::Impossible;
    }
    // SAFETY: a new anonymous mapping, and zeros are empty notes.
    let notes = unsafe {
        libc::mmap(0 as _, size_of::<Notes>(), OPEN, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1, 0)
    };
    if notes == libc::MAP_FAILED {
        return Outcome::Impossible;
    }
    let shared = Shared(notes.cast());
    match sandbox::fork() {
        Some(sandbox::Side::Copy(parent)) => {
            NOTES.store(shared.0, Relaxed);
            std::mem::forget(shared);
            let set_up = || {
                sandbox::isolate(parent, notes as usize, limit, stepper::on_signal);
                // SAFETY: the copy has one thread, and its notes are mapped for good.
                unsafe { (*notes.cast::<Notes>()).isolated = true };
                crate::device::managed::open_in_copy();
                let (guards, observer) = prepare();
                stepper::start(guards, observer);
            };
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(set_up)).is_err() {
                sandbox::leave();
            }
            Outcome::InCopy
        }
        Some(sandbox::Side::Original(cost)) => {
            budget.charge(cost);
            if !shared.isolated && !REFUSED.swap(true, Relaxed) {
                crate::session::caveat(
                    "what kernels read was not checked: this system does not allow a seccomp filter",
                );
            }
            Outcome::Done(shared)
        }
        None => Outcome::Impossible,
    }
}

/// In the copy: some of the program's memory has been freed.
pub fn forget(addresses: Range<usize>) {
    stepper::forget(addresses);
}
