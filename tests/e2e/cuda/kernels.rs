//! Kernels that libgomp's own plug-in launches on the stand-in.

use super::*;
use accscope::event::{Construct, Driver, DriverCall, EventKind};

fn kernels() -> Program {
    let flags = ["-foffload=nvptx-none", "-no-pie", "-pthread"];
    build(source("kernels.c").with(Toolchain::OpenAcc).flags(&flags), |_| {})
}

/// What the driver was asked and from where, without the addresses, which change between runs.
fn driver_calls(program: &Program) -> Vec<String> {
    let is_steady = |word: &&str| !word.contains("0x");
    let log = log(program);
    let calls = log.lines().filter(|line| line.contains("kernels.c:") && line.contains(" driver "));
    let steady = |line: &str| {
        line[line.find("kernels.c:").unwrap()..].split(' ').filter(is_steady).collect::<String>()
    };
    calls.map(steady).collect()
}

fn launches_on(program: &Program, wanted: u16) -> usize {
    let is_launch = |kind: &EventKind| matches!(kind, EventKind::Driver(Driver { device, call: DriverCall::Launch { .. }, .. }) if *device == wanted);
    program.recorded().events.iter().filter(|event| is_launch(&event.kind)).count()
}

/// `--pages` makes every call take the full path.
#[test]
fn the_fast_path_records_what_the_full_path_does() {
    let program = kernels();
    let [short, full] = [ON_GPU, &["--device", "gpu", "--pages"]].map(|options| {
        let run = program.run_with(options, &["steps"]);
        run.assert_clean();
        assert_eq!([0, 1].map(|device| launches_on(&program, device)), [80, 40]);
        (run.report["driver"].clone(), driver_calls(&program))
    });
    assert_eq!(short, full);
    assert!(short.1.len() > 3 * 120, "{:?}", short.1);
}

#[test]
fn a_failure_on_the_fast_path_is_found_at_its_directive() {
    let program = kernels();
    let run = program.run_with(ON_GPU, &["fault"]);
    assert_eq!(run.report.finding("device-fault")["line"], program.line("faults"));
    let log = log(&program);
    assert!(log.contains("driver failed cuStreamSynchronize"), "{log}");
}

#[test]
fn a_stop_is_left_out_only_if_its_callers_are_the_same() {
    let program = kernels();
    program.run_with(ON_GPU, &["callers"]).assert_clean();
    let recorded = program.recorded();
    let catalog = &recorded.catalog;
    let callers: Vec<u64> = (recorded.directives())
        .filter(|(_, directive)| directive.construct == Construct::Kernel)
        .map(|(site, _)| catalog.site(catalog.site(site).caller).line.unwrap().into())
        .collect();
    let expected = ["first", "first", "second", "third"];
    assert_eq!(callers, expected.map(|which| program.line(&format!("the {which} caller"))));
}

fn assert_kernels_were_given(program: &Program, names: &[&str]) {
    let recorded = program.recorded();
    let items = recorded.directives().flat_map(|(_, directive)| &directive.items);
    let named: Vec<_> = items.filter_map(|item| recorded.catalog.name(item.var)).collect();
    assert!(names.iter().all(|name| named.contains(name)), "{}", log(program));
}

#[test]
fn threads_that_run_ahead_of_their_stops_keep_their_locals_until_they_are_named() {
    let program = kernels();
    for _ in 0..10 {
        program.run_with(ON_GPU, &["threads"]).assert_clean();
        assert_kernels_were_given(&program, &["north", "south", "east", "west"]);
    }
}

#[test]
fn a_directive_that_will_crash_is_named_first() {
    let program = kernels();
    assert_eq!(program.run_with(ON_GPU, &["crash"]).status, 128 + libc::SIGSEGV);
    assert_kernels_were_given(&program, &["gone"]);
}

#[test]
fn two_threads_openmp_kernels_do_not_wait_for_each_other() {
    let flags = ["-foffload=nvptx-none", "-no-pie"];
    let program = build(source("two_threads.c").with(Toolchain::OpenMp).flags(&flags), |_| {});
    for checks in ["--no-check", "--check"] {
        let run = program.record(&["--device", "gpu", checks], &["timeout", "120", PROGRAM]);
        assert_eq!((run.status, run.stdout.as_str()), (0, "done\n"), "{}", run.stderr);
        assert_eq!(run.report["summary"]["kernels"], 6000);
    }
}

#[test]
fn a_byte_that_watching_all_would_not_follow_either_gets_advice_that_works() {
    let flags = ["-foffload=nvptx-none", "-no-pie"];
    let program = build(source("bytes.c").with(Toolchain::OpenAcc).flags(&flags), |_| {});
    let is_advised = |arguments: &[&str]| {
        let run = program.run_with(&["--device", "gpu", "--check", "--watch-all"], arguments);
        run.assert_clean();
        run.report["summary"]["coverage"]["gaps"].to_string().contains("a directive of its own")
    };
    assert_eq!([is_advised(&[]), is_advised(&["apart"])], [true, false]);
}
