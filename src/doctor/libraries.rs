//! Where the dynamic linker finds libraries.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Each library that a program needs, with its file if the linker finds one.
pub fn needed_by(program: &Path) -> Vec<(String, Option<PathBuf>)> {
    let listing = output_of(Command::new("ldd").arg(program)).unwrap_or_default();
    let entry = |line: &str| {
        let (name, found) = line.trim().split_once(" => ")?;
        Some((name.to_owned(), found.rsplit_once(" (0x").map(|(path, _)| path.into())))
    };
    listing.lines().filter_map(entry).collect()
}

/// The first library whose name starts with `stem`, on `LD_LIBRARY_PATH` or in the linker's cache.
pub fn find(stem: &str) -> Option<PathBuf> {
    find_all(stem).next()
}

/// All of those, in the linker's order.
pub fn find_all(stem: &str) -> impl Iterator<Item = PathBuf> {
    let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let in_folders =
        std::env::split_paths(&folders).flat_map(std::fs::read_dir).flatten().flatten();
    let cache = output_of(Command::new("/sbin/ldconfig").arg("-p")).unwrap_or_default();
    let cached = cache.lines().filter(|line| line.contains(crate::arch::LDCONFIG_TAG));
    let cached = cached.filter_map(|line| Some(PathBuf::from(line.split_once(" => ")?.1)));
    let is_wanted = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(stem))
    };
    in_folders
        .map(|entry| entry.path())
        .chain(cached)
        .filter(is_wanted)
        .collect::<Vec<_>>()
        .into_iter()
}

pub fn output_of(command: &mut Command) -> Option<String> {
    let output = command.env("LC_ALL", "C").stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
