//! The one handler for faults and traps. What is not the shim's goes on to the program's handlers,
//! which the hooks on `sigaction` keep here rather than in the kernel.

use crate::arch::{Context, PAGE};
use crate::futex::Lock;
use crate::{libc_function, shield};
use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, sigaction, siginfo_t};
use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Each is offered a fault in turn, and returns true once it has mended it.
const CLAIMANTS: &[fn(&mut Fault) -> bool] = &[crate::device::managed::claim, crate::check::claim];

const SIGNALS: [i32; 2] = [libc::SIGSEGV, libc::SIGTRAP];

pub struct Fault<'a> {
    pub signal: i32,
    pub info: &'a siginfo_t,
    pub context: &'a mut Context,
}

impl Fault<'_> {
    pub fn address(&self) -> usize {
        // SAFETY: for a signal that is no fault, the field is only meaningless.
        unsafe { self.info.si_addr() as usize }
    }

    /// Whether an access to memory raised it, rather than `kill` or a trap.
    pub fn is_access(&self) -> bool {
        self.signal == libc::SIGSEGV && self.info.si_code > 0
    }
}

struct Theirs(UnsafeCell<[sigaction; SIGNALS.len()]>);

// SAFETY: it is used under `LOCK`.
unsafe impl Sync for Theirs {}

// SAFETY: zeros are the default action.
static THEIRS: Theirs = Theirs(UnsafeCell::new(unsafe { std::mem::zeroed() }));
static LOCK: Lock = Lock::new();
static INSTALLED: AtomicBool = AtomicBool::new(false);

/// The real `sigaction`. Returns the action that was in place.
pub fn set_action(signal: i32, action: Option<&sigaction>) -> sigaction {
    type Real = unsafe extern "C" fn(i32, Option<&sigaction>, *mut sigaction) -> i32;
    // SAFETY: that is its type, and zeros are a valid action.
    unsafe {
        let mut old = std::mem::zeroed();
        std::mem::transmute::<usize, Real>(libc_function!(sigaction).require(0))(
            signal, action, &mut old,
        );
        old
    }
}

pub type Handler = unsafe extern "C" fn(i32, *mut siginfo_t, *mut Context);

pub fn action(handler: Handler, flags: i32) -> sigaction {
    // SAFETY: zeros are a valid action.
    sigaction {
        sa_sigaction: handler as usize,
        sa_flags: flags | SA_SIGINFO,
        ..unsafe { std::mem::zeroed() }
    }
}

/// Puts the handler in front of the program's.
pub fn install() {
    if !INSTALLED.swap(true, SeqCst) {
        crate::arch::prepare_decoder();
        for signal in SIGNALS {
            exchange(signal, Some(&set_action(signal, None)));
        }
    }
}

/// Stands for `sigaction` on a signal of ours, and returns the program's former action.
pub fn exchange(signal: i32, new: Option<&sigaction>) -> Option<sigaction> {
    let index =
        SIGNALS.iter().position(|&ours| ours == signal).filter(|_| INSTALLED.load(SeqCst))?;
    let _held = LOCK.lock();
    // SAFETY: this thread holds the lock, here or further out.
    let theirs = unsafe { &mut (*THEIRS.0.get())[index] };
    let old = *theirs;
    if let Some(new) = new {
        *theirs = *new;
        set_action(
            signal,
            Some(&action(dispatch, SA_NODEFER | SA_RESTART | new.sa_flags & SA_ONSTACK)),
        );
    }
    Some(old)
}

unsafe extern "C" fn dispatch(signal: i32, info: *mut siginfo_t, context: *mut Context) {
    // SAFETY: the kernel passes both.
    let mut fault = unsafe { Fault { signal, info: &*info, context: &mut *context } };
    if shield(|| CLAIMANTS.iter().any(|claim| claim(&mut fault))) == Some(true) {
        return;
    }
    let Some(theirs) = exchange(signal, None) else { return };
    let recurs = fault.is_access();
    // SAFETY: this does what the kernel would have done with the program's action.
    unsafe {
        match theirs.sa_sigaction {
            libc::SIG_IGN if fault.info.si_code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                set_action(signal, Some(&std::mem::zeroed()));
                if !recurs {
                    libc::raise(signal);
                }
            }
            handler => {
                let mut mask = theirs.sa_mask;
                if theirs.sa_flags & SA_NODEFER == 0 {
                    libc::sigaddset(&mut mask, signal);
                }
                if theirs.sa_flags & SA_RESETHAND != 0 {
                    exchange(signal, Some(&std::mem::zeroed()));
                }
                // With the signal blocked, a protected page would be fatal.
                shield(crate::watch::faults_are_unsafe);
                set_mask(libc::SIG_BLOCK, Some(&mask));
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
        }
    }
}

/// Changes the thread's signal mask past every hook, and returns the former one.
pub fn set_mask(how: i32, mask: Option<&libc::sigset_t>) -> libc::sigset_t {
    // SAFETY: both sets are valid, and the kernel's are 8 bytes.
    unsafe {
        let mut old = std::mem::zeroed();
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            how,
            mask.map_or(std::ptr::null(), std::ptr::from_ref),
            &raw mut old,
            8,
        );
        old
    }
}

pub const OPEN: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// `mprotect`, past every hook.
///
/// # Safety
/// Whatever touches the pages while they are closed is ready to fault.
pub unsafe fn protect(pages: &Range<usize>, protection: i32) -> bool {
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(libc::SYS_mprotect, pages.start, pages.len(), protection) == 0 }
}

/// The pages that a range touches.
pub fn pages_around(range: &Range<usize>) -> Range<usize> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

/// The pages that a range covers whole.
pub fn pages_within(range: &Range<usize>) -> Range<usize> {
    range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE
}
