//! The line of Python behind a driver call, which is where PyTorch's and CuPy's users have theirs.
//!
//! The interpreter's lock is often not held, so nothing of its API that allocates can be used. The
//! calling thread's own frames stand still during its call, and are read in place.

use super::describe::word;
use crate::base::memory;
use crate::base::session::Session;
use accscope_wire::records::cuda::{STACK, Script};
use libloading::os::unix::Library;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Parts of the paths of code that is not the user's.
const LIBRARIES: [&str; 4] = ["-packages/", "/lib/python3", "/lib64/python3", "<frozen "];

/// Where one version of CPython keeps things, in bytes from the start of each structure.
struct Layout {
    /// The steps from a thread's state to its innermost frame.
    innermost: &'static [usize],
    frame_code: usize,
    frame_caller: usize,
    /// Where an ASCII string's text starts.
    text: usize,
}

const FRAME_INSTRUCTION: usize = 56;
const OBJECT_TYPE: usize = 8;
const TYPE_BYTES: usize = 32;
const CODE_FILE: usize = 112;
const CODE_NAME: usize = 120;
const STRING_LENGTH: usize = 16;
const STRING_STATE: usize = 32;
const COMPACT_ASCII: u64 = 0b11 << 5;

fn layout(minor: u64) -> Option<Layout> {
    match minor {
        11 => Some(Layout { innermost: &[56, 8], frame_code: 32, frame_caller: 48, text: 48 }),
        12 => Some(Layout { innermost: &[56, 0], frame_code: 0, frame_caller: 8, text: 40 }),
        13 => Some(Layout { innermost: &[72], frame_code: 0, frame_caller: 8, text: 40 }),
        _ => None,
    }
}

struct Python {
    layout: Layout,
    is_finalizing: extern "C" fn() -> i32,
    this_thread: extern "C" fn() -> usize,
    line_of: unsafe extern "C" fn(code: usize, offset: i32) -> i32,
    code_type: usize,
    /// Where a code object's instructions start.
    instructions: usize,
}

impl Python {
    fn find() -> Option<Self> {
        let program = Library::this();
        let address = |name: &str| {
            // SAFETY: the symbol is only taken as an address.
            Some(unsafe { program.get::<*const ()>(name.as_bytes()) }.ok()?.into_raw() as usize)
        };
        let version = memory::value::<u64>(address("Py_Version")?).filter(|v| v >> 24 == 3)?;
        // Builds for debugging and for free threading lay their objects out otherwise.
        if address("_Py_RefTotal").or(address("_Py_MergeZeroLocalRefcount")).is_some() {
            return None;
        }
        let code_type = address("PyCode_Type")?;
        Some(Self {
            layout: layout(version >> 16 & 0xff)?,
            // SAFETY: these are the functions' signatures.
            this_thread: *unsafe { program.get(&b"PyGILState_GetThisThreadState"[..]) }.ok()?,
            // SAFETY: as above.
            line_of: *unsafe { program.get(&b"PyCode_Addr2Line"[..]) }.ok()?,
            // SAFETY: as above. It lost its underscore in 3.13.
            is_finalizing: *unsafe {
                program.get(&b"Py_IsFinalizing"[..]).or(program.get(&b"_Py_IsFinalizing"[..]))
            }
            .ok()?,
            code_type,
            instructions: memory::value(code_type + TYPE_BYTES)?,
        })
    }

    /// The file, function and line of the thread's innermost frame outside the libraries.
    fn users_frame(&self) -> Option<(&str, &str, u64)> {
        // SAFETY: every structure is this thread's or kept alive by its frames, and has `layout`.
        let follow =
            |from, offset| Some(unsafe { word(from + offset) } as usize).filter(|&to| to != 0);
        // At its end the interpreter frees the frames of threads that still run.
        let thread = Some((self.this_thread)())
            .filter(|&thread| thread != 0 && (self.is_finalizing)() == 0)?;
        let innermost = self.layout.innermost.iter().copied().try_fold(thread, follow);
        let mut frames =
            std::iter::successors(innermost, |&frame| follow(frame, self.layout.frame_caller));
        frames.find_map(|frame| {
            let code = follow(frame, self.layout.frame_code)?;
            (follow(code, OBJECT_TYPE)? == self.code_type).then_some(())?;
            let file = self.ascii(follow(code, CODE_FILE)?)?;
            (!LIBRARIES.iter().any(|part| file.contains(part)) && file != "<shim>").then_some(())?;
            let offset = follow(frame, FRAME_INSTRUCTION)?.checked_sub(code + self.instructions)?;
            // SAFETY: the code object is live, and the function only reads its table of lines.
            let line = unsafe { (self.line_of)(code, offset.try_into().ok()?) };
            Some((file, self.ascii(follow(code, CODE_NAME)?).unwrap_or(""), line.try_into().ok()?))
        })
    }

    fn ascii(&self, string: usize) -> Option<&str> {
        // SAFETY: a live code object holds the string, whose text follows it where it is compact.
        unsafe {
            (word(string + STRING_STATE) & COMPACT_ASCII == COMPACT_ASCII).then_some(())?;
            let (text, length) = (string + self.layout.text, word(string + STRING_LENGTH));
            str::from_utf8(std::slice::from_raw_parts(text as *const u8, length as usize)).ok()
        }
    }
}

/// The number of a native stack, made to tell the user's lines of Python apart if there are any.
pub fn refine(session: Session, stack: u64) -> u64 {
    static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
    static TOLD: [AtomicU64; 4093] = [const { AtomicU64::new(0) }; 4093];
    // Finding it takes the loader's lock, whose holder may be calling the driver from a constructor.
    let python = PYTHON.get().unwrap_or_else(|| {
        let found = Python::find();
        PYTHON.get_or_init(|| found)
    });
    let Some((file, function, line)) = python.as_ref().and_then(Python::users_frame) else {
        return stack;
    };
    let place = xxh3_64_with_seed(file.as_bytes(), stack.wrapping_add(line)) | STACK;
    let told = &TOLD[place as usize % TOLD.len()];
    if told.load(Relaxed) != place {
        session.emit(place, &Script { stack, line }, format!("{file}\n{function}").as_str());
        told.store(place, Relaxed);
    }
    place
}
