//! One mapping: a range of host memory, and its copy on a device.

use crate::states::{State, States};
use crate::undone::Undone;
use crate::{BAD_ON_HOST, DeviceId, Direction, Origin, Output, Pc, Violation, ViolationKind, WORD};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::discriminant;
use core::ops::Range;
use rangemap::{RangeMap, RangeSet};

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
    /// The granules whose device side has not been compared since a kernel could reach them.
    pub behind: RangeSet<usize>,
    /// Kernels that could reach it since the last copy or host write.
    pub launches: u32,
    pub(crate) history: History,
    /// The kinds of violation that it has given since the last copy.
    pub(crate) reported: Vec<ViolationKind>,
    pub(crate) overwritten: Overwritten,
    pub(crate) undone: Undone,
}

/// The instructions behind a mapping's states.
#[derive(Clone, Copy, Debug, Default)]
pub struct Causes {
    pub kernel: Pc,
    pub host_write: Pc,
    /// The directive after which the host wrote.
    pub host_write_after: Pc,
    /// The host has been seen to write since the last kernel.
    pub host_wrote_last: bool,
    pub upload: Pc,
    /// The upload that put old values in place of `kernel`'s result.
    pub revert: Pc,
    pub download: Pc,
    pub last_copy: Option<Direction>,
    /// Where the host's stale data lacks no kernel's result but a write of its own, the download
    /// that undid that. `kernel` is then the write.
    pub overwrite: Pc,
}

/// What decides the order of writes that were not seen as they happened.
#[derive(Default)]
pub(crate) struct History {
    /// How many intervals had ended when all of the host side was last compared, when the device side
    /// fell behind, and before any of it was reverted.
    pub host_compared_at: u64,
    pub behind_since: u64,
    pub reverted_since: u64,
    /// The granules that the host has written while kernels were queued, with how many had ever been.
    pub late: RangeMap<usize, u64>,
    /// Granules that are behind, and that the host wrote after some of those kernels.
    pub contested: RangeSet<usize>,
    /// From the first to the last granule in which a store by the host has replaced a result, since
    /// they were compared. A comparison misses the stores that left the host's values as they were.
    pub superseded: Option<Range<usize>>,
    /// Granules that the host wrote while a kernel that wrote them too was queued, since their last copy.
    pub tied: RangeSet<usize>,
    /// The kernels that have been found to change it, and the likeliest of those that it is behind.
    pub writers: BTreeSet<Pc>,
    pub likely_writer: Pc,
    /// It is behind a kernel whose stores were not all seen.
    pub has_unseen_stores: bool,
    /// Some of its unknown granules were stale until such a kernel.
    pub has_lost_track: bool,
    /// An update has reverted a result, and no kernel has come since.
    pub is_just_reverted: bool,
    /// Its host memory stages other data for another device, so what the host writes is not meant for it.
    pub is_staged: bool,
    /// The kernels that have changed it atomically, and so may share it.
    pub atomic_writers: BTreeSet<Pc>,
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

    #[inline]
    pub fn is_behind(&self) -> bool {
        !self.behind.is_empty()
    }

    /// Whether its host memory stages other data for another device.
    pub fn is_staged(&self) -> bool {
        self.history.is_staged
    }

    /// The states that the host should not read.
    #[inline]
    pub fn bad_on_host(&self) -> &'static [State] {
        use State::*;
        if self.history.is_just_reverted || self.undone.by.is_some() {
            &[DeviceNewer, CopiedBack, Reverted]
        } else {
            BAD_ON_HOST
        }
    }

    /// Whether a read by the host could give a violation that it has not given yet.
    #[inline]
    pub fn host_reads_matter(&self) -> bool {
        let may_be_bad = self.is_behind() || self.states.any(self.bad_on_host());
        self.is_judged() && may_be_bad && !self.has_host_violation()
    }

    /// Whether a kernel has read its bad data since the last copy.
    pub fn has_kernel_violation(&self) -> bool {
        use ViolationKind::*;
        self.reported.iter().any(|kind| {
            matches!(
                kind,
                KernelReadStale { .. }
                    | KernelReadReverted { .. }
                    | KernelReadUnwritten
                    | ReadOverwritten { .. }
            )
        })
    }

    /// Whether the host has read its bad data since the last copy.
    pub fn has_host_violation(&self) -> bool {
        use ViolationKind::*;
        let is_hosts = |kind: &ViolationKind| {
            matches!(
                kind,
                HostReadStale { .. }
                    | HostReadReverted { .. }
                    | HostReadUnwritten { .. }
                    | ReadOverwritten { .. }
            )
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
        let is_reverted = matches!(usual, ViolationKind::KernelReadReverted { .. });
        match self
            .undone
            .by
            .filter(|_| is_reverted)
            .unwrap_or((self.causes.kernel, self.causes.overwrite))
        {
            (_, 0) => usual,
            (write, download) => ViolationKind::ReadOverwritten { write, download },
        }
    }
}
