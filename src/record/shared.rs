//! The recorder's side of the memory that it shares with the shims.
//!
//! It is a file with no name, so it is private to the user and goes when the recorder does.

use accscope_wire::layout::{self, Config, Header, SLOTS, Slot};
use anyhow::{Context, Result, ensure};
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags};
use rustix::thread::futex;
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

/// Part of the file, seen as a `T`. Only [`Header`] and [`Slot`] are: any bytes are valid for both.
pub struct Mapped<T> {
    mapping: MmapRaw,
    content: PhantomData<T>,
}

impl<T> Mapped<T> {
    fn new(file: &File, offset: usize) -> io::Result<Self> {
        let mapping = MmapOptions::new().offset(offset as u64).len(size_of::<T>()).map_raw(file)?;
        assert!(mapping.as_ptr().cast::<T>().is_aligned(), "a mapping starts on a page");
        Ok(Self { mapping, content: PhantomData })
    }
}

impl<T> std::ops::Deref for Mapped<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the mapping is aligned and long enough, the file is sealed against shrinking,
        // and whatever changes after the start is atomic.
        unsafe { &*self.mapping.as_ptr().cast() }
    }
}

pub struct Shared {
    file: File,
    slots: usize,
    pub header: Mapped<Header>,
}

impl Shared {
    pub fn create(config: Config) -> Result<Self> {
        // The file is sparse, but all of its length counts against the limit.
        let most = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        let room = most.map_or(usize::MAX, |bytes| bytes as usize);
        let slots = (1..=SLOTS).take_while(|&slots| layout::slot_offset(slots) <= room).count();
        ensure!(
            slots > 0,
            "the limit on file sizes is {}, and recording needs {}; raise it with `ulimit -f`",
            crate::text::bytes(room as u64),
            crate::text::bytes(layout::slot_offset(1) as u64),
        );
        let create = || {
            let file = memory_file("accscope-session")?;
            file.set_len(layout::slot_offset(slots) as u64)?;
            rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
            let header = Mapped::<Header>::new(&file, 0)?;
            // SAFETY: as for `deref`; nobody else knows of the file yet.
            let fields = unsafe { &mut *header.mapping.as_mut_ptr().cast::<Header>() };
            (fields.magic, fields.config, fields.slots) = (layout::MAGIC, config, slots as u32);
            io::Result::Ok(Self { file, slots, header })
        };
        create().context("cannot make the memory that accscope shares with the program")
    }

    pub fn path(&self) -> Result<String> {
        path_of(&self.file)
    }

    /// The pid in each slot, or 0.
    pub fn owners(&self) -> impl Iterator<Item = u32> {
        self.header.owners[..self.slots].iter().map(|owner| owner.load(Acquire))
    }

    pub fn map(&self, index: usize) -> io::Result<Mapped<Slot>> {
        Mapped::new(&self.file, layout::slot_offset(index))
    }

    /// Gives a slot's memory back, which zeroes it, and offers the slot to the next process.
    pub fn free(&self, index: usize) {
        let (offset, length) = (layout::slot_offset(index) as u64, size_of::<Slot>() as u64);
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let cleared = rustix::fs::fallocate(&self.file, punch, offset, length).is_ok() || {
            use std::os::unix::fs::FileExt;
            self.file.write_all_at(&vec![0; length as usize], offset).is_ok()
        };
        if cleared {
            self.header.ended_orderly[index].store(0, Release);
            self.header.owners[index].store(0, Release);
        }
    }

    /// How often the doorbell has rung, for [`sleep`](Self::sleep).
    pub fn rings(&self) -> u32 {
        self.header.doorbell.load(Acquire)
    }

    /// Sleeps until the doorbell has rung since `rings` was read, or the time is up.
    pub fn sleep(&self, rings: u32, most: Duration) {
        wait(&self.header.doorbell, rings, most);
    }

    pub fn ring_doorbell(&self) {
        self.header.doorbell.fetch_add(1, Release);
        wake(&self.header.doorbell);
    }

    /// Tells the shims that nobody reads any more.
    pub fn close(&self) {
        self.header.closed.store(1, Release);
    }
}

pub fn memory_file(name: &str) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = rustix::fs::memfd_create(name, flags)?;
    rustix::fs::fchmod(&file, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR)?;
    Ok(file.into())
}

/// The path by which the user's other processes open one of our descriptors.
pub fn path_of(file: &File) -> Result<String> {
    // In a container, /proc may know this process by another number than `getpid` does.
    let pid = std::fs::read_link("/proc/self").context("accscope needs /proc to be mounted")?;
    Ok(format!("/proc/{}/fd/{}", pid.display(), file.as_raw_fd()))
}

/// Sleeps while the futex holds `value`. It may return early.
pub fn wait(word: &AtomicU32, value: u32, most: Duration) {
    let _ = futex::wait(word, futex::Flags::empty(), value, most.try_into().ok().as_ref());
}

pub fn wake(word: &AtomicU32) {
    let _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
}
