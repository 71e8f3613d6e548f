//! Where a run's events go: the trace, and the log if one was asked for.

#![forbid(unsafe_code)]

use super::{Observer, Outcome, Verdict};
use crate::catalog::Definition;
use crate::event::{Event, Exit, ProcessId, Sink};
use crate::report::log::Logger;
use crate::trace::{Ticket, Writer};
use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

pub type Log = Box<dyn Write + Send>;

pub struct RunSink {
    pub trace: Writer,
    log: Option<Logger<Log>>,
    log_error: Option<io::Error>,
    /// When it was last flushed, and with how many events.
    flushed: (Instant, u64),
}

impl RunSink {
    pub fn new(trace: Writer, log: Option<Log>) -> Self {
        Self { trace, log: log.map(Logger::new), log_error: None, flushed: (Instant::now(), 0) }
    }

    pub fn flush(&mut self) {
        self.flush_log();
        self.flushed = (Instant::now(), self.trace.events());
        self.trace.flush();
    }

    /// A log that fails is given up. A reader that has seen enough, such as `head`, is no failure.
    fn flush_log(&mut self) {
        if let Some(Err(error)) = self.log.as_mut().map(Logger::flush) {
            self.log = None;
            self.log_error = Some(error).filter(|error| error.kind() != ErrorKind::BrokenPipe);
        }
    }

    /// Bounds what a follower lags by, and what a killed recorder loses.
    pub fn flush_every(&mut self, interval: Duration) {
        if self.flushed.0.elapsed() >= interval {
            self.flush();
        }
    }

    pub fn flushed_events(&self) -> u64 {
        self.flushed.1
    }

    pub fn finish(mut self, exit: Option<Exit>) -> Outcome {
        self.flush();
        Outcome { exit, written: self.trace.finish(), log_error: self.log_error }
    }
}

impl Sink for RunSink {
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

impl Observer for RunSink {
    fn may_hold(&self) -> bool {
        false
    }

    #[inline]
    fn event_again(&mut self, event: &Event, ticket: &mut Ticket) {
        self.trace.event_again(event, ticket);
        if let Some(log) = &mut self.log {
            log.event(event);
        }
    }

    /// Keeps the log in step with the program's own output, where that is free.
    fn stopped(&mut self, _: ProcessId) -> Verdict {
        self.flush_log();
        Verdict::Resume
    }
}
