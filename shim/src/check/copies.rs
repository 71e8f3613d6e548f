//! Uploads, downloads, and other writes to the device.

use super::{Checks, concerning, coverage, report, with};
use crate::observe::blind_spots;
use crate::observe::device::local;
use crate::observe::interest::Interest;
use accscope_engine::{Access, AccessKind, Direction, Side, State, Transfer, Width};
use accscope_wire::records::check::{Observation, ObservationKind};
use std::ops::Range;
use std::time::{Duration, Instant};

pub struct EarlyWrite {
    pub addresses: Range<usize>,
    pub took: Duration,
}

/// Has `make` carry out a copy and wait for it, under the checks if they are on. Returns its success.
/// A copy that would crash the program is not made.
pub fn copy(transfer: &Transfer, direction: Direction, make: impl FnOnce() -> bool) -> bool {
    copy_on_stream(transfer, direction, None, make)
}

/// The same, where the program will not have waited for the copy until it has [`waited`](super::waited)
/// for a GPU's stream.
pub fn copy_on_stream(
    transfer: &Transfer,
    direction: Direction,
    stream: Option<u64>,
    make: impl FnOnce() -> bool,
) -> bool {
    let (mut make, mut is_made) = (Some(make), false);
    let mut once = || {
        is_made |= make.take().is_some_and(|make| make());
        is_made
    };
    with(|checks| checks.copy(*transfer, direction, stream, &mut once)) != Some(false) && once()
}

/// A copy clause has found its data present. Whether the host had changed it decides if that matters.
pub fn skipping_upload(address: usize) {
    with(|checks| {
        let (id, hosts) = checks.engine.table().at(address).map(|it| (it.id, it.host.clone()))?;
        checks.take_host_stores(&hosts);
        if checks.situations.has_allowance() {
            checks.catch_up_with_both(id, None, false);
        }
        Some(())
    });
}

/// Something other than a kernel or an upload has written these device addresses.
pub fn device_overwritten(addresses: Range<usize>) {
    with(|checks| {
        checks.exposed.open();
        checks.note_early_write(addresses.clone(), Duration::ZERO);
        checks.update_snapshots(&addresses, Side::Device);
        checks.judge(|engine, _| engine.device_overwritten(&addresses));
    });
}

/// The mapping at a device address is being written, at places or at a time that the checks do not learn.
pub fn written_in_pieces(address: usize) {
    with(|checks| {
        checks.note_early_write(address..usize::MAX, Duration::ZERO);
        let mapping = checks.engine.table().at(address)?;
        let addresses = mapping.address.map(|start| start..start + mapping.host.len())?;
        checks.judge(|engine, _| engine.device_overwritten(&addresses));
        Some(())
    });
}

/// The device may write these host addresses at a time that the checks do not learn.
pub fn host_overwritten(addresses: Range<usize>) {
    concerning(addresses.clone(), |checks| {
        checks.take_host_stores(&addresses);
        let (kind, width) = (AccessKind::MaybeWrite, Width::Wide);
        checks.host_accessed(&[Access { addresses, kind, width, origin: None }]);
    });
}

/// The host has changed the source of a queued upload before its turn came.
pub fn raced_upload(upload: &Transfer) {
    with(|checks| {
        let causes = checks.engine.table().at(upload.address).map(|mapping| mapping.causes);
        let write = causes.filter(|it| it.host_wrote_last).map_or(0, |it| it.host_write + 1);
        let observation = report::of_transfer(ObservationKind::HostRacedUpload, upload);
        report::finding(
            upload.pc,
            &Observation { detail: 1, cause: upload.pc, ..observation },
            &[write],
        );
    });
}

/// While a download waits in a queue, the host should leave its destination alone.
pub struct QueuedDownload {
    download: Transfer,
    /// Whose memory holds the values that it brings.
    source: Side,
    _interest: Option<Interest>,
}

impl QueuedDownload {
    pub fn new(download: Transfer, source: Side) -> Self {
        let queue = |checks: &mut Checks| {
            if !checks.engine.queue_download(&download) {
                coverage::gap(None, download.pc, blind_spots::MANY_TRANSFERS);
            }
            checks.host_marks.invalidate(&download.hosts());
            Interest::new(download.hosts())
        };
        Self { download, source, _interest: with(queue) }
    }

    /// Its turn has come, whether or not it is then made.
    pub fn dequeue(self, brings_news: bool) {
        with(|checks| {
            checks.host_marks.invalidate(&self.download.hosts());
            if !brings_news {
                return checks.engine.cancel_download(&self.download);
            }
            checks.judge(|engine, contents| {
                engine.dequeue_download(&self.download, self.source, contents)
            });
        });
    }
}

impl Checks {
    /// Returns false if a rule forbids it.
    fn copy(
        &mut self,
        transfer: Transfer,
        direction: Direction,
        stream: Option<u64>,
        make: &mut dyn FnMut() -> bool,
    ) -> bool {
        // The runtime may be in a routine that has no hook, or on a thread of its own.
        self.exposed.open();
        // A runtime may number the devices in another way than their driver does.
        let device =
            self.engine.table().at(transfer.address).map_or(transfer.device, |it| it.device);
        let given = Transfer { device, ..transfer };
        let transfer = &self.unstaged(given, direction);
        self.compare_before(transfer, direction);
        self.note_queued_copy(&given, direction, stream);
        let mut is_allowed = true;
        self.ask_rules(|rule, context| {
            is_allowed &= rule.before_copy(transfer, direction, context)
        });
        if is_allowed && direction == Direction::Download {
            self.engine.note_undone_writes(transfer, &self.snapshots);
            self.judge(|engine, _| engine.begin_download(transfer));
        }
        let began = Instant::now();
        if !is_allowed || !make() {
            return is_allowed;
        }
        let took = began.elapsed();
        self.ask_rules(|rule, context| rule.after_copy(transfer, direction, took, context));
        let destination = if direction == Direction::Upload { Side::Device } else { Side::Host };
        if !self.snapshot_from_source(transfer, direction) {
            self.update_snapshots(&transfer.addresses(), destination);
        }
        self.judge(|engine, contents| engine.copied(transfer, direction, contents));
        for (id, offsets) in self.engine.parts(&transfer.addresses()) {
            let (mapping, target) = (&self.engine.table()[id], &mut self.targets[id]);
            target.is_muted().then(|| self.host_marks.invalidate(&mapping.host));
            target.traps = 0;
            if direction == Direction::Upload {
                self.find_pointers(id, offsets);
            }
        }
        if !self.device.is_local() {
            self.follow_staging(transfer, direction);
        }
        match direction {
            Direction::Upload => self.note_early_write(transfer.addresses(), took),
            Direction::Download => {
                self.excuse_download(transfer);
                self.catch_up_with_others(transfer, true);
                self.expose_downloaded(transfer);
            }
        }
        if self.engine.is_idle() {
            self.mark_host();
        }
        true
    }

    /// Brings the states up to date where a copy is about to replace one side.
    fn compare_before(&mut self, transfer: &Transfer, direction: Direction) {
        self.take_host_stores(&transfer.hosts());
        for (id, offsets) in self.engine.parts(&transfer.addresses()) {
            let mapping = &self.engine.table()[id];
            let granules = mapping.granules(&offsets);
            // A look at a GPU is dear, and nothing there can be newer than these.
            if direction == Direction::Upload
                && !self.device.is_local()
                && !self.doubts_host(id)
                && mapping.states.all_within(granules.clone(), State::HostNewer)
            {
                continue;
            }
            // A library may have written the host side unseen, and that is no result to be reverted.
            self.catch_up_with_both(id, Some(granules), direction == Direction::Upload);
        }
        self.catch_up_with_others(transfer, false);
    }

    /// The other mappings of a copy's host addresses.
    fn catch_up_with_others(&mut self, transfer: &Transfer, compares_host: bool) {
        for id in self.engine.table().on_host(&transfer.hosts()) {
            let other = self.engine.table().get(id).filter(|it| !transfer.is_within(it));
            if let Some(granules) =
                other.and_then(|it| Some(it.granules(&it.clip_host(&transfer.hosts())?)))
            {
                self.catch_up_with_both(id, Some(granules), compares_host);
            }
        }
    }

    /// With a GPU, the source of a copy may tell more cheaply what its destination now holds.
    fn snapshot_from_source(&mut self, copy: &Transfer, direction: Direction) -> bool {
        let mapping = self.engine.table().at(copy.address).filter(|_| !self.device.is_local());
        mapping.is_some_and(|mapping| match direction {
            Direction::Upload => {
                // SAFETY: the driver has just read it.
                let source = unsafe { local::slice(&copy.hosts()) };
                self.snapshots.store_on_device(mapping, copy.address, source)
            }
            Direction::Download => {
                let offsets = mapping.clip_device(&copy.addresses());
                let offsets =
                    offsets.filter(|it| copy.is_within(mapping) && it.len() == copy.bytes);
                offsets.is_some_and(|it| {
                    self.snapshots.copy_to_host(mapping, &it, &mut self.situations)
                })
            }
        })
    }

    /// Takes new digests of one side of whatever is mapped at some device addresses.
    fn update_snapshots(&mut self, addresses: &Range<usize>, side: Side) {
        for (id, offsets) in self.engine.parts(addresses) {
            let mapping = &self.engine.table()[id];
            self.snapshots.update(mapping, side, mapping.granules(&offsets), &mut self.situations);
        }
    }

    pub(super) fn note_early_write(&mut self, addresses: Range<usize>, took: Duration) {
        // With several threads at work, a new mapping is taken to have been written anyway.
        if !self.engine.is_idle() && !self.engine.is_contended() {
            self.early_writes.push(EarlyWrite { addresses, took });
        }
    }

    /// Queues can hold several mappings of the same memory. To the later ones, what is copied back
    /// from an earlier one is no write by the host.
    fn excuse_download(&mut self, download: &Transfer) {
        for id in self.engine.table().on_host(&download.hosts()) {
            let mapping = &self.engine.table()[id];
            if mapping.device == download.device
                && mapping.states.any(&[State::NeverWritten])
                && let Some(offsets) = mapping.clip_host(&download.hosts())
            {
                self.snapshots.update(
                    mapping,
                    Side::Host,
                    mapping.granules(&offsets),
                    &mut self.situations,
                );
            }
        }
    }
}
