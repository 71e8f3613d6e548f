//! `invalid-free`: device memory was freed twice, or something was freed that is no allocation.

use super::wording::{self, Wording};
use super::{Context, Detector, Finding, Findings, Kind, Severity};
use crate::catalog::VarId;
use crate::event::*;
use crate::model::{Moment, Process};
use crate::text;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How many freed blocks of `acc_malloc` and `omp_target_alloc` are remembered.
const MAX_FREED: usize = 1024;

/// The allocation that a freed address lies in.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Allocation {
    address: u64,
    bytes: u64,
    var: VarId,
    made: Moment,
    freed: Option<Moment>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InvalidFrees {
    /// The offload runtime's blocks. It does not refuse every bad free, so they are followed here.
    raw: BTreeMap<(ProcessId, u64), Allocation>,
    freed: usize,
    /// The event of the latest free that the driver was asked for.
    attempted: u64,
}

impl Detector for InvalidFrees {
    #[inline]
    fn observe(&mut self, context: &Context, found: &mut Findings) {
        let finding = match &context.event.kind {
            EventKind::Directive(request @ Directive { construct: Construct::Malloc, .. }) => {
                return self.allocate(request, context);
            }
            EventKind::Directive(request @ Directive { construct: Construct::Free, .. }) => {
                self.free(request, context)
            }
            EventKind::Driver(Driver { call: DriverCall::Free { .. }, .. }) => {
                return self.attempted = context.model.events;
            }
            EventKind::Driver(Driver { call: DriverCall::Failed(failure), caller, .. }) => {
                self.refused(failure, *caller, context)
            }
            _ => return,
        };
        finding.into_iter().for_each(|finding| found.add(finding, context.catalog));
    }
}

impl InvalidFrees {
    fn allocate(&mut self, request: &Directive, context: &Context) {
        if self.freed > MAX_FREED {
            self.raw.retain(|_, block| block.freed.is_none());
            self.freed = 0;
        }
        for &Item { host: address, bytes, var, .. } in &request.items {
            let block = Allocation { address, bytes, var, made: context.now(), freed: None };
            self.raw.insert((context.event.process, address), block);
        }
    }

    fn free(&mut self, request: &Directive, context: &Context) -> Option<Finding> {
        let (id, process) = (context.event.process, context.process()?);
        let address =
            request.items.first().map(|item| item.host).filter(|&address| address != 0)?;
        let block = self.raw.range_mut((id, 1)..=(id, address)).next_back().map(|(_, block)| block);
        let block = block.filter(|block| address - block.address < block.bytes.max(1));
        if let Some(block @ Allocation { freed: None, .. }) = block {
            if block.address != address {
                return Some(explain(address, Some(*block), context));
            }
            block.freed = Some(context.now());
            self.freed += 1;
            return None;
        }
        // A runtime that shares CUDA's allocator also frees what the program got from that.
        let drivers = process.driver.blocks.find(address);
        let unseen = context.model.lost > 0 || context.model.run.imported;
        if unseen
            || request.device.is_none()
            || drivers.is_some_and(|b| b.caller != Caller::Runtime)
        {
            return None;
        }
        let mut finding =
            explain(address, block.copied().filter(|b| b.address == address), context);
        if finding.related.is_empty() {
            cite_mapping(address, process, context, &mut finding);
        }
        Some(finding)
    }

    fn refused(&self, failure: &Failure, caller: Caller, context: &Context) -> Option<Finding> {
        let Cause::BadFree { address, .. } = failure.cause else { return None };
        let blocks = &context.process().filter(|_| caller != Caller::Runtime)?.driver.blocks;
        let live = blocks.find(address);
        let old = blocks.last_freed(address).filter(|_| live.is_none());
        let block = live.or(old.map(|old| &old.block));
        let allocation = block.map(|block| Allocation {
            address: block.address,
            bytes: block.bytes,
            var: block.var,
            made: block.made,
            // The model took this very call for a free that would succeed.
            freed: old.map(|old| old.at).filter(|at| at.event != self.attempted),
        });
        let mut finding = explain(address, allocation, context);
        finding.notes.push(format!("`{}` returned {}", failure.function, failure.name));
        if old.is_some_and(|old| old.with_context) {
            finding.severity = Severity::Warning;
            finding.message = finding.message.replace("twice", "after its context was destroyed");
            finding.fix = Some("free it before the device is reset, or not at all".to_owned());
        } else if let Some(block) = block.filter(|block| block.address == address)
            && allocation.is_some_and(|allocation| allocation.freed.is_none())
        {
            finding.fix = Some(format!(
                "it is {} memory: use `{}`",
                block.memory.label(),
                block.memory.freed_by()
            ));
        } else if caller == Caller::Library && allocation.is_none() {
            // Communication libraries unpin memory without knowing whether it is pinned.
            finding.severity = Severity::Note;
        }
        Some(finding)
    }
}

fn explain(address: u64, allocation: Option<Allocation>, context: &Context) -> Finding {
    let name = allocation.and_then(|allocation| context.catalog.name(allocation.var));
    let subject =
        name.map_or(format!("the allocation at {address:#x}"), |name| format!("`{name}`"));
    let (message, label, fix) = match allocation {
        Some(Allocation { freed: Some(_), .. }) => (
            format!("{subject} was freed twice"),
            "freed again here",
            "free it once, and set the pointer to null when you do",
        ),
        Some(inner) if inner.address != address => (
            format!(
                "an address {} into an allocation was freed",
                text::bytes(address - inner.address)
            ),
            "this is not where the allocation starts",
            "free the address that the allocation returned",
        ),
        Some(_) => (
            format!("{subject} was freed by the wrong function"),
            "this frees another kind of memory",
            "free it with the counterpart of the function that allocated it",
        ),
        None => (
            format!("{address:#x} was freed, but is no allocation on the device"),
            "nothing was allocated at this address",
            "check that the pointer came from a device allocation, and is not the host's copy",
        ),
    };
    let mut finding = Finding {
        variable: name.map(str::to_owned),
        label: label.to_owned(),
        fix: Some(fix.to_owned()),
        ..context.finding(Kind::InvalidFree, Severity::Error, message)
    };
    if let Some(Allocation { made, freed, bytes, .. }) = allocation {
        freed.into_iter().for_each(|freed| finding.relate(freed, "first freed here"));
        finding.relate(made, format!("{} was allocated here", text::bytes(bytes)));
    }
    finding
}

/// A mapping's memory belongs to the runtime, by either of its addresses.
fn cite_mapping(address: u64, process: &Process, context: &Context, finding: &mut Finding) {
    let mut rows = process.devices.values().flat_map(|device| device.table.rows());
    let Some(row) = rows.find(|row| row.host == address || row.device_address == Some(address))
    else {
        return;
    };
    finding.variable = context.catalog.name(row.var).map(str::to_owned);
    let subject = wording::subject(finding.variable.as_deref(), Some(row.host));
    finding.message = format!("{subject} was freed as if it were raw device memory, but is mapped");
    finding.label = "this is a mapping's address".to_owned();
    finding.relate(row.made, "it was mapped here");
    let wording = Wording::at(row.made.site, process.dialect, context.catalog);
    let name = finding.variable.as_deref().unwrap_or("...");
    finding.fix = Some(format!("release a mapping with {}", wording.exit(name)));
}
