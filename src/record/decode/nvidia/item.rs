//! Makes a directive of each item that the compiler hands to the runtime.

use super::{Nvidia, Report, directive, variable};
use crate::catalog::SiteId;
use crate::event::*;
use crate::model::Direction;
use crate::record::decode::Context;
use accscope_wire::records::nvidia::{self as wire, Deed, Verb, flag};
use zerocopy::TryFromBytes;

#[derive(Default)]
pub struct Thread {
    /// The device of its latest operation.
    pub device: DeviceId,
    /// What has been reported during the call whose item comes next.
    pub reports: Vec<Report>,
    /// Each item of a structured construct is a region of its own, the innermost last.
    regions: Vec<Region>,
    /// Reports that wait for the regions around them to end.
    deferred: Vec<Report>,
}

struct Region {
    /// The pointer, shift and size, as the compiler passed them.
    passed: (u64, u64, u64),
    item: Item,
    /// The runtime has ended it, but the model ends regions only from the innermost.
    ended: bool,
}

/// An item with what was reported about it.
struct Request<'a> {
    raw: &'a wire::Item,
    device: DeviceId,
    site: SiteId,
    item: Item,
    reports: Vec<Report>,
}

impl Request<'_> {
    fn has(&self, flag: u64) -> bool {
        self.raw.flags & flag != 0
    }

    fn passed(&self) -> (u64, u64, u64) {
        (self.raw.pointer, self.raw.shift, self.raw.bytes)
    }

    fn reported(&self, deed: Deed) -> impl Iterator<Item = &Report> {
        self.reports.iter().filter(move |report| report.deed == deed)
    }

    /// Drops the reports of what the model does by itself with the item.
    fn discount(&mut self, deed: Deed) {
        let within = self.item.host..self.item.end();
        self.reports.retain(|report| report.deed != deed || !within.contains(&report.host));
    }
}

impl Nvidia {
    fn thread(&mut self, context: &Context) -> &mut Thread {
        self.threads.entry(context.head.thread).or_default()
    }

    pub(super) fn item(&mut self, raw: &wire::Item, context: &mut Context) -> Option<()> {
        let verb = Verb::try_read_from_bytes(&[raw.verb]).ok()?;
        let thread = self.thread(context);
        let reports = std::mem::take(&mut thread.reports);
        let device = reports.first().map(|report| report.device).or(raw.device.checked_sub(1));
        let device = device.unwrap_or(thread.device);
        self.introduce(device, context);
        if raw.refused != 0 {
            self.compare_tables(context);
        } else {
            self.hearing.forget();
        }
        let site = match raw.file {
            0 => context.site(context.head.pc),
            file => self.site(file, raw.function, raw.line, context),
        };
        let var = variable(self.text(raw.name).unwrap_or_default(), context);
        let mut modifiers = Modifiers::empty();
        modifiers.set(Modifiers::IMPLICIT, raw.flags & flag::IMPLICIT != 0);
        modifiers.set(Modifiers::FINALIZE, raw.flags & flag::FINALIZE != 0);
        let (host, bytes, clause) = (raw.pointer, raw.bytes, clause(raw.flags, verb));
        let item = Item { host, bytes, other: 0, var, clause, modifiers };
        let mut request = Request { raw, device, site, item, reports };
        match verb {
            Verb::On => self.on(&mut request, context),
            Verb::Off => self.off(&mut request, context),
            Verb::Upload | Verb::Download => self.update(&mut request, context),
        }
        for report in &request.reports {
            self.take_as_stated(report, context);
        }
        Some(())
    }

    fn request(&mut self, construct: Construct, request: &mut Request, context: &mut Context) {
        let mut directive = directive(construct, Some(request.device));
        directive.routine = request.has(flag::ROUTINE);
        directive.items.push(request.item);
        if directive.routine {
            request.site = context.name(&mut directive);
        }
        self.send(request.site, EventKind::Directive(directive), context);
    }

    /// Settles where the item lies, from what the runtime did or else from what is mapped.
    fn locate(&mut self, request: &mut Request, context: &mut Context) {
        let (pointer, shift, bytes) = request.passed();
        let shifted = pointer.wrapping_add(shift);
        let created = request.reported(Deed::Create).find(|r| [pointer, shifted].contains(&r.host));
        if let Some(&Report { host, bytes, .. }) = created {
            (request.item.host, request.item.bytes) = (host, bytes);
            self.passes_base = (shift != 0).then_some(host == shifted).or(self.passes_base);
            return;
        }
        let mapped = |host| self.row(request.device, host, bytes).is_some();
        let told = (mapped(pointer) != mapped(shifted)).then(|| mapped(shifted));
        if self.passes_base.or(told) == Some(true) {
            request.item.host = shifted;
        } else if shift != 0 && self.passes_base.or(told).is_none() && !mapped(pointer) {
            let text = "the runtime has not said where sections begin, so the addresses of those \
                        that do not start with their array may be off";
            self.caveat(text, context);
        }
    }

    fn on(&mut self, request: &mut Request, context: &mut Context) {
        self.locate(request, context);
        let (device, Item { host, bytes, .. }) = (request.device, request.item);
        let created = request.reported(Deed::Create).find(|report| report.host == host);
        let answer =
            Some(request.raw.answer).filter(|&answer| answer != 0 && request.raw.shift == 0);
        let address = created.map(|report| report.device_address).or(answer);
        let is_new = self.row(device, host, bytes).is_none();
        if is_new && request.raw.refused == 0 {
            let creates =
                created.is_some() || !self.profiled && request.item.clause != Clause::Present;
            if request.raw.answer == request.raw.pointer {
                request.item.modifiers |= Modifiers::MANAGED;
            } else if !creates {
                // The runtime had it already, as it has static data, without ever saying so.
                request.item.clause = Clause::NoCreate;
                request.item.modifiers |= Modifiers::MAY_OVERLAP;
            }
        }
        request.discount(Deed::Create);
        if is_new && request.item.clause.copies_in() {
            request.discount(Deed::Upload);
        }
        if request.has(flag::DYNAMIC) {
            self.request(Construct::EnterData, request, context);
        } else {
            self.request(Construct::Data, request, context);
            let region = Region { passed: request.passed(), item: request.item, ended: false };
            self.thread(context).regions.push(region);
        }
        if let Some(address) = address.filter(|&address| is_new && address != 0) {
            let placed = Placed { device, addresses: [(host, address)].into_iter().collect() };
            self.send(request.site, EventKind::Placed(placed), context);
        }
    }

    fn off(&mut self, request: &mut Request, context: &mut Context) {
        let regions = &mut self.thread(context).regions;
        let open = regions.iter_mut().rfind(|r| !r.ended && r.passed.0 == request.raw.pointer);
        match open.filter(|_| !request.has(flag::DYNAMIC)) {
            Some(region) => {
                (region.ended, request.item) = (true, region.item);
                self.end_regions(request, context);
            }
            None if request.has(flag::DYNAMIC) => self.exit_data(request, context),
            // Its region began before tracing did, or with an item that was not read.
            None => {}
        }
    }

    fn end_regions(&mut self, request: &mut Request, context: &mut Context) {
        if request.item.clause.copies_out() {
            request.discount(Deed::Download);
        }
        self.thread(context).deferred.append(&mut request.reports);
        while self.thread(context).regions.pop_if(|region| region.ended).is_some() {
            self.send(request.site, EventKind::End, context);
        }
        let thread = self.thread(context);
        if !thread.regions.iter().any(|region| region.ended) {
            request.reports = std::mem::take(&mut thread.deferred);
        }
    }

    fn exit_data(&mut self, request: &mut Request, context: &mut Context) {
        self.locate(request, context);
        let (device, Item { host, bytes, .. }) = (request.device, request.item);
        let row = self.row(device, host, bytes);
        let counted = row.is_some_and(|row| row.unknown.is_empty());
        // No flag is known to mean `finalize`, but its effect shows.
        if request.reported(Deed::Delete).any(|report| Some(report.host) == row.map(|row| row.host))
        {
            request.item.modifiers |= Modifiers::FINALIZE;
        }
        if counted && request.item.clause.copies_out() {
            request.discount(Deed::Download);
        }
        self.request(Construct::ExitData, request, context);
    }

    /// No argument of an update is known to be its address, so its transfers have to tell.
    fn update(&mut self, request: &mut Request, context: &mut Context) {
        let up = request.item.clause.copies_in();
        let deed = if up { Deed::Upload } else { Deed::Download };
        let (device, Item { var, bytes, .. }) = (request.device, request.item);
        let moved = request.reported(deed).map(|report| report.host).min();
        request.item.host = moved.filter(|_| request.item.host == 0).unwrap_or(request.item.host);
        if self.row(device, request.item.host, bytes).is_some() {
            request.discount(deed);
            self.request(Construct::Update, request, context);
        } else if request.raw.refused != 0 {
            self.state(request.site, Stated::Refused { device, var }, context);
            let update = directive(Construct::Update, Some(device));
            self.send(request.site, EventKind::Directive(update), context);
        } else if moved.is_none() && !self.profiled {
            let direction = if up { Direction::Upload } else { Direction::Download };
            self.state(request.site, Stated::Transfer { device, direction, var, bytes }, context);
        }
    }
}

fn clause(flags: u64, verb: Verb) -> Clause {
    let has = |flag| flags & flag != 0;
    match (verb, has(flag::COPY_IN), has(flag::COPY_OUT)) {
        (Verb::Upload, ..) | (Verb::On, true, false) => Clause::CopyIn,
        (Verb::Download, ..) | (Verb::On, false, true) | (Verb::Off, _, true) => Clause::CopyOut,
        (Verb::On, true, true) => Clause::Copy,
        (Verb::On, ..) if has(flag::CREATE) => Clause::Create,
        (Verb::On, ..) if has(flag::PRESENT) => Clause::Present,
        (Verb::On, ..) => Clause::NoCreate,
        (Verb::Off, ..) => Clause::Delete,
    }
}
