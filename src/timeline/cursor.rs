//! A place in a trace, with the state there. It moves only forwards.

use crate::event::Event;
use crate::progress::Progress;
use crate::trace::{Events, Reader, State};

/// How many events are replayed between looks at the clock or the progress bar.
pub(super) const STRIDE: u64 = 1024;

#[derive(Clone, Default)]
pub struct Cursor {
    pub state: State,
    /// The rest of the current chunk, which ends with event `chunk_end`.
    events: Events,
    chunk_end: u64,
}

impl Cursor {
    /// Before the first event that the trace still holds.
    pub fn start(reader: &Reader) -> Self {
        let mut cursor = Self::default();
        cursor.leap(reader, reader.first(), u64::MAX);
        cursor
    }

    /// At event `to`, by the quickest way.
    pub fn at(reader: &Reader, to: u64, progress: &mut Progress) -> Self {
        let mut cursor = Self::default();
        let to = to.min(reader.last());
        cursor.leap(reader, to, u64::MAX);
        progress.set_total(to);
        while cursor.position() < to {
            cursor.replay(reader, to.min(cursor.horizon(reader, STRIDE)), |_, _| {});
            progress.set(cursor.position());
        }
        cursor
    }

    pub fn position(&self) -> u64 {
        self.state.position()
    }

    /// Moves towards event `to` by a stored state of at most `max_bytes`, if that saves time.
    pub fn leap(&mut self, reader: &Reader, to: u64, max_bytes: u64) {
        if let Some(state) = reader.shortcut(self.position(), to, max_bytes) {
            *self = Self { state, ..Self::default() };
        }
    }

    /// Replays the next `events` readable events at most, or a gap of any length.
    pub fn stride(&mut self, reader: &Reader, events: u64, visit: impl FnMut(&Event, &State)) {
        self.replay(reader, self.horizon(reader, events), visit);
    }

    pub(super) fn horizon(&self, reader: &Reader, events: u64) -> u64 {
        let next = reader.chunks_from(self.position() + 1).first();
        let from = next.map_or(reader.last(), |chunk| self.position().max(chunk.first() - 1));
        reader.last().min(from + events).max(self.position())
    }

    /// Applies each event up to `to` and shows it to `visit`. Unreadable ones count as lost.
    pub fn replay(&mut self, reader: &Reader, to: u64, mut visit: impl FnMut(&Event, &State)) {
        while self.position() < to {
            if self.position() >= self.chunk_end {
                self.next_chunk(reader, to);
                continue;
            }
            let until = to.min(self.chunk_end);
            for _ in self.position()..until {
                let Some(event) = self.events.read() else {
                    self.events = Events::default();
                    self.state.skip_to(until, reader.catalog());
                    break;
                };
                self.state.apply(event, reader.catalog());
                visit(event, &self.state);
            }
        }
    }

    fn next_chunk(&mut self, reader: &Reader, to: u64) {
        let next = self.position() + 1;
        match reader.chunks_from(next).first() {
            Some(chunk) if chunk.first() <= next => {
                self.events = reader.events(chunk).unwrap_or_default();
                self.chunk_end = chunk.last();
                for _ in chunk.first()..next {
                    self.events.read();
                }
            }
            later => {
                let gap_end = later.map_or(to, |chunk| to.min(chunk.first() - 1));
                self.state.skip_to(gap_end, reader.catalog());
            }
        }
    }
}
