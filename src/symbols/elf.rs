//! Finding and opening ELF files.

use super::space::Region;
use object::Object;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Files stay mapped until accscope ends, as any process of the run may need them again.
pub(super) type Elf = object::File<'static>;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

fn map(path: &Path) -> Option<memmap2::Mmap> {
    // Opening a pipe or a device could block.
    path.is_file().then_some(())?;
    // SAFETY: the mapping is only read, and linkers replace a file rather than rewrite it.
    unsafe { memmap2::Mmap::map(&File::open(path).ok()?) }.ok()
}

fn parse(mapped: memmap2::Mmap) -> Option<Elf> {
    Elf::parse(&Box::leak(Box::new(mapped))[..]).ok()
}

pub(super) fn open(path: &Path) -> Option<Elf> {
    parse(map(path)?)
}

/// Opens the file behind a region, even if it has been deleted or is one of our memory files.
pub(super) fn open_mapped(pid: u32, region: &Region) -> Option<Elf> {
    if !region.path.ends_with(" (deleted)") {
        return open(Path::new(&*region.path));
    }
    let ours = std::fs::read_dir("/proc/self/fd").ok()?.flatten().map(|entry| entry.path());
    let theirs = ["exe".to_owned(), format!("map_files/{:x}-{:x}", region.start, region.end)];
    let theirs = theirs.map(|name| PathBuf::from(format!("/proc/{pid}/{name}")));
    let same = |link: &PathBuf| {
        link.read_link().is_ok_and(|target| target == Path::new(&*region.path))
            && link.metadata().is_ok_and(|file| file.ino() == region.inode)
    };
    open(&theirs.into_iter().chain(ours).find(same)?)
}

fn by_build_id(id: &[u8]) -> Option<Elf> {
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, name) = hex.split_at_checked(2)?;
    open(Path::new(&format!("{DEBUG_FOLDER}/.build-id/{folder}/{name}.debug")))
}

/// Looks where gdb does: by build id, then by `.gnu_debuglink`, whose checksum must match.
pub(super) fn separate_debug_file(elf: &Elf, path: &Path) -> Option<Elf> {
    elf.build_id().ok().flatten().and_then(by_build_id).or_else(|| {
        let (name, checksum) = elf.gnu_debuglink().ok()??;
        let (name, folder) = (str::from_utf8(name).ok()?, path.parent()?);
        let global = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").ok()?);
        [folder.to_owned(), folder.join(".debug"), global].iter().find_map(|folder| {
            let mapped = map(&folder.join(name))?;
            let mut crc = flate2::Crc::new();
            crc.update(&mapped);
            (crc.sum() == checksum).then(|| parse(mapped))?
        })
    })
}

/// The file that `dwz` moved shared debug information to.
pub(super) fn supplementary_file(elf: &Elf, folder: &Path) -> Option<Elf> {
    let (name, id) = elf.gnu_debugaltlink().ok()??;
    let named = open(&folder.join(str::from_utf8(name).ok()?));
    named.filter(|elf| elf.build_id().ok().flatten() == Some(id)).or_else(|| by_build_id(id))
}
