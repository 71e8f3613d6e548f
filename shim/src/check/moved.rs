//! Device pointers that the runtime has moved.
//!
//! To update a member's data, libgomp 12 puts a device address in the host's pointer for a moment
//! and uploads that too. For a section, and for any Fortran member, it is the wrong address.

use super::{Checker, Key};
use crate::device::Transfer;
use std::collections::BTreeMap;

const POINTER: usize = size_of::<usize>();
const MOST_MOVED: usize = 4096;

#[derive(Clone, Copy)]
struct Move {
    from: usize,
    to: usize,
    pc: u64,
}

#[derive(Default)]
pub struct Moves {
    /// Uploads of a device address from the host's copy, by mapping and offset.
    borrowed: Vec<(Key, usize, Move)>,
    /// By the device address of the pointer.
    moved: BTreeMap<usize, Move>,
}

impl Moves {
    /// The directive that put this value in the pointer at a device address, if one wrongly did.
    pub fn cause(&self, address: usize, value: usize) -> Option<u64> {
        self.moved.get(&address).filter(|moved| moved.to == value).map(|moved| moved.pc)
    }
}

impl Checker {
    /// Called before every upload.
    pub(super) fn notice_borrowed_pointer(&mut self, upload: &Transfer) -> Option<()> {
        let key = self.key_at(upload.address).filter(|_| upload.bytes == POINTER)?;
        let offset = upload.address - key;
        let is_in_place = self.shadows[&key].host.start + offset == upload.host;
        let to = is_in_place.then(|| crate::memory::value(upload.host))??;
        self.key_at(to)?;
        let from = self.space.read(upload.address..upload.address + POINTER)?;
        let from = usize::from_ne_bytes(from.try_into().ok()?);
        self.moves.borrowed.push((key, offset, Move { from, to, pc: upload.pc }));
        Some(())
    }

    /// At a directive's end. A pointer that the host still holds is the program's own doing.
    pub(super) fn accept_restored_pointers(&mut self) {
        for (key, offset, mut new) in std::mem::take(&mut self.moves.borrowed) {
            let Some(shadow) = self.shadows.get_mut(&key) else { continue };
            if shadow.refresh_host(shadow.granules(&(offset..offset + POINTER))).is_empty() {
                continue;
            }
            let earlier = self.moves.moved.remove(&(key + offset));
            new.from = earlier.filter(|old| old.to == new.from).map_or(new.from, |old| old.from);
            let was_attached = crate::device::memory::is_live(new.from);
            if was_attached && new.from != new.to && self.moves.moved.len() < MOST_MOVED {
                self.moves.moved.insert(key + offset, new);
            }
        }
    }
}
