//! Descriptors on a device that no longer match the host's.
//!
//! libgomp sets a descriptor's pointer when it maps it, and leaves it alone for as long as it is
//! present. gfortran treats the stack slot of a dummy argument as a descriptor too, and `enter data`
//! leaves that mapped after its routine has returned. And from GCC 14, `exit data delete` takes
//! back only one of the two references that `enter data` gave a descriptor.

use super::super::Context;
use crate::event::{Clause, Construct, DeviceId, Dialect, Directive, Item, Modifiers};
use crate::model::{Mapping, Moment, Table};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Descriptors that are gone are cleared out once there are this many, and twice the table's rows.
const MIN_SWEPT: usize = 256;
const MAX_CONFUSED: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Descriptors {
    /// By device and host address.
    targets: BTreeMap<(DeviceId, u64), DescriptorTarget>,
    /// The mappings that a kernel has mixed up, by host address and first event.
    confused: BTreeSet<(u64, u64)>,
    /// Whether `exit data` has ever left one behind.
    any_left: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct DescriptorTarget {
    /// The event that mapped the descriptor.
    made: u64,
    /// Where its array began then, and the section of that which was mapped with it.
    target: u64,
    data: u64,
    /// The `exit data` that unmapped that section and left the descriptor.
    left: Option<Moment>,
}

/// A kernel's item that has found an old descriptor at its address.
pub struct Outdated<'a> {
    pub item: &'a Item,
    pub descriptor: &'a Mapping,
    /// The mapping that it leads to; `None` where the item is no descriptor at all.
    pub old: Option<&'a Mapping>,
    /// The `exit data` that should have unmapped it.
    pub left: Option<Moment>,
}

impl Descriptors {
    pub fn observe<'a>(
        &mut self,
        request: &'a Directive,
        context: &'a Context,
    ) -> Option<Vec<Outdated<'a>>> {
        let device = request.device?;
        let table = &context.process()?.devices.get(&device)?.table;
        let is_kernel = request.construct == Construct::Kernel;
        if !is_kernel {
            let made = context.model.events;
            for (item, data) in with_data(request).filter(|(item, _)| has_target(item)) {
                if table
                    .find(item.host, 0)
                    .is_some_and(|row| (row.host, row.made.event) == (item.host, made))
                {
                    self.targets.insert(
                        (device, item.host),
                        DescriptorTarget { made, target: item.other, data, left: None },
                    );
                }
            }
            self.sweep(device, table);
        }
        if request.construct == Construct::ExitData {
            self.note_left(request, device, table, context.now());
        }
        // Any other way of passing it may have set the pointer anew.
        for item in request.items.iter().filter(|item| item.is_link() && !has_target(item)) {
            if self
                .targets
                .get(&(device, item.host))
                .is_some_and(|target_of| target_of.left.is_none())
            {
                self.targets.remove(&(device, item.host));
            }
        }
        let given = with_data(request).filter(|_| is_kernel);
        let mut outdated: Vec<_> =
            given.filter_map(|given| self.judge(request, given, table)).collect();
        if self.any_left && !matches!(request.construct, Construct::ExitData | Construct::Update) {
            outdated.extend(request.items.iter().filter_map(|item| self.heir(item, device, table)));
        }
        Some(outdated)
    }

    /// Whether a mix-up explains what the checks see in a mapping.
    pub fn explains(&self, row: &Mapping) -> bool {
        self.confused.contains(&(row.host, row.made.event))
    }

    /// Whether `exit data` has left a descriptor behind.
    pub fn was_left(&self, device: DeviceId, row: &Mapping) -> bool {
        let target_of = self.targets.get(&(device, row.host));
        target_of
            .is_some_and(|target_of| target_of.made == row.made.event && target_of.left.is_some())
    }

    fn note_left(&mut self, request: &Directive, device: DeviceId, table: &Table, now: Moment) {
        for item in &request.items {
            let Some(target_of) = self.targets.get_mut(&(device, item.host)) else { continue };
            let stays = |row: &Mapping| row.made.event == target_of.made && row.dynamic > 0;
            let is_released_once =
                request.items.iter().filter(|it| it.host == item.host).count() == 1;
            if item.bytes > size_of::<u64>() as u64
                && is_released_once
                && table.find(item.host, 0).is_some_and(stays)
                && table.find(target_of.data, 0).is_none()
            {
                target_of.left.get_or_insert(now);
                self.any_left = true;
            }
        }
    }

    /// Where an item is another variable in the memory of a descriptor that was left behind.
    fn heir<'a>(&self, item: &'a Item, device: DeviceId, table: &'a Table) -> Option<Outdated<'a>> {
        let maps = [Clause::Copy, Clause::CopyIn, Clause::CopyOut, Clause::Create, Clause::Present];
        (item.bytes > 0 && maps.contains(&item.clause)).then_some(())?;
        let rows = table.find(item.host, 0).into_iter().chain(table.rows_in(item.host..item.end()));
        let mut others = rows.filter(|row| !(item.is_link() && item.host == row.host));
        let descriptor = others.find(|row| self.was_left(device, row))?;
        let left = self.targets.get(&(device, descriptor.host))?.left;
        Some(Outdated { item, descriptor, old: None, left })
    }

    fn judge<'a>(
        &mut self,
        request: &Directive,
        (item, data): (&'a Item, u64),
        table: &'a Table,
    ) -> Option<Outdated<'a>> {
        let device = request.device?;
        let (&(_, host), target_of) =
            self.targets.range((device, 0)..=(device, item.host)).next_back()?;
        let is_it =
            |row: &&Mapping| row.made.event == target_of.made && row.covers(item.host, item.bytes);
        let descriptor = table.find(host, 0).filter(is_it)?;
        if !item.is_link() {
            let is_looked_up = match item.clause {
                Clause::Copy | Clause::CopyIn | Clause::CopyOut | Clause::Present => item.bytes > 0,
                // GCC maps OpenACC's private values as it does any others.
                Clause::FirstPrivate => request.dialect == Dialect::OpenAcc,
                _ => false,
            };
            return (is_looked_up && target_of.left.is_none()).then_some(Outdated {
                item,
                descriptor,
                old: None,
                left: None,
            });
        }
        if target_of.left.is_some() {
            let is_whole = has_target(item) && item.bytes == descriptor.bytes;
            return is_whole.then_some(Outdated {
                item,
                descriptor,
                old: None,
                left: target_of.left,
            });
        }
        // A pointer to a mapping that is gone is for the checks to find, when it is followed.
        let old = table.find(target_of.data, 0).filter(|row| row.made.event <= target_of.made)?;
        let new = table.find(data, 0).filter(|_| has_target(item))?;
        if (new.host, item.other) == (old.host, target_of.target) {
            return None;
        }
        if self.confused.len() < MAX_CONFUSED {
            self.confused.extend([old, new].map(|row| (row.host, row.made.event)));
        }
        Some(Outdated { item, descriptor, old: Some(old), left: None })
    }

    fn sweep(&mut self, device: DeviceId, table: &Table) {
        if self.targets.len() > MIN_SWEPT.max(2 * table.len()) {
            self.targets.retain(|&(on, host), target_of| {
                on != device
                    || table.find(host, 0).is_some_and(|row| row.made.event == target_of.made)
            });
        }
    }
}

/// Whether a directive gives a descriptor its data.
#[inline(always)]
pub fn sets_any_target(request: &Directive) -> bool {
    request.items.iter().any(has_target)
}

/// Each item, with the address of the latest data among them.
fn with_data(request: &Directive) -> impl Iterator<Item = (&Item, u64)> {
    request.items.iter().scan(0, |data, item| {
        *data = if item.is_link() { *data } else { item.host };
        Some((item, *data))
    })
}

#[inline(always)]
fn has_target(item: &Item) -> bool {
    item.has(Modifiers::DESCRIPTOR) && item.clause == Clause::CopyIn && item.other != 0
}
