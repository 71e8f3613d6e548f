//! The time cursor: the whole run as a track, with its findings and the device memory in use.

use super::Scene;
use super::widgets::{self, short_count};
use crate::text;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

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
        let (theme, Some(first), Some(last)) =
            (scene.theme, area.rows().next(), area.rows().next_back())
        else {
            return;
        };
        let figures = if first == last { FIGURES } else { FIGURES - 8 };
        self.track =
            Rect { x: area.x + LABEL, width: area.width.saturating_sub(LABEL + figures), ..area };
        self.events = scene.events;
        let on = |row: Rect| Rect { y: row.y, height: 1, ..self.track };
        // The tallest bar stops short of the row above.
        let most = scene.memory.iter().copied().max().unwrap_or(0);
        let ceiling = most.saturating_add(most.div_ceil(3));
        let (len, here) = (usize::from(self.track.width), self.column(cursor));
        let past = |column: usize, style| if column <= here { style } else { theme.faint };

        let line = (0..len)
            .map(|x| Span::styled(if x <= here { "━" } else { "─" }, past(x, theme.accent)));
        widgets::put(buffer, on(last), &line.collect());
        let levels =
            widgets::resample(scene.memory, len).enumerate().filter(|&(_, bytes)| bytes > 0);
        let mut mark = |row: Rect, column: usize, symbol: Span| {
            let place = Rect { x: self.track.x + column as u16, width: 1, ..row };
            widgets::put(
                buffer,
                place.intersection(on(row)),
                &Line::from(symbol).style(ratatui::style::Style::reset()),
            );
        };
        for (x, bytes) in levels {
            mark(
                first,
                x,
                Span::styled(widgets::level(bytes, ceiling).to_string(), past(x, theme.device)),
            );
        }
        for finding in scene.findings.iter().rev().filter(|finding| finding.is_alarm()) {
            let (symbol, style) = theme.severity(finding.severity);
            mark(last, self.column(finding.event), Span::styled(symbol, style));
        }
        mark(last, here, Span::styled("●", theme.strong));

        let in_use = scene.process.devices.keys().map(|&id| scene.process.bytes_in_use(id));
        let in_use = Span::styled(
            format!("{} ", text::bytes(in_use.fold(0, u64::saturating_add))),
            theme.device,
        );
        let count = if scene.events < 1_000_000 { |n: u64| n.to_string() } else { short_count };
        let position = Span::raw(format!("event {}/{} ", count(cursor), count(scene.events)));
        let label = |text: &'static str| Line::styled(text, theme.faint);
        widgets::put(buffer, Rect { width: LABEL, ..last }, &label(" time"));
        widgets::put(buffer, Rect { width: LABEL, ..first }, &label(" memory"));
        if let Some(speed) = speed {
            let speed = short_count(speed).replace(".0", "");
            widgets::put(
                buffer,
                Rect { width: LABEL, ..last },
                &Line::styled(format!("{:<8}", format!("▶ {speed}/s")), theme.good),
            );
        }
        let rest = widgets::put_right(buffer, last, &position.into());
        let beside = Rect { x: self.track.right() + 1, ..if first == last { rest } else { first } };
        widgets::put(
            buffer,
            beside.intersection(if first == last { rest } else { first }),
            &in_use.into(),
        );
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
