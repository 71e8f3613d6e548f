//! Remembers the event that a record gave, since a loop writes the same few records over and over.

#![forbid(unsafe_code)]

use super::decode::Raw;
use crate::catalog::Definition;
use crate::event::{Event, Sink};
use crate::trace::Ticket;

const INDEX_BITS: u32 = 8;
/// Longer records are rare, and not worth their room.
const MAX_BYTES: usize = 2048;

#[derive(Default)]
pub struct Entry {
    /// The record, but for its time.
    source: (u64, u32, u16),
    rest: Vec<u8>,
    pub event: Option<(Event, Ticket)>,
}

/// The latest record of each place, as far as they fit.
#[derive(Default)]
pub struct Repeats(Vec<Entry>);

impl Repeats {
    /// Notes a record, and returns its entry if it is the same as its place's last.
    #[inline(always)]
    pub fn recognise(&mut self, record: Raw) -> Option<&mut Entry> {
        if self.0.is_empty() {
            self.0.resize_with(1 << INDEX_BITS, Entry::default);
        }
        let source = (record.head.pc, record.head.thread, record.head.kind);
        let key = source.0 ^ u64::from(source.1) << 32 ^ u64::from(source.2) << 24;
        let index = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - INDEX_BITS);
        let entry = &mut self.0[index as usize];
        if entry.source == source && same(&entry.rest, record.rest) {
            return Some(entry);
        }
        if record.rest.len() <= MAX_BYTES {
            (entry.source, entry.event) = (source, None);
            record.rest.clone_into(&mut entry.rest);
        }
        None
    }

    /// A stop may change the names that its place's records are given.
    pub fn forget(&mut self, pc: u64) {
        let of_place = self.0.iter_mut().filter(|entry| entry.source.0 == pc);
        of_place.for_each(|entry| entry.event = None);
    }
}

/// Records are a few whole words, which a call to `memcmp` takes longer to compare.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.as_chunks::<8>().0.iter().zip(b.as_chunks().0).all(|(a, b)| a == b)
}

/// Passes events on, and keeps a copy of the last. Any before it are caveats, which come only once.
pub struct LastEventSink<'a, S> {
    pub sink: &'a mut S,
    pub last: &'a mut Option<(Event, Ticket)>,
}

impl<S: Sink> Sink for LastEventSink<'_, S> {
    fn define(&mut self, definition: Definition) {
        self.sink.define(definition);
    }

    fn event(&mut self, event: &Event) {
        *self.last = Some((event.clone(), Ticket::default()));
        self.sink.event(event);
    }
}
