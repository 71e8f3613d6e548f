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

#[test]
fn under_an_unknown_launcher_every_rank_starts_and_has_its_own_files() {
    let scratch = Scratch::new();
    let files = || std::fs::read_dir(scratch.path("job")).unwrap().count();
    // The second job takes the numbers of the first.
    for _ in 0..2 {
        let mut run = scratch.accscope(&["run", "-o", "job/%r.acct", "--log", "job/%r.log"]);
        run.args(["sh", "-c", "echo ready; cat"]);
        let mut ranks = [(); 3].map(|()| run.start());
        ranks.iter().for_each(|rank| rank.await_stdout("ready"));
        let logs = ranks.each_mut().map(|rank| rank.wait().success().stderr).concat();
        assert!(logs.contains("no known launcher has given a rank"), "{logs}");
        assert_eq!(files(), 6);
        assert_eq!(scratch.report(&["job"])["summary"]["complete"], true);
    }
}

#[test]
fn an_unfinished_trace_keeps_its_number_where_locks_do_not_reach() {
    let scratch = Scratch::new();
    let run = || scratch.accscope(&["run", "-o", "%r.acct", "true"]).finish().success();
    run();
    let start = std::fs::read(scratch.path("0.acct")).unwrap()[..20].to_vec();
    scratch.write("0.acct", &start);
    run();
    assert_eq!(std::fs::read(scratch.path("0.acct")).unwrap(), start);
    assert_eq!(scratch.report(&["1.acct"])["summary"]["complete"], true);
}

#[test]
fn a_batch_script_and_an_allocations_shell_are_not_rank_0_of_the_job() {
    let program = Source::file("jobs/ends.c").build();
    for mark in [("ENVIRONMENT", "BATCH"), ("SLURM_STEP_ID", "4294967290")] {
        let mut run = program.recorder(&[], &[PROGRAM]);
        let done = run.envs([("SLURM_PROCID", "0"), ("SLURM_NTASKS", "4"), mark]).finish();
        assert!(done.stderr.contains("accscope: no errors or warnings\n"), "{}", done.stderr);
        program.accscope(&["report", "--error-exitcode", "9", TRACE]).finish().success();
    }
}

#[test]
fn a_smaller_job_over_an_earlier_ones_folder_is_read_alone() {
    let program = program();
    launch_inside(&program, &["3"]);
    assert_eq!(program.report(&["job"]).alarms().len(), 1);
    let mut mpirun = program.command("mpirun");
    mpirun.args(["--oversubscribe", "-n", "2", ACCSCOPE, "run", "--device", "virtual"]);
    mpirun.args(["-o", "job/%r.acct", PROGRAM]).finish().success();

    let left_out = "2 earlier traces: job/2.acct, job/3.acct";
    let output = |command: &[&str]| {
        let done = program.accscope(command).finish().success();
        let output = done.stdout + &done.stderr;
        assert!(output.contains(left_out) && !output.contains("not-present"), "{output}");
        output
    };
    assert!(output(&["report", "--error-exitcode", "9", "job"]).contains("2 processes"));
    assert!(!output(&["export", "job"]).contains("rank=3"));
    output(&["diff", "job", "job"]);
    let paths = [program.path("job")];
    let replayed = accscope::timeline::Job::open(&paths, &Default::default()).unwrap();
    assert_eq!((replayed.ranks().len(), replayed.findings().len()), (2, 0));
    assert!(replayed.notices()[0].contains("2 earlier traces"));

    let named = program.report(&["job/0.acct", "job/3.acct"]);
    assert!(named["notices"].to_string().contains("different jobs") && named.alarms().len() == 1);
}

#[test]
fn jobs_are_told_apart_by_their_id_their_size_or_a_rank_that_comes_again() {
    let program = Source::file("jobs/ends.c").build();
    // Each run is its variables. The result is how many processes the folder's report has.
    let processes = |folder: &str, runs: &[&str]| {
        for variables in runs {
            let mut run = program.command("env");
            run.args(variables.split_whitespace()).args([ACCSCOPE, "run", "--device", "virtual"]);
            run.args(["--keep", "1M", "-o", folder, PROGRAM]).finish().success();
        }
        program.report(&[folder]).count("processes")
    };
    let flux = ["FLUX_TASK_RANK=1 FLUX_JOB_ID=a", "FLUX_TASK_RANK=0 FLUX_JOB_ID=b"];
    assert_eq!(processes("id/", &flux), 1);
    assert_eq!(processes("id/", &flux[1..]), 2, "a rank of one job may run several programs");
    assert_eq!(processes("size/", &["PMI_RANK=2 PMI_SIZE=3", "PMI_RANK=0 PMI_SIZE=2"]), 1);
    assert_eq!(processes("size/", &["PMI_RANK=1 PMI_SIZE=2", "PMI_RANK=0 PMI_SIZE=2"]), 2);
    assert_eq!(processes("size/", &[""]), 1, "a run alone comes after the job");
    assert_eq!(processes("size/", &["", ""]), 3, "runs without a launcher stay together");
}

#[test]
fn traces_of_format_1_know_no_job_and_are_read_together() {
    let scratch = Scratch::new();
    for name in ["failed.acct", "kept.acct"] {
        std::fs::copy(in_repository("tests/traces/v1").join(name), scratch.path(name)).unwrap();
    }
    assert_eq!(scratch.report(&["."]).count("processes"), 2);
}

#[test]
fn ranks_that_share_a_virtual_device_are_warned_only_if_the_user_gave_the_number() {
    let program = Source::file("jobs/ends.c").build();
    for (options, severity, status) in [(&[][..], "note", 0), (&["--devices", "2"], "warning", 9)] {
        let options = [options, &["--error-exitcode", "9"]].concat();
        let run = program.record(&options, &["mpirun", "--oversubscribe", "-n", "2", PROGRAM]);
        assert_eq!(run.status, status);
        assert_eq!(run.report.finding("ranks-share-device")["severity"], severity);
        for rank in ["0", "1"] {
            let mut run = program.accscope(&["run", "--device", "virtual", "-o", "job/%r.acct"]);
            run.args(&options).arg(PROGRAM).envs([("PMI_RANK", rank), ("PMI_SIZE", "2")]).finish();
        }
        assert_eq!(program.report(&["job"]).finding("ranks-share-device")["severity"], severity);
    }
}
