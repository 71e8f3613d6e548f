//! What a runtime says that it did, where the requests behind it are not known.

use super::DeviceId;
use crate::catalog::VarId;
use crate::model::Direction;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stated {
    Transfer { device: DeviceId, direction: Direction, var: VarId, bytes: u64 },
}
