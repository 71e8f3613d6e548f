//! The one vocabulary of live runs, traces and imported logs.
//!
//! These types are stored in traces: add enum variants at the end, and raise the format version
//! for any other change.

mod check;
mod directive;
mod driver;
mod stated;

pub use check::*;
pub use directive::*;
pub use driver::*;
pub use stated::*;

use crate::catalog::{Definition, SiteId};
use serde::{Deserialize, Serialize};

/// A process of one trace, numbered from 0 in order of appearance.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct ProcessId(pub u32);

/// A device as its process numbers it, from 0.
pub type DeviceId = u16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Nanoseconds since the run began; 0 throughout where the source has no clock.
    pub time: u64,
    pub process: ProcessId,
    /// The thread within the process, from 0.
    pub thread: u32,
    pub site: SiteId,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventKind {
    /// What was run or imported. It comes first.
    Run(Box<Run>),
    /// The wrapped command has ended; or, with no status, the log has.
    Finished(Option<Exit>),
    Started(Box<ProcessInfo>),
    /// The process is gone or has called `exec`. Only a direct child's status is known.
    Ended(Option<Exit>),
    /// A runtime has started to use a device, or has told more about it.
    Device(Box<DeviceInfo>),
    /// A request to the runtime, recorded before it is carried out.
    Directive(Directive),
    /// The thread's innermost open region or kernel ends.
    End,
    /// Where the runtime put items of the thread's latest directive.
    Placed(Placed),
    /// The runtime gave up with this message, inside the thread's latest directive.
    Fatal(String),
    /// What the program wrote to its terminal.
    Output(Vec<u8>),
    /// Something that limits what the trace can show, in words for the user.
    Caveat(String),
    /// This many events are missing here.
    Lost(u64),
    Stated(Box<Stated>),
    Driver(Driver),
    Check(Box<Check>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The command line, or the log's path.
    pub command: Vec<String>,
    pub imported: bool,
    pub checks: bool,
    /// Whether the virtual device modelled managed memory.
    pub managed: bool,
    /// Nanoseconds since the Unix epoch at time 0, where known.
    pub began: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessInfo {
    pub pid: Option<u32>,
    pub program: Option<String>,
    pub host: Option<String>,
    pub rank: Option<u32>,
    /// The size of the job that `rank` belongs to.
    pub ranks: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceKind {
    Gpu,
    Virtual,
    /// The runtime fell back to the host, where data clauses do nothing.
    Host,
}

/// A later event for the same device fills in what an earlier one left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub device: DeviceId,
    pub kind: DeviceKind,
    /// `libgomp 12`, `libomptarget 19`.
    pub runtime: Option<String>,
    pub name: Option<String>,
    /// What tells this card from the others of its host, however it is numbered: its bus id.
    pub identity: Option<String>,
    /// How many devices the process can see.
    pub visible: Option<u16>,
    pub capacity: Option<u64>,
}

/// Where a source sends what it produces.
pub trait Sink {
    fn define(&mut self, definition: Definition);
    fn event(&mut self, event: &Event);
}
