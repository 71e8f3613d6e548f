//! Requests to an OpenACC or OpenMP runtime, in terms that no runtime owns.

use super::definition::VarId;
use super::{DeviceId, list};
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode, Serialize, Deserialize)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Dialect {
    #[default]
    #[n(0)] OpenAcc,
    #[n(1)] OpenMp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode, Serialize, Deserialize)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Construct {
    /// A structured region, open until its [`End`](super::EventKind::End).
    #[n(0)] Data,
    /// A compute construct. It too holds its items until its `End`.
    #[n(1)] Kernel,
    /// A region whose items are `UseDevice`. It too has an `End`.
    #[n(2)] HostData,
    #[n(3)] EnterData,
    #[n(4)] ExitData,
    #[n(5)] Update,
    /// The host waits for `waits`, or `queue` does where there is one.
    #[n(6)] Wait,
    /// `acc_malloc` or `omp_target_alloc`; the item's `host` is the device address, 0 on failure.
    #[n(7)] Malloc,
    /// `acc_free` or `omp_target_free`; the item's `host` is the device address.
    #[n(8)] Free,
    /// A copy to or from a raw device address, which is the item's `other`.
    #[n(9)] Memcpy,
    /// The thread selects `device`.
    #[n(10)] SetDevice,
    /// The device is shut down, and its table goes with it.
    #[n(11)] Shutdown,
}

impl Construct {
    /// Whether an `End` follows.
    pub fn is_region(self) -> bool {
        matches!(self, Self::Data | Self::Kernel | Self::HostData)
    }

    pub fn label(self, dialect: Dialect) -> &'static str {
        let (acc, omp) = match self {
            Self::Data => ("data", "target data"),
            Self::Kernel => ("kernel", "target"),
            Self::HostData => ("host_data", "target data"),
            Self::EnterData => ("enter data", "target enter data"),
            Self::ExitData => ("exit data", "target exit data"),
            Self::Update => ("update", "target update"),
            Self::Wait => ("wait", "taskwait"),
            Self::Malloc => ("acc_malloc", "omp_target_alloc"),
            Self::Free => ("acc_free", "omp_target_free"),
            Self::Memcpy => ("acc_memcpy", "omp_target_memcpy"),
            Self::SetDevice => ("set device", "set device"),
            Self::Shutdown => ("shutdown", "shutdown"),
        };
        if dialect == Dialect::OpenMp { omp } else { acc }
    }
}

/// What is asked for one item. Under `Update` and `Memcpy`, `CopyIn` and `CopyOut` are the directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode, Serialize, Deserialize)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Clause {
    #[n(0)] Copy,
    #[n(1)] CopyIn,
    #[n(2)] CopyOut,
    #[n(3)] Create,
    #[n(4)] Present,
    /// Counted if present, otherwise ignored.
    #[n(5)] NoCreate,
    /// Lowers the dynamic count and copies nothing.
    #[n(6)] Delete,
    #[n(7)] UseDevice,
    #[n(8)] DevicePtr,
    /// `host` is the pointer's own address, and `other` the host address that it points to.
    #[n(9)] Attach,
    #[n(10)] Detach,
    /// Passed to a kernel by value, outside the table.
    #[n(11)] FirstPrivate,
    /// Ties `host` to the device address `other` for good: `acc_map_data`, a `declare`d global.
    #[n(12)] Associate,
    #[n(13)] Disassociate,
}

impl Clause {
    pub fn copies_in(self) -> bool {
        matches!(self, Self::Copy | Self::CopyIn)
    }

    pub fn copies_out(self) -> bool {
        matches!(self, Self::Copy | Self::CopyOut)
    }

    pub fn label(self, dialect: Dialect) -> &'static str {
        let (acc, omp) = match self {
            Self::Copy => ("copy", "tofrom"),
            Self::CopyIn => ("copyin", "to"),
            Self::CopyOut => ("copyout", "from"),
            Self::Create => ("create", "alloc"),
            Self::Present => ("present", "present"),
            Self::NoCreate => ("no_create", "pointer"),
            Self::Delete => ("delete", "release"),
            Self::UseDevice => ("use_device", "use_device_ptr"),
            Self::DevicePtr => ("deviceptr", "is_device_ptr"),
            Self::Attach => ("attach", "attach"),
            Self::Detach => ("detach", "detach"),
            Self::FirstPrivate => ("firstprivate", "firstprivate"),
            Self::Associate => ("map", "associate"),
            Self::Disassociate => ("unmap", "disassociate"),
        };
        if dialect == Dialect::OpenMp { omp } else { acc }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[derive(Serialize, Deserialize)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Direction {
    #[n(0)] Upload,
    #[n(1)] Download,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Modifiers: u16 {
        /// Copies whatever the counts are.
        const ALWAYS = 1;
        /// Sets the dynamic count to zero: `finalize`, `map(delete:)`.
        const FINALIZE = 1 << 1;
        /// Absent data is skipped rather than fatal.
        const IF_PRESENT = 1 << 2;
        /// Absent data is fatal, whatever the clause: OpenMP's `present` modifier.
        const MUST_BE_PRESENT = 1 << 3;
        /// The compiler added the item; no clause names it.
        const IMPLICIT = 1 << 4;
        /// A descriptor or pointer that travels with the data before it.
        const DESCRIPTOR = 1 << 5;
        /// `declare` ties it to a variable's lifetime.
        const MIRROR = 1 << 6;
        /// Lies within an earlier item of the directive, and shares its reference.
        const MEMBER = 1 << 7;
        /// Counts dynamically even in a region, as libomptarget does without `ompx_hold`.
        const DYNAMIC = 1 << 8;
        /// Lies in managed memory, so the clause is counted but moves nothing.
        const MANAGED = 1 << 9;
        /// An overlap with a smaller mapping counts as present: OpenMP's implicit maps.
        const MAY_OVERLAP = 1 << 10;
        /// What it copies is not its range, as with a strided section, and is stated separately.
        const NO_TRANSFER = 1 << 11;
        /// An `Associate` takes a dynamic reference and is not permanent: NVIDIA's `acc_map_data`.
        const REFERENCED = 1 << 12;
        /// Leaves the counts of a mapping alone, though it makes one and copies as others do:
        /// libomptarget's way with a struct that has a mapper.
        const UNCOUNTED = 1 << 14;
        /// Nothing undoes it, not even the end of its region: libomptarget's attachments, and its
        /// references to global pointers.
        const LASTING = 1 << 15;
    }
}

impl<C> Encode<C> for Modifiers {
    fn encode<W: encode::Write>(
        &self,
        encoder: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        self.bits().encode(encoder, context)
    }
}

impl<C> Decode<'_, C> for Modifiers {
    fn decode(decoder: &mut Decoder, context: &mut C) -> Result<Self, decode::Error> {
        Decode::decode(decoder, context).map(Self::from_bits_retain)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize, Deserialize)]
#[rustfmt::skip]
pub struct Item {
    #[n(0)] pub host: u64,
    /// 0 asks about the address alone, and maps nothing.
    #[n(1)] pub bytes: u64,
    /// A second address for the clauses that have one, otherwise 0. A descriptor has its array's,
    /// where the runtime sets that only when it maps the descriptor.
    #[n(2)] pub other: u64,
    #[n(3)] pub var: VarId,
    #[n(4)] pub clause: Clause,
    #[n(5)] pub modifiers: Modifiers,
}

impl Item {
    pub fn end(&self) -> u64 {
        self.host.saturating_add(self.bytes)
    }

    pub fn has(&self, modifiers: Modifiers) -> bool {
        self.modifiers.intersects(modifiers)
    }

    /// Whether it is a pointer or a descriptor, rather than data.
    pub fn is_link(&self) -> bool {
        self.has(Modifiers::DESCRIPTOR) || matches!(self.clause, Clause::Attach | Clause::Detach)
    }
}

/// An async queue. A bare `async` is [`Queue::DEFAULT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(Encode, Decode, Serialize, Deserialize)]
#[cbor(transparent)]
#[rustfmt::skip]
pub struct Queue(pub i32);

impl Queue {
    pub const DEFAULT: Self = Self(-1);
    /// Among `waits`: every queue.
    pub const ALL: Self = Self(i32::MIN);
}

impl std::fmt::Display for Queue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::DEFAULT => f.write_str("the default queue"),
            Self::ALL => f.write_str("all queues"),
            Self(number) => write!(f, "queue {number}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode, Serialize, Deserialize)]
#[rustfmt::skip]
pub struct Directive {
    #[n(0)] pub dialect: Dialect,
    #[n(1)] pub construct: Construct,
    /// Whether a routine such as `acc_copyin` made the request.
    #[n(2)] pub routine: bool,
    /// `None` where it runs on the host, after `if(false)` or a fallback, and changes no table.
    #[n(3)] pub device: Option<DeviceId>,
    /// `None` where it is synchronous.
    #[n(4)] pub queue: Option<Queue>,
    #[cbor(n(5), with = "list")] pub waits: SmallVec<[Queue; 2]>,
    #[cbor(n(6), with = "list")] pub items: SmallVec<[Item; 2]>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Placed {
    #[n(0)] pub device: DeviceId,
    /// Host addresses, each with its device address.
    #[cbor(n(1), with = "list")] pub addresses: SmallVec<[(u64, u64); 2]>,
}
