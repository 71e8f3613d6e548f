//! The explanations of failures and leaks, in programs of several shapes.

use crate::support::*;
use serde_json::Value;

/// Runs a C program whose `main` has this body, from line 6.
fn run_c(toolchain: Toolchain, options: &[&str], body: &str) -> Run {
    let text = format!(
        "#include <openacc.h>\n#include <stdlib.h>\ndouble u[100], v[50], *fields[40];\n\
         struct mesh {{ int n; double *x; }} mesh;\nint main(void) {{\n{body}\n}}\n"
    );
    Source::text("shape.c", &text).with(toolchain).build().run_with(options, &[])
}

fn run(body: &str) -> Run {
    run_c(Toolchain::OpenAcc, &[], body)
}

/// The run's one alarm, which must be of this kind and at this line.
#[track_caller]
fn alarm<'a>(run: &'a Run, kind: &str, line: u64) -> &'a Value {
    let [alarm] = run.report.alarms()[..] else { panic!("{}", run.stderr) };
    assert_eq!((&alarm["kind"], &alarm["line"]), (&kind.into(), &line.into()), "{}", run.stderr);
    alarm
}

#[track_caller]
fn assert_says(run: &Run, words: &str) {
    assert!(run.stderr.contains(words), "no `{words}` in:\n{}", run.stderr);
}

#[test]
fn absent_data_says_where_it_was_unmapped() {
    let run = run("#pragma acc enter data copyin(u)\n#pragma acc exit data delete(u)\n\
                   #pragma acc update self(u[10:20])");
    let alarm = alarm(&run, "not-present", 8);
    assert_eq!((&alarm["variable"], &alarm["related"][0]["line"]), (&"u".into(), &7.into()));
    assert_says(&run, "`#pragma acc enter data copyin(u[10:20])`");
}

#[test]
fn absent_data_says_which_device_has_it() {
    let run =
        run("#pragma acc enter data copyin(u)\nacc_set_device_num(1, acc_get_device_type());\n\
                   #pragma acc serial present(u)\nu[0] = 1;");
    assert_eq!(alarm(&run, "not-present", 8)["message"], "`u` is on device 0, not on device 1");
}

#[test]
fn an_absent_parent_is_told_from_its_member() {
    let run = run("mesh.x = malloc(80);\n#pragma acc enter data attach(mesh.x)");
    alarm(&run, "not-present", 7);
    assert_says(&run, "map the parent first, with `#pragma acc enter data copyin(mesh)`");
}

#[test]
fn a_parent_that_the_same_directive_maps_too_late_is_pointed_out() {
    let run = run("struct mesh *m = &mesh; m->x = malloc(80);\n\
                   #pragma acc enter data copyin(m[0:1]) copyin(m->x[0:10])");
    alarm(&run, "not-present", 7);
    assert_says(&run, "this directive maps `m` too");
    assert_says(&run, "`#pragma acc enter data copyin(m[0:1])`");
}

#[test]
fn a_wild_address_is_not_called_null() {
    let run = run("volatile long far = 1L << 57;\n#pragma acc serial copy(u)\nu[0] = u[far];");
    assert_eq!(run.report.alarms().len(), 1, "{}", run.stderr);
    assert_says(&run, "reads address 0x1000");
}

#[test]
fn a_packed_section_is_called_a_temporary() {
    let source = "program main\n  real :: grid(20, 20) = 1\n  !$acc enter data copyin(grid)\n\
                  call double(grid(3, :))\ncontains\n  subroutine double(row)\n  real :: row(20)\n\
                  !$acc kernels present(row)\n  row = 2 * row\n  !$acc end kernels\nend\nend\n";
    let run = Source::text("packed.f90", source).build().run();
    assert_eq!(alarm(&run, "not-present", 8)["variable"], "row");
    assert_says(&run, "temporary copy");
}

#[test]
fn a_routine_that_was_given_a_copy_is_pointed_out() {
    let source = "use openacc\ntype t\nreal, pointer :: q(:)\nend type\ntype(t) :: s\nreal, pointer :: p(:)\n\
                  allocate(s%q(50)); p => s%q\ncall acc_copyin(s%q)\n!$acc update self(p)\nend\n";
    let run = Source::text("copied.f90", source).build().run();
    assert_eq!(alarm(&run, "not-present", 9)["related"][0]["line"], 8);
    assert_says(&run, "declare what line 8 passes `contiguous`");
    let mended =
        Source::text("copied.f90", &source.replace("pointer ::", "pointer, contiguous ::"));
    assert!(mended.build().run().report.alarms().is_empty());
}

#[test]
fn a_local_that_the_runtime_will_not_map_again_is_named() {
    let body = "double rate = 2;\n#pragma acc enter data copyin(rate)\n\
                #pragma acc kernels\nfor (int i = 0; i < 9; i++) u[i] *= rate;";
    let run = run_c(Toolchain::OpenAcc, &[], body);
    assert_eq!(run.report.finding("partially-present")["variable"], "rate");
    assert_says(&run, "add `present(rate)` here");
}

#[test]
fn an_overlap_gives_both_ranges_in_elements_and_a_fix_in_its_dialect() {
    let body = "#pragma omp target enter data map(to: u[0:40])\n\
                #pragma omp target map(tofrom: u[30:50])\nu[31] = 1;";
    let run = run_c(Toolchain::OpenMp, &[], body);
    assert_eq!(alarm(&run, "partially-present", 7)["related"][0]["line"], 6);
    assert_says(&run, "u[30] to u[79], 50 × double");
    assert_says(&run, "u[0] to u[39], 40 × double");
}

#[test]
fn a_full_device_names_what_was_wanted_and_what_holds_it() {
    let body = "double *big = calloc(1, 700000), *more = calloc(1, 600000);\n\
                #pragma acc enter data copyin(big[0:87500])\n#pragma acc enter data create(more[0:75000])";
    let run = run_c(Toolchain::OpenAcc, &["--device-memory", "1M"], body);
    assert_eq!(alarm(&run, "out-of-memory", 8)["variable"], "more");
    assert_says(&run, "700.0 kB is held by `big`");
}

#[test]
fn a_null_from_acc_malloc_is_a_warning() {
    let run =
        run_c(Toolchain::OpenAcc, &["--device-memory", "1M"], "return !!acc_malloc(1 << 24);");
    assert_eq!((run.status, &alarm(&run, "out-of-memory", 6)["severity"]), (0, &"warning".into()));
    assert_says(&run, "more than the whole device");
}

#[test]
fn any_other_failure_is_quoted_with_what_came_before() {
    let run = run("#pragma acc enter data copyin(u)\nacc_unmap_data(u);");
    alarm(&run, "runtime-error", 7);
    assert_says(&run, "has not been mapped by 'acc_map_data'");
    assert_says(&run, "enter data at shape.c:6");
}

#[test]
fn a_refusal_that_does_not_come_is_only_a_note() {
    use accscope::event::*;
    use accscope::findings::{Analyser, Kind, Severity};
    let (var, modifiers, waits) = Default::default();
    let item = Item { host: 0x1000, bytes: 8, other: 0, var, clause: Clause::Present, modifiers };
    let (dialect, construct, items) = (Dialect::OpenAcc, Construct::Kernel, vec![item].into());
    let kernel = Directive {
        dialect,
        construct,
        routine: false,
        device: Some(0),
        queue: None,
        waits,
        items,
    };
    let mut sink = Analyser::default();
    for kind in [EventKind::Directive(kernel), EventKind::End] {
        let (time, process, thread, site) = Default::default();
        sink.event(&Event { time, process, thread, site, kind });
    }
    let found = sink.analysis.findings(&sink.catalog).list;
    let found: Vec<_> = found.iter().map(|f| (f.kind, f.severity, f.event)).collect();
    assert_eq!(found, [(Kind::RuntimeError, Severity::Note, 1)]);
}

const KERNEL: &str = "#pragma acc serial copy(v)\nv[0]++;\n";

#[test]
fn blocks_that_pile_up_between_kernels_are_a_leak() {
    let leaking =
        format!("for (int step = 0; step < 30; step++) {{\nacc_malloc(1000);\n{KERNEL}}}");
    assert_eq!(alarm(&run(&leaking), "leak", 7)["count"], 30);
    let failed = run(&format!("{leaking}\nreturn 3;"));
    assert!(failed.report.findings().iter().all(|finding| finding["kind"] != "leak"));
}

#[test]
fn buffers_that_are_set_up_once_are_no_leak() {
    let run = run(&format!(
        "for (int f = 0; f < 20; f++) {{\nfields[f] = acc_malloc(1000);\n{KERNEL}}}\n\
         for (int step = 0; step < 50; step++) {{\n{KERNEL}}}"
    ));
    run.assert_clean();
    assert_eq!(run.report.finding("leak")["severity"], "note");
}

#[test]
fn fields_that_are_mapped_once_and_used_again_are_no_leak() {
    let each =
        "for (int f = 0; f < 40; f++) {\ndouble *p = fields[f] ?: (fields[f] = calloc(8, 8));\n";
    let kernel =
        "#pragma acc parallel loop present(p[0:8])\nfor (int i = 0; i < 8; i++) p[i] = f;\n";
    let set_up = format!("{each}#pragma acc enter data create(p[0:8])\n{kernel}}}\n");
    for later in [kernel, "#pragma acc update self(p[0:8])\n"] {
        run(&format!("{set_up}{each}{later}}}")).assert_clean();
    }
}
