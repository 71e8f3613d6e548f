//! Names and opens the files that a run writes.

use crate::cli::say;
use crate::output_file::{self, Contents};
use crate::record::Log;
use crate::trace::{self, Keep, Reader, Writer};
use accscope_wire::launcher::Membership;
use anyhow::{Context, Result, bail, ensure};
use rustix::fs::FlockOperation;
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct Output {
    pub path: PathBuf,
    file: File,
    /// Whether accscope chose the name.
    fresh: bool,
}

/// Another run has the file, and another value of `%r` may be tried.
#[derive(Debug, thiserror::Error)]
#[error("another accscope has taken this number")]
struct NumberTaken;

/// Opens the trace and the log. Neither is emptied unless both can be written.
pub fn open(
    trace: Option<&Path>,
    log: Option<&Path>,
    program: &Path,
) -> Result<(Output, Option<Log>)> {
    let rank = Membership::from_environment().map(|member| member.rank);
    // The standard streams are shared with the program, so they are not reopened.
    let stream: Option<Log> = match log.and_then(Path::to_str) {
        Some("-" | "/dev/stdout") => Some(Box::new(io::stdout())),
        Some("/dev/stderr") => Some(Box::new(io::stderr())),
        _ => None,
    };
    let log = log.filter(|_| stream.is_none());
    let unranked_since = rank.is_none().then(SystemTime::now);
    let mut names = Names { program, number: rank.unwrap_or(0), unranked_since };
    let (trace, log) = loop {
        match names.open(trace, log) {
            // Under an unknown launcher every rank must still start, and get files of its own.
            Err(error) if error.is::<NumberTaken>() => names.number += 1,
            opened => break opened?,
        }
    };
    if rank.is_none() && names.number > 0 {
        say(&format!(
            "no known launcher has given a rank, so %r is {}, the first number that is not in use",
            names.number
        ));
    }
    for output in [&trace].into_iter().chain(&log) {
        output_file::clear(&output.file).with_context(|| output.unwritable())?;
    }
    Ok((trace, stream.or(log.map(|log| Box::new(log.file) as Log))))
}

/// Turns the user's patterns into files.
struct Names<'a> {
    program: &'a Path,
    /// What `%r` stands for.
    number: u32,
    /// When we started, if no launcher has given a rank.
    unranked_since: Option<SystemTime>,
}

impl Names<'_> {
    fn open(&self, trace: Option<&Path>, log: Option<&Path>) -> Result<(Output, Option<Output>)> {
        const ONE_FILE: &str = "the log and the trace cannot be one file";
        ensure!(log.is_none() || log != trace, ONE_FILE);
        let trace = self.trace(trace)?;
        let log = log.map(|pattern| {
            ensure!(!same_file(&expand(pattern, self.number)?, &trace.path), ONE_FILE);
            self.named(pattern, Contents::Export)
        });
        let log = log.transpose().inspect_err(|_| trace.discard())?;
        Ok((trace, log))
    }

    /// The trace: where `-o` says, or else under a new name in the current or the temporary folder.
    fn trace(&self, pattern: Option<&Path>) -> Result<Output> {
        let Some(pattern) = pattern else {
            return self
                .fresh(Path::new(""))
                .or_else(|error| self.fresh(&std::env::temp_dir()).or(Err(error)))
                .context("cannot write a trace in this folder; name a file with -o");
        };
        let path = expand(pattern, self.number)?;
        if !path.is_dir() && !path.as_os_str().as_bytes().ends_with(b"/") {
            return self.named(pattern, Contents::Trace);
        }
        make_folder(Some(&path))
            .and_then(|()| self.fresh(&path))
            .with_context(|| format!("cannot write a trace in {}", path.display()))
    }

    /// The file that the user named, locked but not yet emptied.
    fn named(&self, pattern: &Path, contents: Contents) -> Result<Output> {
        let path = expand(pattern, self.number)?;
        let open = || {
            ensure!(!same_file(&path, self.program), "that would overwrite the program");
            make_folder(path.parent())?;
            let seeking_since = self.unranked_since.filter(|_| has_rank(pattern));
            if seeking_since.is_some() && contents == Contents::Trace {
                match create_new(&path) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                    created => return Ok(created?),
                }
            }
            let file = output_file::open(&path, contents)?;
            if file.metadata()?.is_file() {
                let locked = lock(&file);
                if let Some(since) = seeking_since {
                    let taken = contents == Contents::Trace && may_be_of_this_job(&file, since);
                    ensure!(locked && !taken, NumberTaken);
                }
                ensure!(locked, "another accscope is writing it; put %r or %p in the name");
            }
            Ok(file)
        };
        let file = open().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Output { path, file, fresh: false })
    }

    /// `ocean.acct`, or `ocean.rank3.acct` in a job; then `ocean-2.acct` and so on.
    fn fresh(&self, folder: &Path) -> io::Result<Output> {
        let rank = job_rank().map(|rank| format!(".rank{rank}")).unwrap_or_default();
        let mut number = String::new();
        for next in 2.. {
            let mut name = self.program.file_name().unwrap_or("trace".as_ref()).to_owned();
            name.push(format!("{number}{rank}.acct"));
            let path = folder.join(name);
            match create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    number = format!("-{next}")
                }
                opened => return opened.map(|file| Output { path, file, fresh: true }),
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }
}

impl Output {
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

    pub fn unwritable(&self) -> String {
        format!("cannot write {}", self.path.display())
    }
}

/// Our rank, where a launcher has started an accscope for each of several.
pub fn job_rank() -> Option<u32> {
    let Membership { rank, ranks, .. } = Membership::from_environment()?;
    ranks.map_or(rank > 0, |ranks| ranks > 1).then_some(rank)
}

/// Whether a trace is unfinished, or was written to since we started. Locks need not reach other nodes.
fn may_be_of_this_job(trace: &File, started: SystemTime) -> bool {
    let reader = trace.try_clone().ok().and_then(|file| Reader::new(file).ok());
    let written = trace.metadata().and_then(|found| found.modified());
    !reader.is_some_and(|reader| reader.is_closed()) || written.is_ok_and(|when| when >= started)
}

fn create_new(path: &Path) -> io::Result<File> {
    let created = OpenOptions::new().read(true).write(true).create_new(true).open(path);
    created.inspect(|file| _ = lock(file))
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

fn has_rank(pattern: &Path) -> bool {
    expand(pattern, 0).ok() != expand(pattern, 1).ok()
}

fn expand(pattern: &Path, rank: u32) -> Result<PathBuf> {
    let mut path = Vec::new();
    let mut bytes = pattern.as_os_str().as_bytes().iter();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            path.push(byte);
            continue;
        }
        let part = match bytes.next() {
            Some(b'r') => rank.to_string(),
            Some(b'h') => crate::record::host_name(),
            Some(b'p') => std::process::id().to_string(),
            Some(b'%') => "%".to_owned(),
            _ => bail!("in {}, a % must be part of %r, %h, %p or %%", pattern.display()),
        };
        path.extend(part.bytes());
    }
    Ok(OsString::from_vec(path).into())
}
