//! Events themselves, read without the model: for lists, searches and the program's output.

use crate::event::{Event, EventKind};
use crate::model::Effect;
use crate::trace::{self, Reader, State};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// Events are decoded and cached in blocks of this many.
const BLOCK: u64 = 512;
const MAX_BLOCKS: usize = 16;

/// The effects of this many events up to a position are kept, and of several times as many in all.
const EFFECTS_BEHIND: u64 = 4096;
const MAX_EFFECTS: usize = 16_384;

/// Opening a trace reads back this far for output.
const MAX_OUTPUT_EVENTS: u64 = 8_000_000;
/// Beyond this, the text of the oldest output is forgotten.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Entry {
    pub number: u64,
    pub event: Event,
    /// What it did. In a long trace this is known only near where the position has been.
    pub effects: Vec<Effect>,
}

/// Shows `visit` the events of a chunk that have these numbers, until it returns false.
fn each(
    reader: &Reader,
    chunk: &trace::Entry,
    numbers: &Range<u64>,
    mut visit: impl FnMut(u64, &Event) -> bool,
) {
    let mut events = reader.events(chunk).unwrap_or_default();
    for number in chunk.first()..numbers.end.min(chunk.last() + 1) {
        match events.read() {
            Some(event) if number < numbers.start || visit(number, event) => {}
            _ => return,
        }
    }
}

fn chunks<'a>(reader: &'a Reader, numbers: &Range<u64>) -> &'a [trace::Entry] {
    let chunks = reader.chunks_from(numbers.start);
    &chunks[..chunks.partition_point(|chunk| chunk.first() < numbers.end)]
}

/// The first or the last of these events that is wanted.
pub(super) fn find(
    reader: &Reader,
    numbers: Range<u64>,
    forward: bool,
    mut wanted: impl FnMut(&Event) -> bool,
) -> Option<u64> {
    let search = |chunk| {
        let mut found = None;
        each(reader, chunk, &numbers, |number, event| {
            found = wanted(event).then_some(number).or(found);
            !forward || found.is_none()
        });
        found
    };
    let mut chunks = chunks(reader, &numbers).iter();
    if forward { chunks.find_map(search) } else { chunks.rev().find_map(search) }
}

#[derive(Default)]
pub(super) struct Window(RefCell<VecDeque<Block>>);

struct Block {
    numbers: Range<u64>,
    events: Vec<(u64, Event)>,
}

impl Window {
    pub fn events(&self, reader: &Reader, wanted: Range<u64>) -> Vec<(u64, Event)> {
        let (mut blocks, mut events) = (self.0.borrow_mut(), Vec::new());
        for block in wanted.start.max(reader.first()) / BLOCK..wanted.end.div_ceil(BLOCK) {
            let numbers = block * BLOCK..((block + 1) * BLOCK).min(reader.last() + 1);
            let cached = blocks.iter().position(|block| block.numbers == numbers);
            let block = cached.and_then(|at| blocks.remove(at));
            let block = block.unwrap_or_else(|| Block::read(reader, numbers));
            events
                .extend(block.events.iter().filter(|(number, _)| wanted.contains(number)).cloned());
            blocks.push_front(block);
            blocks.truncate(MAX_BLOCKS);
        }
        events
    }
}

impl Block {
    fn read(reader: &Reader, numbers: Range<u64>) -> Self {
        let mut events = Vec::new();
        for chunk in chunks(reader, &numbers) {
            each(reader, chunk, &numbers, |number, event| {
                events.push((number, event.clone()));
                true
            });
        }
        Self { numbers, events }
    }
}

/// What recently replayed events did, which only the model at that moment can tell.
#[derive(Default)]
pub(super) struct Effects(BTreeMap<u64, Vec<Effect>>);

impl Effects {
    /// A visitor for a replay that is on its way to event `target`.
    pub fn collector(&mut self, target: u64) -> impl FnMut(&Event, &State) {
        move |_, state| {
            let (number, effects) = (state.position(), state.analysis.effects());
            if number + EFFECTS_BEHIND > target && !effects.is_empty() {
                self.keep(number, effects);
            }
        }
    }

    fn keep(&mut self, number: u64, effects: &[Effect]) {
        self.0.entry(number).or_insert_with(|| effects.to_vec());
        if self.0.len() > MAX_EFFECTS {
            let distance = |key: Option<&u64>| key.map(|key| key.abs_diff(number));
            if distance(self.0.keys().next()) > distance(self.0.keys().next_back()) {
                self.0.pop_first();
            } else {
                self.0.pop_last();
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, number: u64) -> Vec<Effect> {
        self.0.get(&number).cloned().unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Output {
    pieces: Vec<(u64, Vec<u8>)>,
    /// The last event that has been looked at.
    read: u64,
    /// How many pieces have lost their text, and the size of the rest.
    forgotten: usize,
    bytes: usize,
}

impl Output {
    pub fn pieces(&self) -> &[(u64, Vec<u8>)] {
        &self.pieces
    }

    /// Takes in the output up to event `to`. Pieces keep their places, so a view can go on from one.
    pub fn extend(&mut self, reader: &Reader, to: u64) {
        let numbers = self.read + 1..to + 1;
        self.read = self.read.max(to);
        let mut budget = MAX_OUTPUT_EVENTS;
        let holders = chunks(reader, &numbers).iter().rev().filter(|chunk| chunk.has_output());
        let affordable = |chunk: &&trace::Entry| {
            budget = budget.saturating_sub(u64::from(chunk.count()).max(chunk.raw_bytes() / 2));
            budget > 0
        };
        let latest: Vec<_> = holders.take_while(affordable).collect();
        for chunk in latest.into_iter().rev().filter(|_| !numbers.is_empty()) {
            each(reader, chunk, &numbers, |number, event| {
                if let EventKind::Output(bytes) = &event.kind {
                    self.bytes += bytes.len();
                    self.pieces.push((number, bytes.clone()));
                }
                true
            });
        }
        while self.bytes > MAX_OUTPUT_BYTES {
            self.bytes -= std::mem::take(&mut self.pieces[self.forgotten].1).len();
            self.forgotten += 1;
        }
    }
}
