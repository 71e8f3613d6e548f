//! Records a program that keeps its own input, output and signals.

#![forbid(unsafe_code)]

use super::signals::Relay;
use super::{Launched, Options, Outcome, Recorder, Tape};
use crate::event::EventKind;
use anyhow::Result;
use rustix::process::{Pid, WaitOptions};
use std::time::Duration;

const FLUSH_INTERVAL: Duration = Duration::from_millis(100);

/// Runs the program to its end. `warn` hears of trouble with the trace as soon as there is some.
pub fn run(options: &Options, tape: Tape, mut warn: impl FnMut(&str)) -> Result<Outcome> {
    let mut relay = Relay::new()?;
    // Orphans come to us, so that we know whether any are left.
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    let launched = Launched::start(options, |_| {})?;
    relay.serve(&launched);
    let program = launched.pid();
    let mut recorder = Recorder::new(launched, tape);
    let mut warned = false;
    while recorder.exit().is_none() {
        recorder.poll();
        recorder.observer.flush_every(FLUSH_INTERVAL);
        if relay.pass_on() {
            recorder.observer.flush();
        }
        if !warned && let Some(error) = recorder.observer.trace.error() {
            warn(&error);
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
    let mut tape = recorder.finish();
    tape.flush();
    drop(relay);
    Ok(tape.finish(exit))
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
