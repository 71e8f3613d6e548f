//! The marks on the host side of mappings.
//!
//! A read traps where the data is bad, or may be since a kernel could reach it. A store traps once in
//! each chunk, which is *dirty* from then on and only logs them. So nothing costs anything until it is touched.

use super::marks::{self, ANY, READ, STORED, WRITE};
use super::targets::Targets;
use accscope_engine::{Engine, intersect, overlap, shift};
use rangemap::RangeSet;
use std::ops::Range;

/// A trap takes as long as comparing about so many bytes.
const CHUNK: usize = 16 << 10;

#[derive(Default)]
pub struct HostMarks {
    /// Where the marks no longer follow the states.
    outdated: RangeSet<usize>,
    dirty: RangeSet<usize>,
}

/// The chunks that some addresses touch.
pub fn chunks(addresses: &Range<usize>) -> Range<usize> {
    addresses.start / CHUNK * CHUNK..marks::words(addresses).end.next_multiple_of(CHUNK)
}

impl HostMarks {
    pub fn invalidate(&mut self, hosts: &Range<usize>) {
        self.outdated.extend(Some(marks::words(hosts)).filter(|it| !it.is_empty()));
    }

    pub fn first_outdated(&self) -> Option<Range<usize>> {
        self.outdated.first().cloned()
    }

    pub fn is_dirty(&self, hosts: &Range<usize>) -> bool {
        !hosts.is_empty() && self.dirty.overlaps(hosts)
    }

    /// Lets the host write these addresses without a trap.
    pub fn open(&mut self, hosts: &Range<usize>) {
        let words = marks::words(hosts);
        for part in self.dirty.gaps(&words).collect::<Vec<_>>() {
            if marks::set(&part, STORED) {
                marks::clear(&part, WRITE);
                self.dirty.insert(part);
            }
        }
    }

    /// Takes a dirty part of these addresses, with the runs in it that the host has stored to.
    pub fn take_stores(
        &mut self,
        hosts: &Range<usize>,
    ) -> Option<(Range<usize>, Vec<Range<usize>>)> {
        let words = Some(marks::words(hosts)).filter(|it| !it.is_empty())?;
        let part = intersect(self.dirty.overlapping(&words).next()?, &words);
        self.dirty.remove(part.clone());
        self.outdated.insert(part.clone());
        // From here on, another thread's store traps, and so waits.
        marks::set(&part, WRITE);
        Some((part.clone(), marks::cleared(&part, STORED)))
    }

    /// Sets the marks of addresses that are not dirty. Returns false if the system has no memory for them.
    pub fn mark(&mut self, hosts: &Range<usize>, engine: &Engine, targets: &Targets) -> bool {
        let words = marks::words(hosts);
        if words.is_empty() {
            return true;
        }
        self.outdated.remove(words.clone());
        let parts = engine.table().on_host(&words).into_iter().filter_map(|id| {
            let mapping = Some(&engine.table()[id]).filter(|it| !it.has_ended)?;
            Some((mapping, mapping.clip_host(&words)?))
        });
        let watched: RangeSet<usize> = parts
            .clone()
            .map(|(it, offsets)| marks::words(&shift(&offsets, it.host.start)))
            .collect();
        let mut suspect = RangeSet::new();
        for (mapping, offsets) in parts {
            let (granules, target) = (mapping.granules(&offsets), &targets[mapping.id]);
            let hosts = |run| intersect(&shift(&mapping.offsets(&run), mapping.host.start), &words);
            if mapping.host_reads_matter() && !target.is_muted() {
                let behind = mapping.behind.overlapping(&granules).filter(|_| !target.is_excused);
                let bad = mapping.states.runs_within(granules.clone(), mapping.bad_on_host());
                let runs = behind.cloned().chain(bad).map(|run| marks::words(&hosts(run)));
                suspect.extend(runs.filter(|it| !it.is_empty()));
            }
        }
        // Each mark is written once, since a large array's take milliseconds. Another thread may be
        // about to store, so that one is never missing where it belongs.
        let mut is_set = true;
        let mut set = |part: &_, new| is_set &= marks::replace(part, READ | ANY | STORED, new);
        watched.iter().flat_map(|part| suspect.gaps(part)).for_each(|part| set(&part, WRITE));
        suspect.iter().for_each(|part| set(part, WRITE | READ));
        watched.gaps(&words).for_each(|gap| marks::clear(&gap, READ | ANY | STORED | WRITE));
        let downloads = engine.queued_downloads().iter().filter(|it| overlap(&it.hosts, &words));
        for download in downloads.filter(|it| it.wants_touches()) {
            is_set &= marks::set(&intersect(&download.hosts, &words), ANY);
        }
        is_set
    }
}
