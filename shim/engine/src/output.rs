//! What the engine concludes.

use crate::{BlindSpot, DeviceId, MappingId, Origin, Pc};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

#[derive(Clone, Debug)]
pub enum Output {
    Violation(Violation),
    Gap(Gap),
    /// The gaps just before this were left by one kernel.
    UncheckedLaunch,
    /// The instruction `pc` has given these granules new states.
    Changed {
        mapping: MappingId,
        runs: Vec<Range<usize>>,
        pc: Pc,
    },
    /// The mapping has left the table for good.
    Removed(MappingId),
}

/// A mapping gives each kind at most once between two copies.
#[derive(Clone, Debug)]
pub struct Violation {
    pub kind: ViolationKind,
    pub device: DeviceId,
    /// Where the mapping starts on the host.
    pub host: usize,
    /// The bytes concerned, from there.
    pub offsets: Range<isize>,
    /// The bytes are one lane of a vector in which good and bad lanes alternate. Unless it is part of
    /// a wider number, which only the variable's type tells, it may have gone unused.
    pub is_lane: bool,
    /// The directive that was being carried out.
    pub directive: Pc,
    pub origin: Option<Arc<Origin>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViolationKind {
    /// The host read a value older than `kernel`'s result.
    HostReadStale {
        kernel: Pc,
    },
    /// The host read the old value with which `upload` had just replaced `kernel`'s result.
    HostReadReverted {
        kernel: Pc,
        upload: Pc,
    },
    /// The host read what `download` brought back, which nothing had written.
    HostReadUnwritten {
        download: Pc,
    },
    /// A kernel read a value older than the host's `write`, which came `after` that directive.
    KernelReadStale {
        write: Pc,
        after: Pc,
    },
    /// A kernel read the old value with which `upload` had replaced `kernel`'s result.
    KernelReadReverted {
        kernel: Pc,
        upload: Pc,
    },
    KernelReadUnwritten,
    /// Either side read the old value with which `download` had replaced the host's `write`.
    ReadOverwritten {
        write: Pc,
        download: Pc,
    },
    /// A download brought `total` bytes that nothing had written. It matters only if they are read.
    CopiedBackUnwritten {
        total: usize,
    },
    /// A kernel touched the padding around a mapping.
    Overrun {
        wrote: bool,
    },
    /// The host touched the destination of a queued download.
    HostRacedDownload {
        download: Pc,
        wrote: bool,
    },
}

/// A use of bad data in this mapping may have gone unseen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub mapping: MappingId,
    /// The directive at which, or after which, that was.
    pub pc: Pc,
    pub blind_spot: BlindSpot,
}

impl Output {
    pub(crate) fn gap(mapping: MappingId, pc: Pc, blind_spot: BlindSpot) -> Self {
        Self::Gap(Gap { mapping, pc, blind_spot })
    }
}

/// The gaps that are not an observer's to explain.
pub(crate) mod blind_spots {
    use crate::BlindSpot;

    const REBUILD: &str = "build with -fsanitize=thread, and run on the virtual device";

    pub const UNWATCHED_KERNEL: BlindSpot = BlindSpot {
        reason: "a kernel that could reach its stale or unwritten part was not watched",
        fix: REBUILD,
    };
    pub const UNWATCHED_HOST: BlindSpot =
        BlindSpot { reason: "the host ran unwatched, and may have changed it", fix: REBUILD };
    pub const SHARED_BY_DEVICES: BlindSpot = BlindSpot {
        reason: "a download from one device replaced what was stale against another",
        fix: "give each device its own host memory",
    };
    pub const OLDER_THAN_OTHER: BlindSpot = BlindSpot {
        reason: "it was uploaded while another device had newer values, which this one may or may not need",
        fix: "copy those back first, or give each device its own host memory",
    };
    pub const STAGED: BlindSpot = BlindSpot {
        reason: "it has held other data for each device, so the host's later writes were not held against any",
        fix: "give each device its own host memory",
    };
    pub const UNDONE_WRITE: BlindSpot = BlindSpot {
        reason: "a download replaced values that the host had written, which cannot be told from its using them as scratch",
        fix: "upload them first if they are needed, and otherwise compute in another array",
    };
    pub const TIED_WRITE: BlindSpot = BlindSpot {
        reason: "the host wrote what a queued kernel wrote too, so it is not known whose values a later kernel needed",
        fix: "wait for the queued kernel before the host writes",
    };
    pub const MANY_TOUCHES: BlindSpot = BlindSpot {
        reason: "the host used it while its download was queued, in more places than were compared",
        fix: "wait for the download first",
    };
    pub const MAPPED_AMONG_THREADS: BlindSpot = BlindSpot {
        reason: "it was mapped without an upload while another thread was in a directive",
        fix: "map it before the threads start",
    };
}
