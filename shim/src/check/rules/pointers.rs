//! Pointers that a kernel follows to somewhere that a GPU cannot go.
//!
//! Holding a host address is no bug; following it is. So a dry run replaces each suspect word with an
//! address that faults. An integer that only looked like a pointer causes no fault there. On a GPU,
//! a patched kernel tells the addresses that it strayed to.
//!
//! Some pointers the runtime has spoiled itself. To update a member's data, libgomp 12 *borrows* the
//! host's pointer: it puts a device address there for a moment and uploads that too. For a section,
//! and for any Fortran member, it is the wrong address.

use super::{Rule, strays};
use crate::base::arch::FORBIDDEN_HALF;
use crate::check::reach::{Holder, Pointer};
use crate::check::{Launch, Verdict, coverage, report};
use crate::observe::device::{Place, local};
use crate::observe::{Code, Context, Patched, dry_run};
use accscope_engine::{Direction, Mapping, MappingId, Pc, Side, Transfer};
use accscope_wire::records::check::{Observation, ObservationKind};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::discriminant;
use std::ops::Range;

const POINTER: usize = size_of::<usize>();
/// How many words are looked into for one launch, since each takes a system call.
const MAX_PROBES: usize = 2048;
/// After so many, a suspect has a dry run only on its first occasion and on every power of 16.
const FREE_DRY_RUNS: usize = 16;
/// How many ended mappings are remembered, and how many moved pointers.
const MAX_ENDED: usize = 256;
const MAX_MOVED: usize = 4096;
/// How far from a pointer an access through it may be.
const MAX_DISTANCE: usize = 1 << 34;
/// Arrays are indexed upwards, so a pointer above the address counts as so many times as far.
const BACKWARDS: usize = 64;

#[derive(Default)]
pub struct Pointers {
    /// The device addresses of mappings that are gone, with the host's.
    ended: VecDeque<(Range<usize>, usize)>,
    /// The present directive's uploads of a device address from the host's copy, by mapping and offset.
    borrowed: Vec<(MappingId, usize, Move)>,
    /// By the device address of the pointer.
    moved: BTreeMap<usize, Move>,
    /// How often each kernel has had a suspect at each offset, and whether that led to the host.
    occasions: BTreeMap<(Pc, (usize, bool)), u64>,
    dry_runs: usize,
}

#[derive(Clone, Copy)]
struct Move {
    from: usize,
    to: usize,
    pc: Pc,
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    OnHost,
    /// A device address that has been freed, and stood for this host address.
    Dead(usize),
    /// The directive at this instruction has moved it within the device.
    Moved(Pc),
}

impl Rule for Pointers {
    fn before_unmapping(&mut self, mapping: &Mapping, _: &mut Context) {
        if self.ended.len() == MAX_ENDED {
            self.ended.pop_front();
        }
        let addresses = mapping.address.map(|start| start..start + mapping.host.len());
        self.ended.extend(addresses.map(|addresses| (addresses, mapping.host.start)));
    }

    fn before_copy(
        &mut self,
        transfer: &Transfer,
        direction: Direction,
        context: &mut Context,
    ) -> bool {
        if direction == Direction::Upload && transfer.bytes == POINTER {
            self.borrowed.extend(borrowing(transfer, context));
        }
        true
    }

    /// A pointer that the host still holds is the program's own doing.
    fn after_directive(&mut self, context: &mut Context) {
        for (id, offset, mut new) in std::mem::take(&mut self.borrowed) {
            let Some(mapping) = context.engine.table().get(id) else { continue };
            let granules = mapping.granules(&(offset..offset + POINTER));
            let is_restored = !context
                .snapshots
                .compare(mapping, Side::Host, granules, context.situations)
                .is_empty();
            let Some(slot) = mapping.address.filter(|_| is_restored).map(|start| start + offset)
            else {
                continue;
            };
            let earlier = self.moved.remove(&slot).filter(|old| old.to == new.from);
            new.from = earlier.map_or(new.from, |old| old.from);
            let was_attached = context.device.place(new.from) == Place::Allocated;
            if was_attached && new.from != new.to && self.moved.len() < MAX_MOVED {
                self.moved.insert(slot, new);
            }
        }
    }

    fn before_kernel(
        &mut self,
        launch: &Launch,
        code: Option<&mut Code>,
        context: &mut Context,
    ) -> Verdict {
        let Some(code) = code else { return Verdict::Run };
        let (suspects, pc) = (self.suspects(&launch.reach.pointers, context), launch.kernel.pc);
        let shape = |&(pointer, flaw): &(&Pointer, Flaw)| match pointer.holder {
            Holder::Argument(offset) | Holder::Mapping { offset, .. } => {
                (offset, flaw == Flaw::OnHost)
            }
        };
        // Padding and unset variables hold other words at each launch, so it is the place that recurs.
        let mut is_due = self.dry_runs < FREE_DRY_RUNS && !suspects.is_empty();
        for shape in suspects.iter().map(shape).collect::<BTreeSet<_>>() {
            let occasion = self.occasions.entry((pc, shape)).or_default();
            *occasion += 1;
            is_due |= *occasion == 16_u64.pow(occasion.ilog(16));
        }
        if !is_due {
            return Verdict::Run;
        }
        self.dry_runs += 1;
        let (table, targets) = (context.engine.table(), context.targets);
        let spoil = |arguments: &mut [usize]| {
            for (pointer, _) in &suspects {
                let word = match pointer.holder {
                    Holder::Argument(index) => &raw mut arguments[index],
                    Holder::Mapping { id, offset } => {
                        (targets.kernel_address(&table[id]) + offset) as *mut usize
                    }
                };
                // SAFETY: this is the copy, and the word was read from there.
                unsafe { word.write_unaligned(pointer.value | FORBIDDEN_HALF) };
            }
        };
        let fault = dry_run::first_fault(code, spoil);
        let fault = fault.inspect_err(|&why| coverage::gap(None, pc, why)).ok().flatten();
        let Some((address, origin)) = fault.filter(|(address, _)| *address >= FORBIDDEN_HALF)
        else {
            return Verdict::Run;
        };
        let address = address & !FORBIDDEN_HALF;
        match nearest(&suspects, address) {
            Some(suspect @ (_, Flaw::Moved(_))) => {
                report_followed(suspect, launch, &origin.backtrace, context);
                Verdict::Run
            }
            Some(suspect) if context.device.place(address) != Place::Allocated => {
                report_followed(suspect, launch, &origin.backtrace, context);
                Verdict::Fault
            }
            _ => Verdict::Run,
        }
    }

    fn after_kernel(&mut self, launch: &Launch, context: &mut Context) {
        let Some(Patched { reads, strays, has_faulted, .. }) = &launch.patched else { return };
        if strays.is_empty() && self.moved.is_empty() {
            return;
        }
        let (table, suspects) =
            (context.engine.table(), self.suspects(&launch.reach.pointers, context));
        let was_read = |pointer: &Pointer| match pointer.holder {
            Holder::Mapping { id, offset } => {
                let slot = table[id].address.map(|start| start + offset);
                reads.iter().any(|read| slot.is_some_and(|slot| read.contains(&slot)))
            }
            Holder::Argument(_) => false,
        };
        let is_moved = |it: &&(&Pointer, Flaw)| matches!(it.1, Flaw::Moved(_));
        if let Some(&moved) =
            suspects.iter().filter(is_moved).find(|it| *has_faulted || was_read(it.0))
        {
            return report_followed(moved, launch, &[], context);
        }
        for stray in strays {
            // Some GPUs can reach the host's memory, so only a fault shows that this one could not.
            let (address, backtrace) = (stray.addresses.start, strays::backtrace(stray));
            let flaw =
                self.flaw(address, context).filter(|&flaw| *has_faulted || flaw != Flaw::OnHost);
            let alike = suspects
                .iter()
                .copied()
                .filter(|it| flaw.is_some_and(|flaw| discriminant(&flaw) == discriminant(&it.1)));
            let own =
                Pointer { holder: Holder::Argument(0), value: address, leads_to_mapping: false };
            // Without a pointer to it, a freed address may merely lie beside a mapping.
            let unheld = flaw.filter(|&flaw| flaw == Flaw::OnHost).map(|flaw| (&own, flaw));
            if let Some(suspect) = nearest(&alike.collect::<Vec<_>>(), address).or(unheld) {
                return report_followed(suspect, launch, backtrace, context);
            }
        }
        if !strays::report_overruns(launch, strays, *has_faulted, context) && *has_faulted {
            strays::report_fault(launch, strays, context);
        }
    }
}

/// The pointer that an access at an address most likely went through.
fn nearest<'a>(suspects: &[(&'a Pointer, Flaw)], address: usize) -> Option<(&'a Pointer, Flaw)> {
    let distance = |(it, _): &(&Pointer, Flaw)| {
        address.abs_diff(it.value) * if address < it.value { BACKWARDS } else { 1 }
    };
    let nearest = suspects.iter().copied().min_by_key(distance);
    nearest.filter(|(it, _)| address.abs_diff(it.value) < MAX_DISTANCE)
}

fn report_followed(
    (pointer, flaw): (&Pointer, Flaw),
    launch: &Launch,
    backtrace: &[u64],
    context: &Context,
) {
    let (kind, other, cause) = match flaw {
        Flaw::Moved(pc) => (ObservationKind::FollowedMovedPointer, 0, pc),
        Flaw::Dead(host) => (ObservationKind::FollowedDeadPointer, host as u64, 0),
        Flaw::OnHost => (ObservationKind::FollowedHostPointer, pointer.value as u64, 0),
    };
    let place = match pointer.holder {
        Holder::Argument(_) => report::of_device(kind, launch.kernel.device),
        Holder::Mapping { id, offset } => {
            report::of_mapping(kind, &context.engine.table()[id], &(offset..offset + POINTER))
        }
    };
    report::finding(launch.kernel.pc, &Observation { other, cause, ..place }, backtrace);
}

/// The mapping, the offset and the move, if an upload is of a device address in the host's own pointer.
fn borrowing(upload: &Transfer, context: &Context) -> Option<(MappingId, usize, Move)> {
    let table = context.engine.table();
    let mapping = table.at(upload.address).filter(|mapping| upload.is_within(mapping))?;
    // SAFETY: the host side is readable until it has ended.
    let held = (!mapping.has_ended).then(|| unsafe { local::slice(&upload.hosts()) })?;
    let to =
        Some(usize::from_ne_bytes(held.try_into().ok()?)).filter(|&to| table.at(to).is_some())?;
    let from = usize::from_ne_bytes(context.device.read(upload.addresses())?.try_into().ok()?);
    Some((mapping.id, upload.host - mapping.host.start, Move { from, to, pc: upload.pc }))
}

impl Pointers {
    fn suspects<'a>(&self, pointers: &'a [Pointer], context: &Context) -> Vec<(&'a Pointer, Flaw)> {
        let table = context.engine.table();
        let is_held = |it: &&Pointer| match it.holder {
            Holder::Mapping { id, .. } => table.get(id).is_some_and(|it| it.address.is_some()),
            Holder::Argument(_) => true,
        };
        let pointers = pointers.iter().filter(is_held);
        let moved = pointers.clone().filter_map(|pointer| {
            let Holder::Mapping { id, offset } = pointer.holder else { return None };
            let moved = self.moved.get(&(table[id].address? + offset));
            Some((pointer, Flaw::Moved(moved.filter(|moved| moved.to == pointer.value)?.pc)))
        });
        let strays = pointers.filter(|it| !it.leads_to_mapping).take(MAX_PROBES);
        moved.chain(strays.filter_map(|it| Some((it, self.flaw(it.value, context)?)))).collect()
    }

    fn flaw(&self, value: usize, context: &Context) -> Option<Flaw> {
        let is_in = |&id: &MappingId| context.engine.table()[id].host.contains(&value);
        match context.device.place(value) {
            Place::Freed => {
                let (addresses, host) = self.ended.iter().rfind(|(it, _)| it.contains(&value))?;
                Some(Flaw::Dead(host + (value - addresses.start)))
            }
            Place::OutOfReach if !context.targets.globals().iter().any(is_in) => Some(Flaw::OnHost),
            _ => None,
        }
    }
}
