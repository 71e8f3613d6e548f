//! A run as Perfetto's tracks: directives by thread, queues, transfers, findings and memory.

use super::proto::{self, DebugAnnotation, Packet, TrackDescriptor, TrackEvent};
use super::{Applied, Exporter};
use crate::catalog::{Catalog, SiteId};
use crate::event::{
    Caller, DeviceId, Direction, DriverCall, EventKind, ProcessId, Queue, Route, Stated,
};
use crate::findings::{Analysis, Finding, Kind};
use crate::model::{Model, Outcome, Process};
use crate::report::log;
use crate::text::printable;
use prost::Message;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// A log has no clock, so its events are set this many nanoseconds apart.
const LOG_TICK: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Process,
    Directives(u32),
    Driver(u32),
    Queue(DeviceId, Queue),
    Transfers,
    Findings,
    Memory(DeviceId),
}

/// The process whose tracks are written to.
#[derive(Clone, Copy)]
struct Owner<'a> {
    model: &'a Model,
    process: ProcessId,
}

impl<'a> Applied<'a> {
    fn owner(&self) -> Owner<'a> {
        Owner { model: &self.analysis.model, process: self.event.process }
    }
}

#[derive(Default)]
struct Track {
    uuid: u64,
    /// How many slices are open; or a counter's value.
    level: u64,
}

#[derive(Default)]
pub struct Perfetto {
    /// The tracks of the current trace.
    tracks: BTreeMap<(ProcessId, Lane), Track>,
    last_uuid: u64,
    time: u64,
    /// By kind, first event, place and address.
    findings_shown: FxHashSet<(Kind, u64, SiteId, Option<u64>)>,
    /// Packets that are yet to be written.
    pending: Vec<u8>,
}

impl Exporter for Perfetto {
    fn event(&mut self, applied: &Applied, out: &mut dyn Write) -> io::Result<()> {
        let Applied { event, analysis, .. } = applied;
        let model = &analysis.model;
        let time = match model.run.imported {
            true => model.events.saturating_mul(LOG_TICK),
            false => model.run.began.unwrap_or(0).saturating_add(event.time),
        };
        self.time = time.min(i64::MAX as u64);
        if let Some(process) = model.processes.get(&event.process) {
            self.operation(applied);
            self.transfers(applied);
            self.queues(applied, process);
            self.memory(applied, process);
        }
        for finding in analysis.raised().list.iter().rev() {
            if !self.finding(finding, model) {
                break;
            }
        }
        self.drain(out)
    }

    /// Some findings, such as leaks, follow only from the whole run. What a failure left open ends
    /// with the trace.
    fn end_trace(
        &mut self,
        analysis: &Analysis,
        catalog: &Catalog,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for finding in &analysis.findings(catalog).list {
            self.finding(finding, &analysis.model);
        }
        for ((_, lane), track) in std::mem::take(&mut self.tracks) {
            if !matches!(lane, Lane::Memory(_)) {
                (0..track.level).for_each(|_| self.end_slice(track.uuid));
            }
        }
        self.findings_shown.clear();
        self.drain(out)
    }
}

impl Perfetto {
    fn operation(&mut self, applied: &Applied) {
        let &Applied { event, analysis, catalog, .. } = applied;
        let thread = Lane::Directives(event.thread);
        let (lane, kind, name) = match &event.kind {
            EventKind::Directive(request) => {
                let kind =
                    if request.construct.is_region() { proto::SLICE_BEGIN } else { proto::INSTANT };
                (thread, kind, request.construct.label(request.dialect))
            }
            EventKind::End => return self.close(event.process, thread),
            EventKind::Fatal(_) => (thread, proto::INSTANT, "fatal error"),
            EventKind::Stated(stated) => match **stated {
                Stated::Kernel { .. } => (thread, proto::INSTANT, "kernel"),
                Stated::Mapped(_) => (thread, proto::INSTANT, "map"),
                Stated::Unmapped { .. } => (thread, proto::INSTANT, "release"),
                _ => return,
            },
            EventKind::Driver(call) => (Lane::Driver(event.thread), proto::INSTANT, call.label()),
            _ => return,
        };
        let place = catalog.site(event.site).known_label();
        let name = place.map_or(name.to_owned(), |place| format!("{name} {place}"));
        let what = || vec![words("what", &log::describe(event, analysis.effects(), catalog))];
        self.mark(applied.owner(), lane, kind, &name, what());
        if let EventKind::Directive(request) = &event.kind
            && let Some((device, queue)) = request.device.zip(request.queue)
        {
            let lane = Lane::Queue(device, queue);
            if self.track(applied.owner(), lane).level == 0 {
                self.mark(
                    applied.owner(),
                    lane,
                    proto::SLICE_BEGIN,
                    "not yet waited for",
                    Vec::new(),
                );
            }
            self.mark(applied.owner(), lane, proto::INSTANT, &name, what());
        }
    }

    /// Marks a finding, and returns whether it was new.
    fn finding(&mut self, finding: &Finding, model: &Model) -> bool {
        let is_new =
            self.findings_shown.insert((finding.kind, finding.event, finding.site, finding.host));
        if is_new {
            let name = format!("{}: {}", finding.kind.name(), finding.message);
            let owner = Owner { model, process: finding.process };
            self.mark(owner, Lane::Findings, proto::INSTANT, &name, Vec::new());
        }
        is_new
    }

    fn transfers(&mut self, applied: &Applied) {
        let catalog = applied.catalog;
        let mut moved = |direction, name: &str, bytes| {
            let verb = if direction == Direction::Upload { "upload" } else { "download" };
            let name = format!("{verb} {name}");
            self.mark(
                applied.owner(),
                Lane::Transfers,
                proto::INSTANT,
                name.trim_end(),
                vec![number("bytes", bytes)],
            );
        };
        match &applied.event.kind {
            EventKind::Stated(stated) => {
                if let Stated::Transfer { direction, var, bytes, .. } = **stated {
                    moved(direction, catalog.name(var).unwrap_or_default(), bytes);
                }
            }
            EventKind::Driver(call) if call.caller != Caller::Runtime => match call.call {
                DriverCall::Copy { route: Route::Upload, bytes, .. } => {
                    moved(Direction::Upload, "", bytes)
                }
                DriverCall::Copy { route: Route::Download, bytes, .. } => {
                    moved(Direction::Download, "", bytes)
                }
                _ => {}
            },
            _ => {
                for effect in applied.analysis.effects() {
                    if let Outcome::Moved(direction) = effect.outcome {
                        moved(direction, &log::name(&effect.item, catalog), effect.item.bytes);
                    }
                }
            }
        }
    }

    /// Ends the slice of each queue that the host has now waited for.
    fn queues(&mut self, applied: &Applied, process: &Process) {
        let EventKind::Directive(request) = &applied.event.kind else { return };
        let Some(device) = request.device.filter(|_| !request.waits.is_empty()) else { return };
        let id = applied.event.process;
        let lane = |number| (id, Lane::Queue(device, Queue(number)));
        let is_busy =
            |queue| process.devices.get(&device).is_some_and(|d| d.queues.contains_key(&queue));
        let lanes = self.tracks.range(lane(i32::MIN)..=lane(i32::MAX)).map(|(&(_, lane), _)| lane);
        let idle: Vec<_> = lanes
            .filter(|&lane| matches!(lane, Lane::Queue(_, queue) if !is_busy(queue)))
            .collect();
        idle.into_iter().for_each(|lane| self.close(id, lane));
    }

    fn memory(&mut self, applied: &Applied, process: &Process) {
        for &device in process.devices.keys() {
            let (bytes, lane) = (process.bytes_in_use(device), Lane::Memory(device));
            if bytes
                != self.tracks.get(&(applied.event.process, lane)).map_or(0, |track| track.level)
            {
                let track = self.track(applied.owner(), lane);
                track.level = bytes;
                let (track_uuid, counter_value) =
                    (track.uuid, Some(bytes.try_into().unwrap_or(i64::MAX)));
                self.emit(TrackEvent {
                    r#type: proto::COUNTER,
                    track_uuid,
                    counter_value,
                    ..Default::default()
                });
            }
        }
    }

    fn mark(
        &mut self,
        owner: Owner,
        lane: Lane,
        kind: i32,
        name: &str,
        mut details: Vec<DebugAnnotation>,
    ) {
        let track = self.track(owner, lane);
        track.level += u64::from(kind == proto::SLICE_BEGIN);
        details.push(number("event", owner.model.events));
        let (track_uuid, name) = (track.uuid, Some(printable(name).into_owned()));
        self.emit(TrackEvent {
            r#type: kind,
            track_uuid,
            name,
            debug_annotations: details,
            counter_value: None,
        });
    }

    fn close(&mut self, process: ProcessId, lane: Lane) {
        if let Some(track) = self.tracks.get_mut(&(process, lane)).filter(|track| track.level > 0) {
            track.level -= 1;
            let uuid = track.uuid;
            self.end_slice(uuid);
        }
    }

    fn end_slice(&mut self, track_uuid: u64) {
        self.emit(TrackEvent { r#type: proto::SLICE_END, track_uuid, ..Default::default() });
    }

    /// Describes the track when it is first used.
    fn track(&mut self, owner: Owner, lane: Lane) -> &mut Track {
        let key = (owner.process, lane);
        if !self.tracks.contains_key(&key) {
            let parent_uuid =
                (lane != Lane::Process).then(|| self.track(owner, Lane::Process).uuid);
            self.last_uuid += 1;
            let uuid = self.last_uuid;
            let track_descriptor =
                Some(TrackDescriptor { uuid, parent_uuid, ..describe(lane, uuid, owner) });
            self.push(Packet { track_descriptor, ..Default::default() });
            self.tracks.insert(key, Track { uuid, level: 0 });
        }
        self.tracks.entry(key).or_default()
    }

    fn emit(&mut self, event: TrackEvent) {
        self.push(Packet {
            timestamp: Some(self.time),
            track_event: Some(event),
            ..Default::default()
        });
    }

    fn push(&mut self, packet: Packet) {
        let trace =
            proto::Trace { packet: Some(Packet { trusted_packet_sequence_id: 1, ..packet }) };
        trace.encode(&mut self.pending).expect("a vector has room");
    }

    fn drain(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let written = out.write_all(&self.pending);
        self.pending.clear();
        written
    }
}

/// Whether these bytes begin as every export does, with the track of a process that is numbered 1.
pub fn is_start(bytes: &[u8]) -> bool {
    const PACKET_FIELD: &[u8] = &[0x0a];
    let process = || {
        let packet = Packet::decode_length_delimited(bytes.strip_prefix(PACKET_FIELD)?).ok()?;
        packet.track_descriptor.filter(|track| track.uuid == 1)?.process
    };
    process().is_some_and(|process| process.pid == 1)
}

fn describe(lane: Lane, uuid: u64, owner: Owner) -> TrackDescriptor {
    let name = match lane {
        Lane::Process => {
            // Real process ids clash between hosts, and Perfetto would merge such processes.
            let process =
                proto::ProcessDescriptor { pid: uuid as i32, process_name: process_name(owner) };
            return TrackDescriptor { process: Some(process), ..Default::default() };
        }
        Lane::Directives(thread) => format!("directives, thread {thread}"),
        Lane::Driver(thread) => format!("driver calls, thread {thread}"),
        Lane::Queue(device, queue) => format!("{queue}, device {device}"),
        Lane::Transfers => "transfers".to_owned(),
        Lane::Findings => "findings".to_owned(),
        Lane::Memory(device) => format!("memory in use, device {device}"),
    };
    let counter = proto::CounterDescriptor { unit: proto::UNIT_SIZE_BYTES };
    let counter = matches!(lane, Lane::Memory(_)).then_some(counter);
    TrackDescriptor { name: Some(name), counter, ..Default::default() }
}

fn process_name(Owner { model, process }: Owner) -> String {
    let info = model.processes.get(&process).map(|process| process.info.clone());
    let info = info.unwrap_or_default();
    let program = info.program.or(model.run.command.first().cloned());
    let parts = [
        program,
        info.rank.map(|rank| format!("rank {rank}")),
        info.pid.map(|pid| format!("pid {pid}")),
    ];
    printable(&parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).into_owned()
}

fn words(name: &str, value: &str) -> DebugAnnotation {
    DebugAnnotation {
        name: name.to_owned(),
        string_value: Some(value.to_owned()),
        uint_value: None,
    }
}

fn number(name: &str, value: u64) -> DebugAnnotation {
    DebugAnnotation { name: name.to_owned(), string_value: None, uint_value: Some(value) }
}
