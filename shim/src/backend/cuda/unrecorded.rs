//! What a program can have the driver do that the trace leaves out. The report names each that it did.

use crate::base::session;
use std::sync::{Mutex, PoisonError};

#[derive(Clone, Copy, PartialEq)]
pub struct Gap(&'static str);

pub const ARRAYS: Gap = Gap("the memory of the program's CUDA arrays is not counted");
pub const PACKED_ARRAYS: Gap =
    Gap("a copy of a CUDA array with a packed format is counted as one byte an element");
pub const FABRIC: Gap = Gap("the copies of cuFabricCpyBatchAsync are not counted");
pub const DECOMPRESSION: Gap = Gap("what cuMemBatchDecompressAsync writes is not counted");
pub const OLD_LAUNCHES: Gap =
    Gap("kernels that the driver's deprecated functions launch are not counted");
pub const EDITED_GRAPHS: Gap =
    Gap("a node of an instantiated graph was changed, and its launches count it as it was before");
pub const GRAPH_NODES: Gap =
    Gap("a graph has a conditional node, or one of an unknown kind, whose work is not counted");
pub const LONG_GRAPHS: Gap =
    Gap("a graph has more than 10,000 copies, and the rest of them are not counted");

impl Gap {
    /// Tells the recorder, the first time.
    #[cold]
    pub fn tell(self) {
        static TOLD: Mutex<Vec<Gap>> = Mutex::new(Vec::new());
        let mut told = TOLD.lock().unwrap_or_else(PoisonError::into_inner);
        if !told.contains(&self) {
            told.push(self);
            session::caveat(self.0);
        }
    }
}
