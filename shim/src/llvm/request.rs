//! One call to libomptarget: recorded, carried out, and its new mappings located.

use super::maps::Arrays;
use super::{devices, fatal, images};
use crate::arch::Call;
use crate::real::Real;
use crate::session::{self, Session};
use crate::{shield, thread};
use accscope_wire::records::gomp::ON_HOST;
use accscope_wire::records::llvm::{Map, Request, action, flag};
use accscope_wire::records::process::{End, Placed};
use std::cell::Cell;
use std::ffi::{CStr, c_char};

/// The mappings that a call is about to make.
struct Unplaced {
    session: Session,
    pc: u64,
    device: u16,
    hosts: Cell<Vec<u64>>,
}

thread_local! {
    static CURRENT: Cell<*const Unplaced> = const { Cell::new(std::ptr::null()) };
}

impl Unplaced {
    fn report(&self) {
        let hosts = self.hosts.take();
        let placed = hosts
            .iter()
            .filter_map(|&host| Some([host, devices::locate(self.pc, self.device, host)?]));
        let placed: Vec<_> = placed.collect();
        if !placed.is_empty() {
            self.session.emit(self.pc, &Placed { device: self.device.into() }, placed.as_slice());
        }
    }
}

/// The runtime has got as far as launching a kernel, so the directive's items are all in place.
pub fn launching() {
    // SAFETY: it is set only while `intercept` holds the value on this thread's stack.
    if let Some(current) = unsafe { CURRENT.get().as_ref() } {
        shield(|| current.report());
    }
}

/// The host addresses that a map may have to allocate for.
fn hosts(map: &Map) -> impl Iterator<Item = u64> {
    let pointer = map.has(flag::POINTER_AND_OBJECT);
    let (own, mapped) = (!map.has(flag::MEMBER_OF), !map.has(flag::PRIVATE | flag::ATTACH));
    let hosts = [(map.base, pointer && own), (map.host, (pointer || own) && map.bytes > 0)];
    hosts.into_iter().filter_map(move |(host, may)| (may && mapped).then_some(host))
}

/// What every entry point is given.
pub struct Arguments {
    /// The address of an `ident_t`, or 0.
    pub location: usize,
    pub device: i64,
    pub arrays: Arrays,
}

impl Arguments {
    /// The location's text, if the program was built with one.
    fn text(&self) -> Option<&CStr> {
        // SAFETY: an `ident_t` is four `int`s and then a C string, which the runtime reads too.
        let text = unsafe { (self.location as *const [*const c_char; 3]).as_ref()?[2].as_ref() };
        // SAFETY: as above.
        let text = unsafe { CStr::from_ptr(text?) };
        (!text.to_bytes().starts_with(b";unknown;")).then_some(text)
    }

    /// What the recorder knows the directive by. The two ends of a region share their location.
    fn place(&self, call: &Call, action: u16) -> u64 {
        self.text().map_or(call.pc(), |_| self.location as u64 + u64::from(action))
    }

    fn announce(&self, session: Session, call: &Call, action: u16) -> Unplaced {
        let (pc, device) = (self.place(call, action), devices::choose(call, self.device));
        devices::declare_globals(session, pc, device);
        // SAFETY: they are the call's arrays.
        let maps = unsafe { self.arrays.maps() };
        let request = Request {
            arrays: self.arrays.hosts as u64,
            location: self.text().map_or(0, |text| text.as_ptr() as u64),
            action,
            device,
            unified: images::requires_unified_memory().into(),
        };
        session.announce_as(pc, call, &request, maps.as_slice());
        let allocates = device != ON_HOST && matches!(action, action::BEGIN | action::KERNEL);
        let hosts = maps.iter().filter(|_| allocates).flat_map(hosts);
        let hosts = hosts.filter(|&host| devices::locate(pc, device, host).is_none()).collect();
        Unplaced { session, pc, device, hosts: Cell::new(hosts) }
    }
}

pub fn intercept(
    call: &Call,
    real: &Real,
    action: u16,
    arguments: fn(&Call) -> Arguments,
) -> usize {
    let real = real.require(call.pc());
    // SAFETY: `real` is the function that was called, and all of them take only integers and pointers.
    let forward = || unsafe { call.forward(real) };
    // The older entry points call the newer ones.
    let outside = thread::with(|thread| thread.directive().is_none());
    let Some(session) = outside.then(session::current).flatten() else { return forward() };
    let arguments = arguments(call);
    let carry_out = || {
        let Some(unplaced) = shield(|| arguments.announce(session, call, action)) else {
            return forward();
        };
        fatal::forget();
        CURRENT.set(&unplaced);
        let result = forward();
        CURRENT.set(std::ptr::null());
        shield(|| match action {
            action::KERNEL => session.emit(unplaced.pc, &End {}, ""),
            _ => unplaced.report(),
        });
        result
    };
    thread::with(|thread| thread.within(arguments.place(call, action), carry_out))
}
