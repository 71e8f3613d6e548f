//! Where each mapping's memory lies, which decides how it can be watched.

use super::interest::Interest;
use crate::base::frames::{self, Frame};
use crate::base::{heap, modules, thread};
use accscope_engine::{Mapping, MappingId, Pc};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::{Index, IndexMut, Range};

/// After so many traps that find nothing, in one launch or between two copies, reads are let through.
pub const MAX_TRAPS: u32 = 4096;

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
    /// A scalar that is uploaded for one launch, and has been followed often enough.
    Routine,
}

impl Layout {
    /// Whether every kernel can reach it, and it starts with the value that the compiler gave it.
    pub fn is_global(self) -> bool {
        matches!(self, Self::Declared | Self::Resident)
    }
}

pub struct Target {
    pub layout: Layout,
    /// The frame that the host side lies in, if it is on the stack and has outlasted its directive.
    pub frame: Option<Frame>,
    /// The latest call that gave the program its device address. From then on, MPI or any other
    /// library may write the device side at any time.
    pub handed_out: Option<Pc>,
    /// The offsets at which it may hold device addresses.
    pub pointers: BTreeSet<usize>,
    /// The host's reads that have trapped since the last copy.
    pub traps: u32,
    /// The host's reads are let through where it is behind, until a launch is compared.
    pub is_excused: bool,
    /// Its function has been found to have returned, which has yet to be reported.
    pub has_returned: bool,
    pub interest: Interest,
}

impl Target {
    pub fn new(layout: Layout, hosts: Range<usize>) -> Self {
        let (pointers, interest) = (BTreeSet::new(), Interest::new(hosts));
        Self {
            layout,
            frame: None,
            handed_out: None,
            pointers,
            traps: 0,
            is_excused: false,
            has_returned: false,
            interest,
        }
    }

    /// Whether the host's reads are let through until the next copy.
    pub fn is_muted(&self) -> bool {
        self.traps >= MAX_TRAPS
    }

    pub fn mute(&mut self) {
        self.traps = MAX_TRAPS;
    }
}

#[derive(Default)]
pub struct Targets {
    all: FxHashMap<MappingId, Target>,
    on_stack: BTreeSet<MappingId>,
    /// Those on a stack whose frames have yet to be found, with their threads.
    unplaced: Vec<(MappingId, u32)>,
    globals: Vec<MappingId>,
}

impl Index<MappingId> for Targets {
    type Output = Target;

    fn index(&self, id: MappingId) -> &Target {
        &self.all[&id]
    }
}

impl IndexMut<MappingId> for Targets {
    fn index_mut(&mut self, id: MappingId) -> &mut Target {
        self.all.get_mut(&id).expect("every mapping has a target")
    }
}

impl Targets {
    pub fn on_stack(&self) -> impl Iterator<Item = MappingId> {
        self.on_stack.iter().copied()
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
        let is_on_stack = frames::stack().contains(&target.interest.addresses().start);
        self.unplaced.extend(is_on_stack.then(|| (id, thread::with(thread::Thread::number))));
        self.all.insert(id, target);
    }

    /// Finds the frames of this thread's new mappings. That takes unwinding, which most never need.
    pub fn find_frames(&mut self) {
        let own = thread::with(thread::Thread::number);
        for (id, _) in self.unplaced.extract_if(.., |(_, thread)| *thread == own) {
            if let Some(target) = self.all.get_mut(&id) {
                target.frame = Frame::holding(target.interest.addresses().start);
                self.on_stack.extend(target.frame.map(|_| id));
            }
        }
    }

    pub fn remove(&mut self, id: MappingId) -> Option<Target> {
        let target = self.all.remove(&id)?;
        self.on_stack.remove(&id);
        if target.layout.is_global() {
            self.globals.retain(|&other| other != id);
        }
        Some(target)
    }
}

/// Whether an address is on the heap or in static data, where the checks learn of its end.
pub fn is_heap_or_static(address: usize) -> bool {
    heap::block_at(address).is_some() || modules::around(address).is_some()
}
