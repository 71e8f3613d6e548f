//! Calls to the CUDA driver, and the managed pages that it or the virtual device moves.

use crate::record;

record! {
    /// One call that succeeded, or a free that is about to be tried.
    ///
    /// The head's `pc` is the directive's inside one, and otherwise a number with the [`STACK`] bit.
    Operation = 0x40 {
        /// One of [`op`], which says what the other fields hold.
        op: u8,
        detail: u8,
        device: u16,
        /// 1 where `stream` holds one.
        queued: u32,
        address: u64,
        other: u64,
        bytes: u64,
        stream: u64,
    }
}

record! {
    /// The tail is the function, the error's name and its message, a line each.
    Failed = 0x41 {
        attempt: Operation,
        status: u64,
    }
}

record! {
    /// The tail is the name of a kernel that is about to be launched.
    Kernel = 0x42 {
        handle: u64,
    }
}

record! {
    /// The tail is the [`Operation`]s that each launch of a graph carries out.
    Graph = 0x43 {
        handle: u64,
    }
}

record! {
    /// The head's `pc` stands for a native stack at a line of Python. The tail is that line's file
    /// and function, a line each.
    Script = 0x44 {
        stack: u64,
        line: u64,
    }
}

record! {
    /// Asks for a file from the user's CUDA toolkit. The answer is the recorder's descriptor of it, or 0.
    /// Without a stop, it only has the file made.
    ToolkitFile = 0x45 {
        /// 0 for the Sanitizer API's library. Otherwise the tail is the PTX of a patch, to be
        /// assembled for this compute capability.
        capability: u64,
    }
}

record! {
    /// The tail is the source file of an instruction of the kernel that the head's `pc` has launched.
    KernelLine = 0x46 {
        /// Its address, with the [`ON_DEVICE`] bit.
        instruction: u64,
        line: u64,
    }
}

pub mod op {
    /// `detail` is a [`memory`](super::memory), and `other` the context that owns it, or 0.
    pub const ALLOC: u8 = 1;
    /// `detail` is a [`memory`](super::memory).
    pub const FREE: u8 = 2;
    /// `other` is the physical memory's handle.
    pub const MAP: u8 = 3;
    pub const UNMAP: u8 = 4;
    /// From `other` to `address`; `detail` is a [`route`](super::route).
    pub const COPY: u8 = 5;
    pub const FILL: u8 = 6;
    /// `address` is the kernel's handle.
    pub const LAUNCH: u8 = 7;
    /// `address` is the graph's handle.
    pub const LAUNCH_GRAPH: u8 = 8;
    /// `other` is a device or [`HOST`](super::HOST).
    pub const PREFETCH: u8 = 9;
    /// `detail` is the driver's `CUmem_advise`, and `other` a device or [`HOST`](super::HOST).
    pub const ADVISE: u8 = 10;
    /// For this and the next five, `detail` is an [`object`](super::object) and `address` its handle.
    pub const CREATE: u8 = 11;
    pub const DESTROY: u8 = 12;
    pub const SYNCHRONIZE: u8 = 13;
    pub const RECORD: u8 = 14;
    pub const AWAIT: u8 = 15;
    pub const TRIM: u8 = 16;
    /// `detail` is a [`source`](super::source).
    pub const WATCHING: u8 = 17;
    /// `detail` is a [`pull`](super::pull), and `other` a device or [`HOST`](super::HOST).
    pub const MIGRATED: u8 = 18;
}

/// Marks a `pc` that stands for a whole calling stack, which can be unwound where it stops.
pub const STACK: u64 = 1 << 63;

/// Marks a `pc` or a return address that stands for an instruction on a GPU.
pub const ON_DEVICE: u64 = 1 << 62;

/// In place of a device's number.
pub const HOST: u64 = u64::MAX;

pub mod memory {
    pub const DEVICE: u8 = 0;
    pub const POOL: u8 = 1;
    pub const PHYSICAL: u8 = 2;
    pub const MANAGED: u8 = 3;
    pub const PINNED: u8 = 4;
    pub const REGISTERED: u8 = 5;
}

/// A bit for each end of a copy that is on a device.
pub mod route {
    pub const ON_HOST: u8 = 0;
    pub const UPLOAD: u8 = 1;
    pub const DOWNLOAD: u8 = 2;
    pub const ON_DEVICE: u8 = UPLOAD | DOWNLOAD;
}

pub mod object {
    pub const CONTEXT: u8 = 0;
    pub const STREAM: u8 = 1;
    pub const EVENT: u8 = 2;
    pub const POOL: u8 = 3;
    pub const ADDRESSES: u8 = 4;
}

pub mod source {
    pub const COUNTERS: u8 = 0;
    pub const FAULTS: u8 = 1;
}

pub mod pull {
    pub const TOUCH: u8 = 0;
    pub const PREFETCH: u8 = 1;
    pub const EVICTION: u8 = 2;
}

/// The driver's `CUresult`s that have a meaning here.
pub mod status {
    pub const SUCCESS: u32 = 0;
    pub const INVALID_VALUE: u32 = 1;
    pub const OUT_OF_MEMORY: u32 = 2;
    pub const NOT_INITIALIZED: u32 = 3;
    pub const DEINITIALIZED: u32 = 4;
    pub const NOT_READY: u32 = 600;
    pub const HOST_MEMORY_NOT_REGISTERED: u32 = 713;
    /// Those with which a kernel's fault ends its context.
    pub const FAULTS: [u32; 12] = [214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719];
}
