//! Finds writes by comparing both sides of a mapping with its snapshot. It sees no read, and no store
//! of the value that was there.

use super::{CatchUp, Context, Kernel, Observer};
use accscope_engine::{Changes, Extent, Side};

pub struct Digests;

impl Observer for Digests {
    fn after_kernel(&mut self, kernel: &Kernel, context: &mut Context) {
        for mapping in kernel.current.iter().filter_map(|&id| context.engine.table().get(id)) {
            let request =
                CatchUp { mapping: mapping.id, granules: mapping.all(), with_host: false };
            self.catch_up(&request, context);
        }
    }

    fn host_pauses(&mut self, context: &mut Context) {
        let coverage = &context.report.coverage;
        let protected =
            coverage.iter().filter(|it| it.extent == Extent::FirstStore && it.thread.is_none());
        let current = &mut context.snapshots.host_is_current;
        *current = protected.map(|it| it.mapping).filter(|id| current.contains(id)).collect();
    }

    fn catch_up(&mut self, request: &CatchUp, context: &mut Context) {
        let CatchUp { mapping: id, ref granules, with_host } = *request;
        let Context { engine, targets, snapshots, budget, report, .. } = context;
        let (mapping, handed_out) = (&engine.table()[id], targets[id].handed_out);
        let mut device = Vec::new();
        if handed_out.is_some() || !snapshots.is_device_current(id, engine.kernels()) {
            device = snapshots.compare(mapping, Side::Device, granules.clone(), budget);
        }
        if *granules == mapping.all() {
            snapshots.mark_device_current(id, engine.kernels());
        }
        let skipped = accscope_engine::intersect(&report.unwritten, granules);
        let parts = match skipped.is_empty() {
            true => [granules.clone(), 0..0],
            false => [granules.start..skipped.start, skipped.end..granules.end],
        };
        let compare = |part| snapshots.compare(mapping, Side::Host, part, budget);
        let host = with_host.then(|| parts.into_iter().flat_map(compare).collect());
        report.changes.push(Changes {
            mapping: id,
            granules: granules.clone(),
            device,
            handed_out,
            host,
        });
    }
}
