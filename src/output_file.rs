//! Opens every file that accscope writes under a name that the user gave.
//!
//! Only an empty file or accscope's own earlier output is replaced. Devices and pipes are written to.

#![forbid(unsafe_code)]

use crate::{export, trace};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek};
use std::path::Path;

/// How much of an existing file is read to tell who wrote it.
const HEAD_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    Trace,
    /// Any format of `export`, and so `run --log` too.
    Export,
    ManPage,
}

impl Contents {
    fn of(head: &[u8]) -> Option<Self> {
        if trace::is_trace(head) {
            Some(Self::Trace)
        } else if export::is_export(head) {
            Some(Self::Export)
        } else {
            let mut lines = head.split(|&byte| byte == b'\n').take(3);
            lines.any(|line| line.starts_with(b".TH accscope")).then_some(Self::ManPage)
        }
    }
}

/// Opens the file and empties it.
pub fn create(path: &Path, contents: Contents) -> io::Result<File> {
    let file = open(path, contents)?;
    clear(&file).map(|()| file)
}

/// Opens the file if `contents` may replace what it holds, and leaves it as it is until [`clear`].
pub fn open(path: &Path, contents: Contents) -> io::Result<File> {
    // A pipe must not be opened for reading too, or it would never lose its reader.
    let plain = fs::metadata(path).map_or(true, |found| found.is_file());
    let mut file =
        File::options().read(plain).write(true).create(true).truncate(false).open(path)?;
    if !plain {
        return Ok(file);
    }
    let mut head = Vec::new();
    (&file).take(HEAD_BYTES).read_to_end(&mut head)?;
    file.rewind()?;
    let what = match Contents::of(&head) {
        None if !head.is_empty() => "it exists, and accscope did not write it",
        // An export can be made again from its trace, but not the other way round.
        Some(Contents::Trace) if contents != Contents::Trace => "it is a trace",
        _ => return Ok(file),
    };
    Err(io::Error::new(
        ErrorKind::AlreadyExists,
        format!("{what}; choose another name, or remove it"),
    ))
}

pub fn clear(file: &File) -> io::Result<()> {
    if file.metadata()?.is_file() { file.set_len(0) } else { Ok(()) }
}
