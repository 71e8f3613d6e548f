//! What a view's rows were made from, and so when they are to be made again.

use crate::tui::widgets::List;
use crate::tui::{Query, Session, Stamp};
use std::time::{Duration, Instant};

/// After making rows, a view that follows a running program rests this many times as long.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(3);

/// What decides a list's rows, besides the state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wish {
    pub query: Query,
    pub column: Option<usize>,
    pub reversed: bool,
}

impl Wish {
    pub fn of(list: &List, query: &Query) -> Self {
        Self { query: query.clone(), column: list.sort, reversed: list.reversed }
    }
}

#[derive(Debug, Default)]
pub struct Basis {
    made_from: Option<(Stamp, Wish)>,
    /// Since when rows are being made.
    began: Option<Instant>,
    rest_until: Option<Instant>,
    /// Whether they are made only to keep up with a running program.
    keeping_up: bool,
}

impl Basis {
    /// Returns whether to start making rows now. [`finish`](Self::finish) is to follow.
    pub fn renew(&mut self, session: &Session, wish: &Wish) -> bool {
        self.renew_at(Instant::now(), session.stamp(), session.is_in_motion(), wish)
    }

    fn renew_at(&mut self, now: Instant, stamp: Stamp, in_motion: bool, wish: &Wish) -> bool {
        let made_at = self.made_from.as_ref().and_then(|(old, old_wish)| {
            let same = (old.trace, old.process, old_wish) == (stamp.trace, stamp.process, wish);
            same.then_some(old.event)
        });
        let resting = in_motion && self.rest_until.is_some_and(|until| now < until);
        // A state that keeps changing must not keep long work from ever finishing.
        if made_at.is_some_and(|event| event == stamp.event || self.began.is_some() || resting) {
            return false;
        }
        (self.made_from, self.began) = (Some((stamp, wish.clone())), Some(now));
        self.keeping_up = in_motion && made_at.is_some();
        true
    }

    pub fn finish(&mut self) {
        self.finish_at(Instant::now());
    }

    fn finish_at(&mut self, now: Instant) {
        let rest = |began: Instant| ((now - began) * REST).min(LONGEST_REST);
        self.rest_until = self.began.take().map(|began| now + rest(began));
    }

    /// Has the rows made again, for a reason that the wish does not hold.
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
        let (start, mut basis, wish) = (Instant::now(), Basis::default(), Wish::default());
        let after = |ms| start + Duration::from_millis(ms);
        let at = |event| Stamp { trace: 0, process: Default::default(), event };
        assert!(basis.renew_at(start, at(1), true, &wish) && basis.is_awaited());
        assert!(!basis.renew_at(after(50), at(2), true, &wish), "it is still at work");
        basis.finish_at(after(100));
        assert!(!basis.renew_at(after(499), at(3), true, &wish), "it rests");
        assert!(basis.renew_at(after(500), at(3), true, &wish) && !basis.is_awaited());
        basis.finish_at(after(600));
        assert!(!basis.renew_at(after(601), at(3), false, &wish), "nothing has changed");
        assert!(basis.renew_at(after(601), at(2), false, &wish), "the user has stepped back");
        assert!(basis.renew_at(after(602), at(2), true, &Wish { reversed: true, ..wish }));
    }
}
