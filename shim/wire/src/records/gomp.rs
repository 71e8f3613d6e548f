//! Requests to libgomp, with its own map kinds.

use crate::record;

record! {
    /// The tail is [`Map`]s.
    Request = 0x10 {
        /// A [`Construct`].
        construct: u8,
        /// Bits from [`flag`].
        flags: u8,
        /// Or [`ON_HOST`].
        device: u16,
        /// Or [`SYNCHRONOUS`].
        queue: i32,
    }
}

record! {
    /// Asks for one word of the list of `declare`d globals that the compiler has not listed.
    /// Word 0 is their number. Four follow for each: the low and high halves of its address and its size.
    Unlisted = 0x11 {
        word: u32,
        /// [`flag::OPENMP`] or 0.
        flags: u32,
    }
}

/// In a global's size: it is `declare link`, and the device holds only a pointer to it.
pub const LINK: u64 = 1 << 63;

pub const ON_HOST: u16 = u16::MAX;
pub const SYNCHRONOUS: i32 = -2;
/// What a bare `async` passes, and a bare `wait`.
pub const NO_VALUE: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::TryFromBytes)]
#[repr(u8)]
pub enum Construct {
    Data,
    Kernel,
    EnterData,
    ExitData,
    Update,
    Wait,
    Malloc,
    Free,
    Memcpy,
    SetDevice,
    Shutdown,
}

pub mod flag {
    pub const OPENMP: u8 = 1;
    pub const ROUTINE: u8 = 2;
    pub const DECLARE: u8 = 4;
    /// It is not carried out, but asks whether the source has a `declare` there.
    pub const QUESTION: u8 = 8;
}

record! {
    /// One entry of a directive's arrays, or a queue to wait for.
    Map {
        host: u64,
        /// For pointers and attachments a bias, and for a struct the number of its members.
        size: u64,
        /// The [`kind`] in the low byte, [`MANAGED`], and a second address from bit 16.
        detail: u64,
    }
}

/// In [`Map::detail`]: the item lies in managed memory.
pub const MANAGED: u64 = 1 << 8;

impl Map {
    #[inline]
    pub fn new(kind: u8, host: usize, size: usize, other: usize) -> Self {
        Self {
            host: host as u64,
            size: size as u64,
            detail: u64::from(kind) | (other as u64) << 16,
        }
    }

    #[inline]
    pub fn other(&self) -> u64 {
        self.detail >> 16
    }

    #[inline]
    pub fn is_managed(&self) -> bool {
        self.detail & MANAGED != 0
    }

    /// Whether an OpenMP compiler added the item.
    #[inline]
    pub fn is_implicit(&self) -> bool {
        self.detail as u8 & 0xfc == kind::IMPLICIT
    }

    #[inline]
    pub fn kind(&self) -> u8 {
        self.detail as u8 & if self.is_implicit() { !kind::IMPLICIT } else { !0 }
    }

    /// How many bytes of host memory it stands for.
    #[inline]
    pub fn bytes(&self) -> u64 {
        match self.kind() {
            kind::STRUCT | kind::STRUCT_UNORDERED | kind::WAIT => 0,
            kind if kind::is_pointer(kind) => 8,
            _ => self.size,
        }
    }

    /// Whether libgomp gives it device memory of its own when it is absent.
    #[inline]
    pub fn may_allocate(&self) -> bool {
        use kind::*;
        let plain = self.kind() & !(TO | FROM | ALWAYS | FORCE) == 0
            && self.kind() != USE_DEVICE_IF_PRESENT;
        self.host != 0
            && self.bytes() != 0
            && (plain || matches!(self.kind(), POINTER | DESCRIPTOR | DEVICE_POINTER))
    }
}

/// libgomp's map kinds, and after them the shim's own.
pub mod kind {
    pub const ALLOC: u8 = 0;
    pub const TO: u8 = 1;
    pub const FROM: u8 = 2;
    pub const POINTER: u8 = 0x04;
    pub const DESCRIPTOR: u8 = 0x05;
    pub const PRESENT: u8 = 0x06;
    pub const DELETE: u8 = 0x07;
    pub const DEVICE_POINTER: u8 = 0x08;
    pub const IF_PRESENT: u8 = 0x0b;
    pub const FIRSTPRIVATE: u8 = 0x0c;
    pub const FIRSTPRIVATE_INT: u8 = 0x0d;
    pub const USE_DEVICE: u8 = 0x0e;
    pub const ZERO_LENGTH: u8 = 0x0f;
    pub const USE_DEVICE_IF_PRESENT: u8 = 0x10;
    /// Added to `TO` and `FROM`.
    pub const ALWAYS: u8 = 0x10;
    pub const RELEASE: u8 = 0x17;
    pub const STRUCT: u8 = 0x1c;
    pub const ALWAYS_POINTER: u8 = 0x1d;
    pub const POINTER_TO_ZERO_LENGTH: u8 = 0x1e;
    pub const DELETE_ZERO_LENGTH: u8 = 0x1f;
    pub const ATTACH: u8 = 0x50;
    pub const DETACH: u8 = 0x51;
    pub const ATTACH_ZERO_LENGTH: u8 = 0x52;
    pub const STRUCT_UNORDERED: u8 = 0x5c;
    /// Added to `ALLOC`, `TO` and `FROM`.
    pub const IMPLICIT: u8 = 0x60;
    /// Added to `ALLOC`, `TO`, `FROM` and `DETACH`.
    pub const FORCE: u8 = 0x80;
    /// Added to `TO` and `FROM`.
    pub const ALWAYS_PRESENT: u8 = 0x94;
    pub const FORCE_DETACH: u8 = FORCE | DETACH;

    pub const ASSOCIATE: u8 = 0xfd;
    pub const DISASSOCIATE: u8 = 0xfe;
    /// `host` holds a queue.
    pub const WAIT: u8 = 0xff;

    #[inline]
    pub const fn is_attachment(kind: u8) -> bool {
        matches!(kind, ATTACH | ATTACH_ZERO_LENGTH | DETACH | FORCE_DETACH)
    }

    #[inline]
    pub const fn is_pointer(kind: u8) -> bool {
        matches!(kind, POINTER | ALWAYS_POINTER | POINTER_TO_ZERO_LENGTH) || is_attachment(kind)
    }
}
