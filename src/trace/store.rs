//! The file that is being written.

use super::chunk::{self, Chunk, Entry, Kind, Label, PREAMBLE_BYTES};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use zerocopy::IntoBytes;

/// Makes a trace a flight recorder, which drops its oldest events to stay within a size.
#[derive(Clone, Debug)]
pub struct Keep {
    pub bytes: u64,
    /// The trace's own path: it is shortened by replacing it.
    pub path: PathBuf,
}

pub struct Store {
    file: File,
    length: u64,
    index: Vec<Entry>,
    /// The first failure. Nothing is written after it, which leaves a trace that is merely cut off.
    pub error: Option<io::Error>,
}

impl Store {
    pub fn new(mut file: File) -> io::Result<Self> {
        file.write_all(&chunk::preamble())?;
        Ok(Self { file, length: PREAMBLE_BYTES, index: Vec::new(), error: None })
    }

    /// Returns where the chunk went, if it was written.
    pub fn append(&mut self, chunk: &Chunk) -> Option<Entry> {
        if self.error.is_some() {
            return None;
        }
        self.write(chunk).map_err(|error| self.error = Some(error)).ok()
    }

    fn write(&mut self, chunk: &Chunk) -> io::Result<Entry> {
        self.file.write_all(&[chunk.header.as_bytes(), &chunk.payload].concat())?;
        let entry = chunk.entry(self.length);
        self.length = entry.end();
        self.index.push(entry);
        Ok(entry)
    }

    /// Writes the index and the end. A reader can do without an index that is too large to store.
    pub fn close(&mut self) {
        let index = Chunk::pack(Label::new(Kind::Index, 0), self.index.as_bytes());
        let at = index.ok().and_then(|index| self.append(&index)).map_or(0, |at| at.offset());
        if let Ok(end) = Chunk::frame(Label::new(Kind::End, at), 0, Vec::new()) {
            self.append(&end);
        }
    }

    /// If the file is larger than `limit`, drops what precedes a base so that it is no longer.
    pub fn trim(&mut self, limit: u64, path: &Path) {
        // Room for what closing adds.
        let closing = (self.index.len() as u64 + 4) * size_of::<Entry>() as u64;
        if self.length + closing <= limit || self.error.is_some() {
            return;
        }
        let bases = || self.index.iter().filter(|entry| entry.is(Kind::Base)).map(Entry::first);
        let size = |base| self.kept(base).map(Entry::bytes).sum::<u64>();
        // Leaving a quarter free keeps the copying rare.
        let Some(base) = bases().find(|&base| size(base) <= limit / 4 * 3).or(bases().next_back())
        else {
            return;
        };
        if self.kept(base).count() < self.index.len() {
            match self.copy_from(base, path) {
                Ok(shorter) => *self = shorter,
                Err(error) => self.error = Some(error),
            }
        }
    }

    /// The chunks that a trace which starts after event `base` needs.
    fn kept(&self, base: u64) -> impl Iterator<Item = &Entry> {
        self.index.iter().filter(move |entry| {
            entry.is(Kind::Definitions)
                || entry.first() > base
                || entry.is(Kind::Base) && entry.first() == base
        })
    }

    /// The new file takes the old one's place only when it is whole.
    fn copy_from(&self, base: u64, path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let folder = path.parent().unwrap_or(&path);
        let (file, name) =
            tempfile::Builder::new().prefix(".accscope").tempfile_in(folder)?.into_parts();
        file.set_permissions(self.file.metadata()?.permissions())?;
        let (old, mut new) = (File::open(&path)?, Self::new(file)?);
        for entry in self.kept(base) {
            new.write(&entry.read(&old).map_err(io::Error::other)?)?;
        }
        name.persist(&path)?;
        Ok(new)
    }
}
