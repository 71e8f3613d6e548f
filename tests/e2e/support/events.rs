//! The events of the latest trace in a folder.

use super::{Scratch, TRACE};
use accscope::catalog::{Catalog, SiteId};
use accscope::event::{Directive, Event, EventKind};
use accscope::trace::Reader;

pub struct Recorded {
    pub catalog: Catalog,
    pub events: Vec<Event>,
}

impl Scratch {
    pub fn recorded(&self) -> Recorded {
        let reader = Reader::open(&self.path(TRACE)).unwrap();
        let mut events = Vec::new();
        for chunk in reader.chunks() {
            let mut chunk = reader.events(chunk).unwrap();
            events.extend(std::iter::from_fn(|| chunk.read().cloned()));
        }
        Recorded { catalog: reader.catalog().clone(), events }
    }
}

impl Recorded {
    pub fn directives(&self) -> impl Iterator<Item = (SiteId, &Directive)> {
        self.events.iter().filter_map(|event| match &event.kind {
            EventKind::Directive(directive) => Some((event.site, directive)),
            _ => None,
        })
    }
}
