//! The overview of a job's ranks, from which one is picked.

use super::widgets::{self, Column, List};
use super::{Action, Session, Theme};
use crate::findings::Severity;
use crate::report::Rank;
use crate::text;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

const HOST: usize = 1;
const PEAK: usize = 5;
const KERNELS: usize = 6;
const FINDINGS: usize = 7;
const COLUMNS: &[Column] = &[
    Column::new("rank").sorts(),
    Column::new("host").cut_to(10).spare(1).sorts(),
    Column::new("device").cut_to(10),
    Column::new("rows").right().spare(4),
    Column::new("memory").right().spare(3),
    Column::new("peak").right().sorts(),
    Column::new("kernels").right().spare(2).sorts(),
    Column::new("findings").sorts(),
    Column::new("state").cut_to(16),
];

pub struct Ranks {
    list: List,
}

impl Ranks {
    /// Opens on the rank that is shown.
    pub fn new(session: &Session) -> Self {
        let mut list = List::new(COLUMNS).sorted_by(0);
        list.selected = session.rank_of(session.stamp().process).unwrap_or(0);
        Self { list }
    }

    fn order(&self, ranks: &[Rank]) -> Vec<usize> {
        let mut order: Vec<_> = (0..ranks.len()).collect();
        let trouble = |r: &Rank| (r.failed_first, r.errors, r.warnings, r.differs.is_some());
        order.sort_by(|&a, &b| {
            let (a, b) = (&ranks[a], &ranks[b]);
            match self.list.sort {
                Some(HOST) => a.host.cmp(&b.host),
                Some(PEAK) => b.peak_bytes.cmp(&a.peak_bytes),
                Some(KERNELS) => b.kernels.cmp(&a.kernels),
                Some(FINDINGS) => trouble(b).cmp(&trouble(a)),
                _ => std::cmp::Ordering::Equal,
            }
        });
        if self.list.reversed {
            order.reverse();
        }
        order
    }

    /// Returns the rank that the user has picked.
    pub fn act(&mut self, action: Action, ranks: &[Rank]) -> Option<usize> {
        self.list.act(action, ranks.len());
        self.order(ranks).get(self.list.selected).copied().filter(|_| action == Action::Open)
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, ranks: &[Rank], theme: &Theme) {
        let odd = ranks.iter().filter(|rank| rank.differs.is_some()).count();
        let mut remark = text::counted(ranks.len() as u64, "process");
        if let Some(first) = ranks.iter().find(|rank| rank.failed_first) {
            remark += &format!(", {} failed first", first.label());
        }
        if odd > 0 {
            remark += &format!(", {odd} unlike the rest");
        }
        let inside = widgets::pane(buffer, area, theme, "Ranks", &remark);
        let order = self.order(ranks);
        let table = Rect { height: inside.height.saturating_sub(2), ..inside };
        self.list
            .draw(buffer, table, theme, ranks.len(), |index| cells(&ranks[order[index]], theme));
        let selected = order.get(self.list.selected).map(|&index| &ranks[index]);
        if let Some((rank, how)) = selected.and_then(|rank| Some((rank, rank.differs.as_ref()?))) {
            let line = Line::styled(format!(" {}: {how}", rank.label()), theme.warning);
            let below = Rect { y: table.bottom(), ..inside }.intersection(inside);
            widgets::put_all(buffer, below, &widgets::wrap(&line, inside.width, 1));
        }
    }
}

fn cells(rank: &Rank, theme: &Theme) -> Vec<Line<'static>> {
    let counts = [(Severity::Error, rank.errors), (Severity::Warning, rank.warnings)];
    let findings = counts.into_iter().filter(|&(_, count)| count > 0).map(|(severity, count)| {
        let (mark, style) = theme.severity(severity);
        Span::styled(format!("{mark} {count} "), style)
    });
    let state = match &rank.differs {
        _ if rank.failed_first => Line::styled("failed first", theme.error),
        _ if rank.failed.is_some() => Line::styled("failed", theme.error),
        Some(how) => Line::styled(format!("≠ {how}"), theme.warning),
        None => Line::styled(if rank.ended { "ended" } else { "not ended" }, theme.faint),
    };
    vec![
        Line::styled(rank.label(), theme.strong),
        Line::from(rank.host.clone().unwrap_or_default()),
        Line::styled(rank.device.clone(), theme.device),
        Line::from(rank.rows.to_string()),
        Line::from(text::bytes(rank.bytes)),
        Line::from(text::bytes(rank.peak_bytes)),
        Line::from(widgets::short_count(rank.kernels)),
        findings.collect(),
        state,
    ]
}
