//! What is particular to x86-64 and to its 4 KiB pages. The registers that a stopped thread hands
//! over, and its clock, are the wire crate's.

use gimli::{Register, X86_64};

pub const ELF_ARCHITECTURE: object::Architecture = object::Architecture::X86_64;
/// What is said of a program for any other.
pub const FOREIGN_PROGRAM: &str = "is not an x86-64 program";
/// What `ldconfig -p` prints beside a library of this architecture.
pub const LDCONFIG_TAG: &str = "x86-64";

/// The smallest page, and the unit in which managed memory is followed.
pub const PAGE_BYTES: u64 = 4096;
/// The size of a process's address space.
pub const ADDRESS_SPACE_BYTES: u64 = 1 << 47;

/// The column of the unwind tables that holds the return address.
pub const RETURN_ADDRESS: Register = X86_64::RA;
/// The registers of a call's first integer arguments, in order.
pub const ARGUMENT_REGISTERS: [Register; 6] =
    [X86_64::RDI, X86_64::RSI, X86_64::RDX, X86_64::RCX, X86_64::R8, X86_64::R9];
/// The registers that a function leaves as it found them, unless it says otherwise.
pub const CALLEE_SAVED: [Register; 6] =
    [X86_64::RBX, X86_64::RBP, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15];
