//! NVIDIA's runtime, through a stand-in for it; and the profiling interface, through the real libgomp.

use crate::support::*;
use serde_json::{Value, json};

/// Builds a program whose `main` has this body, from line 5, against the stand-in.
fn build(body: &str) -> Scratch {
    let scratch = Scratch::new();
    let header = in_repository("tests/programs/nvidia");
    let include = format!("-I{}", header.display());
    let runtime = Source::file("nvidia/acchost.c").with(Toolchain::Plain);
    runtime.flags(&[&include, "-shared", "-fPIC", "-ldl"]).build_in(&scratch, "libacchost.so");
    let text = format!(
        "#include <stdio.h>\n#include \"acchost.h\"\ndouble u[100], v[50], w[10];\n\
         int main(void) {{\n{body}\n}}\n"
    );
    let program = Source::text("model.c", &text).with(Toolchain::Plain);
    program
        .flags(&[&include, "-L.", "-lacchost", "-Wl,-rpath,$ORIGIN"])
        .build_in(&scratch, PROGRAM);
    scratch
}

fn run(body: &str) -> Run {
    build(body).record(&[], &[PROGRAM])
}

/// The name, size and counts of each row, in order of name.
fn rows(run: &Run) -> Value {
    let mut table = run.report.table().to_vec();
    table.sort_by_key(|row| row["name"].to_string());
    table.iter().map(|r| json!([r["name"], r["bytes"], r["structured"], r["dynamic"]])).collect()
}

fn traffic(run: &Run) -> [u64; 5] {
    ["kernels", "uploads", "upload_bytes", "downloads", "download_bytes"]
        .map(|f| run.report.count(f))
}

#[track_caller]
fn only_alarm(run: &Run) -> Value {
    let [alarm] = run.report.alarms()[..] else { panic!("{}", run.stderr) };
    json!([alarm["kind"], alarm["variable"], alarm["line"]])
}

const HEALTHY: &str = r#"
    ON("w[:10]", w, 0, 10, COPYIN | DYNAMIC); ON("w[:10]", w, 0, 10, COPYIN | DYNAMIC);
    long result = ON("u[:100]", u, 0, 100, COPY); ON("v[:50]", v, 0, 50, COPYIN);
    ON("u[:100]", u, 0, 100, PRESENT); KERNEL(); OFF("u[:100]", u, 0, 100, PRESENT);
    UPDATE_SELF("w[:10]", w, 10);
    OFF("u[:100]", u, 0, 100, COPY); OFF("v[:50]", v, 0, 50, COPYIN);
    fprintf(stderr, "result %ld %.2f %d %d %d %d %d %.1f\n", result, 0.25, 1, 2, 3, 4, 5, 6.5);"#;

#[test]
fn a_healthy_run_has_names_counts_and_each_transfer_once() {
    let run = run(HEALTHY);
    run.assert_clean();
    assert!(run.stderr.starts_with("result 99 0.25 1 2 3 4 5 6.5\n"), "{}", run.stderr);
    assert_eq!(rows(&run), json!([["w", 80, 0, 2]]));
    assert_eq!(traffic(&run), [1, 3, 1280, 2, 880]);
    assert!(run.report.table()[0]["device_address"].is_string());
}

#[test]
fn the_calls_alone_give_the_table_and_the_transfers() {
    let run = build(HEALTHY).record(&[], &["env", "STANDIN_NO_PROFILING=1", PROGRAM]);
    run.assert_clean();
    assert_eq!(rows(&run), json!([["w", 80, 0, 2]]));
    assert_eq!(traffic(&run), [0, 3, 1280, 2, 880]);
}

#[test]
fn a_section_is_found_whichever_address_the_compiler_passes() {
    for passes_base in [0, 1] {
        let run = run(&format!(
            r#"standin_passes_base = {passes_base}; printf("%p", (void *)&u[20]);
            ON("u[20:30]", u, 20, 30, COPYIN | DYNAMIC); ON("u[25:5]", u, 25, 5, COPYIN | DYNAMIC);"#
        ));
        run.assert_clean();
        assert_eq!(rows(&run), json!([["u", 240, 0, 2]]));
        assert_eq!(run.report.table()[0]["host"], *run.stdout);
    }
}

#[test]
fn a_missing_descriptor_is_explained_and_the_tables_agree() {
    let scratch = build(
        r#"double *p = u; standin_map_silently(w, 80, -1, "_constants_16");
        ON("p(:)", u, 0, 100, COPYIN);
        ON("p$p", &p, 0, 1, PRESENT | IMPLICIT);"#,
    );
    let run = scratch.record(&[], &[PROGRAM]);
    assert_eq!((run.status, only_alarm(&run)), (1, json!(["not-present", "p$p", 7])));
    assert!(run.stderr.contains("`p` is present on device 0, but its descriptor `p$p` is not"));
    assert!(run.stderr.contains("compute capability 9.0, threadid=1\nhost:"), "{}", run.stderr);
    assert!(!run.stderr.contains("differed"), "{}", run.stderr);
    assert_eq!(rows(&run), json!([["_constants_16", 80, 0, 1], ["p", 800, 1, 0]]));
}

#[test]
fn the_runtimes_table_wins_where_it_differs_from_the_shadow() {
    let run = run(r#"ON("v", v, 0, 50, COPYIN); standin_map_silently(u, 400, 3, "half");
        ON("u", u, 0, 100, COPYIN);"#);
    assert_eq!(only_alarm(&run), json!(["partially-present", "u", 6]));
    assert!(run.stderr.contains("overlaps the mapping of `half` by 400 bytes"), "{}", run.stderr);
    assert!(run.stderr.contains("differed from accscope's in 1 row"), "{}", run.stderr);
}

#[test]
fn failures_outside_data_clauses_have_their_lines() {
    let update = run(r#"UPDATE_SELF("v(:)", v, 50);"#);
    assert_eq!(only_alarm(&update), json!(["not-present", "v", 5]));
    let fault = run("KERNEL();\nstandin_fault(__FILE__, __func__, __LINE__);");
    assert_eq!(only_alarm(&fault), json!(["device-fault", null, 6]));
    assert_eq!(fault.report.finding("device-fault")["related"][0]["line"], 5);
}

#[test]
fn implausible_arguments_leave_only_what_is_certain() {
    let run = run(r#"long result = ON((char *)7, u, 0, 100, COPYIN | DYNAMIC);
        ON("v[:50]", v, 0, 50, COPYIN); KERNEL(); OFF("v[:50]", v, 0, 50, COPYIN);
        ON("w[:10]", w, 0, 10, COPYIN | DYNAMIC); return result != 99;"#);
    run.assert_clean();
    assert!(run.stderr.contains("passes arguments that accscope does not know"), "{}", run.stderr);
    assert_eq!(rows(&run), json!([["w", 80, null, null], [null, 800, null, null]]));
    assert_eq!(traffic(&run), [1, 3, 1280, 0, 0]);
}

#[test]
fn routines_are_counted_or_passed_through() {
    let run = run(
        r#"double *copy = acc_copyin(u, sizeof u); acc_copyin(u, sizeof u); acc_copyin(v, sizeof v);
        ON("u", u, 0, 100, PRESENT); OFF("u", u, 0, 100, PRESENT);
        acc_delete(v, sizeof v); acc_wait(3); return !copy || copy == u || standin_waits != 3;"#,
    );
    run.assert_clean();
    assert_eq!(rows(&run), json!([["u", 800, 0, 2]]));
}

#[test]
fn managed_data_is_counted_and_never_moved() {
    let run = run(r#"standin_is_managed = 1; ON("u", u, 0, 100, COPYIN | DYNAMIC); KERNEL();"#);
    run.assert_clean();
    assert_eq!(run.report.table()[0]["kind"], "managed");
    assert_eq!(traffic(&run), [1, 0, 0, 0, 0]);
}

const TWO_KERNELS: &str = "int main(void) {\n  int n = 0;\n  for (int i = 0; i < 2; i++) {\n\
                           #pragma acc serial copy(n)\n    n++;\n  }\n  return n != 2;\n}\n";

#[test]
fn a_shared_libgomp_is_not_counted_twice() {
    let run = Source::text("two.c", TWO_KERNELS).build().run();
    run.assert_clean();
    assert_eq!(traffic(&run), [2, 2, 8, 2, 8]);
}

#[test]
fn a_static_libgomp_is_seen_through_the_profiling_interface() {
    let source = Source::text("two.c", TWO_KERNELS).flags(&["-l:libgomp.a", "-Wl,--as-needed"]);
    let run = source.build().run_with(&["--log", "-"], &[]);
    run.assert_clean();
    // With no device to be had, it reports its constructs as run on the host.
    let logged = |line: &&str| line.contains("kernel") && line.contains("on the host");
    assert_eq!(run.stdout.lines().filter(logged).count(), 2, "{}", run.stdout);
}
