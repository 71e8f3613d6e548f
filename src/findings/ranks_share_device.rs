//! `ranks-share-device`: ranks crowd one GPU while another on their host is idle.
//!
//! Sharing alone is no fault: there may be more ranks than GPUs. And a GPU is known to be idle only
//! once every rank of the job has been seen to make its choice.

use super::{Detector, Finding, Findings, Kind, Severity};
use crate::catalog::Catalog;
use crate::event::{DeviceId, DeviceKind, Dialect, ProcessId, ProcessInfo, Run};
use crate::model::{Device, Model, Moment, Process};
use crate::text;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The rank-to-GPU table is cut short after this many hosts.
const MAX_HOSTS: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RanksShareDevice;

/// Where one process works.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    process: ProcessId,
    info: ProcessInfo,
    dialect: Dialect,
    failed: bool,
    ended: bool,
    /// Each device that it used, with what tells the card from the host's others.
    used: Vec<(DeviceId, Option<String>)>,
    visible: u16,
    /// Whether the number of its devices is only accscope's default for virtual ones.
    imagined: bool,
}

impl Placement {
    pub fn of(id: ProcessId, process: &Process, run: &Run) -> Self {
        let is_used = |device: &Device| device.kernels > 0 || device.table.peak_bytes() > 0;
        let devices = process.devices.values().filter(|device| is_used(device));
        let infos = devices.filter_map(|device| device.info.as_ref());
        let infos = infos.filter(|info| info.kind != DeviceKind::Host);
        // Every process sees the same virtual devices, but a GPU's number depends on who asks.
        let card = |info: &crate::event::DeviceInfo| match info.kind {
            DeviceKind::Virtual => Some(info.device.to_string()),
            _ => info.identity.clone(),
        };
        Self {
            process: id,
            info: process.info.clone(),
            dialect: process.dialect,
            failed: process.failed.is_some(),
            ended: process.ended,
            used: infos.clone().map(|info| (info.device, card(info))).collect(),
            imagined: run.default_devices
                && infos.clone().any(|info| info.kind == DeviceKind::Virtual),
            visible: infos.filter_map(|info| info.visible).max().unwrap_or(0),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.used.is_empty()
    }

    pub fn uses(&self, device: DeviceId) -> bool {
        self.used.iter().any(|&(used, _)| used == device)
    }
}

impl Detector for RanksShareDevice {
    fn conclude(&self, model: &Model, catalog: &Catalog, found: &mut Findings) {
        let placements =
            model.processes.iter().map(|(&id, process)| Placement::of(id, process, &model.run));
        if let Some((finding, _)) = detect(&placements.collect::<Vec<_>>()) {
            found.add(Finding { event: model.events, ..finding }, catalog);
        }
    }
}

/// The ranks on one card.
#[derive(Default)]
struct Card {
    number: DeviceId,
    ranks: BTreeMap<u32, usize>,
}

#[derive(Default)]
struct Host<'a> {
    cards: BTreeMap<&'a str, Card>,
    visible: usize,
}

impl Host<'_> {
    fn crowds(&self) -> impl Iterator<Item = &Card> {
        self.cards.values().filter(|card| card.ranks.len() > 1 && self.cards.len() < self.visible)
    }
}

/// The finding for a whole job, with the indices of the placements that it is about.
pub fn detect(placements: &[Placement]) -> Option<(Finding, Vec<usize>)> {
    every_rank_has_chosen(placements).then_some(())?;
    let mut hosts = BTreeMap::<Option<&str>, Host>::new();
    for (index, placement) in placements.iter().enumerate() {
        let Some(rank) = placement.info.rank else { continue };
        let host = hosts.entry(placement.info.host.as_deref()).or_default();
        host.visible = host.visible.max(placement.visible.into());
        for (number, identity) in &placement.used {
            let card = host.cards.entry(identity.as_deref()?).or_default();
            card.number = *number;
            card.ranks.insert(rank, index);
        }
    }
    hosts.retain(|_, host| host.crowds().next().is_some());
    let first = hosts.values().next()?;
    let (card, idle) = (first.crowds().next()?, (first.visible - first.cards.len()) as u64);
    let crowds = hosts.values().flat_map(Host::crowds);
    let crowded: Vec<_> = crowds.flat_map(|card| card.ranks.values().copied()).collect();
    let message = format!(
        "{} ranks share device {} while {} {} idle",
        card.ranks.len(),
        card.number,
        text::counted(idle, "other device"),
        if idle == 1 { "is" } else { "are" },
    );
    let placement = &placements[crowded[0]];
    let kind = Kind::RanksShareDevice;
    let severity = if placement.imagined { Severity::Note } else { Severity::Warning };
    let mut finding = Finding::new(kind, severity, placement.process, Moment::default(), message);
    finding.processes = crowded.iter().map(|&index| placements[index].process).collect();
    finding.notes = table(&hosts);
    finding.notes.extend(placement.imagined.then(|| {
        "this matters only on nodes with several GPUs; `--devices N` says how many yours have"
            .to_owned()
    }));
    let call = match placement.dialect {
        Dialect::OpenAcc => "`acc_set_device_num`",
        Dialect::OpenMp => "`omp_set_default_device`",
    };
    finding.fix = Some(format!(
        "before the first directive, pass {call} the rank within the host, modulo the number of devices"
    ));
    Some((finding, crowded))
}

/// A rank that was stopped because another failed might yet have taken the idle device.
fn every_rank_has_chosen(placements: &[Placement]) -> bool {
    let healthy = placements.iter().all(|placement| !placement.failed);
    let ranks = |wanted: &dyn Fn(&Placement) -> bool| -> BTreeSet<u32> {
        placements
            .iter()
            .filter(|placement| wanted(placement))
            .filter_map(|placement| placement.info.rank)
            .collect()
    };
    let chosen = ranks(&|placement| !placement.is_idle() || healthy && placement.ended).len();
    let size = placements.iter().filter_map(|placement| placement.info.ranks).max().unwrap_or(0);
    chosen >= ranks(&|_| true).len().max(size as usize)
}

fn table(hosts: &BTreeMap<Option<&str>, Host>) -> Vec<String> {
    let row = |(name, host): (&Option<&str>, &Host)| {
        let cards = host.cards.values().map(|card| {
            format!("device {}: {}", card.number, text::ranks(card.ranks.keys().copied()))
        });
        let cards = cards.collect::<Vec<_>>().join("; ");
        let idle = host.visible - host.cards.len();
        format!("on {}, {cards}; {idle} of {} idle", name.unwrap_or("the host"), host.visible)
    };
    let mut rows: Vec<_> = hosts.iter().take(MAX_HOSTS).map(row).collect();
    if hosts.len() > MAX_HOSTS {
        rows.push(format!(
            "likewise on {}",
            text::counted((hosts.len() - MAX_HOSTS) as u64, "more host")
        ));
    }
    rows
}
