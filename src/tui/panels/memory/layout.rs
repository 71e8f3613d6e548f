//! What lies where in a process's device memory, as a list in order of address.

use crate::catalog::{SiteId, VarId};
use crate::event::{Caller, DeviceId, MappingKind, Memory};
use crate::model::{Moment, Process};

/// How many blocks, and how many of a table's rows, are laid out. More would slow each key press.
pub const MAX_ITEMS: usize = 20_000;
/// A smaller gap within an allocation is only padding.
const PADDING: u64 = 256;

/// In the order in which they nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Block(Memory, Caller),
    /// From `acc_malloc` or `omp_target_alloc`.
    Raw,
    Row(MappingKind),
    /// Part of a runtime's allocation that no row or raw block lies in.
    Unowned,
}

#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// `None` for pinned host memory.
    pub device: Option<DeviceId>,
    /// A log does not always give it.
    pub address: Option<u64>,
    /// For a row.
    pub host: Option<u64>,
    pub bytes: u64,
    pub content: Content,
    pub var: VarId,
    pub descriptor: bool,
    pub made: Moment,
    /// How many extents it lies within, and whether any lies within it.
    pub depth: usize,
    pub is_leaf: bool,
}

impl Extent {
    fn new(device: DeviceId, address: u64, bytes: u64, content: Content, made: Moment) -> Self {
        Self {
            device: Some(device),
            address: Some(address),
            host: None,
            bytes,
            content,
            var: VarId::UNKNOWN,
            descriptor: false,
            made,
            depth: 0,
            is_leaf: true,
        }
    }

    fn end(&self) -> Option<u64> {
        Some(self.address?.saturating_add(self.bytes))
    }

    fn holds(&self, inner: &Self) -> bool {
        let within = inner.address.is_some() && inner.address < self.end();
        within && self.device == inner.device && self.content < inner.content
    }
}

#[derive(Debug, Default)]
pub struct Layout {
    pub extents: Vec<Extent>,
    /// Whether some are left out, for there being more than [`MAX_ITEMS`].
    pub cut: bool,
}

impl Layout {
    pub fn of(process: &Process) -> Self {
        let cut = process.driver.blocks.iter().nth(MAX_ITEMS).is_some()
            || process
                .devices
                .values()
                .any(|device| device.table.len().max(device.raw.len()) > MAX_ITEMS);
        let mut found = gather(process);
        found.sort_by_key(|e| {
            (e.device.is_none(), e.device, e.address.is_none(), e.address, e.content)
        });
        // Where some rows are not placed, any gap may be theirs.
        let complete = !cut && found.iter().all(|extent| extent.address.is_some());
        let mut nesting = Nesting { extents: Vec::new(), open: Vec::new(), complete };
        found.into_iter().for_each(|extent| nesting.add(extent));
        while nesting.close() {}
        Self { extents: nesting.extents, cut }
    }
}

fn gather(process: &Process) -> Vec<Extent> {
    let mut found = Vec::new();
    for block in process.driver.blocks.iter().take(MAX_ITEMS) {
        let content = Content::Block(block.memory, block.caller);
        let on_host = matches!(block.memory, Memory::Pinned | Memory::Registered);
        found.push(Extent {
            device: (!on_host).then_some(block.device),
            var: block.var,
            ..Extent::new(block.device, block.address, block.bytes, content, block.made)
        });
    }
    for (&id, device) in &process.devices {
        let raw = device.raw.iter().take(MAX_ITEMS);
        found.extend(raw.map(|(&at, raw)| Extent::new(id, at, raw.bytes, Content::Raw, raw.made)));
        found.extend(device.table.rows().take(MAX_ITEMS).map(|row| Extent {
            address: row.device_address,
            host: Some(row.host),
            var: row.var,
            descriptor: row.descriptor,
            ..Extent::new(id, 0, row.bytes, Content::Row(row.kind), row.made)
        }));
    }
    found
}

struct Nesting {
    extents: Vec<Extent>,
    /// The extents that may hold the next one, each with the end of what it holds so far.
    open: Vec<(usize, u64)>,
    complete: bool,
}

impl Nesting {
    fn add(&mut self, mut extent: Extent) {
        while self.open.last().is_some_and(|&(outer, _)| !self.extents[outer].holds(&extent)) {
            self.close();
        }
        let start = extent.address.unwrap_or(0);
        self.fill_to(start);
        if let Some((outer, filled)) = self.open.last_mut() {
            self.extents[*outer].is_leaf = false;
            *filled = extent.end().unwrap_or(0).max(*filled);
        }
        extent.depth = self.open.len();
        self.open.push((self.extents.len(), start));
        self.extents.push(extent);
    }

    fn close(&mut self) -> bool {
        let Some(&(outer, _)) = self.open.last() else { return false };
        if !self.extents[outer].is_leaf {
            self.fill_to(self.extents[outer].end().unwrap_or(0));
        }
        self.open.pop().is_some()
    }

    /// Marks the gap before `address` in the innermost open extent, if the runtime keeps it idle.
    fn fill_to(&mut self, address: u64) {
        let Some(&(outer, filled)) = self.open.last().filter(|_| self.complete) else { return };
        let (outer, bytes) = (self.extents[outer], address.saturating_sub(filled));
        let idle = matches!(outer.content, Content::Block(memory, Caller::Runtime) if memory.is_on_device());
        if idle && bytes >= PADDING {
            let made = Moment { site: SiteId::UNKNOWN, ..outer.made };
            let gap = Extent::new(outer.device.unwrap_or(0), filled, bytes, Content::Unowned, made);
            self.extents.push(Extent { depth: self.open.len(), ..gap });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_nest_in_allocations_and_the_rest_has_no_owner() {
        let (block, row) =
            (Content::Block(Memory::Device, Caller::Runtime), Content::Row(MappingKind::Mapped));
        let mut nesting = Nesting { extents: Vec::new(), open: Vec::new(), complete: true };
        let parts = [(0, 4000, block), (1000, 992, row), (2000, 1000, row), (4000, 8, row)];
        for (address, bytes, content) in parts {
            nesting.add(Extent::new(0, address, bytes, content, Moment::default()));
        }
        while nesting.close() {}
        let found: Vec<_> =
            nesting.extents.iter().map(|e| (e.address.unwrap(), e.content, e.depth)).collect();
        let gap = Content::Unowned;
        let wanted = [
            (0, block, 0),
            (0, gap, 1),
            (1000, row, 1),
            (2000, row, 1),
            (3000, gap, 1),
            (4000, row, 0),
        ];
        assert_eq!(found, wanted);
    }
}
