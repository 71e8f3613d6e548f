//! Chooses which of the checks that repeat are made, by counting, so that the machine's load changes nothing.
//!
//! A new situation is always checked. One that recurs is checked every time until the run has used up
//! its allowance, which covers a short program. Then it is checked ever more rarely. Under `--watch-all`
//! the allowance has no end.

use crate::base::session;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};

/// In bytes that are compared or watched. It comes to about half a second.
const ALLOWANCE: usize = 192 << 20;
/// A GPU's runs are short beside the cost of looking at its memory.
const ALLOWANCE_ON_GPU: usize = 8 << 20;
const MAX_SITUATIONS: usize = 1 << 16;

/// What other work counts for, in the same bytes.
pub mod cost {
    pub const LOOK: usize = 256;
    pub const TRAP: usize = 1 << 10;
    pub const LOOK_AT_GPU: usize = 8 << 10;
    pub const PATCHED_LAUNCH: usize = 8 * LOOK_AT_GPU;
    pub const MAPPING: usize = 4 << 10;
}

pub struct Situations {
    allowance: usize,
    /// By the hash of a situation.
    occasions: FxHashMap<u64, u32>,
}

/// The first four occasions, and then every power of four.
pub fn is_due(occasion: u32) -> bool {
    occasion <= 4 || (occasion.is_power_of_two() && occasion.trailing_zeros().is_multiple_of(2))
}

/// The first two, and then every power of sixteen. That is for a GPU's launches, which are dear to patch.
pub fn is_rarely_due(occasion: u32) -> bool {
    occasion <= 2 || (occasion.is_power_of_two() && occasion.trailing_zeros().is_multiple_of(4))
}

pub fn watches_all() -> bool {
    session::config().is_some_and(|config| config.watch_all != 0)
}

impl Situations {
    pub fn new(is_local: bool) -> Self {
        Self::with_allowance(if is_local { ALLOWANCE } else { ALLOWANCE_ON_GPU })
    }

    pub fn with_allowance(allowance: usize) -> Self {
        let allowance = if watches_all() { usize::MAX } else { allowance };
        Self { allowance, occasions: FxHashMap::default() }
    }

    pub fn has_allowance(&self) -> bool {
        self.allowance > 0
    }

    pub fn charge(&mut self, bytes: usize) {
        self.allowance = self.allowance.saturating_sub(bytes);
    }

    /// Counts an occasion of a situation, which includes its place. Says whether it is new, or has
    /// recurred for long enough to be checked again.
    pub fn is_due(&mut self, situation: impl Hash) -> bool {
        is_due(self.count(situation))
    }

    /// Counts an occasion, and returns its number.
    pub fn count(&mut self, situation: impl Hash) -> u32 {
        if self.occasions.len() == MAX_SITUATIONS {
            self.occasions.clear();
        }
        let occasion = self.occasions.entry(FxBuildHasher.hash_one(situation)).or_default();
        *occasion = occasion.saturating_add(1);
        *occasion
    }

    /// The same, and true as long as the allowance lasts.
    pub fn allows(&mut self, situation: impl Hash) -> bool {
        self.is_due(situation) || self.has_allowance()
    }
}
