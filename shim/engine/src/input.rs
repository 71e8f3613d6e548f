//! What observers report.

use crate::{Mapping, MappingId, Pc, ThreadId};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use rangemap::RangeSet;

/// One access by the host to host addresses, or by a kernel to device addresses.
#[derive(Clone, Debug)]
pub struct Access {
    pub addresses: Range<usize>,
    pub kind: AccessKind,
    pub width: Width,
    /// An observer may leave it out of a read of good data, and of all writes but a mapping's first.
    pub origin: Option<Arc<Origin>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
    /// A read and then a write.
    Update,
    /// An update that was seen only afterwards, so the value that it read is gone.
    FinishedUpdate,
    Atomic,
    /// The host may have written, in a way that could not be followed.
    MaybeWrite,
    /// The variable there has ended. The set's later accesses are to whatever took its place.
    End,
}

impl AccessKind {
    pub fn reads(self) -> bool {
        matches!(self, Self::Read | Self::Update | Self::FinishedUpdate | Self::Atomic)
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update | Self::FinishedUpdate | Self::Atomic)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Width {
    /// Just the bytes that the source names.
    Exact,
    /// A block or masked access, which may take in more.
    Wide,
    /// All or part of a vector load from these addresses, some of whose lanes may go unused.
    Vector(Range<usize>),
}

/// Where in the program an access was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The innermost instruction that is the program's own, rather than a library's.
    pub pc: Pc,
    /// Return addresses, innermost first.
    pub backtrace: Vec<u64>,
}

/// What an observer would have seen in part of a mapping.
#[derive(Clone, Debug)]
pub struct Coverage {
    pub mapping: MappingId,
    pub offsets: Range<usize>,
    pub extent: Extent,
    /// The one host thread that it holds for, unless it holds for all.
    pub thread: Option<ThreadId>,
}

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// That something was stored.
    FirstStore,
    /// Stores to stale data, on the assumption that no write to the mapping is found later.
    Provisional,
    /// Every store to stale data.
    Stores,
    /// Every access to bad data.
    All,
}

/// What an observer could not do and why, in words for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlindSpot {
    pub what: &'static str,
    pub because: &'static str,
}

/// What a comparison of a mapping with its snapshot has found. It misses a store of the value that
/// was there, and does not tell which side was written first.
#[derive(Clone, Debug)]
pub struct Changes {
    pub mapping: MappingId,
    /// The granules that were compared.
    pub granules: Range<usize>,
    /// The runs of those that have changed on the device.
    pub device: Vec<Range<usize>>,
    /// The call that gave the program the device address, if a library may have written through it.
    pub handed_out: Option<Pc>,
    /// The runs that have changed on the host, if that was compared.
    pub host: Option<Vec<Range<usize>>>,
}

/// The granules of a mapping that are covered whole, to one of some extents.
pub(crate) fn covered<'a>(
    mapping: &Mapping,
    coverage: impl IntoIterator<Item = &'a Coverage>,
    extent: Extent,
) -> RangeSet<usize> {
    let own = coverage.into_iter().filter(|it| it.mapping == mapping.id && it.extent >= extent);
    own.map(|it| mapping.whole_granules(&it.offsets)).filter(|it| !it.is_empty()).collect()
}
