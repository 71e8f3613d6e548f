//! Records a program that keeps its own input, output and signals.

#![forbid(unsafe_code)]

use super::signals::Relay;
use super::{Launched, Options, Outcome, Recorder, RunSink};
use crate::event::EventKind;
use anyhow::Result;
use rustix::process::{Pid, WaitOptions};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const FLUSH_INTERVAL: Duration = Duration::from_millis(100);
const LONG_WAIT: Duration = Duration::from_secs(2);

/// What the user should hear of before the report.
pub enum Notice {
    /// The trace has stopped growing, for this reason.
    Unwritable(String),
    /// The program has ended well before the analysis of its events.
    Analysing,
}

/// Runs the program to its end.
pub fn run(options: &Options, sink: RunSink, tell: impl Fn(Notice) + Sync) -> Result<Outcome> {
    let mut relay = Relay::new()?;
    // Orphans come to us, so that we know whether any are left.
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    let launched = Launched::start(options, |_| {})?;
    relay.serve(&launched);
    let program = launched.pid();
    let mut recorder = Recorder::new(launched, sink);
    let mut warned = false;
    while recorder.exit().is_none() {
        recorder.poll();
        recorder.observer.flush_every(FLUSH_INTERVAL);
        if relay.pass_on() {
            recorder.observer.flush();
        }
        if !warned && let Some(error) = recorder.observer.trace.error() {
            tell(Notice::Unwritable(error));
            warned = true;
        }
        reap_orphans(program);
    }
    relay.program_ended();
    while has_children() && !recorder.has_gone_quiet() && !relay.pass_on() {
        recorder.poll();
        recorder.observer.flush_every(FLUSH_INTERVAL);
    }
    if has_children() && !recorder.is_following() {
        let text = "the program left processes running; what they do from here on is not traced";
        recorder.note(EventKind::Caveat(text.to_owned()));
    }
    let exit = recorder.exit();
    let mut sink = recorder.finish();
    sink.flush();
    drop(relay);
    let (busy, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let (_busy, tell) = (busy, &tell);
        scope.spawn(move || {
            if done.recv_timeout(LONG_WAIT) == Err(RecvTimeoutError::Timeout) {
                tell(Notice::Analysing);
            }
        });
        Ok(sink.finish(exit))
    })
}

/// Collects the children that have ended, but leaves the program's status for the recorder.
fn reap_orphans(program: u32) {
    while let Some(pid) = super::life::ended_child().filter(|&pid| pid != program) {
        let _ = rustix::process::waitpid(Pid::from_raw(pid as i32), WaitOptions::NOHANG);
    }
}

fn has_children() -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            waited => return waited.is_ok(),
        }
    }
}
