//! Names libomptarget's mappings to the checks.

use super::{host_device, images};
use crate::backend::{self, virtual_device::memory};
use crate::base::session;
use crate::check;
use crate::observe::targets::Layout;
use std::ops::Range;

pub fn are_checked_on_gpu() -> bool {
    check::is_on()
        && session::is_on_gpu()
        && !images::only_for_processor()
        && !images::requires_unified_memory()
}

pub fn are_checked() -> bool {
    are_checked_on_gpu() || host_device::are_on()
}

/// The runtime has mapped these host addresses.
pub fn name(device: u16, layout: Layout, hosts: Range<usize>, address: usize, pc: u64) {
    if !are_checked() {
        return;
    }
    if layout == Layout::Resident {
        backend::start_checks();
        host_device::image_around(address);
    }
    let is_packed = layout == Layout::Padded && memory::own_pages(address).is_none();
    check::mapped(
        device.into(),
        if is_packed { Layout::Packed } else { layout },
        hosts,
        address,
        pc,
    );
}
