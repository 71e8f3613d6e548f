//! The Memory view, and reading a GPU's memory.

use super::*;

/// The Memory view at the event where the most is on the device.
fn at_its_fullest(program: &Program, columns: u16, rows: u16) -> Pty {
    let mut screen = replay(program, columns, rows);
    screen.expect("Memory");
    screen.press(">").click("Memory").expect("Enter goes to");
    screen.press(key::ENTER).expect("addresses");
    screen
}

#[test]
fn mappings_show_inside_the_allocations_that_hold_them() {
    let program = build(source("packed.c").with(Toolchain::OpenAcc), |_| {});
    program.run_with(ON_GPU, &[]).assert_clean();
    let mut screen = at_its_fullest(&program, 80, 24);
    insta::assert_snapshot!("packed", view(&screen.expect("no owner")));
}

#[test]
fn a_program_with_no_table_shows_its_allocations() {
    let program = build(source("allocations.c").flags(LINKED), |_| {});
    program.run_with(ON_GPU, &[]).assert_clean();
    let mut screen = at_its_fullest(&program, 132, 36);
    let by_address = view(&screen.expect("staging"));
    let by_size = view(&screen.resize(80, 24).press("s").expect("size↓"));
    insta::assert_snapshot!("allocations", format!("{by_address}\n\n{by_size}"));
}

#[test]
fn a_held_program_shows_the_values_on_its_gpu() {
    let program = build(source("packed.c").with(Toolchain::OpenAcc), |_| {});
    let place = format!("packed.c:{}", program.line("the last directive"));
    let mut command = program.accscope(&["run", "-o", TRACE, "--break", &place]);
    let mut screen = Pty::start(command.args(ON_GPU).args(["--", PROGRAM]), 132, 36);
    screen.expect(&place);
    let shown = screen.press("/salt\r").expect("1 of 2000 differ");
    assert!(shown.contains("35.5") && shown.contains("36.5"), "{shown}");
}
