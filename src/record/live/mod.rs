//! A run that a front end drives: the program has a pty, and the recorder a thread.
//!
//! The front end reads the events from the growing trace, like any other view.

mod breakpoint;
mod debugger;
mod driver;
mod pty;

pub use super::Side;
pub use breakpoint::Breakpoint;

use super::shared::Shared;
use super::{Launched, Options, Outcome, RunSink};
use crate::event::{Exit, ProcessId};
use anyhow::{Context, Result};
use pty::Pty;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

/// How long the caller waits for memory to be read.
const READ_TIMEOUT: Duration = Duration::from_secs(2);

/// Where the program is to be held.
#[derive(Clone, Debug, Default)]
pub struct Stops {
    /// At its first directive.
    pub step: bool,
    pub breakpoints: Vec<Breakpoint>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// Whether each process is held at its next directive.
    pub paused: bool,
    /// In the order in which they stopped.
    pub held: Vec<Held>,
    /// Whether the program is gone, and the trace complete.
    pub ended: bool,
    pub exit: Option<Exit>,
    /// How many events are in the trace, or on their way to it.
    pub events: u64,
    /// Why the trace has stopped growing, if it has.
    pub error: Option<String>,
}

/// A thread that waits inside a call, which the runtime has not carried out yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub process: ProcessId,
    pub thread: u32,
    /// The call's number in the trace.
    pub event: u64,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Step,
    /// What was met: a variable, a place or a kind of finding.
    Breakpoint(String),
    /// The process dies once it is let go.
    Fatal,
}

enum Request {
    Pause,
    Resume,
    Step,
    Detach,
    Kill,
    Input(Vec<u8>),
    Read { process: ProcessId, side: Side, address: u64, length: usize, reply: Sender<Vec<u8>> },
}

/// The state, and how many requests it reflects.
type Published = Arc<Mutex<(State, u64)>>;

/// Dropping it kills the program, unless it was detached.
pub struct Live {
    path: PathBuf,
    pty: Arc<Pty>,
    shared: Arc<Shared>,
    requests: Sender<Request>,
    published: Published,
    recorder: Option<JoinHandle<Outcome>>,
}

impl Live {
    /// Starts the program. `sink` writes the trace at `path`.
    pub fn start(options: &Options, stops: Stops, sink: RunSink, path: PathBuf) -> Result<Self> {
        let pty = Arc::new(Pty::open().context("cannot open a terminal for the program")?);
        let attachment = pty.attachment()?;
        let launched = Launched::start(options, attachment)?;
        let shared = launched.shared.clone();
        let published =
            Published::new(Mutex::new((State { paused: stops.step, ..State::default() }, 0)));
        let (requests, inbox) = mpsc::channel();
        let debugger = debugger::Debugger::new(sink, pty.clone(), stops);
        let theirs = published.clone();
        let recorder = std::thread::Builder::new()
            .name("recorder".into())
            .spawn(move || driver::run(launched, debugger, &inbox, &theirs))?;
        Ok(Self { path, pty, shared, requests, published, recorder: Some(recorder) })
    }

    pub fn trace_path(&self) -> &Path {
        &self.path
    }

    /// A thread stops being listed as held as soon as it has been asked to go on.
    pub fn state(&self) -> State {
        let mut state = self.published.lock().unwrap_or_else(PoisonError::into_inner).0.clone();
        state.ended |= self.recorder.as_ref().is_none_or(JoinHandle::is_finished);
        state
    }

    pub fn pause(&self) {
        self.send_request(Request::Pause, |state| state.paused = true);
    }

    pub fn resume(&self) {
        self.send_request(Request::Resume, |state| {
            (state.paused, state.held) = (false, Vec::new())
        });
    }

    /// Lets each held process go on to its next directive.
    pub fn step(&self) {
        self.send_request(Request::Step, |state| (state.paused, state.held) = (true, Vec::new()));
    }

    /// Lets the program run to its end, with no more holds.
    pub fn detach(&self) {
        self.send_request(Request::Detach, |state| {
            (state.paused, state.held) = (false, Vec::new())
        });
    }

    /// Kills the program and every process that it has started.
    pub fn kill(&self) {
        self.send_request(Request::Kill, |state| (state.paused, state.held) = (false, Vec::new()));
    }

    /// Types at the program's terminal.
    pub fn input(&self, bytes: &[u8]) {
        self.send(Request::Input(bytes.to_vec()));
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.pty.resize(columns, rows);
    }

    /// The memory of a held process. It is shorter than asked where the memory ends.
    pub fn read(
        &self,
        process: ProcessId,
        side: Side,
        address: u64,
        length: usize,
    ) -> Option<Vec<u8>> {
        let (reply, answer) = mpsc::channel();
        self.send(Request::Read { process, side, address, length, reply });
        answer.recv_timeout(READ_TIMEOUT).ok().filter(|bytes| !bytes.is_empty())
    }

    /// Kills the program unless it has ended or was detached, and waits for the whole trace.
    pub fn finish(mut self) -> Outcome {
        let joined = self.join().expect("only `finish` and `drop` take the thread");
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn join(&mut self) -> Option<std::thread::Result<Outcome>> {
        // The recorder sees that nobody is left to make requests.
        self.requests = mpsc::channel().0;
        self.shared.ring_doorbell();
        self.recorder.take().map(JoinHandle::join)
    }

    /// Shows a request's effect at once. The recorder publishes nothing older from here on.
    fn send_request(&self, request: Request, effect: impl FnOnce(&mut State)) {
        let (state, requests) = &mut *self.published.lock().unwrap_or_else(PoisonError::into_inner);
        if state.exit.is_none() || !state.held.is_empty() {
            effect(state);
        }
        *requests += 1;
        self.send(request);
    }

    fn send(&self, request: Request) {
        let _ = self.requests.send(request);
        self.shared.ring_doorbell();
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.join();
    }
}
