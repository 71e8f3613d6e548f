//! Getting about in traces.

use super::*;

#[test]
fn a_finding_leads_to_its_cause_and_back() {
    let program = ocean();
    program.run();
    let at = |marker| format!("{} ▶", program.line(marker));
    let mut screen = replay(&program, &[TRACE]);
    screen.expect(&at("present(u, v, drag)"));
    let shown = screen.press("w").expect(&at("copyin(u, v, depth)"));
    assert!(row(&shown, "u").contains(&"0+1") && !shown.contains("\n grid "), "{shown}");
    let shown = screen.press("b").expect(&at("present(u, v, drag)"));
    assert!(row(&shown, "u").contains(&"1+1"));
    screen.press("<").expect("Nothing is mapped now");
    // Playback stops at the finding.
    screen.press("++++ ").expect("not-present: `drag`");
    screen.expect("space play");
}

#[test]
fn rows_are_found_by_name_and_by_a_pasted_address() {
    let program = ocean();
    let report = program.run().report;
    let depth =
        report.table().iter().find(|row| row["name"] == "depth" && row["bytes"] == 1600).unwrap();
    let mut screen = replay(&program, &[TRACE]);
    screen.expect("Present table");
    for side in ["host", "device_address"] {
        let start = u64::from_str_radix(&depth[side].as_str().unwrap()[2..], 16).unwrap();
        let shown = screen.paste(&format!("fault at ({:#x}, 8)\n", start + 800)).expect("1 of ");
        assert!(shown.contains("▸depth"), "{shown}");
        assert!(screen.press(key::ESCAPE).expect_no("1 of ").contains("▸depth"));
    }
    screen.press("/0x10\r").expect("No mapping holds 0x10");
    assert!(screen.press("/mirror\r").expect("1 of ").contains("▸coef"));
    screen.press("/drag\r").click("Events").expect_that("one event", |shown| {
        shown.contains("what happened")
            && shown.lines().filter(|line| line.contains("kernel ")).count() == 1
    });
}

#[test]
fn a_healthy_run_opens_where_most_was_mapped() {
    let program = Source::file("screen/doubling.c").build();
    program.run();
    let mut screen = replay(&program, &[TRACE]);
    screen.expect("2 mappings");
    let first = |name: &'static str| {
        move |shown: &str| shown.lines().nth(4).is_some_and(|row| row.contains(name))
    };
    screen.click("size").expect_that("the largest first", first("tide"));
    screen.press("S").expect_that("the smallest first", first("level"));
    screen.press(">").expect("Nothing is mapped any more");
    screen.click("Findings").expect("no errors or warnings");
}

#[test]
fn the_newer_side_is_shown_with_the_line_that_made_it_so() {
    let program = Source::file("screen/doubling.c").build();
    program.run();
    let mut screen = replay(&program, &[TRACE]);
    screen.press("/level\r>").expect("Nothing is mapped any more");
    let shown =
        (0..).map(|_| step_back(&mut screen)).find(|shown| shown.contains("device newer")).unwrap();
    assert!(row(&shown, "level").contains(&"device"), "{shown}");
    let span = shown.lines().find_map(|line| line.split_once("device newer")).unwrap().1;
    assert!(span.contains(&format!("doubling.c:{}", program.line("parallel loop"))), "{shown}");
}

fn step_back(screen: &mut Pty) -> String {
    let position =
        |shown: &str| shown.rsplit("event ").next().unwrap().split('/').next().unwrap().to_owned();
    let before = position(&screen.expect("event "));
    assert_ne!(before, "1");
    screen.press(key::LEFT).expect_that("an earlier event", |shown| position(shown) != before)
}

#[test]
fn a_job_opens_on_the_rank_that_failed() {
    let program = Source::file("screen/ranks.c").build();
    std::fs::create_dir(program.path("job")).unwrap();
    for rank in ["0", "1", "2", "3"] {
        let mut command =
            program.accscope(&["run", "--device", "virtual", "-o", "job/%r.acct", "--", PROGRAM]);
        command.envs([("OMPI_COMM_WORLD_RANK", rank), ("OMPI_COMM_WORLD_SIZE", "4")]).finish();
    }
    let mut screen = replay(&program, &["job"]);
    assert!(screen.expect("not-present: `halo`").contains("rank 2/4"));
    assert!(screen.press("r").expect("rank 2 failed first").contains("▸rank 2"));
    let shown = screen.press("kk\r").expect("rank 0/4");
    assert!(shown.contains("exited 0") && !shown.contains("not-present"), "{shown}");
    screen.click("Findings").expect("ranks-share-device");
    screen.press("[").expect("rank 3/4");
}

#[test]
fn an_event_is_gone_to_by_number_from_every_view() {
    let scratch = snapshots::recorded();
    let mut screen = replay(&scratch, &[TRACE]);
    screen.expect("not-present");
    for view in 1..=7 {
        screen.press(&format!("{view}:{}\r", view + 3)).expect(&format!("event {}/", view + 3));
    }
}

#[test]
fn enter_opens_the_finding_that_a_search_has_left() {
    let trace = in_repository("demos/mpi/bug.acct");
    let scratch = Scratch::new();
    let mut screen = replay(&scratch, &[trace.to_str().unwrap()]);
    screen.expect("not-present");
    screen.press("1/ranks\r5").expect("1 of 1");
    screen.press(key::ENTER).expect("Present table");
    screen.press("/\r5").expect("2 of 2");
}

#[test]
fn a_growing_trace_is_followed() {
    let program = Source::file("screen/forever.c").build();
    let _recorder = program.recorder(&[], &[PROGRAM]).start();
    eventually("the program", || program.path("pid").exists());
    let mut screen = replay(&program, &["--follow", TRACE]);
    assert!(screen.expect("field").contains("following"));
    program.write("stop", "");
    screen.expect("exited 3");
}

#[test]
fn a_long_run_with_a_large_table_is_sorted_searched_and_rewound() {
    let program = Source::file("screen/many.c").build();
    program.recorder(&["--no-check"], &[PROGRAM]).finish().success();
    let mut screen = replay(&program, &[TRACE]);
    screen.expect(" 25001 mappings,");
    screen.click("size").expect("▸odd");
    screen.press("/!odd\r").expect("25000 of 25001 mappings");
    // Each mapping is a directive and then its placing, and `odd` is the last.
    let events = program.report(&[TRACE]).count("events");
    let shown = screen.press(&format!("/\r:{}\r", events - 2002)).expect(" 24001 mappings,");
    assert!(!shown.contains("▸odd"), "{shown}");
    screen.press("hh").expect(" 24000 mappings,");
}

#[test]
fn without_a_terminal_it_points_to_report() {
    let done = Scratch::new().accscope(&["replay", "any.acct"]).finish();
    assert!(done.status == 2 && done.stderr.contains("accscope report"), "{done:?}");
}
