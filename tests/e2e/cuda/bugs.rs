//! The findings that driver calls give, and the healthy programs that must give none.

use super::*;
use serde_json::Value;

fn bugs() -> Program {
    let cache = |scratch: &Scratch| {
        source("cache.c").flags(&["-shared", "-fPIC", "-g0"]).build_in(scratch, "libcache.so");
    };
    build(source("bugs.c").flags(&["-lcache"]).flags(LINKED), cache)
}

/// The run's only alarm, which is of this kind and at the marked line.
#[track_caller]
fn only_alarm(program: &Program, run: &Run, kind: &str, marker: &str) -> Value {
    let [alarm] = run.report.alarms()[..] else { panic!("not one alarm:\n{}", run.stderr) };
    assert_eq!(
        (&alarm["kind"], &alarm["line"]),
        (&kind.into(), &program.line(marker).into()),
        "{}",
        run.stderr
    );
    alarm.clone()
}

#[test]
fn each_misuse_gives_one_finding_at_its_line() {
    let program = bugs();
    let cases = [
        (
            "twice",
            "invalid-free",
            "the second free",
            "`field` was freed twice",
            Some("the first free"),
        ),
        ("interior", "invalid-free", "the inner free", "256 B into", None),
        ("wild", "invalid-free", "the wild free", "is no allocation", None),
        ("wrong_function", "invalid-free", "the wrong free", "wrong function", None),
        ("leak", "leak", "the leak", "40 allocations of `other`", None),
        ("exhausted", "out-of-memory", "the last straw", "209.7 MB", Some("the holder")),
        ("fault", "device-fault", "the faulting launch", "kernel `fault`", Some("the wait")),
        ("ignored_error", "runtime-error", "the refused copy", "invalid argument", None),
    ];
    for (case, kind, marker, words, related) in cases {
        let alarm = only_alarm(&program, &program.run_with(ON_GPU, &[case]), kind, marker);
        assert!(alarm["message"].as_str().unwrap().contains(words), "{alarm:#}");
        if let Some(marker) = related {
            assert_eq!(alarm["related"][0]["line"], program.line(marker), "{alarm:#}");
        }
    }
}

#[test]
fn healthy_programs_raise_no_alarm() {
    let program = bugs();
    for case in ["set_up_once", "cached", "settle_for_less", "fail_for_another_reason"] {
        let run = program.run_with(ON_GPU, &[case]);
        assert!(run.report.alarms().is_empty(), "{case}: {}", run.stderr);
        assert!(run.report["driver"][0]["allocations"]["count"].as_u64() > Some(0), "{case}");
    }
}

#[test]
fn bad_frees_of_the_runtimes_raw_memory_are_found() {
    let program = Source::file("cuda/raw_frees.c").flags(&["-fopenmp"]).build();
    program.run_with(&[], &["none"]).assert_clean();
    let cases = [
        ("twice", "the second free"),
        ("interior", "the inner free"),
        ("wild", "the wild free"),
        ("openmp", "the second OpenMP free"),
    ];
    for (case, marker) in cases {
        only_alarm(&program, &program.run_with(&[], &[case]), "invalid-free", marker);
    }
}

#[test]
fn the_cust_demo_shows_its_bugs() {
    let scratch = Scratch::new();
    install_stand_in(&scratch);
    // A lasting folder, since cargo would rebuild the demo for each new one.
    let toolkit = in_repository("target/cuda/stand-in");
    std::fs::create_dir_all(toolkit.join("lib64")).unwrap();
    std::fs::copy(scratch.path("libcuda.so.1"), toolkit.join("lib64/libcuda.so")).unwrap();
    let mut cargo = scratch.command(env!("CARGO"));
    cargo.current_dir(in_repository("demos/cuda")).env("CUDA_LIBRARY_PATH", &toolkit);
    cargo.args(["build", "--locked", "--examples", "--target-dir", "target"]).finish().success();
    let demo = in_repository("demos/cuda/target/debug/examples/cuda-demo");
    let text = std::fs::read_to_string(in_repository("demos/cuda/src/main.rs")).unwrap();
    let run = |bug| {
        let mut recorder = scratch.recorder(ON_GPU, &[demo.to_str().unwrap(), bug]);
        scratch.collect(recorder.env("LD_LIBRARY_PATH", scratch.path("")).finish())
    };
    let cases = [
        ("leak", "leak", "scratch", "let scratch"),
        ("double-free", "invalid-free", "field", "drop(alias)"),
    ];
    for (bug, kind, name, marker) in cases {
        let run = run(bug);
        let line = text.lines().position(|line| line.contains(marker)).unwrap() + 1;
        let finding = run.report.finding(kind);
        assert_eq!(
            (&finding["variable"], &finding["line"]),
            (&name.into(), &line.into()),
            "{}",
            run.stderr
        );
    }
    let run = run("ping-pong");
    run.assert_clean();
    assert_eq!((run.report.count("kernels"), run.report.count("upload_bytes")), (50, 50 << 20));
}
