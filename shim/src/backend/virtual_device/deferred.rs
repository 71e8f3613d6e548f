//! Transfers that wait in a queue.
//!
//! They touch the host when their turn comes, which is what makes a missing wait show. Two things
//! are exempt, because compilers rely on a driver that acts at once: the values that are passed to
//! a kernel, and memory that has gone in the meantime.

use crate::base::frames::Frame;
use crate::base::memory;
use crate::check;
use crate::check::{MAX_VALUE, QueuedDownload};
use crate::observe::device::local;
use accscope_engine::Transfer;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use xxhash_rust::xxh3::xxh3_64;

const MAX_REMEMBERED: usize = 256;

/// How many downloads have been queued.
static QUEUED: AtomicUsize = AtomicUsize::new(0);

/// The latest downloads that were carried out, each with its number, and how many there have been.
struct Deliveries {
    latest: VecDeque<(Transfer, usize)>,
    count: usize,
}

fn deliveries() -> MutexGuard<'static, Deliveries> {
    static DELIVERIES: Mutex<Deliveries> =
        Mutex::new(Deliveries { latest: VecDeque::new(), count: 0 });
    DELIVERIES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Upload {
    transfer: Transfer,
    /// The bytes, where they are passed by value.
    captured: Option<Vec<u8>>,
    /// Their hash, where the host must leave them alone.
    hash: Option<u64>,
    /// How many downloads had been carried out when it was queued, and how many had been queued.
    deliveries: usize,
    queued: usize,
}

impl Upload {
    pub fn new(transfer: Transfer, by_value: bool) -> Self {
        // SAFETY: the runtime vouches for the range.
        let bytes = unsafe { local::slice(&transfer.hosts()) };
        let watched = check::has_started() && !(by_value && bytes.len() <= MAX_VALUE);
        let (captured, hash) = (by_value.then(|| bytes.to_vec()), watched.then(|| xxh3_64(bytes)));
        Self {
            transfer,
            captured,
            hash,
            deliveries: deliveries().count,
            queued: QUEUED.load(Relaxed),
        }
    }

    /// Whether the queues themselves have written the source since; and if so, whether only by
    /// downloads that were queued earlier.
    fn delivery(&self) -> Option<bool> {
        let (deliveries, Transfer { host, bytes, .. }) = (deliveries(), self.transfer);
        let since = deliveries.latest.iter().rev().take(deliveries.count - self.deliveries);
        since
            .filter(|(other, _)| other.host < host + bytes && host < other.host + other.bytes)
            .map(|&(_, number)| number < self.queued)
            .reduce(|all, earlier| all && earlier)
    }

    pub fn run(self, exiting: bool) {
        let transfer = self.transfer;
        // SAFETY: the range is still mapped.
        let now = memory::is_mapped(transfer.host, transfer.bytes)
            .then(|| unsafe { local::slice(&transfer.hosts()) });
        let delivery = self.delivery();
        if delivery.is_none()
            && !exiting
            && self.hash.is_some_and(|hash| now.map(xxh3_64) != Some(hash))
        {
            check::raced_upload(&transfer);
        }
        // The checks know a mapping by its source, so that is used while it is unchanged.
        let captured = self
            .captured
            .as_deref()
            .filter(|&captured| now.is_none_or(|now| delivery != Some(true) && now != captured));
        if captured.or(now).is_some() {
            super::upload(transfer, captured);
        }
    }
}

pub struct Download {
    transfer: Transfer,
    /// Where the destination is on the stack.
    frame: Option<Frame>,
    /// What a scalar held when it was passed to the kernel.
    passed: Option<Vec<u8>>,
    watched: QueuedDownload,
    number: usize,
}

impl Download {
    pub fn new(transfer: Transfer, by_value: bool) -> Self {
        // SAFETY: the runtime vouches for the range.
        let passed = by_value.then(|| unsafe { local::slice(&transfer.hosts()) }.to_vec());
        Self {
            transfer,
            frame: Frame::holding(transfer.host),
            passed,
            watched: QueuedDownload::new(transfer, accscope_engine::Side::Device),
            number: QUEUED.fetch_add(1, Relaxed),
        }
    }

    pub fn run(self, exiting: bool) {
        let transfer = self.transfer;
        let mut result = vec![0; self.passed.as_ref().map_or(0, Vec::len)];
        memory::read(transfer.address, &mut result);
        let lives = self.frame.map_or_else(
            || memory::is_mapped(transfer.host, transfer.bytes),
            |frame| frame.lives(),
        );
        let unchanged = self.passed == Some(result);
        self.watched.dequeue(!unchanged);
        if unchanged || exiting || !lives {
            return;
        }
        super::download(transfer);
        let mut deliveries = deliveries();
        if deliveries.latest.len() == MAX_REMEMBERED {
            deliveries.latest.pop_front();
        }
        deliveries.latest.push_back((transfer, self.number));
        deliveries.count += 1;
    }
}
