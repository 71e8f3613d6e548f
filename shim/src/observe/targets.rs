//! Where each mapping's memory lies, which decides how it can be watched.

use super::interest::Interest;
use crate::base::frames::Frame;
use crate::base::{heap, modules};
use accscope_engine::{Mapping, MappingId, Pc};
use std::collections::{BTreeMap, VecDeque};
use std::ops::{Index, Range};

/// The host side is watched for only so many, since each costs something at every directive.
const MAX_RECENT: usize = 96;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// With room on both sides that nothing should touch.
    Padded,
    /// Among other data: a struct's member, or part of a raw block.
    Packed,
    /// A `declare`d global, which kernels reach at its host address.
    Declared,
    /// A global that has an address of its own on the device.
    Resident,
    /// A descriptor or pointer, which the runtime rewrites.
    Descriptor,
}

impl Layout {
    /// Whether every kernel can reach it, and it starts with the value that the compiler gave it.
    pub fn is_global(self) -> bool {
        matches!(self, Self::Declared | Self::Resident)
    }
}

pub struct Target {
    pub layout: Layout,
    /// The frame that the host side lies in, if it is on the stack.
    pub frame: Option<Frame>,
    /// The latest call that gave the program its device address. From then on, MPI or any other
    /// library may write the device side at any time.
    pub handed_out: Option<Pc>,
    pub interest: Interest,
}

impl Target {
    pub fn new(layout: Layout, hosts: Range<usize>) -> Self {
        let frame = Frame::holding(hosts.start);
        Self { layout, frame, handed_out: None, interest: Interest::new(hosts) }
    }
}

#[derive(Default)]
pub struct Targets {
    all: BTreeMap<MappingId, Target>,
    /// The latest last.
    recent: VecDeque<MappingId>,
    globals: Vec<MappingId>,
}

impl Index<MappingId> for Targets {
    type Output = Target;

    fn index(&self, id: MappingId) -> &Target {
        &self.all[&id]
    }
}

impl Targets {
    pub fn recent(&self) -> impl DoubleEndedIterator<Item = MappingId> + Clone {
        self.recent.iter().copied()
    }

    pub fn globals(&self) -> &[MappingId] {
        &self.globals
    }

    /// Where a running kernel finds a mapping.
    pub fn kernel_address(&self, mapping: &Mapping) -> usize {
        let is_swapped = self[mapping.id].layout == Layout::Declared;
        mapping.address.filter(|_| !is_swapped).unwrap_or(mapping.host.start)
    }

    pub fn insert(&mut self, id: MappingId, target: Target) {
        self.globals.extend(target.layout.is_global().then_some(id));
        self.all.insert(id, target);
    }

    pub fn hand_out(&mut self, id: MappingId, pc: Pc) {
        self.all.entry(id).and_modify(|target| target.handed_out = Some(pc));
    }

    pub fn remove(&mut self, id: MappingId) -> Option<Target> {
        let target = self.all.remove(&id)?;
        self.forget_use(id);
        if target.layout.is_global() {
            self.globals.retain(|&other| other != id);
        }
        Some(target)
    }

    /// Makes a mapping the most recent. Returns one that is no longer among those.
    pub fn note_use(&mut self, id: MappingId) -> Option<MappingId> {
        self.forget_use(id);
        self.recent.push_back(id);
        (self.recent.len() > MAX_RECENT).then(|| self.recent.pop_front())?
    }

    fn forget_use(&mut self, id: MappingId) {
        if let Some(index) = self.recent.iter().rposition(|&other| other == id) {
            self.recent.remove(index);
        }
    }
}

/// Whether an address is on the heap or in static data, where the checks learn of its end.
pub fn is_heap_or_static(address: usize) -> bool {
    heap::block_at(address).is_some() || modules::around(address).is_some()
}
