//! `--error-exitcode`, where there is no finding.

use crate::support::*;

const N: [&str; 2] = ["--error-exitcode", "9"];

fn program() -> Program {
    Source::file("jobs/ends.c").build()
}

fn judge(scratch: &Scratch, input: &str) -> Done {
    scratch.accscope(&["report", input]).args(N).finish()
}

#[track_caller]
fn assert_fails(done: &Done, reason: &str) {
    let said = done.stderr.lines().any(|line| line.contains("because") && line.contains(reason));
    assert!(done.status == 9 && said, "status {}: {}", done.status, done.stderr);
}

fn as_rank(scratch: &Scratch, rank: &str, ranks: &str, program: &str) -> Done {
    let mut run = scratch.accscope(&["run", "--device", "virtual", "-o", "job/%r.acct"]);
    run.args(N).arg(program).envs([("PMI_RANK", rank), ("PMI_SIZE", ranks)]).finish()
}

#[test]
fn a_fallback_to_the_host_fails_and_is_told_under_a_launcher_too() {
    let program = program();
    let on_host = |options: &[&str], variables: &[(&str, &str)]| {
        let mut run = program.recorder(&[&["--device", "gpu"], options].concat(), &[PROGRAM]);
        run.env("ACC_DEVICE_TYPE", "host").envs(variables.iter().copied()).finish()
    };
    assert_fails(&on_host(&N, &[]), "fell back to the host");
    assert_fails(&judge(&program, TRACE), "fell back to the host");
    for rank in ["0", "3"] {
        let variables = [("SLURM_PROCID", rank), ("SLURM_NTASKS", "4")];
        assert_fails(&on_host(&N, &variables), "fell back to the host");
        let told = on_host(&[], &variables).success().stderr;
        assert!(told.contains("fell back to the host"), "{told}");
    }
}

#[test]
fn a_default_device_that_is_not_there_is_a_fallback_and_a_false_if_is_not() {
    let text = "int main(int argc, char **argv) {\n#pragma omp target if(argc > 1)\nargc = 0;\n}";
    for toolchain in [Toolchain::OpenMp, Toolchain::Llvm] {
        let program = Source::text("chooses.c", text).with(toolchain).build();
        program.recorder(&N, &[PROGRAM]).finish().success();
        // The number after the last device is the host's.
        let host = if toolchain == Toolchain::Llvm { "4" } else { "2" };
        let done = program.recorder(&N, &[PROGRAM, "on"]).env("OMP_DEFAULT_DEVICE", host).finish();
        assert_fails(&done, "fell back to the host");
    }
}

#[test]
fn a_program_that_never_offloads_passes() {
    let text = "int main(int argc, char **argv) {\n#pragma acc serial if(argc > 1)\nargv = 0;\n}";
    let program = Source::text("chooses.c", text).build();
    for command in ["true", PROGRAM] {
        program.recorder(&N, &[command]).finish().success();
        judge(&program, TRACE).success();
    }
}

#[test]
fn a_signal_inside_a_pipeline_or_script_fails_and_no_other_end_does() {
    let program = program();
    Source::file("jobs/old_kernel.c").with(Toolchain::Plain).build_in(&program, "old_kernel");
    for kernel in ["env", "./old_kernel"] {
        let run = |script: &str| {
            let mut run = program.command(kernel);
            run.args([ACCSCOPE, "run", "--device", "virtual", "-o", TRACE]).args(N);
            run.args(["sh", "-c", script]).finish()
        };
        for how in ["segv | cat", "kill; true", "destructor; true", "vfork; true"] {
            assert_fails(&run(&format!("{PROGRAM} {how}")), "was killed by");
            assert_fails(&judge(&program, TRACE), "was killed by");
        }
        let ends = "return exit _exit _Exit quick_exit pthread_exit exec";
        run(&format!("for how in {ends}; do {PROGRAM} $how; done; true")).success();
    }
}

#[test]
fn a_signal_that_kills_the_program_itself_stays_in_the_status_of_run() {
    let program = program();
    assert_eq!(program.run_with(&N, &["kill"]).status, 128 + 9);
    assert_fails(&judge(&program, TRACE), "killed by SIGKILL");
}

#[test]
fn a_trace_that_is_not_whole_fails() {
    let program = program();
    program.run_with(&N, &[]).assert_clean();
    judge(&program, TRACE).success();
    let whole = std::fs::read(program.path(TRACE)).unwrap();
    program.write("cut.acct", &whole[..whole.len() / 2]);
    assert_fails(&judge(&program, "cut.acct"), "cut off");

    let reader = accscope::trace::Reader::open(&program.path(TRACE)).unwrap();
    let mut damaged = whole.clone();
    damaged[reader.chunks()[0].end() as usize - 1] ^= 0xff;
    program.write("damaged.acct", damaged);
    assert_fails(&judge(&program, "damaged.acct"), "events were lost");

    std::fs::create_dir(program.path("job")).unwrap();
    program.write("job/0.acct", whole);
    program.write("job/1.acct", "");
    assert_fails(&judge(&program, "job"), "not every trace could be read");
    let full = program.accscope(&["run", "-o", "/dev/full"]).args(N).arg("true").finish();
    assert_fails(&full, "could not be written");
}

#[test]
fn a_missing_rank_fails_and_one_that_does_not_offload_is_not_missing() {
    let program = program();
    as_rank(&program, "0", "3", PROGRAM).success();
    as_rank(&program, "2", "3", PROGRAM).success();
    assert_fails(&judge(&program, "job"), "2 of the job's 3 ranks, and lacks rank 1");
    as_rank(&program, "1", "3", "true").success();
    judge(&program, "job").success();

    let around = |second: &str| {
        let script = format!("export PMI_SIZE=2; PMI_RANK=0 {PROGRAM}; {second}");
        program.record(&N, &["sh", "-c", &script]).done
    };
    around("PMI_RANK=1 env true").success();
    assert_fails(&around("true"), "lacks rank 1");
}

#[test]
fn a_launcher_whose_ranks_all_run_elsewhere_fails() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("/usr/bin/env", scratch.path("srun")).unwrap();
    assert_fails(&scratch.record(&N, &["./srun", "true"]), "no rank");
    scratch.record(&N, &["./srun", "SLURM_PROCID=0", "SLURM_NTASKS=1", "true"]).assert_clean();
}
