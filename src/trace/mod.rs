//! The `.acct` trace file, whose layout docs/trace-format.md describes.

#![forbid(unsafe_code)]

mod backlog;
mod burst;
mod chunk;
mod codec;
mod follower;
mod format1;
mod reader;
#[cfg(test)]
pub mod sample;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod usage;
mod writer;

pub use chunk::{Entry, VERSION, is_trace};
pub use codec::{Events, Ticket};
pub use reader::{Condition, Reader};
pub use state::State;
pub use store::Keep;
pub use usage::Usage;
pub use writer::{Options, Writer, Written};

/// Why a trace, or a part of one, cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not an accscope trace")]
    Foreign,
    #[error(
        "it is a trace of format version {0}, and this accscope reads up to version {VERSION}; \
         open it with a newer accscope"
    )]
    TooNew(u32),
    #[error("the chunk at byte {0} claims sizes that no trace has")]
    Absurd(u64),
    #[error("a part of it is damaged")]
    Damaged,
    #[error("it starts as a trace does, but is damaged throughout")]
    Ruined,
}
