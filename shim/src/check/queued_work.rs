//! A GPU's queued work that the program has yet to wait for.
//!
//! The checks have each copy made at once. A host that uses the memory before its wait then gets the
//! right result only by luck, so that is looked for all the same. Nor is what the host writes before
//! its wait known to be newer than what a queued kernel has written.

use super::{Checks, MAX_VALUE, coverage, with};
use crate::observe::blind_spots;
use crate::observe::device::local;
use crate::observe::interest::Interest;
use accscope_engine::{Access, Direction, MappingId, State, Transfer, overlap};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use xxhash_rust::xxh3::xxh3_64;

const MAX_TRANSFERS: usize = 256;
const MAX_KERNELS: usize = 64;
/// How many runs of new values are watched in one download.
const MAX_RUNS: usize = 4;
/// How many runs of one kernel's stores are kept.
const MAX_STORES: usize = 16;

/// So that most waits need not take the checks' lock.
static HAS_ANY: AtomicBool = AtomicBool::new(false);

pub struct QueuedWork {
    stream: u64,
    watched: Watched,
}

enum Watched {
    Source {
        transfer: Transfer,
        mapping: MappingId,
        hash: u64,
    },
    Destination {
        transfer: Transfer,
        _interest: Interest,
    },
    /// The host addresses that a kernel's stores stand for.
    Stores(Vec<Range<usize>>),
}

/// The program has waited for a stream, or with `None` for work that may follow any.
pub fn waited(stream: Option<u64>) {
    let is_over = |it: &QueuedWork| stream.is_none_or(|stream| it.stream == stream);
    let raced = HAS_ANY.load(Relaxed).then(|| with(|checks| checks.land(is_over))).flatten();
    raced.iter().flatten().for_each(super::raced_upload);
}

/// # Safety
/// The host's side of the transfer is readable.
unsafe fn hash(transfer: &Transfer) -> u64 {
    // SAFETY: the caller's promise.
    xxh3_64(unsafe { local::slice(&transfer.hosts()) })
}

impl Checks {
    /// A copy is about to be made, and the states are up to date.
    pub(super) fn note_queued_copy(
        &mut self,
        transfer: &Transfer,
        direction: Direction,
        stream: Option<u64>,
    ) -> Option<()> {
        if direction == Direction::Download {
            // It is no write by the host.
            let is_source = |it: &QueuedWork| matches!(&it.watched, Watched::Source { transfer: upload, .. } if overlap(&upload.hosts(), &transfer.hosts()));
            self.queued_work.retain(|it| !is_source(it));
        }
        let stream = stream?;
        let mapping = self.engine.table().at(transfer.address).filter(|it| it.is_judged())?;
        let offsets = mapping.clip_device(&transfer.addresses())?;
        (transfer.is_within(mapping) && offsets.len() == transfer.bytes).then_some(())?;
        if self.queued_work.len() - self.queued_kernels() >= MAX_TRANSFERS {
            coverage::gap(Some(mapping), transfer.pc, blind_spots::MANY_TRANSFERS);
            return None;
        }
        if direction == Direction::Upload {
            // A driver takes a kernel's scalars at once, and compilers rely on that.
            (transfer.bytes > MAX_VALUE && self.situations.allows(("in flight", transfer.pc)))
                .then_some(())?;
            // SAFETY: the driver is about to read it.
            let hash = unsafe { hash(transfer) };
            let watched = Watched::Source { transfer: *transfer, mapping: mapping.id, hash };
            self.queued_work.push(QueuedWork { stream, watched });
        } else {
            let news =
                mapping.states.runs_within(mapping.granules(&offsets), &[State::DeviceNewer]);
            let part = |run| {
                let run = accscope_engine::intersect(&mapping.offsets(&run), &offsets);
                let skipped = run.start - offsets.start;
                let (host, address) = (transfer.host + skipped, transfer.address + skipped);
                Transfer { host, address, bytes: run.len(), ..*transfer }
            };
            for transfer in news.take(MAX_RUNS).map(part).collect::<Vec<_>>() {
                self.engine.queue_news(&transfer);
                self.host_marks.invalidate(&transfer.hosts());
                let watched =
                    Watched::Destination { transfer, _interest: Interest::new(transfer.hosts()) };
                self.queued_work.push(QueuedWork { stream, watched });
            }
        }
        HAS_ANY.store(!self.queued_work.is_empty(), Relaxed);
        Some(())
    }

    fn queued_kernels(&self) -> usize {
        self.queued_work.iter().filter(|it| matches!(it.watched, Watched::Stores(_))).count()
    }

    pub(super) fn note_queued_stores(&mut self, stream: u64, footprint: &[Access]) {
        let stores = footprint.iter().filter(|it| it.kind.writes()).take(MAX_STORES);
        let stores: Vec<_> = stores.map(|it| it.addresses.clone()).collect();
        if !stores.is_empty() && self.queued_kernels() < MAX_KERNELS {
            self.queued_work.push(QueuedWork { stream, watched: Watched::Stores(stores) });
            HAS_ANY.store(true, Relaxed);
        }
    }

    /// Finds where the host has written what a queued kernel did too.
    pub(super) fn overtake_queued_stores(&mut self) {
        let queued = std::mem::take(&mut self.queued_work);
        for work in &queued {
            let Watched::Stores(stores) = &work.watched else { continue };
            for hosts in stores {
                self.take_host_stores(hosts);
                self.engine.overtake(hosts);
            }
        }
        self.queued_work = queued;
    }

    /// Returns the uploads whose source the host has changed meanwhile.
    fn land(&mut self, is_over: impl Fn(&QueuedWork) -> bool) -> Vec<Transfer> {
        self.overtake_queued_stores();
        let mut raced = Vec::new();
        for work in self.queued_work.extract_if(.., |it| is_over(it)) {
            match work.watched {
                Watched::Source { transfer, mapping, hash: sent } => {
                    let lives = self.engine.table().get(mapping).is_some_and(|it| !it.has_ended);
                    // SAFETY: the host side is readable until it has ended.
                    raced.extend((lives && unsafe { hash(&transfer) } != sent).then_some(transfer));
                }
                Watched::Destination { transfer, .. } => {
                    self.engine.cancel_download(&transfer);
                    self.host_marks.invalidate(&transfer.hosts());
                }
                Watched::Stores(_) => {}
            }
        }
        HAS_ANY.store(!self.queued_work.is_empty(), Relaxed);
        if self.engine.is_idle() {
            self.mark_host();
        }
        raced
    }
}
