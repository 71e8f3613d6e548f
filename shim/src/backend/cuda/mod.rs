//! The CUDA driver, reached by linking, by `dlsym` or by `cuGetProcAddress`.
//!
//! [`table`] lists the functions and what each does; this file carries one call through.

pub mod blocks;
mod checks;
mod copies;
pub mod cupti;
pub mod describe;
pub mod driver;
pub mod graph;
pub mod launches;
pub mod memory;
mod parameters;
mod python;
mod sanitizer;
mod streams;
pub mod table;
mod unrecorded;
pub mod values;

use super::Runtime;
use crate::base::arch::Call;
use crate::base::real::Real;
use crate::base::session::{self, Session, Tail};
use crate::base::wrapper::Wrapper;
use crate::base::{shield, stack, thread};
use crate::values::Launch;
use accscope_wire::records::Record;
use accscope_wire::records::cuda::{Failed, Operation, STACK, memory::DEVICE, object, op, status};
use describe::CallKind;
use std::ffi::CStr;

/// The handle that names the calling thread's own default stream.
const PER_THREAD_STREAM: u64 = 2;

/// One of the driver's entry points.
pub struct Function {
    name: &'static str,
    kind: CallKind,
    /// Which argument is its stream.
    stream: Option<usize>,
    /// What the exported hook calls.
    linked: Real,
    /// What look-ups are given. It is apart from `linked`, which may be another preloaded
    /// library's wrapper that looks the driver's function up in its turn.
    looked_up: Wrapper,
}

/// The wrapper for a driver function's exact name.
pub fn wrapper(name: &[u8]) -> Option<&'static Wrapper> {
    let function = table::FUNCTIONS.iter().find(|function| function.name.as_bytes() == name)?;
    Some(&function.looked_up)
}

impl Function {
    /// The name as a program spells it.
    fn stem(&self) -> &'static str {
        self.name.split('_').next().unwrap_or(self.name)
    }

    /// A call through the exported symbol. Only a weak reference makes one without a driver.
    #[inline(never)]
    fn call_linked(&self, call: &mut Call) -> usize {
        match self.linked.find(call.pc()) {
            Some(real) => self.call(call, real),
            None => status::NOT_INITIALIZED as usize,
        }
    }

    #[inline(never)]
    pub fn call(&self, call: &mut Call, real: usize) -> usize {
        // SAFETY: `real` is the function that was called, and the table holds none with a
        // floating-point argument.
        let forward = || unsafe { call.forward(real) };
        if let CallKind::LookUp = self.kind {
            // CUDA's runtime library creates its context by calls that have no hook.
            session::current().filter(|_| checks::are_on()).into_iter().for_each(load_sanitizer);
            let result = forward();
            if result as u32 == status::SUCCESS && session::config().is_some() {
                shield(|| wrap_result(call));
            }
            return result;
        }
        let mark = |inside| thread::with(|thread| thread.in_driver.replace(inside));
        let Some(session) = session::current().filter(|_| !mark(true)) else {
            return forward();
        };
        let mut recording = Recording { function: self, session, call, origin: None };
        driver::meet(real);
        checks::are_on().then(|| load_sanitizer(session));
        let is_launch = matches!(self.kind, CallKind::Launch | CallKind::LaunchConfigured);
        let given = Runtime::current().filter(|_| is_launch).and_then(|it| shield(it.launching)?);
        let is_checked = checks::are_on() && shield(|| recording.captured()) == Some(false);
        let stream = is_checked.then(|| recording.stream());
        let is_directives = given.is_some() || Runtime::current().is_some();
        let is_followed =
            is_launch && crate::values::is_on() && shield(|| recording.captured()) == Some(false);
        let followed = is_followed.then(crate::values::launch).flatten();
        let queue = followed.as_ref().and_then(|_| recording.stream()).unwrap_or(0);
        let mut named = recording;
        let mut make = || {
            shield(|| recording.before());
            let result = match checks::are_on() {
                true => launches::forward(
                    self.kind,
                    recording.stream().unwrap_or(0),
                    is_directives,
                    forward,
                ),
                false => forward(),
            };
            shield(|| recording.after(result as u32));
            result
        };
        let result = Launch::around(followed, queue, || match stream {
            Some(stream) => checks::around(self.kind, call, stream, given, || named.origin(), make),
            None => make(),
        });
        mark(false);
        result
    }

    #[cold]
    pub fn failed(&self, session: Session, call: &Call, status: u32) {
        shield(|| Recording { function: self, session, call, origin: None }.after(status));
    }
}

/// What the library asks of the driver meanwhile is not the program's.
fn load_sanitizer(session: Session) {
    if !sanitizer::has_tried() {
        let was_inside = thread::with(|thread| thread.in_driver.replace(true));
        shield(|| sanitizer::load(session));
        thread::with(|thread| thread.in_driver.set(was_inside));
    }
}

/// Wraps what `cuGetProcAddress` found. A version and flags choose among a name's variants, so the
/// function is told by its address.
fn wrap_result(call: &Call) {
    // SAFETY: the call succeeded, so its second argument is null or points to the result.
    let Some(found) = (unsafe { (call.arg(1) as *mut usize).as_mut() }) else { return };
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: dladdr accepts any address, and zeros are a valid `Dl_info`.
    let info = unsafe {
        libc::dladdr(*found as _, info.as_mut_ptr());
        info.assume_init()
    };
    if info.dli_sname.is_null() || info.dli_saddr as usize != *found {
        // SAFETY: the call succeeded, so its first argument is a C string.
        let asked = unsafe { CStr::from_ptr(call.arg(0) as _) }.to_string_lossy();
        if *found != 0 && table::FUNCTIONS.iter().any(|function| function.stem() == asked) {
            session::caveat(
                "this driver hands out functions that it does not export, so some of the program's calls to it are missing",
            );
        }
        return;
    }
    // SAFETY: dladdr gave a C string.
    let name = unsafe { CStr::from_ptr(info.dli_sname) };
    if let Some(wrapper) =
        wrapper(name.to_bytes()).filter(|_| !crate::base::real::is_ours(*found as u64))
    {
        *found = wrapper.wrap(*found);
    }
}

#[inline(never)]
fn identify(session: Session, call: &Call) -> u64 {
    python::refine(session, stack::identify(call))
}

/// One call on its way through.
#[derive(Clone, Copy)]
struct Recording<'a> {
    function: &'a Function,
    session: Session,
    call: &'a Call,
    /// The directive's instruction, or else the number of the stack.
    origin: Option<u64>,
}

impl Recording<'_> {
    fn before(&mut self) {
        let kind = self.function.kind;
        if cupti::is_wanted() {
            let mut copy = *self;
            cupti::before(kind, move || copy.origin());
        }
        let makes_context = matches!(
            kind,
            CallKind::RetainPrimary | CallKind::Control(op::CREATE, object::CONTEXT, _)
        );
        if makes_context && checks::are_on() {
            sanitizer::anticipate(self.session);
        }
        // Once a free has returned, another thread may be given its address and say so first.
        if kind.is_release() && !self.captured() {
            self.record_success();
        }
    }

    fn after(&mut self, result: u32) {
        let kind = self.function.kind;
        match (kind, result) {
            (CallKind::Launch, _) => Runtime::current().into_iter().for_each(|it| (it.launched)()),
            (CallKind::Alloc(DEVICE), status::SUCCESS) => {
                Runtime::current().into_iter().for_each(|it| (it.allocated)())
            }
            _ => {}
        }
        match result {
            status::SUCCESS if kind.is_release() || self.captured() => {}
            status::SUCCESS => self.record_success(),
            // The first answers a poll, and the second comes to destructors at exit.
            status::NOT_READY | status::DEINITIALIZED => {}
            _ => self.record_failure(result),
        }
        cupti::after(kind, self.function.stream.is_some());
    }

    fn stream(&self) -> Option<u64> {
        let handle = describe::stream(self.function.kind, self.function.stream?, self.call);
        let per_thread = handle == 0 && self.function.name.ends_with("_ptsz");
        Some(if per_thread { PER_THREAD_STREAM } else { handle })
    }

    /// Whether the call only added a node to a graph.
    fn captured(&self) -> bool {
        self.stream().is_some_and(graph::is_capturing)
    }

    fn origin(&mut self) -> u64 {
        let directive = || thread::with(thread::Thread::directive);
        let origin = self.origin.or_else(directive);
        *self.origin.insert(origin.unwrap_or_else(|| identify(self.session, self.call)))
    }

    fn blank(&mut self) -> Operation {
        let stream = self.stream();
        Operation {
            device: driver::current_device(),
            queued: stream.is_some().into(),
            stream: stream.unwrap_or(0),
            ..Operation::default()
        }
    }

    fn record_success(&mut self) {
        let (blank, call) = (self.blank(), self.call);
        // SAFETY: the driver accepted the arguments, or the call reads none through a pointer.
        unsafe {
            describe::success(self.function.kind, call, blank, |operation| {
                let origin = self.origin();
                if operation.op == op::LAUNCH && origin & STACK != 0 {
                    driver::name_kernel(self.session, operation.address);
                }
                if matches!(operation.op, op::ALLOC | op::LAUNCH | op::LAUNCH_GRAPH) {
                    driver::introduce(self.session, operation.device);
                }
                if (operation.op, operation.detail) == (op::DESTROY, object::CONTEXT) {
                    values::forget_context(operation.address);
                }
                if checks::are_on() {
                    checks::note(self.function.kind, &operation);
                }
                self.write(origin, &operation, "");
            });
        }
    }

    #[cold]
    fn record_failure(mut self, status: u32) {
        if status::FAULTS.contains(&status) {
            // The checks may know why, and the runtime is about to end the program.
            launches::finish_launch();
        }
        let origin = self.origin();
        let blank = self.blank();
        let attempt = describe::attempt(self.function.kind, self.call, blank);
        if status == status::OUT_OF_MEMORY {
            driver::introduce(self.session, attempt.device);
        }
        let text = format!("{}\n{}", self.function.stem(), driver::explain(status));
        self.write(origin, &Failed { attempt, status: status.into() }, text.as_str());
    }

    fn write(&self, origin: u64, record: &impl Record, tail: impl Tail) {
        match origin & STACK {
            0 => self.session.emit(origin, record, tail),
            _ => self.session.announce_as(origin, self.call, record, tail),
        }
    }
}
