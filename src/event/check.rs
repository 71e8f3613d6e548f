//! What the checks saw kernels and the host do with mapped data.

use super::{DeviceId, Queue};
use crate::catalog::{SiteId, VarId};
use crate::model::{Direction, Freshness};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The event's site is the access itself where that was seen, otherwise the directive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub device: DeviceId,
    /// Where the mapping concerned starts, or 0 if there is none.
    pub host: u64,
    /// The bytes concerned, from there.
    pub offset: i64,
    pub bytes: u64,
    /// The directive that was being carried out, if any.
    pub directive: SiteId,
    /// What led to it, as each kind says.
    pub cause: SiteId,
    /// A vector was read in which good and bad lanes alternate, of `bytes` each but at most four.
    /// Unless they are parts of wider numbers, the bad ones may have been thrown away.
    /// In a guess, the kernel was given such lanes, of up to eight bytes.
    pub halves: bool,
    pub seen: Seen,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Seen {
    /// These offsets are now in this state, or in an unknown one.
    Became {
        state: Option<Freshness>,
        offsets: Vec<Range<u64>>,
    },
    /// Some of the host addresses whose device copies a kernel read and wrote, while queues had work.
    Touched {
        reads: Vec<Range<u64>>,
        writes: Vec<Range<u64>>,
        /// Reads by vectors, some of whose lanes may have been thrown away.
        skims: Vec<Range<u64>>,
        /// Where it waited, if it ran later than its directive.
        queue: Option<Queue>,
    },
    /// The cause is the kernel that wrote.
    HostReadStale,
    /// The cause is the download.
    HostReadUnwritten,
    /// The host touched the source or destination of a queued transfer, which is the cause.
    HostRaced {
        direction: Direction,
        wrote: bool,
    },
    /// The cause is the host's write, if that was seen; it came `after` this directive.
    KernelReadStale {
        after: SiteId,
        certainty: Certainty,
    },
    /// The cause is the kernel whose result `upload` replaced with the host's old values.
    KernelReadReverted {
        upload: SiteId,
        certainty: Certainty,
    },
    KernelReadUnwritten,
    /// `watched` says whether a use of those bytes on the host would be seen.
    CopiedBackUnwritten {
        total: u64,
        watched: bool,
    },
    Overran {
        wrote: bool,
    },
    /// The cause allocated the block, which ends at the offset.
    PastAllocation,
    /// The pointer lay at the offset. `target` is the host address that it led to, or once stood for.
    FollowedPointer {
        target: u64,
        var: VarId,
        dangling: bool,
    },
    /// The cause gave the program the address.
    HostUsedDevice {
        address: u64,
        wrote: bool,
    },
    KernelFault {
        address: u64,
        wrote: bool,
    },
    ReadOnlyDestination,
    /// The host side has gone; or, with `None`, a `realloc` has left it in place after all.
    HostEnded(Option<HostEnd>),
    Redundant {
        direction: Direction,
        round_trip: bool,
        nanoseconds: u64,
    },
    /// The pointer lay at the offset, and the cause is an update in which the runtime moved it.
    FollowedMovedPointer,
    /// The cause is the host's write, if that was seen, which `download` replaced with an old value.
    ReadOverwritten {
        download: SiteId,
    },
}

/// On a GPU a kernel's reads cannot be seen, only what it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Certainty {
    Seen,
    Likely,
    Possible,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostEnd {
    Freed,
    Reallocated,
    Unmapped,
    Returned,
}

impl Check {
    /// One line, for the event log.
    pub fn describe(&self) -> String {
        let verb = |wrote: &bool| if *wrote { "wrote" } else { "read" };
        let what = match &self.seen {
            Seen::Became { state, offsets } => {
                let bytes: u64 = offsets
                    .iter()
                    .map(|range| range.end.saturating_sub(range.start))
                    .fold(0, u64::saturating_add);
                return format!(
                    "check: {} host={:#x} bytes={bytes}",
                    state.map_or("unknown", Freshness::label),
                    self.host
                );
            }
            Seen::Touched { reads, writes, skims, .. } => {
                return format!(
                    "check: kernel touched reads={} writes={}",
                    reads.len() + skims.len(),
                    writes.len()
                );
            }
            Seen::HostReadStale => "host read stale data".to_owned(),
            Seen::HostReadUnwritten => "host read never-written data".to_owned(),
            Seen::HostRaced { wrote, .. } => {
                format!("host {} data of a queued transfer", verb(wrote))
            }
            Seen::KernelReadStale { .. } => "kernel read stale data".to_owned(),
            Seen::KernelReadReverted { .. } => {
                "kernel read data that an upload had reverted".to_owned()
            }
            Seen::KernelReadUnwritten => "kernel read never-written data".to_owned(),
            Seen::CopiedBackUnwritten { .. } => "never-written data copied back".to_owned(),
            Seen::Overran { wrote } => format!("kernel {} outside a mapping", verb(wrote)),
            Seen::PastAllocation => "section runs past its allocation".to_owned(),
            Seen::FollowedPointer { target, .. } => {
                format!("kernel followed a pointer to {target:#x}")
            }
            Seen::FollowedMovedPointer => "kernel followed a moved pointer".to_owned(),
            Seen::ReadOverwritten { .. } => "read of data that a download had reverted".to_owned(),
            Seen::HostUsedDevice { address, wrote } => {
                format!("host {} device address {address:#x}", verb(wrote))
            }
            Seen::KernelFault { address, wrote } => {
                format!("kernel {} invalid address {address:#x}", verb(wrote))
            }
            Seen::ReadOnlyDestination => "download into read-only memory".to_owned(),
            Seen::HostEnded(Some(_)) => "host memory ended while mapped".to_owned(),
            Seen::HostEnded(None) => "host memory stayed in place".to_owned(),
            Seen::Redundant { .. } => "unchanged data moved".to_owned(),
        };
        format!("check: {what} host={:#x} offset={} bytes={}", self.host, self.offset, self.bytes)
    }
}
