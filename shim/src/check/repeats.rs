//! Keeps a repeated launch on a GPU from costing more for each mapping that it can reach.
//!
//! A kernel may take microseconds and reach hundreds of mappings through one struct. The engine calls
//! most of those *settled*: one more unwatched kernel changes nothing about them.

use super::{Checks, Request};
use crate::observe::situations::is_rarely_due;
use accscope_engine::{BAD_ON_DEVICE, MappingId, Pc};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::IntoBytes;

const MAX_REACHES: usize = 1 << 14;

#[derive(Default)]
pub struct Repeats {
    /// By directive and kernel.
    launches: FxHashMap<(Pc, usize), u32>,
    /// By a hash of those and of what the kernel was given.
    reaches: FxHashMap<u64, Traced>,
}

struct Traced {
    /// In order.
    reach: Vec<MappingId>,
    /// Those that the kernel has been found to change.
    written: Vec<MappingId>,
}

pub enum Repeat {
    First,
    Due,
    /// Its reach has to be traced.
    Changed,
    /// The launch is not watched, and only these mappings are concerned.
    Narrowed(Vec<MappingId>),
    /// None is, and the engine has been told of the launch.
    Passed,
}

impl Repeats {
    /// A mapping, or a pointer to one, has come or gone.
    pub fn forget(&mut self) {
        self.reaches.clear();
    }
}

fn key(request: &Request, kernel: usize) -> u64 {
    let place = [request.pc, kernel as u64, request.device.into()];
    let parts = [place.as_bytes(), request.arguments.as_bytes(), request.roots.as_bytes()];
    parts.iter().fold(0, |seed, part| xxh3_64_with_seed(part, seed))
}

impl Checks {
    pub(super) fn repeat(&mut self, request: &Request, kernel: usize) -> Repeat {
        let (place, key) = ((request.pc, kernel), key(request, kernel));
        let launches = self.repeats.launches.entry(place).or_default();
        *launches = launches.saturating_add(1);
        let scheduled = match *launches {
            1 => Repeat::First,
            launches if is_rarely_due(launches) => Repeat::Due,
            _ => Repeat::Changed,
        };
        let traced = self.repeats.reaches.get(&key).filter(|_| !self.situations.has_allowance());
        let Some(Traced { reach, .. }) = traced else { return scheduled };
        let mut ids: Vec<_> = self.engine.stirred(reach).collect();
        let doubtful: Vec<_> = self.engine.doubtful(reach).collect();
        for &id in &ids {
            self.take_host_stores(&self.engine.table()[id].host.clone());
        }
        let situation = ids.iter().chain(&doubtful).fold(0, |all, &id| all ^ self.badness(id));
        let is_new =
            situation != 0 && is_rarely_due(self.situations.count(("repeat", place, situation)));
        if is_new || !matches!(scheduled, Repeat::Changed) {
            return Repeat::Due;
        }
        let Some(traced) = self.repeats.reaches.get(&key) else { return Repeat::Changed };
        self.engine.expect_writes(request.pc, &traced.written);
        if ids.is_empty() {
            self.judge(|engine, _| engine.kernel_passed(request.pc, !doubtful.is_empty()));
            return Repeat::Passed;
        }
        // One is enough for the launch to count as unchecked.
        ids.extend(doubtful.first());
        Repeat::Narrowed(ids)
    }

    /// A hash of which data is bad and roughly how much, or 0 if none is.
    fn badness(&self, id: MappingId) -> u64 {
        let bad = self.engine.table().get(id).filter(|it| it.states.any(BAD_ON_DEVICE));
        bad.map_or(0, |mapping| {
            let amounts =
                BAD_ON_DEVICE.iter().map(|&it| mapping.states.count(&[it]).leading_zeros());
            let amounts = amounts.fold(0_u64, |all, amount| all << 8 | u64::from(amount));
            xxh3_64_with_seed(mapping.host.start.as_bytes(), amounts)
        })
    }

    pub(super) fn remember_reach(&mut self, request: &Request, kernel: usize, reach: &[MappingId]) {
        if self.repeats.reaches.len() == MAX_REACHES {
            self.repeats.forget();
        }
        let is_written = |&id: &MappingId| self.engine.table()[id].is_written_by(request.pc);
        let written = reach.iter().copied().filter(is_written).collect();
        let mut reach = reach.to_vec();
        reach.sort_unstable();
        self.repeats.reaches.insert(key(request, kernel), Traced { reach, written });
    }

    /// A kernel on a GPU has ended, and none of these mappings was compared.
    pub(super) fn settle(&mut self, reach: &[MappingId]) {
        for &id in reach {
            if self.engine.table().get(id).is_some_and(|it| !self.host_marks.is_dirty(&it.host)) {
                self.engine.settle(id);
            }
        }
    }
}
