//! Names the runtime's mappings to the checks.
//!
//! Rows are named once their directive has made its uploads: when it launches a kernel, or ends.

use super::profile;
use super::request::{self, State};
use crate::backend::cuda::blocks;
use crate::backend::{Given, Runtime};
use crate::base::arch::Call;
use crate::base::modules;
use crate::check::{self, coverage};
use crate::observe::blind_spots;
use crate::observe::targets::Layout;
use accscope_wire::records::nvidia::{Action, ON_HOST, Part, Role, SYNCHRONOUS};
use std::ops::Range;

static RUNTIME: Runtime = Runtime {
    launching: || {
        request::with(|state| {
            state.is_computing().then_some(())?;
            state.unnamed.name();
            let (device, addresses) = (state.open.head.device.into(), state.unnamed.given.clone());
            Some(Given { pc: state.regions.last()?.place, device, addresses })
        })?
    },
    launched: || {},
    allocated: || {},
    is_async: || request::with(|state| state.open.head.queue != SYNCHRONOUS) == Some(true),
    transfer: |_, _, make| make(),
};

/// What the checks have yet to hear of a thread's directive.
pub struct Unnamed {
    added: Vec<Row>,
    /// Device addresses.
    freed: Vec<usize>,
    /// The host addresses of the kernel's items.
    given: Vec<usize>,
}

struct Row {
    device: u16,
    layout: Layout,
    hosts: Range<usize>,
    address: usize,
    place: u64,
}

impl Unnamed {
    pub const NOTHING: Self = Self { added: Vec::new(), freed: Vec::new(), given: Vec::new() };

    fn name(&mut self) {
        self.freed.drain(..).for_each(check::unmapped);
        for Row { device, layout, hosts, address, place } in self.added.drain(..) {
            if layout == Layout::Resident {
                blocks::note_global(address..address + hosts.len());
            }
            check::mapped(device.into(), layout, hosts, address, place);
        }
    }
}

/// Runs one of the calls that make up a directive.
#[cold]
pub fn around(call: &Call, work: impl FnOnce() -> usize) -> usize {
    let is_over = |state: &mut State| {
        let is_over = state.open.place == 0 && !state.is_computing();
        is_over.then(|| state.unnamed.name()).is_some()
    };
    RUNTIME.part_of_directive(call, work, || request::with(is_over) != Some(false))
}

impl State {
    fn is_computing(&self) -> bool {
        self.regions.last().is_some_and(|it| it.is_computing) && self.open.head.device != ON_HOST
    }

    /// Takes in something that the runtime has done for the open request.
    #[cold]
    pub fn note_for_checks(&mut self, device: u16, role: Role, part: &Part) {
        let has = |role: Role, host| {
            let mut parts = self.open.parts.iter();
            parts.any(|it| it.role == role as u32 && it.host == host)
        };
        let address = part.other as usize;
        // Other rows may stand for memory that holds data already. Only the profile tells of their ends.
        let is_fresh =
            matches!(self.open.action, Action::Data | Action::Kernel | Action::EnterData)
                && !self.open.parts.iter().any(|it| it.role == Role::Associate as u32)
                && profile::is_on();
        match role {
            Role::Added if is_fresh && address != 0 => self.unnamed.added.push(Row {
                layout: if has(Role::Descriptor, part.host) {
                    Layout::Descriptor
                } else {
                    Layout::Packed
                },
                hosts: part.host as usize..(part.host + part.bytes) as usize,
                place: self.open.place,
                device,
                address,
            }),
            Role::Added if address != part.host as usize => {
                let hosts = part.host as usize..(part.host + part.bytes) as usize;
                coverage::mapping_unwatched(
                    hosts,
                    self.open.place,
                    blind_spots::NOT_MAPPED_BY_CLAUSE,
                );
            }
            Role::Freed => {
                self.unnamed.added.retain(|row| row.address != address);
                self.unnamed.freed.push(address);
            }
            _ => {}
        }
    }

    /// Takes in a variable of a static `declare`, whose module is being loaded.
    #[cold]
    pub fn note_global(&mut self, device: u16, part: &Part) {
        let (hosts, address) =
            (part.host as usize..(part.host + part.bytes) as usize, part.other as usize);
        if address != 0 && !modules::is_read_only(hosts.start) {
            self.unnamed.added.push(Row {
                device,
                layout: Layout::Resident,
                hosts,
                address,
                place: 0,
            });
        }
    }

    /// Keeps the items of the open compute construct until its launches.
    #[cold]
    pub fn keep_items_for_checks(&mut self) {
        let items = self.open.parts.iter().filter(|part| part.role == Role::Item as u32);
        self.unnamed.given.clear();
        self.unnamed.given.extend(items.map(|part| part.host as usize));
    }
}
