//! A list with a selection. Only the rows on screen are ever built, however long it is.

use super::grid::{Column, grid, has_header};
use super::put;
use super::scroll::thumb;
use crate::tui::{Action, Theme};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

/// A selection, a scroll position and a sort order, for rows that the panel keeps.
#[derive(Debug)]
pub struct List {
    pub selected: usize,
    /// The column to sort by. The sorting itself is the panel's.
    pub sort: Option<usize>,
    pub reversed: bool,
    /// The order that the list starts in, which `s` returns to even if its column is left out.
    usual: usize,
    columns: &'static [Column],
    top: usize,
    /// Where the rows and the columns were last drawn, for the mouse.
    body: Rect,
    places: Vec<Rect>,
}

impl List {
    pub fn new(columns: &'static [Column]) -> Self {
        let (body, places) = Default::default();
        Self { selected: 0, sort: None, reversed: false, usual: 0, columns, top: 0, body, places }
    }

    pub fn sorted_by(self, column: usize) -> Self {
        Self { sort: Some(column), usual: column, ..self }
    }

    /// Keeps the selection in its place on screen when `rows` more have appeared above it.
    pub fn shift(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows);
    }

    /// Moves the selection among `len` rows, or changes the order. Returns whether it did either.
    pub fn act(&mut self, action: Action, len: usize) -> bool {
        let page = usize::from(self.body.height).max(1);
        let wanted = match action {
            Action::Up => self.selected.saturating_sub(1),
            Action::Down => self.selected + 1,
            Action::PageUp => self.selected.saturating_sub(page),
            Action::PageDown => self.selected + page,
            Action::Top => 0,
            Action::Bottom => len,
            Action::Wheel(_, rows) => self.selected.saturating_add_signed(rows),
            Action::Click(at) if self.body.contains(at) => {
                self.top + usize::from(at.y - self.body.y)
            }
            _ => return self.reorder(action),
        };
        self.selected = wanted.min(len.saturating_sub(1));
        true
    }

    fn reorder(&mut self, action: Action) -> bool {
        let Some(current) = self.sort else { return false };
        let count = self.places.len();
        let mut sortable = (1..=count).map(|step| (current + step) % count).filter(|&index| {
            index == self.usual || self.columns[index].sorts && self.places[index].width > 0
        });
        let chosen = match action {
            Action::Sort => sortable.next(),
            Action::Reverse => Some(current),
            Action::Click(at) if at.y + 1 == self.body.y => {
                sortable.find(|&index| self.places[index].contains(at))
            }
            _ => None,
        };
        if chosen.is_some() {
            (self.reversed, self.sort) = (chosen == self.sort && !self.reversed, chosen);
            self.selected = 0;
        }
        chosen.is_some()
    }

    /// Draws the rows around the selection, asking `row` for the cells of each.
    pub fn draw<'a>(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        theme: &Theme,
        len: usize,
        row: impl FnMut(usize) -> Vec<Line<'a>>,
    ) {
        let header = u16::from(has_header(self.columns)).min(area.height);
        self.body = Rect { y: area.y + header, height: area.height - header, ..area };
        let height = usize::from(self.body.height);
        if self.body.is_empty() || len == 0 {
            return;
        }
        self.selected = self.selected.min(len - 1);
        let margin = usize::from(height > 4);
        let lowest = (self.selected + 1 + margin).saturating_sub(height);
        let highest = self.selected.saturating_sub(margin);
        self.top = self.top.clamp(lowest, highest).min(len.saturating_sub(height));
        let rows: Vec<_> = (self.top..len).take(height).map(row).collect();
        self.places = grid(buffer, area, theme, self.columns, &rows);
        self.mark_order(buffer, theme);
        let y = self.body.y + (self.selected - self.top) as u16;
        let line = Rect { y, height: 1, ..area };
        put(buffer, line, &Line::styled("▸", theme.accent));
        buffer.set_style(line, theme.selected);
        thumb(buffer, self.body, theme, self.top, len);
    }

    fn mark_order(&self, buffer: &mut Buffer, theme: &Theme) {
        let Some(index) = self.sort.filter(|&index| self.places[index].width > 0) else { return };
        let (place, column) = (self.places[index], self.columns[index]);
        let x = if column.right { place.right() } else { place.x + column.title.len() as u16 };
        let mark = Line::styled(theme.order(self.reversed), theme.accent);
        put(buffer, Rect { x, width: 1, ..place }, &mark);
    }
}
