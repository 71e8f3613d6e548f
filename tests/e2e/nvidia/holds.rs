//! Holding a program before a directive, and at its failure.

use super::*;

const STEPS: &str = r#"u[0] = 1; ENTER_DATA(ON(COPYIN | DYNAMIC, "u", u, 0, 100));
    u[0] = 2; UPDATE(TO_DEVICE("u", u, 0, 100));
    u[0] = 3; KERNEL(ON(PRESENT, "u", u, 0, 100); ON(PRESENT, "v", v, 0, 50), , );"#;

fn watch(program: &Program, options: &[&str]) -> Pty {
    let command = on_runtime(&[], &[PROGRAM]);
    let mut accscope = program.accscope(&["run", "--device", "gpu", "-o", TRACE]);
    accscope.args(options).arg("--").args(command);
    Pty::start(&mut accscope, 132, 36)
}

/// Waits until the first element of `u` reads so on the host and on the device.
fn expect_values(screen: &mut Pty, host: &str, device: &str) {
    screen.expect_that("the values", |shown| {
        let mut lines = shown.lines().filter_map(|line| line.split_once("u[0]"));
        lines.any(|(_, values)| values.split_whitespace().take(2).eq([host, device]))
    });
}

#[test]
fn a_breakpoint_holds_before_the_runtime_acts_and_a_failure_shows_both_copies() {
    let program = build(STEPS);
    let mut screen = watch(&program, &["--break", "model.c:6"]);
    screen.expect_that("the update", |shown| shown.contains("stopped: ") && shown.contains("6 ▶"));
    expect_values(&mut screen, "2.0", "1.0");
    screen.press("c").expect("not-present: `v` is not on device 0");
    screen.expect("stopped: FATAL");
    expect_values(&mut screen, "3.0", "2.0");
    screen.press("c").expect("failed: FATAL");
    assert_eq!(screen.press("q").wait(), 1);
}

#[test]
fn a_breakpoint_on_a_variable_holds_once_before_each_of_its_directives() {
    let program = build(STEPS);
    let mut screen = watch(&program, &["--break", "u"]);
    for line in 5..=7 {
        screen.expect_that("the next", |shown| {
            shown.contains("stopped: u") && shown.contains(&format!("{line} ▶"))
        });
        screen.press("c");
    }
    screen.expect("stopped: FATAL");
}

#[test]
fn each_step_is_one_directive() {
    let program = build(STEPS);
    let mut screen = watch(&program, &["--step"]);
    for line in 5..=7 {
        screen.expect_that("the next", |shown| {
            shown.contains("paused") && shown.contains(&format!("{line} ▶"))
        });
        screen.press(key::RIGHT);
    }
    screen.expect("stopped: FATAL");
}
