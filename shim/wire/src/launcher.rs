//! What a launcher tells a process about its place in a job, through the environment.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};

/// One launcher's variables.
struct Launcher {
    rank: &'static str,
    /// The first that is set gives the number of ranks.
    size: &'static [&'static str],
    /// Their values are the same in every rank of a job, and differ from one job to the next.
    identity: &'static [&'static str],
}

/// A launcher comes before those that it can run inside, whose variables it passes on.
const LAUNCHERS: [Launcher; 9] = [
    // Open MPI. Version 4 derives the namespace from its pid, which repeats in containers.
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: &["OMPI_COMM_WORLD_SIZE"],
        identity: &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
    },
    // MPICH's and Intel's Hydra, which names no job itself, and others that serve PMI.
    Launcher {
        rank: "PMI_RANK",
        size: &["PMI_SIZE"],
        identity: &["PMI_JOBID", "PALS_APID", "FLUX_JOB_ID"],
    },
    Launcher { rank: "MV2_COMM_WORLD_RANK", size: &["MV2_COMM_WORLD_SIZE"], identity: &[] },
    Launcher { rank: "FLUX_TASK_RANK", size: &["FLUX_JOB_SIZE"], identity: &["FLUX_JOB_ID"] },
    // jsrun
    Launcher {
        rank: "JSM_NAMESPACE_RANK",
        size: &["JSM_NAMESPACE_SIZE"],
        identity: &["LSB_JOBID", "PMIX_NAMESPACE"],
    },
    // These three give no size. Slurm sets their variables too, and does.
    Launcher { rank: "PMIX_RANK", size: &[SLURM_STEP_SIZE], identity: &["PMIX_NAMESPACE"] },
    Launcher { rank: "PALS_RANKID", size: &[SLURM_STEP_SIZE], identity: &["PALS_APID"] },
    // aprun
    Launcher { rank: "ALPS_APP_PE", size: &[SLURM_STEP_SIZE], identity: &["ALPS_APP_ID"] },
    Launcher {
        rank: SLURM_RANK,
        size: &[SLURM_STEP_SIZE, "SLURM_NTASKS"],
        identity: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

const SLURM_RANK: &str = "SLURM_PROCID";
const SLURM_STEP_SIZE: &str = "SLURM_STEP_NUM_TASKS";
/// Slurm's own steps, such as the shell of `salloc`, have numbers above this.
const SLURM_MAX_NORMAL_STEP: u32 = 0xffff_fff0;

/// This process's place in its job.
#[derive(Clone, Copy)]
pub struct Membership {
    pub rank: u32,
    pub ranks: Option<u32>,
    launcher: &'static Launcher,
}

impl Membership {
    /// `None` where no known launcher started this process.
    pub fn from_environment() -> Option<Self> {
        LAUNCHERS.iter().find_map(|launcher| {
            let rank = number(launcher.rank)?;
            let ranks = launcher.size.iter().find_map(|name| number(name));
            (launcher.rank != SLURM_RANK || is_slurm_task()).then_some(Self {
                rank,
                ranks,
                launcher,
            })
        })
    }

    /// Tells this job from others, where the launcher does. It is a hash, since some values are keys.
    pub fn job_id(&self) -> Option<u64> {
        let values: Vec<_> = self.launcher.identity.iter().filter_map(env::var_os).collect();
        let mut hasher = DefaultHasher::new();
        values.hash(&mut hasher);
        (!values.is_empty()).then(|| hasher.finish())
    }
}

/// A batch script and the shell of `salloc` are given rank 0 and the allocation's size, but run alone.
fn is_slurm_task() -> bool {
    match number("SLURM_STEP_ID") {
        Some(step) => step <= SLURM_MAX_NORMAL_STEP,
        None => env::var_os("ENVIRONMENT").is_none_or(|kind| kind != "BATCH"),
    }
}

fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.parse().ok()
}
