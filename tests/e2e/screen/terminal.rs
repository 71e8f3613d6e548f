//! What the screen does to the terminal. [`Pty::wait`] asserts that it has been restored.

use super::*;
use rustix::process::Signal;

#[test]
fn every_way_out_restores_it_and_ends_the_program() {
    let program = Source::file("screen/forever.c").build();
    let ways: [fn(&mut Pty) -> &mut Pty; 6] = [
        |screen| screen.press("q"),
        |screen| screen.press("\x03"),
        |screen| screen.signal(Signal::TERM),
        |screen| screen.signal(Signal::INT),
        |screen| screen.signal(Signal::HUP),
        Pty::hang_up,
    ];
    for leave in ways {
        let mut screen = run(&program, &[]);
        screen.expect("field");
        assert!(!screen.is_restored());
        leave(&mut screen).wait();
        assert!(!std::path::Path::new("/proc").join(program.read("pid")).exists());
        assert_eq!(program.report(&[TRACE]).names(), ["field"]);
    }
}

#[test]
fn it_is_restored_while_suspended() {
    let scratch = snapshots::recorded();
    let mut screen = replay(&scratch, &[TRACE]);
    screen.expect("Present table");
    screen.press("\x1a");
    eventually("the terminal", || screen.is_restored() && screen.is_stopped());
    screen.signal(Signal::CONT).press("?").expect("Keys");
    assert_eq!(screen.press("q").wait(), 0);
}

#[test]
fn a_bad_input_leaves_it_untouched() {
    let scratch = Scratch::new();
    scratch.write("bad.acct", "not a trace");
    let mut screen = replay(&scratch, &["bad.acct"]);
    assert_eq!(screen.wait(), 2);
    screen.expect("cannot read bad.acct");
}

#[test]
fn no_color_and_the_c_locale_are_honoured() {
    let scratch = snapshots::recorded();
    let mut command = scratch.accscope(&["replay", TRACE]);
    let mut screen = Pty::start(command.envs([("NO_COLOR", "1"), ("LC_ALL", "C")]), 120, 36);
    for (tab, text) in [
        ("Events", "what happened"),
        ("Findings", "Explanation"),
        ("Output", "step 1"),
        ("Table", "Present"),
    ] {
        screen.click(tab).expect(text);
        let cells = (0..36).flat_map(|y| (0..120).map(move |x| (y, x)));
        let mut colours = cells
            .filter_map(|(y, x)| screen.screen().cell(y, x))
            .flat_map(|c| [c.fgcolor(), c.bgcolor()]);
        assert!(colours.all(|colour| colour == vt100::Color::Default), "{tab}");
    }
    assert!(screen.received().is_ascii());
}

#[test]
fn a_light_terminal_gets_its_own_colours() {
    let scratch = snapshots::recorded();
    let shade = |setting| {
        let mut screen =
            Pty::start(scratch.accscope(&["replay", TRACE]).env("COLORFGBG", setting), 80, 24);
        screen.expect("1 Table");
        screen.screen().cell(1, 3).unwrap().bgcolor()
    };
    assert_eq!(["0;15", "15;0"].map(shade), [254, 237].map(vt100::Color::Idx));
}

#[test]
fn it_follows_resizes() {
    let scratch = snapshots::recorded();
    let mut screen = replay(&scratch, &[TRACE]);
    let before = screen.press("j").expect("grid: references");
    screen.resize(20, 5).expect("accscope needs");
    screen.resize(200, 50).expect("0x7f0000001000");
    screen.resize(80, 24).expect_that("the first screen", |shown| shown == before);
}
