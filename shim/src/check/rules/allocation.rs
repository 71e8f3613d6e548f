//! A section that runs off the end of its heap block.

use super::Rule;
use crate::base::heap;
use crate::check::report;
use accscope_engine::{NewMapping, Pc};
use accscope_wire::records::check::{Observation, ObservationKind};

pub struct PastAllocation;

impl Rule for PastAllocation {
    fn before_mapping(&mut self, NewMapping { device, host, .. }: &NewMapping, pc: Pc) -> bool {
        let Some(block) = heap::block_at(host.start).filter(|it| it.addresses.end < host.end)
        else {
            return true;
        };
        let observation = Observation {
            host: host.start as u64,
            offset: (block.addresses.end - host.start) as i64,
            bytes: (host.end - block.addresses.end) as u64,
            cause: block.pc,
            ..report::of_device(ObservationKind::PastAllocation, *device)
        };
        report::finding(pc, &observation, &[]);
        false
    }
}
