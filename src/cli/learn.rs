//! `accscope learn`

use crate::learn::{self, Lesson, builtin};
use crate::tui::{self, Menu, MenuItem};
use anyhow::{Result, bail, ensure};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Take a guided lesson on a real program; no GPU is needed
#[derive(clap::Args)]
pub struct Args {
    /// A lesson's name, or a lesson file of your own; without one, a menu
    lesson: Option<PathBuf>,
    /// Print the lessons' names
    #[arg(long, conflicts_with_all = ["lesson", "recorded", "record"])]
    list: bool,
    /// Play the recording, as is done anyway where there is no compiler
    #[arg(long)]
    recorded: bool,
    /// Check a lesson file against its programs, and write its recordings
    #[arg(long, requires = "lesson", conflicts_with = "recorded")]
    record: bool,
    #[command(flatten)]
    screen: tui::Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.lesson.as_deref() {
        None if args.list => {
            let mut out = std::io::stdout();
            builtin::ALL.iter().try_for_each(|lesson| writeln!(out, "{}", lesson.name))?;
        }
        None => menu(&args)?,
        Some(path) if args.record => learn::record(&Lesson::load(path)?)?,
        Some(name) => {
            let lesson = find(name)?;
            need_terminal()?;
            learn::play(&lesson, args.recorded, &args.screen)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn find(name: &Path) -> Result<Lesson> {
    if let Some(lesson) = builtin::ALL.iter().find(|lesson| name.as_os_str() == lesson.name) {
        return lesson.unpack();
    }
    if !name.exists() && name.extension().is_none() {
        let names: Vec<_> = builtin::ALL.iter().map(|lesson| lesson.name).collect();
        bail!("there is no lesson `{}`\nthe lessons are {}", name.display(), names.join(", "));
    }
    Lesson::load(name)
}

fn need_terminal() -> Result<()> {
    ensure!(
        tui::is_possible(),
        "`learn` needs a terminal that can show a full screen\n\
         without one, `accscope explain` describes each kind of bug"
    );
    Ok(())
}

fn menu(args: &Args) -> Result<()> {
    need_terminal()?;
    let item = |lesson: &builtin::Builtin| {
        Ok(MenuItem { name: lesson.name, about: lesson.title()?, done: false })
    };
    let items = builtin::ALL.iter().map(item).collect::<Result<_>>()?;
    let title = "Lessons: step through a bug, predict, then fix it";
    let mut menu = Menu { title, items, selected: 0 };
    while let Some(index) = menu.choose(&args.screen)? {
        if !learn::play(&builtin::ALL[index].unpack()?, args.recorded, &args.screen)? {
            break;
        }
        menu.items[index].done = true;
        menu.selected = (index + 1) % menu.items.len();
    }
    Ok(())
}
