//! Graphs: work that is captured does not run, and runs at every launch of its graph.

use super::copies::{self, Volume};
use super::{driver, unrecorded};
use crate::base::real::Real;
use crate::base::session::{self, Each};
use crate::{cu, real};
use accscope_wire::records::cuda::{Graph, Operation, memory, op};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `CUgraphNodeType`.
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const CHILD: u32 = 4;
const ALLOC: u32 = 10;
const FREE: u32 = 11;
const COPY_BATCH: u32 = 14;
/// Host functions, empty nodes, events, semaphores, and flags that streams wait for.
const MOVING_NOTHING: [u32; 7] = [3, 5, 6, 7, 8, 9, 12];

/// Keeps a graph's record well within the longest that the ring takes.
const MAX_TRANSFERS: usize = 10_000;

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

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Default)]
struct Alloc {
    properties_and_access: [u64; 13],
    bytes: u64,
    address: u64,
}

/// `CUgraphNodeParams`, as it is for a batch of copies.
#[repr(C)]
#[derive(Default)]
struct CopyBatch {
    kind: [u32; 4],
    count: usize,
    /// Destinations, sources and sizes.
    arrays: [usize; 3],
    rest: [u64; 26],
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
    if work.len() > MAX_TRANSFERS {
        work.truncate(MAX_TRANSFERS);
        unrecorded::LONG_GRAPHS.tell();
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
            if add(node, work).is_none() {
                unrecorded::GRAPH_NODES.tell();
            }
        }
    }
}

/// Adds what a node kind, or returns `None` if that is not known.
///
/// # Safety
/// The node is one of a live graph's.
unsafe fn add(node: usize, work: &mut Vec<Operation>) -> Option<()> {
    let blank = Operation::default();
    let pooled = |op, address| Operation { op, detail: memory::POOL, address, ..blank };
    // SAFETY: the caller's promise, and each result has the type that its function writes.
    // A batch's arrays belong to its node.
    unsafe {
        match query::<u32>(real!(cuGraphNodeGetType), node)? {
            KERNEL => work[0].bytes += 1,
            COPY => {
                let copy: Volume = query(real!(cuGraphMemcpyNodeGetParams), node)?;
                work.push(copy.operation(blank));
            }
            COPY_BATCH => {
                let batch: CopyBatch = query(real!(cuGraphNodeGetParams), node)?;
                work.extend(copies::batch(batch.arrays, batch.count, blank));
            }
            FILL => {
                let fill: Fill = query(real!(cuGraphMemsetNodeGetParams), node)?;
                let bytes = u64::from(fill.element_bytes) * fill.width * fill.height;
                work.push(Operation { op: op::FILL, address: fill.address, bytes, ..blank });
            }
            ALLOC => {
                let alloc: Alloc = query(real!(cuGraphMemAllocNodeGetParams), node)?;
                work.push(Operation { bytes: alloc.bytes, ..pooled(op::ALLOC, alloc.address) });
            }
            FREE => work.push(pooled(op::FREE, query(real!(cuGraphMemFreeNodeGetParams), node)?)),
            CHILD => collect(query(real!(cuGraphChildGraphNodeGetGraph), node)?, work),
            kind => return MOVING_NOTHING.contains(&kind).then_some(()),
        }
    }
    Some(())
}

/// # Safety
/// The function takes a node and writes a `T`, and the node is one of a live graph's.
unsafe fn query<T: Default>(function: &Real, node: usize) -> Option<T> {
    let mut result = T::default();
    // SAFETY: the caller's promise.
    let status = unsafe { driver::call(function, [node, &raw mut result as usize]) };
    (status? == 0).then_some(result)
}
