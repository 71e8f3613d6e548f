//! Which threads show their system calls, through Linux's Syscall User Dispatch.
//!
//! Only a thread itself can turn that on, and it is fatal where `SIGSYS` is blocked. So a thread joins
//! when it starts, starts another or wants a lease, and leaves before any call that is not understood.

use super::{PROTECTION, Protection, Refusal, STOPPED};
use crate::base::fault::{self, Fault};
use crate::base::{arch, futex, modules, session, shield, thread};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

pub const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
/// The values of a thread's selector, which the kernel reads at each call.
const ALLOW: u8 = 0;
const DISPATCH: u8 = 1;
/// A smaller stack may have no room for a signal's frame or a trap's, and its handler.
pub const MIN_STACK_BYTES: usize = 64 << 10;

pub const UNSEEN_THREAD: Refusal = "a thread's system calls could not be followed";
const FAULTS_UNSAFE: Refusal =
    "the program blocks or handles faults, or lends the kernel its memory";
const TRACED: Refusal = "a debugger or tracer would stop at each fault";

pub struct Threads {
    /// By [`thread::Thread::number`].
    known: BTreeMap<u32, Known>,
    /// The process has no other thread, and none can start unnoticed.
    is_complete: bool,
}

struct Known {
    id: i32,
    /// `None` for a thread that uses none of the program's memory: it is ending, or is the driver's.
    selector: Option<Arc<AtomicU8>>,
    /// The memory of its latest call, which may still be running.
    busy: SmallVec<[Range<usize>; 4]>,
}

fn own_number() -> u32 {
    thread::with(thread::Thread::number)
}

fn is_dispatching() -> bool {
    thread::with(|thread| !thread.selector.get().is_null())
}

impl Threads {
    pub const fn new() -> Self {
        Self { known: BTreeMap::new(), is_complete: false }
    }

    fn forget_ended(&mut self) {
        // SAFETY: signal 0 only asks whether the thread exists.
        let exists =
            |id: i32| unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, 0) } == 0;
        self.known.retain(|_, known| known.selector.is_some() || exists(known.id));
    }

    fn add(&mut self, selector: Option<Arc<AtomicU8>>) {
        self.forget_ended();
        // SAFETY: it takes nothing.
        let id = unsafe { libc::syscall(libc::SYS_gettid) } as i32;
        self.known.insert(own_number(), Known { id, selector, busy: SmallVec::new() });
    }

    fn join(&mut self) -> Result<(), Refusal> {
        let (selector, code) = (Arc::new(AtomicU8::new(ALLOW)), arch::undispatched_code());
        let address = Arc::as_ptr(&selector);
        // SAFETY: the selector is kept until this thread has turned dispatching off again.
        if unsafe { libc::prctl(PR_SET_SYSCALL_USER_DISPATCH, 1, code.start, code.len(), address) }
            != 0
        {
            return Err("that needs the Syscall User Dispatch of Linux 5.11");
        }
        self.add(Some(selector));
        thread::with(|thread| thread.selector.set(address));
        Ok(())
    }

    fn turn_off() {
        if !thread::with(|thread| thread.selector.replace(std::ptr::null())).is_null() {
            // SAFETY: it takes no pointer.
            unsafe { libc::prctl(PR_SET_SYSCALL_USER_DISPATCH, 0, 0_usize, 0_usize, 0_usize) };
        }
    }

    pub fn leave(&mut self) {
        Self::turn_off();
        self.known.remove(&own_number());
        self.is_complete = false;
    }

    /// This thread will use none of the program's memory in a system call.
    pub fn retire(&mut self) {
        Self::turn_off();
        self.add(None);
    }

    /// In a forked child.
    pub fn forget_all(&mut self) {
        Self::turn_off();
        *self = Self::new();
    }

    pub fn let_all_calls_through(&mut self) {
        let selectors = self.known.values().filter_map(|known| known.selector.as_ref());
        selectors.for_each(|selector| selector.store(ALLOW, SeqCst));
    }

    pub fn set_busy(&mut self, buffers: impl Iterator<Item = Range<usize>>) {
        self.known.entry(own_number()).and_modify(|known| known.busy = buffers.collect());
    }

    /// Whether no thread can use these pages in a system call unannounced.
    pub fn leave_alone(&self, pages: &Range<usize>) -> bool {
        let others = self.known.iter().filter(|(number, _)| **number != own_number());
        let mut busy = others.flat_map(|(_, known)| &known.busy);
        self.is_complete && !busy.any(|buffer| buffer.start < pages.end && pages.start < buffer.end)
    }

    /// Finds out whether these are all of the process's threads.
    pub fn take_census(&mut self) -> Result<(), Refusal> {
        while !self.is_complete {
            // Those that exist after the count were counted. If one has just ended, it is taken again.
            let (count, before) = (Status::read()?.threads, self.known.len());
            self.forget_ended();
            self.is_complete = count == self.known.len();
            if !self.is_complete && self.known.len() == before {
                return Err(UNSEEN_THREAD);
            }
        }
        Ok(())
    }
}

/// What /proc says of this thread and its process. Sets of signals are the kernel's.
struct Status {
    threads: usize,
    is_traced: bool,
    blocked: u64,
    handled: u64,
}

impl Status {
    fn read() -> Result<Self, Refusal> {
        let parse = |text: &str| {
            let field = |name, radix| {
                let value = text.lines().find_map(|line| line.strip_prefix(name))?;
                u64::from_str_radix(value.trim(), radix).ok()
            };
            Some(Self {
                threads: field("Threads:", 10)? as usize,
                is_traced: field("TracerPid:", 10)? != 0,
                blocked: field("SigBlk:", 16)?,
                handled: field("SigCgt:", 16)?,
            })
        };
        let bytes = std::fs::read("/proc/thread-self/status").unwrap_or_default();
        parse(&String::from_utf8_lossy(&bytes)).ok_or("/proc cannot be read")
    }
}

/// Whether a debugger or tracer sees this thread's signals.
pub fn is_traced() -> bool {
    Status::read().is_ok_and(|status| status.is_traced)
}

/// As [`is_traced`], but false if the holder of `asked` has asked just now.
pub fn has_debugger_come(asked: &AtomicU64) -> bool {
    /// Less than a person takes to continue.
    const INTERVALS_IN_A_SECOND: u64 = 20;
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills in `now`. Every directive asks, and this clock is the quickest.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &raw mut now) };
    let interval = now.tv_sec as u64 * INTERVALS_IN_A_SECOND
        + now.tv_nsec as u64 * INTERVALS_IN_A_SECOND / 1_000_000_000;
    asked.load(Relaxed) != interval && asked.swap(interval, Relaxed) != interval && is_traced()
}

/// Whether the loaded libraries allow dispatching.
fn check_libraries() -> Result<(), Refusal> {
    // From this version, cancellation ends only a call that waits at libc's own instruction.
    // SAFETY: it returns a constant C string.
    let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
    let cancels_by_address = version >= c"2.41";
    modules::all().iter().try_for_each(|module| match module {
        _ if module.is_named("vgpreload") => Err(TRACED),
        _ if module.is_named("liburing") => Err(FAULTS_UNSAFE),
        _ if cancels_by_address && !module.is_system() && module.imports(c"pthread_cancel") => {
            Err("the program may cancel a thread")
        }
        _ => Ok(()),
    })
}

fn has_small_signal_stack() -> bool {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: it only fills `stack`.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
    stack.ss_flags & libc::SS_DISABLE == 0 && stack.ss_size < MIN_STACK_BYTES
}

pub fn dispatch_own_calls() -> Result<(), Refusal> {
    if !STOPPED.load(SeqCst) && !is_dispatching() {
        check_libraries()?;
        join()?;
    }
    if STOPPED.load(SeqCst) { Err(FAULTS_UNSAFE) } else { Ok(()) }
}

/// It takes no lock of the dynamic linker's, which the creator of a new thread may hold.
fn join() -> Result<(), Refusal> {
    let status = Status::read()?;
    let mut handled = (1..=64).filter(|signal| status.handled >> (signal - 1) & 1 != 0);
    if status.is_traced {
        Err(TRACED)
    } else if fault::blocks_faults(status.blocked)
        || !fault::is_in_front()
        || !handled.all(|signal| fault::can_coexist(signal, &fault::kernel_action(signal, None)))
    {
        Err(FAULTS_UNSAFE)
    } else if has_small_signal_stack() || thread::with(|thread| thread.has_small_stack.get()) {
        Err(UNSEEN_THREAD)
    } else {
        PROTECTION.with(|all| all.threads.join()).unwrap_or(Err(UNSEEN_THREAD))
    }
}

pub fn is_dispatched_call(fault: &Fault) -> bool {
    const SYS_USER_DISPATCH: i32 = 2;
    fault.signal == libc::SIGSYS && fault.info.si_code == SYS_USER_DISPATCH && is_dispatching()
}

/// While one lives, this thread's system calls are the shim's or the driver's, and pass unseen.
pub struct Suspended(std::marker::PhantomData<*const ()>);

impl Suspended {
    #[inline]
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        thread::with(|thread| {
            thread.suspensions.set(thread.suspensions.get() + 1);
            // SAFETY: a thread's selector lives until the thread clears this pointer.
            unsafe { thread.selector.get().as_ref() }.inspect(|it| it.store(ALLOW, Relaxed));
        });
        Self(std::marker::PhantomData)
    }

    /// # Safety
    /// It stands for one that this thread has forgotten.
    pub unsafe fn recall() -> Self {
        Self(std::marker::PhantomData)
    }
}

impl Drop for Suspended {
    #[inline]
    fn drop(&mut self) {
        thread::with(|thread| {
            thread.suspensions.set(thread.suspensions.get() - 1);
            // SAFETY: as in `new`.
            if let Some(selector) = unsafe { thread.selector.get().as_ref() }
                && thread.suspensions.get() == 0
            {
                // In this order, `stop` on another thread cannot be missed.
                selector.store(DISPATCH, SeqCst);
                if STOPPED.load(SeqCst) {
                    selector.store(ALLOW, SeqCst);
                }
            }
        });
    }
}

pub fn is_suspended() -> bool {
    thread::with(|thread| thread.suspensions.get() > 0)
}

/// What is left of this thread is libc's, which blocks all signals just before the end.
pub fn thread_is_ending() {
    thread::with(|thread| thread.is_ending.set(true));
}

pub fn is_ending() -> bool {
    thread::with(|thread| thread.is_ending.get())
}

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// What a new thread is given, on the stack of its creator.
struct Start {
    routine: Routine,
    argument: *mut c_void,
    is_drivers: bool,
    may_join: bool,
    has_small_stack: bool,
    has_begun: AtomicU32,
}

/// Whether this process may come to protect pages.
fn is_wanted() -> bool {
    session::config().is_some_and(|config| config.managed != 0)
        && (modules::has_offload_runtime() || fault::is_installed())
        && !STOPPED.load(SeqCst)
}

/// At least how large a new thread's stack is.
///
/// # Safety
/// `attributes` is null or points to a thread's.
pub unsafe fn stack_bytes(attributes: usize) -> usize {
    let mut bytes = MIN_STACK_BYTES;
    if attributes != 0 {
        // SAFETY: the caller's promise.
        unsafe { libc::pthread_attr_getstacksize(attributes as _, &mut bytes) };
    }
    bytes
}

/// Carries out the `pthread_create` at `pc`, so that the new thread joins before it runs the program's code.
///
/// # Safety
/// `arguments` are those of that call, and `create` makes it.
pub unsafe fn spawn(pc: u64, arguments: [usize; 4], create: impl Fn([usize; 4]) -> usize) -> usize {
    let [handle, attributes, routine, argument] = arguments;
    let plan = || {
        is_wanted().then_some(())?;
        fault::install();
        // SAFETY: the caller's promise.
        let stack = unsafe { stack_bytes(attributes) };
        let is_drivers = modules::is_within(pc, "libcuda.");
        let may_join = check_libraries().is_ok();
        if may_join && !is_drivers && !is_dispatching() && !is_ending() {
            let _ = join();
        }
        Some(Start {
            // SAFETY: the caller's promise.
            routine: unsafe { std::mem::transmute::<usize, Option<Routine>>(routine) }?,
            argument: argument as _,
            is_drivers,
            may_join,
            has_small_stack: stack < MIN_STACK_BYTES,
            has_begun: AtomicU32::new(0),
        })
    };
    let Some(start) = shield(plan).flatten() else { return create(arguments) };
    let _suspended = Suspended::new();
    let status = create([handle, attributes, begin as Routine as usize, &raw const start as usize]);
    while status as i32 == 0 && start.has_begun.load(SeqCst) == 0 {
        shield(|| futex::wait(&start.has_begun, 0, Duration::from_secs(1)));
    }
    status
}

impl Protection {
    /// A thread is about to run whose calls go unseen.
    fn admit_stranger(&mut self) {
        self.revoke(|_| true);
        self.threads.is_complete = false;
    }
}

unsafe extern "C-unwind" fn begin(start: *mut c_void) -> *mut c_void {
    let start = start.cast::<Start>();
    // SAFETY: the creator keeps it until `has_begun` is set.
    let &Start { routine, argument, is_drivers, may_join, has_small_stack, .. } =
        unsafe { &*start };
    thread::with(|thread| thread.has_small_stack.set(has_small_stack));
    shield(|| {
        if is_drivers {
            PROTECTION.with(|all| all.threads.retire());
        } else if !may_join || join().is_err() {
            PROTECTION.with(Protection::admit_stranger);
        }
        let _suspended = Suspended::new();
        // SAFETY: as above. Waking needs only the address.
        unsafe {
            let has_begun = &raw const (*start).has_begun;
            (*has_begun).store(1, SeqCst);
            libc::syscall(libc::SYS_futex, has_begun, libc::FUTEX_WAKE, 1);
        }
    });
    // SAFETY: it is what the program asked to run.
    let result = unsafe { routine(argument) };
    thread_is_ending();
    result
}
