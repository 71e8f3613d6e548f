//! Every way of reaching the driver is seen, and nobody else's look-up changes.

use super::*;
use serde_json::Value;

fn assert_counts_itself(program: &Program, run: &Run) {
    run.assert_clean();
    let expected: Value = serde_json::from_str(&run.stdout).unwrap();
    for (name, total) in expected.as_object().unwrap() {
        assert_eq!(&run.report["driver"][0][name], total, "{name} in\n{}", log(program));
    }
    assert_eq!(run.report.count("upload_bytes"), expected["uploads"]["bytes"]);
    assert_eq!(run.report.count("downloads"), expected["downloads"]["count"]);
    assert_eq!(run.report.count("kernels"), expected["kernels"]);
    assert_eq!(run.report.findings(), [] as [Value; 0], "everything was freed");
}

fn counts_every_call(route: &[&str]) {
    let variants = [
        ("-DLEGACY_STREAM", "on the default stream"),
        ("-DCUDA_API_PER_THREAD_DEFAULT_STREAM", "on the thread's stream"),
    ];
    for (variant, stream) in variants {
        let program = build(source("every_call.c").flags(route).flags(&[variant]), |_| {});
        assert_counts_itself(&program, &program.run_with(ON_GPU, &[]));
        let place = format!("every_call.c:{} ", program.line("on the default stream"));
        let log = log(&program);
        assert!(log.lines().any(|line| line.contains(&place) && line.ends_with(stream)), "{log}");
    }
}

#[test]
fn a_linked_program_is_counted_exactly() {
    counts_every_call(LINKED);
}

#[test]
fn a_program_that_uses_dlsym_is_counted_exactly() {
    counts_every_call(&["-DBY_DLSYM"]);
}

#[test]
fn a_program_that_uses_get_proc_address_is_counted_exactly() {
    counts_every_call(&["-DBY_PROC_ADDRESS"]);
}

#[test]
fn another_preloaded_wrapper_still_runs_and_nothing_counts_twice() {
    let rival = |scratch: &Scratch| {
        source("rival.c").flags(&["-shared", "-fPIC"]).build_in(scratch, "rival.so")
    };
    let program = build(source("every_call.c").flags(LINKED), rival);
    let done =
        program.recorder(ON_GPU, &[PROGRAM]).env("LD_PRELOAD", program.path("rival.so")).finish();
    let run = program.collect(done);
    assert_counts_itself(&program, &run);
    assert_eq!(run.stderr.matches("the rival saw").count(), 2);
}

#[test]
fn look_ups_answer_as_they_did() {
    let layers = |scratch: &Scratch| {
        for name in ["upper", "lower"] {
            let flags = ["-shared", "-fPIC", &format!("-DNAME=\"{name}\"")];
            source("layer.c").flags(&flags).build_in(scratch, &format!("lib{name}.so"));
        }
    };
    let libraries = ["-Wl,--no-as-needed", "-lupper", "-llower"];
    let program = build(source("look_ups.c").flags(&libraries), layers);
    let plain = program.untraced(&[]).success().stdout;
    assert!(
        plain.starts_with("upper lower end; weak 0\ndefault cuMemAlloc_v2: found 0"),
        "{plain}"
    );
    assert!(plain.contains("driver cuMemAlloc_v2: found 1, errno kept 1, no error"), "{plain}");
    assert_eq!(program.run_with(ON_GPU, &[]).stdout, plain);
}

#[test]
fn a_directives_calls_are_tied_to_it_and_counted_once() {
    let program = build(source("directives.c").with(Toolchain::OpenAcc), |_| {});
    let run = program.run_with(ON_GPU, &[]);
    run.assert_clean();
    let driver = &run.report["driver"][0];
    assert_eq!((run.report.count("uploads"), run.report.count("upload_bytes")), (2, 12_000));
    assert_eq!((run.report.count("downloads"), run.report.count("download_bytes")), (2, 4_800));
    assert_eq!(
        (&driver["uploads"]["count"], &driver["downloads"]["bytes"]),
        (&2.into(), &4_800.into())
    );
    let (line, log) = (program.line("the first directive"), log(&program));
    assert!(log.contains(&format!("directives.c:{line} driver upload 8.0 kB")), "{log}");
    assert!(log.contains("Stand-in"), "{log}");
}

#[test]
fn a_call_from_python_has_its_line() {
    let scratch = Scratch::new();
    install_stand_in(&scratch);
    let script = in_repository("tests/programs/cuda/script.py");
    let text = std::fs::read_to_string(&script).unwrap();
    let line = |marker| text.lines().position(|line| line.contains(marker)).unwrap() + 1;
    let run = scratch.record(ON_GPU, &["python3", script.to_str().unwrap()]);
    let finding = run.report.finding("out-of-memory");
    assert_eq!((&finding["severity"], &finding["function"]), (&"error".into(), &"allocate".into()));
    assert_eq!(finding["line"], line("# the allocation"));
    let log = log(&scratch);
    assert!(
        log.contains(&format!("script.py:{} driver create context", line("# the context"))),
        "{log}"
    );
}
