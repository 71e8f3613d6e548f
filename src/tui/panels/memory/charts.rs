//! The pictures above the list: use over time, and the address map.

use super::layout::Extent;
use super::look;
use crate::text;
use crate::tui::widgets::{self, put, put_right};
use crate::tui::{Scene, Theme};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

/// The columns left of a picture, for its caption.
const CAPTION: u16 = 11;

fn split(area: Rect) -> (Rect, Rect) {
    let caption = CAPTION.min(area.width);
    let picture =
        Rect { x: area.x + caption, width: (area.width - caption).saturating_sub(1), ..area };
    (Rect { width: caption.saturating_sub(1), height: 1, ..area }, picture)
}

/// The memory in use over the whole run, with what lies after the time cursor faint.
pub fn history(buffer: &mut Buffer, area: Rect, scene: &Scene) {
    let (theme, (caption, picture)) = (scene.theme, split(area));
    let peak = scene.memory.iter().copied().max().unwrap_or(0);
    put_right(buffer, caption, &Line::styled(text::bytes(peak), theme.faint));
    if area.height > 1 {
        put_right(
            buffer,
            Rect { y: area.bottom() - 1, ..caption },
            &Line::styled("over time", theme.faint),
        );
    }
    let (columns, steps) = (usize::from(picture.width), usize::from(picture.height) * 8);
    let past = widgets::share(scene.model.events, scene.events, columns);
    let heights: Vec<_> =
        widgets::resample(scene.memory, columns).map(|b| widgets::share(b, peak, steps)).collect();
    for (below, row) in picture.rows().rev().enumerate() {
        let bars = |heights: &[usize]| -> String {
            heights
                .iter()
                .map(|height| widgets::level(height.saturating_sub(below * 8) as u64, 8))
                .collect()
        };
        let (before, after) = heights.split_at(past);
        let spans =
            [Span::styled(bars(before), theme.accent), Span::styled(bars(after), theme.faint)];
        put(buffer, row, &Line::from(spans.to_vec()));
    }
}

/// How much of a device is in use.
pub fn gauge(buffer: &mut Buffer, area: Rect, theme: &Theme, used: u64, capacity: u64) {
    let (caption, picture) = split(area);
    put_right(buffer, caption, &Line::styled("capacity", theme.faint));
    let percent = used as f64 * 100.0 / capacity.max(1) as f64;
    let words = format!(" {percent:.1}% of {}", text::bytes(capacity));
    let room = usize::from(put_right(buffer, picture, &Line::from(words)).width);
    let full = widgets::share(used, capacity, room);
    let style = if percent >= 90.0 { theme.warning } else { theme.accent };
    let bar =
        [Span::styled("━".repeat(full), style), Span::styled("─".repeat(room - full), theme.faint)];
    put(buffer, picture, &Line::from(bar.to_vec()));
}

/// One device's extents side by side and to scale, with the free addresses between them left out.
/// The second row marks `chosen`, which is a range of indices into `extents`.
pub fn map(
    buffer: &mut Buffer,
    area: Rect,
    theme: &Theme,
    extents: &[Extent],
    chosen: std::ops::Range<usize>,
) {
    let (caption, picture) = split(area);
    put_right(buffer, caption, &Line::styled("addresses", theme.faint));
    let leaves: Vec<_> = extents.iter().enumerate().filter(|(_, extent)| extent.is_leaf).collect();
    let total = leaves.iter().map(|(_, extent)| extent.bytes).fold(0, u64::saturating_add);
    // While there is room, each gets a column of its own and a space after it.
    let columns = usize::from(picture.width);
    let own = [2, 1].into_iter().find(|own| leaves.len() * own * 3 <= columns * 2).unwrap_or(0);
    let scaled = columns - leaves.len() * own;
    let (mut cells, mut marks) = (Line::default(), vec![' '; columns]);
    let (mut bytes, mut start) = (0u64, 0);
    for (count, (index, extent)) in leaves.into_iter().enumerate() {
        bytes = bytes.saturating_add(extent.bytes);
        let end = widgets::share(bytes, total, scaled) + (count + 1) * own;
        let drawn = end - start - usize::from(own == 2);
        if drawn > 0 {
            let (mark, style) = look(extent.content, theme);
            cells.push_span(Span::styled(
                mark.repeat(drawn) + &" ".repeat(end - start - drawn),
                style,
            ));
        }
        if chosen.contains(&index) {
            // One that is too small to show shares the column before it.
            let first = start.saturating_sub(usize::from(drawn == 0));
            marks.iter_mut().skip(first).take(drawn.max(1)).for_each(|mark| *mark = '▴');
        }
        start = end;
    }
    let marks = Line::styled(String::from_iter(marks), theme.strong);
    widgets::put_all(buffer, picture, &[cells, marks]);
}
