//! The transfers of a task in flight. They have been made, but a GPU might not have got to them.

use crate::base::frames::Frame;
use crate::check::{self, MAX_VALUE, QueuedDownload, coverage};
use crate::observe::device::local;
use accscope_engine::{BlindSpot, Direction, Side, Transfer, contains, overlap};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

/// Of all tasks together.
const MAX_TRANSFERS: usize = 64;

pub const TOO_MANY: BlindSpot = BlindSpot {
    reason: "races with more than 64 tasks or transfers in flight were not looked for",
    fix: "wait for them in smaller groups",
};

#[derive(Default)]
pub struct Transfers {
    /// The host's data that the running task may upload.
    pub sources: Vec<Range<usize>>,
    uploads: Vec<Upload>,
    downloads: Vec<Download>,
}

pub enum Prepared {
    Upload(Upload),
    /// With the bytes that it replaces.
    Download(Transfer, Vec<u8>),
}

pub struct Upload {
    transfer: Transfer,
    hash: u64,
    /// Where the source is on the stack.
    frame: Option<Frame>,
}

struct Download {
    hosts: Range<usize>,
    watched: QueuedDownload,
    /// An access by the host matters where the two orders give different values. The checks take
    /// these bytes for those of the other order.
    _replaced: Vec<u8>,
}

impl Upload {
    fn judge(&self) {
        let lives = self.frame.is_none_or(|frame| frame.lives());
        let now = lives.then(|| local::read(self.transfer.hosts())).flatten();
        if now.is_some_and(|now| xxh3_64(&now) != self.hash) {
            check::raced_upload(&self.transfer);
        }
    }
}

impl Transfers {
    pub fn len(&self) -> usize {
        self.uploads.len() + self.downloads.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A download is about to change the host's data. If it is a successor's, it takes over the watch.
    pub fn before_download(&mut self, download: &Transfer, is_successor: bool) {
        let hosts = download.hosts();
        self.uploads
            .extract_if(.., |it| overlap(&it.transfer.hosts(), &hosts))
            .for_each(|it| it.judge());
        let replaced =
            self.downloads.extract_if(.., |it| is_successor && contains(&hosts, &it.hosts));
        replaced.for_each(|it| it.watched.dequeue(true));
    }

    /// Looks at a transfer that is about to be made, while `count` others are in flight.
    pub fn prepare(
        &self,
        transfer: &Transfer,
        direction: Direction,
        count: usize,
    ) -> Option<Prepared> {
        let hosts = transfer.hosts();
        // Compilers map values of their own, and reuse their places.
        let is_data = hosts.len() > MAX_VALUE && self.sources.iter().any(|it| contains(it, &hosts));
        (direction == Direction::Download || is_data).then_some(())?;
        if count >= MAX_TRANSFERS {
            coverage::gap(None, transfer.pc, TOO_MANY);
            return None;
        }
        let (transfer, bytes) = (*transfer, local::read(hosts)?);
        Some(match direction {
            Direction::Download => Prepared::Download(transfer, bytes),
            Direction::Upload => {
                let (hash, frame) = (xxh3_64(&bytes), Frame::holding(transfer.host));
                Prepared::Upload(Upload { transfer, hash, frame })
            }
        })
    }

    pub fn add(&mut self, made: Prepared) {
        match made {
            Prepared::Upload(upload) => self.uploads.push(upload),
            Prepared::Download(transfer, replaced) => {
                let undoing = Transfer { address: replaced.as_ptr() as usize, ..transfer };
                let watched = QueuedDownload::new(undoing, Side::Host);
                self.downloads.push(Download {
                    hosts: transfer.hosts(),
                    watched,
                    _replaced: replaced,
                });
            }
        }
    }

    /// What the host has done to them is a race only if nothing has waited for them until now.
    pub fn end(self, is_judged: bool) {
        self.uploads.iter().filter(|_| is_judged).for_each(Upload::judge);
        self.downloads.into_iter().for_each(|it| it.watched.dequeue(is_judged));
    }
}
