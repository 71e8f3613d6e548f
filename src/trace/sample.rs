//! Made-up runs, for the tests of everything that reads traces.

use super::chunk::{Chunk, Entry, HEADER_BYTES, Header, Kind, Label, PREAMBLE_BYTES};
use super::{Options, Writer};
use crate::catalog::{Definition, Site, SiteId, VarId, Variable};
use crate::event::*;
use crate::findings::{Analyser, Analysis};
use std::fs::File;
use std::path::{Path, PathBuf};
use zerocopy::FromBytes;

pub fn event(time: u64, site: u32, kind: EventKind) -> Event {
    Event { time, process: ProcessId(0), thread: 0, site: SiteId(site), kind }
}

pub fn directive(construct: Construct, clause: Clause, host: u64) -> EventKind {
    let item =
        Item { host, bytes: 32, other: 0, var: VarId(1), clause, modifiers: Modifiers::empty() };
    EventKind::Directive(Directive {
        dialect: Dialect::OpenAcc,
        construct,
        routine: false,
        device: Some(0),
        queue: None,
        waits: Default::default(),
        items: [item].into_iter().collect(),
    })
}

/// Maps `pieces` pieces of an array, and then visits `steps` of them at random, with some output.
pub fn run(pieces: u64, steps: u64) -> Vec<Event> {
    let (mut seed, mut time, mut events) = (1_u64, 0, Vec::new());
    let mut random = move |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % below
    };
    let address = |piece: u64| 0x7f00_0000_0000 + 64 * piece;
    let mut kinds = vec![(0, EventKind::Run(Box::new(Run { checks: true, ..Run::default() })))];
    kinds.extend(
        (0..pieces)
            .map(|piece| (1, directive(Construct::EnterData, Clause::CopyIn, address(piece)))),
    );
    for step in 0..steps {
        kinds.push((2, directive(Construct::Data, Clause::Present, address(random(pieces)))));
        kinds.push((3, EventKind::End));
        if step % 1000 == 0 {
            kinds.push((0, EventKind::Output(format!("step {step}\n").into())));
        }
    }
    kinds.push((0, EventKind::Finished(Some(Exit::Code(0)))));
    for (site, kind) in kinds {
        time += 40 + random(60);
        events.push(event(time, site, kind));
    }
    events
}

pub fn define(sink: &mut dyn Sink) {
    for line in 1..=3 {
        let site = Site { file: Some("a.c".into()), line: Some(line), ..Site::default() };
        sink.define(Definition::Site(SiteId(line), site));
    }
    sink.define(Definition::Variable(
        VarId(1),
        Variable { name: "pool".into(), ..Variable::default() },
    ));
}

/// What a live analysis of these events comes to.
pub fn analyse(events: &[Event]) -> Analysis {
    let mut analyser = Analyser::default();
    define(&mut analyser);
    events.iter().for_each(|event| analyser.event(event));
    analyser.analysis
}

pub fn writer(path: &Path, options: Options) -> Writer {
    let file = File::options().read(true).write(true).create(true).truncate(true).open(path);
    let mut writer = Writer::new(file.unwrap(), options).unwrap();
    define(&mut writer);
    writer
}

/// The contents of a trace's chunks as they are stored, but for its index and its end.
pub(super) fn chunks(trace: &[u8]) -> Vec<(Label, Vec<u8>)> {
    let (mut rest, mut chunks) = (&trace[PREAMBLE_BYTES as usize..], Vec::new());
    while let Ok((header, after)) = Header::read_from_prefix(rest) {
        let (entry, kind) = (Entry::new(0, header), header.kind().unwrap());
        let (payload, after) = after.split_at((entry.bytes() - HEADER_BYTES) as usize);
        rest = after;
        if !matches!(kind, Kind::Index | Kind::End) {
            let label = Label { count: entry.count(), ..Label::new(kind, entry.first()) };
            chunks.push((label, Chunk { header, payload: payload.to_vec() }.unpack().unwrap()));
        }
    }
    chunks
}

/// A trace in a folder of its own.
pub struct Stored {
    pub path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Stored {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("run.acct"), _folder: folder }
    }

    pub fn new(events: &[Event], keep: Option<u64>) -> Self {
        let stored = Self::empty();
        let keep = keep.map(|bytes| super::Keep { bytes, path: stored.path.clone() });
        let mut writer = writer(&stored.path, Options { keep, ..Options::default() });
        events.iter().for_each(|event| writer.event(event));
        assert!(writer.finish().error.is_none());
        stored
    }

    pub fn bytes(&self) -> Vec<u8> {
        std::fs::read(&self.path).unwrap()
    }

    pub fn replace(&self, bytes: &[u8]) {
        std::fs::write(&self.path, bytes).unwrap();
    }
}
