//! The file's header, and the frame around each chunk.

use super::Error;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The format that this build writes, and the newest that it reads.
pub const VERSION: u32 = 2;

const MAGIC: [u8; 8] = *b"\x89ACCT\r\n\x1a";
pub const PREAMBLE_BYTES: u64 = 12;
/// Starts every chunk, so that a reader finds its way again after damage.
pub const MARKER: [u8; 4] = *b"\xacchk";
pub const HEADER_BYTES: u64 = size_of::<Header>() as u64;

pub const MAX_EVENTS: u32 = 32_768;
/// The largest chunk of events or definitions, and the largest index, before compression.
pub const MAX_BYTES: usize = 64 << 20;
pub const MAX_SNAPSHOT_BYTES: usize = 256 << 20;

pub fn preamble() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

/// Whether a file that starts with these bytes is a trace. One byte of the magic may be damaged.
pub fn is_trace(start: &[u8]) -> bool {
    let wrong = start.iter().zip(MAGIC).filter(|&(&found, wanted)| found != wanted).count();
    !start.is_empty() && wrong <= usize::from(start.len() >= MAGIC.len())
}

/// Checks the first `PREAMBLE_BYTES` of a file, and returns the version, if it is there.
pub fn check_preamble(start: &[u8]) -> Result<Option<u32>, Error> {
    if !is_trace(start) {
        return Err(Error::Foreign);
    }
    let version = start.get(MAGIC.len()..).and_then(<[u8]>::first_chunk);
    match version.copied().map(u32::from_le_bytes) {
        Some(version) if version > VERSION => Err(Error::TooNew(version)),
        version => Ok(version),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Events = 1,
    Definitions,
    /// The state after event `first`, which only the build that wrote it reads.
    Snapshot,
    /// The state after event `first`, which stands for earlier events that were dropped.
    Base,
    Index,
    /// The last chunk of a finished trace. It is empty, and `first` is the index's offset.
    End,
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::Events, Self::Definitions, Self::Snapshot, Self::Base, Self::Index, Self::End];
}

/// Set on a chunk of events that holds some of the program's output.
pub const HAS_OUTPUT: u16 = 1;

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    marker: [u8; 4],
    kind: U16,
    flags: U16,
    /// The number of the first event; or of the batch, for definitions.
    first: U64,
    /// How many events there are; or, for a state, which build wrote it.
    count: U32,
    stored: U32,
    raw: U32,
    payload_sum: U64,
    header_sum: U32,
}

impl Header {
    fn sum(&self) -> u32 {
        xxh3_64(&self.as_bytes()[..size_of::<Self>() - size_of::<U32>()]) as u32
    }

    pub fn is_intact(&self) -> bool {
        self.marker == MARKER && agrees(self.sum().into(), self.header_sum.get().into())
    }

    /// `None` for a kind that a later version added, which is skipped.
    pub fn kind(&self) -> Option<Kind> {
        Kind::ALL.into_iter().find(|&kind| kind as u16 == self.kind.get())
    }

    pub fn is_plausible(&self) -> bool {
        let most = match self.kind() {
            Some(Kind::Snapshot) => MAX_SNAPSHOT_BYTES,
            Some(Kind::Base) | None => u32::MAX as usize,
            Some(_) => MAX_BYTES,
        };
        let (raw, stored) = (self.raw.get() as usize, self.stored.get() as usize);
        raw <= most
            && stored <= zstd::zstd_safe::compress_bound(raw)
            && self.first.get() < 1 << 60
            && (self.kind() != Some(Kind::Events)
                || self.first.get() > 0 && (1..=MAX_EVENTS).contains(&self.count.get()))
    }
}

/// A fuzzer would never get past the checksums, so its build has none.
fn agrees(computed: u64, stored: u64) -> bool {
    computed == stored || cfg!(fuzzing)
}

/// A chunk's header and its place in the file. The index is an array of these.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Entry {
    offset: U64,
    pub(super) header: Header,
}

impl Entry {
    pub(super) fn new(offset: u64, header: Header) -> Self {
        Self { offset: offset.into(), header }
    }

    pub fn offset(&self) -> u64 {
        self.offset.get()
    }

    /// Its size in the file.
    pub fn bytes(&self) -> u64 {
        HEADER_BYTES + u64::from(self.header.stored.get())
    }

    /// The size of its contents before compression.
    pub fn raw_bytes(&self) -> u64 {
        self.header.raw.get().into()
    }

    pub fn end(&self) -> u64 {
        self.offset().saturating_add(self.bytes())
    }

    pub fn first(&self) -> u64 {
        self.header.first.get()
    }

    pub fn count(&self) -> u32 {
        self.header.count.get()
    }

    /// The number of its last event.
    pub fn last(&self) -> u64 {
        self.first() + u64::from(self.count()) - 1
    }

    pub fn has_output(&self) -> bool {
        self.header.flags.get() & HAS_OUTPUT != 0
    }

    pub(super) fn is(&self, kind: Kind) -> bool {
        self.header.kind() == Some(kind)
    }

    /// Reads the chunk, and checks it.
    pub(super) fn read(&self, file: &File) -> Result<Chunk, Error> {
        let mut payload = reserve(self.header.stored.get())?;
        payload.resize(self.header.stored.get() as usize, 0);
        file.read_exact_at(&mut payload, self.offset() + HEADER_BYTES)?;
        if !agrees(xxh3_64(&payload), self.header.payload_sum.get()) {
            return Err(Error::Damaged);
        }
        Ok(Chunk { header: self.header, payload })
    }
}

/// A chunk as it is stored.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub header: Header,
    pub payload: Vec<u8>,
}

/// What a header says about its chunk's contents.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    pub kind: Kind,
    pub flags: u16,
    pub first: u64,
    pub count: u32,
}

impl Label {
    pub fn new(kind: Kind, first: u64) -> Self {
        Self { kind, flags: 0, first, count: 0 }
    }
}

/// The fastest level that still codes entropy, which is what shrinks time stamps.
pub const COMPRESSION_LEVEL: i32 = 1;

impl Chunk {
    pub fn pack(label: Label, raw: &[u8]) -> io::Result<Self> {
        Self::frame(label, raw.len() as u64, zstd::bulk::compress(raw, COMPRESSION_LEVEL)?)
    }

    /// Frames a payload that is compressed already.
    pub fn frame(label: Label, raw_bytes: u64, payload: Vec<u8>) -> io::Result<Self> {
        let narrow = |bytes: u64| u32::try_from(bytes).map(U32::new).map_err(io::Error::other);
        let mut header = Header {
            marker: MARKER,
            kind: (label.kind as u16).into(),
            flags: label.flags.into(),
            first: label.first.into(),
            count: label.count.into(),
            stored: narrow(payload.len() as u64)?,
            raw: narrow(raw_bytes)?,
            payload_sum: xxh3_64(&payload).into(),
            header_sum: 0.into(),
        };
        header.header_sum = header.sum().into();
        if !header.is_plausible() {
            return Err(io::Error::other("a chunk is larger than the trace format allows"));
        }
        Ok(Self { header, payload })
    }

    pub fn entry(&self, offset: u64) -> Entry {
        Entry::new(offset, self.header)
    }

    pub fn unpack(&self) -> Result<Vec<u8>, Error> {
        let mut raw = reserve(self.header.raw.get())?;
        zstd::bulk::Decompressor::new()?
            .decompress_to_buffer(&self.payload, &mut raw)
            .map_err(|_| Error::Damaged)?;
        Ok(raw)
    }
}

/// Under a memory cap, a size from a file must give an error and not an abort.
fn reserve(bytes: u32) -> io::Result<Vec<u8>> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(bytes as usize)?;
    Ok(buffer)
}
