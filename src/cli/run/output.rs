//! Names and opens the files that a run writes.

use crate::trace::{self, Keep, Writer};
use accscope_wire::records::process::Hello;
use anyhow::{Context, Result, bail};
use rustix::fs::FlockOperation;
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Output {
    pub path: PathBuf,
    pub file: File,
    /// Whether accscope chose the name.
    pub fresh: bool,
}

impl Output {
    /// The file that the user named, which is replaced unless it is the program.
    fn named(pattern: &Path, program: &Path) -> Result<Self> {
        let path = expand(pattern)?;
        let open = || {
            if same_file(&path, program) {
                bail!("that would overwrite the program");
            }
            make_folder(path.parent())?;
            let file = open_unchanged(&path)?;
            if file.metadata()?.is_file() {
                if !lock(&file) {
                    bail!("another accscope is writing it; put %r or %p in the name");
                }
                file.set_len(0)?;
            }
            Ok(file)
        };
        let file = open().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, file, fresh: false })
    }

    /// The trace: where `-o` says, or else under a new name in the current or the temporary folder.
    pub fn trace(pattern: Option<&Path>, program: &Path) -> Result<Self> {
        let Some(pattern) = pattern else {
            return Self::fresh(Path::new(""), program)
                .or_else(|error| Self::fresh(&std::env::temp_dir(), program).or(Err(error)))
                .context("cannot write a trace in this folder; name a file with -o");
        };
        let path = expand(pattern)?;
        if !path.is_dir() && !path.as_os_str().as_bytes().ends_with(b"/") {
            return Self::named(pattern, program);
        }
        make_folder(Some(&path))
            .and_then(|()| Self::fresh(&path, program))
            .with_context(|| format!("cannot write a trace in {}", path.display()))
    }

    pub fn writer(&self, keep: Option<u64>) -> io::Result<Writer> {
        // A flight recorder renames new files over its own, which must not hit a link or a device.
        if keep.is_some() && !self.file.metadata()?.is_file() {
            return Err(io::Error::other("--keep needs a plain file"));
        }
        let keep = keep.map(|bytes| fs::canonicalize(&self.path).map(|path| Keep { bytes, path }));
        // The program, the recorder and the compressor need a processor each.
        let gives_way = std::thread::available_parallelism().is_ok_and(|count| count.get() < 4);
        Writer::new(self.file.try_clone()?, trace::Options { keep: keep.transpose()?, gives_way })
    }

    /// Removes a trace that nobody asked for, of a program that did not start.
    pub fn discard(&self) {
        if self.fresh {
            let _ = fs::remove_file(&self.path);
        }
    }

    /// `ocean.acct`, or `ocean.rank3.acct` in a job; then `ocean-2.acct` and so on.
    fn fresh(folder: &Path, program: &Path) -> io::Result<Self> {
        let rank = job_rank().map(|rank| format!(".rank{rank}")).unwrap_or_default();
        let mut number = String::new();
        for next in 2.. {
            let mut name = program.file_name().unwrap_or("trace".as_ref()).to_owned();
            name.push(format!("{number}{rank}.acct"));
            let path = folder.join(name);
            match OpenOptions::new().read(true).write(true).create_new(true).open(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    number = format!("-{next}")
                }
                opened => {
                    return opened.inspect(|file| _ = lock(file)).map(|file| Self {
                        path,
                        file,
                        fresh: true,
                    });
                }
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }
}

/// Where `--log` goes. The standard streams are shared with the program, so they are not reopened.
pub fn log(pattern: &Path, program: &Path) -> Result<crate::record::Log> {
    Ok(match pattern.to_str() {
        Some("-" | "/dev/stdout") => Box::new(io::stdout()),
        Some("/dev/stderr") => Box::new(io::stderr()),
        _ => Box::new(Output::named(pattern, program)?.file),
    })
}

/// Our rank, where a launcher has started an accscope for each of several.
pub fn job_rank() -> Option<u32> {
    let hello = Hello::from_environment();
    hello.rank().filter(|&rank| hello.ranks().map_or(rank > 0, |ranks| ranks > 1))
}

/// A plain file is opened for reading too. A pipe must not be, or it would never lose its reader.
fn open_unchanged(path: &Path) -> io::Result<File> {
    let plain = fs::metadata(path).map_or(true, |found| found.is_file());
    OpenOptions::new().read(plain).write(true).create(true).truncate(false).open(path)
}

/// False only if somebody else has the lock: some cluster file systems have no locks at all.
fn lock(file: &File) -> bool {
    rustix::fs::flock(file, FlockOperation::NonBlockingLockExclusive)
        != Err(rustix::io::Errno::WOULDBLOCK)
}

fn make_folder(folder: Option<&Path>) -> io::Result<()> {
    folder.filter(|folder| !folder.exists()).map_or(Ok(()), fs::create_dir_all)
}

fn same_file(a: &Path, b: &Path) -> bool {
    let identity =
        |path| fs::metadata(path).ok().filter(|m| m.is_file()).map(|m| (m.dev(), m.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

fn expand(pattern: &Path) -> Result<PathBuf> {
    let mut path = Vec::new();
    let mut bytes = pattern.as_os_str().as_bytes().iter();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            path.push(byte);
            continue;
        }
        let part = match bytes.next() {
            Some(b'r') => Hello::from_environment().rank().unwrap_or(0).to_string(),
            Some(b'h') => crate::record::host_name(),
            Some(b'p') => std::process::id().to_string(),
            Some(b'%') => "%".to_owned(),
            _ => bail!("in {}, a % must be part of %r, %h, %p or %%", pattern.display()),
        };
        path.extend(part.bytes());
    }
    Ok(OsString::from_vec(path).into())
}
