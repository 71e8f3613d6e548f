//! Turns the processor's ticks into nanoseconds since the run began.
//!
//! The rate is measured against the system's clock as the run goes, so the start waits for nothing.

#![forbid(unsafe_code)]

use accscope_wire::arch::ticks;
use std::time::Instant;

const FRACTION_BITS: u32 = 32;

pub struct Clock {
    origin: (Instant, u64),
    /// The latest comparison of the clocks, in ticks and in nanoseconds.
    anchor: (u64, u64),
    /// Nanoseconds a tick, in fixed point.
    rate: i64,
}

impl Clock {
    pub fn start() -> Self {
        let origin = sample();
        Self { origin, anchor: (origin.1, 0), rate: 0 }
    }

    /// Compares the clocks again. Ticks near the latest comparison convert best.
    pub fn calibrate(&mut self) {
        let (now, ticks) = sample();
        let nanoseconds = (now - self.origin.0).as_nanos();
        let elapsed = ticks.wrapping_sub(self.origin.1).max(1);
        self.rate = ((nanoseconds << FRACTION_BITS) / u128::from(elapsed)) as i64;
        self.anchor = (ticks, nanoseconds as u64);
    }

    #[inline]
    pub fn time(&self, ticks: u64) -> u64 {
        let since = i128::from(ticks.wrapping_sub(self.anchor.0) as i64);
        self.anchor
            .1
            .saturating_add_signed(((since * i128::from(self.rate)) >> FRACTION_BITS) as i64)
    }

    pub fn now(&self) -> u64 {
        self.origin.0.elapsed().as_nanos() as u64
    }
}

/// Both clocks at one moment: the tightest of a few tries, since the thread may be preempted.
fn sample() -> (Instant, u64) {
    let attempt = || {
        let (before, now, after) = (ticks(), Instant::now(), ticks());
        (after.wrapping_sub(before), now, before.midpoint(after))
    };
    let (_, now, ticks) = attempt().min(attempt()).min(attempt());
    (now, ticks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_tick_converts_to_when_it_was_taken() {
        let mut clock = Clock::start();
        let pause = || std::thread::sleep(Duration::from_millis(5));
        let before = clock.now();
        pause();
        let stamp = ticks();
        pause();
        let after = clock.now();
        clock.calibrate();
        assert!((before..after).contains(&clock.time(stamp)));
    }
}
