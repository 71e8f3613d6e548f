//! OpenMP's `nowait`, `depend` and `taskwait`, under checks.
//!
//! A target task runs at once, so the program's results never rest on what is inferred here. It counts
//! as *in flight* until its thread waits for it. Meanwhile the host must leave its transfers alone,
//! and to the recorder it is the only work of a queue.

mod depend;
mod hooks;
mod transfers;

pub use depend::Dependences;

use crate::backend::{self, Runtime, virtual_device};
use crate::base::arch::{self, Call};
use crate::base::guarded::Guarded;
use crate::base::{session, shield, thread};
use crate::check::{self, coverage};
use crate::real;
use accscope_engine::{BlindSpot, Direction, Transfer};
use accscope_wire::records::gomp::{self as wire, Construct, Map, flag, kind};
use std::cell::Cell;
use std::ops::Range;
use std::sync::Once;
use transfers::Transfers;

/// A set of queues, each a bit.
pub type Queues = u64;

const UNFOLLOWED: BlindSpot = BlindSpot {
    reason: "the order of this asynchronous work was not followed",
    fix: "races are found for `nowait` directives outside explicit tasks",
};
const LEFT_TO_REGION: BlindSpot = BlindSpot {
    reason: "only the end of a parallel region waited for this task, and what the host did until then was not judged",
    fix: "put a `taskwait` at the end of the region",
};

static RUNTIME: Runtime =
    Runtime { launching: || None, launched: || {}, allocated: || {}, is_async: || false, transfer };

/// By queue.
static IN_FLIGHT: Guarded<[Option<InFlight>; Queues::BITS as usize]> =
    Guarded::new([const { None }; _]);

thread_local! {
    /// The queue of the task that this thread is running.
    static RUNNING: Cell<Option<usize>> = const { Cell::new(None) };
}

/// A task; or several, once every queue is taken.
struct InFlight {
    pc: u64,
    device: u16,
    thread: u32,
    /// How many parallel regions are around it.
    level: i32,
    is_running: bool,
    dependences: Dependences,
    /// The tasks that are over once it is.
    predecessors: Queues,
    transfers: Transfers,
}

/// A `nowait` directive that is being carried out.
pub struct Task {
    pub queue: i32,
    pub waits: Queues,
}

pub fn each(queues: Queues) -> impl Iterator<Item = usize> {
    (0..Queues::BITS as usize).filter(move |queue| queues >> queue & 1 != 0)
}

pub fn wait_items(queues: Queues) -> Vec<Map> {
    each(queues).map(|queue| Map::new(kind::WAIT, queue, 0, 0)).collect()
}

pub fn are_followed() -> bool {
    check::is_on() && !virtual_device::is_memory_shared()
}

/// The result of an OpenMP routine that takes nothing, if the runtime has it.
fn ask(routine: &crate::base::real::Real, pc: u64) -> Option<i32> {
    // SAFETY: it takes no argument.
    routine.find(pc).map(|routine| unsafe { arch::call_with(routine, &[]) } as i32)
}

fn level(pc: u64) -> i32 {
    ask(real!(omp_get_level), pc).unwrap_or(0)
}

/// An explicit task may run while its parent is waiting already, which hides the end of its own tasks.
/// So may the end of a `teams` construct.
fn can_follow_here(pc: u64) -> bool {
    let is_in_task = ask(real!(omp_in_explicit_task), pc).map(|answer| answer != 0);
    let may_be_in_task =
        || ask(real!(omp_in_final), pc) != Some(0) || hooks::may_make_tasks(level(pc));
    hooks::install(pc)
        && !is_in_task.unwrap_or_else(may_be_in_task)
        && ask(real!(omp_get_num_teams), pc) == Some(1)
}

fn select(wanted: impl Fn(&InFlight) -> bool) -> Queues {
    let select = |all: &mut [Option<InFlight>; _]| {
        let chosen = each(Queues::MAX).filter_map(|queue| Some((queue, all[queue].as_ref()?)));
        let chosen = chosen.filter(|(_, task)| !task.is_running && wanted(task));
        chosen.fold(0, |queues, (queue, task)| queues | 1 << queue | task.predecessors)
    };
    backend::has_tasks().then(|| IN_FLIGHT.with(select)).flatten().unwrap_or(0)
}

/// The tasks that this thread has made in its present region: all, or those that some dependences follow.
fn siblings(pc: u64, followed_by: Option<&Dependences>) -> Queues {
    let (thread, level) = (thread::with(thread::Thread::number), level(pc));
    select(|task| {
        (task.thread, task.level) == (thread, level)
            && followed_by.is_none_or(|later| later.follows(&task.dependences))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    /// The thread is about to wait for them.
    Now,
    /// They were waited for at a moment that was not seen.
    Earlier(BlindSpot),
}

fn retire(queues: Queues, end: End, pc: u64) {
    IN_FLIGHT.with(|all| {
        let ended: Vec<InFlight> = each(queues).filter_map(|queue| all[queue].take()).collect();
        all.iter_mut().flatten().for_each(|task| task.predecessors &= !queues);
        if let Some((first, session)) = ended.first().zip(session::current()) {
            let (construct, queue) = (Construct::Wait as u8, wire::SYNCHRONOUS);
            let wait =
                wire::Request { construct, flags: flag::OPENMP, device: first.device, queue };
            session.emit(pc, &wait, wait_items(queues).as_slice());
        }
        for task in ended {
            if let End::Earlier(blind_spot) = end
                && !task.transfers.is_empty()
            {
                coverage::gap(None, task.pc, blind_spot);
            }
            task.transfers.end(end == End::Now);
        }
        backend::set_has_tasks(all.iter().any(Option::is_some));
    });
}

fn retire_at(call: &mut Call, queues: Queues, end: End) {
    if queues != 0 {
        RUNTIME.directive(call, |call| {
            thread::with(|thread| thread.within(call.pc(), || retire(queues, end, call.pc())));
            0
        });
    }
}

/// Retires the tasks of parallel regions that have ended.
fn notice_regions(call: &mut Call) {
    if backend::has_tasks() {
        let level = level(call.pc());
        retire_at(call, select(|task| task.level > level), End::Earlier(LEFT_TO_REGION));
    }
}

/// The thread is about to wait for all its tasks, or for those that some dependences follow.
fn wait(call: &mut Call, followed_by: Option<&Dependences>) {
    notice_regions(call);
    retire_at(call, siblings(call.pc(), followed_by), End::Now);
}

/// The thread starts work that runs later, at a moment that is not seen.
pub fn unfollowed(call: &mut Call) {
    shield(|| {
        coverage::gap(None, call.pc(), UNFOLLOWED);
        wait(call, None);
    });
}

/// A directive is about to be carried out by libgomp. `depend` is its list, or 0.
///
/// # Safety
/// As for [`Dependences::of_libgomp`].
pub unsafe fn begin_for_libgomp(
    call: &mut Call,
    device: u16,
    is_nowait: bool,
    depend: usize,
) -> Option<Task> {
    shield(|| {
        // SAFETY: the caller's promise.
        let dependences = unsafe { Dependences::of_libgomp(depend) };
        let is_task = is_nowait && device != wire::ON_HOST;
        if is_task && are_followed() && can_follow_here(call.pc()) {
            return begin(call, call.pc(), device, dependences);
        } else if is_task {
            coverage::gap(None, call.pc(), UNFOLLOWED);
        }
        wait(call, Some(&dependences));
        None
    })?
}

/// A routine is about to make a task with no dependences. If that is followed, it is to do its work at once.
pub fn begin_for_routine(call: &mut Call, device: u16) -> Option<Task> {
    can_follow_here(call.pc()).then(|| begin(call, call.pc(), device, Dependences::default()))?
}

/// As [`begin_for_libgomp`], for libomptarget, whose directive at `pc` is told nothing of the task that it is in.
pub fn begin_for_llvm(call: &mut Call, pc: u64, device: u16) -> Option<Task> {
    shield(|| {
        let is_in_task = || ask(real!(omp_in_explicit_task), call.pc()) != Some(0);
        match hooks::take_submitted() {
            _ if !hooks::are_installed() => {}
            Some(Some(dependences)) if device == wire::ON_HOST => wait(call, Some(&dependences)),
            Some(Some(dependences)) if is_in_task() => return begin(call, pc, device, dependences),
            // It may be a target task that had to wait for one of the host's, and for any others.
            None if is_in_task() => retire_at(call, select(|_| true), End::Earlier(UNFOLLOWED)),
            _ => notice_regions(call),
        }
        None
    })?
}

fn begin(call: &mut Call, pc: u64, device: u16, dependences: Dependences) -> Option<Task> {
    static PREPARED: Once = Once::new();
    extern "C" fn at_exit() {
        shield(|| {
            retire(select(|task| task.level > 0), End::Earlier(LEFT_TO_REGION), 0);
            retire(select(|_| true), End::Now, 0);
        });
    }
    PREPARED.call_once(|| {
        backend::start_checks();
        IN_FLIGHT.survive_forks();
        // SAFETY: the handler only touches the shim's own state.
        unsafe { libc::atexit(at_exit) };
    });
    notice_regions(call);
    let (mut waits, own) = (siblings(call.pc(), Some(&dependences)), siblings(call.pc(), None));
    let (thread, level) = (thread::with(thread::Thread::number), level(call.pc()));
    let add = |all: &mut [Option<InFlight>; _]| {
        let free = all.iter().position(Option::is_none);
        let queue = free.or(each(waits).next()).or(each(own).next())?;
        let (mut dependences, mut transfers) = (dependences, Transfers::default());
        if let Some(shared) = all[queue].take() {
            // Sharing a queue adds an order that the program lacks.
            if waits >> queue & 1 == 0 {
                coverage::gap(None, pc, transfers::TOO_MANY);
            }
            waits |= 1 << queue | shared.predecessors;
            dependences.extend(shared.dependences);
            transfers = shared.transfers;
        }
        let (predecessors, is_running) = (waits, true);
        all[queue] = Some(InFlight {
            pc,
            device,
            thread,
            level,
            is_running,
            dependences,
            predecessors,
            transfers,
        });
        backend::set_has_tasks(true);
        Some(queue)
    };
    RUNNING.set(IN_FLIGHT.with(add).flatten());
    if RUNNING.get().is_none() {
        coverage::gap(None, pc, transfers::TOO_MANY);
    }
    Some(Task { queue: RUNNING.get()? as i32, waits })
}

impl Task {
    /// Names the host's data that it may upload. Whatever else it uploads is the runtime's own.
    pub fn may_upload(&self, hosts: impl Iterator<Item = Range<usize>>) {
        IN_FLIGHT.with(|all| {
            all[self.queue as usize].as_mut().map(|it| it.transfers.sources = hosts.collect())
        });
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        RUNNING.set(None);
        shield(|| {
            IN_FLIGHT.with(|all| all[self.queue as usize].as_mut().map(|it| it.is_running = false));
            hooks::confirm();
        });
    }
}

/// Has `make` carry out a transfer, of whatever directive.
pub fn transfer(transfer: &Transfer, direction: Direction, make: &mut dyn FnMut() -> bool) -> bool {
    if !backend::has_tasks() {
        return make();
    }
    let running = RUNNING.get();
    let prepare = |all: &mut [Option<InFlight>; _]| {
        let chain = running.and_then(|queue| Some(all[queue].as_ref()?.predecessors)).unwrap_or(0);
        for (queue, task) in all.iter_mut().enumerate().filter(|_| direction == Direction::Download)
        {
            task.iter_mut()
                .for_each(|it| it.transfers.before_download(transfer, chain >> queue & 1 != 0));
        }
        let count: usize = all.iter().flatten().map(|task| task.transfers.len()).sum();
        all[running?].as_ref()?.transfers.prepare(transfer, direction, count)
    };
    let prepared = shield(|| IN_FLIGHT.with(prepare)).flatten().flatten();
    let is_made = make();
    if let Some((prepared, queue)) = prepared.zip(running).filter(|_| is_made) {
        shield(|| IN_FLIGHT.with(|all| all[queue].as_mut().map(|it| it.transfers.add(prepared))));
    }
    is_made
}
