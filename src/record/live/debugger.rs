//! Watches a live run's events on their way to the sink, and decides whom to hold.

#![forbid(unsafe_code)]

use super::pty::Pty;
use super::{Breakpoint, Held, Reason, Stops};
use crate::catalog::{Catalog, Definition};
use crate::event::{Caller, CheckResult, Event, EventKind, ProcessId, Sink, Stated};
use crate::findings::Analysis;
use crate::record::recorder::of_the_run;
use crate::record::{Observer, RunSink, Verdict};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// A program that writes without end gets this many reads a turn.
const MAX_READS: usize = 64;

pub struct Debugger {
    pub sink: RunSink,
    pub pty: Arc<Pty>,
    /// Typed, and not yet taken by the terminal.
    pub input: Vec<u8>,
    pub paused: bool,
    pub detached: bool,
    pub held: Vec<Held>,
    /// Why each process is to be held when it next stops.
    due: FxHashMap<ProcessId, Held>,
    /// The threads that have been held before a directive whose own event is still to come.
    held_early: FxHashSet<(ProcessId, u32)>,
    /// Each with whether it has been met.
    breakpoints: Vec<(Breakpoint, bool)>,
    catalog: Catalog,
    /// Kept up only for breakpoints on findings.
    analysis: Option<Analysis>,
}

impl Debugger {
    pub fn new(sink: RunSink, pty: Arc<Pty>, stops: Stops) -> Self {
        let on_findings = stops.breakpoints.iter().any(|b| matches!(b, Breakpoint::Finding(_)));
        Self {
            sink,
            pty,
            input: Vec::new(),
            paused: stops.step,
            detached: false,
            held: Vec::new(),
            due: FxHashMap::default(),
            held_early: FxHashSet::default(),
            breakpoints: stops.breakpoints.into_iter().map(|unmet| (unmet, false)).collect(),
            catalog: Catalog::default(),
            analysis: on_findings.then(Analysis::default),
        }
    }

    pub fn wants_every_stop(&self) -> bool {
        !self.detached && (self.paused || !self.breakpoints.is_empty())
    }

    pub fn holds_a_failure(&self) -> bool {
        self.held.iter().any(|held| held.reason == Reason::Fatal)
    }

    /// Gives the terminal what was typed, and records what the program has written to it.
    pub fn exchange(&mut self, time: u64) {
        self.pty.write(&mut self.input);
        let output: Vec<u8> =
            std::iter::from_fn(|| self.pty.read()).take(MAX_READS).flatten().collect();
        if !output.is_empty() {
            self.event(&of_the_run(time, EventKind::Output(output)));
        }
    }

    /// The first breakpoint that an event meets.
    fn meets(&mut self, event: &Event, is_call: bool) -> Option<String> {
        let raised = self.analysis.as_mut().map_or(&[][..], |analysis| {
            let before = analysis.raised().list.len();
            analysis.apply(event, &self.catalog);
            analysis.raised().list.get(before..).unwrap_or_default()
        });
        let mut first = None;
        for (breakpoint, met) in &mut self.breakpoints {
            let found = raised.iter().find(|finding| breakpoint.is_on_finding(finding));
            if found.is_some() || (is_call && breakpoint.is_on_call(event, &self.catalog)) {
                *met = true;
                let kind = found.map(|finding| finding.kind.name().to_owned());
                first.get_or_insert(kind.unwrap_or_else(|| breakpoint.to_string()));
            }
        }
        first
    }

    /// The variables and lines that the whole run never came to, which were probably mistyped.
    pub fn missed(&self) -> Vec<String> {
        let missed = self.breakpoints.iter().filter(|(breakpoint, met)| {
            !met && !self.detached && !matches!(breakpoint, Breakpoint::Finding(_))
        });
        missed
            .map(|(breakpoint, _)| format!("no directive met the breakpoint `{breakpoint}`"))
            .collect()
    }
}

impl Sink for Debugger {
    fn define(&mut self, definition: Definition) {
        if !self.breakpoints.is_empty() {
            self.catalog.define(definition.clone());
        }
        self.sink.define(definition);
    }

    #[inline]
    fn event(&mut self, event: &Event) {
        let own = (event.process, event.thread);
        let is_early =
            matches!(&event.kind, EventKind::Stated(it) if matches!(**it, Stated::Reached { .. }));
        if is_early {
            let meets = |(it, _): &(Breakpoint, bool)| it.is_on_call(event, &self.catalog);
            let holds = self.paused || self.breakpoints.iter().any(meets);
            // It is recorded only to show where a thread is held.
            if !holds || !self.held_early.insert(own) {
                return;
            }
        }
        self.sink.event(event);
        let is_call = match &event.kind {
            _ if is_early => true,
            EventKind::Directive(_) => self.held_early.is_empty() || !self.held_early.remove(&own),
            EventKind::Driver(driver) => driver.caller != Caller::Runtime,
            EventKind::Ended(_) => {
                self.held.retain(|held| held.process != event.process);
                self.due.remove(&event.process);
                false
            }
            _ => false,
        };
        let met = if self.breakpoints.is_empty() { None } else { self.meets(event, is_call) };
        let reason = match met {
            _ if is_fatal(&event.kind) => Reason::Fatal,
            Some(what) => Reason::Breakpoint(what),
            None if is_call && self.paused => Reason::Step,
            None => return,
        };
        let (process, thread) = (event.process, event.thread);
        let held = Held { process, thread, event: self.sink.trace.events(), reason };
        let outranks = |due: &Held| due.reason == Reason::Step || held.reason == Reason::Fatal;
        if self.due.get(&process).is_none_or(outranks) {
            self.due.insert(process, held);
        }
    }
}

impl Observer for Debugger {
    fn settling(&mut self, time: u64) {
        self.exchange(time);
        // A call that did not stop has been carried out, so it is too late to step to it.
        self.due.retain(|_, due| due.reason != Reason::Step);
    }

    fn stopped(&mut self, process: ProcessId) -> Verdict {
        let Some(held) = self.due.remove(&process).filter(|_| !self.detached) else {
            return Verdict::Resume;
        };
        self.paused |= held.reason != Reason::Fatal;
        self.held.push(held);
        self.sink.flush();
        Verdict::Hold
    }
}

/// Whether the runtime has given up, or an access has faulted as it would on a GPU.
fn is_fatal(kind: &EventKind) -> bool {
    match kind {
        EventKind::Check(check) => matches!(
            check.result,
            CheckResult::FollowedPointer { .. }
                | CheckResult::HostUsedDevice { .. }
                | CheckResult::KernelFault { .. }
        ),
        _ => matches!(kind, EventKind::Fatal(_)),
    }
}
