//! Finds a lesson's steps in one run. They are tied to events by meaning, so any run will do.

use super::lesson::{Place, Step, Twin};
use crate::catalog::{Catalog, SiteId};
use crate::event::{Clause, EventKind};
use crate::timeline::Entry;
use crate::tui::Session;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;

/// How many events are read at once.
const BATCH: u64 = 4096;

/// A step, with its place in a run.
#[derive(Clone, Debug)]
pub struct Stop {
    pub step: Step,
    pub span: EventSpan,
    /// Which choice is right, if it asks.
    pub right: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct EventSpan {
    /// The event at which a question is put.
    pub before: u64,
    /// The last of the step's own events.
    pub after: u64,
    pub site: SiteId,
    pub line: Option<u32>,
    /// The row to select.
    pub host: Option<u64>,
    /// Its place among the session's findings.
    pub finding: Option<usize>,
}

pub fn resolve(twin: &Twin, session: &Session) -> Result<Vec<Stop>> {
    let mut stops: Vec<Stop> = Vec::new();
    for (index, step) in twin.steps.iter().enumerate() {
        let previous = stops.last().map_or_else(|| start(session), |stop| stop.span);
        let stop = locate(step, previous, session).and_then(|span| {
            Ok(Stop { right: right_choice(step, span, session)?, step: step.clone(), span })
        });
        stops.push(stop.with_context(|| twin.cite(index))?);
    }
    Ok(stops)
}

/// The events after `from`.
pub fn entries<'a>(session: &'a Session, from: u64) -> impl Iterator<Item = Entry> + 'a {
    let all = session.event_numbers();
    let starts = (all.start.max(from + 1)..all.end).step_by(BATCH as usize);
    starts.flat_map(move |start| session.events(start..start + BATCH))
}

/// Those of the process on the screen.
fn own_entries<'a>(session: &'a Session, from: u64) -> impl Iterator<Item = Entry> + 'a {
    entries(session, from).filter(move |entry| entry.event.process == session.stamp().process)
}

/// Just before the first event that has a place in the source.
fn start(session: &Session) -> EventSpan {
    let first = own_entries(session, 0).find(|entry| entry.event.site != SiteId::UNKNOWN);
    let (event, site) = first.map_or((0, SiteId::UNKNOWN), |e| (e.number - 1, e.event.site));
    let line = session.catalog().site(site).line;
    EventSpan { before: event, after: event, site, line, ..EventSpan::default() }
}

fn locate(step: &Step, previous: EventSpan, session: &Session) -> Result<EventSpan> {
    let (catalog, from) = (session.catalog(), previous.after);
    let stay = EventSpan { before: from, finding: None, ..previous };
    if let Some(place) = &step.at {
        let there = || own_entries(session, from).filter(|e| is_at(e.event.site, place, catalog));
        // A plain statement has events too, where a check saw it touch mapped data.
        let entry = there()
            .find(|entry| matches!(entry.event.kind, EventKind::Directive(_)))
            .or_else(|| there().next())
            .with_context(|| format!("the run does not reach {place} after the step before"))?;
        Ok(span_of(&entry, session))
    } else if let Some(place) = &step.end_of {
        let (end, opening) = region_end(place, from, session)
            .with_context(|| format!("no region from {place} ends after the step before"))?;
        Ok(EventSpan { before: end - 1, after: end, ..span_of(&opening, session) })
    } else if let Some(kind) = step.finding {
        let index = session.findings().iter().position(|finding| finding.kind == kind);
        let index = index.with_context(|| format!("the run has no `{}` finding", kind.name()))?;
        let finding = &session.findings()[index];
        Ok(EventSpan { after: session.moment_of(finding), finding: Some(index), ..stay })
    } else if step.at_exit {
        Ok(EventSpan { after: session.event_numbers().end - 1, ..stay })
    } else {
        Ok(stay)
    }
}

/// An event, with those after it that only tell what came of it.
fn span_of(entry: &Entry, session: &Session) -> EventSpan {
    let (catalog, site) = (session.catalog(), entry.event.site);
    let sequel = own_entries(session, entry.number).take_while(|later| {
        matches!(
            later.event.kind,
            EventKind::Placed(_) | EventKind::Check(_) | EventKind::Driver(_)
        ) && catalog.same_place(later.event.site, site)
    });
    let items = match &entry.event.kind {
        EventKind::Directive(directive) => &directive.items[..],
        _ => &[],
    };
    EventSpan {
        before: entry.number - 1,
        after: sequel.last().map_or(entry.number, |last| last.number),
        site,
        line: catalog.site(site).line,
        host: items.iter().find(|item| item.clause != Clause::FirstPrivate).map(|item| item.host),
        finding: None,
    }
}

/// The first end after `from` of a region that was opened at a place, with what opened it.
fn region_end(place: &Place, from: u64, session: &Session) -> Option<(u64, Entry)> {
    let mut open = BTreeMap::<u32, Vec<Entry>>::new();
    own_entries(session, 0).find_map(|entry| {
        let regions = open.entry(entry.event.thread).or_default();
        if matches!(&entry.event.kind, EventKind::Directive(d) if d.construct.is_region()) {
            regions.push(entry);
            return None;
        }
        let opening = regions.pop_if(|_| entry.event.kind == EventKind::End)?;
        (entry.number > from && is_at(opening.event.site, place, session.catalog()))
            .then_some((entry.number, opening))
    })
}

fn is_at(id: SiteId, place: &Place, catalog: &Catalog) -> bool {
    let site = catalog.site(id);
    match place {
        Place::Line(line) => {
            site.line.is_some_and(|first| (first..=site.last_line.unwrap_or(first)).contains(line))
        }
        Place::Text(text) => catalog.directive_text(id).contains(text),
    }
}

fn right_choice(step: &Step, span: EventSpan, session: &Session) -> Result<Option<usize>> {
    let stated = step.answer.as_deref().and_then(|answer| step.choice(answer));
    let Some(fact) = &step.fact else { return Ok(stated) };
    let found = fact.evaluate(session, span.before + 1..=span.after)?;
    let right = step.choice(&found);
    ensure!(right.is_some(), "in this run the answer is `{found}`, which is not among the choices");
    ensure!(
        stated.is_none() || stated == right,
        "in this run the answer is `{found}`, and not what the lesson says"
    );
    Ok(right)
}
