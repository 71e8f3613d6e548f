//! What both sides of each mapping held when they were last compared or copied.

use super::device::{Device, Place, local};
use super::situations::{Situations, cost};
use crate::base::protection;
use accscope_engine::{Contents, Mapping, MappingId, POISON, Side, Snapshot, State, WORD, shift};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::ops::Range;
use zerocopy::{FromBytes, IntoBytes};

/// The grain of a mapping that is too large to be kept word for word.
pub const COARSE: usize = 512;
/// The largest that is kept so, which takes twice its size. On a GPU, each comparison transfers all of it.
const MAX_FINE: usize = 64 << 20;
const MAX_FINE_ON_GPU: usize = 16 << 10;
/// How many bytes of mappings are kept so before only the small ones are.
const MAX_FINE_IN_ALL: usize = 1 << 30;
/// How much of a retired mapping's device side is kept, if it is not fine.
const REMNANT: usize = 256 << 10;
/// So many words are compared in one go.
const BLOCK: usize = 64;

pub struct Snapshots {
    device: &'static dyn Device,
    /// The device's digest of a coarse granule of poison.
    poison: u32,
    all: FxHashMap<MappingId, Digests>,
    fine_bytes: usize,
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
            // Managed memory may have closed the pages.
            Side::Host => local::read(addresses.clone())
                .or_else(|| protection::open(&addresses).then(|| local::read(addresses))?),
            Side::Device => self.device.read(addresses),
        }
    }

    fn is_device_address(&self, value: usize) -> bool {
        matches!(self.device.place(value), Place::Allocated | Place::Freed)
    }
}

impl Snapshots {
    pub fn new(device: &'static dyn Device) -> Self {
        Self {
            device,
            poison: device.digest_of(&[POISON; COARSE / WORD]),
            all: FxHashMap::default(),
            fine_bytes: 0,
            unreadable: Vec::new(),
        }
    }

    pub fn grain_for(&self, bytes: usize) -> usize {
        let has_room = self.device.is_local() && self.fine_bytes < MAX_FINE_IN_ALL;
        let max = if has_room { MAX_FINE } else { MAX_FINE_ON_GPU };
        if bytes <= max { WORD } else { COARSE }
    }

    /// Takes a new mapping's first digests. The host side of a global is taken to have held what its
    /// device side starts with, so that the host's earlier writes are found.
    pub fn add(
        &mut self,
        mapping: &Mapping,
        is_global: bool,
        kernels: u64,
        situations: &mut Situations,
    ) {
        let mut first = |side| {
            let fresh = self.fresh(mapping, side, &mapping.all(), situations).map(Cow::into_owned);
            self.unreadable.extend(fresh.is_none().then_some(mapping.id));
            fresh.unwrap_or_else(|| vec![0; mapping.all().len()])
        };
        let (device, is_fine) = (first(Side::Device), mapping.is_fine());
        let host = if is_global { device.clone() } else { first(Side::Host) };
        self.fine_bytes += if is_fine { host.as_bytes().len() } else { 0 };
        self.all.insert(
            mapping.id,
            Digests { host, device, is_fine, kernels, remnant: (0, Vec::new()) },
        );
    }

    pub fn remove(&mut self, id: MappingId) {
        self.fine_bytes -= self.bytes(id, Side::Host).len();
        self.all.remove(&id);
    }

    /// Whether the whole device side has been compared since so many kernels had run.
    pub fn is_device_current(&self, id: MappingId, kernels: u64) -> bool {
        self.all.get(&id).is_some_and(|digests| digests.kernels == kernels)
    }

    pub fn mark_device_current(&mut self, id: MappingId, kernels: u64) {
        self.all.entry(id).and_modify(|digests| digests.kernels = kernels);
    }

    /// Takes in what has been stored at a device address. Returns false unless it lies in a fine mapping.
    pub fn store_on_device(&mut self, mapping: &Mapping, address: usize, bytes: &[u8]) -> bool {
        let digests = self.all.get_mut(&mapping.id).filter(|it| it.is_fine);
        let offsets = mapping.clip_device(&(address..address + bytes.len()));
        let is_whole =
            |it: &Range<usize>| it.len() == bytes.len() && (it.start | it.end).is_multiple_of(WORD);
        let known = digests.zip(offsets.filter(is_whole));
        known
            .map(|(digests, offsets)| digests.device.as_mut_bytes()[offsets].copy_from_slice(bytes))
            .is_some()
    }

    /// Takes in a download of these offsets, whose source has just been compared. Returns false for a
    /// mapping that is fine, whose host side is as quickly read.
    pub fn copy_to_host(
        &mut self,
        mapping: &Mapping,
        offsets: &Range<usize>,
        situations: &mut Situations,
    ) -> bool {
        let Some(digests) = self.all.get_mut(&mapping.id).filter(|it| !it.is_fine) else {
            return false;
        };
        let granules = mapping.granules(offsets);
        digests.host[granules.clone()].copy_from_slice(&digests.device[granules.clone()]);
        for end in [granules.start, granules.end - 1] {
            self.update(mapping, Side::Host, end..end + 1, situations);
        }
        true
    }

    /// Takes new digests of some granules, whatever has changed.
    pub fn update(
        &mut self,
        mapping: &Mapping,
        side: Side,
        granules: Range<usize>,
        situations: &mut Situations,
    ) {
        if let Some((known, fresh)) = self.known_and_fresh(mapping, side, &granules, situations) {
            known.copy_from_slice(&fresh);
        }
    }

    /// The same, and returns the runs that had changed.
    pub fn compare(
        &mut self,
        mapping: &Mapping,
        side: Side,
        granules: Range<usize>,
        situations: &mut Situations,
    ) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        let Some((known, fresh)) = self.known_and_fresh(mapping, side, &granules, situations)
        else {
            return runs;
        };
        let mut add = |run: Range<usize>| match runs.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => runs.push(run),
        };
        for ((old, new), first) in
            known.chunks_mut(BLOCK).zip(fresh.chunks(BLOCK)).zip(granules.step_by(BLOCK))
        {
            let changed =
                old.iter().zip(new).fold(0, |count, (old, new)| count + u32::from(old != new))
                    as usize;
            if changed == old.len() {
                add(first..first + changed);
            } else if changed > 0 {
                let all = old.iter().zip(new).zip(first..).filter(|((old, new), _)| old != new);
                all.for_each(|(_, granule)| add(granule..granule + 1));
            }
            if changed > 0 {
                old.copy_from_slice(new);
            }
        }
        runs
    }

    fn known_and_fresh(
        &mut self,
        mapping: &Mapping,
        side: Side,
        granules: &Range<usize>,
        situations: &mut Situations,
    ) -> Option<(&mut [u32], Cow<'static, [u32]>)> {
        if mapping.has_ended
            || granules.is_empty()
            || side == Side::Device && mapping.address.is_none()
        {
            return None;
        }
        let fresh = self.fresh(mapping, side, granules, situations);
        self.unreadable.extend(fresh.is_none().then_some(mapping.id));
        let digests = self.all.get_mut(&mapping.id)?;
        let known = if side == Side::Host { &mut digests.host } else { &mut digests.device };
        Some((&mut known[granules.clone()], fresh?))
    }

    /// It may be the memory itself, so it is to be used at once.
    fn fresh(
        &self,
        mapping: &Mapping,
        side: Side,
        granules: &Range<usize>,
        situations: &mut Situations,
    ) -> Option<Cow<'static, [u32]>> {
        let base = if side == Side::Host { mapping.host.start } else { mapping.address? };
        let addresses = shift(&mapping.offsets(granules), base);
        let is_local = side == Side::Host || self.device.is_local();
        situations.charge(if is_local {
            cost::LOOK + addresses.len()
        } else {
            cost::LOOK_AT_GPU + granules.len() * WORD
        });
        // SAFETY: both sides of a mapping are readable until it has ended or is unmapped.
        unsafe {
            match (mapping.is_fine(), is_local) {
                (true, true) => {
                    let bytes = local::slice(&addresses);
                    Some(
                        <[u32]>::ref_from_bytes(bytes)
                            .map_or_else(|_| words(bytes).into(), Cow::Borrowed),
                    )
                }
                (true, false) => self.device.read(addresses).map(|bytes| words(&bytes).into()),
                (false, true) => Some(self.device.local_digests(local::slice(&addresses)).into()),
                (false, false) => self.device.digests(addresses).map(Cow::Owned),
            }
        }
    }

    /// The device side is about to go. Keeps the start of what the host lacks, to tell stale values by.
    pub fn keep_remnant(&mut self, mapping: &Mapping) {
        if !mapping.is_fine()
            && mapping.states.any(&[State::DeviceNewer])
            && let Some(first) = mapping.states.iter().position(|&it| it == State::DeviceNewer)
            && let Some((address, digests)) = mapping.address.zip(self.all.get_mut(&mapping.id))
        {
            let offsets = mapping.offsets(&(first..first + REMNANT / mapping.grain));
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
