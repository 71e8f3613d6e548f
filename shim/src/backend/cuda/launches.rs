//! Tells the checks of the driver's launches.
//!
//! A directive's kernel is waited for only where the checks look at what it did. A kernel that no
//! directive stands for, such as one of cuBLAS, is treated as a directive if it is given mapped data.

use super::describe::CallKind;
use super::sanitizer::{self, KERNEL};
use super::{blocks, driver, graph, parameters, streams};
use crate::backend::Given;
use crate::base::arch::Call;
use crate::base::{shield, thread};
use crate::check::{self, Launch, Request};
use accscope_wire::records::cuda::status;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether any directive has returned before its work was done.
pub(super) static HAS_QUEUED: AtomicBool = AtomicBool::new(false);

struct Running {
    launch: Launch,
    /// It is held until a watched launch has been concluded.
    _turn: Option<MutexGuard<'static, ()>>,
}

thread_local! {
    /// The kernel that this thread has launched. It is not waited for at once, since the runtime may have
    /// to serve it meanwhile. This has no destructor, since the program's own may still launch kernels.
    static RUNNING: Cell<ManuallyDrop<Option<Box<Running>>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

fn take_running() -> Option<Box<Running>> {
    thread::with(|thread| thread.has_launch.take()).then_some(())?;
    ManuallyDrop::into_inner(RUNNING.take())
}

/// Concludes the kernel that this thread has launched, if there is one.
pub fn finish_launch() {
    if let Some(running) = take_running() {
        running.launch.conclude();
    }
}

/// Lets `make` launch the kernel of a directive. `queue` is its stream, unless the directive waits for it.
pub(super) fn of_directive(
    kind: CallKind,
    call: &Call,
    given: &Given,
    queue: Option<u64>,
    make: impl FnOnce() -> usize,
) -> usize {
    let request = Request {
        device: given.device,
        pc: given.pc,
        arguments: &[],
        roots: &given.addresses,
        is_concurrent: HAS_QUEUED.load(Relaxed) || crate::backend::has_tasks(),
        queued: None,
    };
    shield(|| begin(&request, parameters::kernel(kind, call), || parameters::words(kind, call)));
    let result = make();
    if let Some(mut running) = queue.and_then(|_| take_running()) {
        running.launch.stream = queue;
        running.launch.conclude();
    }
    result
}

/// The same for any other kernel or graph. `origin` gives what the recorder knows the call by.
pub(super) fn of_program(
    kind: CallKind,
    call: &Call,
    stream: u64,
    origin: impl FnOnce() -> u64,
    make: impl FnOnce() -> usize,
) -> usize {
    let is_runtimes = thread::is_in_runtime() || crate::backend::Runtime::current().is_some();
    let roots = (check::has_started() && !is_runtimes).then(|| shield(|| roots(kind, call))?);
    let Some(roots) = roots.flatten().filter(|_| check::enter(crate::backend::device, call)) else {
        check::unknown_kernel();
        return make();
    };
    let roots = roots.unwrap_or_else(check::mapped_addresses);
    shield(|| {
        let (device, kernel) = (driver::current_device().into(), parameters::kernel(kind, call));
        let request = Request {
            device,
            pc: origin(),
            arguments: &roots,
            roots: &[],
            is_concurrent: false,
            queued: None,
        };
        // Its stream may not wait for theirs.
        streams::lock().finish_directives();
        begin(&request, kernel, || None);
    });
    let result = make();
    if shield(|| streams::wait_a_while_for(stream)) == Some(true) {
        finish_launch();
    } else if let Some(running) = take_running() {
        sanitizer::give_up();
        running.launch.abandon();
    }
    check::leave(call);
    result
}

/// `None` if the launch is given no mapped data, and `Some(None)` if it may reach all.
fn roots(kind: CallKind, call: &Call) -> Option<Option<Vec<usize>>> {
    let is_mapped = |&word: &usize| blocks::around(word).is_some_and(|it| it.is_directives);
    blocks::all().values().any(|it| it.is_directives).then_some(())?;
    match parameters::words(kind, call) {
        Some(words) => words.iter().any(is_mapped).then_some(Some(words)),
        None => Some(None),
    }
}

fn begin(
    request: &Request,
    kernel: usize,
    arguments: impl FnOnce() -> Option<Vec<usize>>,
) -> Option<()> {
    finish_launch();
    let turn = sanitizer::take_turn();
    KERNEL.set(kernel);
    let mut launch = Launch::begin_on_gpu(request, kernel)?;
    launch.inspect(None);
    let turn = sanitizer::is_armed().then_some(turn);
    if turn.is_some() {
        launch.add_arguments(&arguments().unwrap_or_default());
    }
    RUNNING.set(ManuallyDrop::new(Some(Box::new(Running { launch, _turn: turn }))));
    thread::with(|thread| thread.has_launch.set(true));
    Some(())
}

/// Makes the driver's own call, keeping track of the streams that have work and of those that capture.
pub(super) fn forward(
    kind: CallKind,
    stream: u64,
    is_directives: bool,
    call: impl FnOnce() -> usize,
) -> usize {
    let succeeded = |result| result as u32 == status::SUCCESS;
    match kind {
        CallKind::Launch | CallKind::LaunchConfigured | CallKind::LaunchGraph => {
            sanitizer::using_code(is_directives, || {
                let result = call();
                if succeeded(result) && !graph::is_capturing(stream) {
                    shield(|| streams::lock().note_work(stream, is_directives));
                }
                result
            })
        }
        CallKind::BeginCapture | CallKind::DefineGraph(_) => {
            // A graph must not be given patched code, which would be gone when it runs.
            finish_launch();
            let _turn = sanitizer::take_turn();
            sanitizer::using_code(false, || {
                let mut streams = streams::lock();
                streams.finish_directives();
                let result = call();
                streams.captures +=
                    usize::from(succeeded(result) && matches!(kind, CallKind::BeginCapture));
                result
            })
        }
        CallKind::EndCapture => {
            let (was_capturing, result) = (graph::is_capturing(stream), call());
            let has_ended = was_capturing && !graph::is_capturing(stream);
            let mut streams = streams::lock();
            streams.captures = streams.captures.saturating_sub(has_ended.into());
            result
        }
        _ => call(),
    }
}
