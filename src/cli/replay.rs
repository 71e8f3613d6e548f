//! `accscope replay`

use super::inputs::InputArgs;
use crate::report::Filter;
use crate::timeline::Inputs;
use crate::tui::{self, Session};
use anyhow::{Result, ensure};
use std::process::ExitCode;

/// Step through traces or logs in the TUI
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    /// Keep reading inputs that are still growing, as those of a running job are
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    screen: tui::Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        tui::is_possible(),
        "`replay` needs a terminal that can show a full screen\n\
         without one, `accscope report` prints the findings and the table"
    );
    let inputs = Inputs { follow: args.follow, ..args.inputs.options() };
    let session = Session::replay(&args.inputs.paths, &inputs, args.filter.load()?)?;
    tui::show(session, &args.screen, None)?;
    Ok(ExitCode::SUCCESS)
}
