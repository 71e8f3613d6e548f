//! What `run` says at the end, and its exit status.

use super::output::job_rank;
use crate::cli::say;
use crate::event::Exit;
use crate::record::{self, Outcome};
use crate::report::{Look, Report, Suppressions};
use crate::text::printable;
use std::io::Write;
use std::path::Path;

/// Prints the report, and returns whether it has an error or a warning.
pub fn print(outcome: &Outcome, path: &Path, suppressions: &Suppressions) -> bool {
    let written = &outcome.written;
    let report = Report::of(&written.analysis, &written.catalog).finish(suppressions);
    let trace = path.display();
    let whereabouts = match &written.error {
        Some(error) => format!("the trace in {trace} is cut short: {error}"),
        None => format!("step through the run with `accscope replay {trace}`"),
    };
    let mut ranks = written.analysis.model.processes.values().map(|process| process.info.rank);
    match job_rank().filter(|&rank| ranks.all(|other| other == Some(rank))) {
        None => {
            write(&report.text(Look::stderr()));
            say(&whereabouts);
        }
        // A job's log is shared by hundreds of ranks.
        Some(rank) => match report.verdict() {
            Some(verdict) => write(&format!("{verdict}  note: {}\n", printable(&whereabouts))),
            None if has_crashed(outcome.exit) => {
                say(&format!("rank {rank} on {} crashed; {whereabouts}", record::host_name()));
            }
            None if written.error.is_some() => say(&whereabouts),
            None if rank == 0 => {
                let folder = path.parent().filter(|folder| *folder != Path::new(""));
                let folder = folder.unwrap_or(Path::new(".")).display();
                say(&format!("see all ranks together with `accscope report {folder}`"));
            }
            None => {}
        },
    }
    if let Some(error) = &outcome.log_error {
        say(&format!("the log is cut short: {error}"));
    }
    report.has_alarms()
}

/// Whether the program died of its own doing, and not because the job was ended.
fn has_crashed(exit: Option<Exit>) -> bool {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    matches!(exit, Some(Exit::Signal(SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV)))
}

fn write(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// The status that a shell gives for the program.
pub fn status(exit: Option<Exit>) -> u8 {
    match exit {
        Some(Exit::Code(code)) => code as u8,
        Some(Exit::Signal(signal)) => 128 + signal as u8,
        None => 0,
    }
}
