//! Hands out hooks to code that looks functions up by name.
//!
//! The real `dlsym` learns who is asking from its return address, so every look-up that is not
//! answered here *jumps* to it. This runs before the shim's constructor and from inside other
//! libraries' `malloc`, so an ordinary name must cost no call to libc, not even `strlen`.

use crate::arch::Call;
use crate::{real, session, shield, tap};
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// The families of functions that are wrapped: how their names begin, and who knows them.
const FAMILIES: &[(&[u8], Registry)] =
    &[(b"cu", crate::cuda::wrapper), (b"GOMP_OFFLOAD_", crate::gomp::gpu::wrapper)];

type Registry = fn(name: &[u8]) -> Option<&'static Wrapper>;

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

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

tap!(#[unsafe(no_mangle)] dlsym => |call| match answer(call) {
    Some(address) => {
        call.set_arg(0, address);
        give as extern "C" fn(usize) -> usize as usize
    }
    None => next() as usize,
});

extern "C" fn give(address: usize) -> usize {
    address
}

/// The `dlsym` behind ours, which may be another preloaded library's.
fn next() -> Dlsym {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the names are C strings, and what they name has this type.
    unsafe {
        if NEXT.load(Relaxed) == 0 {
            let version = crate::arch::FIRST_GLIBC.as_ptr();
            let libc = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), version);
            let libc = std::mem::transmute::<*mut c_void, Dlsym>(libc);
            NEXT.store(libc(libc::RTLD_NEXT, c"dlsym".as_ptr()) as usize, Relaxed);
        }
        std::mem::transmute::<usize, Dlsym>(NEXT.load(Relaxed))
    }
}

/// What the look-up returns, unless the real `dlsym` is to say.
fn answer(call: &Call) -> Option<usize> {
    let name = std::ptr::NonNull::new(call.arg(1) as *mut u8)?;
    // SAFETY: the caller passes a C string, whose end matches no byte of a prefix.
    let matches = |(index, &byte)| unsafe { name.add(index).read_volatile() } == byte;
    let (_, registry) =
        FAMILIES.iter().find(|(prefix, _)| prefix.iter().enumerate().all(matches))?;
    // SAFETY: as above.
    let name = unsafe { CStr::from_ptr(name.as_ptr().cast()) };
    let wrapper = registry(name.to_bytes())?;
    let (handle, caller) = (call.arg(0) as *mut c_void, call.pc());
    // SAFETY: the handle is the caller's, a special one or a live library's.
    let look_up = |handle| unsafe { next()(handle, name.as_ptr()) as usize };
    shield(|| {
        // Only the executable comes before the shim. Any other RTLD_NEXT is a wrapper's behind it.
        if real::is_ours(caller) || handle == libc::RTLD_NEXT && !in_executable(caller) {
            return None;
        }
        let mut found = Some(look_up(handle)).filter(|&found| found != 0)?;
        if real::is_ours(found as u64) {
            // The shim's own export is no sign that the function exists.
            let own = (handle == libc::RTLD_DEFAULT && !in_executable(caller)).then_some(caller);
            let private = own
                .and_then(real::library_at)
                .map(|library| look_up(std::mem::ManuallyDrop::into_inner(library).into_raw()));
            let private = private.filter(|&found| found != 0 && !real::is_ours(found as u64));
            // This look-up comes last, since its failure is what `dlerror` is to report.
            found = match (look_up(libc::RTLD_NEXT), private) {
                (0, None) => return Some(0),
                (0, Some(private)) => private,
                (global, _) => global,
            };
        }
        let address = if session::config().is_some() { wrapper.wrap(found) } else { found };
        // SAFETY: it takes no argument. A look-up that succeeds leaves no error behind.
        unsafe { libc::dlerror() };
        Some(address)
    })?
}

fn in_executable(address: u64) -> bool {
    let base = |address| real::module_at(address).map(|(_, base)| base);
    // SAFETY: it takes no pointer.
    base(address) == base(unsafe { libc::getauxval(libc::AT_PHDR) })
}
