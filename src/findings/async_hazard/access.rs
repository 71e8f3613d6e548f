//! What an operation does to mapped data.

use crate::arch::MAX_VECTOR_BYTES;
use crate::catalog::{Catalog, VarId};
use crate::event::{Clause, DeviceId, Item, Modifiers};
use crate::findings::Context;
use crate::model::{Direction, Effect, Outcome};
use serde::{Deserialize, Serialize};
use std::ops::Range;

const WORD: u64 = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    pub kind: AccessKind,
    pub hosts: Range<u64>,
    /// The mapping: where it starts, and the event that made it.
    pub mapping: (u64, u64),
    pub var: VarId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccessKind {
    Read,
    /// Reads with vectors, and may use only some of their lanes.
    VectorRead,
    Write,
    Upload,
    Download,
    Unmap,
    /// A launch takes a scalar's value from the host.
    PassByValue,
}

impl AccessKind {
    pub fn changes_device(self) -> bool {
        matches!(self, Self::Write | Self::Upload | Self::Unmap)
    }
}

impl Access {
    /// Whether both certainly touch some byte.
    pub fn overlaps(&self, other: &Self) -> bool {
        let shared = self
            .hosts
            .end
            .min(other.hosts.end)
            .saturating_sub(self.hosts.start.max(other.hosts.start));
        let least = |access: &Self| match access.kind {
            AccessKind::VectorRead => {
                access.hosts.end.saturating_sub(access.hosts.start).clamp(1, MAX_VECTOR_BYTES)
            }
            _ => 1,
        };
        shared >= least(self).max(least(other))
    }

    /// Leaves out the ends of a kernel's write, which are known only to the word, where a word holds
    /// several elements.
    pub fn trimmed(mut self, catalog: &Catalog) -> Self {
        let array = catalog.variable(self.var).filter(|variable| !variable.is_scalar());
        let bytes = array.and_then(|array| array.element.as_ref()).map_or(WORD, |it| it.bytes);
        if self.kind == AccessKind::Write && !bytes.is_multiple_of(WORD) {
            self.hosts =
                self.hosts.start.saturating_add(WORD - 1)..self.hosts.end.saturating_sub(WORD - 1);
        }
        self
    }
}

pub fn access(
    kind: AccessKind,
    device: DeviceId,
    item: &Item,
    context: &Context,
) -> Option<Access> {
    let table = &context.process()?.devices.get(&device)?.table;
    let row = table
        .find(item.host, item.bytes)
        .or_else(|| Some(&table.last_retired(item.host, item.bytes)?.mapping))?;
    let var = if item.var == VarId::UNKNOWN { row.var } else { item.var };
    let hosts = if matches!(kind, AccessKind::Unmap) || item.bytes == 0 {
        row.host..row.end()
    } else {
        item.host..item.end()
    };
    (!row.descriptor).then_some(Access { kind, hosts, mapping: (row.host, row.made.event), var })
}

/// What the event's own transfers and unmappings touch.
pub fn accesses(context: &Context) -> Vec<Access> {
    let of = |effect: &Effect| {
        let kind = match effect.outcome {
            _ if effect.item.has(Modifiers::DESCRIPTOR)
                || matches!(effect.item.clause, Clause::Attach | Clause::Detach) =>
            {
                return None;
            }
            Outcome::Moved(Direction::Upload) => AccessKind::Upload,
            Outcome::Moved(Direction::Download) => AccessKind::Download,
            Outcome::Removed => AccessKind::Unmap,
            _ => return None,
        };
        access(kind, effect.device, &effect.item, context).filter(|_| effect.item.other == 0)
    };
    context.effects.iter().filter_map(of).collect()
}
