//! Finds out where libgomp puts a directive's items, and under checks keeps them apart.

use super::{Request, fast_path, globals, plugin, selection};
use crate::backend::Given;
use crate::backend::cuda::blocks;
use crate::backend::virtual_device::memory::Use;
use crate::backend::virtual_device::queue;
use crate::base::arch::Call;
use crate::base::session::Session;
use crate::base::{modules, shield, thread};
use crate::observe::device::ROOM;
use crate::observe::targets::Layout;
use crate::{check, real};
use accscope_wire::records::gomp::{Construct, Map, ON_HOST, kind};
use accscope_wire::records::process::Placed;
use smallvec::SmallVec;
use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// Something for each item. Most kernels report their places, and need not use the heap for that.
type Items<T> = SmallVec<[T; 16]>;

/// The request that a thread's call to libgomp is carrying out.
pub struct Current<'a> {
    pub request: &'a Request<'a>,
    pub pc: u64,
    pub session: Session,
    places: Cell<Places>,
    /// The plug-in has been handed its kernel. It may launch others before, with the table locked.
    is_launching: Cell<bool>,
    checked: Option<Box<Checked>>,
    given: OnceCell<Vec<usize>>,
}

/// What there is to report of where a request's items are.
#[derive(Clone, Copy, PartialEq)]
enum Places {
    Nothing,
    /// libgomp has allocated for it, and may still hold the lock on its table.
    Changing,
    /// It has gone on to launch the kernel.
    Settled,
}

/// The items that a request will map, where they are to be checked.
struct Checked {
    absent: Vec<(Map, Layout)>,
    /// The map kinds that libgomp is given in place of the program's, and their alignment.
    spread: Option<(Vec<u16>, usize)>,
}

#[inline(always)]
pub fn with_current<T>(work: impl FnOnce(Option<&Current>) -> T) -> T {
    let current = thread::with(|thread| thread.request.get());
    // SAFETY: it is set only while `around` holds the value on this thread's stack.
    work(unsafe { current.cast::<Current>().as_ref() })
}

/// The thread's request, for the length of a hook.
///
/// # Safety
/// The fast path is open.
#[inline(always)]
pub unsafe fn on_fast_path<'a>() -> &'a Current<'a> {
    // SAFETY: it is open only while `around` holds the value on this thread's stack.
    unsafe { &*thread::with(|thread| thread.fast_path.get()).cast() }
}

#[inline(always)]
pub fn around(
    request: &Request,
    session: Session,
    call: &mut Call,
    forward: impl FnOnce(&Call) -> usize,
) -> usize {
    let mut current = Current {
        request,
        pc: call.pc(),
        session,
        places: Cell::new(Places::Nothing),
        is_launching: Cell::new(false),
        checked: None,
        given: OnceCell::new(),
    };
    let before = check::has_started().then(|| shield(|| current.prepare_checks(call))).flatten();
    let set = |(request, fast_path)| {
        thread::with(|thread| {
            (thread.request.replace(request), thread.fast_path.replace(fast_path))
        })
    };
    let this = (&raw const current).cast();
    let outer = set((this, if fast_path::suits(&current) { this } else { std::ptr::null() }));
    let result = forward(call);
    set(outer);
    if current.places.get() != Places::Nothing && request.construct != Construct::Kernel {
        current.report();
    }
    if let Some(before) = before {
        shield(|| current.conclude_checks(&before, call));
    }
    result
}

/// The plug-in is allocating `bytes`. Returns what they are for.
#[inline]
pub fn allocating(bytes: usize) -> Use {
    with_current(|current| {
        current.inspect(|current| current.note_allocation());
        let Some(Checked { absent, spread }) =
            current.and_then(|current| current.checked.as_deref())
        else {
            return Use::Whole;
        };
        let padding = spread.as_ref().map_or(0, |(_, alignment)| alignment - 1);
        Use::Spread(
            absent
                .iter()
                .map(|(map, _)| map.bytes() as usize)
                .sum::<usize>()
                .min(bytes.saturating_sub(padding)),
        )
    })
}

/// The plug-in has been handed a kernel, so its directive's items are all in place.
pub fn launching() {
    settle();
    launched();
}

/// As [`launching`], and spares the driver's hooks every question to libgomp. NVIDIA's plug-in holds a lock
/// throughout an OpenMP kernel, for which another thread may be waiting with libgomp's table locked.
pub fn ask_ahead() {
    launching();
    if check::has_started() {
        shield(|| with_current(|current| current.map(|current| _ = current.given())));
    }
}

/// As [`launching`], but leaves the report to [`launched`]: while a GPU runs the kernel, it is free.
#[inline(always)]
pub fn settle() {
    with_current(|current| current.map(Current::note_launch));
}

#[inline(always)]
pub fn launched() {
    with_current(|current| {
        current.filter(|current| current.places.get() == Places::Settled).map(Current::report)
    });
}

/// Under checks, what the kernel that the driver is about to launch is given.
pub fn given() -> Option<Given> {
    with_current(|current| {
        let current =
            current.filter(|current| current.is_launching.get() && check::has_started())?;
        launched();
        Some(Given {
            pc: current.pc,
            device: current.request.device.into(),
            addresses: current.given().to_vec(),
        })
    })
}

impl Current<'_> {
    #[inline(always)]
    pub(super) fn note_allocation(&self) {
        self.places.set(Places::Changing);
    }

    #[inline(always)]
    pub(super) fn note_launch(&self) {
        self.is_launching.set(true);
        if self.places.get() == Places::Changing {
            self.places.set(Places::Settled);
        }
    }

    /// The device that the request goes to.
    #[inline(always)]
    pub fn target(&self) -> u64 {
        selection::identity(self.request.device, self.request.is_openmp())
    }

    /// Returns what the request may change: an exit's device addresses, or else its host addresses.
    #[cold]
    fn prepare_checks(&mut self, call: &mut Call) -> Vec<usize> {
        for map in self.request.maps().filter(|map| map.kind() == kind::FIRSTPRIVATE) {
            check::passing_value(map.host as usize..(map.host + map.size) as usize, self.pc);
        }
        if !plugin::is_loaded() && self.request.device != ON_HOST {
            self.name_globals();
        }
        self.checked = self.plan().map(Box::new);
        let spread = self.checked.as_ref().and_then(|checked| checked.spread.as_ref());
        if let Some(((kinds, _), first)) = spread.zip(self.request.arrays_at) {
            call.set_arg(first + 3, kinds.as_ptr() as usize);
        }
        match self.request.construct {
            Construct::ExitData => self.addresses(),
            _ => self.request.arrays.hosts.to_vec(),
        }
    }

    #[cold]
    fn conclude_checks(&self, before: &[usize], call: &Call) {
        if self.request.construct == Construct::ExitData {
            // Its memory is freed only with the last of the items that were mapped together.
            let gone =
                before.iter().zip(self.addresses()).filter(|&(&old, new)| old != 0 && new == 0);
            gone.for_each(|(&address, _)| queue::once_idle(address, check::unmapped));
        } else if self.request.construct == Construct::Data {
            for (index, &host) in before.iter().enumerate() {
                // SAFETY: it is the program's array, in which `use_device` replaces host addresses.
                let after = unsafe { (call.arg(2) as *const usize).add(index).read_volatile() };
                if after != host {
                    check::handed_to_host(after, call.pc());
                }
            }
        }
    }

    fn plan(&self) -> Option<Checked> {
        let request = self.request;
        let maps_data =
            matches!(request.construct, Construct::Data | Construct::Kernel | Construct::EnterData);
        if !maps_data
            || request.device == ON_HOST
            || crate::backend::virtual_device::is_memory_shared()
            || !check::has_room()
        {
            return None;
        }
        let (mut members, mut member_hosts) = (0, Vec::new());
        let classify = |map: Map| {
            let is_member = members > 0;
            member_hosts.extend(is_member.then_some(map.host));
            members = if matches!(map.kind(), kind::STRUCT | kind::STRUCT_UNORDERED) {
                map.size
            } else {
                members.saturating_sub(1)
            };
            let is_descriptor =
                matches!(map.kind(), kind::POINTER | kind::DESCRIPTOR | kind::DEVICE_POINTER)
                    || map.is_managed();
            let kind = if is_descriptor {
                Layout::Descriptor
            } else if is_member {
                Layout::Packed
            } else if self.is_routine(&map) {
                Layout::Routine
            } else {
                Layout::Padded
            };
            map.may_allocate().then_some((map, kind))
        };
        let mut absent: Vec<(Map, Layout)> = request.maps().filter_map(classify).collect();
        let mut addresses =
            self.locate(&absent.iter().map(|(map, _)| map.host).collect::<Vec<_>>()).into_iter();
        absent.retain(|(map, _)| match addresses.next() {
            Some(0) => true,
            address => {
                address
                    .filter(|_| map.kind() & kind::TO != 0)
                    .inspect(|&address| check::skipping_upload(address as usize));
                false
            }
        });
        // libgomp aligns a struct and not its members, which would then lie in a neighbour's room.
        // Only `enter data` gives each struct an allocation of its own.
        let has_members = absent.iter().any(|(map, _)| member_hosts.contains(&map.host));
        let is_packed = has_members && request.construct != Construct::EnterData;
        // On a GPU, scalars that lie together are uploaded in one go.
        let needs_room = |(map, kind): &(Map, Layout)| {
            matches!(kind, Layout::Padded | Layout::Packed)
                && (plugin::is_loaded() || map.bytes() > size_of::<f64>() as u64)
        };
        let spreads = !is_packed && absent.iter().any(needs_room) && request.arrays_at.is_some();
        let spread = spreads.then(|| spread(request)).flatten();
        if is_packed || spread.is_none() && !plugin::is_loaded() {
            let padded = absent.iter_mut().filter(|(_, kind)| *kind == Layout::Padded);
            padded.for_each(|(_, kind)| *kind = Layout::Packed);
        }
        Some(Checked { spread, absent })
    }

    /// On a GPU, a `declare`d global's address is known only once libgomp has loaded its image.
    fn name_globals(&self) {
        /// For each choice of a device, how many have been named.
        static NAMED: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());
        let all = globals::announced();
        let mut named = NAMED.lock().unwrap_or_else(PoisonError::into_inner);
        let known = named.insert(self.target(), all.len()).unwrap_or(0);
        drop(named);
        let new: Vec<_> =
            all.iter().skip(known).filter(|it| !modules::is_read_only(it.host)).collect();
        let hosts: Vec<u64> = new.iter().map(|global| global.host as u64).collect();
        for (global, address) in new.iter().zip(self.locate(&hosts)).filter(|(_, at)| *at != 0) {
            let (address, hosts) = (address as usize, global.host..global.host + global.bytes());
            blocks::note_global(address..address + hosts.len());
            check::mapped(self.request.device.into(), Layout::Resident, hosts, address, 0);
        }
    }

    fn is_routine(&self, map: &Map) -> bool {
        self.request.construct == Construct::Kernel
            && map.kind() == kind::TO
            && check::is_routine(map.host as usize..(map.host + map.size) as usize, self.pc)
    }

    #[cold]
    fn report(&self) {
        self.places.set(Places::Nothing);
        shield(|| {
            let hosts: Items<u64> =
                self.request.maps().filter(Map::may_allocate).map(|map| map.host).collect();
            let pairs = hosts.iter().copied().zip(self.locate(&hosts));
            let placed: Items<[u64; 2]> =
                pairs.map(<[u64; 2]>::from).filter(|pair| pair[1] != 0).collect();
            if !placed.is_empty() {
                self.session.emit(
                    self.pc,
                    &Placed { device: self.request.device.into() },
                    placed.as_slice(),
                );
            }
            for (map, kind) in self.checked.iter().flat_map(|checked| &checked.absent) {
                if let Some(&[host, address]) = placed.iter().find(|pair| pair[0] == map.host) {
                    let hosts = host as usize..(host + map.bytes()) as usize;
                    check::mapped(
                        self.request.device.into(),
                        *kind,
                        hosts,
                        address as usize,
                        self.pc,
                    );
                }
            }
        });
    }

    /// Its [`addresses`](Self::addresses) at the launch, for which libgomp is asked only once.
    fn given(&self) -> &[usize] {
        self.given.get_or_init(|| self.addresses())
    }

    /// The device addresses of all the items that have one.
    fn addresses(&self) -> Vec<usize> {
        let hosts: Vec<u64> = self
            .request
            .maps()
            .filter(|map| map.host != 0 && map.kind() != kind::WAIT)
            .map(|map| map.host)
            .collect();
        self.locate(&hosts).into_iter().map(|address| address as usize).collect()
    }

    fn locate(&self, hosts: &[u64]) -> Items<u64> {
        device_addresses(self.pc, self.request.device, self.request.is_openmp(), hosts)
    }
}

/// The device address of each host address, or 0. Asking changes no count.
pub(super) fn device_addresses(pc: u64, device: u16, is_openmp: bool, hosts: &[u64]) -> Items<u64> {
    if hosts.is_empty() || device == ON_HOST {
        return Items::new();
    }
    if !is_openmp {
        let routine = real!(acc_deviceptr).require(pc);
        // SAFETY: that is its type, and it takes any address.
        let routine = unsafe { std::mem::transmute::<usize, extern "C" fn(u64) -> u64>(routine) };
        return hosts.iter().map(|&host| routine(host)).collect();
    }
    // GCC 12 has no omp_get_mapped_ptr, but a region of use_device_ptr items translates them in place.
    // That also matches the end of a neighbour, which omp_target_is_present does not.
    let mut addresses = Items::from_slice(hosts);
    let sizes = Items::from_elem(0usize, hosts.len());
    let kinds = Items::from_elem(u16::from(kind::USE_DEVICE_IF_PRESENT), hosts.len());
    type Begin = unsafe extern "C" fn(i32, usize, *mut u64, *const usize, *const u16);
    // SAFETY: those are their types, and the arrays are of one length.
    unsafe {
        let begin = std::mem::transmute::<usize, Begin>(real!(GOMP_target_data_ext).require(pc));
        let end = std::mem::transmute::<usize, unsafe extern "C" fn()>(
            real!(GOMP_target_end_data).require(pc),
        );
        begin(device.into(), hosts.len(), addresses.as_mut_ptr(), sizes.as_ptr(), kinds.as_ptr());
        end();
    }
    let is_present = real!(omp_target_is_present).require(pc);
    // SAFETY: that is its type, and it takes any address.
    let is_present =
        unsafe { std::mem::transmute::<usize, extern "C" fn(u64, i32) -> i32>(is_present) };
    let is_mapped = |address, host| address != host && is_present(host, device.into()) != 0;
    let pairs = addresses.iter().zip(hosts);
    pairs.map(|(&address, &host)| if is_mapped(address, host) { address } else { 0 }).collect()
}

/// libgomp packs a directive's items into one allocation. Raising their alignment until none ends
/// near a boundary leaves room between them, which costs the virtual device only addresses. On a
/// GPU it costs memory, so there it is done only where that is little.
fn spread(request: &Request) -> Option<(Vec<u16>, usize)> {
    const GAP: u64 = 3 * ROOM as u64;
    let leaves_room = |alignment: u64| {
        request
            .maps()
            .filter(|map| map.bytes() > 0)
            .all(|map| map.bytes().next_multiple_of(alignment) - map.bytes() >= GAP)
    };
    const MAX_BLOCKS_ON_GPU: usize = 256;
    let logarithms = match plugin::is_loaded() {
        true => 15..40,
        false => (blocks::count() < MAX_BLOCKS_ON_GPU).then_some(15..19)?,
    };
    let logarithm = logarithms.into_iter().find(|logarithm| leaves_room(1 << logarithm))?;
    // The "implicit" mark is part of the low byte, and stays.
    let kinds = request.arrays.kinds.iter().map(|kind| kind & 0xff | logarithm << 8).collect();
    Some((kinds, 1 << logarithm))
}
