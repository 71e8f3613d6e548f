//! What recording costs an application on NVIDIA's runtime.

use crate::rig::{Ran, Rig, ratio, row};
use std::path::{Path, PathBuf};

pub fn on_cpu_driver(rig: &Rig) {
    solver(rig, "cpu", "with no GPU", "≤ 1.5×");
}

pub fn on_gpu(rig: &Rig) {
    solver(rig, "gpu", "on a GPU", "≤ 1.10×");
}

fn solver_nanoseconds(ran: &Ran) -> f64 {
    let time = ran.stdout.lines().find_map(|line| line.strip_prefix("Solver Time : "));
    1e9 * time.and_then(|seconds| seconds.trim().parse::<f64>().ok()).expect("it prints its time")
}

fn solver(rig: &Rig, driver: &str, whereabouts: &str, goal: &str) {
    let fetched = || Path::new(env!("CARGO_TARGET_TMPDIR")).join("nvhpc");
    let folder = std::env::var_os("BENCH_NVHPC").map_or_else(fetched, PathBuf::from);
    let [with, core, ring] =
        ["with", "core", "ring"].map(|name| folder.join(name).display().to_string());
    let program =
        [&with, driver, "env", "OMP_NUM_THREADS=1", &core, "-d", &ring, "--gpu", "-e", "100"];
    let commands = [rig.command(&program), rig.traced("gpu", false, &program)];
    let times = rig.alternate(11, commands, solver_nanoseconds);
    row(&format!("CoreNEURON's solver {whereabouts}, traced ÷ untraced"), ratio(times), goal);
    row("Its trace", format!("{:.1} bytes an event", rig.bytes_per_event()), "≤ 8");
}
