//! The time cursor: the whole run as a track, with its findings and the device memory in use.

use super::Scene;
use super::widgets::{self, short_count};
use crate::text;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

/// The columns left and right of the track.
const LABEL: u16 = 8;
const FIGURES: u16 = 28;

#[derive(Debug, Default)]
pub struct Timebar {
    track: Rect,
    events: u64,
}

impl Timebar {
    /// With two rows, memory stands above the track. With one, it is drawn on it.
    pub fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        scene: &Scene,
        cursor: u64,
        speed: Option<u64>,
    ) {
        let figures = if area.height == 1 { FIGURES } else { FIGURES - 8 };
        self.track =
            Rect { x: area.x + LABEL, width: area.width.saturating_sub(LABEL + figures), ..area };
        self.events = scene.events;
        let (Some(upper), Some(lower)) = (area.rows().next(), area.rows().next_back()) else {
            return;
        };
        self.draw_track(buffer, [upper, lower], scene, cursor);

        let theme = scene.theme;
        let mut label = |row, line| widgets::put(buffer, Rect { width: LABEL, ..row }, &line);
        label(lower, Line::styled(" time", theme.faint));
        label(upper, Line::styled(" memory", theme.faint));
        if let Some(speed) = speed {
            let speed = format!("▶ {}/s", short_count(speed).replace(".0", ""));
            label(lower, Line::styled(format!("{speed:<8}"), theme.good));
        }

        let count = if scene.events < 1_000_000 { |n: u64| n.to_string() } else { short_count };
        let position = format!("event {}/{} ", count(cursor), count(scene.events));
        let rest = widgets::put_right(buffer, lower, &position.into());
        let row = if upper == lower { rest } else { upper };
        let in_use = scene.process.devices.keys().map(|&id| scene.process.bytes_in_use(id));
        let in_use = format!("{} ", text::bytes(in_use.fold(0, u64::saturating_add)));
        let beside = Rect { x: self.track.right() + 1, ..row }.intersection(row);
        widgets::put(buffer, beside, &Line::styled(in_use, theme.device));
    }

    fn draw_track(&self, buffer: &mut Buffer, [upper, lower]: [Rect; 2], scene: &Scene, at: u64) {
        let (theme, len, here) = (scene.theme, usize::from(self.track.width), self.column(at));
        let past = |column: usize, style| if column <= here { style } else { theme.faint };
        let mut mark = |row: Rect, column: usize, symbol: &str, style: Style| {
            let place = Rect { x: self.track.x + column as u16, width: 1, ..row };
            let symbol = Line::styled(symbol, Style::reset().patch(style));
            widgets::put(buffer, place.intersection(self.track), &symbol);
        };
        // The tallest bar stops short of the row above.
        let most = scene.memory.iter().copied().max().unwrap_or(0);
        let ceiling = most.saturating_add(most.div_ceil(3));
        for (x, bytes) in widgets::resample(scene.memory, len).enumerate() {
            mark(lower, x, if x <= here { "━" } else { "─" }, past(x, theme.accent));
            if bytes > 0 {
                mark(upper, x, &widgets::level(bytes, ceiling).to_string(), past(x, theme.device));
            }
        }
        for finding in scene.findings.iter().rev().filter(|finding| finding.is_alarm()) {
            let (symbol, style) = theme.severity(finding.severity);
            mark(lower, self.column(finding.event), symbol, style);
        }
        mark(lower, here, "●", theme.strong);
    }

    fn column(&self, event: u64) -> usize {
        let last = u128::from(self.track.width.saturating_sub(1));
        (u128::from(event.min(self.events)) * last / u128::from(self.events.max(1))) as usize
    }

    /// The event under the mouse.
    pub fn event_at(&self, at: Position) -> Option<u64> {
        let last = u128::from(self.track.width.saturating_sub(1).max(1));
        let event =
            || (u128::from(at.x - self.track.x) * u128::from(self.events)).div_ceil(last) as u64;
        self.track.contains(at).then(event)
    }
}
