//! The INPUT arguments of the commands: traces, folders of traces, logs, and `-`.

use super::Cursor;
use crate::catalog::Catalog;
use crate::catalog::Definition;
use crate::event::{Event, Sink};
use crate::findings::{Analyser, Analysis};
use crate::import;
use crate::progress::Progress;
use crate::report::Report;
use crate::trace::{self, Reader, Writer};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// How often a log that is being followed is looked at.
const TAIL_INTERVAL: Duration = Duration::from_millis(100);

/// How inputs are to be read.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Where to look for the source files that a log names.
    pub source_dirs: Vec<PathBuf>,
    /// Whether they may still be growing.
    pub follow: bool,
}

/// One file. It is opened only when it is read, since a job has more than may be open at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub path: PathBuf,
    /// One bad file in a folder does not stop the rest from being read.
    pub in_folder: bool,
}

/// A trace on disk: the user's own, or a nameless one that lasts as long as this does.
pub struct TraceFile {
    pub name: String,
    pub path: PathBuf,
    _temporary: Option<Arc<File>>,
}

enum Contents {
    Trace(TraceFile),
    Log(Log),
}

struct Log {
    name: String,
    stream: Box<dyn Read + Send>,
    /// Its size, unless it is a pipe.
    bytes: Option<u64>,
}

impl Input {
    /// Puts the traces of each folder in its place. A file that is named twice is read once.
    pub fn list(paths: &[PathBuf], options: &Inputs) -> Result<Vec<Self>> {
        let mut inputs = Vec::new();
        for path in paths {
            if path.as_os_str() != "-" && path.is_dir() {
                let traces =
                    traces_in(path).with_context(|| format!("cannot read {}", path.display()))?;
                if traces.is_empty() && !options.follow {
                    bail!("the folder {} holds no trace (*.acct)", path.display());
                }
                inputs.extend(traces.into_iter().map(|path| Self { path, in_folder: true }));
            } else {
                inputs.push(Self { path: path.clone(), in_folder: false });
            }
        }
        let mut seen = std::collections::HashSet::new();
        inputs.retain(|input| seen.insert(input.path.canonicalize().unwrap_or(input.path.clone())));
        Ok(inputs)
    }

    pub fn name(&self) -> String {
        if self.is_stdin() { "stdin".to_owned() } else { self.path.display().to_string() }
    }

    fn is_stdin(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    /// The input as a trace. A log is imported into a temporary one.
    pub fn trace(&self, options: &Inputs) -> Result<TraceFile> {
        let trace = self.open(options).and_then(|contents| match contents {
            Contents::Trace(trace) => Ok(trace),
            Contents::Log(log) => log.into_trace(options),
        });
        trace.with_context(|| format!("cannot read {}", self.name()))
    }

    /// The report at event `at` or at the end, whichever comes first. A log is read as a stream.
    pub fn report(
        &self,
        options: &Inputs,
        at: Option<u64>,
        progress: &mut Progress,
    ) -> Result<Report> {
        let make = |analysis: &Analysis, catalog: &Catalog| match at {
            Some(_) => Report::at(analysis, catalog),
            None => Report::of(analysis, catalog),
        };
        let report = self.open(options).and_then(|contents| match contents {
            Contents::Trace(trace) => {
                let reader = Reader::open(&trace.path)?;
                let (to, first) = (reader.last().min(at.unwrap_or(u64::MAX)), reader.first());
                if to < first {
                    bail!(
                        "`--keep` dropped the events before {first}, so it cannot show event {to}"
                    );
                }
                let analysis = Cursor::at(&reader, to, progress).state.analysis;
                Ok(make(&analysis, reader.catalog()).read_from(&trace.name, reader.verify()))
            }
            Contents::Log(log) => {
                let mut sink =
                    Until { analyser: Analyser::default(), last: at.unwrap_or(u64::MAX) };
                log.read(options, &mut sink)?;
                Ok(make(&sink.analyser.analysis, &sink.analyser.catalog))
            }
        });
        report.with_context(|| format!("cannot read {}", self.name()))
    }

    fn open(&self, options: &Inputs) -> Result<Contents> {
        let mut file = match self.is_stdin() {
            true => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            false => File::open(&self.path)?,
        };
        let (metadata, name, mut start) = (file.metadata()?, self.name(), Vec::new());
        file.by_ref().take(8).read_to_end(&mut start)?;
        if start.is_empty() && !options.follow {
            bail!("it is empty");
        }
        let is_trace = trace::is_trace(&start) || start.is_empty() && is_named_as_trace(&self.path);
        if is_trace && metadata.is_file() && !self.is_stdin() {
            return Ok(Contents::Trace(TraceFile {
                name,
                path: self.path.clone(),
                _temporary: None,
            }));
        }
        let mut stream = io::Cursor::new(start).chain(file);
        if is_trace {
            let (trace, file) = TraceFile::temporary(name)?;
            io::copy(&mut stream, &mut &*file)?;
            return Ok(Contents::Trace(trace));
        }
        if is_named_as_trace(&self.path) {
            bail!(trace::Error::Foreign);
        }
        let bytes = metadata.is_file().then_some(metadata.len());
        Ok(Contents::Log(Log { name, stream: Box::new(stream), bytes }))
    }
}

impl TraceFile {
    fn temporary(name: String) -> Result<(Self, Arc<File>)> {
        let in_memory = |_| rustix::fs::memfd_create("accscope", rustix::fs::MemfdFlags::CLOEXEC);
        let file = tempfile::tempfile().or_else(|error| in_memory(error).map(File::from));
        let file = Arc::new(file.context("cannot make a temporary file")?);
        let path = format!("/proc/self/fd/{}", file.as_raw_fd()).into();
        Ok((Self { name, path, _temporary: Some(file.clone()) }, file))
    }

    pub fn reader(&self) -> Result<Reader> {
        Reader::open(&self.path).with_context(|| format!("cannot read {}", self.name))
    }
}

impl Log {
    fn read(self, options: &Inputs, sink: &mut dyn Sink) -> Result<()> {
        let stream =
            Progress::new(&format!("reading {}", self.name), self.bytes).reading(self.stream);
        Ok(import::read(stream, &self.name, &options.for_import(), sink)?)
    }

    fn into_trace(self, options: &Inputs) -> Result<TraceFile> {
        let (trace, file) = TraceFile::temporary(self.name.clone())?;
        let mut writer = Writer::new(file.try_clone()?, trace::Options::default())?;
        if options.follow {
            let (options, wanted) = (options.for_import(), Arc::downgrade(&file));
            std::thread::spawn(move || self.tail(&options, writer, &wanted));
        } else {
            self.read(options, &mut writer)?;
            writer.finish().error.map_or(Ok(()), Err).context("cannot write a temporary trace")?;
        }
        Ok(trace)
    }

    /// Imports what arrives, for as long as the trace is wanted or until a pipe closes.
    fn tail(mut self, options: &import::Options, mut writer: Writer, wanted: &Weak<File>) {
        let mut importer = import::Importer::new(&self.name, options);
        let mut buffer = vec![0; 1 << 18];
        while wanted.strong_count() > 0 {
            match self.stream.read(&mut buffer) {
                Ok(0) if self.bytes.is_some() => {
                    importer.settle(&mut writer);
                    std::thread::sleep(TAIL_INTERVAL);
                }
                Ok(0) | Err(_) => break,
                Ok(read) => importer.feed(&buffer[..read], &mut writer),
            }
            writer.flush();
        }
        if let Err(error) = importer.finish(&mut writer) {
            let (time, process, thread, site) = Default::default();
            let kind = crate::event::EventKind::Caveat(error.to_string());
            writer.event(&Event { time, process, thread, site, kind });
        }
        writer.finish();
    }
}

impl Inputs {
    fn for_import(&self) -> import::Options {
        import::Options { source_dirs: self.source_dirs.clone() }
    }
}

/// Analyses events up to the one that is numbered `last`.
struct Until {
    analyser: Analyser,
    last: u64,
}

impl Sink for Until {
    fn define(&mut self, definition: Definition) {
        self.analyser.define(definition);
    }

    fn event(&mut self, event: &Event) {
        if self.analyser.analysis.model.events < self.last {
            self.analyser.event(event);
        }
    }
}

fn is_named_as_trace(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "acct")
}

/// Ordered so that `2.acct` comes before `10.acct`.
fn traces_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let starts_as_trace = |path: &Path| {
        let mut start = [0; 8];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && trace::is_trace(&start)
    };
    let mut traces = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !hidden && path.is_file() && (is_named_as_trace(&path) || starts_as_trace(&path)) {
            traces.push(path);
        }
    }
    traces.sort_by(|a, b| (a.as_os_str().len(), a).cmp(&(b.as_os_str().len(), b)));
    Ok(traces)
}
