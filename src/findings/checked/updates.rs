//! Updates that the compiler left out.
//!
//! GCC drops a whole `declare`d global from an OpenACC `update`, without a word. A section stays.

use super::Violation;
use crate::catalog::{SiteId, VarId};
use crate::event::{Clause, Direction, Directive};
use crate::model::Moment;
use crate::symbols::updated_whole;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// For each `update` directive: its latest event, and the variables that it passed then.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Updates(BTreeMap<SiteId, (u64, SmallVec<[VarId; 2]>)>);

impl Updates {
    pub fn note(&mut self, request: &Directive, at: Moment) {
        self.0.insert(at.site, (at.event, request.items.iter().map(|item| item.var).collect()));
    }

    /// The latest `update` since the row's last such transfer whose text names it, and whose call does not.
    pub fn dropped(&self, violation: &Violation, direction: Direction) -> Option<Moment> {
        let (row, name) = (violation.row.filter(|_| violation.is_declared())?, violation.name()?);
        let since = row.coherence.last_moved(direction).unwrap_or(row.made).event;
        let clause = if direction == Direction::Upload { Clause::CopyIn } else { Clause::CopyOut };
        let catalog = violation.catalog;
        let dropped = self.0.iter().filter(|(site, (event, passed))| {
            *event > since
                && passed.iter().all(|&var| catalog.name(var) != Some(name))
                && updated_whole(catalog, **site, clause).iter().any(|listed| listed == name)
        });
        dropped.map(|(&site, &(event, _))| Moment { event, site }).max_by_key(|at| at.event)
    }
}
