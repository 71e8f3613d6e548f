//! NVIDIA's OpenACC runtime, and the OpenACC profiling interface of any runtime.
//!
//! A file, function or name is cited by the address of its string, which a [`Text`] has defined.

use crate::record;

record! {
    /// The tail is the string at this address.
    Text = 0x80 {
        address: u64,
    }
}

record! {
    /// One item of a directive, written once the runtime has carried it out or given up on it.
    Item = 0x81 {
        file: u64,
        function: u64,
        name: u64,
        /// As it was passed: the section's start, or the array's. 0 for an update.
        pointer: u64,
        /// Bytes from the array's start to the section's.
        shift: u64,
        bytes: u64,
        /// Bits from [`flag`].
        flags: u64,
        /// The device address that the runtime answered with, or 0.
        answer: u64,
        line: u32,
        /// From 1; 0 is the thread's current device.
        device: u16,
        /// A [`Verb`].
        verb: u8,
        /// 1 where the runtime is ending the process instead of returning.
        refused: u8,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::TryFromBytes)]
#[repr(u8)]
pub enum Verb {
    On,
    Off,
    Upload,
    Download,
}

/// The runtime's own flags, and after them the shim's.
pub mod flag {
    pub const CREATE: u64 = 0x100;
    pub const PRESENT: u64 = 0x200;
    pub const COPY_IN: u64 = 0x400;
    pub const COPY_OUT: u64 = 0x800;
    pub const DYNAMIC: u64 = 0x2_0000;
    pub const IMPLICIT: u64 = 0x2000_0000;

    pub const ROUTINE: u64 = 1 << 62;
    pub const FINALIZE: u64 = 1 << 63;
}

record! {
    /// What the profiling interface says has happened. The tail is the variable's name.
    Happened = 0x82 {
        file: u64,
        function: u64,
        host: u64,
        device_address: u64,
        bytes: u64,
        line: u32,
        /// From 0, or [`ON_HOST`].
        device: u16,
        /// A [`Deed`].
        deed: u8,
        /// 1 where it is part of the thread's next [`Item`].
        nested: u8,
    }
}

pub const ON_HOST: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::TryFromBytes)]
#[repr(u8)]
pub enum Deed {
    Create,
    Delete,
    Upload,
    Download,
    Launch,
}

record! {
    /// The tail is what one call of the runtime's has printed on standard error.
    Said = 0x83 {}
}

record! {
    /// The runtime is ending the process. Always stopped.
    GaveUp = 0x84 {}
}
