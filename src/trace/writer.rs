//! Writes a trace in three stages, so that the caller pays only for encoding.
//!
//! The caller's thread encodes. A second compresses and stores. A third, the [`Follower`], analyses
//! what was stored, however far behind it falls.

use super::backlog::Backlog;
use super::burst::Burst;
use super::chunk::{Chunk, Entry, HAS_OUTPUT, Kind, Label, MAX_EVENTS};
use super::codec::{Encoder, Ticket, put_whole};
use super::follower::{Follower, SharedStore, Work};
use super::store::{Keep, Store};
use crate::catalog::{Catalog, Definition};
use crate::event::{Event, EventKind, Sink};
use crate::findings::Analysis;
use crate::progress::Progress;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::{self, JoinHandle};

/// A chunk ends once it is this large before compression.
const CHUNK_BYTES: u64 = 512 << 10;
/// The first chunks are short, so that damage to a small trace leaves most of it.
const FIRST_CHUNK_EVENTS: u64 = 256;
/// How many chunks may wait in memory for each stage.
const QUEUE_LENGTH: usize = 8;
/// The analysis gives way to the program and to the recorder.
const FOLLOWER_NICENESS: i32 = 19;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub keep: Option<Keep>,
    /// Whether the analysis waits while events come in a burst, to leave the processor to their source.
    pub gives_way: bool,
}

/// The analysis of everything that a writer was given, even if not all of it could be stored.
pub struct Written {
    pub catalog: Catalog,
    pub analysis: Analysis,
    pub error: Option<io::Error>,
}

pub struct Writer {
    encoder: Encoder,
    /// The chunk that is being filled.
    label: Label,
    max_events: u32,
    max_bytes: usize,
    definitions: Vec<u8>,
    batches: u64,
    store: SharedStore,
    chunks: SyncSender<(Label, Vec<u8>)>,
    follower: JoinHandle<Follower>,
    /// Tells the follower's thread to hand back what is left of its work.
    finishing: Arc<AtomicBool>,
}

impl Writer {
    /// `file` is empty. If it is open for reading too, a slow analysis never holds up the caller.
    pub fn new(file: File, options: Options) -> io::Result<Self> {
        let twin = file.try_clone()?;
        let store = SharedStore::new(Store::new(file)?);
        let can_read_back = twin.metadata()?.is_file() && twin.read_exact_at(&mut [0], 0).is_ok();
        // A flight recorder may not drop events until they are analysed, so it must not lag.
        let read_back = (can_read_back && options.keep.is_none()).then(|| Arc::new(twin));
        let max_bytes = options.keep.as_ref().map_or(CHUNK_BYTES, |keep| keep.bytes / 8);

        let (chunks, to_store) = mpsc::sync_channel(QUEUE_LENGTH);
        let (work, to_follow) = mpsc::channel();
        let (tickets, to_redeem) = mpsc::sync_channel(1);
        let lags = read_back.is_some();
        let stored = Arc::new(AtomicU64::new(0));
        let mut burst = (lags && options.gives_way).then(|| Burst::new(stored.clone()));
        let backlog = Backlog::new();
        let storer = Storer { store: store.clone(), read_back, backlog, work, tickets, stored };
        thread::Builder::new().name("trace-store".into()).spawn(|| storer.run(to_store))?;
        let mut follower = Follower::new(store.clone(), options.keep, to_follow, to_redeem);
        let finishing = Arc::new(AtomicBool::new(false));
        let recalled = finishing.clone();
        let follower = thread::Builder::new().name("trace-analyse".into()).spawn(move || {
            if lags {
                // On Linux this affects the calling thread alone.
                rustix::process::nice(FOLLOWER_NICENESS).ok();
            }
            while !recalled.load(Ordering::Relaxed)
                && (burst.as_mut().is_some_and(Burst::wait) || follower.step())
            {}
            follower
        })?;
        Ok(Self {
            encoder: Encoder::default(),
            label: Label::new(Kind::Events, 1),
            max_events: FIRST_CHUNK_EVENTS as u32,
            max_bytes: max_bytes.clamp(1024, CHUNK_BYTES) as usize,
            definitions: Vec::new(),
            batches: 0,
            store,
            chunks,
            follower,
            finishing,
        })
    }

    /// How many events it has been given.
    pub fn events(&self) -> u64 {
        self.label.first - 1 + u64::from(self.label.count)
    }

    /// Why the file has stopped growing, if it has.
    pub fn error(&self) -> Option<String> {
        self.store.lock().error.as_ref().map(io::Error::to_string)
    }

    /// Sends what is pending on its way to the file, without waiting for it to arrive.
    pub fn flush(&mut self) {
        self.flush_definitions();
        if self.label.count > 0 {
            let events = self.events();
            let label = std::mem::replace(&mut self.label, Label::new(Kind::Events, events + 1));
            self.max_events = (events / 4).clamp(FIRST_CHUNK_EVENTS, MAX_EVENTS.into()) as u32;
            self.chunks.send((label, self.encoder.take())).ok();
        }
    }

    /// Takes an event that is, but for its time, the one that last came with this ticket.
    #[inline]
    pub fn event_again(&mut self, event: &Event, ticket: &mut Ticket) {
        self.encoder.push_again(event, ticket);
        self.count(event);
    }

    #[inline]
    fn count(&mut self, event: &Event) {
        self.label.count += 1;
        if matches!(event.kind, EventKind::Output(_)) {
            self.label.flags |= HAS_OUTPUT;
        }
        if self.label.count >= self.max_events || self.encoder.bytes() >= self.max_bytes {
            self.flush();
        }
    }

    fn flush_definitions(&mut self) {
        if !self.definitions.is_empty() {
            self.batches += 1;
            let label = Label::new(Kind::Definitions, self.batches);
            self.chunks.send((label, std::mem::take(&mut self.definitions))).ok();
        }
    }

    /// Completes the analysis and the file, with a progress bar if that takes long.
    pub fn finish(mut self) -> Written {
        self.flush();
        let mut progress = Progress::new("analysing", Some(self.events()));
        drop(self.chunks);
        // The rest is done here, since a thread cannot take back the priority that it gave up.
        self.finishing.store(true, Ordering::Relaxed);
        let mut follower =
            self.follower.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        while follower.step() {
            progress.set(follower.state.position());
        }
        follower.finish();
        let mut store = self.store.lock();
        store.close();
        Written {
            catalog: follower.catalog,
            analysis: follower.state.analysis,
            error: store.error.take(),
        }
    }
}

impl Sink for Writer {
    fn define(&mut self, definition: Definition) {
        put_whole(&mut self.definitions, &definition);
        if self.definitions.len() as u64 >= CHUNK_BYTES {
            self.flush_definitions();
        }
    }

    #[inline]
    fn event(&mut self, event: &Event) {
        self.encoder.push(event);
        self.count(event);
    }
}

/// The second stage.
struct Storer {
    store: SharedStore,
    read_back: Option<Arc<File>>,
    backlog: Backlog<Work>,
    work: Sender<Work>,
    tickets: SyncSender<()>,
    /// How many events it has stored.
    stored: Arc<AtomicU64>,
}

impl Storer {
    fn run(mut self, chunks: Receiver<(Label, Vec<u8>)>) {
        // The whole trace depends on the definitions, so each batch is stored again a little later.
        let mut copy = None;
        for (label, raw) in chunks {
            match Chunk::pack(label, &raw) {
                Ok(chunk) => {
                    let entry = self.store.lock().append(&chunk);
                    self.stored.fetch_add(label.count.into(), Ordering::Relaxed);
                    self.store_again(copy.take());
                    copy = (label.kind == Kind::Definitions).then(|| chunk.clone());
                    self.pass_on(chunk, entry);
                }
                Err(error) => drop(self.store.lock().error.get_or_insert(error)),
            }
        }
        self.store_again(copy);
        self.send_backlog();
    }

    fn store_again(&self, copy: Option<Chunk>) {
        if let Some(copy) = copy {
            self.store.lock().append(&copy);
        }
    }

    fn pass_on(&mut self, chunk: Chunk, entry: Option<Entry>) {
        let is_due = match entry.zip(self.read_back.clone()) {
            Some((entry, file)) => self.backlog.add(Work::Stored(entry, file), entry.count()),
            None => {
                self.tickets.send(()).ok();
                self.backlog.add(Work::Held(chunk), 0);
                true
            }
        };
        if is_due {
            self.send_backlog();
        }
    }

    /// A send fails only if the follower has panicked, and then the events are still stored.
    fn send_backlog(&mut self) {
        for work in self.backlog.take() {
            self.work.send(work).ok();
        }
    }
}
