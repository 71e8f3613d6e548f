//! Calls to the driver below the present table, and the pages that it moves.

use super::DeviceId;
use crate::catalog::{Catalog, VarId};
use crate::text;
use serde::{Deserialize, Serialize};

/// The unit in which managed memory is followed.
pub const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Driver {
    pub device: DeviceId,
    pub caller: Caller,
    pub call: DriverCall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Caller {
    /// The user's own code, directly or through CUDA's runtime library.
    Program,
    /// A library that manages memory for the program, such as PyTorch or cuBLAS.
    Library,
    /// The offload runtime. The site is its directive's, which already counts the work.
    Runtime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Memory {
    Device,
    /// Stream-ordered, from a pool.
    Pool,
    /// Made by `cuMemCreate`. Its address is a handle until it is mapped.
    Physical,
    Managed,
    /// Host memory that the driver allocated.
    Pinned,
    /// The program's own host memory, pinned in place.
    Registered,
}

impl Memory {
    /// Whether it counts against the device's capacity.
    pub fn is_on_device(self) -> bool {
        matches!(self, Self::Device | Self::Pool | Self::Physical)
    }

    /// The function that frees it, as most programs spell it.
    pub fn freed_by(self) -> &'static str {
        match self {
            Self::Device | Self::Managed => "cudaFree",
            Self::Pool => "cudaFreeAsync",
            Self::Physical => "cuMemRelease",
            Self::Pinned => "cudaFreeHost",
            Self::Registered => "cudaHostUnregister",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Pool => "pool",
            Self::Physical => "virtual",
            Self::Managed => "managed",
            Self::Pinned => "pinned",
            Self::Registered => "registered",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    Upload,
    Download,
    /// Within a device, or between two.
    OnDevice,
    OnHost,
}

/// Where a managed page lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Side {
    Host,
    Device(DeviceId),
}

impl std::fmt::Display for Side {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Host => f.write_str("the host"),
            Self::Device(id) => write!(f, "device {id}"),
        }
    }
}

/// Why pages moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Pull {
    Touch,
    Prefetch,
    /// The device ran out of room.
    Eviction,
}

/// What tells of page migrations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PageSource {
    /// Only prefetch calls, which say nothing of what a touch moves.
    #[default]
    Calls,
    /// CUPTI's unified-memory counters.
    Counters,
    /// The virtual device's page faults.
    Faults,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Advice {
    ReadMostly,
    Prefer(Side),
    AccessedBy(Side),
}

impl std::fmt::Display for Advice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::ReadMostly => f.write_str("read mostly"),
            Self::Prefer(side) => write!(f, "prefers {side}"),
            Self::AccessedBy(side) => write!(f, "accessed by {side}"),
        }
    }
}

/// What the calls that move no data act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Object {
    Context,
    Stream,
    Event,
    Pool,
    Addresses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verb {
    Create,
    Destroy,
    /// The host waits for it.
    Synchronize,
    Record,
    /// A stream waits for it.
    Await,
    Trim,
}

/// A stream's handle. 0 is the default stream, and 2 the thread's own.
pub type Stream = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DriverCall {
    /// The end of `context` frees it, unless that is 0.
    Alloc {
        memory: Memory,
        address: u64,
        bytes: u64,
        context: u64,
        var: VarId,
    },
    /// Recorded before it is carried out, so a `Failed` may follow.
    Free {
        memory: Memory,
        address: u64,
    },
    Map {
        address: u64,
        bytes: u64,
        handle: u64,
    },
    Unmap {
        address: u64,
        bytes: u64,
    },
    Copy {
        route: Route,
        to: u64,
        from: u64,
        bytes: u64,
        stream: Option<Stream>,
    },
    Fill {
        address: u64,
        bytes: u64,
        stream: Option<Stream>,
    },
    /// One kernel, with its name; or all of a graph's.
    Launch {
        name: VarId,
        kernels: u32,
        stream: Stream,
    },
    Prefetch {
        address: u64,
        bytes: u64,
        to: Side,
    },
    Advise {
        address: u64,
        bytes: u64,
        advice: Advice,
        set: bool,
    },
    Control {
        verb: Verb,
        object: Object,
        handle: u64,
    },
    Failed(Box<Failure>),
    /// From now on, this tells of migrations.
    Watching(PageSource),
    /// Managed pages moved. The site is the line that pulled them.
    Migrated {
        address: u64,
        bytes: u64,
        to: Side,
        pull: Pull,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// `cuMemAlloc`, without its variant's suffix.
    pub function: String,
    /// `CUDA_ERROR_OUT_OF_MEMORY`.
    pub name: String,
    /// The driver's own words.
    pub message: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// With 0 bytes where the call was no allocation.
    OutOfMemory {
        memory: Memory,
        bytes: u64,
    },
    /// A free was refused for its address.
    BadFree {
        memory: Memory,
        address: u64,
    },
    /// A kernel faulted earlier, and every later call in its context says so.
    Fault,
    Other,
}

impl Driver {
    /// One word for the kind of call.
    pub fn label(&self) -> &'static str {
        match self.call {
            DriverCall::Alloc { .. } => "alloc",
            DriverCall::Free { .. } => "free",
            DriverCall::Map { .. } => "map",
            DriverCall::Unmap { .. } => "unmap",
            DriverCall::Copy { route: Route::Upload, .. } => "upload",
            DriverCall::Copy { route: Route::Download, .. } => "download",
            DriverCall::Copy { .. } => "copy",
            DriverCall::Fill { .. } => "memset",
            DriverCall::Launch { .. } => "launch",
            DriverCall::Prefetch { .. } => "prefetch",
            DriverCall::Advise { .. } => "advise",
            DriverCall::Control { verb: Verb::Create, .. } => "create",
            DriverCall::Control { verb: Verb::Destroy, .. } => "destroy",
            DriverCall::Control { verb: Verb::Synchronize, .. } => "synchronize",
            DriverCall::Control { verb: Verb::Record, .. } => "record",
            DriverCall::Control { verb: Verb::Await, .. } => "await",
            DriverCall::Control { verb: Verb::Trim, .. } => "trim",
            DriverCall::Failed(_) => "failed",
            DriverCall::Watching(_) => "pages",
            DriverCall::Migrated { .. } => "migrate",
        }
    }

    /// What follows the [`label`](Self::label) in a log. It may hold the program's text.
    pub fn details(&self, catalog: &Catalog) -> String {
        let range = |address: u64, bytes| format!("{} at {address:#x}", text::bytes(bytes));
        let on = |stream: Option<Stream>| match stream {
            None => String::new(),
            Some(0 | 1) => " on the default stream".to_owned(),
            Some(2) => " on the thread's stream".to_owned(),
            Some(handle) => format!(" on stream {handle:#x}"),
        };
        match self.call {
            DriverCall::Alloc { memory, address, bytes, var, .. } => {
                let name = catalog.name(var).map_or(String::new(), |name| format!("{name}: "));
                format!("{name}{} ({})", range(address, bytes), memory.label())
            }
            DriverCall::Free { address, .. } => format!("{address:#x}"),
            DriverCall::Map { address, bytes, .. } | DriverCall::Unmap { address, bytes } => {
                range(address, bytes)
            }
            DriverCall::Copy { to, from, bytes, stream, .. } => {
                format!("{} from {from:#x} to {to:#x}{}", text::bytes(bytes), on(stream))
            }
            DriverCall::Fill { address, bytes, stream } => range(address, bytes) + &on(stream),
            DriverCall::Launch { name, kernels, stream } => {
                let count = || text::counted(kernels.into(), "kernel");
                catalog.name(name).map_or_else(count, str::to_owned) + &on(Some(stream))
            }
            DriverCall::Prefetch { address, bytes, to }
            | DriverCall::Migrated { address, bytes, to, .. } => {
                format!("{} to {to}", range(address, bytes))
            }
            DriverCall::Advise { address, bytes, advice, set } => {
                format!(
                    "{}: {}{advice}",
                    range(address, bytes),
                    if set { "" } else { "no longer " }
                )
            }
            DriverCall::Control { object, handle, .. } => {
                let object = format!("{object:?}").to_lowercase();
                if handle == 0 { object } else { format!("{object} {handle:#x}") }
            }
            DriverCall::Failed(ref failure) => {
                format!("{}: {} ({})", failure.function, failure.message, failure.name)
            }
            DriverCall::Watching(PageSource::Calls) => "followed by prefetch calls".to_owned(),
            DriverCall::Watching(PageSource::Counters) => "followed by CUPTI".to_owned(),
            DriverCall::Watching(PageSource::Faults) => "followed by page faults".to_owned(),
        }
    }
}
