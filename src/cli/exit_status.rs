//! `--error-exitcode`, as `run` and `report` share it.

use super::say;
use crate::report::Report;

/// `error_exitcode`, if the report earns it. A reason that is not a finding is given on stderr.
pub fn on_error(error_exitcode: Option<u8>, report: &Report, shortfalls: &[String]) -> Option<u8> {
    let status = error_exitcode?;
    if report.has_alarms() {
        return Some(status);
    }
    (!shortfalls.is_empty()).then(|| {
        say(&format!("exit status {status}, because {}", shortfalls.join(", and ")));
        status
    })
}
