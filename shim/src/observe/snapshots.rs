//! What both sides of each mapping held when they were last compared or copied.

use super::budget::{Budget, cost};
use super::device::{Device, local};
use crate::base::protection;
use accscope_engine::{Contents, Mapping, MappingId, POISON, Side, Snapshot, State, WORD, shift};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use zerocopy::IntoBytes;

/// The grain of a mapping that is too large to be kept word for word.
pub const COARSE: usize = 512;
/// The largest that is kept so. On a GPU, each comparison transfers all of it.
pub const MAX_FINE: usize = 256 << 10;
const MAX_FINE_ON_GPU: usize = 16 << 10;

pub struct Snapshots {
    device: &'static dyn Device,
    /// The device's digest of a coarse granule of poison.
    poison: u32,
    all: BTreeMap<MappingId, Digests>,
    /// The mappings whose host side has not run unprotected since its digests were taken.
    pub host_is_current: BTreeSet<MappingId>,
    /// The mappings that could not be read, of which the engine has yet to hear.
    pub unreadable: Vec<MappingId>,
}

struct Digests {
    host: Vec<u32>,
    device: Vec<u32>,
    is_fine: bool,
    /// How many kernels had run when the whole device side was last compared.
    kernels: u64,
    remnant: (usize, Vec<u8>),
}

impl Contents for Snapshots {
    fn snapshot(&self, mapping: MappingId) -> Option<Snapshot<'_>> {
        let Digests { host, device, is_fine, remnant, .. } = self.all.get(&mapping)?;
        Some(Snapshot {
            host,
            device,
            is_comparable: *is_fine || self.device.is_local(),
            poison: if *is_fine { POISON } else { self.poison },
            remnant: (remnant.0, &remnant.1),
        })
    }

    fn read(&self, side: Side, addresses: Range<usize>) -> Option<Vec<u8>> {
        match side {
            // A guard may have closed the pages.
            Side::Host => local::read(addresses.clone())
                .or_else(|| protection::open(&addresses).then(|| local::read(addresses))?),
            Side::Device => self.device.read(addresses),
        }
    }
}

impl Snapshots {
    pub fn new(device: &'static dyn Device) -> Self {
        Self {
            device,
            poison: device.digest_of(&[POISON; COARSE / WORD]),
            all: BTreeMap::new(),
            host_is_current: BTreeSet::new(),
            unreadable: Vec::new(),
        }
    }

    pub fn grain_for(&self, bytes: usize) -> usize {
        let max = if self.device.is_local() { MAX_FINE } else { MAX_FINE_ON_GPU };
        if bytes <= max { WORD } else { COARSE }
    }

    /// Takes a new mapping's first digests. The host side of a global is taken to have held what its
    /// device side starts with, so that the host's earlier writes are found.
    pub fn add(&mut self, mapping: &Mapping, is_global: bool, kernels: u64, budget: &mut Budget) {
        let (blank, is_fine) = (vec![0; mapping.all().len()], mapping.is_fine());
        let digests = Digests {
            host: blank.clone(),
            device: blank,
            is_fine,
            kernels,
            remnant: (0, Vec::new()),
        };
        self.all.insert(mapping.id, digests);
        self.update(mapping, Side::Host, mapping.all(), budget);
        self.update(mapping, Side::Device, mapping.all(), budget);
        if let Some(digests) = self.all.get_mut(&mapping.id)
            && is_global
            && (is_fine || self.device.is_local())
        {
            digests.host.clone_from(&digests.device);
            self.host_is_current.remove(&mapping.id);
        }
    }

    pub fn remove(&mut self, id: MappingId) {
        self.all.remove(&id);
        self.host_is_current.remove(&id);
    }

    /// Whether the whole device side has been compared since so many kernels had run.
    pub fn is_device_current(&self, id: MappingId, kernels: u64) -> bool {
        self.all.get(&id).is_some_and(|digests| digests.kernels == kernels)
    }

    pub fn mark_device_current(&mut self, id: MappingId, kernels: u64) {
        self.all.entry(id).and_modify(|digests| digests.kernels = kernels);
    }

    /// Takes new digests of some granules, whatever has changed.
    pub fn update(
        &mut self,
        mapping: &Mapping,
        side: Side,
        granules: Range<usize>,
        budget: &mut Budget,
    ) {
        self.replace(mapping, side, granules, budget, |_, _| {});
    }

    /// The same, and returns the runs that had changed.
    pub fn compare(
        &mut self,
        mapping: &Mapping,
        side: Side,
        granules: Range<usize>,
        budget: &mut Budget,
    ) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        self.replace(mapping, side, granules.clone(), budget, |old, new| {
            let all = old.iter().zip(new).zip(granules);
            for (_, granule) in all.filter(|((old, new), _)| old != new) {
                match runs.last_mut() {
                    Some(last) if last.end == granule => last.end += 1,
                    _ => runs.push(granule..granule + 1),
                }
            }
        });
        runs
    }

    /// `changed` is shown the old digests and the new, if they differ.
    fn replace(
        &mut self,
        mapping: &Mapping,
        side: Side,
        granules: Range<usize>,
        budget: &mut Budget,
        changed: impl FnOnce(&[u32], &[u32]),
    ) {
        let base = if side == Side::Host { Some(mapping.host.start) } else { mapping.address };
        let Some(base) = base.filter(|_| !mapping.has_ended && !granules.is_empty()) else {
            return;
        };
        let (addresses, is_local) = (
            shift(&mapping.offsets(&granules), base),
            side == Side::Host || self.device.is_local(),
        );
        budget.charge(cost::comparison(granules.len(), mapping.is_fine(), is_local));
        // SAFETY: both sides of a mapping are readable until it has ended or is unmapped.
        let fresh = unsafe {
            match (mapping.is_fine(), is_local) {
                (true, true) => Some(words(local::slice(&addresses))),
                (true, false) => self.device.read(addresses).map(|bytes| words(&bytes)),
                (false, true) => Some(local::digests(addresses)),
                (false, false) => self.device.digests(addresses),
            }
        };
        let Some((fresh, digests)) = fresh.zip(self.all.get_mut(&mapping.id)) else {
            return self.unreadable.push(mapping.id);
        };
        if side == Side::Host && granules == mapping.all() {
            self.host_is_current.insert(mapping.id);
        }
        let known = if side == Side::Host { &mut digests.host } else { &mut digests.device };
        if known[granules.clone()] != fresh {
            changed(&known[granules.clone()], &fresh);
            known[granules].copy_from_slice(&fresh);
        }
    }

    /// The device side is about to go. Keeps the start of what the host lacks, to tell stale values by.
    pub fn keep_remnant(&mut self, mapping: &Mapping) {
        if !mapping.is_fine()
            && mapping.states.any(&[State::DeviceNewer])
            && let Some(first) = mapping.states.iter().position(|&it| it == State::DeviceNewer)
            && let Some((address, digests)) = mapping.address.zip(self.all.get_mut(&mapping.id))
        {
            let offsets = mapping.offsets(&(first..first + MAX_FINE / mapping.grain));
            let bytes = self.device.read(shift(&offsets, address));
            digests.remnant = (offsets.start, bytes.unwrap_or_default());
        }
    }

    /// What one side of a fine mapping held. It is empty for others.
    pub fn bytes(&self, id: MappingId, side: Side) -> &[u8] {
        let digests = self.all.get(&id).filter(|digests| digests.is_fine);
        digests.map_or(&[], |it| if side == Side::Host { &it.host } else { &it.device }.as_bytes())
    }
}

fn words(bytes: &[u8]) -> Vec<u32> {
    let mut words = vec![0u32; bytes.len().div_ceil(WORD)];
    words.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
    words
}
