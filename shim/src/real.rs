//! Finds the functions that the hooks stand in front of.

use libloading::os::unix::{Library, RTLD_LAZY};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A function of the program's libraries, looked up on first use.
pub struct Real {
    /// With its terminating zero.
    name: &'static str,
    address: AtomicUsize,
}

/// The [`Real`] of this name, kept in a static of its own.
#[macro_export]
macro_rules! real {
    ($name:ident) => {{
        static REAL: $crate::real::Real = $crate::real::Real::new(concat!(stringify!($name), "\0"));
        &REAL
    }};
}

impl Real {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    /// The next definition after the shim's; or else the one that the module around `near` would
    /// have got, which finds a runtime that came with a late, private `dlopen`.
    #[inline]
    pub fn find(&self, near: u64) -> Option<usize> {
        match self.address.load(Relaxed) {
            0 => self.look_up(near),
            address => Some(address),
        }
    }

    pub fn name(&self) -> &'static str {
        self.name.trim_end_matches('\0')
    }

    /// The address, if it has been looked up already.
    #[inline]
    pub fn known(&self) -> Option<usize> {
        Some(self.address.load(Relaxed)).filter(|&address| address != 0)
    }

    /// The next definition, found without any other call into libc. An allocator can be asked for
    /// while a sanitizer is still putting its own functions in libc's place.
    pub fn find_early(&self) -> Option<usize> {
        // SAFETY: the name ends with a zero.
        self.address.store(
            unsafe { crate::dlsym::next()(libc::RTLD_NEXT, self.name.as_ptr().cast()) } as usize,
            Relaxed,
        );
        self.known()
    }

    /// As [`find`](Self::find). With no such function, fails as the dynamic linker would have.
    #[inline]
    pub fn require(&self, near: u64) -> usize {
        self.find(near).unwrap_or_else(|| self.undefined())
    }

    #[cold]
    fn undefined(&self) -> ! {
        eprintln!("symbol lookup error: undefined symbol: {}", self.name());
        // SAFETY: it takes no pointer.
        unsafe { libc::_exit(127) }
    }

    #[cold]
    fn look_up(&self, near: u64) -> Option<usize> {
        // SAFETY: RTLD_NEXT is a handle for dlsym, and `ManuallyDrop` keeps it from dlclose.
        let next = ManuallyDrop::new(unsafe { Library::from_raw(libc::RTLD_NEXT) });
        let found = || self.within(&next).or_else(|| self.within(&*library_at(near)?));
        let address = crate::shield(found)??;
        self.address.store(address, Relaxed);
        Some(address)
    }

    fn within(&self, library: &Library) -> Option<usize> {
        // SAFETY: the symbol is only taken as an address.
        let symbol = unsafe { library.get::<*const ()>(self.name.as_bytes()) }.ok()?;
        let address = symbol.into_raw() as usize;
        (address != 0 && !is_ours(address as u64)).then_some(address)
    }
}

/// A loaded file: its path, and the address that it starts at.
pub fn module_at(address: u64) -> Option<(PathBuf, usize)> {
    let module = crate::modules::around(address as usize)?;
    let start = crate::fault::pages_around(&module.span()).start;
    Some((module.path, start))
}

/// The address that a loaded file starts at. It allocates nothing.
pub fn module_base(address: u64) -> Option<usize> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: dladdr accepts any address, and fills `info` when it returns non-zero.
    unsafe {
        (libc::dladdr(address as _, info.as_mut_ptr()) != 0)
            .then(|| info.assume_init().dli_fbase as usize)
    }
}

pub fn is_ours(address: u64) -> bool {
    module_base(address) == module_base(is_ours as fn(u64) -> bool as usize as u64)
}

/// The library around an address. The handle is never closed, so what is found in it stays valid.
pub fn library_at(address: u64) -> Option<ManuallyDrop<Library>> {
    let path = module_at(address)?.0;
    // SAFETY: with RTLD_NOLOAD no initialiser runs.
    unsafe { Library::open(Some(path.as_os_str()), RTLD_LAZY | libc::RTLD_NOLOAD) }
        .ok()
        .map(ManuallyDrop::new)
}
