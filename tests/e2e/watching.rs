//! Every access is seen, in code of any shape and however late it comes; or else the coverage says so.

use crate::support::*;
use accscope::event::{CheckResult, EventKind};
use std::collections::BTreeMap;

fn source(name: &str) -> Source {
    Source::file(format!("watching/{name}"))
}

fn is_full(run: &Run) -> bool {
    run.report["summary"]["coverage"]["full"] == true
}

#[track_caller]
fn assert_finds(run: &Run, kind: &str, variable: &str) {
    let found = matches!(run.report.alarms()[..], [it] if is_about(it, kind, variable));
    assert!(found, "expected one {kind} on {variable}:\n{}", run.stderr);
}

#[track_caller]
fn assert_clean_and_full(run: &Run) {
    run.assert_clean();
    assert!(is_full(run), "{}", run.stderr);
}

/// Runs a scene, which must print what it does alone.
#[track_caller]
fn scene(program: &Program, name: &str) -> Run {
    let run = program.run_with(&[], &[name]);
    assert_eq!((run.status, &run.stdout), (0, &program.untraced(&[name]).stdout), "{name}");
    run
}

#[test]
fn translated_code_does_what_the_original_does_and_stays_watched() {
    let program = Source::scenes("watching/translated.c").flags(&["-O1"]).build();
    for (name, number) in [("one.so", 1), ("two.so", 2)] {
        let library = Source::text("number.c", &format!("int number(void) {{ return {number}; }}"));
        library.with(Toolchain::Plain).flags(&["-shared", "-fPIC"]).build_in(&program, name);
    }
    for name in [
        "flags_and_registers",
        "every_register_and_the_red_zone",
        "jumps_and_callbacks",
        "children",
        "libraries_come_and_go",
        "locked_memory",
        "gathered",
        "copied_backwards",
    ] {
        assert_finds(&scene(&program, name), "stale-host", "stale");
    }
    assert_clean_and_full(&scene(&program, "good_elements"));
}

#[test]
fn what_cannot_be_translated_runs_as_it_is_and_leaves_a_gap() {
    let program =
        Source::scenes("watching/translated.c").flags(&["-DCANCELS", "-fexceptions"]).build();
    for (name, reason) in [
        ("generated_code", "generated code"),
        ("own_fault", "a fault of its own"),
        ("cancelled_thread", "can be cancelled"),
    ] {
        let run = scene(&program, name);
        assert!(!is_full(&run) && run.stderr.contains(reason), "{name}\n{}", run.stderr);
    }
    let limited = ["sh", "-c", "ulimit -v 8000000; exec ./program jumps_and_callbacks"];
    let run = program.record(&[], &limited);
    run.assert_clean();
    assert!(!is_full(&run) && run.stderr.contains("ulimit -v"), "{}", run.stderr);
}

#[test]
fn what_goes_unwatched_after_the_last_directive_is_a_gap() {
    let program = source("after_the_last.c").build();
    assert_finds(&program.run(), "stale-host", "field");
    for (script, reason) in [
        ("exec ./program generate", "generated code"),
        ("ulimit -v 8000000; exec ./program", "ulimit -v"),
    ] {
        let run = program.record(&[], &["sh", "-c", script]);
        assert!(!is_full(&run) && run.stderr.contains(reason), "{script}\n{}", run.stderr);
    }
}

#[test]
fn a_debugger_that_attaches_stops_at_its_breakpoints() {
    let run = source("attached.c").build().run();
    assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
    assert!(!is_full(&run) && run.stderr.contains("a debugger"), "{}", run.stderr);
}

#[test]
fn the_first_of_hundreds_of_arrays_and_a_late_one_of_hundreds_of_kernels() {
    let run = source("many_fields.c").flags(&["-O1"]).build().run_with(&[], &["200", "1000"]);
    run.report.finding("stale-host");
    let kernels = source("many_kernels.c").build();
    assert_finds(&kernels.run_with(&[], &["200"]), "stale-device", "c");
    assert_clean_and_full(&kernels.run_with(&[], &["0"]));
}

#[test]
fn the_last_element_and_output_after_a_file_is_opened() {
    assert_finds(&source("last_element.c").flags(&["-O2"]).build().run(), "stale-host", "b");
    assert_finds(&source("write_after_open.f90").build().run(), "stale-host", "y");
}

/// The large array uses the allowance up within a few launches.
#[test]
fn a_late_branch_is_found_on_a_stale_page_and_admitted_on_a_mixed_one() {
    let program = source("halves.c").build();
    assert_finds(&program.run_with(&[], &["4095", "300"]), "stale-device", "f");
    assert_finds(&program.run_with(&[], &["1", "2"]), "stale-device", "f");
    let run = program.run_with(&[], &["1", "300"]);
    let coverage = &run.report["summary"]["coverage"];
    assert!(coverage["kernels_checked"].as_u64() < Some(300), "{}", run.stderr);
    assert_eq!((&coverage["full"], &coverage["gaps"][0]["variable"]), (&false.into(), &"f".into()));
    let spinup = source("spinup.f90").flags(&["-O1"]).build();
    assert_finds(&spinup.run_with(&[], &["100000", "400", "300"]), "stale-device", "f");
}

#[test]
fn every_thread_is_watched() {
    let program = source("four_threads.c").with(Toolchain::OpenMp).build();
    assert_finds(&program.run_with(&[], &["1", "1000"]), "stale-host", "a");
    assert_clean_and_full(&program.run_with(&[], &["0", "1000"]));
    let clearing = source("threads_clear.c").with(Toolchain::OpenMp).flags(&["-O2"]).build();
    assert_clean_and_full(&clearing.run_with(&[], &["1000"]));
}

#[test]
fn sides_that_differ_on_purpose() {
    assert_clean_and_full(&source("staging_two_devices.c").with(Toolchain::OpenMp).build().run());
    assert_clean_and_full(&source("manual_deep_copy.c").with(Toolchain::Llvm).build().run());
}

#[test]
fn an_array_on_two_devices_draws_no_alarm_and_no_false_all_clear() {
    let program = Source::scenes("watching/two_devices.c").with(Toolchain::OpenMp).build();
    scene(&program, "result_of_the_other").assert_clean();
    scene(&program, "same_result_of_the_other").assert_clean();
    let run = program.run_with(&[], &["written_after_staging"]);
    assert!(!is_full(&run) && run.stderr.contains("other data for each device"), "{}", run.stderr);
    let run = program.run_with(&[], &["uploaded_without_the_others_result"]);
    assert!(!is_full(&run) && run.stderr.contains("another device had newer"), "{}", run.stderr);
}

#[test]
fn a_download_that_undoes_the_hosts_write_is_no_all_clear() {
    for length in ["-DN=100", "-DN=10000000"] {
        let program = Source::scenes("watching/undone.c").flags(&[length]).build();
        for name in ["beside_the_result", "within_a_queued_result", "beside_a_queued_result"] {
            let run = program.run_with(&[], &[name]);
            assert!(!is_full(&run) && run.stderr.contains("host had written"), "{}", run.stderr);
        }
        let run = program.run_with(&[], &["before_a_later_kernel"]);
        assert!(!is_full(&run) && run.stderr.contains("whose values"), "{}", run.stderr);
        assert_clean_and_full(&scene(&program, "uploaded_behind_its_kernels"));
    }
}

#[test]
fn a_race_is_found_however_long_its_queue() {
    let program = source("long_queue.c").build();
    for [before, after] in [["200", "0"], ["0", "200"], ["200", "5000"]] {
        assert_finds(&program.run_with(&[], &[before, after]), "async-hazard", "field");
        program.run_with(&[], &[before, after, "waits"]).assert_clean();
    }
}

#[test]
fn a_race_is_found_on_an_array_that_lies_next_to_another() {
    assert_finds(&source("neighbours.f90").build().run(), "async-hazard", "second");
}

#[test]
fn what_a_download_has_spoilt_stays_so_through_an_upload() {
    let text = "#include <stdio.h>\ndouble u[99];\nint main(void) {\n#pragma acc data create(u)\n{\n\
        #pragma acc parallel loop\nfor (int i = 0; i < 50; i++) u[i] = 7;\n\
        #pragma acc update self(u)\n#pragma acc update device(u)\n}\nprintf(\"%g\", u[98]);\n}\n";
    assert_finds(&Source::text("spoilt.c", text).build().run(), "uninitialized-device", "u");
}

#[test]
fn any_of_hundreds_of_downloads_and_device_addresses_is_watched() {
    let program = Source::scenes("watching/crowds.c").build();
    for (name, kind) in [
        ("one_of_many_downloads", "async-hazard"),
        ("last_of_many_rounds", "async-hazard"),
        ("one_of_many_addresses", "wrong-address-space"),
    ] {
        assert_finds(&program.run_with(&[], &[name]), kind, "row");
    }
    assert_clean_and_full(&scene(&program, "many_downloads_waited_for"));
    let run = program.run_with(&[], &["too_many_downloads"]);
    assert!(!is_full(&run) && run.stderr.contains("in smaller groups"), "{}", run.stderr);
}

#[test]
fn scattered_reads_before_a_wait_are_no_all_clear() {
    let run = source("strided_before_wait.c").build().run();
    assert!(!is_full(&run) && run.stderr.contains("wait for the download"), "{}", run.stderr);
}

/// How often the trace has each use at each line, and whether it says that some are left out.
fn uses(program: &Program) -> (BTreeMap<(String, u64), usize>, bool) {
    let (mut uses, mut is_thinned) = (BTreeMap::new(), false);
    let recorded = program.recorded();
    for event in &recorded.events {
        let EventKind::Check(check) = &event.kind else { continue };
        is_thinned |= check.result == CheckResult::UsesThinned;
        if let CheckResult::Used { by_kernel, wrote } = check.result {
            let words = [["host read", "host wrote"], ["kernel read", "kernel wrote"]];
            let what = words[usize::from(by_kernel)][usize::from(wrote)].to_owned();
            let line = recorded.catalog.site(event.site).line.map_or(0, u64::from);
            *uses.entry((what, line)).or_default() += 1;
        }
    }
    (uses, is_thinned)
}

#[test]
fn a_short_run_has_every_read_and_write_and_a_long_one_says_where_it_thins_them() {
    let program = source("uses.c").build();
    let each = |times: usize| {
        let level = program.line("level[i] =");
        let all = [
            ("kernel read", program.line("reads wind")),
            ("kernel read", level),
            ("kernel wrote", level),
            ("kernel wrote", program.line("halo[i] =")),
            ("host read", program.line("reads level")),
        ];
        BTreeMap::from(all.map(|(what, line)| ((what.to_owned(), line), times)))
    };
    program.run_with(&[], &["20"]).assert_clean();
    assert_eq!(uses(&program), (each(20), false));

    let run = program.run_with(&[], &["20000"]);
    let (some, is_thinned) = uses(&program);
    assert!(is_thinned && some.values().all(|&times| times < 2000), "{some:?}");
    assert!(!is_full(&run) && run.stderr.contains("--watch-all"), "{}", run.stderr);

    assert_clean_and_full(&program.run_with(&["--watch-all"], &["20000"]));
    assert_eq!(uses(&program), (each(20000), false));
}
