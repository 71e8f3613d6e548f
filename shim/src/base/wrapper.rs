//! Hooks that are handed out by `dlsym` and its like, in place of the functions that they found.

use super::real;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// A hook that is handed out in place of the function that a look-up found.
pub struct Wrapper {
    hook: unsafe extern "C-unwind" fn(),
    real: AtomicUsize,
}

impl Wrapper {
    pub const fn new(hook: unsafe extern "C-unwind" fn()) -> Self {
        Self { hook, real: AtomicUsize::new(0) }
    }

    /// The function that the hook stands for. It is known before the hook can be called.
    #[inline]
    pub fn real(&self) -> usize {
        self.real.load(Acquire)
    }

    /// The hook; or `found` itself, if the hook already stands for another library's function.
    pub fn wrap(&self, found: usize) -> usize {
        let bound = self.real.compare_exchange(0, found, AcqRel, Acquire);
        if bound.is_err_and(|real| real != found) {
            return found;
        }
        // The hook will call it for good, so its library must stay loaded.
        real::library_at(found as u64);
        self.hook as usize
    }
}
