//! One mapping: a range of host memory, and its copy on a device.

use crate::states::States;
use crate::{BAD_ON_HOST, DeviceId, Direction, Origin, Output, Pc, Violation, ViolationKind, WORD};
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::discriminant;
use core::ops::Range;
use rangemap::RangeSet;

/// Unlike an address, it is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MappingId(pub(crate) u64);

pub struct Mapping {
    pub id: MappingId,
    pub device: DeviceId,
    pub host: Range<usize>,
    /// `None` once it is *retired*: unmapped, and kept only because its host side was left stale.
    pub address: Option<usize>,
    /// How many bytes share a state. They are called a granule.
    pub grain: usize,
    /// A descriptor or a pointer, which the runtime rewrites. Its uses are not judged.
    pub is_descriptor: bool,
    /// The device addresses around it, its own included, that belong to nothing else.
    pub padding: Option<Range<usize>>,
    pub states: States,
    pub causes: Causes,
    /// The host side is gone or cannot be read, so nothing more is concluded.
    pub has_ended: bool,
    /// A kernel that could reach it has run since both sides were last compared.
    pub is_behind: bool,
    /// Kernels that could reach it since the last copy or host write.
    pub launches: u32,
    pub(crate) history: History,
    /// The kinds of violation that it has given since the last copy.
    pub(crate) reported: Vec<ViolationKind>,
    pub(crate) overwritten: Overwritten,
}

/// The instructions behind a mapping's states.
#[derive(Clone, Copy, Debug, Default)]
pub struct Causes {
    pub kernel: Pc,
    pub host_write: Pc,
    /// The directive after which the host wrote.
    pub host_write_after: Pc,
    /// The host is known to have written since the last kernel.
    pub host_wrote_last: bool,
    pub upload: Pc,
    pub download: Pc,
    pub last_copy: Option<Direction>,
    /// Where the host's stale data lacks no kernel's result but a write of its own, the download
    /// that undid that. `kernel` is then the write.
    pub overwrite: Pc,
}

/// What decides the order of writes that were not seen as they happened.
#[derive(Default)]
pub(crate) struct History {
    /// How many kernels had been queued when the host was last found to write.
    pub host_written_at: u64,
    /// The latest run of host intervals in which a write would have been noticed.
    pub watched: Range<u64>,
    /// How many intervals had ended when the device side was last known to be as its snapshot is.
    /// `None` once the host has been seen to write.
    pub unchanged_until: Option<u64>,
    /// Granules that are stale only if the host has written nothing else in the mapping.
    pub provisional: RangeSet<usize>,
    /// How many intervals had ended before any of it was reverted.
    pub reverted_since: u64,
    /// In this interval, some data that was bad on the host has stopped being so.
    pub replaced_bad: bool,
    /// While a kernel that wrote it was queued, the host may have rewritten its own side.
    pub written_late: bool,
    /// A kernel has changed it atomically, so kernels may share it.
    pub is_atomic: bool,
}

impl History {
    /// Whether a write would have been noticed in all of some intervals, which end with the latest.
    pub fn was_watched(&self, intervals: Range<u64>) -> bool {
        intervals.is_empty()
            || self.watched.start <= intervals.start && self.watched.end == intervals.end
    }
}

/// Host writes that the latest download replaced with the device's old values.
#[derive(Default)]
pub(crate) struct Overwritten {
    /// By granule, what the host had written.
    pub words: BTreeMap<usize, u32>,
    pub download: Pc,
    /// It has happened in the middle of the mapping's life, so the host's copy is scratch.
    pub on_purpose: bool,
}

impl Mapping {
    /// Whether it is small enough to have a state, and a copy of its contents, for each word.
    #[inline]
    pub fn is_fine(&self) -> bool {
        self.grain == WORD
    }

    #[inline]
    pub fn all(&self) -> Range<usize> {
        0..self.states.len()
    }

    /// The granules that some offsets touch.
    #[inline]
    pub fn granules(&self, offsets: &Range<usize>) -> Range<usize> {
        let end = offsets.end.div_ceil(self.grain).min(self.states.len());
        (offsets.start / self.grain).min(end)..end
    }

    /// The granules that some offsets cover whole.
    pub fn whole_granules(&self, offsets: &Range<usize>) -> Range<usize> {
        let is_to_end = offsets.end >= self.host.len();
        let end = if is_to_end { self.states.len() } else { offsets.end / self.grain };
        offsets.start.div_ceil(self.grain).min(end)..end
    }

    #[inline]
    pub fn offsets(&self, granules: &Range<usize>) -> Range<usize> {
        let bound = |granule: usize| (granule * self.grain).min(self.host.len());
        bound(granules.start)..bound(granules.end)
    }

    /// The part of some addresses that falls in the mapping if it starts at `base`, as offsets.
    #[inline]
    pub fn clip(&self, base: usize, addresses: &Range<usize>) -> Option<Range<usize>> {
        let bound = |address: usize| address.saturating_sub(base).min(self.host.len());
        Some(bound(addresses.start)..bound(addresses.end)).filter(|offsets| !offsets.is_empty())
    }

    pub fn clip_host(&self, addresses: &Range<usize>) -> Option<Range<usize>> {
        self.clip(self.host.start, addresses)
    }

    pub fn clip_device(&self, addresses: &Range<usize>) -> Option<Range<usize>> {
        self.clip(self.address?, addresses)
    }

    /// Whether its uses are judged.
    #[inline]
    pub fn is_judged(&self) -> bool {
        !self.has_ended && !self.is_descriptor
    }

    /// Whether a read by the host could give a violation that it has not given yet.
    #[inline]
    pub fn host_reads_matter(&self) -> bool {
        self.is_judged() && self.states.any(BAD_ON_HOST) && !self.has_host_violation()
    }

    pub(crate) fn has_host_violation(&self) -> bool {
        use ViolationKind::*;
        let is_hosts = |kind: &ViolationKind| {
            matches!(kind, HostReadStale { .. } | HostReadUnwritten { .. } | ReadOverwritten { .. })
        };
        self.reported.iter().any(is_hosts)
    }

    pub fn violation(&self, kind: ViolationKind, offsets: &Range<usize>) -> Violation {
        Violation {
            kind,
            device: self.device,
            host: self.host.start,
            offsets: offsets.start as isize..offsets.end as isize,
            is_lane: false,
            directive: 0,
            origin: None,
        }
    }

    pub(crate) fn has_reported(&self, kind: ViolationKind) -> bool {
        self.reported.iter().any(|known| discriminant(known) == discriminant(&kind))
    }

    /// The output for a violation, unless it is of a kind that has been reported.
    pub(crate) fn report(
        &mut self,
        violation: Violation,
        directive: Pc,
        origin: &Option<Arc<Origin>>,
    ) -> Option<Output> {
        (!self.has_reported(violation.kind)).then(|| {
            self.reported.push(violation.kind);
            Output::Violation(Violation { directive, origin: origin.clone(), ..violation })
        })
    }

    /// The kind for a read of an old value in place of a result: `usual`, unless the result that was
    /// lost is the host's own write.
    pub(crate) fn lost_result(&self, usual: ViolationKind) -> ViolationKind {
        match self.causes.overwrite {
            0 => usual,
            download => ViolationKind::ReadOverwritten { write: self.causes.kernel, download },
        }
    }
}
