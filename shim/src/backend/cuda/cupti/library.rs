//! Loads CUPTI and takes its activity records.

use crate::base::{session, shield};
use libloading::Library;
use std::alloc::{self, Layout};
use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;

const NAMES: [&str; 3] = ["libcupti.so.13", "libcupti.so.12", "libcupti.so"];
/// Variables that name a CUDA toolkit, and where in one CUPTI may lie.
const TOOLKITS: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"];
const FOLDERS: [&str; 3] = ["extras/CUPTI/lib64", "lib64", "lib"];

const BUFFER: Layout = Layout::new::<[u64; 1 << 17]>();
/// `CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER`.
const UNIFIED_MEMORY: u32 = 25;
const ALL_DEVICES: u32 = 2;
const FORCED: u32 = 1;
const MULTIPLE_SUBSCRIBERS: u32 = 39;

/// `CUpti_ActivityUnifiedMemoryCounterKind`.
pub mod counter {
    pub const TO_DEVICE: u32 = 1;
    pub const TO_HOST: u32 = 2;
    pub const HOST_FAULT: u32 = 3;
    pub const BETWEEN_DEVICES: u32 = 8;
}

/// The start of `CUpti_ActivityUnifiedMemoryCounter2`, and of its successor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Counter {
    activity: u32,
    pub kind: u32,
    /// Bytes moved; for a host fault, its instruction.
    pub value: u64,
    pub start: u64,
    end: u64,
    pub address: u64,
    pub from: u32,
    pub to: u32,
    stream: u32,
    process: u32,
    pub cause: u32,
}

/// `CUpti_ActivityUnifiedMemoryCounterConfig`.
#[repr(C, align(8))]
struct CounterConfig {
    scope: u32,
    kind: u32,
    device: u32,
    enable: u32,
}

/// Every function that is used takes integers and pointers, and returns a `CUptiResult`.
type Entry = unsafe extern "C" fn(usize, ...) -> u32;

#[derive(Clone, Copy)]
pub struct Cupti {
    timestamp: Entry,
    flush: Entry,
    next_record: Entry,
    dropped: Entry,
    deliver: fn(Vec<Counter>),
}

/// For the callbacks, which are given no argument of ours.
static RUNNING: OnceLock<Cupti> = OnceLock::new();

impl Cupti {
    /// Starts the counters, whose records go to `deliver`; or says why that cannot be done.
    pub fn start(deliver: fn(Vec<Counter>)) -> Result<Self, String> {
        let library = load().ok_or("CUPTI was not found (add its folder to LD_LIBRARY_PATH)")?;
        let library: &Library = Box::leak(Box::new(library));
        // SAFETY: see `Entry`.
        let entry = |name: &str| match unsafe { library.get::<Entry>(name.as_bytes()) } {
            Ok(symbol) => Ok(*symbol),
            Err(_) => Err(format!("this CUPTI has no {name}")),
        };
        let cupti = Self {
            timestamp: entry("cuptiGetTimestamp")?,
            flush: entry("cuptiActivityFlushAll")?,
            next_record: entry("cuptiActivityGetNextRecord")?,
            dropped: entry("cuptiActivityGetNumDroppedRecords")?,
            deliver,
        };
        RUNNING.get_or_init(|| cupti);
        let explain = entry("cuptiGetResultString")?;
        let check = |result| match result {
            0 => Ok(()),
            MULTIPLE_SUBSCRIBERS => Err("another tool is using CUPTI".to_owned()),
            // SAFETY: the result is a local, which is a static string before and after.
            _ => Err(format!("CUPTI refused its counters with {}", unsafe {
                let mut name: *const c_char = c"an unknown error".as_ptr();
                explain(result as usize, &raw mut name);
                CStr::from_ptr(name).to_string_lossy()
            })),
        };
        use counter::*;
        let wanted = [TO_DEVICE, TO_HOST, HOST_FAULT, BETWEEN_DEVICES];
        let mut configs =
            wanted.map(|kind| CounterConfig { scope: ALL_DEVICES, kind, device: 0, enable: 1 });
        extern "C" fn ignore() {}
        let mut subscriber = 0usize;
        // SAFETY: the arguments are those that CUPTI's header declares.
        unsafe {
            // Subscribing is how a client learns that it is the only one.
            check(entry("cuptiSubscribe")?(
                &raw mut subscriber as usize,
                ignore as *const (),
                0usize,
            ))?;
            let mut enable = || {
                let configure = entry("cuptiActivityConfigureUnifiedMemoryCounter")?;
                check(configure(configs.as_mut_ptr() as usize, configs.len()))?;
                let register = entry("cuptiActivityRegisterCallbacks")?;
                check(register(lend as *const () as usize, take_back as *const ()))?;
                check(entry("cuptiActivityEnable")?(UNIFIED_MEMORY as usize))
            };
            if let Err(reason) = enable() {
                entry("cuptiUnsubscribe")?(subscriber);
                return Err(reason);
            }
        }
        Ok(cupti)
    }

    /// The time on the records' clock.
    pub fn now(&self) -> u64 {
        let mut time = 0u64;
        // SAFETY: the result is a local.
        unsafe { (self.timestamp)(&raw mut time as usize) };
        time
    }

    pub fn flush(&self) {
        // SAFETY: it takes no pointer.
        unsafe { (self.flush)(FORCED as usize) };
    }
}

fn load() -> Option<Library> {
    let toolkits = TOOLKITS.iter().filter_map(std::env::var_os).chain(["/usr/local/cuda".into()]);
    let folders = toolkits.flat_map(|root| FOLDERS.map(|folder| PathBuf::from(&root).join(folder)));
    let mut paths =
        [PathBuf::new()].into_iter().chain(folders).flat_map(|f| NAMES.map(|n| f.join(n)));
    // SAFETY: the user asked for CUPTI to be loaded.
    paths.find_map(|path| unsafe { Library::new(path) }.ok())
}

extern "C" fn lend(buffer: &mut *mut u8, bytes: &mut usize, most_records: &mut usize) {
    // SAFETY: the layout is not empty. CUPTI takes a null buffer as a refusal.
    (*buffer, *bytes, *most_records) = (unsafe { alloc::alloc(BUFFER) }, BUFFER.size(), 0);
}

extern "C" fn take_back(
    context: *mut c_void,
    stream: u32,
    buffer: *mut u8,
    _: usize,
    filled: usize,
) {
    let Some(cupti) = RUNNING.get().filter(|_| !buffer.is_null()) else { return };
    shield(|| {
        let mut counters = Vec::new();
        let (mut record, mut dropped) = (std::ptr::null::<Counter>(), 0usize);
        // SAFETY: CUPTI steps through the buffer that `lend` made, and every record starts with its kind.
        unsafe {
            while (cupti.next_record)(buffer as usize, filled, &raw mut record) == 0 {
                if record.cast::<u32>().read() == UNIFIED_MEMORY {
                    counters.push(record.read_unaligned());
                }
            }
            alloc::dealloc(buffer, BUFFER);
            (cupti.dropped)(context as usize, stream, &raw mut dropped);
        }
        if dropped > 0 {
            session::caveat("CUPTI dropped records, so some page migrations are missing");
        }
        (cupti.deliver)(counters);
    });
}
