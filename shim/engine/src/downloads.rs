//! Downloads that wait in a queue, and the host's races with them.

use crate::output::blind_spots;
use crate::{Access, Contents, Engine, Origin, Output, Pc, Side, Transfer, Violation};
use crate::{DeviceId, ViolationKind, intersect, overlap, shift};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

/// These bound the work that each host access causes.
const MAX_DOWNLOADS: usize = 2048;
const MAX_TOUCHES: usize = 32;
/// How much of a touch is compared with what the download brings.
const MAX_COMPARED: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Downloads {
    queued: Vec<QueuedDownload>,
    /// Those whose destination the host has touched and then freed.
    orphaned: Vec<QueuedDownload>,
}

/// All that one directive has queued for one destination.
#[derive(Clone)]
pub struct QueuedDownload {
    pub hosts: Range<usize>,
    pc: Pc,
    /// How many there have been, and how many of those have had their turn.
    count: u64,
    done: u64,
    touches: Vec<Touch>,
    /// Where it is known to change all of its destination: its device. The first touch then decides.
    news_from: Option<DeviceId>,
    is_decided: bool,
}

#[derive(Clone)]
struct Touch {
    hosts: Range<usize>,
    /// So many downloads had been queued.
    count: u64,
    wrote: bool,
    origin: Option<Arc<Origin>>,
    /// What was there when the memory was freed.
    left: Option<Vec<u8>>,
}

impl QueuedDownload {
    /// Whether another access could add to what is known.
    pub fn wants_touches(&self) -> bool {
        !self.is_decided
            && self.touches.len() < MAX_TOUCHES
            && self.touches.iter().all(|it| it.hosts.len() < MAX_COMPARED)
    }

    fn is(&self, download: &Transfer) -> bool {
        self.hosts == download.hosts() && self.pc == download.pc
    }

    fn violation(&self, device: DeviceId, touch: Touch) -> Output {
        let offset = |host: usize| (host - self.hosts.start) as isize;
        Output::Violation(Violation {
            kind: ViolationKind::HostRacedDownload { download: self.pc, wrote: touch.wrote },
            device,
            host: self.hosts.start,
            offsets: offset(touch.hosts.start)..offset(touch.hosts.end),
            is_lane: false,
            directive: self.pc,
            origin: touch.origin,
        })
    }

    fn touch(&mut self, access: &Access, output: &mut Vec<Output>) {
        let (hosts, wrote) = (intersect(&access.addresses, &self.hosts), access.kind.writes());
        let new =
            Touch { hosts, count: self.count, wrote, origin: access.origin.clone(), left: None };
        if let Some(device) = self.news_from {
            // A compiler copies a kernel's scalars back unasked, and their memory may have a new use.
            let is_reuse = !access.kind.reads() && self.hosts.len() <= size_of::<usize>();
            if !core::mem::replace(&mut self.is_decided, true) && !is_reuse {
                output.push(self.violation(device, new));
            }
            return;
        }
        let adjoins = |touch: &&mut Touch| {
            (touch.wrote, touch.count) == (wrote, new.count)
                && touch.hosts.start <= new.hosts.end
                && new.hosts.start <= touch.hosts.end
        };
        if let Some(Touch { hosts, .. }) = self.touches.iter_mut().find(adjoins) {
            *hosts = hosts.start.min(new.hosts.start)..hosts.end.max(new.hosts.end);
        } else if self.touches.len() < MAX_TOUCHES {
            self.touches.push(new);
        }
    }
}

impl Touch {
    fn compared(&self) -> Range<usize> {
        self.hosts.start..self.hosts.end.min(self.hosts.start + MAX_COMPARED)
    }
}

impl Downloads {
    /// Returns whether the access is to the destination of any.
    pub fn touch(&mut self, access: &Access, output: &mut Vec<Output>) -> bool {
        let touched = self.queued.iter_mut().filter(|it| overlap(&it.hosts, &access.addresses));
        touched.map(|download| download.touch(access, output)).count() > 0
    }

    fn add(&mut self, download: &Transfer, news_from: Option<DeviceId>) -> bool {
        let has_room = self.queued.len() < MAX_DOWNLOADS;
        if let Some(known) = self.queued.iter_mut().find(|it| it.is(download)) {
            (known.count, known.is_decided) = (known.count + 1, false);
            return true;
        }
        if has_room {
            let (hosts, pc, touches) = (download.hosts(), download.pc, Vec::new());
            let (count, done, is_decided) = (1, 0, false);
            self.queued.push(QueuedDownload {
                hosts,
                pc,
                count,
                done,
                touches,
                news_from,
                is_decided,
            });
        }
        has_room
    }

    /// The oldest such download has its turn. Returns them all as they were then.
    fn take(&mut self, transfer: &Transfer) -> Option<QueuedDownload> {
        [&mut self.orphaned, &mut self.queued].into_iter().find_map(|list| {
            let index = list.iter().position(|it| it.is(transfer))?;
            let all = &mut list[index];
            all.done += 1;
            Some(if all.done < all.count { all.clone() } else { list.remove(index) })
        })
    }
}

impl Engine {
    /// The downloads whose destinations the host should leave alone, from the oldest.
    pub fn queued_downloads(&self) -> &[QueuedDownload] {
        &self.downloads.queued
    }

    /// Returns false if there are too many to watch its destination.
    pub fn queue_download(&mut self, download: &Transfer) -> bool {
        self.downloads.add(download, None)
    }

    /// The same for one that changes all of its destination, and has really been made already.
    /// [`cancel_download`](Self::cancel_download) tells that it has been waited for.
    pub fn queue_news(&mut self, download: &Transfer) {
        // The caller has a lower limit of its own.
        self.downloads.add(download, Some(download.device));
    }

    /// The host is about to free these addresses.
    pub fn orphan_downloads(&mut self, hosts: &Range<usize>, contents: &dyn Contents) {
        let Downloads { queued, orphaned } = &mut self.downloads;
        for mut download in queued.extract_if(.., |it| overlap(&it.hosts, hosts)) {
            if !download.touches.is_empty() && orphaned.len() < MAX_DOWNLOADS {
                for touch in &mut download.touches {
                    touch.left = contents.read(Side::Host, touch.compared());
                }
                orphaned.push(download);
            }
        }
    }

    /// A queued download will not be made, and would have changed nothing.
    pub fn cancel_download(&mut self, download: &Transfer) {
        self.downloads.take(download);
    }

    /// Its turn has come. Whatever the host did meanwhile matters if the values differ.
    pub fn dequeue_download(&mut self, download: &Transfer, from: Side, contents: &dyn Contents) {
        let offsets = |hosts: Range<usize>| hosts.start - download.host..hosts.end - download.host;
        let differs = |touch: &Touch| {
            let source = shift(&offsets(touch.compared()), download.address);
            let host = touch.left.clone().or_else(|| contents.read(Side::Host, touch.compared()));
            host.zip(contents.read(from, source)).is_some_and(|(host, new)| host != new)
        };
        let Some(mut queued) = self.downloads.take(download) else { return };
        let has_missed_some = !queued.wants_touches();
        let source = self.table.at(download.address).map(|mapping| mapping.id);
        let touches = core::mem::take(&mut queued.touches).into_iter();
        let Some(touch) = touches.filter(|it| it.count >= queued.done).find(differs) else {
            let gap = |id| Output::gap(id, download.pc, blind_spots::MANY_TOUCHES);
            return self.output.extend(source.filter(|_| has_missed_some).map(gap));
        };
        self.output.push(queued.violation(download.device, touch));
        // That explains whatever else this data seems to show.
        if let Some(mapping) = source.and_then(|id| self.table.get_mut(id)) {
            mapping.reported.push(ViolationKind::HostReadStale { kernel: 0 });
        }
    }
}
