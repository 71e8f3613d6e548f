//! The globals that `declare` puts on the device for good, and the offload images that list them.

use super::selection;
use crate::backend::virtual_device;
use crate::base::arch::Call;
use crate::base::modules::{self, Module};
use crate::base::{shield, thread};
use crate::observe::targets::Layout;
use crate::{check, real, tap};
use accscope_wire::records::gomp::{self as wire, Map, ON_HOST, kind};
use std::ops::Range;
use std::sync::Mutex;

const LINK: usize = wire::LINK as usize;
const NVPTX: i32 = 5;

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Global {
    pub host: usize,
    size: usize,
}

impl Global {
    pub fn bytes(self) -> usize {
        self.size & !LINK
    }

    pub fn is_link(self) -> bool {
        self.size & LINK != 0
    }

    pub fn map(self, device: u16) -> Map {
        let address = super::plugin::is_loaded().then(|| self.copy_on(device.into())).flatten();
        Map::new(kind::ASSOCIATE, self.host, self.bytes(), address.unwrap_or(0))
    }

    pub fn check_on(self, device: u32) {
        if super::plugin::is_loaded()
            && !modules::is_read_only(self.host)
            && !virtual_device::is_memory_shared()
            && let Some(address) = self.copy_on(device)
        {
            crate::backend::start_checks();
            check::mapped(
                device,
                Layout::Declared,
                self.host..self.host + self.bytes(),
                address,
                0,
            );
        }
    }

    /// Its storage on a virtual device.
    pub fn copy_on(self, device: u32) -> Option<usize> {
        virtual_device::globals::storage(
            device,
            self.host..self.host + self.bytes(),
            self.is_link(),
        )
    }
}

/// What one module has for the device.
#[derive(Clone)]
pub struct Image {
    /// The address by which libgomp names the image to a plug-in.
    key: usize,
    pub functions: Vec<usize>,
    pub globals: Vec<Global>,
    /// Whether the recorder has been told of its globals.
    announced: bool,
}

static IMAGES: Mutex<Vec<Image>> = Mutex::new(Vec::new());
static SCANNED: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

fn images() -> std::sync::MutexGuard<'static, Vec<Image>> {
    IMAGES.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The image that libgomp means. From GCC 13, it skips a word at the front.
pub fn image(key: usize) -> Option<Image> {
    images().iter().rfind(|image| key == image.key || key == image.key + 8).cloned()
}

pub fn announced() -> Vec<Global> {
    let images = images();
    let globals = images.iter().filter(|image| image.announced).flat_map(|image| &image.globals);
    globals.copied().filter(|global| !global.is_link()).collect()
}

/// # Safety
/// The range holds an array of `T`.
unsafe fn array<T: Clone>(range: Range<usize>) -> Vec<T> {
    if range.is_empty() {
        return Vec::new();
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(range.start as *const T, range.len() / size_of::<T>()) }
        .to_vec()
}

tap!(#[unsafe(no_mangle)] GOMP_offload_register_ver => |call| {
    // SAFETY: they are the image's version and its data.
    unsafe { super::requirements::note_image(call.int(0), call.arg(3)) };
    if call.int(2) == NVPTX && crate::base::session::config().is_some() {
        // SAFETY: the second argument is the bounds of a table of functions, then of globals.
        shield(|| unsafe {
            let [first, last, start, end] = *(call.arg(1) as *const [usize; 4]);
            let (functions, globals) = (array(first..last), array(start..end));
            images().push(Image { key: call.arg(3), functions, globals, announced: false });
        });
    }
    real!(GOMP_offload_register_ver).require(call.pc())
});

/// Takes in the globals of modules loaded since the last directive from unknown code.
#[inline]
pub fn declare_new(call: &Call, device: u16, dialect: u8) {
    let (start, end) = thread::with(|thread| thread.calling_module.get());
    if device != ON_HOST && !(start..end).contains(&(call.pc() as usize)) {
        let span = shield(|| scan(call, dialect)).unwrap_or(0..usize::MAX);
        thread::with(|thread| thread.calling_module.set((span.start, span.end)));
    }
}

/// Returns the span of the calling module.
#[cold]
fn scan(call: &Call, dialect: u8) -> Range<usize> {
    let mut scanned = SCANNED.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let pc = call.pc() as usize;
    if !scanned.iter().any(|span| span.contains(&pc)) {
        let is_virtual = super::plugin::is_loaded();
        for module in modules::all() {
            if !scanned.contains(&module.span()) {
                scanned.push(module.span());
                if is_virtual && !module.is_system() {
                    register(listed_in(&module), call.pc());
                }
            }
        }
        if is_virtual {
            register(from_source(call, dialect), call.pc());
        }
        let known = announced().len();
        images().iter_mut().for_each(|image| image.announced = true);
        for global in announced().into_iter().skip(known) {
            selection::in_use().for_each(|device| selection::declare(device, dialect, global));
        }
    }
    scanned.iter().find(|span| span.contains(&pc)).cloned().unwrap_or(pc..pc + 1)
}

/// A module built with `-foffload=disable` lists its globals but registers no image.
fn listed_in(module: &Module) -> Vec<Global> {
    // SAFETY: the section is an array of addresses and sizes.
    unsafe { array(module.section(c".gnu.offload_vars").unwrap_or_default()) }
}

/// A GCC that was built without offloading lists none, so the recorder reads the source.
fn from_source(call: &Call, dialect: u8) -> Vec<Global> {
    let Some(session) = crate::base::session::current() else { return Vec::new() };
    let word = |word| session.ask(call, &wire::Unlisted { word, flags: dialect.into() }, "");
    let number = |first| word(first) as usize | (word(first + 1) as usize) << 32;
    let global = |index: u32| Global { host: number(4 * index + 1), size: number(4 * index + 3) };
    (0..word(0)).map(global).collect()
}

/// Registers an image with those of the globals that are in none yet.
fn register(listed: Vec<Global>, near: u64) -> Option<()> {
    let mut globals: Vec<Global> = Vec::new();
    for global in listed {
        let taken = |list: &[Global]| list.iter().any(|other| other.host == global.host);
        if global.bytes() > 0
            && !taken(&globals)
            && !images().iter().any(|image| taken(&image.globals))
        {
            globals.push(global);
        }
    }
    let register = real!(GOMP_offload_register_ver).find(near).filter(|_| !globals.is_empty())?;
    let bounds = globals.clone().leak().as_ptr_range();
    let table: &[usize; 4] =
        Box::leak(Box::new([0, 0, bounds.start as usize, bounds.end as usize]));
    let key = table.as_ptr() as usize;
    images().push(Image { key, functions: Vec::new(), globals, announced: false });
    const OLDEST_LAYOUT: u32 = 1 << 16;
    // SAFETY: that is the function's type, and the table lives for good.
    unsafe {
        let register =
            std::mem::transmute::<usize, unsafe extern "C" fn(u32, usize, i32, usize)>(register);
        register(OLDEST_LAYOUT, key, NVPTX, key);
    }
    Some(())
}
