//! Guided lessons: a program with a bug, stepped through in the TUI, and then its fixed twin.
//!
//! A [`Lesson`] is a data file. Each twin is built and run in a [`LessonRunner`], or else taken from its
//! recording. The steps are then found in that run, and a tutor leads the screen through them.

#![forbid(unsafe_code)]

mod attempt;
pub mod builtin;
mod fact;
mod lesson;
mod neutral;
mod plan;
mod runner;
mod tutor;

pub use lesson::Lesson;
pub use runner::{BuildOptions, compile, has_compiler, temporary};

use crate::tui::{self, Session};
use anyhow::{Context, Result, bail};
use attempt::Attempt;
use lesson::Twin;
use plan::Stop;
use runner::LessonRunner;
use std::path::{Path, PathBuf};
use tutor::{Request, Tutor};

/// One twin's run, with the lesson's steps found in it.
struct Act {
    trace: PathBuf,
    stops: Vec<Stop>,
    /// The program, if it was built and run just now.
    program: Option<PathBuf>,
}

impl Act {
    fn live(twin: &Twin, runner: &LessonRunner) -> Result<Self> {
        let source = twin.source.as_deref().context("the lesson has no `source`")?;
        let program = runner.build(source, twin.name)?;
        Self::of(twin, runner.record(&program)?, Some(program))
    }

    fn recorded(twin: &Twin) -> Result<Self> {
        let trace = twin.trace.clone().context("the lesson has no `trace`")?;
        if !trace.exists() {
            bail!("{} is missing; `accscope learn --record` makes it", trace.display());
        }
        Self::of(twin, trace, None)
    }

    fn of(twin: &Twin, trace: PathBuf, program: Option<PathBuf>) -> Result<Self> {
        Ok(Self { stops: plan::resolve(twin, &open(&trace)?)?, trace, program })
    }
}

fn open(trace: &Path) -> Result<Session<'static>> {
    Session::replay(&[trace.to_owned()], &Default::default(), Default::default())
}

/// The runs to teach from, and why they are recordings if the user did not ask for those.
fn stage(
    lesson: &Lesson,
    runner: &LessonRunner,
    recorded: bool,
) -> Result<(Vec<Act>, Option<String>)> {
    let recordings = || lesson.twins().map(Act::recorded).collect::<Result<Vec<_>>>();
    if recorded || lesson.twins().any(|twin| twin.source.is_none()) {
        return Ok((recordings()?, None));
    }
    eprintln!("accscope: building and running the lesson's programs");
    match lesson.twins().map(|twin| Act::live(twin, runner)).collect() {
        Ok(acts) => Ok((acts, None)),
        Err(error) if lesson.twins().all(|twin| twin.has_recording()) => {
            let why = format!("{error:#}");
            let why = why.lines().next().unwrap_or_default().trim_end_matches(':');
            Ok((recordings()?, Some(format!("This is a recording, because {why}."))))
        }
        Err(error) => Err(error),
    }
}

/// Plays a lesson. Returns whether the student saw it to its end.
pub fn play(lesson: &Lesson, recorded: bool, screen: &tui::Options) -> Result<bool> {
    let runner = LessonRunner::new(lesson)?;
    let (acts, excuse) = stage(lesson, &runner, recorded).context(lesson.name.clone())?;
    let mut attempt = Attempt::default();
    let mut tutor = Tutor::new(&lesson.title, &acts);
    tutor.aside = excuse;
    loop {
        tui::show(open(&tutor.act().trace)?, screen, Some(&mut tutor))?;
        let detour = match tutor.request.take() {
            None => return Ok(false),
            Some(Request::Finish) => return Ok(true),
            Some(Request::OtherAct) => Ok(true),
            Some(Request::Edit) => attempt.make(lesson, &runner, &acts[0], screen),
            Some(Request::Values { program, line }) => {
                runner.debug(&program, line, screen).map(|()| true)
            }
        };
        match detour {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            Err(error) => tutor.aside = Some(format!("{error:#}")),
        }
    }
}

/// Runs each twin, checks the steps against the run, and writes the trace that the lesson names.
pub fn record(lesson: &Lesson) -> Result<()> {
    let runner = LessonRunner::new(lesson)?;
    for twin in lesson.twins() {
        let to = twin.trace.as_deref().with_context(|| {
            format!("{}: [{}] needs a `trace` to record into", lesson.name, twin.name)
        })?;
        let act = Act::live(twin, &runner).context(lesson.name.clone())?;
        neutral::copy(&act.trace, to, &[runner.folder(), &lesson.folder])
            .with_context(|| format!("cannot write {}", to.display()))?;
    }
    Ok(())
}
