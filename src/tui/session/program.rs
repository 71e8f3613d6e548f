//! The live program of a session.

use super::Session;
use crate::record::live::{Held, Live, Reason, Side, State};

impl<'a> Session<'a> {
    /// The directive at which the program is stopped.
    pub fn stopped_at(&self) -> Option<u64> {
        self.held().and(self.stopped_at)
    }

    /// The program, until it has ended.
    pub fn program(&self) -> Option<&'a Live> {
        self.live.as_ref().filter(|(_, state)| !state.ended).map(|&(live, _)| live)
    }

    pub fn state(&self) -> Option<&State> {
        self.live.as_ref().map(|(_, state)| state)
    }

    pub(super) fn holds(&self) -> &[Held] {
        self.state().map_or(&[], |state| &state.held)
    }

    /// Why the program is stopped, once the screen has caught up with it.
    pub fn held(&self) -> Option<&Held> {
        let seen = self.holds().iter().filter(|held| held.event <= self.len());
        seen.min_by_key(|held| (held.process != self.process, held.reason != Reason::Fatal))
    }

    /// Whether the program's memory is now as it was at the time cursor.
    pub fn can_read(&self) -> bool {
        self.held().is_some_and(|held| held.process == self.process)
            && self.stopped_at.is_some_and(|from| from <= self.stamp().event)
    }

    pub fn read(&self, side: Side, address: u64, len: usize) -> Option<Vec<u8>> {
        self.program()?.read(self.process, side, address, len)
    }

    /// The columns and rows of the program's terminal.
    pub fn terminal_size(&self) -> (u16, u16) {
        self.terminal_size
    }

    pub fn resize_terminal(&mut self, size: (u16, u16)) {
        if std::mem::replace(&mut self.terminal_size, size) != size
            && let Some(program) = self.program()
        {
            program.resize(size.0, size.1);
        }
    }
}
