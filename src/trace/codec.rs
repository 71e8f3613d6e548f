//! Events and definitions as bytes.
//!
//! A program spends its time in loops, so most events repeat an earlier one from the same place,
//! at most with other addresses. Such an event is stored as the number of that *template* and the
//! differences. Every other event is stored whole, in CBOR. Like bytes are kept together in
//! columns, which compress far better than their mixture. Each chunk starts afresh.

use super::Error;
use crate::catalog::{Catalog, Definition};
use crate::event::{Event, EventKind};
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};

/// The next whole event follows.
const LITERAL: u64 = 0;
/// The next whole event follows, and becomes the next template.
const NEW_TEMPLATE: u64 = 1;
/// From here on: twice a template's number, plus one if differences follow.
const FIRST_TEMPLATE: u64 = 2;

/// Past this many templates, an event that takes no differences gets none: it may never come again.
const MAX_EXACT_TEMPLATES: usize = 512;

const OPS: usize = 0;
const TIMES: usize = 1;
const DIFFERENCES: usize = 2;
const LITERALS: usize = 3;
const COLUMNS: usize = 4;

#[derive(Default)]
pub struct Encoder {
    columns: [Vec<u8>; COLUMNS],
    templates: Vec<Template>,
    by_key: FxHashMap<u64, usize>,
    /// The template that was used last.
    latest: usize,
    time: u64,
    /// How often a template has been made or changed, in all chunks.
    stamps: u64,
}

/// Names the template that an event is equal to, until that changes. The default names none.
#[derive(Clone, Copy, Default)]
pub struct Ticket {
    index: usize,
    stamp: u64,
}

struct Template {
    stamp: u64,
    /// `None` once another has taken its place.
    event: Option<Event>,
    /// The template that followed it last time, and so most likely will again.
    successor: usize,
}

impl Encoder {
    /// The size of what has been pushed.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Vec::len).sum()
    }

    /// As [`push`](Self::push), for an event that is, but for its time, the one that last came with
    /// this ticket. That saves comparing it.
    #[inline]
    pub fn push_again(&mut self, event: &Event, ticket: &mut Ticket) {
        if self.templates.get(ticket.index).is_some_and(|template| template.stamp == ticket.stamp) {
            put_difference(&mut self.columns[TIMES], &mut self.time, event.time);
            put(&mut self.columns[OPS], FIRST_TEMPLATE + 2 * ticket.index as u64);
            self.latest = ticket.index;
        } else if let Some(index) = self.push(event) {
            *ticket = Ticket { index, stamp: self.templates[index].stamp };
        }
    }

    /// Returns the template that the event is now equal to, if it has one.
    pub fn push(&mut self, event: &Event) -> Option<usize> {
        put_difference(&mut self.columns[TIMES], &mut self.time, event.time);
        let likely = self.templates.get(self.latest).map_or(0, |latest| latest.successor);
        let template = self.templates.get(likely).and_then(|template| template.event.as_ref());
        if template.is_some_and(|old| same_origin(old, event) && old.kind == event.kind) {
            put(&mut self.columns[OPS], FIRST_TEMPLATE + 2 * likely as u64);
            self.latest = likely;
        } else if let Some(key) = key(event)
            && let Some(index) =
                self.push_like(key, event).or_else(|| self.push_template(key, event))
        {
            self.templates[self.latest].successor = index;
            self.latest = index;
        } else {
            self.push_whole(LITERAL, event);
            return None;
        }
        Some(self.latest)
    }

    /// Stores the event by the template of its key, and returns that, if it fits.
    fn push_like(&mut self, key: u64, event: &Event) -> Option<usize> {
        let index = *self.by_key.get(&key)?;
        let Template { event: old, stamp, .. } = &mut self.templates[index];
        let old = old.as_mut().filter(|old| same_origin(old, event))?;
        let differs = old.kind != event.kind;
        if differs {
            self.stamps += 1;
            *stamp = self.stamps;
        }
        if differs && !put_differences(&mut self.columns[DIFFERENCES], &mut old.kind, &event.kind) {
            self.templates[index].event = None;
            return None;
        }
        put(&mut self.columns[OPS], FIRST_TEMPLATE + 2 * index as u64 + u64::from(differs));
        Some(index)
    }

    #[cold]
    fn push_template(&mut self, key: u64, event: &Event) -> Option<usize> {
        let index = self.templates.len();
        let is_exact =
            matches!(event.kind, EventKind::Driver(_) | EventKind::Check(_) | EventKind::Stated(_));
        if is_exact && index >= MAX_EXACT_TEMPLATES {
            return None;
        }
        self.by_key.insert(key, index);
        self.stamps += 1;
        self.templates.push(Template {
            stamp: self.stamps,
            event: Some(event.clone()),
            successor: 0,
        });
        self.push_whole(NEW_TEMPLATE, event);
        Some(index)
    }

    fn push_whole(&mut self, op: u64, event: &Event) {
        put(&mut self.columns[OPS], op);
        put_whole(&mut self.columns[LITERALS], event);
    }

    /// Returns a chunk's contents, and starts the next.
    pub fn take(&mut self) -> Vec<u8> {
        let mut raw = Vec::with_capacity(self.bytes() + 4 * COLUMNS);
        for column in &mut self.columns {
            put(&mut raw, column.len() as u64);
            raw.append(column);
        }
        self.templates.clear();
        self.by_key.clear();
        (self.latest, self.time) = (0, 0);
        raw
    }
}

#[inline]
fn same_origin(a: &Event, b: &Event) -> bool {
    (a.site, a.process, a.thread) == (b.site, b.process, b.thread)
}

/// Equal for events that are likely to fit one template; `None` for kinds that have no templates.
#[inline]
fn key(event: &Event) -> Option<u64> {
    let mut hasher = FxHasher::default();
    (event.site, event.process, event.thread).hash(&mut hasher);
    match &event.kind {
        EventKind::End => {}
        EventKind::Directive(directive) => {
            (directive.construct as u8, directive.queue.map_or(-2, |queue| queue.0))
                .hash(&mut hasher);
            directive.items.iter().for_each(|item| item.var.hash(&mut hasher));
        }
        EventKind::Placed(placed) => placed.addresses.len().hash(&mut hasher),
        // These take no differences, so each set of arguments has a template of its own.
        EventKind::Driver(driver) => driver.hash(&mut hasher),
        EventKind::Check(check) => check.hash(&mut hasher),
        EventKind::Stated(stated) => stated.hash(&mut hasher),
        _ => return None,
    }
    Some(hasher.finish())
}

/// If `new` differs from `old` only in addresses and sizes, stores those and updates `old`.
/// Otherwise `old` is spoilt.
fn put_differences(column: &mut Vec<u8>, old: &mut EventKind, new: &EventKind) -> bool {
    let start = column.len();
    match (&mut *old, new) {
        (EventKind::Directive(old), EventKind::Directive(new)) => {
            for (old, new) in old.items.iter_mut().zip(&new.items) {
                put_difference(column, &mut old.host, new.host);
                put_difference(column, &mut old.bytes, new.bytes);
                put_difference(column, &mut old.other, new.other);
            }
        }
        (EventKind::Placed(old), EventKind::Placed(new)) => {
            for (old, new) in old.addresses.iter_mut().zip(&new.addresses) {
                put_difference(column, &mut old.0, new.0);
                put_difference(column, &mut old.1, new.1);
            }
        }
        _ => {}
    }
    let fits = old == new;
    if !fits {
        column.truncate(start);
    }
    fits
}

fn take_differences(column: &mut Column, kind: &mut EventKind) -> Option<()> {
    match kind {
        EventKind::Directive(directive) => {
            for item in &mut directive.items {
                column.take_difference(&mut item.host)?;
                column.take_difference(&mut item.bytes)?;
                column.take_difference(&mut item.other)?;
            }
        }
        EventKind::Placed(placed) => {
            for (host, device) in &mut placed.addresses {
                column.take_difference(host)?;
                column.take_difference(device)?;
            }
        }
        _ => return None,
    }
    Some(())
}

/// Appends an event or a definition, after its length.
pub fn put_whole(bytes: &mut Vec<u8>, value: &impl minicbor::Encode<()>) {
    let start = bytes.len();
    bytes.push(0);
    minicbor::encode(value, &mut *bytes).expect("a vector takes every write");
    let length = bytes.len() - start - 1;
    if length < 0x80 {
        bytes[start] = length as u8;
    } else {
        let mut prefix = Vec::new();
        put(&mut prefix, length as u64);
        bytes.splice(start..=start, prefix);
    }
}

/// Adds the contents of a chunk of definitions to a catalog.
pub fn define(catalog: &mut Catalog, bytes: Vec<u8>) -> Result<(), Error> {
    let mut column = Column { bytes, at: 0 };
    while column.at < column.bytes.len() {
        if let Some(definition) = decode::<Definition>(column.take_bytes().ok_or(Error::Damaged)?) {
            catalog.define(definition);
        }
    }
    Ok(())
}

/// `None` for a value with a variant that a later build added.
fn decode<'b, T: minicbor::Decode<'b, ()>>(bytes: &'b [u8]) -> Option<T> {
    // minicbor tries to pass over an unknown variant within an `Option`, and may lose its place.
    let mut decoder = minicbor::Decoder::new(bytes);
    decoder.decode().ok().filter(|_| decoder.position() == bytes.len())
}

/// Appends a number in LEB128.
#[inline]
fn put(column: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        column.push(number as u8 | 0x80);
        number >>= 7;
    }
    column.push(number as u8);
}

#[inline]
fn put_difference(column: &mut Vec<u8>, old: &mut u64, new: u64) {
    let difference = new.wrapping_sub(std::mem::replace(old, new)) as i64;
    put(column, ((difference << 1) ^ (difference >> 63)) as u64);
}

/// A column that is being read.
#[derive(Clone, Debug, Default)]
struct Column {
    bytes: Vec<u8>,
    at: usize,
}

impl Column {
    #[inline]
    fn take(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.bytes.get(self.at)?;
            self.at += 1;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    #[inline]
    fn take_difference(&mut self, value: &mut u64) -> Option<()> {
        let zigzag = self.take()?;
        *value = value.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        Some(())
    }

    /// Takes a length, and that many bytes.
    fn take_bytes(&mut self) -> Option<&[u8]> {
        let length = usize::try_from(self.take()?).ok()?;
        let bytes = self.bytes[self.at..].get(..length)?;
        self.at += length;
        Some(bytes)
    }

    fn take_event(&mut self, time: u64) -> Option<Event> {
        let event = decode(self.take_bytes()?);
        Some(event.map_or_else(|| Event::lost(time, 1), |event| Event { time, ..event }))
    }
}

/// The events of one chunk. Each is lent from its template, so reading a loop allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Events {
    columns: [Column; COLUMNS],
    templates: Vec<Event>,
    literal: Option<Event>,
    time: u64,
}

impl Events {
    pub(super) fn new(raw: Vec<u8>) -> Result<Self, Error> {
        let (mut whole, mut events) = (Column { bytes: raw, at: 0 }, Self::default());
        for column in &mut events.columns {
            column.bytes = whole.take_bytes().ok_or(Error::Damaged)?.to_vec();
        }
        Ok(events)
    }

    /// `None` after the last event, or from one that cannot be decoded.
    #[inline]
    pub fn read(&mut self) -> Option<&Event> {
        self.columns[TIMES].take_difference(&mut self.time)?;
        match self.columns[OPS].take()? {
            LITERAL => Some(self.literal.insert(self.columns[LITERALS].take_event(self.time)?)),
            NEW_TEMPLATE => {
                self.templates.push(self.columns[LITERALS].take_event(self.time)?);
                self.templates.last()
            }
            op => {
                let event = self.templates.get_mut(((op - FIRST_TEMPLATE) / 2) as usize)?;
                if op % 2 == 1 {
                    take_differences(&mut self.columns[DIFFERENCES], &mut event.kind)?;
                }
                event.time = self.time;
                Some(event)
            }
        }
    }
}
