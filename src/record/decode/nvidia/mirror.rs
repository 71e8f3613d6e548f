//! The mirrors that `declare create` gives to allocatable and automatic arrays.

use super::{Nvidia, Request};
use crate::catalog::{SiteId, VarId};
use crate::event::*;
use crate::record::decode::Context;
use accscope_wire::records::nvidia::{Action, ON_HOST, Role, state};

impl Nvidia {
    /// Returns the site.
    pub(super) fn mirror(&mut self, request: Request, context: &mut Context) -> SiteId {
        let (device, is_made) = (request.device(), request.action == Action::AllocateMirror);
        let Some(array) = request.all(Role::Item).next() else { return SiteId::UNKNOWN };
        let (construct, clause) = (Construct::Data, Clause::Create);
        let (host, bytes, var, modifiers) =
            (array.host, array.bytes, VarId::UNKNOWN, Modifiers::MIRROR);
        let mut directive = request.directive(construct);
        directive.items.push(Item { host, bytes, other: 0, var, clause, modifiers });
        let site = self.names.directive(request.head, &mut directive, &[array.name], context);
        let var = directive.items[0].var;
        if request.is(state::REFUSED) {
            self.state(site, Stated::Refused { device, var }, context);
        }
        if request.is(state::REFUSED) || device == ON_HOST {
            return site;
        }
        let by = Some((construct, clause));
        let new = Row { device, structured: Some(1), dynamic: Some(0), by, ..Row::default() };
        if is_made {
            let host = if host == 0 { FIRST_KEY | array.other } else { host };
            let (kind, device_address) = (MappingKind::Mirror, Some(array.other));
            self.state(
                site,
                Stated::Mapped(Row { host, bytes, device_address, var, kind, ..new }),
                context,
            );
        } else if let Some(host) = self.host_of(device, array.other) {
            self.state(site, Stated::Unmapped { device, host, var }, context);
        }
        let Some(descriptor) = request.all(Role::Descriptor).next() else { return site };
        let var = self.names.descriptor(array.name, context);
        let stated = match self.row(device, descriptor.host, descriptor.bytes) {
            Some(row) if !is_made && (row.structured, row.dynamic) == (1, 0) => {
                Stated::Unmapped { device, host: row.host, var }
            }
            Some(row) if row.unknown.is_empty() => {
                let structured =
                    Some(row.structured.saturating_add_signed(if is_made { 1 } else { -1 }));
                Stated::Counted(Row {
                    host: row.host,
                    bytes: row.bytes,
                    structured,
                    dynamic: None,
                    ..new
                })
            }
            None if is_made => {
                Stated::Mapped(Row { host: descriptor.host, bytes: descriptor.bytes, var, ..new })
            }
            _ => return site,
        };
        self.state(site, stated, context);
        site
    }
}
