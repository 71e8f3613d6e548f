//! Keeps the checks' cost in proportion to the run.
//!
//! While little has been spent, everything is checked every time, so short programs are checked in
//! full. After that, work that repeats is done ever more rarely, and stops at a share of the run.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The part of the run's time that checks may take.
const SHARE: f64 = 0.15;
const MOST_PLACES: usize = 1 << 16;

pub struct Budget {
    began: Instant,
    spent: Duration,
    /// What is spent freely.
    grace: Duration,
    occasions: BTreeMap<(u64, u64), u32>,
}

/// The first four occasions, and then every power of four.
pub fn is_due(occasion: u32) -> bool {
    occasion <= 4 || (occasion.is_power_of_two() && occasion.trailing_zeros().is_multiple_of(2))
}

impl Budget {
    pub fn new(grace: Duration) -> Self {
        Self { began: Instant::now(), spent: Duration::ZERO, grace, occasions: BTreeMap::new() }
    }

    pub fn is_rich(&self) -> bool {
        self.spent < self.grace
    }

    pub fn has_some(&self) -> bool {
        self.spent < 5 * self.grace + self.began.elapsed().mul_f64(SHARE)
    }

    pub fn charge(&mut self, cost: Duration) {
        self.spent += cost;
    }

    /// Counts an occasion of a situation at a place, and says whether to check it.
    pub fn allows(&mut self, pc: u64, situation: u64) -> bool {
        if self.occasions.len() == MOST_PLACES {
            self.occasions.clear();
        }
        let occasion = self.occasions.entry((pc, situation)).or_default();
        *occasion = occasion.saturating_add(1);
        is_due(*occasion) && self.has_some()
    }
}
