//! Moves the time cursor by itself, at a chosen speed.

use super::App;
use std::time::{Duration, Instant};

/// In events a second.
const SPEEDS: [u64; 11] = [1, 2, 5, 10, 20, 50, 100, 1000, 10_000, 100_000, 1_000_000];

#[derive(Debug)]
pub struct Playback {
    speed: usize,
    /// The time that playback has reached. `None` while it is paused.
    played: Option<Instant>,
}

impl Default for Playback {
    fn default() -> Self {
        Self { speed: 2, played: None }
    }
}

impl Playback {
    /// The speed, while it plays.
    pub fn playing(&self) -> Option<u64> {
        self.played.map(|_| SPEEDS[self.speed])
    }

    pub fn start(&mut self) {
        self.played = Some(Instant::now());
    }

    pub fn stop(&mut self) {
        self.played = None;
    }

    /// Changes the speed by some notches, and returns it.
    pub fn change(&mut self, notches: isize) -> u64 {
        self.speed = self.speed.saturating_add_signed(notches).min(SPEEDS.len() - 1);
        self.played = self.played.map(|_| Instant::now());
        SPEEDS[self.speed]
    }

    /// How many events have come due. Time that a slow seek took is not made up for.
    fn due(&mut self, now: Instant) -> u64 {
        let Some(played) = &mut self.played else { return 0 };
        let each = Duration::from_secs(1) / SPEEDS[self.speed] as u32;
        let waited = now.duration_since(*played);
        let due =
            (waited.min(each.max(Duration::from_millis(250))).as_nanos() / each.as_nanos()) as u64;
        *played = now - Duration::from_nanos((waited.as_nanos() % each.as_nanos()) as u64);
        due
    }
}

impl App<'_> {
    /// Plays on, as far as the next error or warning. Returns whether the cursor moved.
    pub(super) fn play(&mut self) -> bool {
        if self.target.is_some() {
            return false;
        }
        let (from, due) = (self.cursor(), self.playback.due(Instant::now()));
        if due == 0 {
            return false;
        }
        let session = &self.inputs.session;
        let to = session
            .nearest(from + due - 1, true, |_| true)
            .map_or(session.len(), |entry| entry.number);
        let passed = session.findings().iter().enumerate();
        let passed = passed.filter(|(_, f)| f.is_alarm() && (from + 1..=to).contains(&f.event));
        let alarm = passed.min_by_key(|(_, finding)| finding.event).map(|(index, _)| index);
        if alarm.is_some() || to >= session.len() {
            self.playback.stop();
        }
        match alarm {
            Some(index) => self.open_finding(index),
            None => self.seek(to),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_come_due_at_the_chosen_speed() {
        let start = Instant::now();
        let mut playback = Playback { played: Some(start), ..Playback::default() };
        let due = |ms| playback.due(start + Duration::from_millis(ms));
        assert_eq!((1..=100).map(|tick| tick * 30).map(due).sum::<u64>(), 15);
    }
}
