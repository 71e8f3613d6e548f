//! Where the pages of one managed allocation live, and what moved them.

use crate::catalog::SiteId;
use crate::event::{Advice, MigrationCause, Side};
use crate::model::Moment;
use rangemap::RangeMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub side: Side,
    pub moves: u32,
    /// The moves that a touch caused, rather than a prefetch or an eviction.
    pub touches: u32,
}

/// The pages that one line pulled one way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MigrationCount {
    pub pages: u64,
    pub first_event: u64,
}

/// One migration, apart from its pages.
#[derive(Clone, Copy, Debug)]
pub(super) struct Migration {
    pub to: Side,
    pub cause: MigrationCause,
    /// Whether the pages were seen to move, rather than only asked to.
    pub observed: bool,
    pub at: Moment,
    /// How many kernels the run has launched.
    pub kernels: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pages {
    /// By page number. A page that is missing has never moved.
    runs: RangeMap<u64, Page>,
    #[serde(alias = "pulls")]
    pub migrations: BTreeMap<(Side, MigrationCause, SiteId), MigrationCount>,
    /// How many pages have moved, counting each every time.
    pub moves: u64,
    /// The most `touches` of any page.
    #[serde(alias = "most_touches")]
    pub max_touches: u32,
    /// How many kernels the run had launched at the first move, and at the latest.
    pub kernels: Range<u64>,
    /// The advice in force for some part of the allocation.
    pub advice: Vec<(Advice, Moment)>,
}

impl Pages {
    /// The runs of equal pages that have moved, cut to a range of page numbers.
    pub fn runs(&self, within: Range<u64>) -> impl Iterator<Item = (Range<u64>, Page)> {
        let Range { start, end } = within;
        let runs = self.runs.overlapping(within);
        runs.map(move |(run, page)| (run.start.max(start)..run.end.min(end), *page))
    }

    /// Returns how many pages moved.
    pub(super) fn migrate(&mut self, range: Range<u64>, migration: Migration) -> u64 {
        let Migration { to, cause, observed, at, kernels } = migration;
        let unmoved = Page { side: Side::Host, moves: 0, touches: 0 };
        let gaps = self.runs.gaps(&range).map(|gap| (gap, unmoved));
        let before: smallvec::SmallVec<[_; 4]> = self.runs(range.clone()).chain(gaps).collect();
        let mut moved = 0;
        for (run, page) in before {
            if !observed && page.side == to {
                self.runs.insert(run, page);
                continue;
            }
            let touches = page.touches.saturating_add(u32::from(cause == MigrationCause::Touch));
            self.max_touches = self.max_touches.max(touches);
            moved += run.end - run.start;
            self.runs.insert(run, Page { side: to, moves: page.moves.saturating_add(1), touches });
        }
        if moved > 0 {
            self.kernels = if self.moves == 0 { kernels } else { self.kernels.start }..kernels;
            let first = MigrationCount { pages: 0, first_event: at.event };
            let pulled = self.migrations.entry((to, cause, at.site)).or_insert(first);
            pulled.pages = pulled.pages.saturating_add(moved);
            self.moves = self.moves.saturating_add(moved);
        }
        moved
    }

    pub(super) fn advise(&mut self, advice: Advice, set: bool, at: Moment) {
        let replaces = |old: Advice| {
            old == advice || matches!((old, advice), (Advice::Prefer(_), Advice::Prefer(_)))
        };
        self.advice.retain(|(old, _)| !replaces(*old));
        if set {
            self.advice.push((advice, at));
        }
    }
}
