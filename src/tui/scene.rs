//! Everything that a frame is drawn from.

use super::{Query, Session, Theme};
use crate::catalog::{Catalog, SiteId};
use crate::findings::Finding;
use crate::model::{Model, Process};
use ratatui::text::Line;

pub struct Scene<'a> {
    /// The state at the time cursor.
    pub model: &'a Model,
    /// The chosen process, at the time cursor.
    pub process: &'a Process,
    pub catalog: &'a Catalog,
    /// The findings of the whole run, the most serious first.
    pub findings: &'a [Finding],
    /// Which of them the user is looking into.
    pub finding: Option<usize>,
    /// How many events the run has so far.
    pub events: u64,
    /// The most device memory in use, over equal stretches of those events.
    pub memory: &'a [u64],
    pub query: &'a Query,
    /// Whether the program runs, or ran, under this screen.
    pub live: bool,
    /// Whether keys go to the program.
    pub typing: bool,
    pub theme: &'a Theme,
}

impl Scene<'_> {
    /// `ocean.f90:15`.
    pub fn place(&self, site: SiteId) -> Line<'static> {
        Line::styled(self.catalog.site(site).label(), self.theme.faint)
    }

    /// What a list says when the query leaves none of its rows.
    pub fn no_match(&self, noun: &str) -> String {
        format!("No {noun} matches `{}`. Esc shows them all.", self.query.text().trim())
    }
}

/// What the scenes are made from. It stands apart from the panels, which change as they draw.
pub(super) struct SceneInputs<'a> {
    pub session: Session<'a>,
    pub theme: Theme,
    pub query: Query,
    /// The finding that the user is looking into. Its place in the list changes as a run goes on.
    pub finding: Option<Finding>,
    pub typing: bool,
    /// Whether a guide is keeping the findings back.
    pub hides_findings: bool,
}

impl SceneInputs<'_> {
    pub fn scene(&self) -> Scene<'_> {
        let session = &self.session;
        let findings = if self.hides_findings { &[] } else { session.findings() };
        let current = |f: &Finding| {
            self.finding
                .as_ref()
                .is_some_and(|c| (c.kind, c.site, &c.variable) == (f.kind, f.site, &f.variable))
        };
        Scene {
            model: session.model(),
            process: session.process(),
            catalog: session.catalog(),
            findings,
            finding: findings.iter().position(current),
            events: session.len(),
            memory: session.memory(),
            query: &self.query,
            live: session.state().is_some(),
            typing: self.typing,
            theme: &self.theme,
        }
    }
}
