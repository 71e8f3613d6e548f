//! Colours by meaning, and the last pass that fits a frame to a terminal without colour or Unicode.

use crate::event::{Freshness, MappingKind};
use crate::findings::Severity;
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

/// What the terminal's background is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Background {
    /// As COLORFGBG says, or else the terminal's own 16 colours, which suit either
    #[default]
    Auto,
    Dark,
    Light,
}

/// Panels draw in colour and Unicode throughout; [`Theme::adapt`] takes away what cannot be shown.
#[derive(Clone, Debug)]
pub struct Theme {
    pub strong: Style,
    pub faint: Style,
    pub accent: Style,
    pub selected: Style,
    pub error: Style,
    pub warning: Style,
    pub good: Style,
    pub host: Style,
    pub device: Style,
    pub directive: Style,
    pub keyword: Style,
    pub literal: Style,
    /// Whether panes have whole frames. A small screen has room for a rule only.
    pub boxed: bool,
    colour: bool,
    ascii: bool,
}

impl Theme {
    /// The theme that the flags and the environment ask for.
    pub fn detect(background: Background, ascii: bool) -> Self {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
        let unicode = locale.is_some_and(|l| l.to_lowercase().replace('-', "").contains("utf8"));
        let stated = variable("COLORFGBG").and_then(|v| v.rsplit(';').next()?.parse::<u8>().ok());
        let background = match (background, stated) {
            (Background::Auto, Some(7 | 9..=15)) => Background::Light,
            (Background::Auto, Some(_)) => Background::Dark,
            (chosen, _) => chosen,
        };
        Self::new(background, variable("NO_COLOR").is_none(), ascii || !unicode)
    }

    pub fn new(background: Background, colour: bool, ascii: bool) -> Self {
        let background = if colour { background } else { Background::Auto };
        let pick = |own: Color, dark: u8, light: u8| match background {
            Background::Auto => Style::new().fg(own),
            Background::Dark => Style::new().fg(Color::Indexed(dark)),
            Background::Light => Style::new().fg(Color::Indexed(light)),
        };
        let shade = |index| Style::new().bg(Color::Indexed(index));
        let (faint, selected) = match background {
            Background::Auto => {
                (Style::new().dim(), Style::new().fg(Color::Reset).not_dim().reversed())
            }
            Background::Dark => (Style::new().fg(Color::Indexed(245)), shade(237)),
            Background::Light => (Style::new().fg(Color::Indexed(242)), shade(254)),
        };
        Self {
            strong: Style::new().bold(),
            faint,
            accent: pick(Color::Cyan, 75, 25),
            selected,
            error: pick(Color::Red, 203, 160).bold(),
            warning: pick(Color::Yellow, 221, 130).bold(),
            good: pick(Color::Green, 114, 28),
            host: pick(Color::Yellow, 215, 130),
            device: pick(Color::Green, 114, 28),
            directive: pick(Color::Magenta, 177, 90).bold(),
            keyword: pick(Color::Cyan, 75, 25),
            literal: pick(Color::Green, 150, 29),
            boxed: true,
            colour,
            ascii,
        }
    }

    /// The mark and style of a finding. The mark tells them apart without colour.
    pub fn severity(&self, severity: Severity) -> (&'static str, Style) {
        match severity {
            Severity::Error => ("✖", self.error),
            Severity::Warning => ("▲", self.warning),
            Severity::Note => ("•", self.accent),
        }
    }

    /// The mark and style of a kind of mapping.
    pub fn kind(&self, kind: MappingKind) -> (&'static str, Style) {
        match kind {
            MappingKind::Mapped => ("■", self.accent),
            MappingKind::Mirror => ("◆", self.directive),
            MappingKind::Managed => ("≈", self.good.bold()),
        }
    }

    pub fn freshness(&self, state: Freshness) -> Style {
        match state {
            Freshness::Equal => Style::new(),
            Freshness::HostNewer => self.host,
            Freshness::DeviceNewer => self.device,
            Freshness::NeverWritten => self.faint,
        }
    }

    /// Names the arrow keys in words where their signs would turn into `<` and `>`, which are keys too.
    pub fn spell(&self, text: &str) -> String {
        let words =
            [("←→", "left/right"), ("←", "left"), ("→", "right"), ("↑", "up"), ("↓", "down")];
        let words = words.into_iter().filter(|_| self.ascii);
        words.fold(text.to_owned(), |text, (sign, word)| text.replace(sign, word))
    }

    /// The mark after the title of the column that a list is sorted by.
    pub fn order(&self, reversed: bool) -> &'static str {
        match (reversed, self.ascii) {
            (true, _) => "↑",
            (false, false) => "↓",
            (false, true) => "*",
        }
    }

    /// Fits a finished frame to the terminal.
    pub fn adapt(&self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if !self.colour {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
            if cell.symbol().contains(char::is_control) {
                cell.set_char('?');
            } else if self.ascii && !cell.symbol().is_ascii() {
                let first = cell.symbol().chars().next();
                cell.set_char(first.map_or(' ', in_ascii));
            }
        }
    }
}

fn in_ascii(c: char) -> char {
    match c {
        '─' | '−' | '–' | '—' => '-',
        '━' | '▅' => '=',
        '│' | '├' | '┤' => '|',
        '┌' | '┐' | '└' | '┘' | '╭' | '╮' | '╰' | '╯' | '┬' | '┴' | '┼' | '▒' | '▆' => {
            '+'
        }
        '▸' | '▶' | '→' => '>',
        '◀' | '←' => '<',
        '▾' | '▼' | '↓' => 'v',
        '▴' | '↑' => '^',
        '✖' | '×' => 'x',
        '▲' | '≠' => '!',
        '•' | '◆' | '▓' | '▇' => '*',
        '●' | '○' => 'o',
        '■' | '█' | '┃' => '#',
        '≈' | '…' => '~',
        '▁' => '_',
        '▂' | '·' | '░' => '.',
        '▃' => ',',
        '▄' => ':',
        '✔' => '+',
        'µ' => 'u',
        c if c.is_ascii() => c,
        _ => '?',
    }
}
