//! The host's own code, between two directives.

use super::access::{Site, is_instrumented};
use super::{Checks, coverage};
use crate::base::arch::Call;
use crate::base::arch::operands::Operand;
use crate::observe::marks::{self, ANY, READ, STORED, WRITE};
use crate::observe::{CatchUp, blind_spots, host_marks, translator};
use accscope_engine::{Access, AccessKind, MappingId, Width, intersect};
use std::ops::Range;

impl Checks {
    /// The thread has run the program's code up to this call.
    pub(super) fn end_interval(&mut self, call: &Call) {
        let loss = translator::loss().filter(|_| !is_instrumented());
        let new_loss =
            loss.filter(|&(count, _)| count != std::mem::replace(&mut self.losses, count));
        let blind_spot = match translator::refusal() {
            _ if is_instrumented() => (!marks::exist()).then_some(blind_spots::NO_ADDRESS_SPACE),
            None if !call.is_translated() => {
                Some(new_loss.map_or(blind_spots::LEFT_HANDLER, |(_, why)| why))
            }
            refusal => refusal,
        };
        self.judge(|engine, _| engine.end_interval(blind_spot));
    }

    /// Whether the host may have written a mapping unseen.
    pub(super) fn doubts_host(&self, id: MappingId) -> bool {
        self.losses > 0 || !self.engine.knows_host(&self.engine.table()[id])
    }

    /// Brings all of the host's marks up to date, before it runs on.
    pub(super) fn mark_host(&mut self) {
        while let Some(hosts) = self.host_marks.first_outdated() {
            self.mark_hosts(&hosts);
        }
    }

    fn mark_hosts(&mut self, hosts: &Range<usize>) {
        self.take_host_stores(hosts);
        if !self.host_marks.mark(hosts, &self.engine, &self.targets) && marks::exist() {
            self.judge(|engine, _| engine.end_interval(Some(blind_spots::NO_ADDRESS_SPACE)));
        }
    }

    /// Tells the engine what the host has written at these addresses.
    pub(super) fn take_host_stores(&mut self, hosts: &Range<usize>) {
        while let Some((part, stores)) = self.host_marks.take_stores(hosts) {
            let store = |addresses| Access {
                addresses,
                kind: AccessKind::Write,
                width: Width::Exact,
                origin: None,
            };
            self.host_accessed(&stores.into_iter().map(store).collect::<Vec<_>>());
            for id in self.engine.table().on_host(&part) {
                let mapping = &self.engine.table()[id];
                if mapping.address.is_none() {
                    (!mapping.may_leave_host_stale())
                        .then(|| self.judge(|engine, _| engine.remove(id)));
                } else if let Some(offsets) =
                    mapping.clip_host(&part).filter(|_| !mapping.has_ended)
                {
                    self.catch_up(CatchUp {
                        mapping: id,
                        granules: mapping.granules(&offsets),
                        device: false,
                        host: true,
                    });
                }
            }
        }
    }

    pub(super) fn host_access(&mut self, operand: &Operand, site: Site) {
        let Operand { addresses, kind, width } = operand;
        let is_racing = marks::any(addresses, ANY);
        let mut is_first_write = false;
        for id in self.engine.table().on_host(addresses) {
            self.prepare_for_host(id, operand);
            let mapping = self.engine.table().get(id);
            is_first_write |= kind.writes()
                && mapping.is_some_and(|it| it.is_judged() && !self.host_marks.is_dirty(&it.host));
        }
        let is_suspect = kind.reads() && marks::any(addresses, READ);
        if is_suspect || is_racing || kind.writes() {
            let origin = match is_racing || is_suspect {
                true => (is_racing || is_first_write).then(|| site.origin()),
                false => is_first_write.then(|| self.bare_origins.of(site)),
            };
            let (addresses, kind, width) = (addresses.clone(), *kind, width.clone());
            self.host_accessed(&[Access { addresses, kind, width, origin }]);
        }
        for id in self.engine.table().on_host(addresses) {
            let hosts = self.engine.table()[id].host.clone();
            if is_suspect {
                self.note_suspect_read(id, &hosts);
            }
            if kind.writes() {
                self.host_marks.open(&intersect(&host_marks::chunks(addresses), &hosts));
            }
        }
        // An exact read that was no violation will be none until the states change.
        let settled = if kind.writes() {
            READ | WRITE | STORED
        } else {
            u8::from(*width == Width::Exact) * READ
        };
        marks::clear(addresses, settled | ANY);
        for download in
            self.engine.queued_downloads().iter().filter(|it| is_racing && !it.wants_touches())
        {
            marks::clear(&download.hosts, ANY);
        }
    }

    /// Makes the states and the marks true for the chunks of a mapping that the host is about to touch.
    fn prepare_for_host(&mut self, id: MappingId, operand: &Operand) {
        let Some(mapping) = self.engine.table().get(id) else { return };
        let chunks = intersect(&host_marks::chunks(&operand.addresses), &mapping.host);
        let granules = |hosts| mapping.granules(&mapping.clip_host(hosts).unwrap_or(0..0));
        let (around, touched) = (granules(&chunks), granules(&operand.addresses));
        let is_suspect = operand.kind.reads() && marks::any(&operand.addresses, READ);
        let is_behind = !around.is_empty() && mapping.behind.overlaps(&around);
        let is_bad = mapping.states.any_within(touched, mapping.bad_on_host());
        // Unwinding is slow, so it is left for where a return would explain a bad read.
        let frame = self.targets[id].frame;
        if frame
            .is_some_and(|it| !it.lives() || is_suspect && (is_bad || is_behind) && it.is_unwound())
        {
            return self.note_return(id);
        }
        if is_behind {
            if self.device.is_local()
                || self.situations.allows(("host", mapping.host.start, around.start))
            {
                self.catch_up(CatchUp { mapping: id, granules: around, device: true, host: false });
            } else if is_suspect {
                coverage::gap(Some(mapping), 0, blind_spots::NOT_COMPARED);
                self.targets[id].is_excused = true;
            }
        }
        if is_behind || is_suspect && (!is_bad || self.host_marks.is_dirty(&chunks)) {
            self.mark_hosts(&chunks);
        }
    }

    /// Stops the traps on a mapping that has been reported, or that has had too many for nothing.
    fn note_suspect_read(&mut self, id: MappingId, hosts: &Range<usize>) {
        let (mapping, target) = (&self.engine.table()[id], &mut self.targets[id]);
        let was_muted = target.is_muted();
        target.traps += 1;
        if mapping.has_host_violation() {
            target.mute();
        } else if target.is_muted() {
            coverage::gap(Some(mapping), 0, blind_spots::MANY_TRAPS);
        }
        if target.is_muted() && !was_muted {
            self.mark_hosts(hosts);
        }
    }

    /// The function whose variable it was has returned. The next directive reports that.
    fn note_return(&mut self, id: MappingId) {
        let hosts = self.engine.table()[id].host.clone();
        self.targets[id].has_returned = true;
        self.judge(|engine, _| engine.end(id));
        self.mark_hosts(&hosts);
    }

    pub(super) fn host_accessed(&mut self, accesses: &[Access]) {
        if !accesses.is_empty() {
            self.judge(|engine, contents| engine.host_accessed(accesses, contents));
        }
    }
}
