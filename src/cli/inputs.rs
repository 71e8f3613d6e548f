//! What the commands that read traces and logs share.

use crate::timeline::{Input, Inputs, latest_jobs};
use anyhow::{Context, Result};
use std::io;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct InputArgs {
    /// Traces, folders of traces, or runtime logs; `-` is stdin
    #[arg(value_name = "INPUT", required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub sources: SourceArgs,
}

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Look here for the source files that a log names (may be repeated)
    #[arg(long, value_name = "DIR", value_parser = folder)]
    source_dir: Vec<PathBuf>,
}

impl InputArgs {
    pub fn options(&self) -> Inputs {
        self.sources.options()
    }

    /// The inputs, and the names of the traces that earlier jobs left in their folders.
    pub fn list(&self) -> Result<(Vec<Input>, Vec<String>)> {
        Input::list(&self.paths, &self.options()).map(latest_jobs)
    }
}

impl SourceArgs {
    pub fn options(&self) -> Inputs {
        Inputs { source_dirs: self.source_dir.clone(), follow: false }
    }
}

fn folder(path: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(path)).filter(|path| path.is_dir()).ok_or("it is not a folder")
}

/// A reader that has seen enough, such as `head`, must not change the command's status.
pub fn finish_output(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}
