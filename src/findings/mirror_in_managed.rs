//! `mirror-in-managed`: `declare` gave a variable in managed memory a second copy.

use super::wording::{Wording, subject};
use super::{Context, Detector, Finding, Findings, Kind, Severity};
use crate::catalog::Catalog;
use crate::event::{Construct, EventKind, MappingKind, Memory, Stated};
use crate::model::{Effect, Mapping, Model, Moment, Outcome};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Where older drivers put device and managed memory. Linux puts nothing of the host's there.
const DRIVER_ADDRESSES: Range<u64> = 1 << 33..1 << 40;

const SYMPTOMS: [Kind; 3] = [Kind::StaleHost, Kind::StaleDevice, Kind::UninitializedDevice];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MirrorInManaged;

impl Detector for MirrorInManaged {
    #[inline]
    fn observe(&mut self, context: &Context, found: &mut Findings) {
        let may_mirror = match &context.event.kind {
            EventKind::Directive(request) => {
                matches!(request.construct, Construct::Data | Construct::EnterData)
            }
            EventKind::Stated(stated) => matches!(**stated, Stated::Mapped(_)),
            _ => false,
        };
        let created =
            context.effects.iter().filter(|e| may_mirror && e.outcome == Outcome::Created);
        for finding in created.filter_map(|effect| judge(effect, context)) {
            found.add(finding, context.catalog);
        }
    }

    /// What the checks saw go wrong with such a variable is this finding's symptom.
    fn conclude(&self, _model: &Model, _catalog: &Catalog, found: &mut Findings) {
        let is_cause =
            |f: &Finding| f.kind == Kind::MirrorInManaged && f.is_alarm() && f.variable.is_some();
        let mut causes: Vec<_> = found.list.extract_if(.., |finding| is_cause(finding)).collect();
        for cause in &mut causes {
            let variable = cause.variable.clone();
            let follows = |f: &mut Finding| SYMPTOMS.contains(&f.kind) && f.variable == variable;
            for symptom in found.list.extract_if(.., follows) {
                cause.severity = cause.severity.min(symptom.severity);
                cause.relate(Moment { event: symptom.event, site: symptom.site }, symptom.message);
            }
        }
        found.list.append(&mut causes);
    }
}

fn judge(effect: &Effect, context: &Context) -> Option<Finding> {
    let (process, imported) = (context.process()?, context.model.run.imported);
    let block = process.driver.blocks.find(effect.item.host);
    let block = block.filter(|block| block.memory == Memory::Managed);
    if block.is_none() && !imported {
        return None;
    }
    let row = process.devices.get(&effect.device)?.table.find(effect.item.host, 0)?;
    if row.kind != MappingKind::Mirror || row.descriptor {
        return None;
    }
    let mut finding = explain(row, context);
    if block.is_none() {
        // A log does not say what is managed, but its addresses may.
        let addresses = [row.host, row.device_address?];
        addresses.iter().all(|address| DRIVER_ADDRESSES.contains(address)).then_some(())?;
        finding.severity = Severity::Note;
        finding.notes.push(format!(
            "the log does not say that it is managed, but its host address {:#x} lies among the device's",
            row.host
        ));
    }
    Some(finding)
}

fn explain(row: &Mapping, context: &Context) -> Finding {
    let name = context.catalog.name(row.var);
    let subject = subject(name, Some(row.host));
    let message = format!("{subject} is in managed memory, yet has a mirror on the device");
    let dialect = context.process().map(|process| process.dialect).unwrap_or_default();
    let list = name.unwrap_or("...");
    let region = Wording::at(row.made.site, dialect, context.catalog)
        .directive(&format!("data create({list})"), &format!("target data map(alloc: {list})"));
    Finding {
        variable: name.map(str::to_owned),
        host: Some(row.host),
        label: "`declare` makes a second copy, which does not migrate".to_owned(),
        notes: vec![
            "kernels use the mirror and the host uses the managed pages, so neither sees what the other wrote".to_owned(),
            "an `update` may not help: a runtime can skip it for managed memory".to_owned(),
        ],
        fix: Some(format!("use a {region} region in place of `declare create`")),
        ..context.finding(Kind::MirrorInManaged, Severity::Warning, message)
    }
}
