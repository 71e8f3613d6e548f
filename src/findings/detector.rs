//! What a detector is, and what it is shown.

use super::{Finding, Findings, Kind, Severity};
use crate::catalog::Catalog;
use crate::event::Event;
use crate::model::{Effect, Model, Moment, Process};

/// One event, just after the model has applied it.
pub struct Context<'a> {
    pub event: &'a Event,
    pub effects: &'a [Effect],
    pub model: &'a Model,
    pub catalog: &'a Catalog,
}

impl Context<'_> {
    pub fn now(&self) -> Moment {
        Moment { event: self.model.events, site: self.event.site }
    }

    pub fn process(&self) -> Option<&Process> {
        self.model.processes.get(&self.event.process)
    }

    /// A finding at this event, for the caller to fill in.
    pub fn finding(&self, kind: Kind, severity: Severity, message: String) -> Finding {
        Finding::new(kind, severity, self.event.process, self.now(), message)
    }
}

/// Watches the model. `observe` runs for every event, so it is inlined, and its usual path is a quick `match`.
pub trait Detector {
    fn observe(&mut self, _context: &Context, _found: &mut Findings) {}

    /// Adds what follows from the state so far, rather than from one event.
    fn conclude(&self, _model: &Model, _catalog: &Catalog, _found: &mut Findings) {}
}
