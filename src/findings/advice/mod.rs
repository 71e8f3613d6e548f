//! Turns a finding's remedies into advice in the program's own words, and into edits where they
//! are certain.
//!
//! A remedy comes from one moment of the run, but an edit runs every time that its line does. So
//! this waits for the whole run's [`History`], and reads the source around each place.

mod absent;
mod advisor;
mod clauses;
mod copies;
mod extents;
mod history;
mod later_uses;
mod lifetimes;
mod placing;
mod pointers;
mod stores;
mod waits;
mod writers;

pub use history::History;

use super::{Finding, Findings, Kind, Remedy};
use crate::catalog::Catalog;
use crate::event::Direction;
use crate::model::Model;
use crate::symbols::Outlines;
use advisor::{Advice, Advisor};

pub fn advise(found: &mut Findings, history: &History, model: &Model, catalog: &Catalog) {
    let outlines = Outlines::new(catalog);
    for finding in found.list.iter_mut().filter(|finding| !finding.remedies.is_empty()) {
        let Some(process) = model.processes.get(&finding.process) else { continue };
        let advisor = Advisor {
            outlines: &outlines,
            history,
            catalog,
            process,
            from: finding.site,
            variable: finding.variable.as_deref(),
        };
        let Some(advice) = combined(&advisor, &finding.remedies) else { continue };
        let devices = process.devices.values().filter(|it| it.table.peak_bytes() > 0);
        if devices.count() > 1 && finding.remedies.iter().any(adds_directive) {
            // Which one is current at a line cannot be told from the text.
            finding.fix = Some(advice.text + ", for the device that has the data");
            continue;
        }
        finding.fix = Some(advice.text);
        // An edit is known to be safe only from all the events, and from the very source that was run.
        if finding.is_alarm() && !model.run.imported && model.lost == 0 {
            finding.edits = advice.edits;
        }
    }
    withhold_partial_edits(found, catalog);
}

fn adds_directive(remedy: &Remedy) -> bool {
    use Remedy::{CopyOut, Finalize, KeepStore, MapTargets, NoCopyOut, TurnRound, Widen};
    !matches!(
        remedy,
        CopyOut { .. }
            | NoCopyOut { .. }
            | KeepStore { .. }
            | Finalize { .. }
            | MapTargets { .. }
            | TurnRound { .. }
            | Widen { .. }
    )
}

/// Advice for all the remedies, which has edits only if each of them has.
fn combined(advisor: &Advisor, remedies: &[Remedy]) -> Option<Advice> {
    let mut all = advice(advisor, &remedies[0])?;
    // An update may make the copy back needless, or harmful, and only another run can tell.
    let has = |is_it: fn(&Remedy) -> bool| remedies.iter().any(is_it);
    if has(|it| matches!(it, Remedy::Download { .. }))
        && has(|it| matches!(it, Remedy::CopyOut { .. }))
    {
        all.edits.clear();
    }
    for (index, remedy) in remedies.iter().enumerate().skip(1) {
        if all.edits.is_empty() {
            break;
        }
        if remedies[..index].iter().any(|earlier| {
            copies::covers(advisor, earlier, remedy) || waits::covers(advisor, earlier, remedy)
        }) {
            continue;
        }
        match advice(advisor, remedy).filter(|more| !more.edits.is_empty()) {
            Some(more) if more.edits.iter().all(|edit| all.edits.contains(edit)) => {}
            Some(more) => {
                all.text += &format!("; and {}", more.text);
                all.edits.extend(more.edits);
            }
            None => all.edits.clear(),
        }
    }
    Some(all)
}

/// `None` leaves the detector's own words.
fn advice(advisor: &Advisor, remedy: &Remedy) -> Option<Advice> {
    match *remedy {
        Remedy::Download { data, .. }
        | Remedy::TurnRound { data, .. }
        | Remedy::Upload { data, .. }
        | Remedy::CopyOut { data, .. }
            if copies::holds_pointers(advisor, data) =>
        {
            copies::by_member(advisor, data)
        }
        Remedy::Unknown | Remedy::WithLeak => None,
        Remedy::Download { data, kernel, used, unmatched } => unmatched
            .and_then(|enter| lifetimes::match_enter(advisor, data, enter))
            .or_else(|| copies::download(advisor, data, kernel, used)),
        Remedy::TurnRound { data, update } => {
            copies::reverse(advisor, data, update, Direction::Download)
        }
        Remedy::Upload { data, write, used } => copies::upload(advisor, data, write, used),
        Remedy::CopyIn { data, kernel } => clauses::copy_in(advisor, data, kernel),
        Remedy::CopyOut { data, clause, kernel } => {
            clauses::copy_out(advisor, data, clause, kernel)
        }
        Remedy::NoCopyOut { data } => clauses::no_copy_out(advisor, data),
        Remedy::KeepStore { kernel, ref name } => {
            stores::keep(advisor, advisor.kernel(kernel)?, name)
        }
        Remedy::Wait { queued, before, at_end } => waits::wait(advisor, queued, before, at_end),
        Remedy::ExitBefore { data, free, finalize } => {
            lifetimes::exit_before(advisor, data, free, finalize)
        }
        Remedy::ExitAtEnd { data, has_ended } => lifetimes::exit_at_end(advisor, data, has_ended),
        Remedy::Finalize { exit } => lifetimes::finalize(advisor, exit),
        Remedy::MapTargets { kernel, ref pointers, parent } => {
            pointers::map_targets(advisor, kernel, pointers, parent)
        }
        Remedy::MapRows { table, row, kernel } => pointers::map_rows(advisor, table, row, kernel),
        Remedy::MapParent { kernel, ref parent, ref members } => {
            pointers::map_parent(advisor, kernel, parent, members)
        }
        Remedy::ParentFirst { member } => pointers::parent_first(advisor, member),
        Remedy::Map { at, ref name, siblings } => absent::map(advisor, at, name, siblings),
        Remedy::ExtendRegion { region, update } => absent::extend_region(advisor, region, update),
        Remedy::Widen { data, kernel, reach } => clauses::widen(advisor, data, kernel, reach),
        Remedy::KeepOnDevice { kernel } => lifetimes::keep_on_device(advisor, kernel),
    }
}

/// Alarms with a variable or a line in common may be one bug, which half an edit does not mend.
/// So may any two races, since one wait orders all the data of its queue.
fn withhold_partial_edits(found: &mut Findings, catalog: &Catalog) {
    let sites = |finding: &Finding| {
        let related = finding.related.iter().map(|related| related.site);
        related.chain([finding.site]).collect::<Vec<_>>()
    };
    let is_left_by = |mended: &Finding, other: &Finding| {
        let is_same_data = other.variable.is_some() && other.variable == mended.variable;
        let goes_too =
            is_same_data && mended.kind == Kind::Leak && other.remedies == [Remedy::WithLeak];
        let shares_line = || {
            let own = sites(mended);
            sites(other).iter().any(|&site| own.iter().any(|&own| catalog.same_place(own, site)))
        };
        // Waste is no part of a wrong result.
        let matters = other.is_alarm() && other.kind != Kind::RedundantTransfer;
        // Other edits are made for the section as it is.
        let changes_section = [mended, other].iter().any(|it| it.kind == Kind::OutOfBounds);
        let is_left = other.edits.is_empty() || changes_section && other.kind != mended.kind;
        let are_races = [mended, other].iter().all(|it| it.kind == Kind::AsyncHazard);
        matters && is_left && !goes_too && (is_same_data || are_races || shares_line())
    };
    let is_partial = |mended: &Finding| {
        !mended.edits.is_empty() && found.list.iter().any(|other| is_left_by(mended, other))
    };
    let partial: Vec<bool> = found.list.iter().map(is_partial).collect();
    for (finding, _) in found.list.iter_mut().zip(partial).filter(|(_, partial)| *partial) {
        finding.edits.clear();
    }
}
