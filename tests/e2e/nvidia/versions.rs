//! Other versions of the runtime, imitated by a library in front of the real one.

use super::*;

fn run_as(version: &str, body: &str) -> Run {
    let program = build(body);
    let command = [&behind_shim(&program, "other_version")[..], &[PROGRAM]].concat();
    let run = record(&program, &[&format!("VERSION={version}")], &command);
    run.assert_clean();
    run
}

#[test]
fn whether_a_routine_counts_present_data_is_asked_of_the_runtime() {
    let body = "acc_copyin(u, sizeof u); acc_copyin(u, sizeof u);";
    for (version, count) in [("22.1", 1), ("counts", 2)] {
        let run = run_as(version, body);
        assert_eq!(rows(&run), json!([["u", 800, 0, count]]));
        assert!(!run.stderr.contains("runtime"), "{}", run.stderr);
    }
}

#[test]
fn counts_that_the_runtime_denies_are_not_shown() {
    let run = run_as("twice", r#"acc_copyin(v, sizeof v); DATA(ON(COPYIN, "u", u, 0, 100));"#);
    assert!(run.stderr.contains("another reference count"), "{}", run.stderr);
    assert_eq!(rows(&run), json!([["u", 800, null, null], ["v", 400, 0, 1]]));
}

#[test]
fn implausible_arguments_leave_only_what_is_certain() {
    let run = run_as(
        "moved",
        r#"ENTER_DATA(ON(0, (char *)(COPYIN | DYNAMIC), u, 0, 100)); COMPUTE(); acc_copyin(v, sizeof v);"#,
    );
    assert!(run.stderr.contains("passes arguments that accscope does not know"), "{}", run.stderr);
    assert_eq!(rows(&run), json!([["moved", 800, null, null], ["v", 400, 0, 1]]));
    assert_eq!(traffic(&run.report), [1, 2, 1200, 0, 0]);
}

#[test]
fn items_with_no_start_or_done_are_still_counted() {
    let run = run(
        r#"int device = 0; ON(COPYIN | DYNAMIC, "v", v, 0, 50); ON(COPY, "u", u, 0, 100); ON(PRESENT, "v", v, 0, 50);
        COMPUTE(); OFF(COPY, "u", u, 0, 100); OFF(PRESENT, "v", v, 0, 50); COMPUTE();"#,
    );
    run.assert_clean();
    assert_eq!(
        (rows(&run), traffic(&run.report)),
        (json!([["v", 400, 0, 1]]), [2, 2, 1200, 1, 800])
    );
}

#[test]
fn doctor_holds_the_table_against_the_programs_runtime() {
    let program = build(r#"DATA(ON(COPYIN, "u", u, 0, 100));"#);
    let examine = |version: &str| {
        let command = [&behind_shim(&program, "other_version")[..], &[ACCSCOPE, "doctor", PROGRAM]];
        let command = on_runtime(&[&format!("VERSION={version}")], &command.concat());
        program.command(&command[0]).args(&command[1..]).finish().stdout
    };
    assert!(examine("22.1").contains("its answers match accscope's table"), "{}", examine("22.1"));
    assert!(examine("twice").contains("another reference count"), "{}", examine("twice"));
}
