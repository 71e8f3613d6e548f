//! `page-thrash`: managed pages bounce between the host and a device.

use super::wording::{Wording, subject};
use super::{Context, Detector, Finding, Findings, Kind, Severity};
use crate::arch::PAGE_BYTES;
use crate::catalog::{Catalog, SiteId};
use crate::event::{DriverCall, EventKind, MigrationCause, ProcessId, Side};
use crate::model::{Block, Model, Moment, Pages, Process};
use crate::text;
use serde::{Deserialize, Serialize};

/// A page that has been there and back this often is worth a note.
const NOTABLE_TRIPS: u32 = 4;
/// For a warning it takes this many trips, and this much moved.
const MANY_TRIPS: u32 = 10;
const MANY_BYTES: u64 = 1_000_000;
/// With more kernels than this for each round trip, the host reads only rarely, as for output.
const MAX_KERNELS_PER_TRIP: u64 = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PageThrash {
    /// What was found in blocks that have been freed, since the model forgets those.
    freed: Findings,
}

impl Detector for PageThrash {
    #[inline]
    fn observe(&mut self, context: &Context, _found: &mut Findings) {
        if let EventKind::Driver(call) = &context.event.kind
            && matches!(call.call, DriverCall::Free { .. } | DriverCall::Control { .. })
            && let Some(process) = context.process()
        {
            for old in process.driver.blocks.managed_freed_at(context.model.events) {
                let finding = judge(old, context.event.process, process, context.catalog);
                finding.into_iter().for_each(|finding| self.freed.add(finding, context.catalog));
            }
        }
    }

    fn conclude(&self, model: &Model, catalog: &Catalog, found: &mut Findings) {
        let live = model.processes.iter().flat_map(|(&id, process)| {
            process.driver.blocks.iter().filter_map(move |block| judge(block, id, process, catalog))
        });
        self.freed.list.iter().cloned().chain(live).for_each(|finding| found.add(finding, catalog));
    }
}

/// The line whose touches pulled the most pages to the host, or to a device.
fn strongest(pages: &Pages, to_host: bool) -> Option<(Moment, Side, u64)> {
    let touches = pages.migrations.iter().filter(|((side, cause, _), _)| {
        *cause == MigrationCause::Touch && (*side == Side::Host) == to_host
    });
    let (&(side, _, site), pulled) = touches.max_by_key(|(_, pulled)| pulled.pages)?;
    Some((Moment { event: pulled.first_event, site }, side, pulled.pages))
}

fn judge(block: &Block, id: ProcessId, process: &Process, catalog: &Catalog) -> Option<Finding> {
    let pages = block.pages.as_deref()?;
    let trips = Some(pages.max_touches / 2).filter(|&trips| trips >= NOTABLE_TRIPS)?;
    let (on_host, _, to_host) = strongest(pages, true)?;
    let (on_device, device, to_device) = strongest(pages, false)?;
    let bytes = pages.moves.saturating_mul(PAGE_BYTES);
    let constant = pages.kernels.end.saturating_sub(pages.kernels.start)
        <= u64::from(trips) * MAX_KERNELS_PER_TRIP;
    let costly = trips >= MANY_TRIPS && bytes >= MANY_BYTES && constant;
    let severity = if costly { Severity::Warning } else { Severity::Note };

    let name = catalog.name(process.name_of(block));
    let subject = subject(name, Some(block.address));
    let message = format!("pages of {subject} went between the host and {device} {trips} times");
    // The host's line is the one to change, where it is known.
    let (back, forth) = (text::counted(to_host, "page"), text::counted(to_device, "page"));
    let mut ends = [
        (on_host, format!("this pulled {back} to the host")),
        (on_device, format!("this pulled {forth} to {device}")),
    ];
    if on_host.site == SiteId::UNKNOWN {
        ends.reverse();
    }
    let [(at, label), (other, others_label)] = ends;
    let mut finding = Finding {
        variable: name.map(str::to_owned),
        host: Some(block.address),
        count: trips.into(),
        label,
        fix: Some(fix(process, Wording::at(at.site, process.dialect, catalog))),
        ..Finding::new(Kind::PageThrash, severity, id, at, message)
    };
    finding.relate(other, others_label);
    let moves = text::counted(pages.moves, "page migration");
    finding.notes.push(format!("that is {moves} in all, or {}", text::bytes(bytes)));
    Some(finding)
}

fn fix(process: &Process, wording: Wording) -> String {
    let kernel = match process.directives {
        0 => "in a kernel".to_owned(),
        _ => format!("under {}", wording.directive("parallel loop", "target teams loop")),
    };
    format!("do the host's work on the device too, {kernel}, or move it out of the loop")
}
