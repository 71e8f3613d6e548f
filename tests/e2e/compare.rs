//! `accscope compare`

use crate::support::*;
use serde_json::{Value, json};
use std::io::Write;
use std::process::Command;

fn scenes() -> Program {
    Source::scenes("compare/scenes.c").build()
}

fn command(scratch: &Scratch, options: &[&str], command: &[&str]) -> Command {
    let mut compare = scratch.accscope(&["compare", "--device", "virtual", "-o", TRACE]);
    compare.args(options).arg("--").args(command);
    compare
}

fn compare(program: &Program, scene: &str) -> Run {
    program.collect(command(program, &["--no-check"], &[PROGRAM, scene]).finish())
}

/// The status, and the kind and variable of each proven finding.
fn proven(run: &Run) -> Value {
    let proven = run.report.findings().iter().filter(|finding| finding["proven"] == true);
    let mut proven: Vec<_> =
        proven.map(|it| format!("{} {}", it["kind"].as_str().unwrap(), bare_name(it))).collect();
    proven.sort();
    json!([run.status, proven])
}

fn runs(run: &Run) -> u64 {
    run.report["summary"]["comparison"]["runs"].as_u64().unwrap()
}

#[test]
fn each_kind_of_missing_copy_or_wait_is_proven_in_five_runs() {
    let program = scenes();
    for (scene, finding) in [
        ("no_upload", "stale-device force"),
        ("no_download", "stale-host u"),
        ("created", "uninitialized-device force"),
        ("no_wait", "async-hazard u"),
        ("absent", "not-present force"),
        ("short_section", "partially-present force"),
        ("deep", "stale-host grid.cells"),
    ] {
        let run = compare(&program, scene);
        assert_eq!(proven(&run), json!([1, [finding]]), "{}", run.stderr);
        assert!(runs(&run) <= 5 && run.stderr.contains("several times"), "{}", run.stderr);
    }
}

#[test]
fn the_first_kernel_and_line_that_differ_are_named_and_the_checks_finding_is_the_one_proven() {
    let program = scenes();
    let run = compare(&program, "no_upload");
    let (finding, line) = (run.report.finding("stale-device"), program.line("/* pushes */"));
    assert_eq!(finding["line"], line);
    let notes = finding["notes"].to_string();
    assert!(
        notes.contains(&format!("kernel 7 at scenes.c:{line}, which leaves `scratch`")),
        "{notes}"
    );
    assert!(
        notes.contains(r#"is \"logged 31479.0\"; with one memory, \"logged 35976.0\""#),
        "{notes}"
    );
    assert_eq!(run.stdout, "logged 31479.0\n");
    let checked = program.collect(command(&program, &[], &[PROGRAM, "no_upload"]).finish());
    assert_eq!(proven(&checked), json!([1, ["stale-device force"]]));
    assert_eq!(checked.report.alarms().len(), 1, "{}", checked.stderr);
}

#[test]
fn a_global_that_only_the_host_has_set_is_stale_on_the_device() {
    let program = Source::file("../cases/module_coeff.bug.f90").build();
    let run = program.collect(command(&program, &["--no-check"], &[PROGRAM]).finish());
    assert_eq!(proven(&run), json!([1, ["stale-device gain"]]), "{}", run.stderr);
    assert_eq!(run.report.finding("stale-device")["line"], 20);
}

#[test]
fn it_goes_on_to_a_second_cause() {
    let run = compare(&scenes(), "neither");
    assert_eq!(proven(&run), json!([1, ["stale-device force", "stale-host u"]]), "{}", run.stderr);
}

#[test]
fn a_wait_is_blamed_on_the_array_that_was_used_out_of_order() {
    let run = compare(&scenes(), "two_queues");
    assert_eq!(proven(&run), json!([1, ["async-hazard u"]]), "{}", run.stderr);
    assert!(runs(&run) <= 5, "{}", run.stderr);
}

#[test]
fn a_section_that_a_kernel_overruns_is_proven_with_the_rest_of_its_array() {
    for toolchain in [Toolchain::OpenMp, Toolchain::Llvm] {
        let program = Source::file("compare/short.c").with(toolchain).build();
        for checks in ["--check", "--no-check"] {
            for words in [&[PROGRAM][..], &[PROGRAM, "kernel"]] {
                let run = program.collect(command(&program, &[checks], words).finish());
                assert_eq!(proven(&run), json!([1, ["out-of-bounds field"]]), "{}", run.stderr);
                assert!(checks == "--no-check" || runs(&run) <= 5, "{}", run.stderr);
            }
        }
    }
}

#[test]
fn a_rerun_that_hangs_is_ended() {
    let run = compare(&scenes(), "hangs_later");
    assert_eq!(proven(&run), json!([1, ["stale-host u"]]), "{}", run.stderr);
    assert!(run.stderr.contains("was ended after"), "{}", run.stderr);
}

#[test]
fn nothing_is_proven_against_a_run_that_crashes() {
    let run = compare(&scenes(), "crashes_anyway");
    assert_eq!(proven(&run), json!([1, []]), "{}", run.stderr);
    assert!(run.stderr.contains("crashes with one memory too"), "{}", run.stderr);
}

#[test]
fn scratch_arrays_and_times_are_no_difference_but_chance_cannot_be_told() {
    let program = scenes();
    for scene in ["correct", "timed", "prints_pid"] {
        let run = compare(&program, scene);
        run.assert_clean();
        assert_eq!(run.report["summary"]["comparison"]["verdict"], "same");
    }
    for scene in ["seeded", "first_differs"] {
        let run = compare(&program, scene);
        assert_eq!(proven(&run), json!([2, []]), "{}", run.stderr);
        assert!(run.stderr.contains("cannot tell") && run.stderr.contains("differs from itself"));
    }
    let nothing = command(&program, &[], &["true"]).finish();
    assert!(
        nothing.status == 2 && nothing.stderr.contains("no kernel was seen"),
        "{}",
        nothing.stderr
    );
}

#[test]
fn every_run_has_the_same_input_and_files_and_the_first_ones_are_kept() {
    let program = scenes();
    program.write("count.txt", "4\n");
    let mut running = command(&program, &["--no-check"], &[PROGRAM, "files"]).start();
    running.stdin().write_all(b"3\n").unwrap();
    let run = program.collect(running.wait());
    assert_eq!(proven(&run), json!([1, ["stale-host u"]]), "{}", run.stderr);
    assert!(
        run.stderr.contains(r#"result.txt is "first 0.0"; with one memory, "first 7.0""#),
        "{}",
        run.stderr
    );
    assert_eq!([program.read("count.txt"), program.read("result.txt")], ["5\n", "first 0.0\n"]);
    let names = std::fs::read_dir(program.path("")).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().contains(".txt")).count(), 2);
}

#[test]
fn a_kernel_that_gives_other_results_than_the_host_diverges() {
    let program = scenes();
    let run = compare(&program, "by_device");
    let finding = run.report.finding("diverges");
    assert_eq!(
        json!([run.status, finding["variable"], finding["line"], finding["proven"]]),
        json!([1, "u", program.line("/* diverges */"), false])
    );
    let tolerant = command(&program, &["--tolerance", "0.01"], &[PROGRAM, "by_device"]).finish();
    assert_eq!(tolerant.status, 0, "{}", tolerant.stderr);
}

#[test]
fn a_nan_that_one_memory_does_not_have_is_a_warning() {
    let program = scenes();
    let run = compare(&program, "divides");
    let finding = run.report.finding("first-nan");
    assert_eq!(
        json!([finding["severity"], finding["line"]]),
        json!(["warning", program.line("/* divides */")])
    );
}

#[test]
fn a_buffer_that_goes_stale_to_another_rank_is_proven() {
    let program = Source::file("compare/halo.c").with(Toolchain::Mpi).build();
    let launch = |arguments: &[&str]| {
        let job = [program.launcher(), &["-n", "2", PROGRAM], arguments].concat();
        program.collect(command(&program, &["--no-check"], &job).finish())
    };
    launch(&[]).assert_clean();
    let run = launch(&["bug"]);
    assert_eq!(proven(&run), json!([1, ["stale-host edge"]]), "{}", run.stderr);
    assert!(runs(&run) <= 5);
    let mut rank = command(&program, &[], &[PROGRAM]);
    let refused =
        rank.envs([("OMPI_COMM_WORLD_RANK", "1"), ("OMPI_COMM_WORLD_SIZE", "2")]).finish();
    assert!(
        refused.status == 2 && refused.stderr.contains("put the launcher inside"),
        "{}",
        refused.stderr
    );
}

#[test]
fn openmp_is_compared_under_both_compilers() {
    for toolchain in [Toolchain::OpenMp, Toolchain::Llvm] {
        let [bug, fixed] = ["bug", "ok"].map(|twin| {
            let program =
                Source::file(format!("../cases/omp_reenter.{twin}.c")).with(toolchain).build();
            compare(&program, "")
        });
        assert_eq!(proven(&bug), json!([1, ["stale-device table"]]), "{}", bug.stderr);
        fixed.assert_clean();
    }
}
