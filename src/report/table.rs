//! The present tables that a report shows, and how they came to be so.

use super::ranks::{Owner, Rank};
use crate::catalog::{Catalog, Site, SiteId, VarId};
use crate::event::{Construct, DeviceId, Dialect, MappingKind};
use crate::model::{self, Counter, Mapping, Model, Moment, Process, Unknown};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BinaryHeap};
use std::rc::Rc;

/// How many of the latest changes to a table are told.
const MAX_CHANGES: usize = 12;

#[derive(Clone, Debug)]
pub(super) struct Table {
    pub owner: Owner,
    pub device: DeviceId,
    pub bytes: u64,
    pub rows: Vec<Row>,
    /// The latest changes, oldest first.
    pub history: Vec<Change>,
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub name: Option<Rc<str>>,
    pub kind: MappingKind,
    pub descriptor: bool,
    pub host: Option<u64>,
    pub device_address: Option<u64>,
    pub bytes: u64,
    pub structured: Option<u32>,
    pub dynamic: Option<u32>,
    pub permanent: bool,
    pub site: Rc<Site>,
}

#[derive(Clone, Debug)]
pub(super) struct Change {
    pub event: u64,
    pub place: String,
    pub name: String,
    pub what: String,
}

/// Shares each name and place among its rows, of which there may be millions.
struct Names<'a> {
    catalog: &'a Catalog,
    sites: FxHashMap<SiteId, Rc<Site>>,
    variables: FxHashMap<VarId, Option<Rc<str>>>,
}

pub(super) fn tables(
    model: &Model,
    catalog: &Catalog,
    ranks: &[Rank],
    devices: fn(&Process) -> &BTreeMap<DeviceId, model::Device>,
) -> Vec<Table> {
    let mut names = Names { catalog, sites: Default::default(), variables: Default::default() };
    let mut tables = Vec::new();
    for rank in ranks {
        let process = &model.processes[&rank.process];
        for (&device, model::Device { table, .. }) in devices(process) {
            tables.push(Table {
                owner: rank.owner(),
                device,
                bytes: table.bytes(),
                rows: table.rows().map(|mapping| names.row(mapping)).collect(),
                history: history(table, process.dialect, catalog),
            });
        }
    }
    tables
}

impl Names<'_> {
    fn row(&mut self, mapping: &Mapping) -> Row {
        let known = |field| !mapping.unknown.contains(field);
        let (catalog, site, var) = (self.catalog, mapping.made.site, mapping.var);
        Row {
            name: self
                .variables
                .entry(var)
                .or_insert_with(|| catalog.name(var).map(Rc::from))
                .clone(),
            kind: mapping.kind,
            descriptor: mapping.descriptor,
            host: known(Unknown::HOST).then_some(mapping.host),
            device_address: mapping.device_address,
            bytes: mapping.bytes,
            structured: known(Unknown::STRUCTURED).then_some(mapping.structured),
            dynamic: known(Unknown::DYNAMIC).then_some(mapping.dynamic),
            permanent: mapping.permanent,
            site: self
                .sites
                .entry(site)
                .or_insert_with(|| catalog.site(site).clone().into())
                .clone(),
        }
    }
}

/// The latest entries in the ledgers of the rows, and of the mappings that have gone.
fn history(table: &model::Table, dialect: Dialect, catalog: &Catalog) -> Vec<Change> {
    let present = table.rows().map(|mapping| (mapping, None));
    let gone = table.retired().map(|old| (&*old.mapping, Some(old.removed)));
    let mappings: Vec<_> = present.chain(gone).filter(|(row, _)| !row.descriptor).collect();
    let mut latest = BinaryHeap::new();
    for (index, (mapping, _)) in mappings.iter().enumerate() {
        for (line, entry) in mapping.ledger.entries().iter().enumerate() {
            latest.push(std::cmp::Reverse((entry.at.event, index, line)));
            if latest.len() > MAX_CHANGES {
                latest.pop();
            }
        }
    }
    let change =
        |std::cmp::Reverse((event, index, line)): std::cmp::Reverse<(u64, usize, usize)>| {
            let (mapping, removed) = mappings[index];
            let entry = &mapping.ledger.entries()[line];
            Change {
                event,
                place: catalog.site(entry.at.site).label(),
                name: catalog
                    .name(mapping.var)
                    .map_or(format!("{:#x}", mapping.host), str::to_owned),
                what: word(entry, mapping.made, removed, dialect),
            }
        };
    latest.into_sorted_vec().into_iter().rev().map(change).collect()
}

/// `+1 dynamic by enter data copyin, mapped`
fn word(entry: &model::Entry, made: Moment, removed: Option<Moment>, dialect: Dialect) -> String {
    let change = entry.change;
    let counter = match change.counter {
        Counter::Structured => "structured",
        Counter::Dynamic => "dynamic",
    };
    let (construct, clause) = (change.construct.label(dialect), change.clause.label(dialect));
    let cause = match (change.raises, change.construct) {
        (false, Construct::Data | Construct::Kernel) => format!("end of {construct} {clause}"),
        _ => format!("{construct} {clause}"),
    };
    let outcome = match removed {
        Some(at) if !change.raises && at.event == entry.at.event => ": unmapped",
        _ if change.raises && made.event == entry.at.event => ": mapped",
        _ => "",
    };
    let times = if entry.times > 1 { format!(" ({} times)", entry.times) } else { String::new() };
    format!("{}1 {counter}, {cause}{times}{outcome}", if change.raises { '+' } else { '-' })
}
