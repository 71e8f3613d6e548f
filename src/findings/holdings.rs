//! What holds device memory, by the line that asked for it.

use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::{Caller, DeviceId, Memory};
use crate::model::{Block, Mapping, Moment, Process};
use crate::text;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug)]
pub enum Holder<'a> {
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
pub struct Holding<'a> {
    pub device: DeviceId,
    pub bytes: u64,
    pub made: Moment,
    pub holder: Holder<'a>,
}

impl<'a> Holding<'a> {
    pub fn mapping(&self) -> Option<&'a Mapping> {
        match self.holder {
            Holder::Mapping(row) => Some(row),
            Holder::Block { .. } | Holder::Library => None,
        }
    }

    pub fn var(&self) -> VarId {
        match self.holder {
            Holder::Mapping(row) => row.var,
            Holder::Block { var, .. } => var,
            Holder::Library => VarId::UNKNOWN,
        }
    }

    /// A driver's block, unless it is on the host or the table accounts for it.
    pub fn of_block(block: &Block) -> Option<Self> {
        let holder = match block.caller {
            _ if matches!(block.memory, Memory::Pinned | Memory::Registered) => return None,
            Caller::Program => Holder::Block { freed_by: block.memory.freed_by(), var: block.var },
            Caller::Library => Holder::Library,
            Caller::Runtime => return None,
        };
        Some(Self { device: block.device, bytes: block.bytes, made: block.made, holder })
    }
}

/// Everything that holds device memory in a process. A new kind of holder is chained on here.
pub fn holdings(process: &Process) -> impl Iterator<Item = Holding<'_>> {
    let freed_by = crate::event::Construct::Free.label(process.dialect);
    let runtimes = process.devices.iter().flat_map(move |(&device, state)| {
        let rows = state.table.rows().map(|row| (row.bytes, row.made, Holder::Mapping(row)));
        let block = Holder::Block { freed_by, var: VarId::UNKNOWN };
        let blocks = state.raw.values().map(move |raw| (raw.bytes, raw.made, block));
        rows.chain(blocks).map(move |(bytes, made, holder)| Holding { device, bytes, made, holder })
    });
    runtimes.chain(process.driver.blocks.held().filter_map(Holding::of_block))
}

/// Holdings of one variable, or of none, that one place made; in order of making.
pub struct Pile<'a> {
    pub members: Vec<Holding<'a>>,
    pub bytes: u64,
}

impl<'a> Pile<'a> {
    pub fn first(&self) -> &Holding<'a> {
        &self.members[0]
    }

    pub fn last(&self) -> &Holding<'a> {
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

/// Groups holdings by line and name, the largest pile first.
pub fn piles<'a>(holdings: impl Iterator<Item = Holding<'a>>, catalog: &Catalog) -> Vec<Pile<'a>> {
    let mut exact: BTreeMap<(SiteId, VarId), Vec<Holding>> = BTreeMap::new();
    for holding in holdings {
        exact.entry((holding.made.site, holding.var())).or_default().push(holding);
    }
    // Inlining and unrolling give one line several sites, and each section its own variable.
    let mut groups: BTreeMap<_, Vec<Holding>> = BTreeMap::new();
    for ((id, var), mut members) in exact {
        let site = catalog.site(id);
        let key =
            (&site.file, site.line.ok_or(site.function.as_ref().ok_or(id)), catalog.name(var));
        groups.entry(key).or_default().append(&mut members);
    }
    let pile = |mut members: Vec<Holding<'a>>| {
        members.sort_by_key(|holding| holding.made.event);
        Pile { bytes: total(members.iter().map(|holding| holding.bytes)), members }
    };
    let mut piles: Vec<_> = groups.into_values().map(pile).collect();
    piles.sort_by_key(|pile| (std::cmp::Reverse(pile.bytes), pile.first().made.event));
    piles
}

pub fn total(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
