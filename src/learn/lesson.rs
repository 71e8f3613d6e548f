//! The lesson file, and what is wrong with one that cannot be played.

use super::BuildOptions;
use super::fact::Fact;
use crate::findings::Kind;
use crate::tui::View;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::path::{Path, PathBuf};

const MAX_MEBIBYTES: u64 = 1;
const MAX_RANKS: u32 = 16;
/// The keys that answer a question.
pub const LETTERS: [char; 4] = ['a', 'b', 'c', 'd'];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lesson {
    pub title: String,
    #[serde(default)]
    pub(super) run: BuildOptions,
    pub(super) bug: Twin,
    pub(super) fixed: Option<Twin>,
    /// What errors call it.
    #[serde(skip)]
    pub(super) name: String,
    /// Where its files are.
    #[serde(skip)]
    pub(super) folder: PathBuf,
    /// Keeps that folder, for a lesson that was unpacked from the executable.
    #[serde(skip)]
    pub(super) _unpacked: Option<tempfile::TempDir>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Twin {
    pub source: Option<PathBuf>,
    pub trace: Option<PathBuf>,
    #[serde(rename = "step")]
    pub steps: Vec<Step>,
    /// Its table's name in the file.
    #[serde(skip)]
    pub name: &'static str,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub at: Option<Place>,
    pub end_of: Option<Place>,
    pub finding: Option<Kind>,
    #[serde(default)]
    pub at_exit: bool,
    pub view: Option<View>,
    /// The narration. After a question, it is the explanation.
    pub say: String,
    pub ask: Option<String>,
    #[serde(default)]
    pub choices: Vec<String>,
    pub answer: Option<String>,
    pub fact: Option<Fact>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a line's number, or some of its text")]
pub enum Place {
    Line(u32),
    Text(String),
}

impl Lesson {
    pub fn load(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let text = crate::text_file::read(path, MAX_MEBIBYTES)
            .with_context(|| format!("cannot read {name}"))?;
        let folder = std::path::absolute(path)?.with_file_name("").canonicalize()?;
        Self::parse(&text, &name, &folder)
    }

    pub(super) fn parse(text: &str, name: &str, folder: &Path) -> Result<Self> {
        let mut lesson: Self =
            toml::from_str(text).with_context(|| format!("{name} is not a lesson"))?;
        (lesson.name, lesson.folder) = (name.to_owned(), folder.to_owned());
        ensure!(
            lesson.run.ranks.is_none_or(|ranks| (1..=MAX_RANKS).contains(&ranks)),
            "{name}: `ranks` is from 1 to {MAX_RANKS}"
        );
        let twins = std::iter::once(&mut lesson.bug).chain(&mut lesson.fixed);
        for (twin, table) in twins.zip(["bug", "fixed"]) {
            twin.name = table;
            for path in twin.source.iter_mut().chain(&mut twin.trace) {
                *path = folder.join(&path);
            }
            twin.check().with_context(|| name.to_owned())?;
        }
        Ok(lesson)
    }

    pub(super) fn twins(&self) -> impl Iterator<Item = &Twin> {
        std::iter::once(&self.bug).chain(&self.fixed)
    }
}

impl Twin {
    pub fn has_recording(&self) -> bool {
        self.trace.as_deref().is_some_and(Path::exists)
    }

    /// How errors refer to a step.
    pub fn cite(&self, index: usize) -> String {
        format!("step {} of [{}]", index + 1, self.name)
    }

    fn check(&self) -> Result<()> {
        let name = self.name;
        ensure!(
            self.source.is_some() || self.trace.is_some(),
            "[{name}] needs `source` or `trace`"
        );
        ensure!(self.source != self.trace, "[{name}] has one file as `source` and as `trace`");
        ensure!(!self.steps.is_empty(), "[{name}] has no steps");
        let mut steps = self.steps.iter().enumerate();
        steps.try_for_each(|(index, step)| step.check().with_context(|| self.cite(index)))
    }
}

impl Step {
    fn check(&self) -> Result<()> {
        let ties = [self.at.is_some(), self.end_of.is_some(), self.finding.is_some(), self.at_exit];
        ensure!(
            ties.into_iter().filter(|&given| given).count() <= 1,
            "give only one of `at`, `end_of`, `finding` and `at_exit`"
        );
        let answerable = self.answer.is_some() || self.fact.is_some();
        if self.ask.is_none() {
            ensure!(!answerable && self.choices.is_empty(), "it has answers, but no `ask`");
            return Ok(());
        }
        ensure!(answerable, "a question needs an `answer` or a `fact`");
        ensure!((2..=LETTERS.len()).contains(&self.choices.len()), "give from 2 to 4 `choices`");
        match &self.answer {
            Some(answer) if self.choice(answer).is_none() => {
                bail!("the answer `{answer}` is not among the `choices`")
            }
            _ => Ok(()),
        }
    }

    /// The choice that says `answer`, perhaps with a reason after a comma.
    pub fn choice(&self, answer: &str) -> Option<usize> {
        let says = |choice: &String| choice == answer || choice.split(',').next() == Some(answer);
        self.choices.iter().position(says)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Text(text) => write!(f, "a line with `{text}`"),
        }
    }
}
