//! The driver's allocations in one process.

use super::{Process, Step};
use crate::event::Driver;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriverState {
    /// Sizes by device address.
    pub allocations: BTreeMap<u64, u64>,
}

pub(super) fn apply(process: &mut Process, call: &Driver, _step: &mut Step) {
    match *call {
        Driver::Alloc { address, bytes, .. } => process.driver.allocations.insert(address, bytes),
    };
}
