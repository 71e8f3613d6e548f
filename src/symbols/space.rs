//! What is mapped where in a process.

use super::stack::GlobalHint;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// One line of `/proc/PID/maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Region {
    pub start: u64,
    pub end: u64,
    pub writable: bool,
    pub executable: bool,
    /// Where `start` lies in the file.
    pub offset: u64,
    pub inode: u64,
    /// A file, a name such as `[stack]`, or nothing.
    pub path: Rc<str>,
}

impl Region {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let permissions = fields.next()?;
        Some(Self {
            start: hex(start)?,
            end: hex(end)?,
            writable: permissions.contains('w'),
            executable: permissions.contains('x'),
            offset: hex(fields.next()?)?,
            inode: fields.nth(1)?.parse().ok()?,
            path: fields.next().unwrap_or("").trim_start().into(),
        })
    }

    pub fn is_file(&self) -> bool {
        self.path.starts_with('/')
    }

    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }
}

/// The memory map of one process. It is read again when an address is not in it, and keeps what it
/// last saw once the process is gone.
#[derive(Default)]
pub struct AddressSpace {
    pub(super) pid: u32,
    regions: RefCell<Vec<Region>>,
    /// By the address that each led to when last followed.
    pub(super) leads: RefCell<BTreeMap<u64, GlobalHint>>,
    /// Addresses that no global was found to own.
    pub(super) unowned: RefCell<BTreeSet<u64>>,
}

impl AddressSpace {
    pub fn of(pid: u32) -> Self {
        let space = Self { pid, ..Self::default() };
        space.refresh();
        space
    }

    /// Needed only where a library may have taken the place of another.
    pub fn refresh(&self) {
        let text = std::fs::read(format!("/proc/{}/maps", self.pid)).unwrap_or_default();
        let regions: Vec<_> =
            String::from_utf8_lossy(&text).lines().filter_map(Region::parse).collect();
        if !regions.is_empty() {
            self.regions.replace(regions);
        }
    }

    fn known_region(&self, address: u64) -> Option<Region> {
        let regions = self.regions.borrow();
        let index = regions.partition_point(|region| region.end <= address);
        regions.get(index).filter(|region| region.contains(address)).cloned()
    }

    pub(super) fn region(&self, address: u64) -> Option<Region> {
        self.known_region(address).or_else(|| {
            self.refresh();
            self.known_region(address)
        })
    }

    /// The code that holds `pc`. A library may have been loaded over what was data before.
    pub(super) fn code(&self, pc: u64) -> Option<Region> {
        let is_code = |region: &Region| region.executable && region.is_file();
        self.known_region(pc).filter(is_code).or_else(|| {
            self.refresh();
            self.known_region(pc).filter(is_code)
        })
    }

    /// A region of code for each loaded file, lowest first, which puts the executable first.
    pub(super) fn files(&self) -> Vec<Region> {
        let regions = self.regions.borrow();
        let mut files: Vec<_> =
            regions.iter().filter(|r| r.executable && r.is_file()).cloned().collect();
        files.dedup_by_key(|region| region.inode);
        files
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces() {
        let line = "7f00-8f00 r-xp 00001000 08:01 42       /home/a b/lib.so (deleted)";
        let region = Region::parse(line).unwrap();
        assert_eq!((region.start, region.offset, region.inode), (0x7f00, 0x1000, 42));
        assert_eq!(&*region.path, "/home/a b/lib.so (deleted)");
        assert!(region.executable && !region.writable);
    }
}
