//! `accscope completions` and `accscope man`, both made from the command line's own definition.

use crate::output_file::{self, Contents};
use anyhow::{Context, Result};
use clap::CommandFactory;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

/// Print the man page
#[derive(clap::Args)]
pub struct Man {
    /// Write a page for every command into this folder instead
    #[arg(long, value_name = "FOLDER")]
    into: Option<PathBuf>,
}

pub fn completions(args: Completions) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "accscope", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn man(args: Man) -> Result<ExitCode> {
    let command = super::Cli::command();
    match args.into {
        None => clap_mangen::Man::new(command).render(&mut std::io::stdout())?,
        Some(folder) => {
            std::fs::create_dir_all(&folder)
                .with_context(|| format!("cannot write the pages into {}", folder.display()))?;
            let mut command = command.disable_help_subcommand(true);
            command.build();
            for command in command.get_subcommands().chain([&command]) {
                let page = clap_mangen::Man::new(command.clone());
                let path = folder.join(page.get_filename());
                output_file::create(&path, Contents::ManPage)
                    .and_then(|mut file| page.render(&mut file))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
