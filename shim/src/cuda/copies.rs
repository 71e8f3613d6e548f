//! The shapes in which the driver is asked to copy.

use super::describe::word;
use super::driver;
use crate::arch::Call;
use accscope_wire::records::cuda::{Operation, op, route};

#[derive(Clone, Copy)]
pub enum Copies {
    /// A route, and which arguments are the destination, the source and the size.
    Linear(u8, usize, usize, usize),
    /// `(to, from, bytes)`, where the addresses decide the route.
    Unified,
    /// `(destinations, sources, sizes, count)`, each as `Unified`.
    Batch,
    Plane,
    Volume,
}

/// `CUmemorytype`.
const HOST: u32 = 1;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// The part of one end of a copy that planes and volumes share.
#[repr(C)]
#[derive(Default)]
struct Place {
    memory: u32,
    host: u64,
    device: u64,
    array: u64,
}

#[repr(C)]
struct PlaneEnd {
    origin: [u64; 2],
    place: Place,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
struct Plane {
    from: PlaneEnd,
    to: PlaneEnd,
    extent: [u64; 2],
}

#[repr(C)]
#[derive(Default)]
struct VolumeEnd {
    origin: [u64; 3],
    level: u64,
    place: Place,
    context: u64,
    pitch: u64,
    height: u64,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Default)]
pub struct Volume {
    from: VolumeEnd,
    to: VolumeEnd,
    extent: [u64; 3],
}

/// An address, and whether it is a device's.
type End = (u64, bool);

fn unified(address: u64) -> End {
    (address, driver::pointer(address).device.is_some())
}

impl Place {
    fn end(&self, x: u64, row: u64, pitch: u64) -> End {
        let offset = row.wrapping_mul(pitch).wrapping_add(x);
        match self.memory {
            HOST => (self.host.wrapping_add(offset), false),
            ARRAY => (self.array, true),
            UNIFIED => unified(self.device.wrapping_add(offset)),
            _ => (self.device.wrapping_add(offset), true),
        }
    }
}

impl Plane {
    fn operation(&self, blank: Operation) -> Operation {
        let end = |end: &PlaneEnd| end.place.end(end.origin[0], end.origin[1], end.pitch);
        between(end(&self.to), end(&self.from), &self.extent, blank)
    }
}

impl Volume {
    pub fn operation(&self, blank: Operation) -> Operation {
        let end = |end: &VolumeEnd| {
            let [x, y, z] = end.origin;
            end.place.end(x, z.wrapping_mul(end.height).wrapping_add(y), end.pitch)
        };
        between(end(&self.to), end(&self.from), &self.extent, blank)
    }
}

fn between(to: End, from: End, extent: &[u64], blank: Operation) -> Operation {
    let detail = (u8::from(to.1) * route::UPLOAD) | (u8::from(from.1) * route::DOWNLOAD);
    let bytes = extent.iter().copied().fold(1, u64::saturating_mul);
    Operation { op: op::COPY, detail, address: to.0, other: from.0, bytes, ..blank }
}

/// Passes each copy that moved something to `record`.
///
/// # Safety
/// The call has succeeded, so what its arguments point to can be read.
#[inline(always)]
pub unsafe fn each(
    copies: Copies,
    call: &Call,
    blank: Operation,
    mut record: impl FnMut(Operation),
) {
    let arg = |index| call.arg(index) as u64;
    let mut record = |copy: Operation| {
        if copy.bytes > 0 {
            record(copy);
        }
    };
    match copies {
        Copies::Linear(detail, to, from, bytes) => {
            let (address, other, bytes) = (arg(to), arg(from), arg(bytes));
            record(Operation { op: op::COPY, detail, address, other, bytes, ..blank });
        }
        Copies::Unified => record(between(unified(arg(0)), unified(arg(1)), &[arg(2)], blank)),
        Copies::Batch => {
            for index in 0..call.arg(3) {
                // SAFETY: each of the three arrays has that many words.
                let [to, from, bytes] = [0, 1, 2].map(|n| unsafe { word(call.arg(n) + 8 * index) });
                record(between(unified(to), unified(from), &[bytes], blank));
            }
        }
        // SAFETY: the caller's promise.
        Copies::Plane => record(unsafe { &*(call.arg(0) as *const Plane) }.operation(blank)),
        // SAFETY: the caller's promise.
        Copies::Volume => record(unsafe { &*(call.arg(0) as *const Volume) }.operation(blank)),
    }
}
