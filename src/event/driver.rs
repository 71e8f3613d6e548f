//! Calls to the driver below the present table, and the pages that it moves.

use super::DeviceId;
use super::definition::VarId;
use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Hash, Encode, Decode)]
#[rustfmt::skip]
pub struct Driver {
    #[n(0)] pub device: DeviceId,
    #[n(1)] pub caller: Caller,
    #[n(2)] pub call: DriverCall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[derive(Serialize, Deserialize)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Caller {
    /// The user's own code, directly or through CUDA's runtime library.
    #[n(0)] Program,
    /// A library that manages memory for the program, such as PyTorch or cuBLAS.
    #[n(1)] Library,
    /// The offload runtime. The site is its directive's, which already counts the work.
    #[n(2)] Runtime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[derive(Serialize, Deserialize)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Memory {
    #[n(0)] Device,
    /// Stream-ordered, from a pool.
    #[n(1)] Pool,
    /// Made by `cuMemCreate`. Its address is a handle until it is mapped.
    #[n(2)] Physical,
    #[n(3)] Managed,
    /// Host memory that the driver allocated.
    #[n(4)] Pinned,
    /// The program's own host memory, pinned in place.
    #[n(5)] Registered,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Route {
    #[n(0)] Upload,
    #[n(1)] Download,
    /// Within a device, or between two.
    #[n(2)] OnDevice,
    #[n(3)] OnHost,
}

/// Where a managed page lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[derive(Serialize, Deserialize)]
#[cbor(flat)]
#[rustfmt::skip]
pub enum Side {
    #[n(0)] Host,
    #[n(1)] Device(#[n(0)] DeviceId),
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[derive(Serialize, Deserialize)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum MigrationCause {
    #[n(0)] Touch,
    #[n(1)] Prefetch,
    /// The device ran out of room.
    #[n(2)] Eviction,
}

/// What tells of page migrations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode, Serialize, Deserialize)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum PageSource {
    /// Only prefetch calls, which say nothing of what a touch moves.
    #[default]
    #[n(0)] Calls,
    /// CUPTI's unified-memory counters.
    #[n(1)] Counters,
    /// The virtual device's page faults.
    #[n(2)] Faults,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode, Serialize, Deserialize)]
#[cbor(flat)]
#[rustfmt::skip]
pub enum Advice {
    #[n(0)] ReadMostly,
    #[n(1)] Prefer(#[n(0)] Side),
    #[n(2)] AccessedBy(#[n(0)] Side),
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Object {
    #[n(0)] Context,
    #[n(1)] Stream,
    #[n(2)] Event,
    #[n(3)] Pool,
    #[n(4)] Addresses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Verb {
    #[n(0)] Create,
    #[n(1)] Destroy,
    /// The host waits for it.
    #[n(2)] Synchronize,
    #[n(3)] Record,
    /// A stream waits for it.
    #[n(4)] Await,
    #[n(5)] Trim,
}

/// A stream's handle. 0 is the default stream, and 2 the thread's own.
pub type Stream = u64;

#[derive(Clone, Debug, PartialEq, Hash, Encode, Decode)]
#[cbor(flat)]
#[rustfmt::skip]
pub enum DriverCall {
    /// The end of `context` frees it, unless that is 0.
    #[n(0)] Alloc {
        #[n(0)] memory: Memory,
        #[n(1)] address: u64,
        #[n(2)] bytes: u64,
        #[n(3)] context: u64,
        #[n(4)] var: VarId,
    },
    /// Recorded before it is carried out, so a `Failed` may follow.
    #[n(1)] Free { #[n(0)] memory: Memory, #[n(1)] address: u64 },
    #[n(2)] Map { #[n(0)] address: u64, #[n(1)] bytes: u64, #[n(2)] handle: u64 },
    #[n(3)] Unmap { #[n(0)] address: u64, #[n(1)] bytes: u64 },
    #[n(4)] Copy {
        #[n(0)] route: Route,
        #[n(1)] to: u64,
        #[n(2)] from: u64,
        #[n(3)] bytes: u64,
        #[n(4)] stream: Option<Stream>,
    },
    #[n(5)] Fill { #[n(0)] address: u64, #[n(1)] bytes: u64, #[n(2)] stream: Option<Stream> },
    /// One kernel, with its name; or all of a graph's.
    #[n(6)] Launch { #[n(0)] name: VarId, #[n(1)] kernels: u32, #[n(2)] stream: Stream },
    #[n(7)] Prefetch { #[n(0)] address: u64, #[n(1)] bytes: u64, #[n(2)] to: Side },
    #[n(8)] Advise {
        #[n(0)] address: u64,
        #[n(1)] bytes: u64,
        #[n(2)] advice: Advice,
        #[n(3)] set: bool,
    },
    #[n(9)] Control { #[n(0)] verb: Verb, #[n(1)] object: Object, #[n(2)] handle: u64 },
    #[n(10)] Failed(#[n(0)] Box<Failure>),
    /// From now on, this tells of migrations.
    #[n(11)] Watching(#[n(0)] PageSource),
    /// Managed pages moved. The site is the line that pulled them.
    #[n(12)] Migrated {
        #[n(0)] address: u64,
        #[n(1)] bytes: u64,
        #[n(2)] to: Side,
        #[n(3)] cause: MigrationCause,
    },
}

#[derive(Clone, Debug, PartialEq, Hash, Encode, Decode)]
#[rustfmt::skip]
pub struct Failure {
    /// `cuMemAlloc`, without its variant's suffix.
    #[n(0)] pub function: String,
    /// `CUDA_ERROR_OUT_OF_MEMORY`.
    #[n(1)] pub name: String,
    /// The driver's own words.
    #[n(2)] pub message: String,
    #[n(3)] pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(flat)]
#[rustfmt::skip]
pub enum Cause {
    /// With 0 bytes where the call was no allocation.
    #[n(0)] OutOfMemory { #[n(0)] memory: Memory, #[n(1)] bytes: u64 },
    /// A free was refused for its address.
    #[n(1)] BadFree { #[n(0)] memory: Memory, #[n(1)] address: u64 },
    /// A kernel faulted earlier, and every later call in its context says so.
    #[n(2)] Fault,
    #[n(3)] Other,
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
}
