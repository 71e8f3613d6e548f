//! Finds out where libgomp puts a directive's items.

use super::Request;
use crate::arch::Call;
use crate::real;
use crate::session::Session;
use accscope_wire::records::gomp::{Construct, Map, ON_HOST, kind};
use accscope_wire::records::process::Placed;
use std::cell::Cell;

/// The request that a thread's call to libgomp is carrying out.
pub struct Current<'a> {
    pub request: &'a Request<'a>,
    pub pc: u64,
    session: Session,
    /// Whether libgomp has allocated for it, and so made mappings that have not been reported.
    allocated: Cell<bool>,
}

thread_local! {
    static CURRENT: Cell<*const Current<'static>> = const { Cell::new(std::ptr::null()) };
}

pub fn with_current<T>(work: impl FnOnce(Option<&Current>) -> T) -> T {
    // SAFETY: it is set only while `around` holds the value on this thread's stack.
    work(unsafe { CURRENT.get().as_ref() })
}

#[inline]
pub fn around(
    request: &Request,
    session: Session,
    call: &mut Call,
    forward: impl FnOnce(&Call) -> usize,
) -> usize {
    let current = Current { request, pc: call.pc(), session, allocated: Cell::new(false) };
    let outer = CURRENT.replace((&raw const current).cast());
    let result = forward(call);
    CURRENT.set(outer);
    if current.allocated.get() && request.construct != Construct::Kernel {
        current.report();
    }
    result
}

/// Around a call that brings no items.
#[inline]
pub fn around_end(call: &Call, forward: impl FnOnce(&Call) -> usize) -> usize {
    forward(call)
}

/// The plug-in is allocating.
pub fn allocating() {
    with_current(|current| current.map(|current| current.allocated.set(true)));
}

/// The plug-in has been handed a kernel, so its directive's items are all in place.
pub fn launching() {
    with_current(|current| {
        current.filter(|current| current.allocated.replace(false)).map(Current::report)
    });
}

impl Current<'_> {
    #[cold]
    fn report(&self) {
        crate::shield(|| {
            let hosts: Vec<u64> =
                self.request.maps().filter(Map::may_allocate).map(|map| map.host).collect();
            let addresses = self.locate(&hosts);
            let placed: Vec<[u64; 2]> = hosts
                .into_iter()
                .zip(addresses)
                .map(<[u64; 2]>::from)
                .filter(|pair| pair[1] != 0)
                .collect();
            if !placed.is_empty() {
                self.session.emit(
                    self.pc,
                    &Placed { device: self.request.device.into() },
                    placed.as_slice(),
                );
            }
        });
    }

    /// The device address of each host address, or 0. Asking changes no count.
    fn locate(&self, hosts: &[u64]) -> Vec<u64> {
        if hosts.is_empty() || self.request.device == ON_HOST {
            return Vec::new();
        }
        if !self.request.is_openmp() {
            let routine = real!(acc_deviceptr).require(self.pc);
            // SAFETY: that is its type, and it takes any address.
            let routine =
                unsafe { std::mem::transmute::<usize, extern "C" fn(u64) -> u64>(routine) };
            return hosts.iter().map(|&host| routine(host)).collect();
        }
        // GCC 12 has no omp_get_mapped_ptr, but a region of use_device_ptr items translates them in place.
        let mut addresses = hosts.to_vec();
        let (sizes, kinds) =
            (vec![0usize; hosts.len()], vec![u16::from(kind::USE_DEVICE_IF_PRESENT); hosts.len()]);
        type Begin = unsafe extern "C" fn(i32, usize, *mut u64, *const usize, *const u16);
        // SAFETY: those are their types, and the arrays are of one length.
        unsafe {
            let begin =
                std::mem::transmute::<usize, Begin>(real!(GOMP_target_data_ext).require(self.pc));
            let end = std::mem::transmute::<usize, unsafe extern "C" fn()>(
                real!(GOMP_target_end_data).require(self.pc),
            );
            begin(
                self.request.device.into(),
                hosts.len(),
                addresses.as_mut_ptr(),
                sizes.as_ptr(),
                kinds.as_ptr(),
            );
            end();
        }
        addresses
            .iter()
            .zip(hosts)
            .map(|(&address, &host)| if address == host { 0 } else { address })
            .collect()
    }
}
