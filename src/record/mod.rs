//! Runs a program under the shim, and turns what the shim writes into events.

mod clock;
mod decode;
mod followed;
mod launch;
mod life;
mod places;
mod preload;
mod recorder;
mod shared;
mod stopped;

pub use accscope_wire::layout::Config;
pub use launch::Launched;
pub use recorder::Recorder;
pub use stopped::Side;

use crate::event::{ProcessId, Sink};
use std::ffi::OsString;

#[derive(Clone, Debug)]
pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub config: Config,
}

/// What becomes of a thread that has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Resume,
    /// It waits until it is released.
    Hold,
}

/// Takes a run's events, and may hold the threads that stop.
pub trait Observer: Sink {
    /// Called after the events of a record whose thread waits.
    fn stopped(&mut self, _process: ProcessId) -> Verdict {
        Verdict::Resume
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
