//! The program's allocator: where each block starts and ends, and when it is freed.

use super::ending;
use crate::backend::virtual_device::managed;
use crate::base::allocator::Pool;
use crate::base::arch::Call;
use crate::base::heap::{BLOCKS, Block};
use crate::base::real::Real;
use crate::base::watch::is_own_call;
use crate::base::{shield, thread};
use crate::check::Ending;
use crate::observe::dry_run;
use crate::{before, check, hook, real};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

/// Blocks are tracked only in a process that has loaded an offload runtime, so that shells,
/// compilers and launchers pay nothing.
fn is_tracking() -> bool {
    static TRACKING: AtomicU8 = AtomicU8::new(0);
    if TRACKING.load(Relaxed) == 0 && crate::base::is_constructed() {
        TRACKING.store(1, Relaxed);
        BLOCKS.survive_forks();
        let offloads = |module: &crate::base::modules::Module| {
            module.is_named("libgomp") || module.is_named("libomp")
        };
        TRACKING.store(1 + u8::from(crate::base::modules::all().iter().any(offloads)), Relaxed);
    }
    TRACKING.load(Relaxed) == 2 || check::has_started()
}

/// NVIDIA's libraries allocate at every launch, and map none of it.
fn is_nvidias() -> bool {
    check::has_started() && thread::is_in_nvidias_code()
}

fn allocated(address: usize, bytes: usize, call: &Call) {
    if address != 0 && !is_own_call(call) && !is_nvidias() && !dry_run::is_copy() {
        let block = || Block {
            addresses: address..address + bytes,
            pc: call.pc(),
            by_kernel: crate::backend::virtual_device::running_kernel().is_some(),
        };
        shield(|| is_tracking().then(|| BLOCKS.with(|blocks| blocks.insert(address, block()))));
    }
}

fn freeing(address: usize, how: Ending, call: &Call) {
    if address == 0 || is_own_call(call) {
        return;
    }
    shield(|| {
        if is_tracking() {
            let known = BLOCKS.with(|blocks| blocks.remove(&address)).flatten();
            if known.is_none() && is_nvidias() {
                return;
            }
            // SAFETY: the program is about to free it, so it is a block of the allocator's.
            let bytes = known.map_or_else(
                || unsafe { libc::malloc_usable_size(address as _) },
                |block| block.addresses.len(),
            );
            ending(address..address + bytes, how, call);
        }
    });
}

/// Calls the next allocator. Looking it up may itself allocate, which `early` then does.
fn next(call: &Call, real: &Real, early: impl FnOnce() -> usize) -> usize {
    // There is one thread before the constructor has run, and thread-local storage may not work yet.
    static LOOKING: AtomicBool = AtomicBool::new(false);
    let real = match real.known() {
        Some(real) => real,
        None if !crate::base::is_constructed() && LOOKING.swap(true, Relaxed) => return early(),
        None => {
            // A look-up frees the state of `dlerror`, so none may come from inside that. There is no
            // such state before the first allocation.
            for real in [&malloc::REAL, &calloc::REAL, &realloc::REAL, &FREE, real] {
                real.known().or_else(|| real.find_early());
            }
            let real = real.require(0);
            LOOKING.store(false, Relaxed);
            real
        }
    };
    // SAFETY: it is the function that was called, and takes at most three arguments.
    unsafe { call.forward_short(real) }
}

/// Has the allocator looked up, if nothing has allocated yet, while there is one thread.
pub fn prepare() {
    // SAFETY: the block is new, and freed once.
    unsafe { libc::free(std::hint::black_box(libc::malloc(1))) };
}

static FREE: Real = Real::new("free\0");

/// For the dynamic linker's first needs.
static EARLY: Pool<512> = Pool::new();
const ALIGNMENT: usize = 16;

/// The dynamic linker's calls jump straight on: a leak checker knows its blocks by their caller.
macro_rules! allocator {
    ($name:ident => $body:expr) => {
        mod $name {
            use super::*;
            pub static REAL: Real = Real::new(concat!(stringify!($name), "\0"));
            hook!(tracked => |call| {
                let body: fn(&Call, &Real) -> usize = $body;
                body(call, &REAL)
            });
            crate::tap!(#[unsafe(export_name = concat!("accscope_watch_", stringify!($name)))] entry => |call| {
                REAL.known().filter(|_| is_own_call(call)).unwrap_or(tracked as *const () as usize)
            });
        }
    };
}

macro_rules! allocators {
    ($call:ident; $($name:ident: $bytes:expr,)*) => {$(
        hook!(#[unsafe(export_name = concat!("accscope_watch_", stringify!($name)))] $name => |$call| {
            let address = next($call, real!($name), || EARLY.allocate($bytes, ALIGNMENT));
            allocated(address, $bytes, $call);
            address
        });
    )*};
}

/// Allocates as `real` does; under managed memory, a large block gets pages of its own.
fn allocate(call: &Call, real: &Real, bytes: usize, zeroed: bool) -> usize {
    let theirs = bytes >= crate::base::arch::PAGE && !is_own_call(call) && !dry_run::is_copy();
    let paged =
        theirs.then(|| shield(|| is_tracking().then(|| managed::allocate(bytes))?)?).flatten();
    if let Some(address) = paged.filter(|_| zeroed) {
        // SAFETY: the block is new, and that long.
        unsafe { (address as *mut u8).write_bytes(0, bytes) };
    }
    let address = paged.unwrap_or_else(|| next(call, real, || EARLY.allocate(bytes, ALIGNMENT)));
    allocated(address, bytes, call);
    address
}

allocator!(malloc => |call, real| allocate(call, real, call.arg(0), false));

allocator!(calloc => |call, real| {
    allocate(call, real, call.arg(0).saturating_mul(call.arg(1)), true)
});

allocators! { call;
    aligned_alloc: call.arg(1),
    memalign: call.arg(1),
}

hook!(#[unsafe(no_mangle)] accscope_watch_posix_memalign => |call| {
    let status = next(call, real!(posix_memalign), || libc::ENOMEM as usize);
    if status as i32 == 0 {
        // SAFETY: on success, the first argument points to the block's address.
        allocated(unsafe { *(call.arg(0) as *const usize) }, call.arg(2), call);
    }
    status
});

allocator!(realloc => |call, real| {
    freeing(call.arg(0), Ending::Reallocated, call);
    let address = next(call, real, || 0);
    allocated(address, call.arg(1), call);
    if address == call.arg(0) {
        shield(|| check::host_kept(address..address.saturating_add(call.arg(1))));
    }
    address
});

hook!(#[unsafe(no_mangle)] accscope_watch_free => |call| {
    if EARLY.holds(call.arg(0)) {
        return 0;
    }
    freeing(call.arg(0), Ending::Freed, call);
    next(call, &FREE, || 0)
});

before!(munmap, mremap => |call| {
    ending(call.arg(0)..call.arg(0).saturating_add(call.arg(1)), Ending::Unmapped, call);
});
