//! The recorder's thread in a live run.

#![forbid(unsafe_code)]

use super::debugger::Debugger;
use super::{Published, Request, State};
use crate::event::EventKind;
use crate::record::{Launched, Outcome, Recorder};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

const FLUSH_INTERVAL: Duration = Duration::from_millis(40);
/// How long a failed program may take to end by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// A front end shows a screenful of values at a time.
const MAX_READ_BYTES: usize = 16 << 20;

struct Driver<'a> {
    recorder: Recorder<Debugger>,
    published: &'a Published,
    /// How many requests to change the state have been served.
    steered: u64,
    killed: bool,
}

pub(super) fn run(
    launched: Launched,
    debugger: Debugger,
    inbox: &Receiver<Request>,
    published: &Published,
) -> Outcome {
    let (shared, pty) = (launched.shared.clone(), Arc::downgrade(&debugger.pty));
    let recorder = Recorder::new(launched, debugger);
    let mut driver = Driver { recorder, published, steered: 0, killed: false };
    // Output does not ring the doorbell by itself. The watcher ends with the pty.
    std::thread::spawn(move || {
        while let Some(pty) = pty.upgrade() {
            if pty.await_output() {
                shared.ring_doorbell();
            }
        }
    });
    while !driver.is_over() {
        driver.serve(inbox);
        driver.turn();
    }
    let (now, exit) = (driver.recorder.now(), driver.recorder.exit());
    driver.recorder.observer.exchange(now);
    for caveat in driver.recorder.observer.missed() {
        driver.recorder.note(EventKind::Caveat(caveat));
    }
    let debugger = driver.recorder.finish();
    let events = debugger.sink.trace.events();
    let outcome = debugger.sink.finish(exit);
    let error = outcome.written.error.as_ref().map(ToString::to_string);
    published.lock().unwrap_or_else(PoisonError::into_inner).0 =
        State { ended: true, exit, events, error, ..State::default() };
    outcome
}

impl Driver<'_> {
    fn is_over(&self) -> bool {
        let recorder = &self.recorder;
        let lingers = recorder.is_following()
            && (!recorder.has_gone_quiet() || !recorder.observer.held.is_empty());
        recorder.exit().is_some() && !lingers
    }

    fn turn(&mut self) {
        self.recorder.stop_always(self.recorder.observer.wants_every_stop());
        self.recorder.poll();
        let (now, exit) = (self.recorder.now(), self.recorder.exit());
        let debugger = &mut self.recorder.observer;
        debugger.exchange(now);
        debugger.sink.flush_every(FLUSH_INTERVAL);
        let (state, requests) = &mut *self.published.lock().unwrap_or_else(PoisonError::into_inner);
        if *requests == self.steered {
            let (paused, held) = (debugger.paused, debugger.held.clone());
            let (events, error) = (debugger.sink.flushed_events(), debugger.sink.trace.error());
            *state = State { paused, held, ended: false, exit, events, error };
        }
    }

    fn serve(&mut self, inbox: &Receiver<Request>) {
        loop {
            match inbox.try_recv() {
                Ok(request) => self.handle(request),
                Err(TryRecvError::Disconnected) if !self.recorder.observer.detached => self.kill(),
                Err(_) => break,
            }
        }
        // A process may have been starting when the rest were killed.
        if self.killed {
            self.recorder.kill();
        }
    }

    fn handle(&mut self, request: Request) {
        let debugger = &mut self.recorder.observer;
        match request {
            Request::Input(bytes) => return debugger.input.extend(bytes),
            Request::Read { process, side, address, length, reply } => {
                if let Some(thread) = self.recorder.held(process) {
                    let mut bytes = vec![0; length.min(MAX_READ_BYTES)];
                    let read = thread.read(side, address, &mut bytes);
                    bytes.truncate(read);
                    let _ = reply.send(bytes);
                }
                return;
            }
            Request::Pause => debugger.paused = true,
            Request::Resume => self.release(false),
            Request::Step => self.release(true),
            Request::Detach => {
                debugger.detached = true;
                self.release(false);
            }
            Request::Kill => self.kill(),
        }
        self.steered += 1;
    }

    fn release(&mut self, paused: bool) {
        self.recorder.observer.paused = paused;
        self.recorder.observer.held.clear();
        self.recorder.stop_always(self.recorder.observer.wants_every_stop());
        self.recorder.release();
    }

    /// Processes that are held at a fatal error die of that, so the status is what it would have been.
    fn kill(&mut self) {
        let dying = self.recorder.observer.holds_a_failure();
        self.recorder.observer.detached = true;
        if dying {
            self.release(false);
            let released = Instant::now();
            while self.recorder.exit().is_none() && released.elapsed() < EXIT_TIMEOUT {
                self.turn();
            }
        }
        self.killed = true;
        self.recorder.kill();
        self.release(false);
    }
}
