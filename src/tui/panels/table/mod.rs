//! The present table, with the selected mapping's references and values.

mod cells;
mod contents;
mod index;
mod references;
mod values;

use super::{Panel, Request, View};
use crate::catalog::SiteId;
use crate::model::{Mapping, Process};
use crate::text;
use crate::tui::widgets::{self, List, Scroll};
use crate::tui::{Action, Query, Scene, Session, Stamp};
use index::{Job, Key, Row, Wish};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use std::time::Instant;

/// From this width, the details stand beside the table rather than below it.
const WIDE: u16 = 120;

pub struct TablePanel {
    list: List,
    rows: Vec<Row>,
    wish: Wish,
    /// What `rows` was made from, or is being made from by `job`.
    made_from: Option<(Stamp, Wish)>,
    job: Option<Job>,
    /// An address in the row that the user chose, which is selected whenever it is in the table.
    chosen: Option<u64>,
    ledger: Scroll,
    contents: Scroll,
    values: values::Values,
}

impl Default for TablePanel {
    fn default() -> Self {
        Self {
            list: List::new(cells::COLUMNS).sorted_by(cells::EVENT),
            rows: Vec::new(),
            wish: Wish::default(),
            made_from: None,
            job: None,
            chosen: None,
            ledger: Scroll::default(),
            contents: Scroll::default(),
            values: values::Values::default(),
        }
    }
}

fn mapping(process: &Process, (device, host): Key) -> Option<&Mapping> {
    process.devices.get(&device)?.table.rows_in(host..=host).next()
}

impl TablePanel {
    fn selected<'a>(&self, process: &'a Process) -> Option<(Key, &'a Mapping)> {
        let key = self.rows.get(self.list.selected)?.key;
        Some((key, mapping(process, key)?))
    }

    fn select_chosen(&mut self, process: &Process) {
        let holder = |(&id, device): (_, &crate::model::Device)| {
            Some((id, device.table.find(self.chosen?, 0)?.host))
        };
        let keys: Vec<Key> = process.devices.iter().filter_map(holder).collect();
        let kept = self.rows.get(self.list.selected).is_some_and(|row| keys.contains(&row.key));
        if !kept && !keys.is_empty() {
            let found = self.rows.iter().position(|row| keys.contains(&row.key));
            self.list.selected = found.unwrap_or(self.list.selected);
        }
        self.list.selected = self.list.selected.min(self.rows.len().saturating_sub(1));
    }

    fn draw_rows(&mut self, buffer: &mut Buffer, area: Rect, scene: &Scene) {
        let tables = || scene.process.devices.values().map(|device| &device.table);
        let all = text::counted(tables().map(|table| table.len() as u64).sum(), "mapping");
        let bytes = tables().fold(0u64, |sum, table| sum.saturating_add(table.bytes()));
        let remark = match () {
            _ if self.job.is_some() => format!("sorting {all}…"),
            _ if !scene.query.is_empty() => format!("{} of {all}", self.rows.len()),
            _ => format!("{all}, {}", text::bytes(bytes)),
        };
        let inside = widgets::pane(buffer, area, scene.theme, "Present table", &remark);
        if self.rows.is_empty() && self.job.is_none() {
            return widgets::notice(
                buffer,
                inside,
                scene.theme,
                &scene.theme.spell(&why_empty(scene)),
            );
        }
        self.list.draw(buffer, inside, scene.theme, self.rows.len(), |index| {
            let row = self.rows[index];
            match mapping(scene.process, row.key) {
                Some(mapping) => {
                    cells::cells(row, mapping, self.wish.folded.contains(&row.key), scene)
                }
                None => vec![Line::styled("(unmapped)", scene.theme.faint)],
            }
        });
    }
}

fn why_empty(scene: &Scene) -> String {
    let mut tables = scene.process.devices.values().map(|device| &device.table);
    if let Some(address) = scene.query.address() {
        let Some(old) = tables.find_map(|table| table.last_retired(address, 1)) else {
            return format!("No mapping holds {address:#x}, on the host or on a device.");
        };
        let (name, place) =
            (cells::name(&old.mapping, scene.catalog), scene.place(old.removed.site));
        let event = old.removed.event;
        return format!(
            "{address:#x} was in `{name}`, until {place} unmapped that (event {event})."
        );
    }
    match () {
        _ if tables.any(|table| !table.is_empty()) => scene.no_match("mapping"),
        _ if scene.process.directives == 0 && scene.process.driver.totals.calls > 0 => {
            "Nothing is mapped. The driver's allocations are in the Memory view.".to_owned()
        }
        _ if scene.model.events < scene.events => {
            "Nothing is mapped now. ← and → step through time.".to_owned()
        }
        _ if scene.process.directives > 0 => {
            "Nothing is mapped any more. ← steps back, and < goes to the start.".to_owned()
        }
        _ => "Nothing is mapped.".to_owned(),
    }
}

impl Panel for TablePanel {
    fn work(&mut self, session: &Session, query: &Query, deadline: Instant) -> bool {
        self.wish.query.clone_from(query);
        self.wish.column = self.list.sort.unwrap_or(cells::EVENT);
        self.wish.reversed = self.list.reversed;
        // A table that keeps changing must not keep a long job from ever finishing.
        let outdated = self.made_from.as_ref().is_none_or(|(stamp, wish)| {
            *wish != self.wish || *stamp != session.stamp() && self.job.is_none()
        });
        if outdated {
            self.made_from = Some((session.stamp(), self.wish.clone()));
            self.job = Some(Job::new(self.wish.clone()));
        }
        let process = session.process();
        if let Some(rows) =
            self.job.as_mut().and_then(|job| job.run(process, session.catalog(), deadline))
        {
            (self.rows, self.job) = (rows, None);
        }
        self.select_chosen(process);
        let reading = self.values.read(session, self.selected(process), deadline);
        reading
            || self.job.is_some()
            || self.made_from.as_ref().is_some_and(|(stamp, _)| *stamp != session.stamp())
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, scene: &Scene) {
        let told = |row: &Mapping| !scene.model.run.imported || !row.ledger.entries().is_empty();
        let selected =
            self.selected(scene.process).filter(|(_, row)| area.height >= 8 && told(row));
        let Some((_, mapping)) = selected else { return self.draw_rows(buffer, area, scene) };
        let (rest, half) = (Constraint::Fill(1), Constraint::Percentage(50));
        let (rows, [first, second]) = if area.width >= WIDE {
            let side = Constraint::Length((area.width / 3).min(60));
            let [rows, details] = Layout::horizontal([rest, side]).areas(area);
            (rows, Layout::vertical([Constraint::Percentage(40), rest]).areas(details))
        } else {
            let below = Constraint::Length((area.height * 2 / 5).clamp(3, 12));
            let [rows, details] = Layout::vertical([rest, below]).areas(area);
            (rows, Layout::horizontal([half, rest]).areas(details))
        };
        self.draw_rows(buffer, rows, scene);
        let name = cells::name(mapping, scene.catalog);
        references::draw(buffer, first, scene, &name, mapping, &mut self.ledger);
        if !self.values.draw(buffer, second, scene, mapping) {
            contents::draw(buffer, second, scene, mapping, &mut self.contents);
        }
    }

    fn act(&mut self, action: Action, scene: &Scene) -> Option<Request> {
        if self.ledger.act(action) | self.contents.act(action) | self.values.act(action) {
            return None;
        }
        if self.list.act(action, self.rows.len()) {
            let same_order = (self.list.sort, self.list.reversed)
                == (Some(self.wish.column), self.wish.reversed);
            self.chosen =
                self.rows.get(self.list.selected).filter(|_| same_order).map(|row| row.key.1);
            (self.ledger.top, self.contents.top) = (0, 0);
            return None;
        }
        let (key, mapping) = self.selected(scene.process)?;
        self.chosen = Some(key.1);
        match action {
            Action::Open => return Some(Request::Jump(mapping.made.event, View::Table)),
            Action::Fold if !self.wish.folded.remove(&key) => drop(self.wish.folded.insert(key)),
            _ => {}
        }
        None
    }

    fn site(&self, scene: &Scene) -> Option<SiteId> {
        Some(self.selected(scene.process)?.1.made.site)
    }

    fn reveal(&mut self, host: u64) {
        self.chosen = Some(host);
    }

    fn hints(&self) -> &'static [(&'static str, &'static str)] {
        &[("enter", "where mapped"), ("s", "sort"), ("o", "fold")]
    }
}
