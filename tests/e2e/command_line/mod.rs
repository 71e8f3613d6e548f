//! What the command line says to mistakes, and where it puts files.

mod exit_status;
mod files;

use crate::support::*;

#[test]
fn a_program_that_cannot_run_gets_the_shells_status_and_leaves_no_trace() {
    let scratch = Scratch::new();
    scratch.write("ocean", "");
    for (program, status, hint) in [
        ("./absent", 127, "no such file"),
        ("accscope-absent", 127, "not on the PATH"),
        ("ocean", 127, "did you mean `./ocean`?"),
        ("./ocean", 126, "chmod +x"),
        ("/", 126, "is a folder"),
    ] {
        let done = scratch.recorder(&[], &[program]).finish();
        assert_eq!(done.status, status, "{program}");
        assert!(done.stderr.contains(hint), "{}", done.stderr);
        assert!(!scratch.path(TRACE).exists());
    }
}

const FAILS: &str = "static int a[4];
int main(void) {
#pragma acc update device(a)
}";

fn files(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(scratch.path(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
fn assert_refused(scratch: &Scratch, options: &[&str], cause: &str) {
    let done = scratch.accscope(&["run"]).args(options).args(["--", "echo", "ran"]).finish();
    assert_eq!((done.status, &*done.stdout), (2, ""), "{options:?}");
    assert!(done.stderr.contains(cause), "{}", done.stderr);
}

#[test]
fn input_output_arguments_and_status_are_the_programs() {
    let scratch = Scratch::new();
    let script = "cat; printf '%s|' \"$@\"; ls /proc/self/fd | wc -l; echo trouble >&2; exit 42";
    let command = ["sh", "-c", script, "sh", "--batch", "a b", ""];
    let converse = |command: &mut std::process::Command| {
        let mut running = command.start();
        std::io::Write::write_all(running.stdin(), b"typed\n").unwrap();
        running.wait()
    };
    let traced = converse(&mut scratch.recorder(&[], &command));
    let untraced = converse(scratch.command("env").args(command));
    assert_eq!((traced.status, &traced.stdout), (42, &untraced.stdout));
    assert!(
        traced.stdout.starts_with("typed\n--batch|a b||") && traced.stderr.starts_with("trouble\n")
    );
}

#[test]
fn the_default_name_is_always_a_new_one() {
    let scratch = Scratch::new();
    scratch.write("true.acct", "precious");
    scratch.accscope(&["run", "true"]).finish().success();
    assert_eq!(files(&scratch, ""), ["true-2.acct", "true.acct"]);
    assert_eq!(scratch.read("true.acct"), "precious");
}

#[test]
fn the_output_expands_each_launchers_rank_and_gets_its_folder() {
    let scratch = Scratch::new();
    let variables = [
        "OMPI_COMM_WORLD_RANK",
        "PMI_RANK",
        "SLURM_PROCID",
        "FLUX_TASK_RANK",
        "PALS_RANKID",
        "ALPS_APP_PE",
        "JSM_NAMESPACE_RANK",
    ];
    for (variable, rank) in variables.into_iter().zip(1..) {
        let mut run = scratch.accscope(&["run", "-o", "a/b/%r%%.acct", "true"]);
        run.env(variable, rank.to_string()).finish().success();
    }
    assert_eq!(files(&scratch, "a/b"), [1, 2, 3, 4, 5, 6, 7].map(|rank| format!("{rank}%.acct")));
    let mut running = scratch.accscope(&["run", "-o", "c/%h.%p", "true"]).start();
    running.wait().success();
    let expected = format!("{}.{}", accscope::record::host_name(), running.pid().as_raw_nonzero());
    assert_eq!(files(&scratch, "c"), [expected]);
    scratch.accscope(&["run", "-o", "d/", "true"]).env("PMI_RANK", "5").finish().success();
    assert_eq!(files(&scratch, "d"), ["true.rank5.acct"]);
}

#[test]
fn mistakes_are_refused_before_the_program_runs() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    assert_refused(&scratch, &["-o", "file/x.acct"], "cannot write file/x.acct");
    assert_refused(&scratch, &["-o", "/dev/stdin", "--keep", "1M"], "a plain file");
    assert_refused(&scratch, &["-o", "%q.acct"], "%r, %h, %p");
    assert_refused(&scratch, &["-o", "same", "--log", "same"], "the log and the trace");
    assert_refused(&scratch, &["--step"], "not a terminal");
    assert_refused(&scratch, &["--batch", "--break", "u"], "--batch turns it off");
    assert_refused(&scratch, &["--device", "gpu", "--devices", "4"], "virtual device");
    assert_refused(&scratch, &["--device-memory", "lots"], "such as 512M");
    assert_refused(&scratch, &["--allow", "leek"], "leak");
    assert_refused(&scratch, &["--suppressions", "absent"], "absent");
}

#[test]
fn neither_the_program_nor_a_trace_in_the_making_is_overwritten() {
    let program = Source::text("fails.c", FAILS).build();
    let done = program.accscope(&["run", "-o", "program", PROGRAM]).finish();
    assert!(done.stderr.contains("overwrite the program"), "{}", done.stderr);
    let first = program.recorder(&[], &["sh", "-c", "echo ready; cat"]).start();
    first.await_stdout("ready");
    assert_refused(&program, &["-o", TRACE], "another accscope");
}

#[test]
fn a_disk_that_is_full_from_the_start_still_gets_the_run_and_its_report() {
    let program = Source::text("fails.c", FAILS).build();
    let done =
        program.accscope(&["run", "--device", "virtual", "-o", "/dev/full", PROGRAM]).finish();
    assert_eq!(done.status, 1);
    assert!(
        done.stderr.contains("No space left") && done.stderr.contains("not-present"),
        "{}",
        done.stderr
    );
}

#[test]
fn a_script_without_its_interpreter_leaves_no_trace() {
    let scratch = Scratch::new();
    let script = "echo '#!/absent' >script; chmod +x script; exec \"$0\" run ./script";
    let done = scratch.command("sh").args(["-c", script, ACCSCOPE]).finish();
    assert!(done.status == 127 && done.stderr.contains("interpreter"), "{}", done.stderr);
    assert_eq!(files(&scratch, ""), ["script"]);
}

#[test]
fn error_exitcode_follows_the_findings_that_are_not_allowed() {
    let program = Source::text("fails.c", FAILS).build();
    let status = |options: &[&str]| program.run_with(options, &[]).status;
    assert_eq!(status(&[]), 1);
    assert_eq!(status(&["--error-exitcode", "9"]), 9);
    assert_eq!(status(&["--error-exitcode", "9", "--allow", "not-present"]), 1);
    assert_eq!(program.record(&["--error-exitcode", "9"], &["true"]).status, 0);
}

#[test]
fn the_log_has_a_line_for_each_event() {
    let program = Source::text("fails.c", FAILS).build();
    let run = program.run_with(&["--log", "-"], &[]);
    assert_eq!(run.stdout.lines().count() as u64, run.report.count("events"));
    program.run_with(&["--log", "events.log"], &[]);
    assert!(
        program.read("events.log").contains("fails.c:3 update"),
        "{}",
        program.read("events.log")
    );
    assert!(program.run_with(&["--log", "/dev/full"], &[]).stderr.contains("the log is cut short"));
}

#[test]
fn a_run_that_shows_nothing_says_why() {
    let empty = Source::text("empty.c", "int main(void) {}").with(Toolchain::Plain).build();
    assert!(empty.run().stderr.contains("nothing was intercepted"));
    let linked =
        Source::text("empty.c", "int main(void) { return 5; }").flags(&["-static"]).build();
    let run = linked.run();
    assert!(run.status == 5 && run.stderr.contains("statically linked"), "{}", run.stderr);
    let on_host = Source::text("fails.c", FAILS).build();
    let done =
        on_host.recorder(&["--device", "gpu"], &[PROGRAM]).env("ACC_DEVICE_TYPE", "host").finish();
    assert!(done.stderr.contains("fell back to the host"), "{}", done.stderr);
}

#[test]
fn doctor_names_what_a_program_lacks_and_the_fix() {
    let examine = |source: Source| source.build().accscope(&["doctor", PROGRAM]).finish();
    let fails = || Source::text("fails.c", FAILS);
    for (source, status, words) in [
        (fails(), 0, "OpenACC (GCC)"),
        (fails().flags(&["-g0"]), 0, "compile it with -g"),
        (fails().with(Toolchain::Plain), 1, "-fopenacc"),
        (fails().flags(&["-static"]), 1, "without -static"),
    ] {
        let done = examine(source);
        assert!(done.status == status && done.stdout.contains(words), "{}", done.stdout);
        assert!(done.stdout.contains("works with libgomp"), "{}", done.stdout);
    }
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let scratch = Scratch::new();
    assert!(
        scratch
            .accscope(&["completions", "bash"])
            .finish()
            .success()
            .stdout
            .contains("--error-exitcode")
    );
    assert!(scratch.accscope(&["man"]).finish().success().stdout.contains("doctor"));
    scratch.accscope(&["man", "--into", "man1"]).finish().success();
    assert!(scratch.read("man1/accscope-run.1").contains("batch"));
}
