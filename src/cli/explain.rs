//! `accscope explain`

use crate::explain;
use crate::findings::Kind;
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::io::Write;
use std::process::ExitCode;

/// Say what a kind of finding means, with an example and its fix
#[derive(clap::Args)]
pub struct Args {
    /// The name in brackets, such as not-present; without one, the kinds are listed
    #[arg(hide_possible_values = true, value_parser = kinds())]
    kind: Option<Kind>,
}

fn kinds() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::ALL.iter().map(|kind| kind.name()))
        .try_map(|name| name.parse::<Kind>())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let width = Kind::ALL.iter().map(|kind| kind.name().len()).max().unwrap_or(0);
    let row = |&kind: &Kind| format!("{:width$}  {}\n", kind.name(), explain::summary(kind));
    let text = args.kind.map_or_else(|| Kind::ALL.iter().map(row).collect(), explain::text);
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
