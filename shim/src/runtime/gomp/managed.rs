//! Under `--memory managed`, keeps the heap out of libgomp's table.
//!
//! libgomp is given other map kinds than the program's. A kernel gets heap data by its host address,
//! and a fresh copy of each descriptor or pointer that leads there. Other directives lose such items.

use super::arrays::Arrays;
use super::request::Request;
use crate::backend::virtual_device::managed;
use crate::base::arch::Call;
use crate::base::memory;
use crate::base::session::{Each, Session};
use crate::{real, tap};
use accscope_wire::records::gomp::{self as wire, Construct, Map, ON_HOST, flag, kind};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// libgomp handles it as ever.
    Mapped,
    /// It lies in managed memory.
    Shared,
    /// A descriptor or a pointer elsewhere, which leads to managed memory.
    Link,
    /// A pointer to such a descriptor.
    LinkToLink,
}

/// A request's items as libgomp is to see them.
#[derive(Default)]
pub struct Plan {
    roles: Vec<Role>,
    /// Which of the program's items are managed, and which of libgomp's.
    managed: Vec<bool>,
    given_managed: Vec<bool>,
    hosts: Vec<usize>,
    sizes: Vec<usize>,
    kinds: Vec<u16>,
}

fn is_data(map: &Map) -> bool {
    !kind::is_pointer(map.kind())
        && !matches!(
            map.kind(),
            kind::FIRSTPRIVATE
                | kind::FIRSTPRIVATE_INT
                | kind::DEVICE_POINTER
                | kind::ASSOCIATE
                | kind::DISASSOCIATE
                | kind::WAIT
        )
}

impl Plan {
    /// `None` where the request has nothing to do with managed memory.
    #[cold]
    pub fn of(request: &Request, session: Session, call: &Call) -> Option<Self> {
        managed::flush();
        let concerned = matches!(
            request.construct,
            Construct::Data
                | Construct::Kernel
                | Construct::EnterData
                | Construct::ExitData
                | Construct::Update
        );
        if !concerned || request.device == ON_HOST {
            return None;
        }
        let maps: Vec<Map> = request.maps().collect();
        if crate::backend::virtual_device::is_memory_shared() {
            // libgomp knows, and maps nothing.
            let plan = Self::rewrite(request, &maps, vec![Role::Mapped; maps.len()]);
            return Some(Self { managed: vec![true; maps.len()], ..plan });
        }
        let roles = classify(request, &maps, call.pc());
        let has_shared = roles.contains(&Role::Shared);
        let mirrored = has_shared && is_declare(request, session, call);
        for (map, role) in maps.iter().zip(&roles) {
            let (host, device) = (map.host as usize, request.device);
            let by_value = matches!(map.kind(), kind::FIRSTPRIVATE_INT | kind::DEVICE_POINTER);
            if *role == Role::Shared || by_value && request.construct == Construct::Kernel {
                managed::adopt(host, device, call.pc(), mirrored);
            }
            if request.construct == Construct::Kernel && map.kind() != kind::WAIT && !by_value {
                managed::adopt_reachable(host..host + map.bytes() as usize, device, call.pc());
            }
        }
        (!mirrored && roles.iter().any(|role| *role != Role::Mapped))
            .then(|| Self::rewrite(request, &maps, roles))
    }

    fn rewrite(request: &Request, maps: &[Map], roles: Vec<Role>) -> Self {
        let managed = roles.iter().map(|role| *role != Role::Mapped).collect();
        let mut plan = Self { managed, ..Self::default() };
        for (index, &original) in request.arrays.kinds.iter().enumerate() {
            let (map, alignment) = (maps[index], original & 0xff00);
            let (kind, size) = match (roles[index], request.construct) {
                (Role::Mapped, _) | (Role::LinkToLink, Construct::Kernel) => (original, map.size),
                (Role::Link, Construct::Kernel) => {
                    (alignment | u16::from(kind::ALWAYS | kind::TO), map.bytes())
                }
                // A region's items keep their places, by which the program finds their addresses.
                (_, Construct::Kernel | Construct::Data) => (kind::FIRSTPRIVATE_INT.into(), 0),
                _ => continue,
            };
            plan.given_managed.push(roles[index] != Role::Mapped);
            plan.hosts.push(map.host as usize);
            plan.sizes.push(size as usize);
            plan.kinds.push(kind);
        }
        Self { roles, ..plan }
    }

    /// The request as it is recorded.
    pub fn mark<'a>(&'a self, request: &Request<'a>) -> Request<'a> {
        Request { managed: &self.managed, ..*request }
    }

    /// Has `carry_out` pass the rewritten request on, unless nothing is left of it.
    pub fn apply(
        &self,
        request: &Request,
        call: &mut Call,
        carry_out: impl FnOnce(&Request, &mut Call) -> usize,
    ) -> usize {
        let result = match request.arrays_at {
            Some(first) => {
                call.set_arg(first, self.hosts.len());
                if !matches!(request.construct, Construct::Kernel | Construct::Data) {
                    call.set_arg(first + 1, self.hosts.as_ptr() as usize);
                }
                call.set_arg(first + 2, self.sizes.as_ptr() as usize);
                call.set_arg(first + 3, self.kinds.as_ptr() as usize);
                let arrays = Arrays { hosts: &self.hosts, sizes: &self.sizes, kinds: &self.kinds };
                carry_out(&Request { arrays, managed: &self.given_managed, ..*request }, call)
            }
            // Routines that return anything return the device address.
            None => request.extra[0].host as usize,
        };
        if matches!(request.construct, Construct::Data | Construct::EnterData) {
            let links = request.maps().zip(&self.roles).filter(|(_, role)| **role == Role::Link);
            links.for_each(|(link, _)| refresh(request, &link, call.pc()));
        }
        result
    }
}

fn classify(request: &Request, maps: &[Map], pc: u64) -> Vec<Role> {
    // A mirror, or what `acc_map_data` was given, is in libgomp's table although it is on the heap.
    let is_managed = |address: usize| managed::holds(address) && !is_present(request, address, pc);
    let target = |map: &Map| match map.kind() {
        kind::DESCRIPTOR => memory::value::<usize>(map.host as usize),
        pointer if kind::is_pointer(pointer) => {
            Some(read_pointer(map.host as usize)?.wrapping_add(map.size as usize))
        }
        _ => None,
    };
    let role = |map: &Map| match map {
        _ if !is_data(map) && !kind::is_pointer(map.kind()) => Role::Mapped,
        _ if is_managed(map.host as usize) => Role::Shared,
        _ if target(map).is_some_and(is_managed) => Role::Link,
        _ => Role::Mapped,
    };
    let mut roles: Vec<Role> = maps.iter().map(role).collect();
    for (index, map) in maps.iter().enumerate() {
        if let kind::STRUCT | kind::STRUCT_UNORDERED = map.kind() {
            // A structure and its members stand or fall together.
            let whole = roles[index];
            roles.iter_mut().skip(index + 1).take(map.size as usize).for_each(|role| *role = whole);
        } else if map.kind() == kind::POINTER && roles[index] == Role::Mapped {
            let to = target(map).map(|address| address as u64);
            let mut links = maps.iter().zip(&roles).filter(|(_, role)| **role == Role::Link);
            if links.any(|(link, _)| Some(link.host) == to) {
                roles[index] = Role::LinkToLink;
            }
        }
    }
    roles
}

fn read_pointer(slot: usize) -> Option<usize> {
    memory::value(slot).filter(|&pointer| pointer != 0)
}

fn is_present(request: &Request, address: usize, pc: u64) -> bool {
    let (routine, second) = match request.is_openmp() {
        true => (real!(omp_target_is_present), request.device.into()),
        false => (real!(acc_is_present), 1),
    };
    type IsPresent = extern "C" fn(usize, usize) -> i32;
    // SAFETY: each takes any address, and then a device or a size.
    let routine = unsafe { std::mem::transmute::<usize, IsPresent>(routine.require(pc)) };
    routine(address, second) != 0
}

/// Where a link has a copy on the device, makes that point to the host's data, as attaching would.
fn refresh(request: &Request, link: &Map, pc: u64) {
    let (host, bytes, kind) = (link.host as usize, link.bytes() as usize, u16::from(kind::TO));
    let (routine, first, fifth) = match request.is_openmp() {
        true => (real!(GOMP_target_update_ext), request.device.into(), 0),
        false => (real!(GOACC_update), -1, wire::SYNCHRONOUS),
    };
    type Update = unsafe extern "C-unwind" fn(i32, usize, &usize, &usize, &u16, i32, usize, ...);
    // SAFETY: both take arrays of one item so, with nothing to wait for, and skip what is absent.
    unsafe {
        std::mem::transmute::<usize, Update>(routine.require(pc))(
            first, 1, &host, &bytes, &kind, fifth, 0,
        )
    };
}

/// gfortran compiles a local `declare` as it does a `data` region, so the recorder is asked to read
/// the source, once for each place.
fn is_declare(request: &Request, session: Session, call: &Call) -> bool {
    static PLACES: Mutex<BTreeMap<u64, bool>> = Mutex::new(BTreeMap::new());
    if request.construct != Construct::Data || request.is_openmp() {
        return request.flags & flag::DECLARE != 0;
    }
    let places = || PLACES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = places().get(&call.pc()).copied();
    let answer = known.unwrap_or_else(|| {
        let question = Request { flags: request.flags | flag::QUESTION, ..*request };
        session.ask(call, &question.record(), Each(request.maps())) != 0
    });
    places().insert(call.pc(), answer);
    answer
}

extern "C" fn yes() -> i32 {
    1
}

tap!(#[unsafe(no_mangle)] acc_is_present => |call| {
    let shared = crate::base::thread::with(|thread| thread.directive().is_none()) && managed::holds(call.arg(0));
    if shared { yes as extern "C" fn() -> i32 as usize } else { real!(acc_is_present).require(call.pc()) }
});
