//! Runs commands with a deadline, so that a hang fails its test and leaves nothing running.

use rustix::process::{Pid, Signal};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

/// Long enough for a heavily loaded machine.
const DEADLINE: Duration = Duration::from_secs(180);

#[derive(Debug)]
pub struct Done {
    /// As a shell gives it: 128 + n after a signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.status, 0, "{}{}", self.stdout, self.stderr);
        self
    }
}

/// A command in a process group of its own, which is killed when this is dropped.
pub struct Running {
    child: Child,
    outputs: [File; 2],
}

pub trait Start {
    /// Starts it with a pipe for its input, and files for its output.
    fn start(&mut self) -> Running;

    /// Runs it to its end, with no input.
    fn finish(&mut self) -> Done {
        self.start().wait()
    }
}

impl Start for Command {
    fn start(&mut self) -> Running {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let [stdout, stderr] = outputs.each_ref().map(|file| file.try_clone().unwrap());
        let child =
            self.stdin(Stdio::piped()).stdout(stdout).stderr(stderr).process_group(0).spawn();
        let child = child.unwrap_or_else(|error| {
            panic!(
                "cannot run {:?}: {error}; tests/run installs what the tests need",
                self.get_program()
            )
        });
        Running { child, outputs }
    }
}

impl Running {
    pub fn stdin(&mut self) -> &mut ChildStdin {
        self.child.stdin.as_mut().unwrap()
    }

    /// What it has written so far.
    pub fn stdout(&self) -> String {
        contents(&self.outputs[0])
    }

    pub fn stderr(&self) -> String {
        contents(&self.outputs[1])
    }

    #[track_caller]
    pub fn await_stdout(&self, text: &str) {
        eventually(text, || self.stdout().contains(text));
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        rustix::process::kill_process_group(self.pid(), signal).unwrap();
    }

    /// Closes its input, and waits for its end.
    #[track_caller]
    pub fn wait(&mut self) -> Done {
        drop(self.child.stdin.take());
        let ended = holds_in_time(|| self.child.try_wait().unwrap().is_some());
        assert!(ended, "the command hangs, having written:\n{}{}", self.stdout(), self.stderr());
        let status = self.child.wait().unwrap();
        let status = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        Done { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(self.pid(), Signal::KILL);
        let _ = self.child.wait();
    }
}

/// Waits for a condition, and fails the test if it never comes.
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    assert!(holds_in_time(holds), "waited in vain for: {what}");
}

pub(super) fn holds_in_time(mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > DEADLINE {
            return false;
        }
        std::thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
    true
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
