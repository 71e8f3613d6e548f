//! Uploads and downloads.

use super::awaited::stop_awaiting;
use super::report::{self, Trail};
use super::shadow::{Kind, Shadow, State, overlap, shift};
use super::{Checker, Key, Space, host, with};
use crate::device::Transfer;
use crate::modules;
use accscope_wire::records::check::{Observation, What};
use std::ops::Range;
use std::time::{Duration, Instant};

/// Smaller transfers are scalars and descriptors, which are not worth a word.
const LEAST_REDUNDANT: usize = 256;
const MOST_UNBOUND: usize = 1 << 16;

#[derive(Default)]
pub struct Transfers {
    /// Device addresses that were uploaded to before their mapping was known.
    unbound: Vec<(Range<usize>, Duration)>,
}

#[derive(Default)]
pub struct Uploads {
    pub offsets: Vec<Range<usize>>,
    pub took: Duration,
}

impl Transfers {
    pub fn take_unbound(&mut self, addresses: &Range<usize>) -> Uploads {
        let mut uploads = Uploads::default();
        for (written, took) in
            self.unbound.iter().filter(|(written, _)| overlap(written, addresses))
        {
            let bound =
                |address: usize| address.clamp(addresses.start, addresses.end) - addresses.start;
            uploads.offsets.push(bound(written.start)..bound(written.end));
            uploads.took += *took;
        }
        self.unbound
            .retain(|(written, _)| written.start < addresses.start || addresses.end < written.end);
        uploads
    }

    /// No thread is in a directive, so whatever is left was for no mapping.
    pub fn forget_unbound(&mut self) {
        self.unbound.clear();
    }
}

impl Transfer {
    pub(super) fn hosts(&self) -> Range<usize> {
        self.host..self.host + self.bytes
    }

    pub(super) fn addresses(&self) -> Range<usize> {
        self.address..self.address + self.bytes
    }

    pub(super) fn observation(&self, what: What) -> Observation {
        let (host, bytes) = (self.host as u64, self.bytes as u64);
        Observation {
            what: what as u8,
            device: self.device as u16,
            host,
            bytes,
            ..Observation::default()
        }
    }
}

/// Runs `copy` under the checks if they are on, and otherwise by itself.
fn checked(
    copy: impl FnOnce() -> bool,
    check: impl FnOnce(&mut Checker, &mut dyn FnMut() -> bool),
) -> bool {
    let (mut copy, mut copied) = (Some(copy), false);
    let mut once = || {
        copied |= copy.take().is_some_and(|copy| copy());
        copied
    };
    with(|checker| check(checker, &mut once));
    once()
}

pub fn upload(transfer: &Transfer, copy: impl FnOnce() -> bool) -> bool {
    checked(copy, |checker, copy| checker.transfer(transfer, true, copy))
}

/// Fails without copying where the destination is read-only.
pub fn download(transfer: &Transfer, copy: impl FnOnce() -> bool) -> bool {
    let is_constant = || modules::is_read_only(transfer.host);
    if with(|_| is_constant()) == Some(true) {
        report::finding(
            transfer.pc,
            &transfer.observation(What::ReadOnlyDestination),
            &Trail::default(),
        );
        return false;
    }
    stop_awaiting(transfer, true);
    checked(copy, |checker, copy| checker.transfer(transfer, false, copy))
}

/// A copy clause has found its data present. Whether the host had changed it decides if that matters.
pub fn skipping_upload(address: usize) {
    with(|checker| {
        let key = checker.key_at(address).filter(|_| checker.budget.is_rich())?;
        checker.look(key, None);
        Some(())
    });
}

/// The runtime has copied to these device addresses from others.
pub fn overwritten(addresses: Range<usize>) {
    with(|checker| {
        checker.exposed.open();
        let key = checker.key_at(addresses.start)?;
        let shadow = checker.shadows.get_mut(&key)?;
        let granules = shadow.granules(&shadow.clip(key, &addresses)?);
        shadow.refresh_device(granules.clone());
        shadow.change(granules, |_| State::Unknown);
        Some(())
    });
}

/// The host has changed the source of a queued upload before its turn came.
pub fn raced_upload(transfer: &Transfer) {
    with(|checker| {
        let shadow = checker.key_at(transfer.address).map(|key| &checker.shadows[&key]);
        let mut trail = Trail::default();
        trail[0] = shadow
            .filter(|shadow| shadow.host_wrote_last)
            .map_or(0, |shadow| shadow.causes.host_write + 1);
        let observation = Observation {
            detail: 1,
            cause: transfer.pc,
            ..transfer.observation(What::HostRacedUpload)
        };
        report::finding(transfer.pc, &observation, &trail);
    });
}

impl Checker {
    fn transfer(&mut self, transfer: &Transfer, upload: bool, copy: &mut dyn FnMut() -> bool) {
        // The runtime may be in a routine that has no hook, or on a thread of its own.
        self.exposed.open();
        self.watch.open(&transfer.hosts());
        let first = self.key_at(transfer.address).unwrap_or(transfer.address);
        let keys: Vec<Key> = self
            .shadows
            .range(first..transfer.address + transfer.bytes)
            .map(|(&key, _)| key)
            .collect();
        let parts: Vec<_> =
            keys.into_iter().filter_map(|key| self.prepare(key, transfer, upload)).collect();
        if upload {
            self.notice_borrowed_pointer(transfer);
        }
        let (began, is_mapped) = (Instant::now(), !parts.is_empty());
        if !copy() {
            return;
        }
        let took = began.elapsed();
        if upload && parts.is_empty() {
            if self.transfers.unbound.len() == MOST_UNBOUND {
                self.transfers.unbound.drain(..MOST_UNBOUND / 2);
            }
            self.transfers.unbound.push((transfer.addresses(), took));
        }
        for (key, offsets, unchanged) in parts {
            self.touch(key);
            let Some(shadow) = self.shadows.get_mut(&key) else { continue };
            self.budget.charge(shadow.cost(&shadow.granules(&offsets)));
            if unchanged {
                let what = if upload { What::RedundantUpload } else { What::RedundantDownload };
                shadow.report_redundant(
                    what,
                    &offsets,
                    upload && shadow.came_down_last,
                    took,
                    transfer.pc,
                );
            }
            shadow.synchronise(&offsets, upload, transfer.pc);
            if shadow.host.start + offsets.start
                != transfer.host + (key + offsets.start - transfer.address)
            {
                // A pointer that the runtime rewrites, or a copy from elsewhere: the sides differ on purpose.
                shadow.change(shadow.granules(&offsets), |_| State::Unknown);
            } else if !upload {
                shadow.report_copied_back(&offsets, transfer.pc);
            }
            self.meet_ghosts(key, &transfer.hosts(), upload);
        }
        if !upload && !is_mapped {
            self.lay_ghosts(&transfer.hosts());
        }
        if !upload {
            self.excuse_download(transfer);
            self.expose_downloaded(transfer);
        }
    }

    /// Queues can hold several mappings of the same memory. To the later ones, what is copied back
    /// from an earlier one is no write by the host.
    fn excuse_download(&mut self, download: &Transfer) {
        for key in &self.recent {
            let is_later = |shadow: &&mut Shadow| {
                shadow.device == download.device && shadow.count(&[State::NeverWritten]) > 0
            };
            if let Some(shadow) = self.shadows.get_mut(key).filter(is_later)
                && let Some(offsets) = shadow.clip(shadow.host.start, &download.hosts())
            {
                shadow.refresh_host(shadow.granules(&offsets));
            }
        }
    }

    /// Looks at what a transfer is about to replace. Returns its offsets, and whether both sides agree there.
    fn prepare(
        &mut self,
        key: Key,
        transfer: &Transfer,
        upload: bool,
    ) -> Option<(Key, Range<usize>, bool)> {
        let shadow = self.shadows.get(&key)?;
        let offsets = shadow.clip(key, &transfer.addresses())?;
        let (granules, host) = (shadow.granules(&offsets), shift(&offsets, shadow.host.start));
        let agree = |shadow: &Shadow| {
            shadow.states()[granules.clone()].iter().all(|&state| state == State::Equal)
        };
        // What a download replaces on the host is seldom of interest, unless it may be redundant.
        let both_sides =
            upload || agree(shadow) || (self.space == Space::Local && self.budget.is_rich());
        if both_sides {
            self.watch.open(&host);
            self.look(key, Some(granules.clone()));
        } else if !shadow.is_device_seen(self.kernels) {
            self.watch.open(&host);
            self.budget.charge(shadow.cost(&granules));
            let writer = shadow.latest_writer(self.last_kernel);
            self.shadows.get_mut(&key)?.look_at_device(granules.clone(), writer);
        }
        let shadow = self.shadows.get_mut(&key)?;
        if !upload {
            shadow.note_overwrite(&offsets, transfer.pc);
        }
        Some((key, offsets, agree(shadow) && !shadow.dead))
    }
}

impl Shadow {
    pub(super) fn report_redundant(
        &self,
        what: What,
        offsets: &Range<usize>,
        round_trip: bool,
        took: Duration,
        pc: u64,
    ) {
        if offsets.len() >= LEAST_REDUNDANT && self.kind != Kind::Descriptor {
            let (detail, other) = (round_trip.into(), took.as_nanos() as u64);
            report::state(
                pc,
                &Observation { detail, other, ..self.observation(what, offsets) },
                &[],
            );
        }
    }

    /// It is a bug only if the host goes on to use them, which is certain to be seen only where it is watched.
    fn report_copied_back(&self, offsets: &Range<usize>, pc: u64) {
        let runs = self.runs(&[State::CopiedBack]);
        let mut runs = runs.iter().map(|run| self.offsets(run)).filter(|run| overlap(run, offsets));
        if let Some(first) = runs.next().filter(|_| !self.dead && self.kind != Kind::Descriptor) {
            let other = (first.len() + runs.map(|run| run.len()).sum::<usize>()) as u64;
            let guessed = (!host::can_see_reads()).into();
            report::state(
                pc,
                &Observation {
                    other,
                    guessed,
                    ..self.observation(What::CopiedBackUnwritten, &first)
                },
                &[],
            );
        }
    }
}
