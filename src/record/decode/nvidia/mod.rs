//! NVIDIA's runtime, in the model's terms.
//!
//! The calls say what was asked, and the profiling interface what was done. Wherever the two can be
//! compared, the second wins. To compare them, the decoder keeps a model of its own.

mod item;
mod verdict;

use super::{Context, Decoder, Raw};
use crate::catalog::{Catalog, Site, SiteId, VarId};
use crate::event::*;
use crate::import;
use crate::model::{Direction, Mapping, Model};
use accscope_wire::records::{Record, nvidia as wire};
use rustc_hash::FxHashMap;
use wire::Deed;
use zerocopy::TryFromBytes;

#[derive(Default)]
pub struct Nvidia {
    texts: FxHashMap<u64, String>,
    sites: FxHashMap<(u64, u32), SiteId>,
    threads: FxHashMap<u32, item::Thread>,
    shadow: Model,
    /// Whether the compiler passes an array's start rather than its section's, once that has shown.
    passes_base: Option<bool>,
    /// Whether the profiling interface has reported any mapping.
    profiled: bool,
    hearing: verdict::Hearing,
}

/// Something that the profiling interface has reported.
struct Report {
    deed: Deed,
    device: DeviceId,
    site: SiteId,
    var: VarId,
    host: u64,
    device_address: u64,
    bytes: u64,
}

impl Decoder for Nvidia {
    fn decode(&mut self, record: Raw, context: &mut Context) -> Option<()> {
        match record.head.kind {
            wire::Text::KIND => {
                let (text, tail) = record.parts::<wire::Text>()?;
                self.texts.insert(text.address, tail.text());
            }
            wire::Item::KIND => self.item(record.parts::<wire::Item>()?.0, context)?,
            wire::Happened::KIND => {
                let (happened, name) = record.parts::<wire::Happened>()?;
                self.happened(happened, &name.text(), context)?;
            }
            wire::Said::KIND => self.hearing.hear(&record.parts::<wire::Said>()?.1.text()),
            wire::GaveUp::KIND => self.gave_up(context),
            _ => return None,
        }
        Some(())
    }
}

fn variable(name: &str, context: &mut Context) -> VarId {
    import::variable(name).map_or(VarId::UNKNOWN, |variable| {
        context.look_up(|_, _, interner| interner.variable(variable))
    })
}

fn adopt(site: Site, context: &mut Context) -> SiteId {
    context.look_up(|symbols, _, interner| symbols.intern_site(site, interner))
}

fn directive(construct: Construct, device: Option<DeviceId>) -> Directive {
    let (waits, items) = Default::default();
    // No wait is seen, so showing queues would make every async operation look unordered.
    Directive {
        dialect: Dialect::OpenAcc,
        construct,
        routine: false,
        device,
        queue: None,
        waits,
        items,
    }
}

impl Nvidia {
    fn send(&mut self, site: SiteId, kind: EventKind, context: &mut Context) {
        let thread = context.head.thread;
        let event = Event { time: 0, process: ProcessId(0), thread, site, kind };
        self.shadow.apply(&event, &Catalog::default(), &mut Vec::new());
        context.emit_at(site, event.kind);
    }

    fn state(&mut self, site: SiteId, stated: Stated, context: &mut Context) {
        self.send(site, EventKind::Stated(Box::new(stated)), context);
    }

    fn caveat(&mut self, text: &str, context: &mut Context) {
        if !self.shadow.caveats.iter().any(|said| said == text) {
            self.send(SiteId::UNKNOWN, EventKind::Caveat(text.to_owned()), context);
        }
    }

    fn device(&self, id: DeviceId) -> Option<&crate::model::Device> {
        self.shadow.processes.values().next()?.devices.get(&id)
    }

    fn row(&self, device: DeviceId, host: u64, bytes: u64) -> Option<&Mapping> {
        self.device(device)?.table.find(host, bytes).filter(|row| row.covers(host, bytes))
    }

    fn introduce(&mut self, device: DeviceId, context: &mut Context) {
        if self.device(device).is_none() {
            let info = DeviceInfo::gpu(device, "OpenACC");
            self.send(SiteId::UNKNOWN, EventKind::Device(Box::new(info)), context);
        }
    }

    fn text(&self, address: u64) -> Option<&str> {
        self.texts.get(&address).map(String::as_str).filter(|text| !text.is_empty())
    }

    fn site(&mut self, file: u64, function: u64, line: u32, context: &mut Context) -> SiteId {
        if let Some(&known) = self.sites.get(&(file, line)) {
            return known;
        }
        let site =
            import::site(self.text(file).unwrap_or(""), line, self.text(function).unwrap_or(""));
        *self.sites.entry((file, line)).or_insert(adopt(site, context))
    }

    fn happened(&mut self, what: &wire::Happened, name: &str, context: &mut Context) -> Option<()> {
        let deed = Deed::try_read_from_bytes(&[what.deed]).ok()?;
        let site = self.site(what.file, what.function, what.line, context);
        let device = Some(what.device).filter(|&device| device != wire::ON_HOST);
        if let Some(device) = device {
            self.introduce(device, context);
            self.threads.entry(context.head.thread).or_default().device = device;
        }
        if deed == Deed::Launch {
            self.send(site, EventKind::Directive(directive(Construct::Kernel, device)), context);
            self.send(site, EventKind::End, context);
        } else if let Some(device) = device {
            self.profiled |= deed == Deed::Create;
            let wire::Happened { host, device_address, bytes, .. } = *what;
            let var = variable(name, context);
            let report = Report { deed, device, site, var, host, device_address, bytes };
            if what.nested != 0 {
                self.threads.entry(context.head.thread).or_default().reports.push(report);
                return Some(());
            }
            if deed == Deed::Create {
                let text = "some mappings were made by calls that accscope cannot read, so their \
                            counts are not known";
                self.caveat(text, context);
            }
            self.take_as_stated(&report, context);
        }
        Some(())
    }

    /// Passes on a report that no directive accounts for.
    fn take_as_stated(&mut self, report: &Report, context: &mut Context) {
        let Report { device, site, var, host, bytes, .. } = *report;
        let known = self.row(device, host, 0).map(|row| (row.host, row.bytes, row.var));
        let stated = match (report.deed, known) {
            (Deed::Create, None) if host != 0 => {
                let device_address = Some(report.device_address).filter(|&address| address != 0);
                Stated::Mapped(Row { device, host, bytes, device_address, var, ..Row::default() })
            }
            (Deed::Delete, Some((host, _, var))) => Stated::Unmapped { device, host, var },
            (Deed::Upload | Deed::Download, _) if bytes > 0 => {
                // Only transfers have names.
                if known == Some((host, bytes, VarId::UNKNOWN)) && var != VarId::UNKNOWN {
                    let named = Row { device, host, bytes, var, ..Row::default() };
                    self.state(site, Stated::Listed(named), context);
                }
                let up = report.deed == Deed::Upload;
                let direction = if up { Direction::Upload } else { Direction::Download };
                Stated::Transfer { device, direction, var, bytes }
            }
            _ => return,
        };
        self.state(site, stated, context);
    }
}
