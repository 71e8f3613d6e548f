//! A GPU does not show what a kernel reads. A kernel that was given stale data, and left it alone,
//! probably read it. This is the one place where the shim guesses.

use super::Rule;
use crate::check::{Launch, Verdict, report};
use crate::observe::{Code, Context};
use accscope_engine::{Direction, Mapping, MappingId, STALE_ON_DEVICE, State, Transfer};
use accscope_wire::records::check::Observation;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

/// How much of the first stale run is compared with the host's values.
const COMPARED: usize = 4096;
/// No number is taken to be wider.
const NUMBER: usize = 8;

#[derive(Default)]
pub struct Guesses {
    /// The first stale bytes of each mapping that a running kernel was given.
    suspects: BTreeMap<MappingId, (State, Range<usize>)>,
    /// The mappings whose latest kernel was not waited for by its directive.
    after_async: BTreeSet<MappingId>,
    /// Those that have been guessed at since their last copy.
    reported: BTreeSet<MappingId>,
}

impl Rule for Guesses {
    fn before_kernel(
        &mut self,
        launch: &Launch,
        code: Option<&mut Code>,
        context: &mut Context,
    ) -> Verdict {
        let given =
            launch.reach.given.iter().filter(|id| code.is_none() && !self.reported.contains(id));
        for mapping in
            given.filter_map(|&id| context.engine.table().get(id)).filter(|it| it.is_judged())
        {
            let first_stale = |&state: &State| {
                let offsets = mapping.offsets(mapping.states.runs(&[state]).first()?);
                let offsets = offsets.start..offsets.end.min(offsets.start + COMPARED);
                let differs =
                    state == State::Reverted || mapping.sides_differ(&offsets, context.snapshots);
                differs.then_some((mapping.id, (state, offsets)))
            };
            self.suspects.extend(STALE_ON_DEVICE.iter().find_map(first_stale));
        }
        Verdict::Run
    }

    fn after_kernel(&mut self, launch: &Launch, context: &mut Context) {
        for mapping in launch.kernel.reach.iter().filter_map(|&id| context.engine.table().get(id)) {
            // The host may have written while that kernel ran, which is free to overwrite it.
            let follows_async = self.after_async.remove(&mapping.id);
            self.after_async.extend(launch.is_async.then_some(mapping.id));
            let Some((state, offsets)) = self.suspects.remove(&mapping.id) else { continue };
            self.reported.insert(mapping.id);
            let is_likely = !follows_async
                && is_stale_all_over(mapping, state)
                && !context.targets[mapping.id].layout.is_global();
            let mut guess = report::of_violation(&mapping.kernel_violation(state, &offsets));
            let lane = || mapping.lane_at(offsets.start, state, context.snapshots);
            if let Some(bytes) = is_sparse(mapping, state).then_some(NUMBER).or_else(lane) {
                (guess.is_lane, guess.bytes) = (1, bytes as u64);
            }
            let guess = Observation { is_guess: 1, detail: is_likely.into(), ..guess };
            report::finding(launch.kernel.pc, &guess, &[]);
        }
    }

    fn after_copy(
        &mut self,
        transfer: &Transfer,
        _: Direction,
        _: Duration,
        context: &mut Context,
    ) {
        for mapping in context.engine.table().on_device(transfer.addresses()) {
            self.reported.remove(&mapping.id);
        }
    }

    fn before_unmapping(&mut self, mapping: &Mapping, _: &mut Context) {
        self.after_async.remove(&mapping.id);
        self.reported.remove(&mapping.id);
    }
}

/// Not so where the sides have shared the mapping out. New values may differ in only some words.
fn is_stale_all_over(mapping: &Mapping, state: State) -> bool {
    let (runs, all) = (mapping.states.runs(&[state]), mapping.all().len());
    let span = runs.first().zip(runs.last()).map_or(0, |(first, last)| last.end - first.start);
    let is_spread = 4 * mapping.states.count(&[state]) >= all && (4 * span >= 3 * all || all <= 4);
    is_spread && !mapping.states.any(&[State::DeviceNewer])
}

/// Whether good numbers lie all among the stale ones.
fn is_sparse(mapping: &Mapping, state: State) -> bool {
    let numbers = mapping.states.chunks((NUMBER / mapping.grain).max(1));
    4 * numbers.clone().filter(|it| it.contains(&state)).count() <= 3 * numbers.len()
}
