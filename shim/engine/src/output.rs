//! What the engine concludes.

use crate::{BlindSpot, DeviceId, MappingId, Origin, Pc, Side};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

#[derive(Clone, Debug)]
pub enum Output {
    Violation(Violation),
    Gap(Gap),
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
    pub side: Side,
    /// There are none where the observers could all work, but left part of it out.
    pub blind_spots: Vec<BlindSpot>,
}

impl Output {
    pub(crate) fn gap(mapping: MappingId, side: Side, blind_spots: &[BlindSpot]) -> Self {
        Self::Gap(Gap { mapping, side, blind_spots: blind_spots.to_vec() })
    }
}
