//! Holds the vector clocks against a graph with an edge for every wait.

use accscope_engine::order::{Clocks, Use, UseKind, Work};
use fastrand::Rng;
use std::collections::BTreeSet;

/// A device and one of its queues.
type Queue = (u8, u8);

struct Operation {
    work: Work<Queue, ()>,
    /// The numbers of all operations that are over before it begins.
    follows: BTreeSet<usize>,
}

#[test]
fn operations_race_just_where_a_byte_is_written_with_no_path_between() {
    let (mut races, mut ordered) = (0, 0);
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (mut clocks, mut operations) = (Clocks::default(), Vec::<Operation>::new());
        for _ in 0..30 {
            let device = random.u8(..2);
            let queue = (random.u8(..4) > 0).then(|| (device, random.u8(..3)));
            let waits: Vec<Queue> = (0..random.u8(..3)).map(|_| (device, random.u8(..3))).collect();
            clocks.submit(queue, |other| waits.contains(&other));
            let (start, kind) =
                (random.u64(..8), [UseKind::Read, UseKind::Write][random.usize(..2)]);
            let hosts = start..start + random.u64(1..4);
            let own = Use { kind, hosts, mapping: (0, device.into()), variable: () };
            let work =
                Work { stamp: clocks.stamp(queue), is_kernel: true, uses: vec![own.clone()] };

            let mut follows = BTreeSet::new();
            for (number, earlier) in operations.iter().enumerate() {
                let theirs = earlier.work.stamp.queue;
                if theirs.is_none_or(|theirs| Some(theirs) == queue || waits.contains(&theirs)) {
                    follows.extend(earlier.follows.iter().copied().chain([number]));
                }
            }
            for (number, earlier) in operations.iter().enumerate() {
                let theirs = &earlier.work.uses[0];
                let conflicts = theirs.mapping == own.mapping
                    && own.hosts.clone().any(|byte| theirs.hosts.contains(&byte))
                    && [theirs.kind, own.kind].contains(&UseKind::Write);
                let is_race = conflicts && !follows.contains(&number);
                assert_eq!(earlier.work.race(&work).is_some(), is_race, "seed {seed}");
                races += usize::from(is_race);
                ordered += usize::from(conflicts && !is_race);
            }
            let is_last = queue.is_none() && follows.len() == operations.len();
            assert!(queue.is_some() || clocks.is_settled() == is_last, "seed {seed}");
            operations.push(Operation { work, follows });
        }
    }
    assert!(races > 1000 && ordered > 1000, "{races} races, {ordered} ordered conflicts");
}
