//! NVIDIA's runtime, in the model's terms.
//!
//! A record says what was asked, and what the runtime was seen to do. Wherever the two can be
//! compared, the second wins. To compare them, the decoder keeps a model of its own.

mod items;
mod mirror;
mod names;
mod reconcile;
mod repeats;
mod verdict;

use super::{Context, Decoder, Raw};
use crate::catalog::{Catalog, SiteId};
use crate::event::*;
use crate::model::{Effect, Mapping, Model, Process};
use accscope_wire::records::{Record, nvidia as wire};
use rustc_hash::FxHashMap;
use wire::{Action, Part, Role, state};
use zerocopy::{IntoBytes, TryFromBytes};

#[derive(Default)]
pub struct Nvidia {
    names: names::Names,
    repeats: repeats::Repeats,
    shadow: Model,
    /// The shadow names nothing, so this stays empty.
    catalog: Catalog,
    /// Of the latest event.
    effects: Vec<Effect>,
    /// The rows' host addresses, by their device addresses.
    hosts: FxHashMap<(DeviceId, u64), u64>,
    /// Whether `acc_copyin` counts a reference to data that is present, once that has shown.
    routines_count: Option<bool>,
    /// Whether the runtime has given up inside a request.
    is_refusing: bool,
    messages: verdict::MessageReader,
}

/// A record, with its parts.
#[derive(Clone, Copy)]
struct Request<'a> {
    head: &'a wire::Request,
    action: Action,
    parts: &'a [Part],
}

fn role(part: &Part) -> Option<Role> {
    Role::try_read_from_bytes(part.role.as_bytes()).ok()
}

impl<'a> Request<'a> {
    fn is(&self, state: u16) -> bool {
        self.head.state & state != 0
    }

    fn device(&self) -> DeviceId {
        self.head.device
    }

    fn all(&self, role: Role) -> impl Iterator<Item = &'a Part> + use<'a> {
        self.parts.iter().filter(move |part| part.role == role as u32)
    }

    fn construct(&self) -> Option<Construct> {
        Some(match self.action {
            Action::Data | Action::AllocateMirror => Construct::Data,
            Action::Kernel => Construct::Kernel,
            Action::HostData => Construct::HostData,
            Action::EnterData => Construct::EnterData,
            Action::ExitData | Action::FreeMirror => Construct::ExitData,
            Action::Update => Construct::Update,
            Action::Wait => Construct::Wait,
            Action::Malloc => Construct::Malloc,
            Action::Free => Construct::Free,
            Action::Memcpy => Construct::Memcpy,
            Action::SetDevice => Construct::SetDevice,
            Action::Other | Action::End => return None,
        })
    }

    /// With no items yet.
    fn directive(&self, construct: Construct) -> Directive {
        let is_openmp =
            self.all(Role::Item).next().is_some_and(|it| it.flags & wire::flag::OPENMP != 0);
        let queue = |number| match number {
            wire::DEFAULT_QUEUE => Queue::DEFAULT,
            wire::ALL_QUEUES => Queue::ALL,
            number => Queue(number),
        };
        Directive {
            dialect: if is_openmp { Dialect::OpenMp } else { Dialect::OpenAcc },
            construct,
            routine: self.is(state::ROUTINE),
            device: Some(self.device()).filter(|&device| device != wire::ON_HOST),
            queue: (self.head.queue != wire::SYNCHRONOUS).then(|| queue(self.head.queue)),
            waits: self.all(Role::Wait).map(|wait| queue(wait.host as i32)).collect(),
            items: Default::default(),
        }
    }
}

impl Decoder for Nvidia {
    fn decode(&mut self, record: Raw, context: &mut Context) -> Option<()> {
        match record.head.kind {
            wire::Request::KIND => {
                let (head, parts) = record.parts::<wire::Request>()?;
                let action = Action::try_read_from_bytes(head.action.as_bytes()).ok()?;
                let request = Request { head, action, parts: parts.array()? };
                self.is_refusing |= request.is(state::REFUSED) && action != Action::Other;
                if !request.is(state::REFUSED) && !self.is_refusing {
                    self.messages.forget();
                }
                if !self.repeat(request, context) {
                    self.request(request, context);
                }
            }
            wire::Text::KIND => {
                let (text, tail) = record.parts::<wire::Text>()?;
                self.names.define(text.number, tail.text());
            }
            wire::Said::KIND => self.messages.feed(&record.parts::<wire::Said>()?.1.text()),
            wire::GaveUp::KIND => {
                self.catch_up();
                self.gave_up(context);
            }
            _ => return None,
        }
        Some(())
    }
}

impl Nvidia {
    fn request(&mut self, request: Request, context: &mut Context) {
        if request.is(state::PREVIEW) {
            return self.preview(request, context);
        }
        if request.device() != wire::ON_HOST {
            self.introduce(request.device(), context);
        } else if self.device(0).is_none()
            && !matches!(request.action, Action::Other | Action::SetDevice)
        {
            let info = DeviceInfo { kind: DeviceKind::Host, ..DeviceInfo::gpu(0, "OpenACC") };
            self.send(SiteId::UNKNOWN, EventKind::Device(Box::new(info)), context);
        }
        let (site, event) = match (request.action, request.construct()) {
            (Action::AllocateMirror | Action::FreeMirror, _) => {
                (self.mirror(request, context), None)
            }
            (Action::End, _) => self.end(request, context),
            (_, None) => (context.site(context.head.pc), None),
            (_, Some(construct)) => {
                let mut directive = request.directive(construct);
                let texts = self.add_items(request, &mut directive, context);
                let site = self.names.directive(request.head, &mut directive, &texts, context);
                self.list_empty_rows(request, site, context);
                if let Some(item) = directive.items.last().filter(|_| request.is(state::REFUSED)) {
                    let refused = Stated::Refused { device: request.device(), var: item.var };
                    self.state(site, refused, context);
                }
                let event = EventKind::Directive(directive);
                if request.only_counts() && context.stopped.is_none() {
                    self.remember(request, site, &event, context);
                }
                (site, Some(event))
            }
        };
        self.reconcile(request, site, event, context);
    }

    /// Tells a breakpoint what the thread is about to do.
    #[cold]
    fn preview(&mut self, request: Request, context: &mut Context) {
        let Some(construct) = request.construct() else { return };
        let mut directive = request.directive(construct);
        let (site, var) = if request.head.file == 0 {
            let texts = self.add_items(request, &mut directive, context);
            let site = self.names.directive(request.head, &mut directive, &texts, context);
            (site, directive.items.first().map(|item| item.var))
        } else {
            let var = request.parts.first().map(|part| self.names.variable(part.name, context));
            (self.names.place(request.head, context), var)
        };
        let reached = Stated::Reached { construct, var: var.unwrap_or_default() };
        context.emit_at(site, EventKind::Stated(Box::new(reached)));
    }

    fn end(&mut self, request: Request, context: &mut Context) -> (SiteId, Option<EventKind>) {
        let open = self.process().and_then(|process| process.regions.get(&context.head.thread));
        let region = open.and_then(|open| open.last()).filter(|_| !request.is(state::UNOPENED));
        let site = match region.map(|region| (region.directive.construct, region.opened.site)) {
            Some((construct, site)) if construct == Construct::Kernel || request.head.file == 0 => {
                site
            }
            _ if context.head.pc == 0 => SiteId::UNKNOWN,
            _ => self.names.place(request.head, context),
        };
        let ends = !request.is(state::UNOPENED | state::REFUSED);
        (site, ends.then_some(EventKind::End))
    }

    /// Lets the shadow take an event, which the caller then emits.
    fn apply(&mut self, site: SiteId, kind: EventKind, context: &Context) -> EventKind {
        let thread = context.head.thread;
        let event = Event { time: 0, process: ProcessId(0), thread, site, kind };
        self.effects.clear();
        self.shadow.apply(&event, &self.catalog, &mut self.effects);
        event.kind
    }

    fn send(&mut self, site: SiteId, kind: EventKind, context: &mut Context) {
        let kind = self.apply(site, kind, context);
        context.emit_at(site, kind);
    }

    fn state(&mut self, site: SiteId, stated: Stated, context: &mut Context) {
        if let Stated::Mapped(row) | Stated::Listed(row) = &stated
            && let Some(address) = row.device_address
        {
            self.hosts.insert((row.device, address), row.host);
        }
        self.send(site, EventKind::Stated(Box::new(stated)), context);
    }

    fn caveat(&mut self, text: &str, context: &mut Context) {
        if !self.shadow.caveats.iter().any(|said| said == text) {
            self.send(SiteId::UNKNOWN, EventKind::Caveat(text.to_owned()), context);
        }
    }

    fn process(&self) -> Option<&Process> {
        self.shadow.processes.values().next()
    }

    fn device(&self, id: DeviceId) -> Option<&crate::model::Device> {
        self.process()?.devices.get(&id)
    }

    /// The last row that shares a byte with the range.
    fn row(&self, device: DeviceId, host: u64, bytes: u64) -> Option<&Mapping> {
        self.device(device)?.table.find(host, bytes)
    }

    fn introduce(&mut self, device: DeviceId, context: &mut Context) {
        let known = self.device(device).and_then(|device| device.info.as_ref());
        if known.is_none_or(|info| info.kind == DeviceKind::Host) {
            let info = DeviceInfo::gpu(device, "OpenACC");
            self.send(SiteId::UNKNOWN, EventKind::Device(Box::new(info)), context);
        }
    }
}
