//! The selected mapping's elements on the host and on the device, read from a stopped program.

use super::index::Key;
use crate::catalog::{Element, Encoding, Language, Member, Variable};
use crate::event::Freshness;
use crate::model::Mapping;
use crate::record::live::Side;
use crate::symbols::value::scalar;
use crate::tui::widgets::{self, Column, Scroll};
use crate::tui::{Action, Scene, Session, Stamp};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Instant;

const COLUMNS: &[Column] = &[
    Column::new(" ").cut_to(8),
    Column::new("host").right().cut_to(9),
    Column::new("device").right().cut_to(9),
    Column::new(" "),
];

/// How many rows are read at once.
const ROWS_PER_READ: usize = 4096;
/// The bytes in a row where the type is not known, and the most that any row shows.
const WORD: u64 = 8;
const MAX_ROW_BYTES: u64 = 64;

/// How a mapping's bytes fall into rows: one for each element, or for each member of each.
#[derive(Default)]
struct Rows {
    /// Each field's suffix, its bytes within the element, and how to read them.
    fields: Vec<(String, Range<u64>, Option<Encoding>)>,
    stride: u64,
    /// Where attached pointers are. They differ by design.
    attached: BTreeSet<u64>,
    len: usize,
}

impl Rows {
    fn of(mapping: &Mapping, variable: Option<&Variable>) -> Self {
        let whole = |e: &&Element| {
            !mapping.descriptor && e.bytes > 0 && mapping.bytes.is_multiple_of(e.bytes)
        };
        let element = variable.and_then(|v| v.element.as_ref()).filter(whole);
        let fortran = variable.is_some_and(|v| v.language == Some(Language::Fortran));
        let joint = if fortran { '%' } else { '.' };
        let (stride, fields) = match element {
            Some(e) if !e.members.is_empty() && e.bytes <= 1 << 16 => {
                let field = |m: &Member| {
                    let bytes = m.offset..m.offset.saturating_add(m.bytes.min(MAX_ROW_BYTES));
                    (format!("{joint}{}", m.name), bytes, Some(m.encoding))
                };
                (e.bytes, e.members.iter().map(field).collect())
            }
            Some(e) if e.encoding != Encoding::Record => {
                (e.bytes, vec![(String::new(), 0..e.bytes.min(MAX_ROW_BYTES), Some(e.encoding))])
            }
            _ => (WORD, vec![(String::new(), 0..WORD, None)]),
        };
        Self {
            len: (mapping.bytes.div_ceil(stride) as usize).saturating_mul(fields.len()),
            attached: mapping
                .attachments
                .iter()
                .map(|a| a.slot.wrapping_sub(mapping.host))
                .collect(),
            fields,
            stride,
        }
    }

    /// Where a row's element starts.
    fn start(&self, row: usize) -> u64 {
        (row / self.fields.len()) as u64 * self.stride
    }

    /// How many rows make a read of moderate size.
    fn page(&self) -> usize {
        (ROWS_PER_READ * WORD as usize / self.stride as usize).max(64) * self.fields.len()
    }
}

/// Both sides of some consecutive rows. A side is shorter where it could not be read.
#[derive(Default)]
struct Page {
    rows: Range<usize>,
    sides: [Vec<u8>; 2],
}

#[derive(Default)]
pub struct Values {
    read_for: Option<(Stamp, Key)>,
    rows: Rows,
    page: Page,
    scroll: Scroll,
    /// The row from which a difference is being looked for.
    seeking: Option<usize>,
}

impl Values {
    /// Reads what the next frame shows, and returns whether a search is still under way.
    pub fn read(
        &mut self,
        session: &Session,
        selected: Option<(Key, &Mapping)>,
        deadline: Instant,
    ) -> bool {
        let Some((key, mapping)) = selected.filter(|_| session.can_read()) else {
            self.read_for = None;
            return false;
        };
        if self.read_for != Some((session.stamp(), key)) {
            let rows = Rows::of(mapping, session.catalog().variable(mapping.var));
            *self = Self { read_for: Some((session.stamp(), key)), rows, ..Self::default() };
            self.load(session, key, mapping, 0);
            let first = self.differing(0).next();
            self.scroll.top = first.unwrap_or(0);
        }
        while let Some(from) = self.seeking.filter(|_| Instant::now() < deadline) {
            self.load(session, key, mapping, from);
            let found = self.differing(from).next();
            self.scroll.top = found.unwrap_or(self.scroll.top);
            self.seeking =
                Some(self.page.rows.end).filter(|&next| found.is_none() && next < self.rows.len);
        }
        self.load(session, key, mapping, self.scroll.top);
        self.seeking.is_some()
    }

    /// Makes sure that the page holds a screenful of rows on both sides of `row`.
    fn load(&mut self, session: &Session, (device, host): Key, mapping: &Mapping, row: usize) {
        let (half, len) = (self.rows.page() / 2, self.rows.len);
        let needed = row.saturating_sub(half / 2)..len.min(row.saturating_add(half / 2));
        if self.page.rows.start <= needed.start && needed.end <= self.page.rows.end {
            return;
        }
        let first = row.saturating_sub(half) / self.rows.fields.len() * self.rows.fields.len();
        let rows = first..len.min(first + 2 * self.rows.page());
        let (from, to) =
            (self.rows.start(rows.start), self.rows.start(rows.end).min(mapping.bytes));
        let read = |side, at: Option<u64>| {
            session.read(side, at?.wrapping_add(from), to.saturating_sub(from) as usize)
        };
        let sides =
            [read(Side::Host, Some(host)), read(Side::Device(device), mapping.device_address)];
        self.page = Page { rows, sides: sides.map(Option::unwrap_or_default) };
    }

    fn bytes(&self, row: usize) -> [Option<&[u8]>; 2] {
        let field = &self.rows.fields[row % self.rows.fields.len()].1;
        self.page.sides.each_ref().map(|side| {
            let start = self.rows.start(row).checked_sub(self.rows.start(self.page.rows.start))?;
            let [from, to] = [field.start, field.end].map(|at| start.saturating_add(at) as usize);
            side.get(from..to.min(side.len())).filter(|bytes| !bytes.is_empty())
        })
    }

    fn differs(&self, row: usize) -> bool {
        let field = &self.rows.fields[row % self.rows.fields.len()].1;
        let [start, end] =
            [field.start, field.end].map(|at| self.rows.start(row).saturating_add(at));
        matches!(self.bytes(row), [Some(host), Some(device)] if host != device)
            && self.rows.attached.range(start..end).next().is_none()
    }

    fn differing(&self, from: usize) -> impl Iterator<Item = usize> {
        (from..self.page.rows.end).filter(|&row| self.differs(row))
    }

    pub fn act(&mut self, action: Action) -> bool {
        if action == Action::NextDifference && self.read_for.is_some() {
            self.seeking = Some(self.scroll.top + 1);
        }
        self.scroll.act(action)
    }

    /// Returns whether there were values to draw.
    pub fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        scene: &Scene,
        mapping: &Mapping,
    ) -> bool {
        if self.read_for.is_none() || self.page.sides.iter().all(Vec::is_empty) {
            return false;
        }
        let (differing, seen) =
            (self.differing(self.page.rows.start).count(), self.page.rows.len());
        let scope = if seen < self.rows.len { format!("these {seen}") } else { seen.to_string() };
        let remark = match differing {
            _ if self.seeking.is_some() => "searching…".to_owned(),
            _ if self.page.sides.iter().any(Vec::is_empty) => String::new(),
            0 => format!("all {scope} equal"),
            _ => format!("{differing} of {scope} differ"),
        };
        let inside = widgets::pane(buffer, area, scene.theme, "values", &remark);
        let body = Rect { y: inside.y + 1, height: inside.height.saturating_sub(1), ..inside };
        let shown = self.scroll.window(buffer, body, scene.theme, self.rows.len);
        let rows: Vec<_> = shown.map(|row| self.cells(row, mapping, scene)).collect();
        widgets::grid(buffer, inside, scene.theme, COLUMNS, &rows);
        true
    }

    fn cells(&self, row: usize, mapping: &Mapping, scene: &Scene) -> Vec<Line<'static>> {
        let (suffix, _, encoding) = &self.rows.fields[row % self.rows.fields.len()];
        let (variable, start) = (scene.catalog.variable(mapping.var), self.rows.start(row));
        let label = match variable.filter(|_| encoding.is_some()) {
            Some(variable) => variable.element_at(start as i64) + suffix,
            None => format!("+{start}"),
        };
        let language = variable.and_then(|v| v.language);
        let [host, device] = self.bytes(row).map(|bytes| match bytes {
            Some(bytes) => scalar(encoding.unwrap_or(Encoding::Pointer), bytes, language),
            None => "?".to_owned(),
        });
        let unwritten =
            mapping.coherence.at(start).is_some_and(|span| span.state == Freshness::NeverWritten);
        let style = |side: Style| if self.differs(row) { side } else { Style::new() };
        vec![
            Line::styled(label, scene.theme.faint),
            Line::styled(host, style(scene.theme.host)),
            match unwritten {
                true => Line::styled("unwritten", scene.theme.faint),
                false => Line::styled(device, style(scene.theme.device)),
            },
            Line::styled(if self.differs(row) { "≠" } else { " " }, scene.theme.warning),
        ]
    }
}
