//! Finds the source files that a log cites, which were compiled somewhere else.

use crate::catalog::Language;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// A search of the source folders gives up after this many entries.
const MAX_ENTRIES: usize = 500_000;
/// Up to this many files of one name are checked for being the same file.
const MAX_COMPARED: usize = 16;

/// The language of a source file. A log cannot make accscope show any other kind of file.
pub fn language_of(file: &str) -> Option<Language> {
    let mut extension = SmallVec::<[u8; 8]>::from_slice(file.rsplit_once('.')?.1.as_bytes());
    extension.make_ascii_lowercase();
    match str::from_utf8(&extension).ok()? {
        "f" | "for" | "ftn" | "fpp" | "fypp" | "f77" | "f90" | "f95" | "f03" | "f08" | "cuf" => {
            Some(Language::Fortran)
        }
        "c" | "h" => Some(Language::C),
        "cc" | "cpp" | "cxx" | "c++" | "cu" | "hh" | "hpp" | "hxx" => Some(Language::Cpp),
        _ => None,
    }
}

pub struct SourceFinder {
    folders: Vec<PathBuf>,
    /// The source files under `folders` by name, listed when they are first needed.
    listing: Option<FxHashMap<OsString, Vec<PathBuf>>>,
}

impl SourceFinder {
    pub fn new(folders: &[PathBuf]) -> Self {
        Self { folders: folders.to_vec(), listing: None }
    }

    /// The file in the source folders whose path ends most like `cited`, or else `cited` itself.
    pub fn find(&mut self, cited: &str) -> Option<String> {
        language_of(cited)?;
        let cited = Path::new(cited);
        let listed =
            self.listing.get_or_insert_with(|| list(&self.folders)).get(cited.file_name()?);
        let likeness = |path: &Path| {
            path.iter().rev().zip(cited.iter().rev()).take_while(|(a, b)| a == b).count()
        };
        let candidates = listed.map_or(&[][..], Vec::as_slice);
        let best = candidates.iter().map(|path| likeness(path)).max();
        let mut equals = candidates.iter().filter(|path| Some(likeness(path)) == best);
        // No source is better than the wrong one.
        let path = match (equals.next(), equals.next()) {
            (Some(only), None) => only,
            _ => Some(cited).filter(|cited| cited.is_file())?,
        };
        path.to_str().map(str::to_owned)
    }
}

fn list(folders: &[PathBuf]) -> FxHashMap<OsString, Vec<PathBuf>> {
    let mut files: FxHashMap<OsString, Vec<PathBuf>> = FxHashMap::default();
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = |folder| walkdir::WalkDir::new(folder).into_iter().filter_entry(visible);
    for entry in folders.iter().flat_map(walk).take(MAX_ENTRIES).flatten() {
        if entry.file_name().to_str().and_then(language_of).is_some() {
            let same_name = files.entry(entry.file_name().to_owned()).or_default();
            let real = |path: &Path| path.canonicalize().ok();
            if same_name.len() > MAX_COMPARED
                || same_name.iter().all(|old| real(old) != real(entry.path()))
            {
                same_name.push(entry.into_path());
            }
        }
    }
    files
}
