//! Updates that the compiler left out.
//!
//! GCC drops a whole `declare`d global from an OpenACC `update`, without a word. A section stays.

use super::Sighting;
use crate::catalog::{SiteId, VarId};
use crate::event::{Clause, Directive};
use crate::model::{Direction, Moment};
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

    /// The latest directive since the row last moved that way whose text asks for it in vain.
    pub fn dropped(&self, sighting: &Sighting, direction: Direction) -> Option<Moment> {
        let (row, name) = (sighting.row.filter(|_| sighting.is_declared())?, sighting.name()?);
        let since = row.coherence.last_moved(direction).unwrap_or(row.made).event;
        let clause = if direction == Direction::Upload { Clause::CopyIn } else { Clause::CopyOut };
        let catalog = sighting.catalog;
        let in_vain = self.0.iter().filter(|(site, (event, passed))| {
            *event > since
                && passed.iter().all(|&var| catalog.name(var) != Some(name))
                && updated_whole(catalog, **site, clause).iter().any(|listed| listed == name)
        });
        in_vain.map(|(&site, &(event, _))| Moment { event, site }).max_by_key(|at| at.event)
    }
}
