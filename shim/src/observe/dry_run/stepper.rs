//! In the copy: shows the recorder each access to some pages, and then lets it happen.

use super::log::Log;
use super::recorder::{Recorder, Step};
use super::sandbox;
use crate::base::arch::{Context, Operand, PAGE};
use crate::base::fault::Fault;
use crate::base::pages::{self, OPEN};
use crate::observe::backtrace;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The accesses of one dry run that are stepped through, at a few microseconds each: on bad pages, on
/// pages that are only sampled, and in all.
pub const ALLOWANCE: usize = 20_000;
pub const SAMPLED: usize = 3000;
pub const MAX_STEPS: usize = 24_000;
/// The same on a page that is being filled, which scrambling and digests show anyway.
pub const WHILE_FILLING: usize = 32;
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
    /// Whether the dry run has gaps once a page has used that up.
    pub essential: bool,
}

impl Guard {
    pub fn closed(
        pages: Range<usize>,
        allowance: usize,
        for_writes: usize,
        essential: bool,
    ) -> Self {
        Self { pages, protection: libc::PROT_NONE, allowance, for_writes, essential }
    }
}

struct Stepper {
    /// The guard of each page, by the first page of each piece. Pieces do not overlap.
    guards: BTreeMap<usize, Guard>,
    /// How many accesses each page has had, and whether one was a read.
    used: BTreeMap<usize, (usize, bool)>,
    /// Pages to close again after this instruction, with their protection.
    opened: Vec<(usize, i32)>,
    /// Pages that were left open, which the recorder has yet to hear of.
    given_up: Vec<usize>,
    steps: usize,
    observing: bool,
}

struct State {
    stepper: Stepper,
    recorder: Recorder,
    log: *mut Log,
}

static STATE: AtomicPtr<State> = AtomicPtr::new(std::ptr::null_mut());

/// Where guards overlap, the later one holds.
pub fn start(guards: Vec<Guard>, recorder: Recorder, log: &'static mut Log) {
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
    STATE.store(Box::into_raw(Box::new(State { stepper, recorder, log })), Relaxed);
    for guard in closing.leak() {
        // SAFETY: the handler is in place.
        if !unsafe { pages::protect(&guard.pages, guard.protection) } {
            sandbox::leave();
        }
    }
}

/// Runs `work` on the recorder from outside the handler.
fn with_recorder(work: impl FnOnce(&mut Recorder, &mut Log)) {
    let state = STATE.load(Relaxed);
    if !state.is_null() {
        // SAFETY: the copy has one thread, and `observing` keeps the handler out of the recorder.
        unsafe {
            (*state).stepper.observing = true;
            work(&mut (*state).recorder, &mut *(*state).log);
            (*state).stepper.observing = false;
        }
    }
}

pub fn freed(addresses: Range<usize>) {
    with_recorder(|recorder, log| recorder.freed(&addresses, log));
}

pub fn finish() -> ! {
    with_recorder(|recorder, log| {
        recorder.conclude(log);
        log.has_finished = true;
    });
    sandbox::leave()
}

impl Stepper {
    /// Opens a guarded page, for this instruction or for good. Returns false if there is none.
    fn open(&mut self, address: usize, reads: bool, log: &mut Log) -> bool {
        let page = address / PAGE * PAGE;
        let guard = self.guards.range(..=page).next_back().map(|(_, guard)| guard);
        let Some(guard) = guard.filter(|guard| guard.pages.contains(&page)) else { return false };
        let (used, was_read) = self.used.entry(page).or_default();
        *used += usize::from(!self.observing);
        *was_read |= reads;
        let allowance =
            if *was_read { guard.allowance } else { guard.allowance.min(guard.for_writes) };
        if *used < allowance && self.steps < MAX_STEPS {
            self.opened.push((page, guard.protection));
        } else if guard.essential {
            log.has_gaps = true;
            // The recorder may have faulted inside the allocator, so this must not grow.
            if self.given_up.len() < self.given_up.capacity() {
                self.given_up.push(page);
            } else {
                log.has_overflowed = true;
            }
        }
        // SAFETY: opening a page that was open in the original harms nothing.
        unsafe { pages::protect(&(page..page + PAGE), OPEN) }
    }

    fn close(&mut self) {
        for (page, protection) in self.opened.drain(..) {
            // SAFETY: the handler is in place.
            unsafe { pages::protect(&(page..page + PAGE), protection) };
        }
    }
}

pub unsafe extern "C" fn on_signal(signal: i32, info: *mut libc::siginfo_t, context: *mut Context) {
    let state = STATE.load(Relaxed);
    if state.is_null() {
        sandbox::leave();
    }
    // SAFETY: the kernel passes both pointers, and the copy has one thread. A fault within the
    // recorder comes back here, but then touches only the stepper's pages and the log's flags.
    unsafe {
        let fault = Fault { signal, info: &*info, context: &mut *context };
        let errno = *libc::__errno_location();
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| handle(fault, state))).ok()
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
/// The pointer is the copy's own.
unsafe fn handle(fault: Fault, state: *mut State) -> bool {
    // The stepper is borrowed afresh at each use, since the recorder can fault in between.
    // SAFETY: the caller's promise.
    let (stepper, log) = (|| unsafe { &mut (*state).stepper }, || unsafe { &mut *(*state).log });
    let (address, context) = (fault.address(), fault.context);
    let observe = |context: &Context, operands: &[Operand]| {
        let step = Step { pc: context.pc(), stack_pointer: context.stack_pointer() };
        stepper().observing = true;
        // SAFETY: the caller's promise; `observing` keeps the recorder from being entered twice.
        operands
            .iter()
            .for_each(|operand| unsafe { (*state).recorder.access(operand, step, log()) });
        stepper().observing = false;
    };
    let give_up = || {
        while let Some(page) = stepper().given_up.pop() {
            // SAFETY: the caller's promise. The recorder touches only that page, which is open.
            unsafe { (*state).recorder.scramble(&(page..page + PAGE)) };
        }
    };
    match fault.signal {
        libc::SIGSEGV if stepper().observing => stepper().open(address, false, log()),
        libc::SIGSEGV => {
            let is_new_instruction = stepper().opened.is_empty();
            if !stepper().open(address, !context.faulted_writing(), log()) {
                stepper().observing = true;
                log().stray = (address, backtrace::of_fault(context.pc()));
                return false;
            }
            if is_new_instruction {
                stepper().steps += 1;
                observe(context, &context.operands_at(address));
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
        libc::SIGPROF if (MAX_STEPS / 8..OUT_OF_TIME).contains(&stepper().steps) => {
            stepper().steps = OUT_OF_TIME;
            true
        }
        libc::SIGSYS => match context.system_call() {
            (libc::SYS_exit_group, _) => finish(),
            (libc::SYS_write, [_, buffer, bytes, ..]) => {
                let addresses = buffer..buffer.saturating_add(bytes);
                observe(context, &[Operand::bulk(addresses, false)]);
                stepper().close();
                give_up();
                context.set_result(bytes as isize);
                true
            }
            (libc::SYS_futex, [lock, ..]) => {
                log().awaited_lock = lock;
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
