//! `accscope run`.

mod device;
mod output;
mod summary;

use super::say;
use crate::doctor::Program;
use crate::record::{self, Tape};
use crate::{report, trace};
use anyhow::{Context, Result};
use clap::ValueHint;
use output::Output;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Run a program and record it: in the TUI on a terminal, otherwise as with --batch
#[derive(clap::Args)]
#[command(override_usage = "accscope run [OPTIONS] -- PROGRAM [ARGS]...")]
pub struct Args {
    /// Leave the program its stdin, stdout and stderr, and print the report on stderr at the end
    #[arg(long)]
    batch: bool,
    /// The trace; %r, %h and %p expand to rank, host and pid [default: PROGRAM.acct]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write one line for each event to FILE, or with - to stderr
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Keep the whole table and its ledger, but only about SIZE of the latest events
    #[arg(long, value_name = "SIZE", value_parser = device::size)]
    keep: Option<u64>,
    /// Exit with N on any error or warning, in place of the program's status
    #[arg(long, value_name = "N")]
    error_exitcode: Option<u8>,
    #[command(flatten)]
    filter: report::Filter,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    device: device::Args,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = args.device.config()?;
    let suppressions = args.filter.load()?;
    let program = match Program::find(&args.command[0]) {
        Ok(program) => program,
        Err(unrunnable) => {
            say(&unrunnable.to_string());
            return Ok(unrunnable.status().into());
        }
    };
    let options =
        record::Options { command: args.command.clone(), config, if_untraced: obstacle(&program) };
    let (path, tape) = open_tape(&args, &program.path)?;
    let warn = |error: &str| {
        say(&format!("cannot write {}: {error}; the program runs on", path.display()));
    };
    let outcome = record::batch::run(&options, tape, warn)?;
    let alarmed = summary::print(&outcome, &path, &suppressions);
    Ok(args.error_exitcode.filter(|_| alarmed).unwrap_or(summary::status(outcome.exit)).into())
}

fn obstacle(program: &Program) -> Option<String> {
    let (problem, fix) = program.obstacle()?;
    Some(format!("`{}` {problem}; {fix}", program.path.display()))
}

fn open_tape(args: &Args, program: &Path) -> Result<(PathBuf, Tape)> {
    let log = match args.log.as_deref() {
        None => None,
        Some(path) if path == Path::new("-") => {
            Some(Box::new(std::io::stderr()) as Box<dyn Write + Send>)
        }
        Some(pattern) => Some(Box::new(Output::named(pattern, &[program])?.file) as _),
    };
    let Output { path, file } = Output::trace(args.output.as_deref(), program)?;
    let keep = args.keep.map(|bytes| trace::Keep { bytes, path: path.clone() });
    let writer = trace::Writer::new(file, trace::Options { keep })
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok((path, Tape::new(writer, log)))
}
