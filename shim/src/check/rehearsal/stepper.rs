//! In the copy: shows an observer each access to some pages, and then lets it happen.

use super::{NOTES, Notes, finish, sandbox};
use crate::arch::{Access, Context, PAGE};
use crate::check::report::{self, Trail};
use crate::fault::{self, Fault, OPEN};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The most accesses of one rehearsal that are stepped through, at a few microseconds each.
const MOST_STEPS: usize = 24_000;
/// Stands for the count of steps once there is no time for more.
const OUT_OF_TIME: usize = usize::MAX / 2;

#[derive(Clone)]
pub struct Guard {
    pub pages: Range<usize>,
    pub protection: i32,
    /// How many accesses each page is watched for.
    pub allowance: usize,
    /// The same, for a page that has only been written so far.
    pub for_writes: usize,
    /// Whether the rehearsal has gaps once a page has used that up.
    pub essential: bool,
}

/// Where an access comes from.
pub struct Step<'a> {
    pub notes: &'a mut Notes,
    pub pc: usize,
    pub stack_pointer: usize,
}

impl<'a> Step<'a> {
    fn at(context: &Context, notes: &'a mut Notes) -> Self {
        let (pc, stack_pointer) = (context.pc(), context.stack_pointer());
        Self { notes, pc, stack_pointer }
    }

    /// Returns a function that unwinds the stack.
    pub fn trail(&self) -> impl FnOnce() -> Trail + use<> {
        let pc = self.pc;
        move || report::trail_from(pc, pc + 1)
    }
}

pub trait Observer {
    /// Guarded pages open as this touches them.
    fn access(&mut self, access: &Access, step: &mut Step);

    /// A fault outside the guards, which ends the rehearsal.
    fn stray(&mut self, _address: usize, _step: &mut Step) {}

    fn freed(&mut self, _addresses: Range<usize>) {}

    /// The page of an essential guard stays open from now on.
    fn gave_up(&mut self, _page: &Range<usize>) {}

    /// The code has run to its end.
    fn conclude(&mut self, _notes: &mut Notes) {}
}

struct Stepper {
    /// The guard of each page, by the first page of each piece. Pieces do not overlap.
    guards: BTreeMap<usize, Guard>,
    /// How many accesses each page has had, and whether one was a read.
    used: BTreeMap<usize, (usize, bool)>,
    /// Pages to close again after this instruction, with their protection.
    opened: Vec<(usize, i32)>,
    /// Pages that were left open, which the observer has yet to hear of.
    given_up: Vec<usize>,
    steps: usize,
    observing: bool,
}

struct State {
    stepper: Stepper,
    observer: Box<dyn Observer>,
}

static STATE: AtomicPtr<State> = AtomicPtr::new(std::ptr::null_mut());

/// Where guards overlap, the later one holds.
pub fn start(guards: Vec<Guard>, observer: Box<dyn Observer>) {
    let mut pieces = rangemap::RangeMap::new();
    for (index, guard) in guards.iter().enumerate().filter(|(_, guard)| !guard.pages.is_empty()) {
        pieces.insert(guard.pages.clone(), index);
    }
    let piece = |(pages, index): (Range<usize>, usize)| {
        (pages.start, Guard { pages, ..guards[index].clone() })
    };
    let guards: BTreeMap<usize, Guard> = pieces.into_iter().map(piece).collect();
    let closing: Vec<Guard> = guards.values().cloned().collect();
    let stepper = Stepper {
        guards,
        used: BTreeMap::new(),
        opened: Vec::with_capacity(64),
        given_up: Vec::with_capacity(1024),
        steps: 0,
        observing: false,
    };
    STATE.store(Box::into_raw(Box::new(State { stepper, observer })), Relaxed);
    for guard in closing.leak() {
        // SAFETY: the handler is in place.
        if !unsafe { fault::protect(&guard.pages, guard.protection) } {
            sandbox::leave();
        }
    }
}

pub fn forget(addresses: Range<usize>) {
    // SAFETY: the copy has one thread, and no handler is running.
    if let Some(state) = unsafe { STATE.load(Relaxed).as_mut() } {
        state.observer.freed(addresses);
    }
}

pub fn conclude(notes: &mut Notes) {
    let state = STATE.load(Relaxed);
    if !state.is_null() {
        // SAFETY: the copy has one thread, and `observing` keeps the handler out of the observer.
        unsafe {
            (*state).stepper.observing = true;
            (*state).observer.conclude(notes);
        }
    }
}

impl Stepper {
    /// Opens a guarded page, for this instruction or for good. Returns false if there is none.
    fn open(&mut self, address: usize, reads: bool, notes: &mut Notes) -> bool {
        let page = address / PAGE * PAGE;
        let guard = self.guards.range(..=page).next_back().map(|(_, guard)| guard);
        let Some(guard) = guard.filter(|guard| guard.pages.contains(&page)) else { return false };
        let (used, was_read) = self.used.entry(page).or_default();
        *used += usize::from(!self.observing);
        *was_read |= reads;
        let allowance =
            if *was_read { guard.allowance } else { guard.allowance.min(guard.for_writes) };
        if *used < allowance && self.steps < MOST_STEPS {
            self.opened.push((page, guard.protection));
        } else if guard.essential {
            notes.gaps = true;
            // The observer may have faulted inside the allocator, so this must not grow.
            if self.given_up.len() < self.given_up.capacity() {
                self.given_up.push(page);
            } else {
                notes.overflowed = true;
            }
        }
        // SAFETY: opening a page that was open in the original harms nothing.
        unsafe { fault::protect(&(page..page + PAGE), OPEN) }
    }

    fn close(&mut self) {
        for (page, protection) in self.opened.drain(..) {
            // SAFETY: the handler is in place.
            unsafe { fault::protect(&(page..page + PAGE), protection) };
        }
    }
}

pub unsafe extern "C" fn on_signal(signal: i32, info: *mut libc::siginfo_t, context: *mut Context) {
    let (state, notes) = (STATE.load(Relaxed), NOTES.load(Relaxed));
    if state.is_null() {
        sandbox::leave();
    }
    // SAFETY: the kernel passes both pointers, and the copy has one thread. A fault within the
    // observer comes back here, but then touches only the stepper's pages and the notes' flag.
    unsafe {
        let fault = Fault { signal, info: &*info, context: &mut *context };
        let errno = *libc::__errno_location();
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| handle(fault, state, notes)))
            .ok()
            != Some(true)
        {
            sandbox::leave();
        }
        *libc::__errno_location() = errno;
    }
}

/// Returns whether the copy can go on.
///
/// # Safety
/// Both pointers are the copy's own.
unsafe fn handle(fault: Fault, state: *mut State, notes: *mut Notes) -> bool {
    // The stepper is borrowed afresh at each use, since the observer can fault in between.
    // SAFETY: the caller's promise.
    let (stepper, notes) = (|| unsafe { &mut (*state).stepper }, || unsafe { &mut *notes });
    let (address, context) = (fault.address(), fault.context);
    let observe = |context: &Context, accesses: &[Access]| {
        let mut step = Step::at(context, notes());
        stepper().observing = true;
        // SAFETY: the caller's promise; `observing` keeps the observer from being entered twice.
        accesses.iter().for_each(|access| unsafe { (*state).observer.access(access, &mut step) });
        stepper().observing = false;
    };
    let give_up = || {
        while let Some(page) = stepper().given_up.pop() {
            // SAFETY: the caller's promise. The observer touches only that page, which is open.
            unsafe { (*state).observer.gave_up(&(page..page + PAGE)) };
        }
    };
    match fault.signal {
        libc::SIGSEGV if stepper().observing => stepper().open(address, false, notes()),
        libc::SIGSEGV => {
            let is_new_instruction = stepper().opened.is_empty();
            if !stepper().open(address, !context.faulted_writing(), notes()) {
                stepper().observing = true;
                let mut step = Step::at(context, notes());
                // SAFETY: the caller's promise.
                unsafe { (*state).observer.stray(address, &mut step) };
                return false;
            }
            if is_new_instruction {
                stepper().steps += 1;
                observe(context, &context.accesses(address));
            }
            if context.is_at_block_operation() {
                stepper().observing = true;
                // SAFETY: guarded pages open as it touches them, and any other fault ends the copy.
                unsafe { context.do_block_operation() };
                stepper().observing = false;
                stepper().close();
            }
            give_up();
            context.set_stepping(!stepper().opened.is_empty());
            true
        }
        libc::SIGTRAP if !stepper().opened.is_empty() => {
            stepper().close();
            context.set_stepping(false);
            true
        }
        // Where stepping has used up the time, the code gets as long again without it.
        libc::SIGPROF if (MOST_STEPS / 8..OUT_OF_TIME).contains(&stepper().steps) => {
            stepper().steps = OUT_OF_TIME;
            true
        }
        libc::SIGSYS => match context.system_call() {
            (libc::SYS_exit_group, _) => finish(),
            (libc::SYS_write, [_, buffer, bytes, ..]) => {
                let addresses = buffer..buffer.saturating_add(bytes);
                observe(context, &[Access::bulk(addresses, false)]);
                stepper().close();
                give_up();
                context.set_result(bytes as isize);
                true
            }
            (libc::SYS_futex, [_, operation, ..])
                if operation as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAKE =>
            {
                context.set_result(0);
                true
            }
            (libc::SYS_futex, [lock, ..]) => {
                notes().awaited_lock = lock;
                false
            }
            (libc::SYS_ioctl, _) => {
                context.set_result(-libc::ENOTTY as isize);
                true
            }
            _ => false,
        },
        _ => false,
    }
}
