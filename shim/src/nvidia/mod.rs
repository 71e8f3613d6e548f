//! NVIDIA HPC SDK's OpenACC runtime, from three sides: the calls that its compilers emit give names
//! and counts, the profiling interface says what was really done, and its messages say why it failed.
//!
//! The calls are not documented and drift between versions. So they are forwarded untouched, all
//! that is read from them is validated, and they are left alone once any looks wrong.

mod data;
pub mod fatal;
mod profile;
mod text;

pub use data::routine;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Where the runtime's library is loaded, once it has shown itself.
static RUNTIME: AtomicUsize = AtomicUsize::new(0);

/// Notes that `function` is one of the runtime's.
fn found_at(function: usize) {
    if !is_in_use()
        && let Some((_, base)) = crate::real::module_at(function as u64)
    {
        RUNTIME.store(base, Relaxed);
    }
}

#[inline]
fn is_in_use() -> bool {
    RUNTIME.load(Relaxed) != 0
}

/// Whether an address lies in one of the runtime's libraries.
fn is_runtime(address: u64) -> bool {
    let base = || crate::real::module_at(address).map(|(_, base)| base);
    let named = |prefix| crate::modules::is_within(address, prefix);
    base() == Some(RUNTIME.load(Relaxed))
        || ["libacchost", "libaccdevice", "libaccn", "libaccg", "libnvomp"].into_iter().any(named)
}
