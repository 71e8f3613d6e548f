//! What an operation does to mapped data.

use crate::catalog::{Catalog, VarId};
use crate::event::{Clause, DeviceId, Direction, Item, Modifiers};
use crate::findings::Context;
use crate::model::{Effect, Mapping, Outcome};
use accscope_engine::order::{Use, UseKind};
use std::ops::Range;

const WORD: u64 = accscope_engine::WORD as u64;

/// Its mapping is known by where it starts and the event that made it.
pub type Access = Use<VarId>;

/// Leaves out the ends of a kernel's write, which are known only to the word, where a word holds
/// several elements.
pub fn trimmed(mut access: Access, catalog: &Catalog) -> Access {
    let array = catalog.variable(access.variable).filter(|variable| !variable.is_scalar());
    let bytes = array.and_then(|array| array.element.as_ref()).map_or(WORD, |it| it.bytes);
    if access.kind == UseKind::Write && !bytes.is_multiple_of(WORD) {
        let Range { start, end } = access.hosts;
        access.hosts = start.saturating_add(WORD - 1)..end.saturating_sub(WORD - 1);
    }
    access
}

/// The mapping of some host addresses, which may have ended.
fn row<'a>(device: DeviceId, host: u64, bytes: u64, context: &'a Context) -> Option<&'a Mapping> {
    let table = &context.process()?.devices.get(&device)?.table;
    table.find(host, bytes).or_else(|| Some(&table.last_retired(host, bytes)?.mapping))
}

pub fn access(kind: UseKind, device: DeviceId, item: &Item, context: &Context) -> Option<Access> {
    let row = row(device, item.host, item.bytes, context)?;
    let variable = if item.var == VarId::UNKNOWN { row.var } else { item.var };
    let hosts = if matches!(kind, UseKind::Unmap) || item.bytes == 0 {
        row.host..row.end()
    } else {
        item.host..item.end()
    };
    (!row.descriptor).then_some(Access {
        kind,
        hosts,
        mapping: (row.host, row.made.event),
        variable,
    })
}

/// The accesses that some host addresses, or their device copy, come to: neighbours may be mapped
/// separately. Each belongs to one of the `named` mappings if it can.
pub fn within(
    kind: UseKind,
    device: DeviceId,
    hosts: &Range<u64>,
    named: &[Access],
    context: &Context,
) -> Vec<Access> {
    let (mut parts, mut start) = (Vec::new(), hosts.start);
    while start < hosts.end {
        let (end, owner) = match named.iter().find(|it| it.hosts.contains(&start)) {
            Some(item) => (item.hosts.end, Some((item.mapping, item.variable))),
            None => {
                let Some(row) = row(device, start, 1, context) else { break };
                (row.end(), (!row.descriptor).then_some(((row.host, row.made.event), row.var)))
            }
        };
        let part = start..end.clamp(start + 1, hosts.end);
        start = part.end;
        parts.extend(owner.map(|(mapping, variable)| Access {
            kind,
            hosts: part,
            mapping,
            variable,
        }));
    }
    parts
}

/// What the event's own transfers and unmappings touch.
pub fn accesses(context: &Context) -> Vec<Access> {
    let of = |effect: &Effect| {
        let kind = match effect.outcome {
            _ if effect.item.has(Modifiers::DESCRIPTOR)
                || matches!(effect.item.clause, Clause::Attach | Clause::Detach) =>
            {
                return None;
            }
            Outcome::Moved(Direction::Upload) => UseKind::Upload,
            Outcome::Moved(Direction::Download) => UseKind::Download,
            Outcome::Removed => UseKind::Unmap,
            _ => return None,
        };
        access(kind, effect.device, &effect.item, context).filter(|_| effect.item.other == 0)
    };
    context.effects.iter().filter_map(of).collect()
}
