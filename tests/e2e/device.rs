//! The virtual device behaves as a GPU does, on GCC 12, 14 and 16, with or without an offload image.

use crate::support::*;

const IMAGE: [&str; 2] = ["-foffload=nvptx-none", "-foffload-options=-lm"];

fn source(file: &str) -> Source {
    Source::file(format!("device/{file}"))
}

/// A program in each way that it can meet the device.
fn builds(source: impl Fn() -> Source) -> impl Iterator<Item = Program> {
    let with_and_without_image =
        move |gcc| [source().by(gcc), source().by(gcc).flags(&IMAGE).flags(&["-O2"])];
    GCCS.into_iter().flat_map(with_and_without_image).map(Source::build)
}

/// Runs it with checks and without. They must not change what it prints.
#[track_caller]
fn prints(program: &Program, options: &[&str], arguments: &[&str], expected: &str) -> Run {
    let [_, checked] = ["--no-check", "--check"].map(|checks| {
        let run = program.run_with(&[options, &[checks]].concat(), arguments);
        let outcome = (run.status, run.stdout.trim_end());
        assert_eq!(outcome, (0, expected), "{arguments:?} with {checks}\n{}", run.stderr);
        run
    });
    checked
}

#[test]
fn memory_is_separate_poisoned_and_limited() {
    for program in builds(|| source("memory.c")) {
        prints(&program, &[], &["separate"], "1 2 1");
        prints(&program, &[], &["poison"], "128");
        prints(&program, &[], &["raw"], "6").assert_clean();
        prints(&program, &[], &["on_host"], "2").assert_clean();
        assert!(prints(&program, &[], &["restart"], "4 0").report.table().is_empty());

        let small = ["--device-memory", "1M"];
        prints(&program, &small, &["in_turn"], "1 1 1 1 1048576").assert_clean();
        let run = program.run_with(&small, &["too_much"]);
        let finding = run.report.finding("out-of-memory");
        assert_eq!((run.status, run.report.alarms().len()), (1, 1), "{}", run.stderr);
        assert_eq!(finding["line"], program.line("does not fit"));
        assert_eq!(finding["variable"], "second");
    }
}

#[test]
fn each_device_has_a_table_of_its_own() {
    for program in builds(|| source("memory.c")) {
        prints(&program, &[], &["devices"], "2: 0 0 10 11");
        let run = prints(&program, &["--devices", "3"], &["devices"], "3: 0 0 0 10 11 12");
        let devices: Vec<_> = run.report.table().iter().map(|row| &row["device"]).collect();
        assert_eq!(devices, [0, 1, 2]);

        let run = program.run_with(&[], &["elsewhere"]);
        let finding = run.report.finding("not-present");
        assert_eq!(finding["line"], program.line("on the other device"));
        assert!(finding.to_string().contains("device 0"), "{}", run.stderr);
    }
}

#[test]
fn a_queue_runs_only_when_something_waits_for_it() {
    for program in builds(|| source("queues.c")) {
        prints(&program, &[], &["unwaited"], "0 0 7");
        prints(&program, &[], &["late_source"], "2");
        for (scene, expected) in [
            ("polled", "5 6"),
            ("scalars", "1234.75"),
            ("chained", "1234"),
            ("long_queue", "17997000"),
            ("abandoned", "bye"),
        ] {
            prints(&program, &[], &[scene], expected).assert_clean();
        }
    }
}

#[test]
fn an_async_kernel_gets_fortrans_scalars_and_descriptors_as_they_were() {
    for program in builds(|| source("queues.f90")) {
        prints(&program, &[], &[], "123 246").assert_clean();
    }
}

#[test]
fn declared_globals_have_device_copies() {
    for program in builds(|| source("globals.c")) {
        let run = prints(&program, &[], &[], "5 100 105 6 7 200 1 8 7");
        let mut rows = run.report.table().iter().filter(|row| row["device"] == 0);
        assert!(rows.all(|row| row["kind"] == "mirror"), "{}", run.stderr);
        for name in ["created", "copied", "resident"] {
            assert!(run.report.names().contains(&name), "{name}: {:?}", run.report.names());
        }
    }
}

#[test]
fn declared_module_variables_have_device_copies() {
    for program in builds(|| source("globals.f90")) {
        prints(&program, &[], &[], "0 20");
    }
}

#[test]
fn a_library_brings_its_declared_globals() {
    let linked = ["-Wl,--no-as-needed", "./liblevel.so"];
    for (image, link) in [(&[][..], &[][..]), (&[], &linked), (&IMAGE, &[]), (&IMAGE, &linked)] {
        let scratch = Scratch::new();
        let library = source("library.c").flags(&["-shared", "-fPIC"]).flags(image);
        library.build_in(&scratch, "liblevel.so");
        source("library_user.c").flags(image).flags(link).build_in(&scratch, PROGRAM);
        let run = scratch.record(&[], &[PROGRAM]);
        assert_eq!(run.stdout, "3 4\n", "{image:?} {link:?}\n{}", run.stderr);
        assert_eq!(run.report.names(), ["level"]);
    }
}

#[test]
fn gccs_openmp_runs_on_it() {
    let real_calls = ["-fno-builtin-omp_is_initial_device"];
    for program in builds(|| source("target.c").with(Toolchain::OpenMp).flags(&real_calls)) {
        let run = prints(&program, &[], &[], "2 1 192 0 9");
        assert_eq!((run.report.count("kernels"), run.report.count("downloads")), (4, 3));
    }
}

#[test]
fn fortrans_routines_count_once() {
    for gcc in GCCS {
        let report = source("routines.f90").by(gcc).build().run().report;
        let mut rows: Vec<_> = report
            .table()
            .iter()
            .map(|row| format!("{} {} {}", row["name"], row["bytes"], row["dynamic"]))
            .collect();
        rows.sort();
        assert_eq!(rows, [r#""a" 160 1"#, r#""b" 80 1"#, r#""c" 80 2"#]);
        let transfers = ["uploads", "upload_bytes", "downloads", "download_bytes"];
        assert_eq!(transfers.map(|field| report.count(field)), [3, 320, 1, 24]);
    }
}

#[test]
fn a_fallback_to_the_host_is_told() {
    let (acc, omp) = (source("memory.c"), source("target.c").with(Toolchain::OpenMp));
    for (source, variable, value) in
        [(acc, "ACC_DEVICE_TYPE", "host"), (omp, "OMP_TARGET_OFFLOAD", "disabled")]
    {
        let program = source.build();
        let command = [PROGRAM, "separate"];
        let plain = program.command(PROGRAM).arg("separate").env(variable, value).finish();
        let run = program.collect(program.recorder(&[], &command).env(variable, value).finish());
        assert_eq!((run.status, &run.stdout), (plain.status, &plain.stdout));
        assert!(run.report.table().is_empty() && run.report.count("uploads") == 0);
        assert!(run.report["notices"].to_string().contains("host"), "{}", run.stderr);
        assert!(!run.stderr.contains("no problems"), "{}", run.stderr);
    }
}

#[test]
fn an_assertion_within_libgomp_is_a_runtime_error() {
    let program = source("assertion.f90").build();
    let run = program.run();
    let finding = run.report.finding("runtime-error");
    assert_eq!((run.status, &finding["line"]), (134, &program.line("enter data").into()));
    assert!(finding["message"].as_str().unwrap().contains("REFCOUNT_INFINITY"), "{}", run.stderr);
}
