//! Open MPI, with accscope around the launcher and inside it.

use crate::support::*;

fn program() -> Program {
    Source::file("jobs/ranks.c").with(Toolchain::Mpi).build()
}

fn launch_inside(program: &Program, arguments: &[&str]) -> Done {
    let mut mpirun = program.command("mpirun");
    mpirun.args(["--oversubscribe", "-n", "4", ACCSCOPE, "run", "--device", "virtual"]);
    mpirun.args(["-o", "job/%r.acct", "--", PROGRAM]).args(arguments).finish()
}

#[test]
fn around_mpirun_one_trace_has_every_rank() {
    let program = program();
    let run = program.run_ranks(4, &[]);
    run.assert_clean();
    assert_eq!(run.stdout, "total 6\n");
    assert_eq!((run.report.count("processes"), run.report.count("kernels")), (4, 4));
    let run = program.run_ranks(4, &["2"]);
    assert_ne!(run.status, 0);
    assert_eq!(run.report.finding("not-present")["ranks"], serde_json::json!([2]));
}

#[test]
fn inside_mpirun_a_healthy_job_logs_one_line() {
    let program = program();
    let done = launch_inside(&program, &[]).success();
    assert_eq!(done.stdout, "total 6\n");
    assert_eq!(done.stderr.matches("accscope:").count(), 1, "{}", done.stderr);
    let report = program.report(&["job"]);
    assert_eq!(
        (report.count("processes"), report.count("kernels"), report.alarms().len()),
        (4, 4, 0)
    );
}

#[test]
fn a_rank_that_crashes_says_so_and_one_that_is_terminated_does_not() {
    let scratch = Scratch::new();
    let log = |signal: &str| {
        let mut rank = scratch.recorder(&[], &["sh", "-c", &format!("kill -{signal} $$")]);
        rank.envs([("SLURM_PROCID", "3"), ("SLURM_NTASKS", "8")]).finish().stderr
    };
    assert!(log("SEGV").starts_with("accscope: rank 3 on "));
    assert_eq!(log("TERM"), "");
}

#[test]
fn inside_mpirun_only_the_failing_rank_gives_a_verdict() {
    let program = program();
    let done = launch_inside(&program, &["2"]);
    assert_ne!(done.status, 0);
    let verdicts: Vec<_> = done.stderr.lines().filter(|line| line.contains("error[")).collect();
    let place = format!("ranks.c:{}", program.line("needs it"));
    assert!(
        matches!(verdicts[..], [one] if one.contains("rank 2") && one.contains(&place)),
        "{}",
        done.stderr
    );
    assert_eq!(program.report(&["job"]).finding("not-present")["ranks"], serde_json::json!([2]));
}
