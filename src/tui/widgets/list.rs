//! Rows in columns. Only the rows on screen are ever built, however long the list is.

use super::{put, put_all, put_right, width};
use crate::tui::{Action, Theme};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

const GAP: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Column {
    title: &'static str,
    right: bool,
    /// The width that it may be cut down to.
    least: usize,
    /// Where not all fit, the highest is left out first; 0 never is.
    spare: u8,
    /// Whether it is left out rather than have any other cut.
    extra: bool,
    /// Whether a cut takes its start rather than its end.
    keeps_end: bool,
    sorts: bool,
}

impl Column {
    pub const fn new(title: &'static str) -> Self {
        Self {
            title,
            right: false,
            least: usize::MAX,
            spare: 0,
            extra: false,
            keeps_end: false,
            sorts: false,
        }
    }

    pub const fn right(self) -> Self {
        Self { right: true, ..self }
    }

    /// Lets a narrow screen cut it down to `least` columns.
    pub const fn cut_to(self, least: usize) -> Self {
        Self { least, ..self }
    }

    /// Lets a narrow screen leave it out, the highest `rank` first.
    pub const fn spare(self, rank: u8) -> Self {
        Self { spare: rank, ..self }
    }

    /// As [`spare`](Self::spare), and shown only where no other column has to be cut for it.
    pub const fn extra(self, rank: u8) -> Self {
        Self { extra: true, ..self.spare(rank) }
    }

    /// For `file:line`, of which a cut must leave the line.
    pub const fn keeps_end(self) -> Self {
        Self { keeps_end: true, ..self }
    }

    pub const fn sorts(self) -> Self {
        Self { sorts: true, ..self }
    }
}

/// Where each column goes. One that is left out, or empty in every row, has no width.
fn arrange(area: Rect, columns: &[Column], rows: &[Vec<Line>]) -> Vec<Rect> {
    let natural = |(index, column): (usize, &Column)| {
        let cells = rows.iter().filter_map(|row| row.get(index));
        match cells.map(width).max().unwrap_or(0) {
            0 => 0,
            widest => widest.max(column.title.len()).min(area.width.into()),
        }
    };
    let mut widths: Vec<usize> = columns.iter().enumerate().map(natural).collect();
    let room = usize::from(area.width) + GAP;
    let needs = |widths: &[usize], cut: bool| -> usize {
        let shown = widths.iter().zip(columns).filter(|(width, _)| **width > 0);
        shown.map(|(&width, c)| GAP + if cut { width.min(c.least) } else { width }).sum()
    };
    let mut spare: Vec<_> = (0..columns.len()).filter(|&i| columns[i].spare > 0).collect();
    spare.sort_by_key(|&i| std::cmp::Reverse(columns[i].spare));
    for index in spare {
        if needs(&widths, !columns[index].extra) > room {
            widths[index] = 0;
        }
    }
    while needs(&widths, false) > room {
        let slack = |i: usize| widths[i].saturating_sub(columns[i].least);
        let widest = (0..columns.len()).filter(|&i| slack(i) > 0).max_by_key(|&i| slack(i));
        let Some(index) = widest else { break };
        widths[index] -= 1;
    }
    let mut x = area.x;
    let place = |width: usize| {
        let cell = Rect { x, width: (width as u16).min(area.right() - x), ..area };
        x = (cell.right() + if width > 0 { GAP as u16 } else { 0 }).min(area.right());
        cell
    };
    widths.into_iter().map(place).collect()
}

/// Draws rows under their columns' titles, if those have any. Returns where the columns went.
pub fn grid(
    buffer: &mut Buffer,
    area: Rect,
    theme: &Theme,
    columns: &[Column],
    rows: &[Vec<Line>],
) -> Vec<Rect> {
    let area = Rect { x: area.x + 1, width: area.width.saturating_sub(1), ..area };
    let places = arrange(area, columns, rows);
    let titles: Vec<_> = columns.iter().map(|c| Line::styled(c.title, theme.faint)).collect();
    let header = has_header(columns).then_some(&titles);
    for (y, row) in (area.top()..area.bottom()).zip(header.into_iter().chain(rows)) {
        for ((cell, place), column) in row.iter().zip(&places).zip(columns) {
            let place = Rect { y, height: 1, ..*place };
            if column.right {
                put_right(buffer, place, cell);
            } else if column.keeps_end && width(cell) > place.width.into() {
                let text: Vec<char> = cell.to_string().chars().collect();
                let end =
                    &text[(text.len() + 1).saturating_sub(place.width.into()).min(text.len())..];
                put(
                    buffer,
                    place,
                    &Line::styled(String::from_iter(['…'].iter().chain(end)), cell.style),
                );
            } else {
                put(buffer, place, cell);
            }
        }
    }
    places
}

fn has_header(columns: &[Column]) -> bool {
    columns.iter().any(|column| !column.title.is_empty())
}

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

/// Shows, just right of `area`, which part of `len` rows is on screen.
fn thumb(buffer: &mut Buffer, area: Rect, theme: &Theme, top: usize, len: usize) {
    let height = usize::from(area.height);
    if len > height && height > 0 {
        let size = (height * height / len).max(1);
        let start = top.min(len - height) * (height - size) / (len - height);
        for y in (area.y..area.bottom()).skip(start).take(size) {
            put(buffer, Rect::new(area.right(), y, 1, 1), &Line::styled("┃", theme.accent));
        }
    }
}

/// The scroll position of a pane that describes the selection.
#[derive(Debug, Default)]
pub struct Scroll {
    pub top: usize,
    area: Rect,
}

impl Scroll {
    /// Returns whether the action was meant for this pane.
    pub fn act(&mut self, action: Action) -> bool {
        let half = (self.area.height as isize / 2).max(1);
        let rows = match action {
            Action::DetailUp => -half,
            Action::DetailDown => half,
            Action::Wheel(at, rows) if self.area.contains(at) => rows,
            _ => return false,
        };
        self.top = self.top.saturating_add_signed(rows);
        true
    }

    /// Which of `len` rows go into `area`.
    pub fn window(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        theme: &Theme,
        len: usize,
    ) -> std::ops::Range<usize> {
        self.area = area;
        self.top = self.top.min(len.saturating_sub(area.height.into()));
        thumb(buffer, area, theme, self.top, len);
        self.top..len.min(self.top + usize::from(area.height))
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, theme: &Theme, lines: &[Line]) {
        let shown = self.window(buffer, area, theme, lines.len());
        put_all(buffer, area, &lines[shown]);
    }
}
