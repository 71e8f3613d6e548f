//! Every event of a run, in the formats of other tools. Each format has a file.

#![forbid(unsafe_code)]

mod jsonl;
mod perfetto;
mod proto;

use crate::catalog::Catalog;
use crate::event::Event;
use crate::findings::Analysis;
use crate::progress::Progress;
use crate::report::{Report, Suppressions, log};
use crate::text::printable;
use crate::timeline::{Cursor, TraceFile};
use anyhow::Result;
use std::io::{self, Write};

/// How many events are written between looks at the progress bar.
const STRIDE: u64 = 4096;
/// Each trace has this many steps of the progress bar.
const PARTS: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A protobuf trace for ui.perfetto.dev
    Perfetto,
    /// One JSON object for each event
    Jsonl,
    /// One line of text for each event, as `run --log` writes
    Log,
}

/// One event, just after the model has applied it.
struct Applied<'a> {
    /// The trace's name, where there are several.
    trace: Option<&'a str>,
    event: &'a Event,
    analysis: &'a Analysis,
    catalog: &'a Catalog,
}

trait Exporter {
    fn event(&mut self, applied: &Applied, out: &mut dyn Write) -> io::Result<()>;

    /// Called after the last event of each trace.
    fn end_trace(&mut self, _: &Analysis, _: &Catalog, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

struct Log;

impl Exporter for Log {
    fn event(&mut self, applied: &Applied, out: &mut dyn Write) -> io::Result<()> {
        if let Some(name) = applied.trace {
            write!(out, "{}: ", printable(name))?;
        }
        writeln!(out, "{}", log::line(applied.event, applied.analysis, applied.catalog))
    }
}

/// Whether a file that begins with `head` was written in one of the formats.
pub fn is_export(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    // The last line may be cut short.
    let lines = || text.rsplit_once('\n').map_or(&*text, |(whole, _)| whole).split('\n');
    perfetto::is_start(head) || lines().all(jsonl::is_line) || lines().all(log::is_line)
}

/// Writes the traces one after another, and returns what is missing from them.
pub fn write(
    traces: &[TraceFile],
    format: Format,
    out: &mut dyn Write,
    show_progress: bool,
) -> Result<Vec<String>> {
    let mut exporter: Box<dyn Exporter> = match format {
        Format::Perfetto => Box::<perfetto::Perfetto>::default(),
        Format::Jsonl => Box::new(jsonl::JsonLines),
        Format::Log => Box::new(Log),
    };
    let total = Some(traces.len() as u64 * PARTS);
    let mut progress =
        if show_progress { Progress::new("exporting", total) } else { Progress::hidden() };
    let mut report = Report::default();
    for (index, file) in traces.iter().enumerate() {
        let reader = file.reader()?;
        let (mut cursor, catalog) = (Cursor::start(&reader), reader.catalog());
        let trace = (traces.len() > 1).then_some(file.name.as_str());
        while cursor.position() < reader.last() {
            let mut written = Ok(());
            cursor.stride(&reader, STRIDE, |event, state| {
                if written.is_ok() {
                    written = exporter
                        .event(&Applied { trace, event, analysis: &state.analysis, catalog }, out);
                }
            });
            written?;
            progress.set(index as u64 * PARTS + cursor.position() / reader.last().div_ceil(PARTS));
        }
        exporter.end_trace(&cursor.state.analysis, catalog, out)?;
        report.merge(
            Report::outline(&cursor.state.analysis, catalog)
                .read_from(&file.name, reader.condition()),
        );
    }
    out.flush()?;
    Ok(report.finish(&Suppressions::default()).gaps().collect())
}
