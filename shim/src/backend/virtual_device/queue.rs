//! Async queues. Each runs in order, but only once something waits for it, so a missing wait shows.

use super::Kernel;
use super::deferred::{Download, Upload};
use crate::backend::has_tasks;
use crate::check;
use accscope_engine::Ticket;
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A longer queue starts to run by itself, as a GPU's launch queue makes the host wait.
const MAX_PENDING: usize = 4096;

/// Operations in all queues.
static PENDING: AtomicUsize = AtomicUsize::new(0);
/// Calls that wait until there are none.
static ONCE_IDLE: Mutex<Vec<Later>> = Mutex::new(Vec::new());

static DIRECTIVES: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Whether the operation that this thread is running has been [alone](State::alone_from).
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

type Later = (usize, fn(usize));

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub enum Operation {
    Upload(Upload),
    Download(Download),
    CopyWithin {
        to: usize,
        from: usize,
        bytes: usize,
    },
    /// With the queue's number, and under checks a ticket.
    Kernel(Kernel, Option<(i32, Ticket)>),
    Callback(unsafe extern "C" fn(usize), usize),
    /// Lets another queue run until it has done this many operations.
    After(Arc<Queue>, u64),
}

impl Operation {
    pub fn after(other: Arc<Queue>) -> Self {
        let issued = lock(&other.state).issued;
        Self::After(other, issued)
    }

    fn run(self, exiting: bool) {
        match self {
            Self::Upload(upload) => upload.run(exiting),
            Self::Download(download) => download.run(exiting),
            Self::CopyWithin { to, from, bytes } => drop(super::copy_within(to, from, bytes)),
            Self::Kernel(kernel, queued) => kernel.run(queued),
            // SAFETY: the runtime passed this function with this argument.
            Self::Callback(callback, argument) => unsafe { callback(argument) },
            Self::After(other, count) => other.run_until(count, exiting),
        }
    }
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    /// Held by the thread that runs the operations.
    running: Mutex<()>,
}

#[derive(Default)]
struct State {
    pending: VecDeque<Operation>,
    issued: u64,
    done: u64,
    /// The [`moment`] of the latest push.
    pushed_at: u64,
    /// The operations from this one on are *alone*: no other queue had work when they were pushed, and
    /// each directive up to the latest push was one for this queue. So nothing can race with them yet.
    alone_from: u64,
}

/// Under checks, a directive begins.
pub fn count_directive() {
    DIRECTIVES.fetch_add(1, SeqCst);
}

/// Rises by one with each directive, and by more whenever MPI starts or stops using a device's memory.
fn moment() -> u64 {
    DIRECTIVES.load(SeqCst) + 2 * check::mpi::device_events()
}

/// Whether the queued kernel that this thread is running can have raced with no other work.
pub fn is_alone() -> bool {
    IS_ALONE.get()
}

impl Queue {
    pub fn push(&self, operation: Operation) {
        // The runtime holds its lock while it queues transfers, and callbacks may need that lock.
        let may_run = matches!(operation, Operation::Kernel(..));
        let pending = PENDING.fetch_add(1, SeqCst) as u64;
        let (mut state, now) = (lock(&self.state), moment());
        if now > std::mem::replace(&mut state.pushed_at, now) + 1 {
            state.alone_from = state.issued;
        }
        if pending != state.issued - state.done || has_tasks() {
            state.alone_from = state.issued + 1;
        }
        state.pending.push_back(operation);
        state.issued += 1;
        let overdue = state.issued.saturating_sub(MAX_PENDING as u64);
        // What runs by itself has not been waited for, and may race with what is yet to come.
        state.alone_from = state.alone_from.max(overdue);
        drop(state);
        if may_run {
            self.run_until(overdue, false);
        }
    }

    pub fn is_idle(&self) -> bool {
        let state = lock(&self.state);
        state.done == state.issued
    }

    pub fn finish(&self) {
        let issued = lock(&self.state).issued;
        self.run_until(issued, false);
    }

    /// Finishes for the last time. When the program is exiting, its variables are gone.
    pub fn close(&self) {
        let issued = lock(&self.state).issued;
        self.run_until(issued, crate::base::thread::with(|thread| thread.directive().is_none()));
    }

    fn run_until(&self, count: u64, exiting: bool) {
        // A queue that waits, through others, for its own past finds that done and takes no lock.
        while lock(&self.state).done < count {
            let Ok(_running) = self.running.try_lock() else {
                std::thread::yield_now();
                continue;
            };
            let mut state = lock(&self.state);
            let Some(operation) = state.pending.pop_front() else { continue };
            // The one directive that may have come since the latest push is the wait.
            IS_ALONE.set(state.done >= state.alone_from && moment() <= state.pushed_at + 1);
            drop(state);
            operation.run(exiting);
            lock(&self.state).done += 1;
            if PENDING.fetch_sub(1, SeqCst) == 1 {
                let waiting = std::mem::take(&mut *lock(&ONCE_IDLE));
                waiting.into_iter().for_each(|(argument, call)| call(argument));
            }
        }
    }
}

/// Whether any queue has work that the host has not waited for.
pub fn has_work() -> bool {
    PENDING.load(SeqCst) > 0
}

/// Makes a call now, or as soon as no queue has work.
pub fn once_idle(argument: usize, call: fn(usize)) {
    let mut waiting = lock(&ONCE_IDLE);
    if has_work() {
        return waiting.push((argument, call));
    }
    drop(waiting);
    call(argument);
}
