//! What a detector knows about mending its finding. `advice` finds the place and the words.

use crate::catalog::{Catalog, SiteId, VarId};
use crate::model::Mapping;
use serde::{Deserialize, Serialize};

/// A mapping, by what stays the same each time that its directive makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Data {
    pub made: SiteId,
    pub var: VarId,
}

impl Data {
    pub fn of(row: &Mapping) -> Self {
        Self { made: row.made.site, var: row.var }
    }
}

/// A pointer that a kernel cannot follow, and the mapping of its target if there is one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pointer {
    pub name: String,
    pub target: Option<Data>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Remedy {
    /// Something else is wrong as well, so no edit is enough.
    Unknown,
    /// Download what `kernel` left, before `used`. That may be an upload, which undid the result.
    /// `unmatched` is an `enter data` that kept a copy clause from doing it.
    Download { data: Data, kernel: SiteId, used: SiteId, unmatched: Option<SiteId> },
    /// Have an update that undid a result download it.
    TurnRound { data: Data, update: SiteId },
    /// Upload what the host wrote, before `used`: a kernel, or a download that undid the write.
    Upload { data: Data, write: SiteId, used: SiteId },
    /// Map it with the host's values, which `kernel` or else the host needs.
    CopyIn { data: Data, kernel: SiteId },
    /// Have the clause that drops it copy back what `kernel` wrote.
    CopyOut { data: Data, clause: SiteId, kernel: SiteId },
    /// Have its clause not copy it back.
    NoCopyOut { data: Data },
    /// Keep what a kernel stores to its private copy of a scalar.
    KeepStore { kernel: SiteId, name: String },
    /// Wait for `queued` before a statement, or before the end of the region that begins there.
    Wait { queued: SiteId, before: SiteId, at_end: bool },
    /// Unmap it before a statement frees it.
    ExitBefore { data: Data, free: SiteId, finalize: bool },
    /// Unmap it at the end of the block that entered it. Its memory may have ended with that block.
    ExitAtEnd { data: Data, has_ended: bool },
    /// The mending of a leak of the same variable mends this too.
    WithLeak,
    /// Make an `exit data` drop every reference.
    Finalize { exit: SiteId },
    /// Map or attach what the pointers that a kernel follows lead to. The first is the one that it
    /// was seen to follow. Members have a `parent`.
    MapTargets { kernel: SiteId, pointers: Vec<Pointer>, parent: Option<Data> },
    /// Map the rows of an array of pointers through that array.
    MapRows { table: Data, row: Data, kernel: SiteId },
    /// Map an object and these members of it for a kernel.
    MapParent { kernel: SiteId, parent: String, members: Vec<String> },
    /// Map an object before the member that this directive maps.
    ParentFirst { member: SiteId },
    /// Map what a directive requires; `siblings` maps most of the other data.
    Map { at: SiteId, name: String, siblings: SiteId },
    /// End a region only after an update.
    ExtendRegion { region: SiteId, update: SiteId },
    /// Map all that a kernel reaches, which goes up to a byte of the whole variable.
    Widen { data: Data, kernel: SiteId, reach: u64 },
    /// Keep a kernel's data on the device for the whole of its loop.
    KeepOnDevice { kernel: SiteId },
}

impl Remedy {
    /// Whether this is a wait, and the other is about data that the racing operations left wrong.
    pub fn supersedes(&self, other: &Self, catalog: &Catalog) -> bool {
        let &Self::Wait { queued, before, .. } = self else { return false };
        match *other {
            Self::CopyIn { kernel, .. } => catalog.same_place(kernel, before),
            Self::CopyOut { kernel, clause, .. } => {
                catalog.same_place(kernel, queued) && catalog.same_place(clause, before)
            }
            _ => false,
        }
    }
}
