//! Managed pages, from scripted CUPTI records.

use super::*;

const WITH_PAGES: &[&str] = &["--device", "gpu", "--pages"];

fn scripted() -> Program {
    let cupti = ["-Wl,--no-as-needed", "-l:libcupti.so.13"];
    build(source("pages.c").flags(LINKED).flags(&cupti), |_| {})
}

#[test]
fn scripted_records_give_page_thrash_with_both_lines() {
    let program = scripted();
    let run = program.run_with(WITH_PAGES, &[]);
    // 6 pages are prefetched, 4 go there and back 40 times, and 2 are evicted.
    assert_eq!(run.report.count("page_migrations"), 6 + 4 * 2 * 40 + 2);
    let thrash = run.report.finding("page-thrash");
    assert_eq!((&thrash["severity"], &thrash["variable"]), (&"warning".into(), &"grid".into()));
    assert_eq!(thrash["line"], program.line("the host's touch"));
    assert_eq!(thrash["related"][0]["line"], program.line("the launch"));
}

#[test]
fn without_cupti_prefetches_are_followed_and_the_report_says_so() {
    let taken = scripted();
    let missing = build(source("pages.c").flags(LINKED), |scratch| {
        std::fs::write(scratch.path("libcupti.so.13"), "").unwrap();
    });
    let runs = [
        (
            taken.recorder(WITH_PAGES, &[PROGRAM]).env("CUPTI_TAKEN", "1").finish(),
            &taken,
            "another tool is using CUPTI",
        ),
        (missing.recorder(WITH_PAGES, &[PROGRAM]).finish(), &missing, "CUPTI was not found"),
    ];
    for (done, program, reason) in runs {
        let run = program.collect(done);
        run.assert_clean();
        assert_eq!(run.report.count("page_migrations"), 6);
        assert!(run.stderr.contains(reason), "{}", run.stderr);
    }
}

#[test]
fn the_view_shows_each_pages_place_and_count_live_and_in_replay() {
    let program = scripted();
    let mut command = program.accscope(&["run", "-o", TRACE]);
    let mut live = Pty::start(command.args(WITH_PAGES).args(["--", PROGRAM]), 80, 24);
    live.expect("exited 0");
    let shown = view(&live.press(">").click("Pages").expect("328 migrations"));
    live.press("q").wait();
    // Four columns to a page. The first four moved 80 times, and of the prefetched six, two came back.
    let (sides, moves) = ("HHHH····DDDDHH··", "████    ▁▁▁▁▁▁");
    for row in [sides, moves] {
        let wide: String = row.chars().flat_map(|cell| [cell; 4]).collect();
        assert!(shown.contains(&wide), "{shown}");
    }
    insta::assert_snapshot!("pages", shown);
    let mut replayed = replay(&program, 80, 24);
    replayed.expect("Pages");
    assert_eq!(view(&replayed.press(">").click("Pages").expect("328 migrations")), shown);
    insta::assert_snapshot!("pages_wide", view(&replayed.resize(132, 40).expect("╭ Pages")));
}

#[test]
fn the_view_says_what_prefetch_calls_cannot_tell() {
    let program = scripted();
    program.run_with(ON_GPU, &[]).assert_clean();
    let mut screen = replay(&program, 80, 24);
    screen.expect("Pages");
    insta::assert_snapshot!(
        "pages_from_calls",
        view(&screen.click("Pages").expect("6 migrations"))
    );
}
