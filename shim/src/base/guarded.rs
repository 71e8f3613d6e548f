//! State that hooks and signal handlers share.

use crate::base::futex::Lock;
use std::cell::{Cell, UnsafeCell};
use std::sync::OnceLock;

pub struct Guarded<T> {
    lock: Lock,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only by the thread that holds the lock, and only once at a time.
unsafe impl<T: Send> Sync for Guarded<T> {}

/// The locks that are held across a fork, innermost first.
static ACROSS_FORKS: [OnceLock<&'static Lock>; 16] = [const { OnceLock::new() }; 16];

thread_local! {
    /// A bit for each of those that this thread took in order to fork.
    static TAKEN: Cell<u16> = const { Cell::new(0) };
}

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self { lock: Lock::new(), value: UnsafeCell::new(value) }
    }

    /// `None` if this thread is using the value already, further up its stack.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let _held = self.lock.lock()?;
        // SAFETY: this thread has just taken the lock, so no other reference exists.
        Some(work(unsafe { &mut *self.value.get() }))
    }

    /// Makes sure that a forked child finds the value whole. Call it once; a value that is used
    /// while another is held must come first.
    pub fn survive_forks(&'static self) {
        extern "C" fn take() {
            let locks = ACROSS_FORKS
                .iter()
                .enumerate()
                .rev()
                .filter_map(|(index, lock)| Some((index, lock.get()?)));
            let taken = locks.filter(|(_, lock)| lock.lock().map(std::mem::forget).is_some());
            TAKEN.set(taken.map(|(index, _)| 1 << index).sum());
        }
        extern "C" fn release() {
            let taken =
                ACROSS_FORKS.iter().enumerate().filter(|(index, _)| TAKEN.get() >> index & 1 != 0);
            // SAFETY: `take` locked these on this thread, and forgot their guards.
            taken.filter_map(|(_, lock)| lock.get()).for_each(|lock| unsafe { lock.release() });
        }
        if ACROSS_FORKS.iter().position(|place| place.set(&self.lock).is_ok()) == Some(0) {
            // SAFETY: the handlers only touch the shim's own locks.
            unsafe { libc::pthread_atfork(Some(take), Some(release), Some(release)) };
        }
    }
}
