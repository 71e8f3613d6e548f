//! The findings as SARIF 2.1.0, which code hosts show beside the lines that they cite.

use super::{Diagnostic, Place, Report, json};
use crate::findings::Severity;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

impl Report {
    /// Files under `root` are cited relative to it, which is how a code host knows them.
    pub fn sarif(&self, root: &Path, out: impl Write) -> io::Result<()> {
        let kinds: BTreeSet<_> = self.findings.iter().map(|found| found.finding.kind).collect();
        let rules = kinds.iter().map(|kind| {
            let help = format!("`accscope explain {}` gives an example and its fix.", kind.name());
            json!({ "id": kind.name(), "help": { "text": help } })
        });
        let notices =
            self.notices.iter().map(|text| json!({ "level": "note", "message": message(text) }));
        let document = json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": { "driver": {
                    "name": "accscope",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": rules.collect::<Vec<_>>(),
                } },
                "invocations": [{
                    "executionSuccessful": true,
                    "toolExecutionNotifications": notices.collect::<Vec<_>>(),
                }],
                "results": self.findings.iter().map(|found| result(found, root)).collect::<Vec<_>>(),
            }],
        });
        json::write_pretty(out, &document)
    }
}

fn result(diagnostic: &Diagnostic, root: &Path) -> Value {
    let finding = &diagnostic.finding;
    let level = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    };
    let mut text = finding.message.clone();
    let fix = finding.fix.iter().map(|fix| format!("help: {fix}"));
    for line in finding.notes.iter().cloned().chain(fix) {
        text = text + "\n" + &line;
    }
    let related = diagnostic.related.iter().zip(&finding.related).enumerate();
    let related = related.filter_map(|(id, (place, related))| {
        let location = location(place, root)?;
        Some(json!({ "id": id, "physicalLocation": location, "message": message(&related.label) }))
    });
    let primary = location(&diagnostic.place, root).map(|at| json!({ "physicalLocation": at }));
    json!({
        "ruleId": finding.kind.name(),
        "level": level,
        "message": message(&text),
        "locations": Vec::from_iter(primary),
        "relatedLocations": related.collect::<Vec<_>>(),
        "occurrenceCount": finding.count,
        "properties": { "variable": finding.variable, "ranks": diagnostic.ranks },
    })
}

/// In a SARIF message, `[text](target)` is a link.
fn message(text: &str) -> Value {
    json!({ "text": text.replace("](", "\\](") })
}

fn location(place: &Place, root: &Path) -> Option<Value> {
    let path = Path::new(place.site.file.as_deref()?);
    let path = path.strip_prefix(root).unwrap_or(path);
    let mut uri = String::from(if path.is_absolute() { "file://" } else { "" });
    for &byte in path.as_os_str().as_encoded_bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            write!(uri, "%{byte:02X}").ok();
        }
    }
    let mut location = json!({ "artifactLocation": { "uri": uri } });
    if let Some(line) = place.site.line.filter(|&line| line > 0) {
        let last = place.site.last_line.unwrap_or(line).max(line);
        location["region"] = json!({ "startLine": line, "endLine": last });
    }
    Some(location)
}
