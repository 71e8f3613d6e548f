//! The result of a recorded run.

use super::Done;
use serde_json::Value;

/// The trace of the latest run in a folder.
pub const TRACE: &str = "run.acct";

/// It dereferences to the recorder's status and output.
#[derive(Debug)]
pub struct Run {
    pub done: Done,
    pub report: Report,
}

impl Run {
    /// Asserts that the program exited with 0, and drew no error or warning.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(
            self.status == 0 && self.report.alarms().is_empty(),
            "{}{}",
            self.stdout,
            self.stderr
        );
        assert_eq!(self.report["summary"]["lost_events"], 0, "{}", self.stderr);
    }
}

impl std::ops::Deref for Run {
    type Target = Done;

    fn deref(&self) -> &Done {
        &self.done
    }
}

/// The JSON report. It dereferences to its value.
#[derive(Debug)]
pub struct Report(pub Value);

impl Report {
    /// A number of the summary.
    #[track_caller]
    pub fn count(&self, field: &str) -> u64 {
        self["summary"][field].as_u64().unwrap_or_else(|| panic!("no count of {field}: {}", self.0))
    }

    pub fn findings(&self) -> &[Value] {
        self["findings"].as_array().unwrap()
    }

    /// The errors and warnings.
    pub fn alarms(&self) -> Vec<&Value> {
        self.findings().iter().filter(|finding| finding["severity"] != "note").collect()
    }

    /// The first finding of a kind.
    #[track_caller]
    pub fn finding(&self, kind: &str) -> &Value {
        let found = self.findings().iter().find(|finding| finding["kind"] == kind);
        found.unwrap_or_else(|| panic!("no {kind} among {:#}", self["findings"]))
    }

    pub fn table(&self) -> &[Value] {
        self["table"].as_array().unwrap()
    }

    /// The names in the table, in its order.
    pub fn names(&self) -> Vec<&str> {
        self.table().iter().map(|row| row["name"].as_str().unwrap_or("?")).collect()
    }
}

impl std::ops::Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// A finding's variable in lower case, without sections such as `(:,:)` and `[0:n]`.
pub fn bare_name(finding: &Value) -> String {
    let mut depth = 0;
    let outside = |&letter: &char| {
        depth += i32::from("([".contains(letter));
        let kept = depth == 0;
        depth -= i32::from(")]".contains(letter));
        kept
    };
    finding["variable"].as_str().unwrap_or("").to_lowercase().chars().filter(outside).collect()
}

/// Whether a finding has one of these kinds and one of these variables, each separated by `|`.
pub fn is_about(finding: &Value, kinds: &str, variables: &str) -> bool {
    kinds.split('|').any(|kind| finding["kind"] == kind)
        && variables.split('|').any(|name| name == bare_name(finding))
}

/// A finding's own line and its first few related ones: citing every line is no diagnosis.
pub fn cited_lines(finding: &Value) -> Vec<u64> {
    let related = finding["related"].as_array().unwrap().iter().take(6);
    [finding].into_iter().chain(related).filter_map(|place| place["line"].as_u64()).collect()
}
