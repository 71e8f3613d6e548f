//! The last operations of a process, which are all that explains some failures.

use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::{Construct, DeviceId, Dialect, Event, EventKind, Stated};
use crate::model::{Direction, Moment};
use serde::{Deserialize, Serialize};

const KEPT: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Directive(Construct),
    Transfer(Direction, VarId),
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
            _ => return None,
        };
        Some(Self { at, thread: event.thread, device, action })
    }

    fn describe(&self, dialect: Dialect, catalog: &Catalog) -> String {
        let mut text = match self.action {
            Action::Directive(construct) => construct.label(dialect).to_owned(),
            Action::Transfer(direction, var) => {
                let verb = if direction == Direction::Upload { "upload" } else { "download" };
                catalog.name(var).map_or(verb.to_owned(), |name| format!("{verb} of `{name}`"))
            }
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
