//! The virtual device: separate memory, deferred queues, and kernels that run on the processor.
//!
//! It knows no runtime. A runtime's plug-in hands it allocations, transfers and kernels.

pub mod globals;
pub mod memory;
pub mod queue;

use crate::stop;
use std::cell::Cell;

thread_local! {
    static IN_KERNEL: Cell<bool> = const { Cell::new(false) };
}

pub fn is_running_kernel() -> bool {
    IN_KERNEL.get()
}

pub fn start() {
    stop::offer_device_reader(|_, address, buffer| {
        crate::memory::read(address, buffer) == buffer.len()
    });
}

/// The program has been given a device address, which its host code must not follow.
pub fn handed_to_host(_address: usize, _pc: u64) {}

/// Frees a block once no queued work can touch it. Returns whether it was a block.
pub fn free(address: usize) -> bool {
    let known = memory::give_up(address);
    if known {
        queue::once_idle(address, memory::release);
    }
    known
}

pub fn copy_within(to: usize, from: usize, bytes: usize) -> bool {
    let valid = memory::holds(to, bytes) && memory::holds(from, bytes);
    if valid {
        // SAFETY: both ranges lie in device memory.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
    }
    valid
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub device: u32,
    /// The directive that asked for it.
    pub pc: u64,
    pub host: usize,
    pub address: usize,
    pub bytes: usize,
}

impl Transfer {
    /// Copies to the device, from `captured` where the host's bytes were read earlier.
    /// Fails, as a driver does, if the device range leaves its allocation.
    pub fn upload(self, captured: Option<&[u8]>) -> bool {
        let valid = memory::holds(self.address, self.bytes);
        if valid {
            let source = captured.map_or(self.host as *const u8, <[u8]>::as_ptr);
            // SAFETY: the device range was just checked, and the runtime vouches for the host's.
            unsafe { std::ptr::copy(source, self.address as *mut u8, self.bytes) };
        }
        valid
    }

    pub fn download(self) -> bool {
        let valid = memory::holds(self.address, self.bytes);
        if valid {
            // SAFETY: as for an upload.
            unsafe { std::ptr::copy(self.address as *const u8, self.host as *mut u8, self.bytes) };
        }
        valid
    }
}

pub enum Arguments {
    Given(Vec<usize>),
    /// An array in device memory, which is read when the kernel starts.
    OnDevice {
        address: usize,
        count: usize,
    },
}

pub struct Kernel {
    pub device: u32,
    /// The directive that launched it.
    pub pc: u64,
    pub function: usize,
    pub arguments: Arguments,
    /// Runs `function` on an array of arguments, given `context`.
    pub call: unsafe fn(function: usize, arguments: *mut usize, context: usize),
    pub context: usize,
}

impl Kernel {
    pub fn run(self) {
        let mut arguments = match self.arguments {
            Arguments::Given(arguments) => arguments,
            Arguments::OnDevice { count: 0, .. } => Vec::new(),
            // SAFETY: the runtime made an array of that length there.
            Arguments::OnDevice { address, count } => {
                unsafe { std::slice::from_raw_parts(address as _, count) }.to_vec()
            }
        };
        let _swapped = globals::swap_in(self.device, &mut arguments);
        let outer = IN_KERNEL.replace(true);
        // SAFETY: the runtime passed this function with these arguments.
        unsafe { (self.call)(self.function, arguments.as_mut_ptr(), self.context) };
        IN_KERNEL.set(outer);
    }
}
