//! Paints a terminal's screen as a window.

use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg;
use std::fmt::Write;
use vt100::{Cell, Color, Screen};

const FONT: &str = "DejaVu Sans Mono";
/// A cell's size, the margin and the title bar's height, in pixels.
const WIDTH: u16 = 9;
const HEIGHT: u16 = 18;
const MARGIN: u16 = 10;
const TITLE: u16 = 30;
const BACKGROUND: &str = "#16181d";
const FOREGROUND: &str = "#d8dbe2";
const BASIC: [&str; 8] =
    ["#16181d", "#ff5f5f", "#87d787", "#ffd75f", "#5f87ff", "#d787ff", "#5fd7ff", "#d8dbe2"];

pub struct Painter(usvg::FontdbResolver);

impl Painter {
    pub fn new() -> Self {
        let mut fonts = usvg::fontdb::Database::new();
        fonts.load_system_fonts();
        let installed = fonts.faces().any(|face| face.families.iter().any(|f| f.0 == FONT));
        assert!(installed, "{FONT} is missing; on Debian, install fonts-dejavu-core");
        Self(usvg::FontdbResolver::new(|| fonts))
    }

    pub fn paint(&self, screen: &Screen, title: &str, scale: f32) -> Pixmap {
        let resolvers = usvg::Resolvers { font: &self.0, ..Default::default() };
        let tree = usvg::Tree::from_str(&svg(screen, title), &Default::default(), &resolvers)
            .expect("the SVG is well formed");
        let size = tree.size().to_int_size().scale_by(scale).expect("the screen has a size");
        let mut picture = Pixmap::new(size.width(), size.height()).expect("the screen has a size");
        resvg::render(&tree, Transform::from_scale(scale, scale), &mut picture.as_mut());
        picture
    }
}

fn svg(screen: &Screen, title: &str) -> String {
    let (rows, columns) = (screen.size().0.get(), screen.size().1.get());
    let (width, height) = (columns * WIDTH + 2 * MARGIN, rows * HEIGHT + 2 * MARGIN + TITLE);
    let (mut behind, mut before) = (String::new(), String::new());
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let Some(cell) = screen.cell(row, column) else { continue };
        let mut colours = [colour(cell.fgcolor(), FOREGROUND), colour(cell.bgcolor(), BACKGROUND)];
        colours.rotate_left(cell.inverse().into());
        let [ink, paper] = colours;
        let (x, y) = (MARGIN + column * WIDTH, MARGIN + TITLE + row * HEIGHT);
        if paper != BACKGROUND {
            let _ = write!(behind, r#"<path d="M{x} {y}h{WIDTH}v{HEIGHT}H{x}z" fill="{paper}"/>"#);
        }
        if cell.has_contents() && cell.contents() != " " {
            let _ = write!(
                before,
                r#"<g transform="translate({x} {y})" color="{ink}">{}</g>"#,
                glyph(cell)
            );
        }
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="{FONT}" font-size="15">
            <rect width="{width}" height="{height}" fill="{BACKGROUND}"/>
            <rect width="{width}" height="{TITLE}" fill="#262a33"/>
            <text x="{}" y="20" font-size="13" text-anchor="middle" fill="#aab0bd">{}</text>
            <g shape-rendering="crispEdges">{behind}</g><g fill="none">{before}</g></svg>"##,
        width / 2,
        escape(title),
    )
}

/// Lines and bars are drawn as shapes, as terminals do, so that they join up.
fn glyph(cell: &Cell) -> String {
    let stroke = |path: &str, width| {
        format!(r#"<path d="{path}" stroke="currentColor" stroke-width="{width}"/>"#)
    };
    match cell.contents().chars().next().unwrap_or(' ') {
        '─' => stroke("M0 9.5h9", 1),
        '━' => stroke("M0 9.5h9", 3),
        '│' => stroke("M4.5 0v18", 1),
        '┃' => stroke("M4.5 0v18", 3),
        '├' => stroke("M4.5 0v18M4.5 9.5H9", 1),
        '└' => stroke("M4.5 0v9.5H9", 1),
        '╭' => stroke("M9 9.5q-4.5 0 -4.5 4.5V18", 1),
        '╮' => stroke("M0 9.5q4.5 0 4.5 4.5V18", 1),
        '╰' => stroke("M9 9.5q-4.5 0 -4.5 -4.5V0", 1),
        '╯' => stroke("M0 9.5q4.5 0 4.5 -4.5V0", 1),
        bar @ '▁'..='█' => {
            stroke(&format!("M4.5 18v-{}", (bar as u32 - '▀' as u32) as f32 * 2.25), 9)
        }
        _ => {
            let weight = if cell.bold() { "bold" } else { "normal" };
            let line = if cell.underline() { stroke("M0 16.5h9", 1) } else { String::new() };
            let text = escape(cell.contents());
            format!(
                r#"<text y="14" font-weight="{weight}" fill="currentColor">{text}</text>{line}"#
            )
        }
    }
}

/// A colour of xterm's palette.
fn colour(colour: Color, default: &str) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [r, g, b] = match colour {
        Color::Default => return default.to_owned(),
        Color::Idx(index @ ..16) => return BASIC[usize::from(index % 8)].to_owned(),
        Color::Idx(index @ ..232) => [36, 6, 1].map(|unit| level((index - 16) / unit % 6)),
        Color::Idx(index) => [8 + 10 * (index - 232); 3],
        Color::Rgb(r, g, b) => [r, g, b],
    };
    format!("#{r:02x}{g:02x}{b:02x}")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
