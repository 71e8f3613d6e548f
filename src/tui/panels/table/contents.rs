//! What the trace knows of a mapping's contents: which side is newer, range by range.

use crate::catalog::Variable;
use crate::event::{Freshness, MappingKind};
use crate::model::{Mapping, Span};
use crate::tui::Scene;
use crate::tui::widgets::{self, Column, Scroll};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

const COLUMNS: &[Column] =
    &[Column::new("").cut_to(10), Column::new(""), Column::new("").cut_to(12).keeps_end()];

pub fn draw(
    buffer: &mut Buffer,
    area: Rect,
    scene: &Scene,
    mapping: &Mapping,
    scroll: &mut Scroll,
) {
    let variable = scene.catalog.variable(mapping.var).filter(|_| !mapping.descriptor);
    let extent = variable.and_then(|v| v.extent(mapping.bytes)).unwrap_or_default();
    let inside = widgets::pane(buffer, area, scene.theme, "contents", &extent);
    let spans = mapping.coherence.spans();
    if spans.is_empty() {
        let why = match mapping.kind {
            MappingKind::Managed => "Host and device share one copy.",
            _ if mapping.descriptor => "A descriptor only says where its data is.",
            _ if scene.model.run.imported => "A log does not tell which side is newer.",
            _ if scene.model.run.checks => "Nothing is known about them yet.",
            _ => "Run with --check to see which side is newer.",
        };
        return widgets::notice(buffer, inside, scene.theme, why);
    }
    let row = |span: &Span| {
        let state = match span.state {
            Freshness::Equal => "equal",
            Freshness::HostNewer => "host newer",
            Freshness::DeviceNewer => "device newer",
            Freshness::NeverWritten => "unwritten",
        };
        vec![
            Line::from(range(span, mapping, variable)),
            Line::styled(state, scene.theme.freshness(span.state)),
            scene.place(span.since.site),
        ]
    };
    let shown = scroll.window(buffer, inside, scene.theme, spans.len());
    let rows: Vec<_> = spans[shown].iter().map(row).collect();
    widgets::grid(buffer, inside, scene.theme, COLUMNS, &rows);
}

/// `u(1)..(50)`, or the bytes where the elements are not known.
fn range(span: &Span, mapping: &Mapping, variable: Option<&Variable>) -> String {
    let (first, last) = (span.bytes.start, span.bytes.end.saturating_sub(1));
    if span.bytes == (0..mapping.bytes) {
        return "all".to_owned();
    }
    let Some(variable) = variable.filter(|v| v.element.is_some() && !v.is_scalar()) else {
        return format!("bytes {first}..{last}");
    };
    let [first, last] = [first, last].map(|at| variable.element_at(at as i64));
    match last.strip_prefix(&variable.name) {
        Some(indices) if first != last => format!("{first}..{indices}"),
        _ => first,
    }
}
