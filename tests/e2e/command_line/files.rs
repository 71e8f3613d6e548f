//! What accscope will overwrite, and how it reads the files that people edit.

use crate::support::*;
use std::time::{Duration, SystemTime};

const FAILS: &str = "static int field[4];
int main(void) {
#pragma acc update device(field)
}
";

const LESSON: &str = "# Fran\u{e7}ois
title = 'An update'
[bug]
source = 'fails.c'
trace = 'out'
[[bug.step]]
finding = 'not-present'
say = 'It is not mapped.'
";

/// A folder with a trace, and a lesson that records into `out`.
fn recorded() -> Program {
    let program = Source::text("fails.c", FAILS).build();
    program.run();
    program.write("lesson.toml", LESSON);
    program
}

/// Each command that writes an export or a log to `out`.
const EXPORTS: [&[&str]; 7] = [
    &["run", "--log", "out", "echo", "ran"],
    &["export", "-o", "out", TRACE],
    &["export", "-o", "out", TRACE, "other.acct"],
    &["export", "-o", "out", "--format", "jsonl", TRACE],
    &["export", "-o", "out", "--format", "jsonl", TRACE, "other.acct"],
    &["export", "-o", "out", "--format", "perfetto", TRACE],
    &["run", "--log", "./out", "--keep", "1M", "echo", "ran"],
];

/// Each command that writes a trace to `out`.
const TRACES: [&[&str]; 4] = [
    &["run", "-o", "out", "echo", "ran"],
    &["run", "-o", "out", "--keep", "1M", "echo", "ran"],
    &["demo", "--batch", "-o", "out"],
    &["learn", "--record", "lesson.toml"],
];

fn finish(scratch: &Scratch, command: &[&str]) -> Done {
    scratch.accscope(command).env("TMPDIR", scratch.path("")).finish()
}

#[track_caller]
fn assert_kept(scratch: &Scratch, command: &[&str], file: &str, cause: &str) {
    let before = std::fs::read(scratch.path(file)).unwrap();
    let done = finish(scratch, command);
    assert_eq!((done.status, &*done.stdout), (2, ""), "{command:?}");
    assert!(done.stderr.contains(cause), "{}", done.stderr);
    assert!(std::fs::read(scratch.path(file)).unwrap() == before, "{command:?}");
}

#[test]
fn no_command_overwrites_a_file_that_accscope_did_not_write() {
    let program = recorded();
    std::fs::copy(program.path(TRACE), program.path("other.acct")).unwrap();
    std::os::unix::fs::symlink("precious", program.path("out")).unwrap();
    for text in [FAILS, "\n", "1 0.500000 3 4\n", "{\"event\":1}\n"] {
        program.write("precious", text);
        for command in EXPORTS.iter().chain(&TRACES) {
            assert_kept(&program, command, "precious", "did not write it");
        }
    }
    assert_kept(&program, &["run", "-o", "program", "env", PROGRAM], PROGRAM, "did not write it");
    program.write("accscope-run.1", "my notes");
    assert_kept(&program, &["man", "--into", "."], "accscope-run.1", "did not write it");
}

#[test]
fn every_command_replaces_an_empty_file_and_its_own_output() {
    let program = recorded();
    std::fs::copy(program.path(TRACE), program.path("other.acct")).unwrap();
    for command in EXPORTS.iter().chain(&TRACES) {
        program.write("out", "");
        finish(&program, command).success();
        finish(&program, command).success();
        assert!(program.path("out").metadata().unwrap().len() > 0, "{command:?}");
    }
    for _ in 0..2 {
        finish(&program, &["man", "--into", "."]).success();
    }
    finish(&program, &["export", "-o", "/dev/null", TRACE]).success();
    let piped = "\"$0\" export -o /dev/stdout run.acct | cat";
    let done = program.command("sh").args(["-c", piped, ACCSCOPE]).finish();
    assert!(done.stdout.contains("fails.c:3 update"), "{}", done.stderr);
}

#[test]
fn a_trace_is_lost_neither_to_an_export_nor_to_a_run_that_is_refused() {
    let program = recorded();
    for name in ["out", "other.acct"] {
        std::fs::copy(program.path(TRACE), program.path(name)).unwrap();
    }
    for command in EXPORTS {
        assert_kept(&program, command, "out", "it is a trace");
    }
    assert_kept(&program, &["run", "-o", TRACE, "--log", "fails.c", "true"], TRACE, "fails.c");
    assert_kept(&program, &["run", "-o", TRACE, "--log", "./run.acct", "true"], TRACE, "one file");
}

#[test]
fn suppressions_and_lessons_are_read_in_the_encodings_that_editors_save() {
    let program = recorded();
    let latin1 = |text: &str| text.chars().map(|letter| letter as u8).collect::<Vec<_>>();
    let utf16 = |text: &str| {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    let marked = |text: &str| format!("\u{feff}{text}").into_bytes();
    for encode in [latin1, utf16, marked] {
        program.write("known", encode("# Fran\u{e7}ois\nnot-present field # d\u{e9}j\u{e0} vu\n"));
        assert_eq!(program.report(&["--suppressions", "known", TRACE]).count("suppressed"), 1);
        program.write("lesson.toml", encode(LESSON));
        finish(&program, &["learn", "--record", "lesson.toml"]).success();
    }
    program.write("known", "# Lines may end in a bare CR.\rnot-present\r");
    assert_eq!(program.report(&["--suppressions", "known", TRACE]).count("suppressed"), 1);
}

#[test]
fn a_source_that_was_edited_after_the_build_is_not_quoted() {
    let program = Source::text("fails.c", FAILS).build();
    let set_time = |file: &str, ahead: u64| {
        let file = std::fs::File::open(program.path(file)).unwrap();
        file.set_modified(SystemTime::now() + Duration::from_secs(ahead)).unwrap();
    };
    let moved = format!("#pragma acc update \\\n  device(other) \\\n  device(another)\n{FAILS}");
    program.write("fails.c", moved);
    set_time("fails.c", 10);
    let run = program.run();
    assert!(run.stderr.contains("fails.c is newer than `program`"), "{}", run.stderr);
    assert!(!run.stderr.contains("other"), "{}", run.stderr);
    let finding = run.report.finding("not-present");
    assert!(finding["line"] == 3 && finding["variable"] == "field", "{finding}");

    program.write("fails.c", FAILS);
    set_time(PROGRAM, 20);
    let run = program.run();
    assert!(
        run.stderr.contains("3 | #pragma acc") && !run.stderr.contains("newer"),
        "{}",
        run.stderr
    );
}
