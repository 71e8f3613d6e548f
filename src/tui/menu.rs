//! A screen that only offers a list to choose from.

use super::event_loop::FRAME;
use super::terminal::Terminal;
use super::{Action, Options, Theme, keys, widgets};
use crossterm::event::{Event, MouseButton, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

/// The rows above the list.
const HEAD: u16 = 2;

pub struct Menu {
    pub title: &'static str,
    pub items: Vec<MenuItem>,
    pub selected: usize,
}

pub struct MenuItem {
    pub name: &'static str,
    pub about: String,
    pub done: bool,
}

impl Menu {
    /// The item that the user opens, unless they quit.
    pub fn choose(&mut self, options: &Options) -> anyhow::Result<Option<usize>> {
        let theme = Theme::detect(options.theme, options.ascii);
        let mut terminal = Terminal::take(!options.no_mouse)?;
        let (last, mut stale) = (self.items.len().saturating_sub(1), true);
        while terminal.handle_signals()? {
            if stale || terminal.is_blank() {
                terminal.draw(|buffer| self.draw(buffer, &theme))?;
            }
            let event = terminal.event(FRAME)?;
            stale = event.is_some();
            let action = match event {
                Some(Event::Key(key)) => keys::action(key),
                Some(Event::Mouse(mouse)) => match mouse.kind {
                    MouseEventKind::ScrollUp => Some(Action::Up),
                    MouseEventKind::ScrollDown => Some(Action::Down),
                    MouseEventKind::Down(MouseButton::Left) if mouse.row >= HEAD => {
                        let item = self.top(terminal.area()?) + usize::from(mouse.row - HEAD);
                        self.selected = item.min(last);
                        (item <= last).then_some(Action::Open)
                    }
                    _ => None,
                },
                _ => None,
            };
            match action {
                Some(Action::Up) => self.selected = self.selected.saturating_sub(1),
                Some(Action::Down) => self.selected = last.min(self.selected + 1),
                Some(Action::Top | Action::PageUp) => self.selected = 0,
                Some(Action::Bottom | Action::PageDown) => self.selected = last,
                Some(Action::Open | Action::PlayPause) => return Ok(Some(self.selected)),
                Some(Action::Quit | Action::Cancel) => break,
                Some(Action::Suspend) => terminal.suspend()?,
                Some(Action::Redraw) => terminal.clear()?,
                _ => {}
            }
        }
        Ok(None)
    }

    /// The first item on a screen of this size.
    fn top(&self, screen: Rect) -> usize {
        self.selected.saturating_sub(screen.height.saturating_sub(HEAD + 2).into())
    }

    fn draw(&self, buffer: &mut Buffer, theme: &Theme) {
        let area = buffer.area;
        let width = self.items.iter().map(|item| item.name.len()).max().unwrap_or(0);
        let row = |(index, item): (usize, &MenuItem)| {
            let chosen = index == self.selected;
            Line::from(vec![
                Span::raw(if chosen { " ▸ " } else { "   " }),
                Span::styled(format!("{:width$}  ", item.name), theme.accent),
                Span::styled(
                    item.about.clone(),
                    if chosen { theme.strong } else { Default::default() },
                ),
                Span::styled(if item.done { " ✔" } else { "" }, theme.good),
            ])
        };
        let name = Span::styled(" accscope  ", theme.accent.bold());
        let mut lines = vec![Line::from(vec![name, self.title.into()]), Line::default()];
        lines.extend(self.items.iter().enumerate().skip(self.top(area)).map(row));
        let height = area.height.saturating_sub(1);
        widgets::put_all(buffer, Rect { height, ..area }, &lines);
        let hints = [("↑ ↓", "choose"), ("enter", "start"), ("q", "quit")];
        let hints = widgets::hints(theme, &hints, area.width.into());
        widgets::put(buffer, Rect { y: height, height: 1, ..area }, &hints);
        theme.adapt(buffer);
    }
}
