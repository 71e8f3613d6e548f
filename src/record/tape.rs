//! Where a run's events go: the analysis, and the log if one was asked for.

use super::Observer;
use crate::catalog::Definition;
use crate::event::{Event, Sink};
use crate::findings::Analyser;
use std::io::Write;

pub struct Tape(pub Analyser, pub Option<Box<dyn Write + Send>>);

impl Sink for Tape {
    fn define(&mut self, definition: Definition) {
        if let Some(log) = &mut self.1 {
            let _ = writeln!(log, "{definition:x?}");
        }
        self.0.define(definition);
    }

    fn event(&mut self, event: &Event) {
        if let Some(log) = &mut self.1 {
            let _ = writeln!(log, "{event:x?}");
        }
        self.0.event(event);
    }
}

impl Observer for Tape {}
