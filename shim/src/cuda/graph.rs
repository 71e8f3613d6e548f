//! Graphs: work that is captured does not run, and runs at every launch of its graph.

use super::copies::Volume;
use crate::cu;
use crate::session::{self, Each};
use accscope_wire::records::cuda::{Graph, Operation, op};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `CUgraphNodeType`.
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const CHILD: u32 = 4;

/// Keeps a graph's record well within the longest that the ring takes.
const MOST_TRANSFERS: usize = 10_000;

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
#[derive(Default)]
struct Fill {
    address: u64,
    pitch: u64,
    value: u32,
    element_bytes: u32,
    width: u64,
    height: u64,
}

/// Until a program captures, no call need ask whether its stream does.
#[unsafe(link_section = ".data.hot")]
static CAPTURES: AtomicBool = AtomicBool::new(false);

pub fn expect_captures() {
    CAPTURES.store(true, Relaxed);
}

#[inline(always)]
pub fn may_capture() -> bool {
    CAPTURES.load(Relaxed)
}

pub fn is_capturing(stream: u64) -> bool {
    let mut state = 0u32;
    // The legacy stream never captures, and asking about it is an error while another does.
    // SAFETY: the stream is the program's, and the result is a local.
    may_capture()
        && stream > 1
        && unsafe { cu!(cuStreamIsCapturing(stream, &raw mut state)) }
        && state != 0
}

/// Records what each launch of `handle`, which was made from `graph`, will do.
pub fn define(handle: u64, graph: usize) {
    // All kernels fold into one operation, whose `bytes` counts them.
    let mut work = vec![Operation { op: op::LAUNCH, ..Operation::default() }];
    collect(graph, &mut work);
    if work.len() > MOST_TRANSFERS {
        work.truncate(MOST_TRANSFERS);
        session::caveat(
            "a graph has more than 10,000 copies, and the rest of them are not counted",
        );
    }
    if let Some(session) = session::current() {
        session.emit(0, &Graph { handle }, Each(work.into_iter()));
    }
}

fn collect(graph: usize, work: &mut Vec<Operation>) {
    let mut count = 0usize;
    // SAFETY: the driver has just accepted the graph, and each result has the room that it needs.
    unsafe {
        cu!(cuGraphGetNodes(graph, 0, &raw mut count));
        let mut nodes = vec![0usize; count];
        if count == 0 || !cu!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count)) {
            return;
        }
        for node in nodes {
            let (mut kind, mut child) = (u32::MAX, 0usize);
            let (mut copy, mut fill) = (Volume::default(), Fill::default());
            cu!(cuGraphNodeGetType(node, &raw mut kind));
            match kind {
                KERNEL => work[0].bytes += 1,
                COPY if cu!(cuGraphMemcpyNodeGetParams(node, &raw mut copy)) => {
                    work.push(copy.operation(Operation::default()));
                }
                FILL if cu!(cuGraphMemsetNodeGetParams(node, &raw mut fill)) => {
                    let bytes = u64::from(fill.element_bytes) * fill.width * fill.height;
                    let address = fill.address;
                    work.push(Operation { op: op::FILL, address, bytes, ..Operation::default() });
                }
                CHILD if cu!(cuGraphChildGraphNodeGetGraph(node, &raw mut child)) => {
                    collect(child, work);
                }
                _ => {}
            }
        }
    }
}
