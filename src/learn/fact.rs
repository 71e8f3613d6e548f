//! What the model can tell about a moment, for checking a prediction.

use crate::catalog::VarId;
use crate::event::{Direction, EventKind, Freshness, Modifiers};
use crate::model::{Mapping, Model, Outcome};
use crate::tui::Session;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::ops::RangeInclusive;

/// Each but `Fails` names its variable.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fact {
    /// Whether it is in the table.
    Present(String),
    Structured(String),
    Dynamic(String),
    /// `mapped`, `mirror` or `managed`.
    Kind(String),
    /// `host`, `device` or `neither`.
    Newer(String),
    /// Whether the step's own events move it.
    Copies(String),
    /// How many times it has gone to the device so far.
    Uploads(String),
    /// Whether the run fails before its next directive.
    Fails,
}

impl Fact {
    /// The answer just after a step's events.
    pub fn evaluate(&self, session: &Session, own: RangeInclusive<u64>) -> Result<String> {
        let (catalog, process) = (session.catalog(), session.stamp().process);
        let (mut model, mut effects, mut history) = (Model::default(), Vec::new(), Vec::new());
        for entry in super::plan::entries(session, 0).take_while(|e| e.number <= *own.end()) {
            model.apply(&entry.event, catalog, &mut effects);
            let ours = effects.drain(..).filter(|_| entry.event.process == process);
            history.extend(ours.map(|effect| (entry.number, effect)));
        }
        let is = |var: VarId, name: &str| {
            catalog.name(var).is_some_and(|known| known.eq_ignore_ascii_case(name))
        };
        let row = |name: &str| -> Option<&Mapping> {
            let devices = model.processes.get(&process)?.devices.values();
            devices.flat_map(|d| d.table.rows()).find(|row| !row.descriptor && is(row.var, name))
        };
        let mapped =
            |name: &str| row(name).with_context(|| format!("`{name}` is not mapped there"));
        let moves = |name: &str| -> Result<Vec<(u64, Direction)>> {
            let concerns = history.iter().filter(|(_, effect)| {
                is(effect.item.var, name) && !effect.item.has(Modifiers::DESCRIPTOR)
            });
            ensure!(concerns.clone().next().is_some(), "no directive so far has `{name}`");
            let moved = concerns.filter_map(|(event, effect)| match effect.outcome {
                Outcome::Moved(direction) => Some((*event, direction)),
                _ => None,
            });
            Ok(moved.collect())
        };
        let yes = |holds: bool| if holds { "yes" } else { "no" }.to_owned();
        Ok(match self {
            Self::Present(name) => yes(row(name).is_some()),
            Self::Structured(name) => mapped(name)?.structured.to_string(),
            Self::Dynamic(name) => mapped(name)?.dynamic.to_string(),
            Self::Kind(name) => mapped(name)?.kind.label().to_owned(),
            Self::Newer(name) => match &mapped(name)?.coherence {
                known if known.has(Freshness::DeviceNewer) => "device".to_owned(),
                known if known.has(Freshness::HostNewer) => "host".to_owned(),
                _ => "neither".to_owned(),
            },
            Self::Copies(name) => yes(moves(name)?.iter().any(|(event, _)| own.contains(event))),
            Self::Uploads(name) => {
                moves(name)?.iter().filter(|(_, way)| *way == Direction::Upload).count().to_string()
            }
            Self::Fails => {
                let later = super::plan::entries(session, *own.start());
                let mut until_next = later
                    .filter(|entry| entry.event.process == process)
                    .take_while(|entry| !matches!(entry.event.kind, EventKind::Directive(_)));
                yes(until_next.any(|entry| matches!(entry.event.kind, EventKind::Fatal(_))))
            }
        })
    }
}
