//! The shapes in which the driver is asked to copy.

use super::describe::word;
use super::{driver, unrecorded};
use crate::base::arch::Call;
use crate::cu;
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
    /// `(block)`.
    Block,
    /// `(count, blocks)`.
    BlockBatch,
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

/// `CUmemcpy3DOperand`.
#[repr(C)]
struct BlockEnd {
    kind: u32,
    /// A pointer or an array.
    address: u64,
    layout: [u64; 3],
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
struct Block {
    from: BlockEnd,
    to: BlockEnd,
    /// In an array's elements if either end is one, and otherwise in bytes.
    extent: [u64; 3],
    options: [u32; 2],
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
#[derive(Default)]
struct ArrayDescriptor {
    extent: [u64; 3],
    format: u32,
    channels: u32,
    flags: u32,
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

impl Block {
    fn operation(&self, blank: Operation) -> Operation {
        const ARRAY_OPERAND: u32 = 2;
        let array = |end: &BlockEnd| (end.kind == ARRAY_OPERAND).then_some(end.address);
        let end = |end| array(end).map_or_else(|| unified(end.address), |array| (array, true));
        let element = array(&self.from).or(array(&self.to)).map_or(1, element_bytes);
        let [width, height, depth] = self.extent;
        between(end(&self.to), end(&self.from), &[element, width, height, depth], blank)
    }
}

fn element_bytes(array: u64) -> u64 {
    let mut descriptor = ArrayDescriptor::default();
    // SAFETY: the driver has just accepted the array, and the result is a local.
    unsafe { cu!(cuArray3DGetDescriptor_v2(&raw mut descriptor, array)) };
    // `CUarray_format`: the unsigned, signed and floating-point types.
    let channel_bytes = match descriptor.format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => {
            unrecorded::PACKED_ARRAYS.tell();
            return 1;
        }
    };
    channel_bytes * u64::from(descriptor.channels)
}

/// The copies that three arrays describe: destinations, sources and sizes.
///
/// # Safety
/// Each array has `count` words, for as long as the result is used.
pub unsafe fn batch(
    arrays: [usize; 3],
    count: usize,
    blank: Operation,
) -> impl Iterator<Item = Operation> {
    let copy = move |index| {
        // SAFETY: the caller's promise.
        let [to, from, bytes] = arrays.map(|array| unsafe { word(array + 8 * index) });
        between(unified(to), unified(from), &[bytes], blank)
    };
    (0..count).map(copy).filter(|copy| copy.bytes > 0)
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
            // SAFETY: the caller's promise.
            unsafe { batch([0, 1, 2].map(|n| call.arg(n)), call.arg(3), blank) }.for_each(record);
        }
        // SAFETY: the caller's promise.
        Copies::Block => record(unsafe { &*(call.arg(0) as *const Block) }.operation(blank)),
        Copies::BlockBatch => {
            for index in 0..call.arg(0) {
                // SAFETY: the caller's promise.
                record(unsafe { &*(call.arg(1) as *const Block).add(index) }.operation(blank));
            }
        }
        // SAFETY: the caller's promise.
        Copies::Plane => record(unsafe { &*(call.arg(0) as *const Plane) }.operation(blank)),
        // SAFETY: the caller's promise.
        Copies::Volume => record(unsafe { &*(call.arg(0) as *const Volume) }.operation(blank)),
    }
}
