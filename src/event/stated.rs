//! What a runtime says that it did, where the requests behind it are not known.

use super::{Clause, Construct, DeviceId, DeviceInfo, DeviceKind, Dialect};
use crate::catalog::{Catalog, VarId};
use crate::model::{Direction, MappingKind};
use crate::text;
use serde::{Deserialize, Serialize};

/// Rows whose host address is not known are told apart by keys from here up.
pub const FIRST_KEY: u64 = 1 << 63;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stated {
    Transfer {
        device: DeviceId,
        direction: Direction,
        var: VarId,
        bytes: u64,
    },
    Kernel {
        device: DeviceId,
    },
    /// The program's directives are in this dialect.
    Dialect(Dialect),
    /// A mapping has just been made.
    Mapped(Row),
    /// A mapping has just been looked up, or its counts have changed.
    Counted(Row),
    /// A mapping exists, as a dump shows. The event's site is where it was made, if that is known.
    Listed(Row),
    /// A mapping has just been removed.
    Unmapped {
        device: DeviceId,
        host: u64,
        var: VarId,
    },
    /// A mapping has gone, at a time that is not known.
    Unlisted {
        device: DeviceId,
        host: u64,
    },
    /// The `Fatal` that follows is about this variable, though it does not say so.
    Refused {
        device: DeviceId,
        var: VarId,
    },
}

/// One row of a present table. What is `None` or unknown leaves earlier knowledge as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub device: DeviceId,
    /// The host address, or a key of [`FIRST_KEY`] or more.
    pub host: u64,
    pub bytes: u64,
    pub device_address: Option<u64>,
    pub var: VarId,
    pub kind: MappingKind,
    pub structured: Option<u32>,
    pub dynamic: Option<u32>,
    /// No count removes it.
    pub permanent: bool,
    /// What brought the counts to these values.
    pub by: Option<(Construct, Clause)>,
}

impl DeviceInfo {
    /// A GPU of which only the runtime is known.
    pub fn gpu(device: DeviceId, runtime: &str) -> Self {
        let (name, identity, visible, capacity) = Default::default();
        let runtime = Some(runtime.to_owned());
        Self { device, kind: DeviceKind::Gpu, runtime, name, identity, visible, capacity }
    }
}

impl Stated {
    /// One line for the event log.
    pub fn describe(&self, catalog: &Catalog) -> String {
        let name = |var: VarId| catalog.name(var).unwrap_or("?");
        let row = |verb: &str, row: &Row| {
            let mut line = format!("{verb} {} ({})", name(row.var), text::bytes(row.bytes));
            if let (Some(structured), Some(dynamic)) = (row.structured, row.dynamic) {
                line += &format!(", count {structured}+{dynamic}");
            }
            line
        };
        match self {
            Self::Transfer { direction, var, bytes, .. } => {
                let verb = if *direction == Direction::Upload { "upload" } else { "download" };
                format!("{verb} {} ({})", name(*var), text::bytes(*bytes))
            }
            Self::Kernel { device } => format!("kernel on device {device}"),
            Self::Dialect(Dialect::OpenAcc) => "the program uses OpenACC".to_owned(),
            Self::Dialect(Dialect::OpenMp) => "the program uses OpenMP".to_owned(),
            Self::Mapped(new) if new.kind == MappingKind::Mirror => row("allocate mirror", new),
            Self::Mapped(new) => row("map", new),
            Self::Counted(known) => row("present", known),
            Self::Listed(known) => row("table holds", known),
            Self::Unmapped { var, .. } => format!("release {}", name(*var)),
            Self::Unlisted { .. } => "a row has left the table".to_owned(),
            Self::Refused { var, .. } => format!("refuse {}", name(*var)),
        }
    }
}
