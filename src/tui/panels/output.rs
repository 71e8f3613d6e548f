//! The program's terminal, emulated, so that nothing it writes reaches the real one.

use super::{Panel, Request, SourceNeed};
use crate::text::printable;
use crate::tui::widgets::{self, Scroll};
use crate::tui::{Action, Query, Scene, Session};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use std::num::NonZeroU16;
use std::time::Instant;

const SCROLLBACK: usize = 5000;
/// Of a backlog, only this many bytes could still be in the scrollback.
const BACKLOG: usize = 512 << 10;
/// This many bytes are read even when the frame is late, so that a short output is never shown in part.
const MIN_SLICE: usize = 4096;

#[derive(Default)]
pub struct OutputPanel {
    terminal: vt100::Parser,
    /// The trace and the size that `terminal` was made for.
    made_for: Option<(usize, (u16, u16))>,
    /// How many pieces of output it has been given.
    fed: usize,
    scroll: Scroll,
    /// The rows that have left the top of the screen.
    history: usize,
}

impl Panel for OutputPanel {
    fn work(&mut self, session: &Session, _query: &Query, deadline: Instant) -> bool {
        let wanted = (session.stamp().trace, session.terminal_size());
        if self.made_for != Some(wanted) {
            let [columns, rows] =
                [wanted.1.0, wanted.1.1].map(|n| NonZeroU16::MIN.saturating_add(n.max(2) - 1));
            let terminal = vt100::Parser::new(rows, columns, SCROLLBACK);
            *self = Self { terminal, made_for: Some(wanted), ..Self::default() };
        }
        let (output, mut backlog) = (session.output(), 0);
        let too_old = output.iter().skip(self.fed).rposition(|(_, bytes)| {
            let enough = backlog > BACKLOG;
            backlog += bytes.len();
            enough
        });
        self.fed += too_old.map_or(0, |index| index + 1);
        let mut taken = 0;
        for (_, bytes) in output.iter().skip(self.fed) {
            self.terminal.process(bytes);
            self.fed += 1;
            taken += bytes.len();
            if taken > MIN_SLICE && Instant::now() > deadline {
                break;
            }
        }
        self.fed < output.len()
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, scene: &Scene) {
        let remark = if scene.typing { "typing goes to the program" } else { "" };
        let inside = widgets::pane(buffer, area, scene.theme, "Output", remark);
        if self.fed == 0 && !scene.typing {
            let why = "No output is in this trace. It is kept when a program runs under this screen, not with --batch.";
            let why = if scene.live { "The program has written nothing." } else { why };
            return widgets::notice(buffer, inside, scene.theme, why);
        }
        let screen = self.terminal.screen_mut();
        let history = screen.scrollback_len();
        if self.scroll.top >= std::mem::replace(&mut self.history, history) || scene.typing {
            self.scroll.top = history;
        }
        let shown =
            self.scroll.window(buffer, inside, scene.theme, history + usize::from(inside.height));
        screen.set_scrollback(history - shown.start);
        // A guide's pane may leave fewer rows than the program's terminal has.
        let (row, column) = screen.cursor_position();
        let hidden =
            if shown.start == history { (row + 1).saturating_sub(inside.height) } else { 0 };
        for at in inside.positions() {
            let (y, x) = (at.y - inside.y + hidden, at.x - inside.x);
            let Some(cell) = screen.cell(y, x) else { continue };
            let text = match cell.contents() {
                "" => " ",
                text if printable(text) == text => text,
                _ => "?",
            };
            let style = if scene.typing && (y, x) == (row, column) {
                Style::new().reversed()
            } else {
                style(cell)
            };
            buffer[at].set_symbol(text).set_style(style);
        }
    }

    fn act(&mut self, action: Action, _scene: &Scene) -> Option<Request> {
        match action {
            Action::Up => self.scroll.top = self.scroll.top.saturating_sub(1),
            Action::Down => self.scroll.top += 1,
            Action::Top => self.scroll.top = 0,
            Action::Bottom => self.scroll.top = self.history,
            Action::PageUp => drop(self.scroll.act(Action::DetailUp)),
            Action::PageDown => drop(self.scroll.act(Action::DetailDown)),
            other => drop(self.scroll.act(other)),
        }
        None
    }

    fn source(&self) -> SourceNeed {
        SourceNeed::Never
    }
}

fn style(cell: &vt100::Cell) -> Style {
    let colour = |colour| match colour {
        vt100::Color::Default => Color::Reset,
        vt100::Color::Idx(index) => Color::Indexed(index),
        vt100::Color::Rgb(r, g, b) => Color::Rgb(r, g, b),
    };
    let modifiers = [
        (cell.bold(), Modifier::BOLD),
        (cell.dim(), Modifier::DIM),
        (cell.italic(), Modifier::ITALIC),
        (cell.underline(), Modifier::UNDERLINED),
        (cell.inverse(), Modifier::REVERSED),
    ];
    let modifiers = modifiers.into_iter().filter_map(|(on, modifier)| on.then_some(modifier));
    Style::new()
        .fg(colour(cell.fgcolor()))
        .bg(colour(cell.bgcolor()))
        .add_modifier(modifiers.collect())
}
