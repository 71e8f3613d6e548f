//! Tells the checks of the driver's copies, launches and frees.
//!
//! What a directive queues is finished before the next thing is queued, so that its effects can be
//! looked at. Races are still found, since they follow from the calls and not from the timing. The
//! program's own calls to the driver are never waited for.

use super::copies::{self, Copies};
use super::describe::CallKind;
use super::memory;
use crate::backend::{Given, Runtime};
use crate::base::arch::Call;
use crate::base::{session, shield, thread};
use crate::check::{self, Launch, Request};
use crate::cu;
use accscope_engine::{Direction, Transfer};
use accscope_wire::records::cuda::{self as wire, Operation, object, op, route, status};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Whether any directive has returned before its work was done.
static HAS_QUEUED: AtomicBool = AtomicBool::new(false);

/// It has no destructor, since the program's own destructors may still launch kernels.
type Running = ManuallyDrop<Option<(Box<Launch>, u64)>>;

thread_local! {
    /// The kernel that this thread's directive has launched, and its stream. It is not waited for at
    /// once, since the runtime may have to serve it meanwhile.
    static RUNNING: Cell<Running> = const { Cell::new(ManuallyDrop::new(None)) };
}

/// By address: each allocation's size and context.
fn blocks() -> MutexGuard<'static, BTreeMap<usize, (usize, u64)>> {
    static BLOCKS: Mutex<BTreeMap<usize, (usize, u64)>> = Mutex::new(BTreeMap::new());
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn are_on() -> bool {
    check::is_on() && session::is_on_gpu()
}

fn wait_for(stream: u64) {
    // SAFETY: the runtime has just used the stream.
    unsafe { cu!(cuStreamSynchronize(stream)) };
}

/// Waits for the kernel that this thread's directive has launched, if there is one.
pub fn finish_launch() {
    if let Some((launch, stream)) = ManuallyDrop::into_inner(RUNNING.take()) {
        wait_for(stream);
        launch.conclude();
    }
}

/// Lets `make` carry a call out. `given` is what the runtime has said of a launch.
pub(super) fn around(
    kind: CallKind,
    call: &Call,
    stream: Option<u64>,
    given: Option<Given>,
    make: impl FnOnce() -> usize,
) -> usize {
    let is_async = Runtime::current().is_some_and(|runtime| (runtime.is_async)());
    HAS_QUEUED.fetch_or(is_async, Relaxed);
    if matches!(kind, CallKind::Copy(_) | CallKind::Free(_)) || given.is_some() {
        finish_launch();
    }
    match (kind, given) {
        (_, Some(given)) => launch(&given, is_async, stream.unwrap_or(0), make),
        (CallKind::Launch | CallKind::LaunchConfigured | CallKind::LaunchGraph, _) => {
            check::unknown_kernel();
            make()
        }
        (CallKind::Copy(shape), _) => match shield(|| transfer(shape, call)).flatten() {
            Some((transfer, direction)) => copy(&transfer, direction, stream, make),
            None => make(),
        },
        _ => make(),
    }
}

fn launch(given: &Given, is_async: bool, stream: u64, make: impl FnOnce() -> usize) -> usize {
    let mut launch = Launch::begin(&Request {
        device: given.device,
        pc: given.pc,
        arguments: &[],
        roots: &given.addresses,
        is_concurrent: HAS_QUEUED.load(Relaxed),
        is_async,
        queued: None,
    });
    launch.as_mut().map(|launch| launch.inspect(None));
    let result = make();
    RUNNING.set(ManuallyDrop::new(launch.map(|launch| (Box::new(launch), stream))));
    if is_async {
        finish_launch();
    }
    result
}

/// The upload or download of one range that a directive is asking for.
fn transfer(shape: Copies, call: &Call) -> Option<(Transfer, Direction)> {
    let pc = thread::with(thread::Thread::directive).filter(|_| is_one_range(shape))?;
    let mut found = None;
    // SAFETY: these shapes are read from the arguments alone.
    unsafe { copies::each(shape, call, Operation::default(), |copy| found = Some(copy)) };
    let Operation { detail, address: to, other: from, bytes, .. } = found?;
    let (direction, host, address) = match detail {
        route::UPLOAD => (Direction::Upload, from as usize, to as usize),
        route::DOWNLOAD => (Direction::Download, to as usize, from as usize),
        _ => return None,
    };
    let (device, bytes) = (super::driver::current_device().into(), bytes as usize);
    host.max(address).checked_add(bytes)?;
    Some((Transfer { device, pc, host, address, bytes }, direction))
}

fn is_one_range(shape: Copies) -> bool {
    matches!(shape, Copies::Linear(..) | Copies::Unified)
}

fn copy(
    transfer: &Transfer,
    direction: Direction,
    stream: Option<u64>,
    make: impl FnOnce() -> usize,
) -> usize {
    const INVALID_VALUE: usize = 1;
    let mut result = INVALID_VALUE;
    check::copy(transfer, direction, || {
        result = make();
        stream.into_iter().for_each(wait_for);
        result as u32 == status::SUCCESS
    });
    result
}

/// Takes in an operation that is being recorded.
pub(super) fn note(kind: CallKind, operation: &Operation) {
    let (start, bytes) = (operation.address as usize, operation.bytes as usize);
    let (addresses, is_directives) = (start..start.saturating_add(bytes), thread::is_in_runtime());
    match (operation.op, operation.detail, kind) {
        (op::ALLOC, wire::memory::DEVICE | wire::memory::POOL, _) => {
            blocks().insert(start, (bytes, operation.other));
        }
        (op::FREE, wire::memory::DEVICE | wire::memory::POOL, _) => {
            let block = blocks().remove(&start);
            block.inspect(|(bytes, _)| check::freeing(start..start + bytes));
        }
        (op::DESTROY, object::CONTEXT, _) => forget_context(operation.address),
        (op::SYNCHRONIZE, ..) => finish_launch(),
        (op::COPY, route::UPLOAD | route::DOWNLOAD, CallKind::Copy(shape))
            if is_directives && is_one_range(shape) => {}
        (op::COPY, route::DOWNLOAD, _) => check::host_overwritten(addresses),
        (op::COPY, route::UPLOAD | route::ON_DEVICE, CallKind::Copy(shape))
            if is_one_range(shape) =>
        {
            overwritten(addresses, operation);
        }
        (op::FILL, _, CallKind::Fill(_)) => overwritten(addresses, operation),
        (op::COPY | op::FILL, ..) => check::written_in_pieces(start),
        _ => {}
    }
}

fn overwritten(addresses: Range<usize>, operation: &Operation) {
    if thread::is_in_runtime() {
        (operation.queued != 0).then(|| wait_for(operation.stream));
        check::device_overwritten(addresses);
    } else {
        check::written_in_pieces(addresses.start);
    }
}

fn forget_context(context: u64) {
    memory::forget_context(context);
    let mut gone = Vec::new();
    blocks().retain(|&start, &mut (bytes, owner)| {
        gone.extend((owner == context).then_some(start..start + bytes));
        owner != context
    });
    gone.into_iter().for_each(check::abandon);
}
