//! The checks never change a correct program, whatever it does with watched memory.

use crate::support::*;

const OPTIMIZED: [&str; 2] = ["-O2", "-D_FORTIFY_SOURCE=2"];

#[track_caller]
fn assert_unchanged(run: &Run, plain: &Done, what: &str) {
    assert_eq!((run.status, &run.stdout), (plain.status, &plain.stdout), "{what}\n{}", run.stderr);
    assert!(run.report.alarms().is_empty(), "{what}\n{}", run.stderr);
    assert!(run.report.count("kernels") > 0 && run.report["summary"]["checks"] == true);
}

fn check(scenes: &[&str]) {
    for flags in [&[][..], &OPTIMIZED] {
        let program = Source::scenes("harmless/host.c").flags(flags).build();
        for scene in scenes {
            let plain = program.untraced(&[scene]).success();
            assert_unchanged(
                &program.run_with(&[], &[scene]),
                &plain,
                &format!("{scene} {flags:?}"),
            );
        }
    }
}

#[test]
fn input_and_output() {
    check(&["plain_read", "positioned_read", "scattered_read", "received", "raw_system_call"]);
}

#[test]
fn buffered_input_and_output() {
    check(&["buffered_read", "unlocked_read", "partly_written", "errno_kept"]);
}

#[test]
fn threads_and_children() {
    check(&["threads", "thread_reads", "threads_offload", "forked"]);
}

#[test]
fn the_programs_own_handlers() {
    check(&["own_segv_handler", "own_trap_handler", "own_protection"]);
}

#[test]
fn blocked_and_frequent_signals() {
    check(&["blocked_signals", "written_in_handler", "interrupted"]);
}

#[test]
fn a_crash_of_its_own_stays_a_crash() {
    let run = Source::scenes("harmless/host.c").build().run_with(&[], &["crashes"]);
    assert_eq!(run.status, 128 + libc::SIGSEGV, "{}", run.stderr);
    assert!(run.report.alarms().is_empty(), "{}", run.stderr);
}

#[test]
fn fortran_input_and_output() {
    for optimization in ["-O0", "-O2"] {
        let program = Source::file("harmless/files.f90").flags(&[optimization]).build();
        assert_unchanged(&program.run(), &program.untraced(&[]).success(), optimization);
    }
}

#[test]
fn mpi_on_host_and_device_buffers() {
    let program = Source::file("harmless/exchange.c").with(Toolchain::Mpi).build();
    let plain = program.command("mpirun").args(["--oversubscribe", "-n", "2", PROGRAM]).finish();
    assert_unchanged(&program.run_ranks(2, &[]), &plain.success(), "two ranks");
}
