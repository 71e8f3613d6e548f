//! NVIDIA's OpenACC runtime, and the OpenACC profiling interface of any runtime.
//!
//! A file, function or name is cited by a number that a [`Text`] has defined, or 0 for none.

use crate::record;

record! {
    /// The tail is the string that has this number.
    Text = 0x80 {
        number: u64,
    }
}

record! {
    /// One directive or routine, written once the runtime has carried it out or given up on it.
    /// The tail is [`Part`]s.
    Request = 0x81 {
        file: u64,
        function: u64,
        line: u32,
        /// Or [`SYNCHRONOUS`].
        queue: i32,
        /// From 0, or [`ON_HOST`].
        device: u16,
        /// Bits from [`state`].
        state: u16,
        /// An [`Action`].
        action: u32,
    }
}

pub const ON_HOST: u16 = u16::MAX;
pub const SYNCHRONOUS: i32 = -2;
/// The queue of a bare `async`.
pub const DEFAULT_QUEUE: i32 = -1;
/// In a wait: every queue.
pub const ALL_QUEUES: i32 = i32::MIN;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, zerocopy::TryFromBytes)]
#[repr(u32)]
pub enum Action {
    /// No request that the shim knows: only what the runtime was seen to do.
    #[default]
    Other,
    Data,
    Kernel,
    /// The thread's innermost region ends. It has items only if they are not those that it began with.
    End,
    HostData,
    EnterData,
    ExitData,
    Update,
    Wait,
    Malloc,
    Free,
    Memcpy,
    SetDevice,
    AllocateMirror,
    FreeMirror,
}

pub mod state {
    pub const ROUTINE: u16 = 1;
    /// The runtime is ending the process, in the last item.
    pub const REFUSED: u16 = 1 << 1;
    /// It has not been carried out yet, and will be written again. Only a breakpoint wants it.
    pub const PREVIEW: u16 = 1 << 2;
    /// The profiling interface is on, so a transfer that is not listed did not happen.
    pub const PROFILED: u16 = 1 << 3;
    /// No other thread has used the runtime, so the answers are to this request alone.
    pub const ALONE: u16 = 1 << 4;
    /// The region is a procedure's `declare`.
    pub const DECLARE: u16 = 1 << 5;
    /// The items of an [`End`](super::Action::End) have no region to end.
    pub const UNOPENED: u16 = 1 << 6;
    /// A region ends with other items than it began with.
    pub const UNBALANCED: u16 = 1 << 7;
}

record! {
    /// Something that was asked or seen. What follows an item was seen while it was carried out.
    Part {
        host: u64,
        bytes: u64,
        /// A second address, as the [`Role`] says.
        other: u64,
        name: u64,
        /// Bits from [`flag`], or a count.
        flags: u32,
        /// A [`Role`].
        role: u32,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::TryFromBytes)]
#[repr(u32)]
pub enum Role {
    /// `other` is the address of the pointer that leads to it, or the device address of a copy
    /// or a mirror.
    Item,
    /// The descriptor of the item before it.
    Descriptor,
    /// `host` is a pointer's own address, and `other` what it holds.
    Attach,
    Detach,
    /// `host` is tied to the device address `other`.
    Associate,
    Disassociate,
    /// `host` is a queue to wait for.
    Wait,
    /// The runtime has added a row, at the device address `other`.
    Added,
    /// It has freed the device address `other`.
    Freed,
    /// `host` is 0 where the data is not one range.
    Uploaded,
    Downloaded,
    /// Asked about `host` afterwards, it gave the device address `other` and the count `flags`.
    Answer,
}

/// In an [`Answer`](Role::Answer): this version has no routine that tells the count.
pub const NO_COUNT: u32 = u32::MAX;

/// The runtime's own flags, and in its unused low byte the shim's.
pub mod flag {
    pub const CREATE: u32 = 0x100;
    pub const PRESENT: u32 = 0x200;
    pub const COPY_IN: u32 = 0x400;
    pub const COPY_OUT: u32 = 0x800;
    pub const INEXACT: u32 = 0x2000;
    pub const FINALIZE: u32 = 0x4000;
    /// Both mean that absent data is passed over.
    pub const IF_PRESENT: u32 = 0x8000 | 0x1000_0000;
    pub const DYNAMIC: u32 = 0x2_0000;
    /// The descriptor lies in a parent object, and has no row of its own.
    pub const MEMBER: u32 = 0x8_0000;
    pub const ALWAYS: u32 = 0x100_0000;
    pub const IMPLICIT: u32 = 0x2000_0000;
    pub const OPENMP: u32 = 0x4000_0000;

    pub const OURS: u32 = 0xff;
    /// The runtime answered with the host's own address.
    pub const MANAGED: u32 = 1;
    /// The section has gaps, so less moves than its range holds.
    pub const STRIDED: u32 = 1 << 1;
    /// An added row is of a variable that `declare` has made static.
    pub const STATIC: u32 = 1 << 2;
}

record! {
    /// The tail is what one call of the runtime's has printed on standard error.
    Said = 0x83 {}
}

record! {
    /// The runtime is ending the process. Always stopped.
    GaveUp = 0x84 {}
}
