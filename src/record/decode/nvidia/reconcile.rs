//! Holds what the model made of a request against what the runtime was seen to do, and has answered.

use super::{Nvidia, Request, role};
use crate::catalog::{SiteId, VarId};
use crate::event::*;
use crate::model::{Effect, Mapping, Outcome};
use crate::record::decode::Context;
use accscope_wire::records::nvidia::{NO_COUNT, ON_HOST, Part, Role, flag, state};

/// How every report of a wrong shadow table begins.
pub const DISAGREES: &str = "NVIDIA's runtime does not keep its table as accscope expects";

impl Nvidia {
    /// Emits a request's event, with whatever else the runtime did around it.
    pub(super) fn reconcile(
        &mut self,
        request: Request,
        site: SiteId,
        event: Option<EventKind>,
        context: &mut Context,
    ) {
        self.effects.clear();
        let event = event.map(|event| self.apply(site, event, context));
        let differs = request.is(state::UNOPENED | state::UNBALANCED);
        let is_observation = |part: &Part| part.role >= Role::Added as u32;
        if request.device() == ON_HOST || !differs && !request.parts.iter().any(is_observation) {
            return event.into_iter().for_each(|event| context.emit_at(site, event));
        }
        let effects = std::mem::take(&mut self.effects);
        self.state_other_transfers(request, site, &effects, context);
        event.into_iter().for_each(|event| context.emit_at(site, event));
        let mut placed = Placed { device: request.device(), addresses: Default::default() };
        for part in request.parts {
            match role(part) {
                Some(Role::Added) => self.added(request, site, part, &mut placed, context),
                Some(Role::Freed) => self.freed(request, site, part.other, context),
                _ => {}
            }
        }
        if differs && request.all(Role::Item).next().is_some() {
            self.disagree("a region ended with other data than it began with", context);
            let ended = effects.iter().map(|effect| effect.item.host);
            for host in ended.chain(request.all(Role::Item).map(|item| item.host)) {
                self.forget_counts(request.device(), host, context);
            }
        }
        for answer in request.all(Role::Answer) {
            self.answered(request, site, answer, &mut placed, context);
        }
        if !placed.addresses.is_empty() {
            let hosts = placed.addresses.iter().map(|&(host, at)| ((placed.device, at), host));
            self.hosts.extend(hosts);
            self.send(site, EventKind::Placed(placed), context);
        }
    }

    /// Passes on the transfers that no item accounts for.
    fn state_other_transfers(
        &mut self,
        request: Request,
        site: SiteId,
        effects: &[Effect],
        context: &mut Context,
    ) {
        let expected = effects.iter().filter_map(|effect| match effect.outcome {
            Outcome::Moved(direction) => Some((direction, effect.item, effect.item.bytes)),
            _ => None,
        });
        let mut expected: Vec<_> = expected.collect();
        let mut latest: Option<&Part> = None;
        for part in request.parts {
            let direction = match role(part) {
                Some(Role::Uploaded) => Direction::Upload,
                Some(Role::Downloaded) => Direction::Download,
                other => {
                    latest = if other == Some(Role::Item) { Some(part) } else { latest };
                    continue;
                }
            };
            let is_pointer = self.names.text(part.name).starts_with('.');
            let accounts = |(way, item, left): &&mut (Direction, Item, u64)| {
                let is_it = match item.clause {
                    Clause::Attach | Clause::Detach => is_pointer,
                    _ => (item.host..item.end()).contains(&part.host),
                };
                *way == direction && is_it && *left >= part.bytes
            };
            match expected.iter_mut().find(accounts) {
                Some((.., left)) => *left -= part.bytes,
                None if part.bytes == 0 => {}
                None => {
                    let device = request.device();
                    let host =
                        Some(part.host).filter(|&host| host != 0).or(latest.map(|it| it.host));
                    let var = match self.names.variable(part.name, context) {
                        VarId::UNKNOWN => {
                            host.and_then(|host| Some(self.row(device, host, 0)?.var))
                        }
                        var => Some(var),
                    };
                    let (var, bytes) = (var.unwrap_or_default(), part.bytes);
                    self.state(site, Stated::Transfer { device, direction, var, bytes }, context);
                }
            }
        }
    }

    /// The runtime gives an empty section a row, which the model can count but does not make.
    pub(super) fn list_empty_rows(
        &mut self,
        request: Request,
        site: SiteId,
        context: &mut Context,
    ) {
        for new in request.all(Role::Added).filter(|new| new.bytes == 0) {
            let (device, var) = (request.device(), self.names.variable(new.name, context));
            let (structured, dynamic) = (Some(0), Some(0));
            let row = Row { device, host: new.host, var, structured, dynamic, ..Row::default() };
            self.state(site, Stated::Listed(row), context);
        }
    }

    fn added(
        &mut self,
        request: Request,
        site: SiteId,
        new: &Part,
        placed: &mut Placed,
        context: &mut Context,
    ) {
        let (device, host, bytes) = (request.device(), new.host, new.bytes);
        match self.row(device, host, bytes) {
            _ if host == 0 => return,
            Some(row) if (row.host, row.bytes) == (host, bytes) => {
                let is_news = row.device_address != Some(new.other) && new.other != 0;
                return placed.addresses.extend(is_news.then_some((host, new.other)));
            }
            _ => {}
        }
        while let Some(host) = self.row(device, host, bytes).map(|row| row.host) {
            self.state(site, Stated::Unlisted { device, host }, context);
        }
        let var = self.names.variable(new.name, context);
        let row =
            Row { device, host, bytes, device_address: Some(new.other), var, ..Row::default() };
        if new.flags & flag::STATIC == 0 {
            let text = "some mappings were made by calls that accscope cannot read, so their \
                        counts are not known";
            self.caveat(text, context);
            return self.state(site, Stated::Mapped(row), context);
        }
        let dynamic = u32::from(new.flags & flag::DYNAMIC != 0);
        let (structured, dynamic) = (Some(1 - dynamic), Some(dynamic));
        let (kind, by) = (MappingKind::Mirror, Some((Construct::EnterData, Clause::Create)));
        self.state(site, Stated::Mapped(Row { kind, structured, dynamic, by, ..row }), context);
    }

    /// The host address of the row that starts at a device address.
    pub(super) fn host_of(&mut self, device: DeviceId, address: u64) -> Option<u64> {
        let host = self.hosts.remove(&(device, address))?;
        self.row(device, host, 0).filter(|row| row.device_address == Some(address)).map(|_| host)
    }

    fn freed(&mut self, request: Request, site: SiteId, address: u64, context: &mut Context) {
        let device = request.device();
        let row = self.host_of(device, address).and_then(|host| self.row(device, host, 0));
        let Some(&Mapping { host, var, unknown, .. }) = row else { return };
        // Another thread may have been given the address meanwhile, and have said so first.
        if request.is(state::ALONE) || !unknown.is_empty() {
            if unknown.is_empty() && request.action != super::Action::Free {
                self.disagree("it removed a row that still had references", context);
            }
            self.state(site, Stated::Unmapped { device, host, var }, context);
        }
    }

    fn answered(
        &mut self,
        request: Request,
        site: SiteId,
        answer: &Part,
        placed: &mut Placed,
        context: &mut Context,
    ) {
        let (device, count) = (request.device(), Some(answer.flags).filter(|&n| n != NO_COUNT));
        let row = self.row(device, answer.host, 0);
        if answer.other == answer.host || row.is_some_and(|row| row.bytes == 0) {
            return;
        }
        let is_present = count.map_or(answer.other != 0, |count| count > 0);
        let is_placed = |row: &Mapping| {
            row.device_address.is_some()
                || placed.addresses.iter().any(|&(host, _)| host == row.host)
        };
        if let Some(row) = row.filter(|row| answer.other != 0 && !is_placed(row)) {
            placed.addresses.push((row.host, answer.other.wrapping_sub(answer.host - row.host)));
        }
        match row {
            _ if !request.is(state::ALONE) => {}
            None if is_present => {
                self.disagree("it holds data that accscope's table lacks", context)
            }
            None => {}
            Some(&Mapping { host, var, unknown, .. }) if !is_present => {
                if unknown.is_empty() {
                    self.disagree("it lacks data that accscope's table held", context);
                }
                self.state(site, Stated::Unmapped { device, host, var }, context);
            }
            Some(row) => {
                let ours = row.structured.saturating_add(row.dynamic);
                if row.unknown.is_empty() && count.is_some_and(|count| count != ours) {
                    self.disagree("it gave another reference count", context);
                    self.forget_counts(device, answer.host, context);
                }
            }
        }
    }

    fn forget_counts(&mut self, device: DeviceId, host: u64, context: &mut Context) {
        let Some(row) = self.row(device, host, 0).filter(|row| row.unknown.is_empty()) else {
            return;
        };
        let Mapping { host, bytes, device_address, var, kind, made, .. } = *row;
        self.state(SiteId::UNKNOWN, Stated::Unlisted { device, host }, context);
        let row = Row { device, host, bytes, device_address, var, kind, ..Row::default() };
        self.state(made.site, Stated::Listed(row), context);
    }

    pub(super) fn disagree(&mut self, how: &str, context: &mut Context) {
        let text = format!(
            "{DISAGREES}: {how}. Rows that were seen to differ have no counts, and others may be off"
        );
        self.caveat(&text, context);
    }
}
