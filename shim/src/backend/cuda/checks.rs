//! Tells the checks of the driver's copies and frees.
//!
//! A directive's copy is finished before the checks next look at memory, so that they see its
//! effects. Races are still found, since they follow from the calls and not from the timing. The program's
//! own copies are never waited for.

use super::copies::{self, Copies};
use super::describe::CallKind;
use super::launches::{self, HAS_QUEUED, finish_launch};
use super::streams::{self, wait_for};
use super::{blocks, memory, sanitizer};
use crate::backend::{Given, Runtime};
use crate::base::arch::Call;
use crate::base::{session, shield, thread};
use crate::check;
use accscope_engine::{Direction, Transfer};
use accscope_wire::records::cuda::{self as wire, Operation, object, op, route, status};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

pub(super) fn are_on() -> bool {
    check::is_on() && session::is_on_gpu()
}

/// Lets `make` carry a call out. `given` is what the runtime has said of a launch, and `origin` gives
/// what the recorder knows the call by.
pub(super) fn around(
    kind: CallKind,
    call: &Call,
    stream: Option<u64>,
    given: Option<Given>,
    origin: impl FnOnce() -> u64,
    make: impl FnOnce() -> usize,
) -> usize {
    let is_async = Runtime::current().is_some_and(|runtime| (runtime.is_async)());
    if is_async {
        HAS_QUEUED.store(true, Relaxed);
    }
    if matches!(kind, CallKind::Copy(_) | CallKind::Free(_)) {
        finish_launch();
    }
    match (kind, given) {
        (_, Some(given)) => {
            launches::of_directive(kind, call, &given, stream.filter(|_| is_async), make)
        }
        (CallKind::Launch | CallKind::LaunchConfigured | CallKind::LaunchGraph, _) => {
            launches::of_program(kind, call, stream.unwrap_or(0), origin, make)
        }
        (CallKind::Copy(shape), _) => match shield(|| transfer(shape, call)).flatten() {
            Some((transfer, direction)) => copy(&transfer, direction, stream, is_async, make),
            None => make(),
        },
        (CallKind::Control(op::DESTROY, object::STREAM, _), _) => {
            shield(|| streams::lock().forget(call.arg(0) as u64));
            check::waited(Some(call.arg(0) as u64));
            make()
        }
        (CallKind::Control(op::SYNCHRONIZE, object::STREAM, _), _) => {
            check::waited(Some(call.arg(0) as u64));
            make()
        }
        // An event or a poll may stand for the work of any stream.
        (CallKind::Control(op::SYNCHRONIZE | op::AWAIT, ..) | CallKind::Nothing, _) => {
            check::waited(None);
            make()
        }
        _ => make(),
    }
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
    is_async: bool,
    make: impl FnOnce() -> usize,
) -> usize {
    const INVALID_VALUE: usize = 1;
    let mut result = INVALID_VALUE;
    let mut make = Some(make);
    let mut carry_out = || {
        // Its stream may not wait for theirs, and the checks take all work in the order of its calls.
        streams::lock().finish_directives_beside(stream);
        result = make.take().map_or(result, |make| make());
        match stream {
            Some(stream) if direction == Direction::Upload && transfer.bytes < check::MAX_VALUE => {
                streams::lock().note_work(stream, true);
            }
            _ => stream.into_iter().for_each(wait_for),
        }
        result as u32 == status::SUCCESS
    };
    let mut checked =
        || check::copy_on_stream(transfer, direction, stream.filter(|_| is_async), &mut carry_out);
    match Runtime::current() {
        Some(runtime) => (runtime.transfer)(transfer, direction, &mut checked),
        None => checked(),
    };
    result
}

/// Takes in an operation that is being recorded.
pub(super) fn note(kind: CallKind, operation: &Operation) {
    let (start, bytes) = (operation.address as usize, operation.bytes as usize);
    let (addresses, is_directives) = (start..start.saturating_add(bytes), thread::is_in_runtime());
    match (operation.op, operation.detail, kind) {
        (op::ALLOC, memory, _) if memory != wire::memory::PHYSICAL => {
            let (context, is_directives) =
                (operation.other, is_directives && memory == wire::memory::DEVICE);
            blocks::all()
                .insert(start, blocks::Block { addresses, memory, context, is_directives });
        }
        (op::FREE, memory, _) if memory != wire::memory::PHYSICAL => {
            blocks::remove(start).into_iter().for_each(check::freeing);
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
        (operation.queued != 0).then(|| streams::lock().note_work(operation.stream, true));
        check::device_overwritten(addresses);
    } else {
        check::written_in_pieces(addresses.start);
    }
}

fn forget_context(context: u64) {
    memory::forget_context(context);
    sanitizer::forget_context(context);
    streams::lock().forget_context(context);
    let gone: Vec<_> = blocks::all().values().filter(|it| it.context == context).cloned().collect();
    blocks::all().retain(|_, it| it.context != context);
    gone.into_iter().for_each(|block| check::abandon(block.addresses));
}
