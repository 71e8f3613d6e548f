//! The mappings, by number and by their addresses on either side.

use crate::{Mapping, MappingId, intersect};
use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::ops::{Index, Range};
use hashbrown::HashMap;
use rangemap::RangeMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

#[derive(Default)]
pub struct Table {
    mappings: HashMap<MappingId, Box<Mapping>, FxBuildHasher>,
    /// Devices share one address space.
    by_address: BTreeMap<usize, MappingId>,
    by_host_start: BTreeSet<(usize, MappingId)>,
    /// Host memory can be mapped on several devices, and can have been mapped before.
    by_host: RangeMap<usize, Vec<MappingId>>,
    issued: u64,
    /// Those that may have changed since they were last found to be settled.
    pub(crate) stirred: BTreeSet<MappingId>,
    /// Those that may have held bad data then.
    pub(crate) doubtful: BTreeSet<MappingId>,
}

impl Index<MappingId> for Table {
    type Output = Mapping;

    #[inline]
    fn index(&self, id: MappingId) -> &Mapping {
        &self.mappings[&id]
    }
}

impl Table {
    #[inline]
    pub fn get(&self, id: MappingId) -> Option<&Mapping> {
        self.mappings.get(&id).map(|it| &**it)
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.mappings.len()
    }

    /// The mapping that holds a device address.
    #[inline]
    pub fn at(&self, address: usize) -> Option<&Mapping> {
        let (&start, id) = self.by_address.range(..=address).next_back()?;
        self.get(*id).filter(|mapping| address - start < mapping.host.len())
    }

    /// Those that overlap some device addresses, from the lowest.
    pub fn on_device(&self, addresses: Range<usize>) -> impl DoubleEndedIterator<Item = &Mapping> {
        let first = self.at(addresses.start).and_then(|first| first.address);
        let starts = first.unwrap_or(addresses.start)..addresses.end.max(addresses.start);
        self.by_address.range(starts).map(|(_, &id)| &self[id])
    }

    /// Those that overlap some host addresses, from the oldest.
    pub fn on_host(&self, addresses: &Range<usize>) -> SmallVec<[MappingId; 4]> {
        let pieces = self.by_host.overlapping(addresses).filter(|_| !addresses.is_empty());
        let mut ids: SmallVec<_> = pieces.flat_map(|(_, ids)| ids).copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Those that start within some host addresses, from the lowest.
    pub fn starting_on_host(&self, addresses: Range<usize>) -> impl Iterator<Item = &Mapping> {
        let bounds = (addresses.start, MappingId(0))..(addresses.end, MappingId(0));
        self.by_host_start.range(bounds).map(|&(_, id)| &self[id])
    }

    pub(crate) fn get_mut(&mut self, id: MappingId) -> Option<&mut Mapping> {
        self.mappings.get_mut(&id).map(|mapping| (self.stirred.insert(id), &mut **mapping).1)
    }

    /// For a change that leaves it settled.
    pub(crate) fn settled_mut(&mut self, id: MappingId) -> Option<&mut Mapping> {
        self.mappings.get_mut(&id).filter(|_| !self.stirred.contains(&id)).map(|it| &mut **it)
    }

    /// Changes one mapping in the light of another.
    pub(crate) fn with_pair(
        &mut self,
        changed: MappingId,
        other: MappingId,
        work: impl FnOnce(&mut Mapping, &Mapping),
    ) {
        if let Some(mut mapping) = self.mappings.remove(&changed) {
            self.get(other).inspect(|other| work(&mut mapping, other));
            self.mappings.insert(changed, mapping);
            self.stirred.insert(changed);
        }
    }

    pub(crate) fn new_id(&mut self) -> MappingId {
        self.issued += 1;
        MappingId(self.issued)
    }

    pub(crate) fn insert(&mut self, mapping: Mapping) {
        self.by_address.extend(mapping.address.map(|address| (address, mapping.id)));
        self.by_host_start.insert((mapping.host.start, mapping.id));
        self.edit_hosts(&mapping.host, |ids| ids.push(mapping.id));
        self.stirred.insert(mapping.id);
        self.mappings.insert(mapping.id, Box::new(mapping));
    }

    /// Leaves only the host side.
    pub(crate) fn retire(&mut self, id: MappingId) {
        let address = self.get_mut(id).and_then(|mapping| mapping.address.take());
        address.and_then(|address| self.by_address.remove(&address));
    }

    pub(crate) fn remove(&mut self, id: MappingId) -> Option<Mapping> {
        self.retire(id);
        let mapping = self.mappings.remove(&id)?;
        self.stirred.remove(&id);
        self.doubtful.remove(&id);
        self.by_host_start.remove(&(mapping.host.start, id));
        self.edit_hosts(&mapping.host, |ids| ids.retain(|&other| other != id));
        Some(*mapping)
    }

    fn edit_hosts(&mut self, addresses: &Range<usize>, edit: impl Fn(&mut Vec<MappingId>)) {
        let known = self.by_host.overlapping(addresses);
        let known = known.map(|(piece, ids)| (intersect(piece, addresses), ids.clone()));
        let gaps = self.by_host.gaps(addresses).map(|gap| (gap, Vec::new()));
        for (piece, mut ids) in known.chain(gaps).collect::<Vec<_>>() {
            edit(&mut ids);
            if ids.is_empty() {
                self.by_host.remove(piece)
            } else {
                self.by_host.insert(piece, ids)
            }
        }
    }
}
