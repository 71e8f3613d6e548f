//! What the screen looks at: the traces of a job, one process of it, and perhaps the live program.

use crate::catalog::{Catalog, SiteId};
use crate::event::{Event, EventKind, ProcessId};
use crate::findings::{Finding, Kind, Severity};
use crate::model::{Model, Moment, Process};
use crate::record::live::{Held, Live, Reason, Side, State};
use crate::report::{Diagnostic, Rank, Suppressions};
use crate::timeline::{Entry, Inputs, Job};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Instant;

/// How many stretches the memory over time is divided into.
const BUCKETS: usize = 512;
/// How far a step looks for an event of the chosen process.
const LONGEST_STEP: u64 = 4096;
/// The fullest moment is looked for among this many.
const FINEST: u64 = 4096;
/// In rows.
const LARGE: usize = 50_000;

/// Equal stamps mean an equal state, so what was worked out from it still holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub trace: usize,
    pub process: ProcessId,
    pub event: u64,
}

pub struct Session<'a> {
    job: Job,
    following: bool,
    suppressions: Suppressions,
    live: Option<(&'a Live, State)>,
    process: ProcessId,
    /// Whether the user chose the process. Until then, the most interesting one is shown.
    picked: bool,
    findings: Vec<Finding>,
    memory: Vec<u64>,
    /// Whether the trace has grown since those two were worked out, and when they may be again.
    outdated: bool,
    rest_until: Instant,
    /// The latest directive of a stopped program. From there on, its memory is as the table says.
    stopped_at: Option<u64>,
    terminal_size: (u16, u16),
    nobody: Process,
}

impl<'a> Session<'a> {
    /// Opens traces, folders of traces or logs.
    pub fn replay(
        paths: &[PathBuf],
        inputs: &Inputs,
        suppressions: Suppressions,
    ) -> anyhow::Result<Self> {
        let mut job = Job::open(paths, inputs)?;
        job.suppress(suppressions.clone());
        let mut session = Self {
            job,
            following: inputs.follow,
            suppressions,
            live: None,
            process: ProcessId::default(),
            picked: false,
            findings: Vec::new(),
            memory: Vec::new(),
            outdated: true,
            rest_until: Instant::now(),
            stopped_at: None,
            terminal_size: (0, 0),
            nobody: Process::default(),
        };
        session.summarise()?;
        Ok(session)
    }

    pub fn live(live: &'a Live, suppressions: Suppressions) -> anyhow::Result<Self> {
        let inputs = Inputs { follow: true, ..Inputs::default() };
        let session = Self::replay(&[live.trace_path().to_owned()], &inputs, suppressions)?;
        Ok(Self { live: Some((live, live.state())), ..session })
    }

    /// Takes in what has happened since the last call, and returns whether anything has.
    pub fn poll(&mut self) -> anyhow::Result<bool> {
        // The state is read first, so that the trace holds every event that it cites.
        let mut changed = self.live.as_mut().is_some_and(|(live, known)| {
            let before = std::mem::replace(known, live.state());
            before != *known
        });
        changed |= self.job.poll()?;
        self.outdated |= changed;
        if self.outdated && (self.is_at_rest() || self.rest_until <= Instant::now()) {
            self.summarise()?;
            changed = true;
        }
        Ok(changed)
    }

    fn summarise(&mut self) -> anyhow::Result<()> {
        let began = Instant::now();
        if let Some((trace, process)) = self.most_interesting().filter(|_| !self.picked) {
            self.switch(trace, process)?;
        }
        self.findings = self.find();
        self.memory = self.job.timeline().memory(self.process, BUCKETS);
        self.stopped_at = self.held().map(|held| {
            let moves =
                |event: &Event| matches!(event.kind, EventKind::Directive(_) | EventKind::End);
            self.nearest(held.event + 1, false, moves).map_or(held.event, |entry| entry.number)
        });
        // This may walk the tables, so it gets a tenth of the time while they keep changing.
        self.rest_until = Instant::now() + began.elapsed() * 10;
        self.outdated = false;
        Ok(())
    }

    /// Whether the tables are too large to walk or to copy between two frames.
    pub(super) fn is_large(&self) -> bool {
        let processes =
            [self.model(), self.latest()].into_iter().flat_map(|model| model.processes.values());
        processes
            .flat_map(|process| process.devices.values())
            .any(|device| device.table.len() > LARGE)
    }

    fn is_at_rest(&self) -> bool {
        !self.is_growing() || self.held().is_some()
    }

    /// The findings of the shown trace, and those that only the whole job reveals.
    fn find(&self) -> Vec<Finding> {
        let (analysis, catalog) = (self.job.timeline().latest(), self.catalog());
        let mut list = match !self.is_large() || self.is_at_rest() {
            true => analysis.findings(catalog).list,
            false => analysis.raised().list.clone(),
        };
        list.retain(|finding| {
            !self.suppressions.cover(&Diagnostic::new(finding.clone(), catalog, &[]))
        });
        if !list.iter().any(|finding| finding.kind == Kind::RanksShareDevice) {
            let of_the_job =
                self.job.findings().iter().filter(|d| d.finding.kind == Kind::RanksShareDevice);
            list.extend(of_the_job.map(|Diagnostic { finding, .. }| {
                let now = Moment { event: self.len(), site: SiteId::UNKNOWN };
                let here = Finding::new(
                    finding.kind,
                    finding.severity,
                    self.process,
                    now,
                    finding.message.clone(),
                );
                Finding { notes: finding.notes.clone(), fix: finding.fix.clone(), ..here }
            }));
        }
        list.sort_by_key(|finding| (finding.severity, finding.event));
        list
    }

    fn most_interesting(&self) -> Option<(usize, ProcessId)> {
        let failed = self.holds().iter().filter(|held| held.reason == Reason::Fatal);
        let stopped = || self.holds().iter().min_by_key(|held| held.process != self.process);
        if let Some(held) = failed.min_by_key(|held| held.event).or_else(stopped) {
            return Some((self.job.selected(), held.process));
        }
        let interest = |rank: &&Rank| {
            let shown = (rank.trace, rank.process) == (self.job.selected(), self.process);
            (rank.failed_first, rank.errors > 0, rank.warnings > 0, shown)
        };
        self.job.ranks().iter().rev().max_by_key(interest).map(|rank| (rank.trace, rank.process))
    }

    fn switch(&mut self, trace: usize, process: ProcessId) -> anyhow::Result<()> {
        if trace != self.job.selected() {
            self.job.select(trace)?;
            self.seek(self.len());
        }
        self.process = process;
        Ok(())
    }

    /// Shows one of [`ranks`](Self::ranks) from now on.
    pub fn pick(&mut self, index: usize) -> anyhow::Result<()> {
        let Some(rank) = self.ranks().get(index) else { return Ok(()) };
        self.switch(rank.trace, rank.process)?;
        self.picked = true;
        self.summarise()
    }

    pub fn ranks(&self) -> &[Rank] {
        self.job.ranks()
    }

    /// Which of the ranks a process of the shown trace is.
    pub fn rank_of(&self, process: ProcessId) -> Option<usize> {
        self.ranks()
            .iter()
            .position(|rank| (rank.trace, rank.process) == (self.job.selected(), process))
    }

    pub fn stamp(&self) -> Stamp {
        Stamp {
            trace: self.job.selected(),
            process: self.process,
            event: self.job.timeline().position(),
        }
    }

    pub fn catalog(&self) -> &Catalog {
        self.job.timeline().catalog()
    }

    /// The state at the time cursor.
    pub fn model(&self) -> &Model {
        &self.job.timeline().analysis().model
    }

    /// The state after the latest event.
    pub fn latest(&self) -> &Model {
        &self.job.timeline().latest().model
    }

    /// The chosen process at the time cursor.
    pub fn process(&self) -> &Process {
        self.model().processes.get(&self.process).unwrap_or(&self.nobody)
    }

    pub fn latest_process(&self) -> &Process {
        self.latest().processes.get(&self.process).unwrap_or(&self.nobody)
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    pub fn memory(&self) -> &[u64] {
        &self.memory
    }

    /// What limits the trace: a cut, lost events, a fallback to the host.
    pub fn notices(&self) -> &[String] {
        self.job.notices()
    }

    pub(super) fn len(&self) -> u64 {
        self.job.timeline().len()
    }

    /// The events that can be looked at.
    pub fn event_numbers(&self) -> Range<u64> {
        self.job.timeline().first() + 1..self.len() + 1
    }

    pub(super) fn seek(&mut self, event: u64) {
        self.job.timeline_mut().seek(event);
    }

    pub fn events(&self, numbers: Range<u64>) -> Vec<Entry> {
        self.job.timeline().events(numbers)
    }

    pub fn output(&self) -> &[(u64, Vec<u8>)] {
        self.job.timeline().output()
    }

    /// Whether an event is listed, and stepped to, for the chosen process.
    pub fn concerns(&self, event: &Event) -> bool {
        match event.kind {
            // The first only completes its directive, and the second has a view of its own.
            EventKind::Placed(_) | EventKind::Output(_) => false,
            EventKind::Run(_)
            | EventKind::Finished(_)
            | EventKind::Caveat(_)
            | EventKind::Lost(_) => true,
            _ => event.process == self.process,
        }
    }

    /// The closest event of the chosen process beyond `from` that is `wanted`. Where none is near,
    /// it is the last one looked at.
    pub fn nearest(
        &self,
        from: u64,
        forward: bool,
        wanted: impl Fn(&Event) -> bool,
    ) -> Option<Entry> {
        let all = self.event_numbers();
        let mut last = None;
        for (near, far) in [(0, 8), (8, 256), (256, LONGEST_STEP)] {
            let mut entries = self.events(match forward {
                true => from + 1 + near..from + 1 + far,
                false => from.saturating_sub(far).max(all.start)..from.saturating_sub(near),
            });
            if !forward {
                entries.reverse();
            }
            let found = entries
                .iter()
                .position(|entry| self.concerns(&entry.event) && wanted(&entry.event));
            if let Some(index) = found {
                return Some(entries.swap_remove(index));
            }
            last = entries.pop();
        }
        last.filter(|entry| entry.number.abs_diff(from) == LONGEST_STEP)
    }

    /// Where in the source the chosen process is at the time cursor.
    pub fn site(&self) -> SiteId {
        let placed = |event: &Event| event.site != SiteId::UNKNOWN;
        let now = self.stamp().event;
        // Before its first directive, a program is shown on its way there.
        let ahead = || self.nearest(now, true, placed).filter(|_| !self.model().run.imported);
        let entry = self.nearest(now + 1, false, placed).or_else(ahead);
        entry.map_or(SiteId::UNKNOWN, |entry| entry.event.site)
    }

    /// The first event at which the chosen process had the most on its devices, or one close to it.
    pub fn fullest(&self) -> Option<u64> {
        let slices = (self.len() + 1).min(FINEST);
        let series = self.job.timeline().memory(self.process, slices as usize);
        let (slice, _) = series
            .iter()
            .enumerate()
            .rev()
            .max_by_key(|&(_, bytes)| bytes)
            .filter(|(_, bytes)| **bytes > 0)?;
        let event =
            (u128::from(self.len() + 1) * (slice as u128 + 1) / u128::from(slices)) as u64 - 1;
        // Device addresses arrive just after their directive.
        Some(self.nearest(event, true, |_| true).map_or(event, |next| next.number - 1))
    }

    /// The event at which a finding is best seen in the chosen process.
    pub fn moment_of(&self, finding: &Finding) -> u64 {
        let repeated_here = finding.process != self.process && finding.severity == Severity::Error;
        match self.latest_process().failed.filter(|_| repeated_here) {
            Some(failure) => failure.event,
            None if finding.kind == Kind::Leak => self.fullest().unwrap_or(0).max(finding.event),
            None => finding.event,
        }
    }

    /// The directive at which the program is stopped.
    pub fn stopped_at(&self) -> Option<u64> {
        self.held().and(self.stopped_at)
    }

    /// Whether more events may come.
    pub fn is_growing(&self) -> bool {
        self.following && !self.job.timeline().is_whole()
    }

    /// What there is to say where nothing was found.
    pub fn verdict(&self) -> String {
        let so_far = if self.is_growing() { "So far" } else { "This run has" };
        let conclusion = format!("{so_far} {}.", self.job.overview().conclusion());
        std::iter::once(&conclusion).chain(self.notices()).cloned().collect::<Vec<_>>().join("\n\n")
    }

    /// The program, until it has ended.
    pub fn program(&self) -> Option<&'a Live> {
        self.live.as_ref().filter(|(_, state)| !state.ended).map(|&(live, _)| live)
    }

    pub fn state(&self) -> Option<&State> {
        self.live.as_ref().map(|(_, state)| state)
    }

    fn holds(&self) -> &[Held] {
        self.state().map_or(&[], |state| &state.held)
    }

    /// Why the program is stopped, once the screen has caught up with it.
    pub fn held(&self) -> Option<&Held> {
        let seen = self.holds().iter().filter(|held| held.event <= self.len());
        seen.min_by_key(|held| (held.process != self.process, held.reason != Reason::Fatal))
    }

    /// Whether the program's memory is now as it was at the time cursor.
    pub fn can_read(&self) -> bool {
        self.held().is_some_and(|held| held.process == self.process)
            && self.stopped_at.is_some_and(|from| from <= self.stamp().event)
    }

    pub fn read(&self, side: Side, address: u64, len: usize) -> Option<Vec<u8>> {
        self.program()?.read(self.process, side, address, len)
    }

    /// The columns and rows of the program's terminal.
    pub fn terminal_size(&self) -> (u16, u16) {
        self.terminal_size
    }

    pub(super) fn resize_terminal(&mut self, size: (u16, u16)) {
        if std::mem::replace(&mut self.terminal_size, size) != size
            && let Some(program) = self.program()
        {
            program.resize(size.0, size.1);
        }
    }
}
