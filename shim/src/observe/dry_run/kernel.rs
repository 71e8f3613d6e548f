//! Runs a kernel ahead with the pages of bad data protected, and those around each mapping.

use super::KERNEL_LIMIT;
use super::recorder::{Recorder, Region};
use super::stepper::{ALLOWANCE, Guard, SAMPLED, WHILE_FILLING};
use crate::base::arch::PAGE;
use crate::base::pages;
use crate::observe::{Code, Context, Kernel};
use accscope_engine::{AccessKind, BAD_ON_DEVICE, Mapping, STALE_ON_DEVICE, overlap, shift};
use std::ops::Range;

/// Up to so many bad pages are each stepped through for as long as a dry run can afford.
const FEW_PAGES: usize = 16;

struct Reached<'a> {
    mapping: &'a Mapping,
    /// Where the kernel finds it.
    addresses: Range<usize>,
    /// Whether its states are up to date, and some are bad.
    is_bad: bool,
}

pub fn observe(kernel: &Kernel, code: &mut Code, context: &mut Context) {
    let mappings = kernel.reach.iter().filter_map(|&id| context.engine.table().get(id));
    let reached = |mapping| Reached {
        mapping,
        addresses: shift(&(0..mapping.host.len()), context.targets.kernel_address(mapping)),
        is_bad: kernel.current.contains(&mapping.id)
            && mapping.is_judged()
            && mapping.states.any(BAD_ON_DEVICE),
    };
    let reach: Vec<Reached> = mappings.filter(|it| !it.is_descriptor).map(reached).collect();
    let shape = |it: &Reached| {
        let has = BAD_ON_DEVICE.iter().map(|&state| it.is_bad && it.mapping.states.any(&[state]));
        has.fold(it.addresses.len(), |shape, has| shape << 1 | usize::from(has))
    };
    let shapes: Vec<usize> = reach.iter().map(shape).collect();
    let is_urgent = kernel.is_concurrent || reach.iter().any(|it| it.is_bad);
    let budget = &mut *context.budget;
    if reach.is_empty()
        || !(budget.allows(("kernel", kernel.pc, kernel.is_concurrent, shapes))
            || is_urgent && budget.in_grace_period())
    {
        return;
    }
    let libraries = Recorder::libraries();
    let prepare = || {
        let region = |it: &Reached| {
            let region = Region::new(it.mapping, it.addresses.start, None);
            match it.is_bad {
                true => {
                    region.with_bad(it.mapping, BAD_ON_DEVICE, STALE_ON_DEVICE, context.snapshots)
                }
                false => region,
            }
        };
        let recorder = Recorder {
            regions: reach.iter().map(region).collect(),
            off_limits: reach.iter().flat_map(Reached::padding).collect(),
            libraries: libraries.clone(),
            ..Recorder::default()
        };
        (guards(&reach, kernel.is_concurrent), recorder)
    };
    let Some(log) = super::begin(budget, KERNEL_LIMIT, prepare).or_run(code) else { return };
    let swapped: Vec<_> =
        reach.iter().filter(|it| Some(it.addresses.start) != it.mapping.address).collect();
    let to_device = |addresses: &Range<usize>| {
        let global = swapped.iter().find(|it| overlap(&it.addresses, addresses));
        global
            .and_then(|it| Some(it.mapping.address?.wrapping_sub(it.addresses.start)))
            .unwrap_or(0)
    };
    context.report.accesses.extend(log.accesses(to_device));
    let unsure = log.addresses(AccessKind::MaybeWrite);
    for Reached { mapping, addresses, .. } in reach.iter().filter(|it| it.is_bad) {
        context.report.coverage.extend(log.coverage(mapping, addresses.start, &unsure));
    }
}

impl Reached<'_> {
    /// The addresses before it and after it, where it has padding.
    fn padding(&self) -> impl Iterator<Item = Range<usize>> {
        let Range { start, end } = self.addresses;
        self.mapping
            .padding
            .iter()
            .flat_map(move |padding| [padding.start..start, end..padding.end])
    }
}

fn guards(reach: &[Reached], is_concurrent: bool) -> Vec<Guard> {
    let (mut all, mut bad, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    for reached @ Reached { mapping, addresses, is_bad } in reach {
        all.extend(is_concurrent.then(|| pages::around(addresses)));
        if *is_bad {
            let around = |run| pages::around(&shift(&mapping.offsets(&run), addresses.start));
            bad.extend(mapping.states.runs(BAD_ON_DEVICE).into_iter().map(around));
            bad.dedup();
        }
        if let [before, after] = &reached.padding().collect::<Vec<_>>()[..] {
            ends.extend([pages::within(before), pages::around(after)]);
        }
    }
    let count =
        |among: &[Range<usize>]| among.iter().map(|pages| pages.len() / PAGE).sum::<usize>();
    let (sampled, is_few) = ((SAMPLED / count(&all).max(1)).max(1), count(&bad) <= FEW_PAGES);
    let each = if is_few { ALLOWANCE } else { (ALLOWANCE / count(&bad)).max(1) };
    // The stale data of a coarse mapping stays known as such only if every store is seen.
    let needs_stores = |Reached { mapping, .. }: &Reached| {
        mapping.states.any(STALE_ON_DEVICE) && (is_few || !mapping.is_fine())
    };
    let for_writes = if reach.iter().any(needs_stores) { each } else { WHILE_FILLING };
    let at_end = |pages| {
        let is_bad = bad.iter().any(|bad| overlap(bad, &pages));
        let allowance = if is_bad { each.max(SAMPLED) } else { SAMPLED };
        Guard::closed(pages, allowance, allowance, is_bad)
    };
    let all = all.into_iter().map(|pages| Guard::closed(pages, sampled, WHILE_FILLING, false));
    let closed = bad.iter().map(|pages| Guard::closed(pages.clone(), each, for_writes, true));
    all.chain(closed).chain(ends.into_iter().map(at_end)).collect()
}
