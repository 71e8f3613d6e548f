//! Makes two copies behave as one memory: each gets the words that the other has changed.
//!
//! Only changed words move, so a message that is arriving in another part of an array is left alone.

use super::memory::{Host, Memory};
use super::table::{Mapping, may_be_address};
use crate::base::{memory, modules};
use accscope_wire::records::values::Contents;
use rangemap::RangeSet;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

const WORD: usize = 4;
const POINTER: usize = size_of::<usize>();
/// So many bytes are compared at once, before their words are.
const BLOCK: usize = 1024;

/// What the two sides of a mapping last agreed on.
#[derive(Default)]
pub struct Common {
    /// Empty before the first merge.
    bytes: Vec<u8>,
    /// The device side's digest, while that is known to be of those bytes.
    digest: Option<u64>,
    is_host_constant: bool,
}

/// Wherever device memory has been. Pointers that lead there differ from the host's by design.
fn device_addresses() -> MutexGuard<'static, RangeSet<usize>> {
    static ADDRESSES: Mutex<RangeSet<usize>> = Mutex::new(RangeSet::new());
    ADDRESSES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A mapping is new. If its device side `holds_data`, that is what the host gets.
pub fn introduce(mapping: &Mapping, holds_data: bool) {
    // Raw device memory lies near by, and the pointer for a section before it.
    let (Range { start, end }, margin) = (mapping.addresses(), mapping.address >> 20);
    device_addresses().insert(start - margin..end + margin);
    if mapping.is_coherent() && mapping.is_host_readable() {
        let common = &mut mapping.state().common;
        common.is_host_constant = modules::is_read_only(mapping.host.start);
        if holds_data {
            Host.modify(mapping.host.clone(), &mut |host| (common.bytes = host.to_vec(), false).1);
        }
    }
}

impl Mapping {
    pub fn is_coherent(&self) -> bool {
        self.answer.is_coherent && self.has_two_copies()
    }

    /// Gives a new mapping the host's values, whatever its clause says. Returns whether it lacked them.
    pub fn merge_if_new(&self) -> bool {
        let is_new = self.is_coherent() && self.state().common.bytes.is_empty();
        is_new && self.merge(0..self.host.len())
    }

    /// Returns whether the host had changed it.
    pub fn merge_if_host_wrote(&self) -> bool {
        let mut has_changed = false;
        if self.is_coherent() && self.is_host_readable() {
            let common = &self.state().common;
            Host.modify(self.host.clone(), &mut |host| {
                (has_changed = common.bytes != host, false).1
            });
        }
        has_changed.then(|| self.merge(0..self.host.len())).is_some()
    }

    /// Merges unless the device side's digest shows that it is as it was.
    pub fn merge_unless_still(&self, digest: Option<u64>) {
        if self.is_coherent() && (digest.is_none() || self.state().common.digest != digest) {
            self.merge(0..self.host.len());
            self.state().common.digest = digest;
        }
    }

    /// Merges a range of host addresses; or all, given no length or a device address. Returns
    /// whether the host had changed any of it.
    pub fn merge_part(&self, host: usize, bytes: usize) -> bool {
        self.merge_if_new();
        let start = host.wrapping_sub(self.host.start);
        self.is_coherent()
            && self.merge(match start < self.host.len() && bytes > 0 {
                true => start..self.host.len().min(start.saturating_add(bytes)),
                false => 0..self.host.len(),
            })
    }

    /// Returns whether it has written the device's side.
    fn merge(&self, offsets: Range<usize>) -> bool {
        if !self.is_host_readable() {
            return false;
        }
        let common = &mut self.state().common;
        let from = |start: usize| start + offsets.start..start + offsets.end;
        let is_opaque = self.answer.contents == Contents::Opaque;
        let pointers = if is_opaque { device_addresses().clone() } else { RangeSet::new() };
        let (hosts, may_write_host) = (from(self.host.start), !common.is_host_constant);
        let merge = Merge { start: hosts.start, pointers, may_write_host };
        let mut is_written = false;
        common.digest = None;
        self.memory.modify(from(self.address), &mut |device| {
            if common.bytes.is_empty() {
                // Every word in which the host differs then counts as the host's change.
                common.bytes = device.to_vec();
            }
            if let Some(common) = common.bytes.get_mut(offsets.clone()) {
                Host.modify(hosts.clone(), &mut |host| {
                    is_written = merge.all(host, device, common);
                    true
                });
            }
            is_written
        });
        is_written
    }
}

struct Merge {
    /// The host address of the first byte.
    start: usize,
    pointers: RangeSet<usize>,
    may_write_host: bool,
}

impl Merge {
    /// Returns whether it has written the device's side.
    fn all(&self, host: &mut [u8], device: &mut [u8], common: &mut [u8]) -> bool {
        let (length, mut is_written) = (host.len(), false);
        let whole = length - length % WORD;
        for block in (0..whole).step_by(BLOCK).map(|start| start..whole.min(start + BLOCK)) {
            let agreed = &common[block.clone()];
            if host[block.clone()] != *agreed || device[block.clone()] != *agreed {
                for at in block.step_by(WORD) {
                    is_written |= self.one::<WORD>(at, host, device, common);
                }
            }
        }
        (whole..length).fold(is_written, |any, at| self.one::<1>(at, host, device, common) | any)
    }

    #[inline(always)]
    fn one<const N: usize>(
        &self,
        at: usize,
        host: &mut [u8],
        device: &mut [u8],
        common: &mut [u8],
    ) -> bool {
        let read = |side: &[u8]| side[at..].first_chunk::<N>().copied().unwrap_or([0; N]);
        let (on_host, on_device, agreed) = (read(host), read(device), read(common));
        let write = |side: &mut [u8], word: [u8; N]| side[at..at + N].copy_from_slice(&word);
        if on_host == on_device || self.is_pointer(at, host, device) {
            write(common, on_host);
            return false;
        }
        if on_host != agreed {
            write(device, on_host);
            write(common, on_host);
        } else if self.may_write_host {
            write(host, on_device);
            write(common, on_device);
        }
        on_host != agreed
    }

    /// Each side keeps its own pointers, also where the other's is null.
    #[inline(always)]
    fn is_pointer(&self, at: usize, host: &[u8], device: &[u8]) -> bool {
        let word = |side: &[u8]| {
            let bytes = side[at.checked_sub((self.start + at) % POINTER)?..].first_chunk()?;
            Some(usize::from_ne_bytes(*bytes))
        };
        let leads_to_host = |it| may_be_address(it) && memory::is_mapped(it, 1);
        !self.pointers.is_empty()
            && (word(device).is_some_and(|it| self.pointers.contains(&it))
                || word(host).is_some_and(leads_to_host))
    }
}
