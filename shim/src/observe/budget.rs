//! Keeps the checks' cost in proportion to the run.
//!
//! In the grace period everything is checked every time, so short programs are checked in full. After
//! that, work that repeats is done ever more rarely, and stops at a share of the run.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::time::{Duration, Instant};

/// What is spent freely. A GPU's runs are short beside the cost of looking at its memory.
const GRACE: Duration = Duration::from_millis(600);
const GRACE_ON_GPU: Duration = Duration::from_millis(15);
/// The checks may take this many grace periods, and this part of the run's time.
const GRACE_PERIODS: u32 = 5;
const SHARE: f64 = 0.15;
const MAX_SITUATIONS: usize = 1 << 16;

/// The price of each piece of work. It is fixed, so that the machine's load changes no finding.
pub mod cost {
    use crate::base::arch::PAGE;
    use std::time::Duration;

    /// Opening a page that has faulted.
    pub const FAULT: Duration = Duration::from_micros(10);
    /// Setting a watchpoint, or asking /proc about a thread.
    pub const SETTING: Duration = Duration::from_micros(50);
    /// What the program pays later for each kilobyte that a fork has made copy-on-write.
    pub const FORKED_KILOBYTE: Duration = Duration::from_nanos(125);

    pub fn comparison(granules: usize, is_fine: bool, is_local: bool) -> Duration {
        let (each, once) = (if is_fine { 2 } else { 50 }, if is_local { 200 } else { 15_000 });
        Duration::from_nanos(granules as u64 * each + once)
    }

    /// Protecting some pages, and opening them again.
    pub fn protection(bytes: usize) -> Duration {
        Duration::from_nanos(3000 + 40 * (bytes / PAGE) as u64)
    }
}

pub struct Budget {
    began: Instant,
    spent: Duration,
    grace: Duration,
    /// By the hash of a situation.
    occasions: BTreeMap<u64, u32>,
}

/// The first four occasions, and then every power of four.
pub fn is_due(occasion: u32) -> bool {
    occasion <= 4 || (occasion.is_power_of_two() && occasion.trailing_zeros().is_multiple_of(2))
}

impl Budget {
    pub fn new(is_local: bool) -> Self {
        let grace = if is_local { GRACE } else { GRACE_ON_GPU };
        Self { began: Instant::now(), spent: Duration::ZERO, grace, occasions: BTreeMap::new() }
    }

    pub fn in_grace_period(&self) -> bool {
        self.spent < self.grace
    }

    pub fn has_some(&self) -> bool {
        let fixed = GRACE_PERIODS * self.grace;
        self.spent < fixed || self.spent < fixed + self.began.elapsed().mul_f64(SHARE)
    }

    pub fn charge(&mut self, cost: Duration) {
        self.spent += cost;
    }

    /// Counts an occasion of a situation, which includes its place, and says whether to check it.
    pub fn allows(&mut self, situation: impl Hash) -> bool {
        if self.occasions.len() == MAX_SITUATIONS {
            self.occasions.clear();
        }
        let mut hasher = std::hash::DefaultHasher::new();
        situation.hash(&mut hasher);
        let occasion = self.occasions.entry(hasher.finish()).or_default();
        *occasion = occasion.saturating_add(1);
        is_due(*occasion) && self.has_some()
    }
}
