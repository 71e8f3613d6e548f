//! `accscope doctor`.

use crate::doctor::{self, Check, Health, Program, probe};
use crate::text::printable;
use anyhow::Result;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

/// Say what this machine and a program allow, and the command that fixes what is missing
///
/// The status is 1 if something leaves nothing to trace.
#[derive(clap::Args)]
pub struct Args {
    /// A program to examine too; it is not run
    #[arg(value_hint = clap::ValueHint::ExecutablePath)]
    program: Option<OsString>,
    #[arg(long = probe::OPTION, hide = true)]
    libgomp: Option<OsString>,
    #[arg(long = accscope_wire::libgomp::SUBSTITUTE_OPTION, hide = true)]
    substitute_for: Option<OsString>,
    #[arg(long = doctor::nvidia::OPTION, hide = true)]
    nvidia: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(libgomp) = args.libgomp {
        return probe::use_libgomp(&libgomp).map(|()| ExitCode::SUCCESS);
    }
    if args.nvidia {
        return doctor::nvidia::use_runtime().map(|()| ExitCode::SUCCESS);
    }
    if let Some(program) = args.substitute_for {
        let libgomp = doctor::substitute_libgomp(&Program::find(&program)?)?.unwrap_or_default();
        std::io::stdout().write_all(libgomp.as_os_str().as_encoded_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let program = args.program.as_deref().map(Program::find).transpose()?;
    let mut parts = vec![("This machine".to_owned(), doctor::examine_machine())];
    parts.extend(program.map(|it| (it.path.display().to_string(), doctor::examine_program(&it))));
    let texts: Vec<_> = parts.iter().map(|(title, checks)| section(title, checks)).collect();
    std::io::stdout().write_all(texts.join("\n").as_bytes())?;
    let mut checks = parts.iter().flat_map(|(_, checks)| checks);
    Ok(u8::from(checks.any(|check| check.health == Health::Broken)).into())
}

fn section(title: &str, checks: &[Check]) -> String {
    let mut text = format!("{}\n", printable(title));
    for check in checks {
        let mark = match check.health {
            Health::Fine => "ok",
            Health::Limited => "note",
            Health::Broken => "FAIL",
        };
        text += &format!("  {mark:4}  {:16}  {}\n", check.subject, printable(&check.state));
        if let Some(fix) = &check.fix {
            text += &format!("{:26}fix: {fix}\n", "");
        }
    }
    text
}
