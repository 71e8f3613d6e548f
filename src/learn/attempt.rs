//! The student's own fix: a private copy of the program is edited, built, run and judged.

use super::runner::{LessonRunner, temporary};
use super::tutor::prose;
use super::{Act, Lesson, open};
use crate::event::Exit;
use crate::findings::{Finding, Kind};
use crate::tui::{self, App, Guide, GuidePane, Scene, Session, View};
use anyhow::{Context, Result, ensure};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::Line;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// The lines of a compiler's errors that fit beneath a small screen.
const MAX_ERROR_LINES: usize = 7;

#[derive(Default)]
pub struct Attempt(Option<Draft>);

struct Draft {
    folder: TempDir,
    path: PathBuf,
    original: Vec<u8>,
}

impl Drop for Draft {
    /// The student's work outlives the lesson.
    fn drop(&mut self) {
        if std::fs::read(&self.path).is_ok_and(|text| text != self.original) {
            self.folder.disable_cleanup(true);
            eprintln!("accscope: your version is kept in {}", self.path.display());
        }
    }
}

impl Attempt {
    /// Goes round for as long as the student edits. Returns whether to go on with the lesson.
    pub fn make(
        &mut self,
        lesson: &Lesson,
        runner: &LessonRunner,
        bug: &Act,
        screen: &tui::Options,
    ) -> Result<bool> {
        let source = lesson.bug.source.as_deref().context("This lesson has no program to edit.")?;
        runner.check_tools(source).context("Your version could not be built")?;
        let draft = self.draft(source)?;
        let bugs: Vec<_> = alarms(&open(&bug.trace)?).map(|(_, found)| found.kind).collect();
        loop {
            edit(draft)?;
            eprintln!("accscope: building and running your version");
            let run = runner.build(draft, "yours").and_then(|program| runner.record(&program));
            let session = open(run.as_deref().unwrap_or(&bug.trace))?;
            let mut verdict = match run {
                Ok(_) => Verdict::on(&session, &bugs),
                Err(error) => Verdict::failure(&error),
            };
            tui::show(session, screen, Some(&mut verdict))?;
            if verdict.pressed != Some(KeyCode::Char('e')) {
                return Ok(verdict.pressed.is_some());
            }
        }
    }

    fn draft(&mut self, source: &Path) -> Result<&Path> {
        let draft = match self.0.take() {
            Some(draft) => draft,
            None => {
                let original = std::fs::read(source)
                    .with_context(|| format!("Cannot read {}", source.display()))?;
                let folder = temporary("yours")?;
                let path = folder.path().join(source.file_name().unwrap_or_default());
                std::fs::write(&path, &original)?;
                Draft { folder, path, original }
            }
        };
        Ok(&self.0.insert(draft).path)
    }
}

/// The editor's name may come with arguments, so the shell reads it.
fn edit(path: &Path) -> Result<()> {
    let chosen = |name| std::env::var(name).ok().filter(|editor| !editor.is_empty());
    let editor = chosen("VISUAL").or_else(|| chosen("EDITOR")).unwrap_or("vi".to_owned());
    let script = format!("{editor} \"$1\"");
    let status = Command::new("/bin/sh").args(["-c", &script, "sh"]).arg(path).status()?;
    ensure!(status.success(), "`{editor}` failed ({status}). Set EDITOR to your editor.");
    Ok(())
}

fn alarms<'a>(session: &'a Session) -> impl Iterator<Item = (usize, &'a Finding)> {
    session.findings().iter().enumerate().filter(|(_, finding)| finding.is_alarm())
}

#[derive(Default)]
struct Verdict {
    fixed: bool,
    headline: String,
    details: Vec<String>,
    finding: Option<usize>,
    /// The view to open on, until it has been.
    view: Option<View>,
    /// The key that closed it, unless the student quit.
    pressed: Option<KeyCode>,
}

impl Verdict {
    fn on(session: &Session, bugs: &[Kind]) -> Self {
        let same = alarms(session).find(|(_, finding)| bugs.contains(&finding.kind));
        let alarm = same.or_else(|| alarms(session).next());
        let (succeeded, kernels) =
            (session.latest().exit == Some(Exit::Code(0)), session.latest().transfers.kernels);
        let headline = match alarm {
            Some((_, found)) if same.is_some() => {
                format!("The bug is still there: {}.", found.message)
            }
            Some((_, found)) => format!("Now there is another problem: {}.", found.message),
            None if !succeeded => "There is no finding now, but the program fails.".to_owned(),
            None if kernels == 0 => "There is no finding now, but no kernel ran.".to_owned(),
            None => "The bug is gone: no errors or warnings, and the program succeeds.".to_owned(),
        };
        Self {
            fixed: alarm.is_none() && succeeded && kernels > 0,
            headline,
            finding: alarm.map(|(index, _)| index),
            view: Some(if alarm.is_some() { View::Table } else { View::Output }),
            ..Self::default()
        }
    }

    fn failure(error: &anyhow::Error) -> Self {
        let text = format!("{error:#}");
        let mut lines = text.lines().filter(|line| !line.is_empty()).map(str::to_owned);
        let headline = lines.next().unwrap_or_default();
        Self { headline, details: lines.take(MAX_ERROR_LINES).collect(), ..Self::default() }
    }
}

impl Guide for Verdict {
    fn update(&mut self, app: &mut App) -> bool {
        let Some(view) = self.view.take() else { return false };
        app.show(view);
        self.finding.into_iter().for_each(|index| app.open_finding(index));
        true
    }

    fn key(&mut self, key: KeyEvent, app: &mut App) -> bool {
        let closes = matches!(key.code, KeyCode::Enter | KeyCode::Char('e'));
        if closes {
            self.pressed = Some(key.code);
            app.quit();
        }
        closes
    }

    fn pane(&self, scene: &Scene) -> GuidePane {
        let theme = scene.theme;
        let (mark, style) =
            if self.fixed { ("✔", theme.good.bold()) } else { ("✖", theme.error) };
        let headline = prose(&format!("{mark} {}", self.headline), theme).style(style);
        GuidePane {
            title: "Your version".to_owned(),
            lines: [headline]
                .into_iter()
                .chain(self.details.iter().cloned().map(Line::from))
                .collect(),
            hints: vec![("e", "edit again"), ("enter", "back to the lesson")],
            ..GuidePane::default()
        }
    }
}
