//! Decides what a failure was, and has the file of that kind explain it. One failure, one finding.
//!
//! The shadow table only predicts that a runtime will refuse a directive. It takes the runtime's
//! own fatal message to make that a finding.

mod causes;
mod driver;

use super::evidence::recent::{Action, Operation};
use super::evidence::{Failure, Prediction, Recent};
use super::{Context, Detector, Finding, Findings, Kind, Severity};
use super::{device_fault, not_present, out_of_memory, partially_present, runtime_error};
use crate::catalog::{SiteId, VarId};
use crate::event::*;
use crate::model::{Effect, Outcome};
use crate::runtime_text::{Cause, RuntimeError};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

impl Failure<'_> {
    /// Takes the name, range and cause from the item that the runtime refused.
    fn settle(&mut self, prediction: &Prediction) {
        let named = |item: &&Item| {
            Some(item.host) == self.reported.host
                && self.reported.bytes.is_none_or(|bytes| bytes == item.bytes)
        };
        let item = *prediction.items.iter().find(named).unwrap_or(&prediction.item);
        (self.at, self.construct) = (prediction.at, Some(prediction.construct));
        self.reported.device = Some(prediction.device);
        (self.item, self.var, self.items) = (Some(item), item.var, prediction.items.clone());
        (self.reported.host, self.reported.bytes) = (Some(item.host), Some(item.bytes));
        self.reported.implicit |= item.has(Modifiers::IMPLICIT);
        let row = self.table().and_then(|table| table.find(item.host, item.bytes));
        self.reported.cause = match row {
            Some(row) if !row.covers(item.host, item.bytes) => Cause::Overlaps,
            Some(_) if item == prediction.item => Cause::Overlaps,
            _ if item == prediction.item || self.reported.cause == Cause::Other => Cause::Absent,
            _ => self.reported.cause,
        };
    }
}

impl Prediction {
    /// Whether it is a finding whatever the runtime does.
    fn is_explained(&self) -> bool {
        self.overlaps && self.construct == Construct::Update
    }
}

/// What is remembered about one process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct ProcessState {
    recent: Recent,
    predictions: Vec<Prediction>,
    /// What a log has said about the failure that comes next.
    refused: Option<(DeviceId, VarId)>,
    suspects: Vec<device_fault::Suspect>,
    /// A pointer that the latest directive detached, though it was not attached.
    loose: Option<VarId>,
    /// After a fatal error, a runtime's clean-up fails too.
    failed: bool,
    driver: driver::DriverErrors,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Failures {
    processes: BTreeMap<ProcessId, ProcessState>,
}

impl Detector for Failures {
    #[inline(always)]
    fn observe(&mut self, context: &Context, found: &mut Findings) {
        let state = self.processes.entry(context.event.process).or_default();
        if let Some(operation) = Operation::of(context.event, context.now()) {
            state.recent.push(operation);
        }
        // A new source of failures gets an arm here that hands `fail` a `RuntimeError`.
        match &context.event.kind {
            EventKind::Directive(request) => state.directive(request, context, found),
            EventKind::End if !state.predictions.is_empty() => {
                state.drop_predictions(context, found)
            }
            EventKind::Fatal(message) => state.fail(RuntimeError::read(message), context, found),
            EventKind::Stated(stated) => match **stated {
                Stated::Refused { device, var } => state.refused = Some((device, var)),
                Stated::Suspect { kernel, is_culprit } => {
                    let at = context.now();
                    state.suspects.push(device_fault::Suspect { kernel, at, is_culprit });
                }
                _ => {}
            },
            EventKind::Driver(call) if call.caller != Caller::Runtime => {
                state.driver_call(call, context, found);
            }
            EventKind::Ended(exit) => state.ended(*exit, context, found),
            // Only the command's status tells how a process that it started has ended.
            EventKind::Finished(exit) => {
                let processes = self.processes.values_mut();
                processes.for_each(|state| state.driver_exit(*exit, context, found));
            }
            _ => {}
        }
    }
}

impl ProcessState {
    fn directive(&mut self, request: &Directive, context: &Context, found: &mut Findings) {
        if !self.predictions.is_empty() {
            self.drop_predictions(context, found);
        }
        self.loose = None;
        if request.construct == Construct::ExitData {
            let is_loose =
                |it: &&Effect| it.outcome == Outcome::Ignored && it.item.clause == Clause::Detach;
            self.loose = context.effects.iter().find(is_loose).map(|effect| effect.item.var);
        }
        // The model stops at a refusal, so it can only be the last effect.
        if let Some(effect) = context.effects.last()
            && matches!(effect.outcome, Outcome::Absent | Outcome::Overlaps)
        {
            self.predictions.push(Prediction {
                at: context.now(),
                thread: context.event.thread,
                device: effect.device,
                construct: request.construct,
                item: effect.item,
                overlaps: effect.outcome == Outcome::Overlaps,
                items: request.items.to_vec(),
            });
        }
        if let Some(prediction) = self
            .predictions
            .last()
            .filter(|p| p.is_explained() && p.at.event == context.model.events)
        {
            self.update_overlapped(prediction, context, found);
        }
        if request.construct == Construct::Malloc
            && let Some(item) = request.items.iter().find(|item| item.host == 0 && item.bytes > 0)
        {
            let (bytes, device) = (Some(item.bytes), request.device);
            let reported = RuntimeError { bytes, device, ..RuntimeError::default() };
            self.allocation_failed(reported, context, found);
        }
    }

    /// libgomp does not check an update's length, and copies whatever lies beyond the mapping.
    fn update_overlapped(&self, prediction: &Prediction, context: &Context, found: &mut Findings) {
        if let Some(mut failure) = self.failure(RuntimeError::default(), context) {
            failure.settle(prediction);
            failure.reported.name = context.catalog.name(failure.var).map(str::to_owned);
            found.add(partially_present::explain(&failure), context.catalog);
        }
    }

    /// An allocation has failed, and the program may well cope.
    fn allocation_failed(&self, reported: RuntimeError, context: &Context, found: &mut Findings) {
        if let Some(failure) = self.failure(reported, context) {
            let finding = out_of_memory::explain(&failure);
            found.add(Finding { severity: Severity::Warning, ..finding }, context.catalog);
        }
    }

    /// The thread has gone on, so what was predicted for it has not happened.
    fn drop_predictions(&mut self, context: &Context, found: &mut Findings) {
        let own = |prediction: &mut Prediction| prediction.thread == context.event.thread;
        for prediction in
            self.predictions.extract_if(.., own).filter(|p| !self.failed && !p.is_explained())
        {
            found.add(runtime_error::disagreement(&prediction, context), context.catalog);
        }
    }

    fn ended(&mut self, exit: Option<Exit>, context: &Context, found: &mut Findings) {
        self.driver_exit(exit, context, found);
        // A runtime that aborts gives no chance to read its message.
        if exit == Some(Exit::Signal(libc::SIGABRT)) && !self.predictions.is_empty() {
            self.fail(RuntimeError::default(), context, found);
        } else if exit == Some(Exit::Code(0)) && !self.failed {
            for prediction in self.predictions.drain(..).filter(|p| !p.is_explained()) {
                found.add(runtime_error::disagreement(&prediction, context), context.catalog);
            }
        }
    }

    fn failure<'a>(
        &'a self,
        mut reported: RuntimeError,
        context: &'a Context<'a>,
    ) -> Option<Failure<'a>> {
        let process = context.process()?;
        let own = |operation: &&Operation| operation.thread == context.event.thread;
        let latest = self.recent.iter().find(own).or(self.recent.iter().next());
        let only = process.devices.keys().next().filter(|_| process.devices.len() == 1);
        // A log may dump several devices, and not say which of them refused.
        let overlapping = process.devices.iter().find_map(|(id, device)| {
            let overlaps = context.model.run.imported && reported.cause == Cause::Overlaps;
            device.table.find(reported.host?, reported.bytes?).filter(|_| overlaps).map(|_| *id)
        });
        reported.device = (reported.device)
            .or(self.refused.map(|(device, _)| device))
            .or(overlapping)
            .or(latest.map(|operation| operation.device))
            .or(only.copied());
        let (mut at, mut construct) = (context.now(), None);
        if let Some(&Operation { at: began, action: Action::Directive(latest), .. }) = latest
            && !context.model.run.imported
            && (at.site == SiteId::UNKNOWN || context.catalog.same_place(at.site, began.site))
        {
            (at, construct) = (began, Some(latest));
        }
        let var = self.refused.map_or(VarId::UNKNOWN, |(_, var)| var);
        let (catalog, recent) = (context.catalog, &self.recent);
        Some(Failure {
            context,
            catalog,
            process,
            recent,
            at,
            reported,
            var,
            construct,
            item: None,
            items: Vec::new(),
        })
    }

    fn fail(&mut self, reported: RuntimeError, context: &Context, found: &mut Findings) {
        if std::mem::replace(&mut self.failed, true) {
            return;
        }
        let Some(mut failure) = self.failure(reported, context) else { return };
        let cause = failure.reported.cause;
        // A message that was read from standard error does not say which thread wrote it.
        let own = self.predictions.iter().find(|p| p.thread == context.event.thread);
        let prediction = own.or(self.predictions.last().filter(|_| cause != Cause::Other));
        if let Some(prediction) = prediction
            && !matches!(cause, Cause::OutOfMemory | Cause::Fault)
        {
            failure.settle(prediction);
        }
        // The thread is stopped at its failure, so the callers are known there for certain.
        let (catalog, fatal) = (context.catalog, context.event.site);
        if catalog.same_place(failure.at.site, fatal)
            && catalog.site(fatal).caller != SiteId::UNKNOWN
        {
            failure.at.site = fatal;
        }
        failure.var = failure.mapped_variable().unwrap_or(failure.var);
        if let Some(name) = context.catalog.name(failure.var) {
            failure.reported.name.get_or_insert_with(|| name.to_owned());
        }
        let mut finding = match failure.reported.cause {
            Cause::Absent | Cause::Overlaps if causes::blame(&failure, found) => return,
            Cause::Absent => not_present::explain(&failure),
            Cause::Overlaps if partially_present::blame_freed(&failure, found) => return,
            Cause::Overlaps => partially_present::explain(&failure),
            Cause::OutOfMemory => out_of_memory::explain(&failure),
            Cause::Fault | Cause::Other if self.already_explained(context, found) => return,
            Cause::Fault => device_fault::explain(&failure, &self.suspects),
            Cause::Uninitialized => device_fault::unwritten_read(&failure, &self.suspects),
            Cause::Other => runtime_error::explain(&failure, self.loose),
        };
        // Such labels only say "here", which means nothing where no place is known.
        if finding.site == SiteId::UNKNOWN
            && !matches!(finding.kind, Kind::NotPresent | Kind::PartiallyPresent)
        {
            finding.label.clear();
        }
        found.add(finding, context.catalog);
    }

    /// Whether a check has seen the cause of a fault, in the latest kernel or since.
    fn already_explained(&self, context: &Context, found: &Findings) -> bool {
        let since = self.recent.kernel.as_ref().or(self.recent.iter().next());
        found.list.iter().any(|finding| {
            let stops = [
                Kind::WrongAddressSpace,
                Kind::UnattachedPointer,
                Kind::OutOfBounds,
                Kind::ReadOnlyDestination,
                Kind::InvalidFree,
                Kind::DeviceFault,
                Kind::AsyncHazard,
                Kind::HostFreedWhileMapped,
            ];
            stops.contains(&finding.kind)
                && finding.severity == Severity::Error
                && finding.processes.contains(&context.event.process)
                && (finding.process != context.event.process
                    || since.is_none_or(|operation| finding.event >= operation.at.event))
        })
    }
}
