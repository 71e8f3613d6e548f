//! Each +1 and −1 of a mapping's counts, with its line.

use super::Moment;
use crate::catalog::Catalog;
use crate::event::{Clause, Construct};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counter {
    Structured,
    Dynamic,
}

/// What changed a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub counter: Counter,
    /// +1 rather than −1.
    pub raises: bool,
    pub construct: Construct,
    pub clause: Clause,
}

/// One change at one place. Repeats fold into it, so a time loop does not lengthen the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub change: Change,
    /// The place, and the latest event there.
    pub at: Moment,
    pub times: u64,
    /// How many of these +1s no −1 has matched yet.
    pub unmatched: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger(Vec<Entry>);

impl Ledger {
    /// In order of first occurrence.
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// Records a change, `times` over. Each −1 matches the latest open +1 of its counter, but an
    /// exit prefers an enter in its own function, so that a routine which never exits is the one left open.
    #[inline]
    pub(super) fn record(&mut self, change: Change, at: Moment, times: u32, catalog: &Catalog) {
        if !change.raises {
            (0..times).take_while(|_| self.close(change, at, catalog)).count();
        }
        let unmatched = if change.raises { times } else { 0 };
        match self.0.iter_mut().rfind(|e| e.at.site == at.site && e.change == change) {
            Some(entry) => {
                entry.at = at;
                entry.times += u64::from(times);
                entry.unmatched = entry.unmatched.saturating_add(unmatched);
            }
            None => {
                self.0.reserve_exact(1);
                self.0.push(Entry { change, at, times: times.into(), unmatched });
            }
        }
    }

    #[inline]
    fn close(&mut self, change: Change, at: Moment, catalog: &Catalog) -> bool {
        let open =
            self.0.iter_mut().filter(|e| e.unmatched > 0 && e.change.counter == change.counter);
        let function = |at: Moment| &catalog.site(at.site).function;
        let latest = match change.construct.is_region() {
            true => open.reduce(|a, b| if a.at.event > b.at.event { a } else { b }),
            false => open.max_by_key(|e| (function(e.at) == function(at), e.at.event)),
        };
        latest.map(|e| e.unmatched -= 1).is_some()
    }
}
