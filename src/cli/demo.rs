//! `accscope demo`

use super::{run, say};
use crate::learn::{self, BuildOptions};
use anyhow::{Context, Result};
use clap::{Args as _, FromArgMatches};
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

/// The first that there is a compiler for is used.
const SOURCES: [(&str, &str); 2] = [
    ("ocean.f90", include_str!("../../demos/ocean/ocean.f90")),
    ("ocean.c", include_str!("../../demos/ocean/ocean.c")),
];

/// Build a small program that has a mapping bug, and run it; needs gfortran or gcc, and no GPU
#[derive(clap::Args)]
pub struct Args {
    /// Options of `run`, such as --step or --batch
    #[arg(value_name = "RUN_OPTION", allow_hyphen_values = true)]
    options: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let build_options = BuildOptions::default();
    let (name, text) = SOURCES
        .into_iter()
        .find(|(name, _)| learn::has_compiler(Path::new(name), &build_options))
        .context(
            "the demo needs gfortran or gcc, and neither is installed\n\
             `accscope learn` plays recorded lessons without a compiler",
        )?;
    let mut folder = learn::temporary("demo")?;
    let (source, program) = (folder.path().join(name), folder.path().join("ocean"));
    std::fs::write(&source, text)?;
    learn::compile(&source, &program, &build_options)?;

    let mut words: Vec<OsString> = ["--device", "virtual", "-o"].map(Into::into).to_vec();
    words.push(program.with_extension("acct").into());
    words.extend(args.options.into_iter().chain(["--".into(), program.into()]));
    let command = run::Args::augment_args(clap::Command::new("accscope run"));
    let matches =
        command.no_binary_name(true).args_override_self(true).try_get_matches_from(words)?;
    run::run(run::Args::from_arg_matches(&matches)?)?;

    // The report points at these files.
    folder.disable_cleanup(true);
    say(&format!("the demo fails on purpose; its source is {}", source.display()));
    say("next, try `accscope learn`, or `accscope run -- PROGRAM` on a program of your own");
    Ok(ExitCode::SUCCESS)
}
