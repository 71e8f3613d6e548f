//! The events around the time cursor, which is this list's selection.

use super::{Panel, Request, View};
use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::{EventKind, Item, ProcessId};
use crate::model::{Direction, Outcome};
use crate::report::log::describe;
use crate::text;
use crate::timeline::Entry;
use crate::tui::widgets::{self, Column, List, wrap};
use crate::tui::{Action, Query, Scene, Session, Subject};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

const COLUMNS: &[Column] = &[
    Column::new("event").right(),
    Column::new("time").right().spare(2),
    Column::new("line").spare(1),
    Column::new("what happened").cut_to(48),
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
}

impl Default for EventsPanel {
    fn default() -> Self {
        Self {
            list: List::new(COLUMNS),
            rows: VecDeque::new(),
            read: 0..0,
            made_for: None,
            searching: false,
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

fn what(entry: &Entry, scene: &Scene) -> Line<'static> {
    let text = describe(&entry.event, &entry.effects, scene.catalog);
    if let Some(finding) = scene.findings.iter().find(|finding| finding.event == entry.number) {
        let (mark, style) = scene.theme.severity(finding.severity);
        return Line::styled(format!("{mark} {text}"), style);
    }
    let style = match entry.event.kind {
        EventKind::Fatal(_) => scene.theme.error,
        EventKind::Lost(_) | EventKind::Caveat(_) => scene.theme.warning,
        EventKind::Directive(_) | EventKind::End | EventKind::Stated(_) | EventKind::Driver(_) => {
            Style::new()
        }
        _ => scene.theme.faint,
    };
    Line::styled(text, style)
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
            area.height / 4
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
            let thread = format!("thread {}", entry.event.thread);
            let inside =
                widgets::pane(buffer, below, theme, &format!("Event {}", entry.number), &thread);
            let inside = Rect { x: inside.x + 1, width: inside.width.saturating_sub(1), ..inside };
            widgets::put_all(buffer, inside, &wrap(&what(entry, scene), inside.width, 0));
        }
    }

    fn act(&mut self, action: Action, scene: &Scene) -> Option<Request> {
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
