//! Calls to the driver below the present table.

use super::DeviceId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Driver {
    /// Plain device memory was allocated.
    Alloc { device: DeviceId, address: u64, bytes: u64 },
}
