//! The last operations of a process, which are all that explains some failures.

use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::*;
use crate::model::Moment;
use serde::{Deserialize, Serialize};

const KEPT: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Directive(Construct),
    Transfer(Direction, VarId),
    Allocation(VarId),
    /// With the kernel's name.
    Launch(VarId),
}

impl Action {
    /// The work that a call to the driver is, if it is any.
    pub fn of_driver(call: &DriverCall) -> Option<Self> {
        let transfer = |direction| Some(Self::Transfer(direction, VarId::UNKNOWN));
        match *call {
            DriverCall::Alloc { var, .. } => Some(Self::Allocation(var)),
            DriverCall::Launch { name, .. } => Some(Self::Launch(name)),
            DriverCall::Copy { route: Route::Upload, .. } => transfer(Direction::Upload),
            DriverCall::Copy { route: Route::Download, .. } => transfer(Direction::Download),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub at: Moment,
    pub thread: u32,
    pub device: DeviceId,
    pub action: Action,
}

impl Operation {
    /// The operation that an event is, if it is one.
    #[inline]
    pub fn of(event: &Event, at: Moment) -> Option<Self> {
        let (device, action) = match &event.kind {
            EventKind::Directive(request) => {
                (request.device?, Action::Directive(request.construct))
            }
            EventKind::Stated(stated) => match **stated {
                Stated::Kernel { device } => (device, Action::Directive(Construct::Kernel)),
                Stated::Transfer { device, direction, var, .. } => {
                    (device, Action::Transfer(direction, var))
                }
                _ => return None,
            },
            EventKind::Driver(driver) if driver.caller != Caller::Runtime => {
                (driver.device, Action::of_driver(&driver.call)?)
            }
            _ => return None,
        };
        Some(Self { at, thread: event.thread, device, action })
    }

    fn describe(&self, dialect: Dialect, catalog: &Catalog) -> String {
        let named = |verb: &str, var| {
            catalog.name(var).map_or(verb.to_owned(), |name| format!("{verb} of `{name}`"))
        };
        let mut text = match self.action {
            Action::Directive(construct) => construct.label(dialect).to_owned(),
            Action::Transfer(Direction::Upload, var) => named("upload", var),
            Action::Transfer(Direction::Download, var) => named("download", var),
            Action::Allocation(var) => named("allocation", var),
            Action::Launch(name) => named("launch", name),
        };
        if self.at.site != SiteId::UNKNOWN {
            text += &format!(" at {}", catalog.site(self.at.site).label());
        }
        text
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recent {
    ring: [Option<Operation>; KEPT],
    count: usize,
    /// The latest kernel, however long ago.
    pub kernel: Option<Operation>,
}

impl Recent {
    #[inline]
    pub fn push(&mut self, operation: Operation) {
        self.ring[self.count % KEPT] = Some(operation);
        self.count = self.count.wrapping_add(1);
        if operation.action == Action::Directive(Construct::Kernel) {
            self.kernel = Some(operation);
        }
    }

    /// The latest first.
    pub fn iter(&self) -> impl Iterator<Item = &Operation> {
        (1..=KEPT).filter_map(|back| self.ring[self.count.wrapping_sub(back) % KEPT].as_ref())
    }

    /// A sentence that lists the operations before an event, if there were any.
    pub fn before(&self, event: u64, dialect: Dialect, catalog: &Catalog) -> Option<String> {
        let earlier = self.iter().filter(|operation| operation.at.event < event);
        let list: Vec<_> = earlier.map(|operation| operation.describe(dialect, catalog)).collect();
        (!list.is_empty()).then(|| format!("before it, the latest first: {}", list.join("; ")))
    }
}
