//! Gathers short chunks, so that the analysis wakes seldom and then runs with warm caches.
//!
//! Whenever it runs it may share a core with the program, and until the end nothing waits for it.

use super::chunk::MAX_EVENTS;

/// Bounds what a trickle of events leaves for the end.
const MAX_CHUNKS: usize = 100;

pub struct Backlog<T> {
    chunks: Vec<T>,
    events: u32,
}

impl<T> Backlog<T> {
    pub fn new() -> Self {
        Self { chunks: Vec::new(), events: 0 }
    }

    /// Adds a chunk, and returns whether there is now as much to do as in a full one.
    pub fn add(&mut self, chunk: T, events: u32) -> bool {
        self.chunks.push(chunk);
        self.events += events;
        self.events >= MAX_EVENTS || self.chunks.len() >= MAX_CHUNKS
    }

    /// Oldest first.
    pub fn take(&mut self) -> Vec<T> {
        std::mem::replace(self, Self::new()).chunks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_due_after_a_full_chunk_of_events_or_many_short_chunks() {
        let mut backlog = Backlog::new();
        assert!(!backlog.add(0, MAX_EVENTS - 1));
        assert!(backlog.add(1, 1));
        assert_eq!(backlog.take(), [0, 1]);
        assert_eq!((1..).find(|&chunk| backlog.add(chunk, 1)), Some(MAX_CHUNKS));
    }
}
