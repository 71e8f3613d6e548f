//! Reads the text files that people edit: sources, suppressions and lessons.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A byte-order mark gives the encoding, which is UTF-8 without one. Other bytes become U+FFFD.
pub fn read(path: &Path, max_mebibytes: u64) -> io::Result<String> {
    let (limit, mut bytes) = (max_mebibytes << 20, Vec::new());
    let decoder = encoding_rs_io::DecodeReaderBytes::new(File::open(path)?);
    decoder.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is too large, at over {max_mebibytes} MiB")));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
