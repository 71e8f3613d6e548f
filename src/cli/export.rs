//! `accscope export`

use super::inputs::{InputArgs, finish_output};
use crate::export::{self, Format};
use crate::output_file::{self, Contents};
use crate::report::earlier_traces_note;
use anyhow::{Context, Result, bail, ensure};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Write every event of traces or logs for another tool
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    #[arg(long, value_enum, default_value_t = Format::Log)]
    format: Format,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let ((inputs, earlier), options) = (args.inputs.list()?, args.inputs.options());
    let output = args.output.filter(|path| path.as_os_str() != "-");
    let to_terminal = output.is_none() && io::stdout().is_terminal();
    if to_terminal && args.format == Format::Perfetto {
        bail!("the perfetto format is binary: give `-o FILE`, and open that at ui.perfetto.dev");
    }
    // Every input is checked before the output is touched.
    let traces = inputs.iter().map(|input| {
        let trace = input.trace(&options)?;
        trace.reader().map(|_| trace)
    });
    let traces = traces.collect::<Result<Vec<_>>>()?;
    let out: Box<dyn Write> = match &output {
        None => Box::new(io::stdout().lock()),
        Some(path) => {
            let is_input = inputs.iter().any(|input| same_file(&input.path, path));
            ensure!(!is_input, "{} is an input, and cannot be the output too", path.display());
            let file = output_file::create(path, Contents::Export);
            Box::new(file.with_context(|| format!("cannot write {}", path.display()))?)
        }
    };
    earlier_traces_note(&earlier).inspect(|note| super::say(note));
    match export::write(&traces, args.format, &mut BufWriter::new(out), !to_terminal) {
        Ok(gaps) => gaps.iter().for_each(|gap| super::say(gap)),
        Err(error) => finish_output(Err(error.downcast()?))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some() && identity(a) == identity(b)
}
