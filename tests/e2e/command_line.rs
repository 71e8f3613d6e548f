//! What the command line says to mistakes, and where it puts files.

use crate::support::*;

#[test]
fn a_program_that_cannot_run_gets_the_shells_status_and_leaves_no_trace() {
    let scratch = Scratch::new();
    scratch.write("ocean", "");
    for (program, status, hint) in [
        ("./absent", 127, "no such file"),
        ("accscope-absent", 127, "not on the PATH"),
        ("ocean", 127, "did you mean `./ocean`?"),
        ("./ocean", 126, "chmod +x"),
        ("/", 126, "is a folder"),
    ] {
        let done = scratch.recorder(&[], &[program]).finish();
        assert_eq!(done.status, status, "{program}");
        assert!(done.stderr.contains(hint), "{}", done.stderr);
        assert!(!scratch.path(TRACE).exists());
    }
}
