//! What the checks saw kernels and the host do with mapped data.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Check {
    HostFreed { host: u64, bytes: u64 },
}
