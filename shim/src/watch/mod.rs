//! Hooks on libc and MPI. Only watch.so exports them, so a run without checks has none.

pub mod heap;
mod io;
pub mod mpi;
mod signals;
mod threads;

use crate::arch::Call;
use crate::check;
use crate::device::managed;
use crate::real::Real;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Whether the shim made a call, or the dynamic linker, which may be in the middle of finding the
/// shim's thread-local storage.
#[inline]
pub fn is_ours(call: &Call) -> bool {
    unsafe extern "C" {
        static __ehdr_start: u8;
        static _etext: u8;
    }
    const LINKER_BYTES: u64 = 1 << 18;
    // What the kernel gave the process lies on the stack, whose pages a rehearsal may close.
    static LINKER: AtomicU64 = AtomicU64::new(0);
    if LINKER.load(Relaxed) == 0 {
        // SAFETY: it only reads that.
        LINKER.store(unsafe { libc::getauxval(libc::AT_BASE) }.max(1), Relaxed);
    }
    (&raw const __ehdr_start as u64..&raw const _etext as u64).contains(&call.pc())
        || call.pc().wrapping_sub(LINKER.load(Relaxed)) < LINKER_BYTES
}

/// Looks up the functions of libc that have hooks. The shim calls some of them with its locks held,
/// when it must not wait for the dynamic linker: a thread in `dlopen` may be waiting for the shim.
/// A look-up also frees the text that `dlerror` returned, which the hooked call may be printing.
pub fn prepare() {
    unsafe extern "C" {
        static __start_accscope_libc: [usize; 0];
        static __stop_accscope_libc: [usize; 0];
    }
    let first = (&raw const __start_accscope_libc).cast::<&Real>();
    // SAFETY: the linker marks both ends of the section, which only `libc_function!` adds to.
    let functions = unsafe {
        let end = (&raw const __stop_accscope_libc).cast::<&Real>();
        std::slice::from_raw_parts(first, end.offset_from_unsigned(first))
    };
    if functions.iter().filter(|function| function.find_early().is_none()).count() > 0 {
        // SAFETY: it takes nothing. An older libc lacks some, which the program is not to hear of.
        unsafe { libc::dlerror() };
    }
}

/// Like [`real!`](crate::real), for a function that [`prepare`] looks up.
#[macro_export]
macro_rules! libc_function {
    ($name:ident) => {{
        #[used]
        #[unsafe(link_section = "accscope_libc")]
        static FUNCTION: &$crate::real::Real = $crate::real!($name);
        FUNCTION
    }};
}

/// Like [`tap!`](crate::tap), for a function that runs once `$body` has seen the call.
/// It is libc's, unless another macro is named to find it.
#[macro_export]
macro_rules! before {
    ($($name:ident),+ => $body:expr) => {
        $crate::before!(libc_function: $($name),+ => $body);
    };
    ($find:ident: $($name:ident),+ => $body:expr) => {$(
        $crate::tap!(#[unsafe(export_name = concat!("accscope_watch_", stringify!($name)))] $name => |call| {
            let body: fn(&$crate::arch::Call) = $body;
            if !$crate::watch::is_ours(call) {
                $crate::shield(|| body(call));
            }
            $crate::$find!($name).require(call.pc())
        });
    )+};
}

/// The kernel is about to read or write the program's memory, which is an access like the program's own.
fn kernel_will_touch(addresses: Range<usize>, reads: bool, call: &Call) {
    managed::system_call(addresses.clone(), call.pc());
    check::system_call(addresses.clone(), reads, call.pc());
    // A signal handler may have interrupted the shim, whose system calls are not dispatched.
    if crate::protection::is_suspended() {
        crate::protection::open(&addresses);
    }
}

/// The program's memory is going away.
fn ending(addresses: Range<usize>, how: check::Ending, call: &Call) {
    check::host_ending(addresses.clone(), how, call.pc());
    managed::ending(addresses, call.pc());
}
