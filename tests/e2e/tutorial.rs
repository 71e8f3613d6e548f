//! The tutorial's commands, run as they stand, print what it shows.

use crate::support::*;
use std::path::Path;

/// A script's status, and what it prints on a terminal.
fn run(scratch: &Scratch, script: &str) -> (i32, String) {
    let folder = Path::new(ACCSCOPE).parent().unwrap().display();
    let mut shell = scratch.command("sh");
    shell.args(["-ec", script]).env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    let mut terminal = Pty::start(&mut shell, 160, 200);
    (terminal.wait(), terminal.expect(""))
}

/// The lines without what differs from run to run: addresses and event numbers.
fn steady(text: &str) -> Vec<String> {
    let after = |text: String, (mark, radix): (&str, u32)| {
        let mut parts = text.split(mark);
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |all, part| {
            let rest = part.trim_start_matches(|c: char| c.is_digit(radix));
            // Sizes are in hexadecimal too, and are short.
            let varies = radix == 10 || part.len() - rest.len() > 8;
            all + mark + if varies { rest } else { part }
        })
    };
    let text = [("0x", 16), ("event ", 10)].into_iter().fold(text.to_owned(), after);
    text.trim_end().lines().map(|line| line.trim_end().to_owned()).collect()
}

/// Whether the lines are those shown, among which `…` stands for one or more.
fn agree(shown: &[String], printed: &[String]) -> bool {
    match shown {
        [] => printed.is_empty(),
        [gap, rest @ ..] if gap.trim() == "…" => {
            (1..=printed.len()).any(|skipped| agree(rest, &printed[skipped..]))
        }
        [line, rest @ ..] => printed.first() == Some(line) && agree(rest, &printed[1..]),
    }
}

#[test]
fn its_commands_print_what_it_shows() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(in_repository("demos"), scratch.path("demos")).unwrap();
    let page = std::fs::read_to_string(in_repository("docs/tutorial.md")).unwrap();
    let mut statuses = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        if let Some(script) = block.strip_prefix("sh\n") {
            let (status, printed) = run(&scratch, script);
            assert_eq!((status, printed.trim()), (0, ""), "{script}");
        } else if let Some(session) = block.strip_prefix("console\n$ ") {
            let (command, shown) = session.split_once('\n').unwrap();
            let (status, printed) = run(&scratch, command);
            let printed = printed.trim_end();
            assert!(
                agree(&steady(shown), &steady(printed)),
                "shown:\n{shown}\nprinted:\n{printed}"
            );
            statuses.push(status);
        }
    }
    assert_eq!(statuses, [1, 0, 0]);
}
