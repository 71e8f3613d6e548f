//! What a view's rows were made from, and so when they are to be made again.

use crate::tui::widgets::List;
use crate::tui::{Query, Session, Stamp};
use std::time::{Duration, Instant};

/// After making rows, a view that follows a running program waits this many times as long as that took.
const COOLDOWN_FACTOR: u32 = 4;
const MAX_COOLDOWN: Duration = Duration::from_secs(3);

/// What decides a list's rows, besides the state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowSettings {
    pub query: Query,
    pub column: Option<usize>,
    pub reversed: bool,
}

impl RowSettings {
    pub fn of(list: &List, query: &Query) -> Self {
        Self { query: query.clone(), column: list.sort, reversed: list.reversed }
    }
}

#[derive(Debug, Default)]
pub struct RowCache {
    made_from: Option<(Stamp, RowSettings)>,
    /// Since when rows are being made.
    began: Option<Instant>,
    rest_until: Option<Instant>,
    /// Whether they are made only to keep up with a running program.
    keeping_up: bool,
}

impl RowCache {
    /// Returns whether to start making rows now. [`finish`](Self::finish) is to follow.
    pub fn renew(&mut self, session: &Session, settings: &RowSettings) -> bool {
        self.renew_at(Instant::now(), session.stamp(), session.is_following_live(), settings)
    }

    fn renew_at(
        &mut self,
        now: Instant,
        stamp: Stamp,
        following_live: bool,
        settings: &RowSettings,
    ) -> bool {
        let made_at = self.made_from.as_ref().and_then(|(old, old_settings)| {
            let same =
                (old.trace, old.process, old_settings) == (stamp.trace, stamp.process, settings);
            same.then_some(old.event)
        });
        let resting = following_live && self.rest_until.is_some_and(|until| now < until);
        // A state that keeps changing must not keep long work from ever finishing.
        if made_at.is_some_and(|event| event == stamp.event || self.began.is_some() || resting) {
            return false;
        }
        (self.made_from, self.began) = (Some((stamp, settings.clone())), Some(now));
        self.keeping_up = following_live && made_at.is_some();
        true
    }

    pub fn finish(&mut self) {
        self.finish_at(Instant::now());
    }

    fn finish_at(&mut self, now: Instant) {
        let rest = |began: Instant| ((now - began) * COOLDOWN_FACTOR).min(MAX_COOLDOWN);
        self.rest_until = self.began.take().map(|began| now + rest(began));
    }

    /// Has the rows made again, for a reason that the settings do not hold.
    pub fn forget(&mut self) {
        self.made_from = None;
    }

    /// Whether the rows do not show the session's state yet.
    pub fn is_behind(&self, session: &Session) -> bool {
        let stamp = self.made_from.as_ref().map(|&(stamp, _)| stamp);
        self.began.is_some() || stamp != Some(session.stamp())
    }

    /// Whether rows that the user asked for are being made.
    pub fn is_awaited(&self) -> bool {
        self.began.is_some() && !self.keeping_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keeping_up_with_a_program_waits() {
        let (start, mut row_cache, settings) =
            (Instant::now(), RowCache::default(), RowSettings::default());
        let after = |ms| start + Duration::from_millis(ms);
        let at = |event| Stamp { trace: 0, process: Default::default(), event };
        assert!(row_cache.renew_at(start, at(1), true, &settings) && row_cache.is_awaited());
        assert!(!row_cache.renew_at(after(50), at(2), true, &settings), "it is still at work");
        row_cache.finish_at(after(100));
        assert!(!row_cache.renew_at(after(499), at(3), true, &settings), "it rests");
        assert!(row_cache.renew_at(after(500), at(3), true, &settings) && !row_cache.is_awaited());
        row_cache.finish_at(after(600));
        assert!(!row_cache.renew_at(after(601), at(3), false, &settings), "nothing has changed");
        assert!(
            row_cache.renew_at(after(601), at(2), false, &settings),
            "the user has stepped back"
        );
        assert!(row_cache.renew_at(
            after(602),
            at(2),
            true,
            &RowSettings { reversed: true, ..settings }
        ));
    }
}
