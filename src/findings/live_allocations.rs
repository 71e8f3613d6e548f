//! What holds device memory, by the line that asked for it.

use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::{Caller, DeviceId, Memory};
use crate::model::{Block, Mapping, Moment, Process};
use crate::text;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug)]
pub enum Owner<'a> {
    Mapping(&'a Mapping),
    /// Memory that the program allocated itself, and the routine that would free it.
    Block {
        freed_by: &'static str,
        var: VarId,
    },
    /// Memory that a library keeps, as a caching allocator does, and that is not the program's to free.
    Library,
}

#[derive(Clone, Copy, Debug)]
pub struct LiveAllocation<'a> {
    pub device: DeviceId,
    pub bytes: u64,
    pub made: Moment,
    pub owner: Owner<'a>,
}

impl<'a> LiveAllocation<'a> {
    pub fn mapping(&self) -> Option<&'a Mapping> {
        match self.owner {
            Owner::Mapping(row) => Some(row),
            Owner::Block { .. } | Owner::Library => None,
        }
    }

    pub fn var(&self) -> VarId {
        match self.owner {
            Owner::Mapping(row) => row.var,
            Owner::Block { var, .. } => var,
            Owner::Library => VarId::UNKNOWN,
        }
    }

    /// A driver's block, unless it is on the host or the table accounts for it.
    pub fn of_block(block: &Block) -> Option<Self> {
        let owner = match block.caller {
            _ if matches!(block.memory, Memory::Pinned | Memory::Registered) => return None,
            Caller::Program => Owner::Block { freed_by: block.memory.freed_by(), var: block.var },
            Caller::Library => Owner::Library,
            Caller::Runtime => return None,
        };
        Some(Self { device: block.device, bytes: block.bytes, made: block.made, owner })
    }
}

/// Everything that holds device memory in a process. A new kind of owner is chained on here.
pub fn live_allocations(process: &Process) -> impl Iterator<Item = LiveAllocation<'_>> {
    let freed_by = crate::event::Construct::Free.label(process.dialect);
    let runtimes = process.devices.iter().flat_map(move |(&device, state)| {
        let rows = state.table.rows().map(|row| (row.bytes, row.made, Owner::Mapping(row)));
        let block = Owner::Block { freed_by, var: VarId::UNKNOWN };
        let blocks = state.raw.values().map(move |raw| (raw.bytes, raw.made, block));
        rows.chain(blocks).map(move |(bytes, made, owner)| LiveAllocation {
            device,
            bytes,
            made,
            owner,
        })
    });
    runtimes.chain(process.driver.blocks.held().filter_map(LiveAllocation::of_block))
}

/// Allocations of one variable, or of none, that one place made; in order of making.
pub struct AllocationGroup<'a> {
    pub members: Vec<LiveAllocation<'a>>,
    pub bytes: u64,
}

impl<'a> AllocationGroup<'a> {
    pub fn first(&self) -> &LiveAllocation<'a> {
        &self.members[0]
    }

    pub fn last(&self) -> &LiveAllocation<'a> {
        &self.members[self.members.len() - 1]
    }

    /// `` `u` ``, `` 40 mappings of `slab` `` or `3 allocations`.
    pub fn describe(&self, catalog: &Catalog) -> String {
        let noun = if self.first().mapping().is_some() { "mapping" } else { "allocation" };
        match (self.members.len() as u64, catalog.name(self.first().var())) {
            (1, Some(name)) => format!("`{name}`"),
            (count, Some(name)) => format!("{} of `{name}`", text::counted(count, noun)),
            (count, None) => text::counted(count, noun),
        }
    }
}

/// Groups allocations by line and name, the largest group first.
pub fn groups<'a>(
    live_allocations: impl Iterator<Item = LiveAllocation<'a>>,
    catalog: &Catalog,
) -> Vec<AllocationGroup<'a>> {
    let mut exact: BTreeMap<(SiteId, VarId), Vec<LiveAllocation>> = BTreeMap::new();
    for allocation in live_allocations {
        exact.entry((allocation.made.site, allocation.var())).or_default().push(allocation);
    }
    // Inlining and unrolling give one line several sites, and each section its own variable.
    let mut groups: BTreeMap<_, Vec<LiveAllocation>> = BTreeMap::new();
    for ((id, var), mut members) in exact {
        let site = catalog.site(id);
        let key =
            (&site.file, site.line.ok_or(site.function.as_ref().ok_or(id)), catalog.name(var));
        groups.entry(key).or_default().append(&mut members);
    }
    let group = |mut members: Vec<LiveAllocation<'a>>| {
        members.sort_by_key(|allocation| allocation.made.event);
        AllocationGroup { bytes: total(members.iter().map(|allocation| allocation.bytes)), members }
    };
    let mut groups: Vec<_> = groups.into_values().map(group).collect();
    groups.sort_by_key(|group| (std::cmp::Reverse(group.bytes), group.first().made.event));
    groups
}

pub fn total(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
