//! Scrolling, and the mark that shows how far.

use super::{put, put_all};
use crate::tui::{Action, Theme};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

/// Shows, just right of `area`, which part of `len` rows is on screen.
pub(super) fn thumb(buffer: &mut Buffer, area: Rect, theme: &Theme, top: usize, len: usize) {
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
