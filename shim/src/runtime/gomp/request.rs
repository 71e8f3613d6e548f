//! One call to libgomp: recorded, then carried out.

use super::arrays::{Arrays, described};
use super::managed::Plan;
use super::{RUNTIME, placement};
use crate::backend::virtual_device;
use crate::base::arch::Call;
use crate::base::session::{self, Each, Session};
use crate::base::{memory, modules, shield, thread};
use crate::check;
use accscope_wire::records::gomp::{self as wire, Construct, Map, flag, kind};
use accscope_wire::records::process::End;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub construct: Construct,
    pub flags: u8,
    pub device: u16,
    pub queue: i32,
    /// Which argument of the call is the length of `arrays`, where it has them.
    pub arrays_at: Option<usize>,
    pub arrays: Arrays<'a>,
    /// A routine's item, and the queues to wait for.
    pub extra: &'a [Map],
    /// Which items lie in or lead to managed memory. It is empty where none does.
    pub managed: &'a [bool],
}

/// The session, unless calls pass through or libgomp is calling one of its own routines.
#[inline]
pub fn session_outside_runtime() -> Option<Session> {
    thread::with(|thread| thread.directive().is_none()).then(session::current)?
}

impl<'a> Request<'a> {
    #[inline]
    pub fn new(construct: Construct, flags: u8, device: u16) -> Self {
        let queue = wire::SYNCHRONOUS;
        Self {
            construct,
            flags,
            device,
            queue,
            arrays_at: None,
            arrays: Arrays::default(),
            extra: &[],
            managed: &[],
        }
    }

    /// # Safety
    /// As for [`Arrays::of`].
    #[inline(always)]
    pub unsafe fn with_arrays(self, call: &Call, first: usize) -> Self {
        // SAFETY: the caller's promise.
        Self { arrays_at: Some(first), arrays: unsafe { Arrays::of(call, first) }, ..self }
    }

    pub fn is_openmp(&self) -> bool {
        self.flags & flag::OPENMP != 0
    }

    pub fn is_async(&self) -> bool {
        self.queue != wire::SYNCHRONOUS
    }

    /// An OpenMP task has a queue too, but runs at once.
    pub fn runs_later(&self) -> bool {
        self.is_async() && self.flags & flag::OPENMP == 0
    }

    #[inline]
    pub fn maps(&self) -> impl ExactSizeIterator<Item = Map> + Clone {
        let Self { arrays: Arrays { hosts, sizes, kinds }, extra, managed, .. } = *self;
        (0..hosts.len() + extra.len()).map(move |index| {
            let map = match index.checked_sub(hosts.len()) {
                Some(index) => extra[index],
                None => described(kinds[index] as u8, hosts[index], sizes[index]),
            };
            let mark = if managed.get(index) == Some(&true) { wire::MANAGED } else { 0 };
            Map { detail: map.detail | mark, ..map }
        })
    }

    /// Records the request; for one that libgomp has no part in, or has answered already.
    #[inline(always)]
    pub fn announce(&self, session: Session, call: &Call) {
        self.announce_ahead(false, session, call);
    }

    #[inline(always)]
    fn announce_ahead(&self, wanted: bool, session: Session, call: &Call) {
        if self.extra.is_empty() && self.managed.is_empty() {
            let is_harmless = || wanted && self.is_harmless();
            session.announce_ahead(is_harmless, call.pc(), call, &self.record(), &self.arrays);
        } else {
            self.announce_all(wanted, session, call);
        }
    }

    #[inline(never)]
    fn announce_all(&self, wanted: bool, session: Session, call: &Call) {
        let is_harmless = || wanted && self.is_harmless();
        session.announce_ahead(is_harmless, call.pc(), call, &self.record(), Each(self.maps()));
    }

    /// Whether it will run none of the program's code on the host, as OpenMP's may, and copy no
    /// memory that would crash the process before its items have been named.
    #[cold]
    fn is_harmless(&self) -> bool {
        let is_sound = |map: Map| {
            let (host, bytes) = (map.host as usize, map.bytes() as usize);
            let is_readable = |address| memory::value::<u8>(address).is_some();
            let is_there = || memory::is_mapped(host, bytes) && is_readable(host + bytes - 1);
            let is_writable = || map.kind() & kind::FROM == 0 || !modules::is_read_only(host);
            let is_untouched = matches!(map.kind(), kind::PRESENT | kind::FIRSTPRIVATE_INT);
            is_untouched || host == 0 || bytes == 0 || (is_there() && is_writable())
        };
        self.device != wire::ON_HOST && !self.is_openmp() && self.maps().all(is_sound)
    }

    /// Records a request that no line of the program made.
    pub fn announce_unplaced(&self, session: Session) {
        session.stop(&Default::default(), &self.record(), Each(self.maps()));
    }

    #[inline]
    pub fn record(&self) -> wire::Request {
        let Self { construct, flags, device, queue, .. } = *self;
        wire::Request { construct: construct as u8, flags, device, queue }
    }

    /// Records the request, lets `forward` carry it out, and records where its items went.
    #[inline(always)]
    pub fn carry_out(
        &self,
        session: Session,
        call: &mut Call,
        forward: impl FnOnce(&Call) -> usize,
    ) -> usize {
        if crate::values::is_on() {
            return self.carry_out_with_values(session, call, Box::new(forward));
        }
        self.carry_out_plainly(session, call, forward)
    }

    #[cold]
    #[inline(never)]
    fn carry_out_with_values(
        &self,
        session: Session,
        call: &mut Call,
        forward: Box<dyn FnOnce(&Call) -> usize + '_>,
    ) -> usize {
        let mut replaced = super::absent::Replaced::in_call(self, call);
        self.carry_out_plainly(session, call, |call| {
            let request = replaced.as_mut().map_or(*self, |it| it.lengthen(self));
            super::values::around(&request, call, forward)
        })
    }

    #[inline(always)]
    fn carry_out_plainly(
        &self,
        session: Session,
        call: &mut Call,
        forward: impl FnOnce(&Call) -> usize,
    ) -> usize {
        if self.construct == Construct::Kernel
            && self.device == wire::ON_HOST
            && check::has_started()
        {
            return self.run_as_host_code(session, call, forward);
        }
        RUNTIME.directive(
            call,
            #[inline(always)]
            |call| {
                let pc = call.pc();
                let is_long = matches!(self.construct, Construct::Kernel | Construct::Update);
                let result = match (virtual_device::managed::is_on()
                    || virtual_device::is_memory_shared())
                .then(|| self.plan(session, call))
                .flatten()
                {
                    Some(plan) => self.carry_out_managed(plan, session, call, forward),
                    None => {
                        self.announce_ahead(is_long, session, call);
                        within(
                            pc,
                            #[inline(always)]
                            || placement::around(self, session, call, forward),
                        )
                    }
                };
                if self.construct == Construct::Kernel {
                    session.emit(pc, &End {}, "");
                }
                if is_long {
                    session.catch_up();
                }
                result
            },
        )
    }

    /// After `if(false)`, a kernel's reads and writes are the host's, and are checked as such.
    #[cold]
    fn run_as_host_code(
        &self,
        session: Session,
        call: &mut Call,
        forward: impl FnOnce(&Call) -> usize,
    ) -> usize {
        RUNTIME.directive(call, |call| {
            self.announce(session, call);
            0
        });
        call.set_arg(1, crate::observe::translator::entry(call.arg(1)));
        let result = forward(call);
        RUNTIME.directive(call, |call| {
            session.emit(call.pc(), &End {}, "");
            result
        })
    }

    #[cold]
    fn plan(&self, session: Session, call: &Call) -> Option<Plan> {
        shield(|| within(call.pc(), || Plan::of(self, session, call)))?
    }

    #[cold]
    fn carry_out_managed(
        &self,
        plan: Plan,
        session: Session,
        call: &mut Call,
        forward: impl FnOnce(&Call) -> usize,
    ) -> usize {
        plan.mark(self).announce(session, call);
        let pass_on =
            |request: &Request, call: &mut Call| placement::around(request, session, call, forward);
        within(call.pc(), || plan.apply(self, call, pass_on))
    }
}

#[inline(always)]
fn within<T>(pc: u64, work: impl FnOnce() -> T) -> T {
    thread::with(
        #[inline(always)]
        |thread| thread.within(pc, work),
    )
}

/// A queue to wait for; libgomp's "no value" means all of them.
pub fn wait_for(queue: i32) -> Map {
    let queue = if queue == wire::NO_VALUE { i32::MIN } else { queue };
    one_queue(queue)
}

pub fn one_queue(queue: i32) -> Map {
    Map::new(kind::WAIT, queue as usize, 0, 0)
}

/// Forwards a call that is recorded afterwards, if at all.
#[inline(always)]
pub fn quietly(call: &mut Call, forward: impl FnOnce(&Call) -> usize) -> usize {
    RUNTIME.directive(
        call,
        #[inline(always)]
        |call| {
            within(
                call.pc(),
                #[inline(always)]
                || forward(call),
            )
        },
    )
}
