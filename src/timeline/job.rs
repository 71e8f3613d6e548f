//! Several traces as one job: an overview of them all, and a timeline of the one that is selected.

use super::latest::earlier_traces;
use super::{Cursor, Input, Inputs, Timeline, TraceFile};
use crate::progress::Progress;
use crate::report::{Diagnostic, Rank, Report, Suppressions};
use anyhow::Result;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The most that one poll spends on events, and then on the other traces.
const POLL_BUDGET: Duration = Duration::from_millis(8);
/// How often folders are listed and the other traces are looked at, to spare a shared file system.
const RESCAN_INTERVAL: Duration = Duration::from_secs(1);
/// Drawing up the overview may take one part in this many of the time.
const OVERVIEW_SHARE: u32 = 20;

pub struct Job {
    paths: Vec<PathBuf>,
    options: Inputs,
    members: Vec<Member>,
    /// Files in folders that could not be read, each with its reason.
    unreadable: Vec<(Input, String)>,
    selected: usize,
    timeline: Timeline,
    suppressions: Suppressions,
    overview: Report,
    overview_is_stale: bool,
    next_overview: Instant,
    next_survey: Instant,
    /// The member at which the survey that is under way goes on.
    surveyed: usize,
}

struct Member {
    input: Input,
    file: TraceFile,
    /// The file's size when `outline` was made.
    bytes: u64,
    outline: Report,
}

impl Job {
    /// The trace of the rank that failed first is selected. When following, it waits for a trace.
    pub fn open(paths: &[PathBuf], options: &Inputs) -> Result<Self> {
        let mut inputs = Input::list(paths, options)?;
        if inputs.is_empty() {
            anyhow::ensure!(!paths.is_empty(), "no input was given");
            eprintln!("accscope: waiting for the first trace to appear");
        }
        while inputs.is_empty() {
            std::thread::sleep(RESCAN_INTERVAL / 4);
            inputs = Input::list(paths, options)?;
        }
        let (mut members, mut unreadable) = (Vec::new(), Vec::new());
        let (several, mut progress) =
            (inputs.len() > 1, Progress::new("reading", Some(inputs.len() as u64)));
        for (index, input) in inputs.iter().enumerate() {
            match Member::open(input, options, several) {
                Ok(member) => members.push(member),
                Err(error)
                    if input.in_folder && (!members.is_empty() || index + 1 < inputs.len()) =>
                {
                    unreadable.push((input.clone(), format!("{error:#}")));
                }
                Err(error) => return Err(error),
            }
            if several {
                progress.set(index as u64);
            }
        }
        let overview = merge(&members, &unreadable, &Suppressions::default());
        let failed = overview.ranks.iter().find(|rank| rank.failed_first).map(|rank| rank.trace);
        let alarmed = overview.findings.first().filter(|found| found.finding.is_alarm());
        let earlier = of_earlier_jobs(&members);
        let first = (0..members.len()).find(|index| !earlier.contains(index));
        let selected = failed.or(alarmed.map(|found| found.trace)).or(first).unwrap_or(0);
        let now = Instant::now();
        let mut job = Self {
            timeline: members[selected].timeline(options, &mut progress)?,
            paths: paths.to_vec(),
            options: options.clone(),
            members,
            unreadable,
            selected,
            suppressions: Suppressions::default(),
            overview,
            overview_is_stale: false,
            next_overview: now,
            next_survey: now,
            surveyed: 0,
        };
        job.update_overview();
        Ok(job)
    }

    /// Leaves these findings out of the overview.
    pub fn suppress(&mut self, suppressions: Suppressions) {
        self.suppressions = suppressions;
        self.update_overview();
    }

    /// Takes in some of what has been added to the inputs. Returns whether anything changed.
    pub fn poll(&mut self) -> Result<bool> {
        if !self.options.follow {
            return Ok(false);
        }
        let was_closed = self.timeline.is_whole();
        let grew = self.timeline.poll(POLL_BUDGET)?;
        self.overview_is_stale |= grew | self.survey();
        let due = Instant::now() >= self.next_overview || self.timeline.is_whole() && !was_closed;
        let redraw = self.overview_is_stale && due;
        if redraw {
            self.update_overview();
        }
        Ok(grew || redraw)
    }

    /// Looks for new traces and for growth in those not selected, a few at a time.
    fn survey(&mut self) -> bool {
        let start = Instant::now();
        if start < self.next_survey {
            return false;
        }
        let mut changed = self.surveyed == 0 && self.add_new_traces();
        while let Some(member) = self.members.get_mut(self.surveyed) {
            if start.elapsed() > POLL_BUDGET {
                return changed;
            }
            if self.surveyed != self.selected {
                changed |= member.refresh(true).unwrap_or(false);
            }
            self.surveyed += 1;
        }
        (self.surveyed, self.next_survey) = (0, start + RESCAN_INTERVAL);
        changed
    }

    fn add_new_traces(&mut self) -> bool {
        let folders: Vec<_> = self.paths.iter().filter(|path| path.is_dir()).cloned().collect();
        let known = self.members.iter().map(|member| &member.input);
        let known = known.chain(self.unreadable.iter().map(|(input, _)| input));
        let known: std::collections::HashSet<_> = known.map(|input| &input.path).collect();
        let mut inputs = Input::list(&folders, &self.options).unwrap_or_default();
        inputs.retain(|input| !known.contains(&input.path));
        for input in &inputs {
            match Member::open(input, &self.options, false) {
                Ok(member) => self.members.push(member),
                Err(error) => self.unreadable.push((input.clone(), format!("{error:#}"))),
            }
        }
        !inputs.is_empty()
    }

    fn update_overview(&mut self) {
        let start = Instant::now();
        let member = &mut self.members[self.selected];
        let outline = Report::outline(self.timeline.latest(), self.timeline.catalog());
        member.describe(outline, self.timeline.condition(), self.options.follow);
        self.overview = merge(&self.members, &self.unreadable, &self.suppressions);
        self.overview_is_stale = false;
        self.next_overview = start + start.elapsed() * OVERVIEW_SHARE;
    }

    /// The whole job so far, without its tables.
    pub fn overview(&self) -> &Report {
        &self.overview
    }

    pub fn ranks(&self) -> &[Rank] {
        &self.overview.ranks
    }

    /// Merged over the ranks, the most serious first.
    pub fn findings(&self) -> &[Diagnostic] {
        &self.overview.findings
    }

    pub fn notices(&self) -> &[String] {
        &self.overview.notices
    }

    pub fn selected(&self) -> usize {
        self.selected
    }

    /// Opens the timeline of another trace, at its end.
    pub fn select(&mut self, trace: usize) -> Result<()> {
        if trace != self.selected && trace < self.members.len() {
            self.timeline = self.members[trace].timeline(&self.options, &mut Progress::hidden())?;
            self.selected = trace;
            self.update_overview();
        }
        Ok(())
    }

    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn timeline_mut(&mut self) -> &mut Timeline {
        &mut self.timeline
    }
}

impl Member {
    fn open(input: &Input, options: &Inputs, outlined: bool) -> Result<Self> {
        let file = input.trace(options)?;
        let mut member = Self { input: input.clone(), file, bytes: 0, outline: Report::default() };
        if outlined {
            member.refresh(options.follow)?;
        } else {
            member.outline = Report::outline(&Default::default(), &Default::default());
        }
        Ok(member)
    }

    /// Reads the trace afresh if its size has changed, and leaves no file open.
    fn refresh(&mut self, following: bool) -> Result<bool> {
        let bytes = self.file.path.metadata()?.len();
        if bytes == self.bytes && bytes > 0 {
            return Ok(false);
        }
        let reader = self.file.reader()?;
        let cursor = Cursor::at(&reader, reader.last(), &mut Progress::hidden());
        let outline = Report::outline(&cursor.state.analysis, reader.catalog());
        self.describe(outline, reader.condition(), following);
        self.bytes = bytes;
        Ok(true)
    }

    fn describe(
        &mut self,
        outline: Report,
        mut condition: crate::trace::Condition,
        following: bool,
    ) {
        condition.cut &= !following;
        let outline = outline.read_from(&self.file.name, condition);
        self.outline = if following { outline.still_growing() } else { outline };
    }

    fn timeline(&self, options: &Inputs, progress: &mut Progress) -> Result<Timeline> {
        let mut timeline = Timeline::new(self.file.reader()?, &self.file.path);
        if options.follow {
            timeline.poll(POLL_BUDGET)?;
        } else {
            timeline.catch_up(progress);
        }
        Ok(timeline)
    }
}

/// These stay members, since a job that is being followed may yet write over them.
fn of_earlier_jobs(members: &[Member]) -> Vec<usize> {
    earlier_traces(members.iter().map(|member| (&member.input, member.outline.run())))
}

fn merge(
    members: &[Member],
    unreadable: &[(Input, String)],
    suppressions: &Suppressions,
) -> Report {
    let mut report = Report::default();
    let earlier = of_earlier_jobs(members);
    for (index, member) in members.iter().enumerate() {
        match earlier.binary_search(&index) {
            Ok(_) => report.skip_earlier(member.input.name()),
            Err(_) => report.merge(member.outline.clone()),
        }
    }
    unreadable.iter().for_each(|(_, reason)| report.leave_out(reason.clone()));
    report.finish(suppressions)
}
