//! Which side of a mapping holds the newer data, range by range.

use super::{Moment, Process, Step};
use crate::event::Check;
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Freshness {
    Equal,
    HostNewer,
    DeviceNewer,
    /// Nothing has written the device's copy.
    NeverWritten,
}

/// Bytes of a mapping, counted from its start, that one event left in one state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub bytes: Range<u64>,
    pub state: Freshness,
    pub since: Moment,
}

/// Ordered spans. Bytes outside them are in an unknown state, as all are without checks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coherence(Vec<Span>);

impl Coherence {
    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    pub fn at(&self, offset: u64) -> Option<&Span> {
        self.0.iter().find(|span| span.bytes.contains(&offset))
    }

    pub fn has(&self, state: Freshness) -> bool {
        self.0.iter().any(|span| span.state == state)
    }
}

pub(super) fn apply(_process: &mut Process, _check: &Check, _step: &mut Step) {}
