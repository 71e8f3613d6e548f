//! The host memory that the checks care about.
//!
//! A thread that frees or writes out anything else must not wait for the checks. It may hold the
//! dynamic linker's lock, or be one of the driver's, and the checks may be waiting for either.

use crate::base::guarded::Guarded;
use rangemap::{RangeMap, RangeSet};
use std::ops::Range;

struct Interests {
    /// How many [`Interest`]s cover each address.
    counts: RangeMap<usize, u32>,
    /// Memory that the program protects or locks for itself.
    excluded: RangeSet<usize>,
}

static INTERESTS: Guarded<Interests> =
    Guarded::new(Interests { counts: RangeMap::new(), excluded: RangeSet::new() });

pub fn survive_forks() {
    INTERESTS.survive_forks();
}

pub fn concerns(addresses: &Range<usize>) -> bool {
    !addresses.is_empty() && INTERESTS.with(|all| all.counts.overlaps(addresses)) != Some(false)
}

pub fn exclude(addresses: &Range<usize>) {
    if !addresses.is_empty() {
        INTERESTS.with(|all| all.excluded.insert(addresses.clone()));
    }
}

pub fn is_excluded(addresses: &Range<usize>) -> bool {
    INTERESTS.with(|all| all.excluded.overlaps(addresses)) != Some(false)
}

/// While it lives, the checks hears of what the program does with these addresses.
pub struct Interest(Range<usize>);

impl Interest {
    pub fn addresses(&self) -> &Range<usize> {
        &self.0
    }

    pub fn new(addresses: Range<usize>) -> Self {
        adjust(&addresses, 1);
        Self(addresses)
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        adjust(&self.0, -1);
    }
}

fn adjust(addresses: &Range<usize>, change: i32) {
    let adjust = |Interests { counts, .. }: &mut Interests| {
        let clipped = |(piece, &count): (&Range<usize>, &u32)| {
            (piece.start.max(addresses.start)..piece.end.min(addresses.end), count)
        };
        let gaps = counts.gaps(addresses).map(|gap| (gap, 0));
        let pieces: Vec<_> = counts.overlapping(addresses).map(clipped).chain(gaps).collect();
        for (piece, count) in pieces {
            match count.saturating_add_signed(change) {
                0 => counts.remove(piece),
                count => counts.insert(piece, count),
            }
        }
    };
    if !addresses.is_empty() {
        INTERESTS.with(adjust);
    }
}
