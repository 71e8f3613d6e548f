//! A failure of the runtime, and the prediction of one.

use super::Recent;
use crate::catalog::{Catalog, SiteId, Storage, VarId, Variable};
use crate::event::{Construct, DeviceId, Item};
use crate::findings::wording::{self, Wording};
use crate::findings::{Context, Finding, Kind, Severity};
use crate::model::{Moment, Process, Table};
use crate::runtime_text::RuntimeError;
use serde::{Deserialize, Serialize};

/// Everything that is known about one failure.
pub struct Failure<'a> {
    pub context: &'a Context<'a>,
    pub catalog: &'a Catalog,
    pub process: &'a Process,
    pub recent: &'a Recent,
    /// The directive that failed where that is known, otherwise the message.
    pub at: Moment,
    /// The runtime's account, completed from the directive.
    pub reported: RuntimeError,
    pub var: VarId,
    pub construct: Option<Construct>,
    /// The refused item, where a live run shows it.
    pub item: Option<Item>,
    /// All the items of its directive.
    pub items: Vec<Item>,
}

impl Failure<'_> {
    pub fn finding(&self, kind: Kind, message: String) -> Finding {
        let process = self.context.event.process;
        Finding {
            variable: self.reported.name.clone(),
            host: self.reported.host,
            ..Finding::new(kind, Severity::Error, process, self.at, message)
        }
    }

    pub fn variable(&self) -> Option<&Variable> {
        self.catalog.variable(self.var)
    }

    pub fn subject(&self) -> String {
        wording::subject(self.reported.name.as_deref(), self.reported.host)
    }

    pub fn wording(&self) -> Wording {
        Wording::at(self.at.site, self.process.dialect, self.catalog)
    }

    /// `line 15`, as seen from the failure.
    pub fn place(&self, site: SiteId) -> Option<String> {
        wording::place(site, self.at.site, self.catalog)
    }

    /// `device 0`, or `the device`.
    pub fn device(&self) -> String {
        self.reported.device.map_or("the device".to_owned(), |id| format!("device {id}"))
    }

    pub fn table(&self) -> Option<&Table> {
        Some(&self.process.devices.get(&self.reported.device?)?.table)
    }

    /// For a request with no name: the variable that the directive has found mapped there, or the
    /// static one that is mapped at exactly its range.
    pub fn mapped_variable(&self) -> Option<VarId> {
        let (host, bytes) = self.reported.host.zip(self.reported.bytes)?;
        let row = self.table()?.find(host, bytes).filter(|_| self.var == VarId::UNKNOWN)?;
        let is_found = row.ledger.entries().iter().any(|it| it.at.event == self.at.event);
        let is_static = self.catalog.variable(row.var)?.storage == Some(Storage::Static);
        (is_found || is_static && (row.host, row.bytes) == (host, bytes)).then_some(row.var)
    }

    pub fn imported(&self) -> bool {
        self.context.model.run.imported
    }

    /// The note that lists the last operations, if any are known.
    pub fn history(&self) -> Option<String> {
        self.recent.before(self.at.event, self.process.dialect, self.catalog)
    }

    /// The note that quotes the runtime, unless it said nothing.
    pub fn quotation(&self) -> Option<String> {
        let words = &self.reported.headline;
        (!words.is_empty()).then(|| format!("the runtime said: {words}"))
    }
}

/// A directive that the runtime should refuse, by the shadow table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prediction {
    pub at: Moment,
    pub thread: u32,
    pub device: DeviceId,
    pub construct: Construct,
    /// The first item at fault. The runtime may take them in another order.
    pub item: Item,
    pub overlaps: bool,
    pub items: Vec<Item>,
}
