//! Waiting on a word of memory, and a lock made of that.

use crate::base::protection::Suspended;
use crate::base::thread;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::time::Duration;

/// Sleeps while the futex holds `value`. Returns false if the time ran out or a signal came.
pub(crate) fn wait(futex: &AtomicU32, value: u32, most: Duration) -> bool {
    let most = libc::timespec { tv_sec: most.as_secs() as _, tv_nsec: most.subsec_nanos().into() };
    // SAFETY: both pointers are to live values.
    unsafe { libc::syscall(libc::SYS_futex, futex.as_ptr(), libc::FUTEX_WAIT, value, &most) == 0 }
}

pub(crate) fn wake(futex: &AtomicU32) {
    // SAFETY: the pointer is to a live value.
    unsafe { libc::syscall(libc::SYS_futex, futex.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// A lock that a signal handler can ask for and a forked child can reset.
pub struct Lock {
    /// The holder's thread number plus one, or 0.
    holder: AtomicU32,
    waiting: AtomicU32,
}

/// The holder's system calls are not dispatched, since that takes locks too.
pub struct Held<'a> {
    lock: &'a Lock,
    _suspended: Suspended,
}

impl Lock {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { holder: AtomicU32::new(0), waiting: AtomicU32::new(0) }
    }

    /// `None` if this thread holds it already.
    pub fn lock(&self) -> Option<Held<'_>> {
        let _suspended = Suspended::new();
        let me = thread::with(thread::Thread::number) + 1;
        while let Err(holder) = self.holder.compare_exchange(0, me, SeqCst, SeqCst) {
            if holder == me {
                return None;
            }
            self.waiting.fetch_add(1, SeqCst);
            crate::base::shield(|| wait(&self.holder, holder, Duration::from_millis(100)));
            self.waiting.fetch_sub(1, SeqCst);
        }
        Some(Held { lock: self, _suspended })
    }

    /// # Safety
    /// This thread holds the lock, and has forgotten its guard.
    pub unsafe fn release(&self) {
        // SAFETY: the forgotten guard had one.
        drop(Held { lock: self, _suspended: unsafe { Suspended::recall() } });
    }

    /// # Safety
    /// No thread that holds the lock exists any more, as in a forked child.
    pub unsafe fn reset(&self) {
        self.holder.store(0, Release);
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.lock.holder.store(0, SeqCst);
        if self.lock.waiting.load(SeqCst) > 0 {
            wake(&self.lock.holder);
        }
    }
}
