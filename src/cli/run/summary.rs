//! What `run` says at the end, and its exit status.

use crate::event::Exit;
use crate::record::batch::Outcome;

/// Prints the findings, and returns whether there is an error or a warning.
pub fn print(outcome: &Outcome) -> bool {
    let found = outcome.written.analysis.findings(&outcome.written.catalog);
    found.list.iter().for_each(|finding| eprintln!("{finding:#?}"));
    found.list.iter().any(|finding| finding.is_alarm())
}

/// The status that a shell gives for the program.
pub fn status(exit: Option<Exit>) -> u8 {
    match exit {
        Some(Exit::Code(code)) => code as u8,
        Some(Exit::Signal(signal)) => 128 + signal as u8,
        None => 0,
    }
}
