//! The events around the time cursor, which is this list's selection.

use super::{Panel, Request, View};
use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::{Clause, EventKind, Item, Modifiers, ProcessId};
use crate::model::{Direction, Effect, Outcome};
use crate::report::log::{self, describe};
use crate::text;
use crate::timeline::Entry;
use crate::tui::widgets::{self, Column, List, Scroll, wrap};
use crate::tui::{Action, Query, Scene, Session, Subject};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

const COLUMNS: &[Column] = &[
    Column::new("event").right(),
    Column::new("time").right().spare(2),
    Column::new("line").cut_to(14).keeps_end().spare(1),
    Column::new("what happened").cut_to(54),
];

/// How many rows are kept ready on each side of the cursor.
const MARGIN: usize = 100;

pub struct EventsPanel {
    list: List,
    /// The events of `read` that the query lets through.
    rows: VecDeque<Entry>,
    read: Range<u64>,
    made_for: Option<(usize, ProcessId, Query)>,
    searching: bool,
    scroll: Scroll,
}

impl Default for EventsPanel {
    fn default() -> Self {
        Self {
            list: List::new(COLUMNS),
            rows: VecDeque::new(),
            read: 0..0,
            made_for: None,
            searching: false,
            scroll: Scroll::default(),
        }
    }
}

impl EventsPanel {
    /// How many rows are at or before an event.
    fn up_to(&self, event: u64) -> usize {
        self.rows.partition_point(|row| row.number <= event)
    }

    /// Reads a little further on the side of the cursor that has fewer rows, if either needs more.
    fn extend(&mut self, session: &Session, query: &Query) -> bool {
        let (stamp, all) = (session.stamp(), session.event_numbers());
        let before = self.up_to(stamp.event);
        let after = self.rows.len() - before;
        let backwards = before < MARGIN && self.read.start > all.start;
        let forwards = after < MARGIN && self.read.end < all.end;
        let batch = if query.is_empty() { MARGIN as u64 } else { 2048 };
        let range = match (backwards, forwards) {
            (true, _) if before <= after || !forwards => {
                self.read.start.saturating_sub(batch).max(all.start)..self.read.start
            }
            (_, true) => self.read.end..(self.read.end + batch).min(all.end),
            _ => return false,
        };
        let mut found = session.events(range.clone());
        found.retain(|entry| {
            session.concerns(&entry.event) && matches(entry, query, session.catalog())
        });
        if range.start < self.read.start {
            self.list.shift(found.len() as isize);
            found.into_iter().rev().for_each(|entry| self.rows.push_front(entry));
            self.read.start = range.start;
        } else {
            self.rows.extend(found);
            self.read.end = range.end;
        }
        true
    }

    /// Forgets rows that are far from the cursor.
    fn trim(&mut self, event: u64) {
        let surplus = self.up_to(event).saturating_sub(4 * MARGIN);
        if let Some(last) = self.rows.drain(..surplus).next_back() {
            self.read.start = last.number + 1;
            self.list.shift(-(surplus as isize));
        }
        if let Some(first) = self.rows.get(8 * MARGIN) {
            self.read.end = first.number;
            self.rows.truncate(8 * MARGIN);
        }
    }
}

fn matches(entry: &Entry, query: &Query, catalog: &Catalog) -> bool {
    if query.is_empty() {
        return true;
    }
    let site = entry.event.site;
    let test = |var: VarId, range: (u64, u64), labels: &[&str]| {
        query.matches(Subject { var, name: None, site, ranges: &[range], labels }, catalog)
    };
    let item = |item: &Item, labels: &[&str]| test(item.var, (item.host, item.bytes), labels);
    let (construct, requested) = match &entry.event.kind {
        EventKind::Directive(directive) if !directive.items.is_empty() => {
            let construct = directive.construct.label(directive.dialect);
            let asks = |it: &Item| item(it, &[construct, it.clause.label(directive.dialect)]);
            (construct, directive.items.iter().any(asks))
        }
        _ if !entry.effects.is_empty() => ("", false),
        _ => {
            let text = describe(&entry.event, &entry.effects, catalog).to_lowercase();
            let words: Vec<_> = text.split(|c: char| " ,:`()".contains(c)).collect();
            let subject = |name| Subject { name, site, labels: &words, ..Subject::default() };
            let named = words.iter().filter(|word| query.names(word));
            return named
                .map(|word| Some(*word))
                .chain([None])
                .any(|name| query.matches(subject(name), catalog));
        }
    };
    requested
        || entry.effects.iter().any(|effect| item(&effect.item, &[construct, word(effect.outcome)]))
}

/// What a query calls an outcome.
fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Moved(Direction::Upload) => "upload",
        Outcome::Moved(Direction::Download) => "download",
        Outcome::Created => "mapped",
        Outcome::Removed => "unmapped",
        Outcome::Skipped(_) => "skipped",
        _ => "",
    }
}

/// `  → 2 mapped, 2 uploaded`.
fn summary(effects: &[Effect]) -> String {
    let mut counts = Vec::<(Outcome, usize)>::new();
    let tells = |effect: &&Effect| {
        !matches!(effect.outcome, Outcome::Counted { .. })
            && !effect.item.has(Modifiers::DESCRIPTOR)
    };
    for effect in effects.iter().filter(tells) {
        match counts.iter_mut().find(|(outcome, _)| *outcome == effect.outcome) {
            Some((_, count)) => *count += 1,
            None => counts.push((effect.outcome, 1)),
        }
    }
    let parts: Vec<_> = counts
        .iter()
        .map(|&(outcome, count)| format!("{count} {}", log::outcome(outcome)))
        .collect();
    if parts.is_empty() { String::new() } else { format!("  → {}", parts.join(", ")) }
}

fn what(entry: &Entry, scene: &Scene) -> Line<'static> {
    let mut event = entry.event.clone();
    if let EventKind::Directive(directive) = &mut event.kind {
        // The compiler passes values of its own to a kernel, which would crowd out the user's.
        directive.items.retain(|item| {
            item.clause != Clause::FirstPrivate || scene.catalog.name(item.var).is_some()
        });
    }
    let request = describe(&event, &[], scene.catalog);
    if let Some(finding) = scene.findings.iter().find(|finding| finding.event == entry.number) {
        let (mark, style) = scene.theme.severity(finding.severity);
        return Line::styled(format!("{mark} {request}"), style);
    }
    let style = match entry.event.kind {
        EventKind::Fatal(_) => scene.theme.error,
        EventKind::Lost(_) | EventKind::Caveat(_) => scene.theme.warning,
        EventKind::Directive(_) | EventKind::End | EventKind::Stated(_) | EventKind::Driver(_) => {
            Style::new()
        }
        _ => scene.theme.faint,
    };
    Line::from(vec![
        Span::styled(request, style),
        Span::styled(summary(&entry.effects), scene.theme.faint),
    ])
}

/// What came of each item or, for an event that has none, its whole text.
fn details(entry: &Entry, scene: &Scene, width: u16) -> Vec<Line<'static>> {
    if entry.effects.is_empty() {
        let text = match &entry.event.kind {
            EventKind::Fatal(message) => message.clone(),
            _ => describe(&entry.event, &[], scene.catalog),
        };
        return text
            .lines()
            .flat_map(|line| wrap(&Line::from(format!(" {line}")), width, 3))
            .collect();
    }
    let items =
        || entry.effects.chunk_by(|a, b| (a.item.host, a.item.var) == (b.item.host, b.item.var));
    let name = |effects: &[Effect]| log::name(&effects[0].item, scene.catalog);
    let widest = items().map(|effects| name(effects).len()).max().unwrap_or(0).min(32);
    let line = |effects: &[Effect]| {
        let size = text::bytes(effects[0].item.bytes);
        let mut line = Line::from(format!(" {:widest$} {size:>8} ", name(effects)));
        line.extend(effects.iter().map(|effect| {
            let style = match effect.outcome {
                Outcome::Absent | Outcome::Overlaps => scene.theme.error,
                Outcome::Moved(Direction::Upload) => scene.theme.host,
                Outcome::Moved(Direction::Download) => scene.theme.device,
                _ => Style::new(),
            };
            Span::styled(format!(" {} ", log::outcome(effect.outcome)), style)
        }));
        line
    };
    // What was refused matters most, and comes last.
    let (refused, rest): (Vec<_>, Vec<_>) = items().partition(|effects| {
        effects.iter().any(|e| matches!(e.outcome, Outcome::Absent | Outcome::Overlaps))
    });
    refused.into_iter().chain(rest).map(line).collect()
}

impl Panel for EventsPanel {
    fn work(&mut self, session: &Session, query: &Query, deadline: Instant) -> bool {
        let stamp = session.stamp();
        let wanted = Some((stamp.trace, stamp.process, query.clone()));
        let next = stamp.event + 1;
        if self.made_for != wanted
            || !(self.read.start..=self.read.end + MARGIN as u64).contains(&next)
        {
            (self.made_for, self.read) = (wanted, next..next);
            self.rows.clear();
        }
        self.searching = true;
        while self.searching && (self.read.is_empty() || Instant::now() < deadline) {
            self.searching = self.extend(session, query);
        }
        self.trim(stamp.event);
        self.list.selected = self.up_to(stamp.event).saturating_sub(1);
        // What an event did is known for certain only once the cursor has been at it.
        if let Some(row) = self.rows.get_mut(self.list.selected)
            && let Some(fresh) = session.events(row.number..row.number + 1).pop()
        {
            *row = fresh;
        }
        self.searching
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, scene: &Scene) {
        let theme = scene.theme;
        let below = Constraint::Length(if self.rows.is_empty() || area.height < 12 {
            0
        } else {
            area.height / 3
        });
        let [top, below] = Layout::vertical([Constraint::Fill(1), below]).areas(area);
        let searching = self.searching && !scene.query.is_empty();
        let percent = (self.read.end - self.read.start).saturating_mul(100) / scene.events.max(1);
        let remark = if searching { format!("searching… {percent}%") } else { String::new() };
        let inside = widgets::pane(buffer, top, theme, "Events", &remark);
        if self.rows.is_empty() && !self.searching {
            let why =
                if scene.query.is_empty() { "No events yet." } else { &scene.no_match("event") };
            return widgets::notice(buffer, inside, theme, why);
        }
        self.list.draw(buffer, inside, theme, self.rows.len(), |index| {
            let entry = &self.rows[index];
            let (time, site) = (entry.event.time, entry.event.site);
            vec![
                Line::styled(entry.number.to_string(), theme.faint),
                Line::styled(
                    if time > 0 { text::duration(time) } else { String::new() },
                    theme.faint,
                ),
                if site == SiteId::UNKNOWN { Line::default() } else { scene.place(site) },
                what(entry, scene),
            ]
        });
        if let Some(entry) = self.rows.get(self.list.selected) {
            let remark = format!("thread {}", entry.event.thread);
            let inside =
                widgets::pane(buffer, below, theme, &format!("Event {}", entry.number), &remark);
            self.scroll.draw(buffer, inside, theme, &details(entry, scene, inside.width));
        }
    }

    fn act(&mut self, action: Action, scene: &Scene) -> Option<Request> {
        if self.scroll.act(action) {
            return None;
        }
        self.scroll.top = 0;
        match action {
            Action::Top => Some(Request::Seek(1)),
            Action::Bottom => Some(Request::Seek(scene.events)),
            Action::Open => {
                Some(Request::Jump(self.rows.get(self.list.selected)?.number, View::Table))
            }
            _ if self.list.act(action, self.rows.len()) => {
                Some(Request::Seek(self.rows.get(self.list.selected)?.number))
            }
            _ => None,
        }
    }

    fn hints(&self) -> &'static [(&'static str, &'static str)] {
        &[("enter", "the table then"), (":", "go to")]
    }
}
