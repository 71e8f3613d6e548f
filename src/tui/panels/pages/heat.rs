//! The heat map of one allocation: strips of two rows, where each page lives and how often it moved.

use crate::arch::PAGE_BYTES;
use crate::event::Side;
use crate::model::{Block, Pages};
use crate::text;
use crate::tui::Theme;
use crate::tui::widgets::{self, put, put_right};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::ops::Range;

/// The columns left of a strip, for its offset.
const CAPTION: u16 = 11;
/// The most columns that one page takes.
const MAX_COLUMNS_PER_PAGE: u64 = 4;

/// Some pages, summed up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PageCounts {
    pub on_host: u64,
    pub on_device: u64,
    pub unmoved: u64,
    pub most_moves: u32,
}

impl PageCounts {
    pub fn of(pages: &Pages, range: Range<u64>) -> Self {
        let mut counts = Self { unmoved: range.end - range.start, ..Self::default() };
        for (run, page) in pages.runs(range) {
            let side =
                if page.side == Side::Host { &mut counts.on_host } else { &mut counts.on_device };
            *side += run.end - run.start;
            counts.unmoved -= run.end - run.start;
            counts.most_moves = counts.most_moves.max(page.moves);
        }
        counts
    }

    /// The letter is in lower case where only some of the pages live there.
    fn letter(&self) -> char {
        let letter = match (self.on_host, self.on_device) {
            (0, 0) => return '·',
            (host, device) if host > device => 'H',
            _ => 'D',
        };
        let mixed = self.on_host.min(self.on_device) + self.unmoved > 0;
        if mixed { letter.to_ascii_lowercase() } else { letter }
    }
}

fn heat(moves: u32, hottest: u32, theme: &Theme) -> Style {
    match moves {
        ..=2 => theme.faint,
        3..8 => theme.accent,
        _ if moves < hottest / 2 => theme.warning,
        _ => theme.error,
    }
}

/// How an allocation is spread over strips.
pub struct Grid {
    columns: u64,
    pub strips: u16,
    pages_a_cell: u64,
    cell_width: u64,
}

impl Grid {
    pub fn new(block: &Block, width: u16, most_strips: u16) -> Self {
        let count = block.page_numbers().end - block.page_numbers().start;
        let room = u64::from(width.saturating_sub(CAPTION + 1).max(1));
        // Powers of two keep the offsets round.
        let columns = 1 << room.ilog2();
        let pages_a_cell =
            count.div_ceil(columns * u64::from(most_strips.max(1))).next_power_of_two();
        let cell_width = (columns / count.max(1)).clamp(1, MAX_COLUMNS_PER_PAGE);
        let strips = count.div_ceil(columns * pages_a_cell) as u16;
        Self { columns, strips, pages_a_cell, cell_width }
    }

    /// Draws the strips, and a key beneath them.
    pub fn draw(
        &self,
        buffer: &mut Buffer,
        area: Rect,
        theme: &Theme,
        block: &Block,
        pages: &Pages,
    ) {
        let all = block.page_numbers();
        let hottest = PageCounts::of(pages, all.clone()).most_moves;
        let mut rows = area.rows();
        for offset in
            (0..u64::from(self.strips)).map(|strip| strip * self.columns * self.pages_a_cell)
        {
            let (mut sides, mut heats) = (Line::default(), Line::default());
            let starts =
                (0..self.columns).map(|cell| all.start + offset + cell * self.pages_a_cell);
            for start in starts.take_while(|&start| start < all.end) {
                let counts = PageCounts::of(pages, start..all.end.min(start + self.pages_a_cell));
                let wide = |c: char| c.to_string().repeat(self.cell_width as usize);
                let side = match counts.letter().to_ascii_uppercase() {
                    'H' => theme.host,
                    'D' => theme.device,
                    _ => theme.faint,
                };
                sides.push_span(Span::styled(wide(counts.letter()), side));
                let level = widgets::level(counts.most_moves.into(), hottest.max(8).into());
                heats.push_span(Span::styled(wide(level), heat(counts.most_moves, hottest, theme)));
            }
            let captions = [
                "moves".to_owned(),
                format!("+{}", text::bytes(offset.saturating_mul(PAGE_BYTES))),
            ];
            for ((caption, line), row) in captions.into_iter().zip([heats, sides]).zip(&mut rows) {
                let margin = CAPTION.min(row.width);
                put_right(
                    buffer,
                    Rect { width: margin.saturating_sub(1), ..row },
                    &Line::styled(caption, theme.faint),
                );
                put(buffer, Rect { x: row.x + margin, width: row.width - margin, ..row }, &line);
            }
        }
        rows.take(1).for_each(|row| put(buffer, row, &self.key(theme, hottest)));
    }

    fn key(&self, theme: &Theme, hottest: u32) -> Line<'static> {
        let (most, cell) = (hottest.max(8), text::counted(self.pages_a_cell, "page"));
        Line::from(vec![
            Span::styled(" H", theme.host),
            Span::styled(" on the host  ", theme.faint),
            Span::styled("D", theme.device),
            Span::styled(" on a device  · never moved  ", theme.faint),
            Span::styled("█", heat(most, hottest, theme)),
            Span::styled(format!(" {most} moves  {cell} a cell"), theme.faint),
        ])
    }
}
