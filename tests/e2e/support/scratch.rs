//! A test's own folder, and commands that run in it.

use super::{Run, Start};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const ACCSCOPE: &str = env!("CARGO_BIN_EXE_accscope");

/// What would change the runtimes' behaviour, or make a test look like one rank of a job.
const DISTURBING: [&str; 8] =
    ["ACC_", "GOMP_", "OMP_", "LIBOMPTARGET_", "SLURM_", "PMI", "NO_COLOR", "CLICOLOR"];

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("accscope-test-").tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if DISTURBING.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.0.path());
        command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
        command
    }

    pub fn accscope(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(ACCSCOPE);
        command.args(arguments);
        command
    }

    /// The command that records `command` into [`TRACE`](super::TRACE), on the virtual device unless
    /// `options` name another.
    pub fn recorder(&self, options: &[&str], command: &[&str]) -> Command {
        let mut recorder = self.accscope(&["run", "--batch", "-o", super::TRACE]);
        if !options.contains(&"--device") {
            recorder.args(["--device", "virtual"]);
        }
        recorder.args(options).arg("--").args(command);
        recorder
    }

    pub fn record(&self, options: &[&str], command: &[&str]) -> Run {
        self.collect(self.recorder(options, command).finish())
    }

    /// Adds the trace's report to the end of a [`recorder`](Self::recorder).
    pub fn collect(&self, done: super::Done) -> Run {
        Run { report: self.report(&[super::TRACE]), done }
    }

    /// `accscope report --format json` with these arguments.
    pub fn report(&self, arguments: &[&str]) -> super::Report {
        let done = self.accscope(&["report", "--format", "json"]).args(arguments).finish();
        let json = serde_json::from_str(&done.stdout);
        super::Report(json.unwrap_or_else(|_| panic!("no report: {}", done.stderr)))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the test's files are in {}", self.0.path().display());
            let files = std::fs::read_dir(self.0.path()).into_iter().flatten().flatten();
            for trace in files
                .map(|file| file.path())
                .filter(|path| path.extension() == Some("acct".as_ref()))
            {
                eprintln!("replay it with: {ACCSCOPE} replay {}", trace.display());
            }
        }
    }
}
