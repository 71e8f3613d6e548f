//! `accscope export`

use crate::support::*;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// Perfetto's own package, for its published schema.
const PACKAGES: [&str; 2] = ["perfetto==0.59.1", "protobuf==7.37.1"];

/// Installs it under target/ the first time.
fn python_with_perfetto(scratch: &Scratch) -> PathBuf {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PACKAGES.join("-"));
    let (python, ready) = (environment.join("bin/python"), environment.join("ready"));
    if !ready.exists() {
        scratch
            .command("python3")
            .args(["-m", "venv", "--clear"])
            .arg(&environment)
            .finish()
            .success();
        scratch.command(&python).args(["-m", "pip", "install"]).args(PACKAGES).finish().success();
        std::fs::write(ready, "").unwrap();
    }
    python
}

#[test]
fn perfettos_schema_accepts_the_export() {
    let program = Source::file("reports/ocean.c").build();
    let python = python_with_perfetto(&program);
    let tracks = |arguments: &[&str]| -> Value {
        program.run_with(&[], arguments);
        program
            .accscope(&["export", "--format", "perfetto", "-o", "out", TRACE])
            .finish()
            .success();
        let mut summarise = program.command(&python);
        summarise.arg(in_repository("tests/programs/export/summarise.py")).arg("out");
        serde_json::from_str(&summarise.finish().success().stdout).unwrap()
    };
    let directives = [
        "enter data ocean.c:6",
        "enter data ocean.c:8",
        "kernel ocean.c:10",
        "wait ocean.c:13",
        "exit data ocean.c:14",
    ];
    let expected = json!({
        "directives, thread 0": directives,
        "queue 1, device 0": ["not yet waited for", "kernel ocean.c:10"],
        "transfers": ["upload speed", "upload drag", "download speed"],
        "memory in use, device 0": [1600, 3200, 0],
    });
    assert_eq!(tracks(&[]), expected);
    assert_eq!(tracks(&["fail"])["findings"], json!(["not-present: `drag` is not on device 0"]));
}

#[test]
fn the_log_and_jsonl_have_a_line_for_each_event_as_the_live_log_does() {
    let program = Source::file("reports/ocean.c").build();
    let events = program.run_with(&["--log", "live"], &[]).report.count("events");
    let export =
        |format| program.accscope(&["export", "--format", format, TRACE]).finish().success().stdout;
    assert_eq!(export("log"), program.read("live"));
    assert!(
        export("log").contains(
            "ocean.c:6 enter data copyin(speed) -> speed 1.6 kB: mapped, 0+1, uploaded\n"
        )
    );

    let lines: Vec<Value> =
        export("jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().map(|line| line["event"].as_u64().unwrap()).eq(1..=events));
    let kernel = lines.iter().find(|line| line["construct"] == "kernel").unwrap();
    assert_eq!(
        [&kernel["line"], &kernel["queue"], &kernel["effects"][0]["structured"]],
        [10, 1, 1]
    );
    assert_eq!(kernel["items"][0]["clause"], "present");
}

#[test]
fn an_export_never_destroys_its_input_or_hides_a_full_disk() {
    let scratch = Scratch::new();
    scratch.record(&[], &["true"]);
    let before = std::fs::read(scratch.path(TRACE)).unwrap();
    for (output, cause) in [(TRACE, "is an input"), ("/dev/full", "No space left")] {
        let done = scratch.accscope(&["export", "-o", output, TRACE]).finish();
        assert!(done.status == 2 && done.stderr.contains(cause), "{done:?}");
    }
    assert_eq!(std::fs::read(scratch.path(TRACE)).unwrap(), before);
}
