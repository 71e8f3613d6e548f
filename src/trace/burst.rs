//! Tells when events come so fast that their source spends its time in the runtime and the shim.
//!
//! A low priority is not enough to stay out of its way, since two processors may be one core.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const EVENTS_A_SECOND: f64 = 2e6;
const INTERVAL: Duration = Duration::from_millis(40);

pub struct Burst {
    stored: Arc<AtomicU64>,
    /// When the count of stored events was last read, and what it was.
    sample: (Instant, u64),
}

impl Burst {
    pub fn new(stored: Arc<AtomicU64>) -> Self {
        Self { stored, sample: (Instant::now(), 0) }
    }

    /// Sleeps for a moment if there is a burst, and returns whether there was.
    pub fn wait(&mut self) -> bool {
        let elapsed = self.sample.0.elapsed();
        if elapsed < INTERVAL {
            return false;
        }
        let now = (Instant::now(), self.stored.load(Relaxed));
        let events = now.1 - std::mem::replace(&mut self.sample, now).1;
        let is_burst = events as f64 > EVENTS_A_SECOND * elapsed.as_secs_f64();
        if is_burst {
            std::thread::sleep(INTERVAL);
        }
        is_burst
    }
}
