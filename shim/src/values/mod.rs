//! Summarises what kernels and transfers leave in each array, and for `compare` supplies copies and waits.
//!
//! It needs none of the checks. A runtime describes each [`Directive`], between [`begin`] and [`end`],
//! and a backend runs each kernel inside its [`Launch`].

mod coherence;
pub mod memory;
mod records;
pub mod summary;
mod table;

use crate::base::{session, shield, thread};
use accscope_wire::records::values::{Contents, Shortfall, Step, mode};
use memory::Memory;
use records::Origin;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
pub use table::declare;
use table::{Mapping, table};

#[inline]
pub fn is_on() -> bool {
    has_mode(mode::RECORD)
}

#[inline]
pub fn has_mode(mode: u16) -> bool {
    session::config().is_some_and(|config| config.values & mode != 0)
}

/// How many more bytes are to be mapped for an item of this thread's directive.
pub fn shortfall(host: u64, bytes: u64) -> usize {
    let question = Shortfall { host, bytes };
    let ask = || Some(session::current()?.stop_as(0, &Default::default(), &question, ""));
    shield(ask).flatten().unwrap_or(0) as usize
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    /// It may map its items.
    Enter,
    /// It may map them, and unmap them again.
    Kernel,
    Exit,
    Other,
}

/// When a clause copies in one direction.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Copies {
    #[default]
    Never,
    /// Only when the mapping begins, or ends.
    ByCount,
    Always,
}

impl Copies {
    pub fn of(copies: bool, always: bool) -> Self {
        match (copies, always) {
            (false, _) => Self::Never,
            (true, false) => Self::ByCount,
            (true, true) => Self::Always,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    /// It only refers to whatever is mapped there, by a host or a device address.
    #[default]
    Reference,
    Data,
    /// Data whose device memory the program has supplied, with whatever that holds.
    Associated,
    /// The place of a pointer or a descriptor.
    Pointer,
    /// The program is given its device address, and may write there.
    Exposed,
}

#[derive(Clone, Copy, Default)]
pub struct Item {
    pub host: usize,
    pub bytes: usize,
    pub role: Role,
    pub uploads: Copies,
    pub downloads: Copies,
}

/// What can be asked of a runtime, outside its own code.
#[derive(Clone, Copy)]
pub struct Runtime {
    /// The device address of a host address.
    pub locate: fn(pc: u64, device: u16, host: usize) -> Option<usize>,
    /// Waits for all the queues of the thread's device.
    pub wait: fn(pc: u64),
    pub memory: &'static dyn Memory,
}

pub struct Directive {
    pub pc: u64,
    /// `None` in a process that has only the host.
    pub device: Option<u16>,
    pub action: Action,
    pub is_async: bool,
    pub items: Vec<Item>,
    pub runtime: Runtime,
}

impl Directive {
    pub fn locate(&self, host: usize) -> Option<usize> {
        self.device.map_or(Some(host), |device| (self.runtime.locate)(self.pc, device, host))
    }
}

/// A directive that is under way.
struct Open {
    directive: Directive,
    /// The host addresses of the items that it is certain to give fresh memory.
    fresh: Vec<usize>,
    launch: Option<Launch>,
    /// Whether it touches data for which a wait is supplied.
    must_wait: bool,
}

#[derive(Default)]
struct Thread {
    /// A kernel on the host may hold directives of its own.
    open: Vec<Open>,
    kernels: u64,
}

/// Does nothing where a signal has interrupted another call.
fn with_thread<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    thread_local! {
        /// It has no destructor, since the program's own destructors still call the runtime.
        static THREAD: RefCell<ManuallyDrop<Thread>> =
            const { RefCell::new(ManuallyDrop::new(Thread { open: Vec::new(), kernels: 0 })) };
    }
    shield(|| THREAD.with(|thread| Some(work(&mut *thread.try_borrow_mut().ok()?))))?
}

/// The runtime is about to carry a directive out.
#[cold]
pub fn begin(directive: Directive) {
    prepare(&directive);
    with_thread(|thread| {
        let maps = matches!(directive.action, Action::Enter | Action::Kernel);
        let is_fresh = |item: &&Item| {
            maps && has_mode(mode::POISON)
                && (item.role, item.uploads) == (Role::Data, Copies::Never)
                && directive.locate(item.host).is_none()
        };
        let fresh = directive.items.iter().filter(is_fresh).map(|item| item.host).collect();
        thread.open.push(Open { directive, fresh, launch: None, must_wait: false });
    });
}

/// Takes the place of [`begin`] once the runtime has acted, for a directive that was [prepared](prepare).
#[cold]
pub fn resume(directive: Directive) {
    let open = Open { directive, fresh: Vec::new(), launch: None, must_wait: false };
    with_thread(|thread| thread.open.push(open));
}

/// The part of [`begin`] that cannot wait until the runtime has acted: with one memory, a copy
/// never replaces newer data.
#[cold]
pub fn prepare(directive: &Directive) {
    let overwrites = |item: &&Item| {
        // A kernel's arrays are merged when it is launched.
        item.uploads == Copies::Always
            || item.downloads != Copies::Never && directive.action != Action::Kernel
            || item.role == Role::Exposed
    };
    shield(|| {
        for item in directive.items.iter().filter(overwrites) {
            let mapping = table().valid_at(directive, item.host);
            if let Some(mapping) = mapping.filter(|it| it.merge_part(item.host, item.bytes)) {
                mapping.leave_unsummarised(Step::Host, directive.pc);
            }
        }
    });
}

/// The kernel's items are all in place, and it is about to be launched or queued.
#[cold]
pub fn placed() {
    with_thread(|Thread { open, kernels }| {
        let is_due = |open: &&mut Open| open.directive.action == Action::Kernel;
        let open = open.last_mut().filter(is_due).filter(|open| open.launch.is_none())?;
        let mut unsummarised = open.note_changes();
        let reach = table().reach(&open.directive);
        for mapping in &reach {
            let earlier = mapping.take_unsummarised();
            unsummarised.extend(earlier.map(|(step, pc)| (mapping.clone(), step, pc)));
        }
        open.must_wait |= reach.iter().any(|mapping| mapping.is_awaited());
        *kernels += 1;
        let origin = origin(&open.directive, *kernels);
        open.launch = Some(Launch { origin, reach, unsummarised });
        Some(())
    });
}

/// The kernel of this thread's directive, for a backend that is about to launch or queue it.
pub fn launch() -> Option<Launch> {
    is_on().then(|| {
        with_thread(|thread| {
            // A construct may launch several kernels.
            let launch = thread.open.last_mut()?.launch.as_mut()?;
            let unsummarised = std::mem::take(&mut launch.unsummarised);
            Some(Launch { origin: launch.origin, reach: launch.reach.clone(), unsummarised })
        })
    })??
}

/// Both, for a backend that is handed a kernel by the runtime itself.
pub fn place_and_launch() -> Option<Launch> {
    is_on().then(placed).and_then(|()| launch())
}

/// The runtime has carried the directive out, or queued it.
#[cold]
pub fn end() {
    let Some(Some((mut open, kernels))) =
        with_thread(|thread| Some((thread.open.pop()?, thread.kernels)))
    else {
        return;
    };
    let changes = match open.directive.action {
        Action::Kernel => Vec::new(),
        Action::Exit => {
            open.must_wait = shield(|| table().awaits(&open.directive)) == Some(true);
            Vec::new()
        }
        _ => shield(|| open.note_changes()).unwrap_or_default(),
    };
    let Open { directive, must_wait, .. } = open;
    let waits = directive.is_async && (must_wait || has_mode(mode::WAIT));
    if waits {
        (directive.runtime.wait)(directive.pc);
    }
    shield(|| {
        let (origin, is_done) = (origin(&directive, kernels), waits || !directive.is_async);
        for (mapping, step, pc) in changes {
            if is_done && step != Step::Host {
                mapping.merge_if_new();
                records::summarise(origin, step, &[mapping], None);
            } else {
                mapping.leave_unsummarised(step, pc);
            }
        }
        let downloaded = table().release(&directive);
        for (mapping, is_alike) in downloaded.iter().filter(|_| is_done) {
            records::summarise_download(origin, mapping, *is_alike);
        }
        records::write_finished();
    });
}

fn origin(directive: &Directive, kernels: u64) -> Origin {
    Origin { pc: directive.pc, thread: thread::with(thread::Thread::number), kernels }
}

/// A mapping whose device side a directive has changed, with how and where.
type Change = (Arc<Mapping>, Step, u64);

impl Open {
    /// Takes the directive's new mappings into the table.
    fn note_changes(&mut self) -> Vec<Change> {
        let (directive, mut table, mut changes) = (&self.directive, table(), Vec::new());
        for item in &directive.items {
            let Some((mapping, is_new)) = table.take_in(directive, item) else { continue };
            self.must_wait |= mapping.is_awaited();
            let is_uploaded = |item: &Item| {
                item.uploads != Copies::Never && mapping.overlaps(item.host, item.bytes)
            };
            let step = match item.role {
                _ if is_new && directive.items.iter().any(is_uploaded) => Step::Upload,
                _ if is_new => Step::Create,
                _ if item.uploads == Copies::Always => Step::Upload,
                Role::Exposed => Step::Host,
                _ => continue,
            };
            // The runtime may have set pointers in a record.
            if step == Step::Create
                && self.fresh.contains(&item.host)
                && mapping.answer.contents != Contents::Opaque
            {
                mapping.memory.poison(mapping.addresses());
            }
            changes.push((mapping, step, directive.pc));
        }
        changes
    }
}

pub struct Launch {
    origin: Origin,
    reach: Vec<Arc<Mapping>>,
    unsummarised: Vec<Change>,
}

impl Launch {
    /// Lets `run` run the kernel, or on a GPU put it in `stream`.
    pub fn around<T>(launch: Option<Self>, stream: u64, run: impl FnOnce() -> T) -> T {
        let Some(launch) = launch else { return run() };
        shield(|| launch.before(stream));
        let result = run();
        shield(|| launch.after(stream));
        result
    }

    fn before(&self, stream: u64) {
        let origin = Origin { kernels: self.origin.kernels - 1, ..self.origin };
        if let Some(coherent) = self.reach.iter().find(|mapping| mapping.is_coherent()) {
            coherent.memory.synchronize();
        }
        for &(ref mapping, step, pc) in &self.unsummarised {
            // A global differs from its initial value only where the host wrote.
            let is_hosts = mapping.merge_if_new() && pc == table::AT_START_UP;
            let step = if is_hosts { Step::Host } else { step };
            let mapping = std::slice::from_ref(mapping);
            records::summarise(Origin { pc, ..origin }, step, mapping, Some(stream));
        }
        let is_changed =
            |mapping: &&Arc<Mapping>| mapping.is_on_host() || mapping.merge_if_host_wrote();
        let changed: Vec<_> = self.reach.iter().filter(is_changed).cloned().collect();
        if !changed.is_empty() {
            records::summarise(origin, Step::Host, &changed, Some(stream));
        }
    }

    fn after(&self, stream: u64) {
        let Some(coherent) = self.reach.iter().find(|mapping| mapping.is_coherent()) else {
            return records::summarise(self.origin, Step::Kernel, &self.reach, Some(stream));
        };
        coherent.memory.synchronize();
        let totals = records::summarise_now(self.origin, Step::Kernel, &self.reach);
        for (index, mapping) in self.reach.iter().enumerate() {
            mapping.merge_unless_still(totals.get(index).map(|totals| totals.digest));
        }
    }
}
