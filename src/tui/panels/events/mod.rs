//! The events around the time cursor, which is this list's selection.

mod search;
mod wording;

use super::{Panel, Request, View};
use crate::catalog::SiteId;
use crate::event::ProcessId;
use crate::text;
use crate::timeline::Entry;
use crate::tui::widgets::{self, Column, List, Scroll};
use crate::tui::{Action, Query, Scene, Session};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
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
/// How many events a search reads at once.
const SEARCH_BATCH: u64 = 1024;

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
        let batch = if query.is_empty() { MARGIN as u64 } else { SEARCH_BATCH };
        let range = match (backwards, forwards) {
            (true, _) if before <= after || !forwards => {
                self.read.start.saturating_sub(batch).max(all.start)..self.read.start
            }
            (_, true) => self.read.end..(self.read.end + batch).min(all.end),
            _ => return false,
        };
        let mut found = session.events(range.clone());
        found.retain(|entry| {
            session.concerns(&entry.event) && search::matches(entry, query, session.catalog())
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
        // Both sides of the cursor get a batch, even when the frame is late.
        self.searching = self.extend(session, query) && self.extend(session, query);
        while self.searching && Instant::now() < deadline {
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
                wording::what(entry, scene),
            ]
        });
        if let Some(entry) = self.rows.get(self.list.selected) {
            let remark = format!("thread {}", entry.event.thread);
            let inside =
                widgets::pane(buffer, below, theme, &format!("Event {}", entry.number), &remark);
            self.scroll.draw(buffer, inside, theme, &wording::details(entry, scene, inside.width));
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
