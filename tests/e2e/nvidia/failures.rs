//! The runtime's fatal errors.

use super::*;

#[test]
fn routines_have_their_rows_named_and_their_failures_blamed() {
    let program = link(Source::file("nvidia/routines.c"));
    let all = json!([
        ["grid", 16, 0, 1],
        ["grid.dx", 80, 0, 1],
        ["heat", 1600, 0, 1],
        ["mask", 400, 0, 1],
        ["salt", 800, 0, 1],
        ["wind", 800, 0, 1]
    ]);
    let run = |mode| record(&program, &[], &[PROGRAM, mode]);
    let (ok, partial, absent, oom) = (run("ok"), run("partial"), run("absent"), run("oom"));
    ok.assert_clean();
    assert_eq!((rows(&ok), rows(&partial)), (all.clone(), all));
    assert!(partial.report.table().iter().all(|row| row["kind"] == "mapped"));
    assert_eq!(
        only_alarm(&partial),
        json!(["partially-present", "salt", program.line("sizeof salt")])
    );
    assert_eq!(
        only_alarm(&absent),
        json!(["not-present", "heat", program.line("acc_update_self(heat")])
    );
    assert_eq!(absent.report.names().len(), 5);
    assert!(
        cited_lines(absent.report.finding("not-present"))
            .contains(&program.line("acc_delete(heat"))
    );
    assert_eq!(only_alarm(&oom), json!(["out-of-memory", null, program.line("<< 40")]));
    assert_eq!(oom.report.finding("out-of-memory")["severity"], "error");
    assert!([&ok, &partial, &absent, &oom].iter().all(|run| !run.stderr.contains("accscope's")));
}

#[test]
fn each_refusal_names_its_variable_and_line() {
    for (body, kind) in [
        (r#"DATA(ON(COPYIN, "w", w, 0, 10); ON(PRESENT, "u", u, 0, 100));"#, "not-present"),
        (r#"KERNEL(ON(PRESENT, "u", u, 0, 100), , );"#, "not-present"),
        (r#"UPDATE(TO_HOST("u(:)", u, 0, 100));"#, "not-present"),
        (r#"UPDATE(TO_DEVICE("u(:)", u, 0, 100));"#, "not-present"),
        ("acc_copyin(v, 8); acc_update_device(u, sizeof u);", "not-present"),
        ("acc_copyin(v, 8); __pgi_uacc_get_deviceptr(u, 0);", "not-present"),
        (r#"acc_copyin(u, 80); UPDATE(TO_HOST("u", u, 0, 100));"#, "partially-present"),
        (
            r#"acc_copyin(u, 80); ENTER_DATA(ON(COPYIN | DYNAMIC, "u", u, 5, 10));"#,
            "partially-present",
        ),
        ("acc_copyin(u, 80); acc_delete(u, sizeof u);", "partially-present"),
        ("acc_copyin(u, 80); acc_map_data(u, acc_malloc(80), 80);", "partially-present"),
        (r#"acc_copyin(u, 80); DATA(ON(CREATE | IN, "u", u, 0, 10));"#, "partially-present"),
        (r#"DATA(ON(ALLOCATE, "u", u, 0, 1l << 36));"#, "out-of-memory"),
        (
            r#"acc_set_device_num(0, NVIDIA); __pgi_uacc_mirror_alloc(1l << 36, 8, __LINE__, "u", u, 0);"#,
            "out-of-memory",
        ),
    ] {
        let run = run(body);
        assert_eq!(
            (run.status, only_alarm(&run)),
            (1, json!([kind, "u", 5])),
            "{body}\n{}",
            run.stderr
        );
        assert!(!run.stderr.contains("accscope's"), "{body}\n{}", run.stderr);
    }
}

#[test]
fn a_present_clause_says_that_the_mapping_was_too_short() {
    let run = run("acc_copyin(u, 400);\nDATA(ON(PRESENT, \"u\", u, 0, 100));");
    let message = "`u` is not all present: its mapping at line 5 is too short, at 400 of 800 bytes";
    assert_eq!(run.report.finding("partially-present")["message"], message);
}

#[test]
fn a_missing_descriptor_is_explained() {
    let run = run(r#"double *p = u; DATA(ON(COPYIN, "p(:)", p, 0, 100));
        KERNEL(ON(PRESENT | IMPLICIT, "p$p", &p, 0, 1), , );"#);
    assert_eq!((run.status, only_alarm(&run)), (1, json!(["not-present", "p$p", 6])));
    assert!(run.stderr.contains("`p` is present on device 0, but its descriptor `p$p` is not"));
    assert_eq!(rows(&run), json!([["p", 800, 1, 0]]));
}

#[test]
fn data_on_another_device_is_pointed_out() {
    let program = build(
        "acc_copyin(u, sizeof u); acc_set_device_num(1, NVIDIA);\nacc_update_self(u, sizeof u);",
    );
    let run = record(&program, &["NO_GPU_DEVICES=2"], &[PROGRAM]);
    assert_eq!(run.report.finding("not-present")["message"], "`u` is on device 0, not on device 1");
}

#[test]
fn a_kernels_fault_is_laid_at_the_kernel() {
    let run = run("void *dlsym(void *, char *); queue = 1; acc_copyin_async(u, sizeof u, 1);\n\
         COMPUTE(*(int *)dlsym(0, \"no_gpu_fault\") = 700);\nWAIT(1);");
    assert_eq!(only_alarm(&run)[0], "device-fault");
    let lines = cited_lines(run.report.finding("device-fault"));
    assert!(lines.contains(&6) && lines.contains(&7), "{}", run.stderr);
}

#[test]
fn a_failure_is_seen_before_the_programs_own_error_routine() {
    let run = run(
        "void acc_set_error_routine(void *); acc_set_error_routine(abort); acc_copyin(v, 8);\nacc_update_self(u, sizeof u);",
    );
    assert_eq!((run.status, only_alarm(&run)), (134, json!(["not-present", "u", 6])));
}
