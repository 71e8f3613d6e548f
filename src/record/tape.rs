//! Where a run's events go: the trace, and the log if one was asked for.

#![forbid(unsafe_code)]

use super::Observer;
use crate::catalog::Definition;
use crate::event::{Event, Sink};
use crate::report::log::Logger;
use crate::trace::{Writer, Written};
use std::io::Write;
use std::time::{Duration, Instant};

pub struct Tape {
    pub trace: Writer,
    log: Option<Logger<Box<dyn Write + Send>>>,
    flushed: Instant,
}

impl Tape {
    pub fn new(trace: Writer, log: Option<Box<dyn Write + Send>>) -> Self {
        Self { trace, log: log.map(Logger::new), flushed: Instant::now() }
    }

    pub fn flush(&mut self) {
        self.flushed = Instant::now();
        self.trace.flush();
        if let Some(log) = &mut self.log {
            log.flush();
        }
    }

    /// Bounds what a follower lags by, and what a killed recorder loses.
    pub fn flush_every(&mut self, interval: Duration) {
        if self.flushed.elapsed() >= interval {
            self.flush();
        }
    }

    pub fn finish(mut self) -> Written {
        self.flush();
        self.trace.finish()
    }
}

impl Sink for Tape {
    fn define(&mut self, definition: Definition) {
        if let Some(log) = &mut self.log {
            log.define(definition.clone());
        }
        self.trace.define(definition);
    }

    #[inline]
    fn event(&mut self, event: &Event) {
        self.trace.event(event);
        if let Some(log) = &mut self.log {
            log.event(event);
        }
    }
}

impl Observer for Tape {}
