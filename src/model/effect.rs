//! What an event did to the model, for findings and for the event log.

use super::Step;
use crate::event::{DeviceId, Direction, Item};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effect {
    pub device: DeviceId,
    /// The item, with its directive's name for it, or else the mapping's.
    pub item: Item,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Created,
    /// A count went up or down, to these values.
    Counted {
        structured: u32,
        dynamic: u32,
    },
    Removed,
    Moved(Direction),
    /// A copy clause moved nothing, because of the counts.
    Skipped(Direction),
    Attached,
    Detached,
    /// The item is not in the table, and the runtime lets that pass.
    Ignored,
    /// The item is not in the table, which the runtime should treat as fatal.
    Absent,
    /// The item overlaps a mapping that does not cover it, which should be fatal too.
    Overlaps,
}

impl Step<'_> {
    // Inlined, the effect is built in place. Copying it showed up in profiles.
    #[inline(always)]
    pub(super) fn note(&mut self, device: DeviceId, item: &Item, outcome: Outcome) {
        if let Outcome::Moved(direction) = outcome {
            self.transfers.count_transfer(self.at.site, item.var, direction, item.bytes);
        }
        self.effects.push(Effect { device, item: *item, outcome });
    }
}
