//! Downloads that wait in a queue, and the host's races with them.

use super::interest::Interest;
use super::report::{self, Trail};
use super::shadow::{overlap, shift};
use super::{Space, with};
use crate::device::Transfer;
use accscope_wire::records::check::{Observation, What};
use std::ops::Range;

const MOST_AWAITED: usize = 64;
const MOST_TOUCHES: usize = 32;
/// How much of a touch is compared with what the download brings.
const MOST_COMPARED: usize = 1 << 16;

#[derive(Default)]
pub struct Downloads {
    pub awaited: Vec<Awaited>,
    /// Those whose destination the host has touched and then freed.
    orphaned: Vec<Awaited>,
}

/// The host side of a download that has been queued.
pub struct Awaited {
    pub host: Range<usize>,
    pc: u64,
    touches: Vec<Touch>,
    _interest: Interest,
}

struct Touch {
    hosts: Range<usize>,
    writes: bool,
    trail: Trail,
    /// What was there when the memory was freed.
    left: Option<Vec<u8>>,
}

impl Awaited {
    pub fn is_full(&self) -> bool {
        self.touches.len() == MOST_TOUCHES
    }

    pub fn was_touched_at(&self, address: usize) -> bool {
        self.touches.iter().any(|touch| touch.hosts.contains(&address))
    }

    pub fn touch(&mut self, addresses: &Range<usize>, writes: bool, trail: Trail) {
        let start = addresses.start.max(self.host.start);
        let hosts = start..addresses.end.min(self.host.end).min(start + MOST_COMPARED);
        if !hosts.is_empty() && !self.is_full() {
            self.touches.push(Touch { hosts, writes, trail, left: None });
        }
    }
}

impl Downloads {
    /// The host is about to free these addresses, which are open.
    pub fn forget(&mut self, host: &Range<usize>) {
        for mut awaited in self.awaited.extract_if(.., |awaited| overlap(&awaited.host, host)) {
            if !awaited.touches.is_empty() && self.orphaned.len() < MOST_AWAITED {
                for touch in &mut awaited.touches {
                    touch.left = Space::Local.read(touch.hosts.clone());
                }
                self.orphaned.push(awaited);
            }
        }
    }

    fn take(&mut self, transfer: &Transfer) -> Option<Awaited> {
        let is_its = |it: &Awaited| it.host == transfer.hosts() && it.pc == transfer.pc;
        [&mut self.orphaned, &mut self.awaited]
            .into_iter()
            .find_map(|list| list.iter().position(is_its).map(|index| list.remove(index)))
    }
}

/// A download has been queued, and the host should leave its destination alone.
pub fn await_download(transfer: &Transfer) {
    with(|checker| {
        if checker.downloads.awaited.len() < MOST_AWAITED {
            checker.downloads.awaited.push(Awaited {
                host: transfer.hosts(),
                pc: transfer.pc,
                touches: Vec::new(),
                _interest: Interest::new(transfer.hosts()),
            });
        }
    });
}

/// That download's turn has come. Whatever the host did meanwhile matters if the values differ.
pub fn stop_awaiting(transfer: &Transfer, brings_news: bool) {
    with(|checker| {
        let touches = checker.downloads.take(transfer).filter(|_| brings_news)?.touches;
        checker.watch.open(&transfer.hosts());
        let differs = |Touch { hosts, left, .. }: &&Touch| {
            let offsets = hosts.start - transfer.host..hosts.end - transfer.host;
            let device = checker.space.read(shift(&offsets, transfer.address));
            let host = left.clone().or_else(|| Space::Local.read(hosts.clone()));
            device.zip(host).is_some_and(|(device, host)| device != host)
        };
        let touch = touches.iter().find(differs)?;
        let observation = Observation {
            offset: (touch.hosts.start - transfer.host) as i64,
            detail: touch.writes.into(),
            cause: transfer.pc,
            ..transfer.observation(What::HostRacedDownload)
        };
        report::finding(transfer.pc, &observation, &touch.trail);
        // That explains whatever else this data seems to show.
        checker
            .shadows
            .get_mut(&checker.key_at(transfer.address)?)
            .map(|shadow| shadow.is_news(What::HostReadStale))
    });
}
