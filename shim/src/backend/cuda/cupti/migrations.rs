//! Finds the line behind each migration that CUPTI reports.
//!
//! A record has a time and no cause. Pages that reach a device are put down to the latest launch
//! before that time, and pages that reach the host to the latest host fault near them.

use super::library::{Counter, counter};
use crate::base::session;
use accscope_wire::records::cuda::{HOST, Operation, op, pull};
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How many causes of each sort are remembered.
const MAX_CAUSES: usize = 4096;
/// The driver serves a fault with pages from the aligned block of this size around it.
const FAULT_BLOCK: u64 = 2 << 20;
/// `CUpti_ActivityUnifiedMemoryMigrationCause`.
const BY_USER: u32 = 1;
const BY_EVICTION: u32 = 4;

struct Cause {
    time: u64,
    origin: u64,
    /// The block that it is about, for a fault.
    block: Option<u64>,
}

struct Causes(VecDeque<Cause>);

impl Causes {
    fn add(&mut self, cause: Cause) {
        if self.0.len() == MAX_CAUSES {
            self.0.pop_front();
        }
        self.0.push_back(cause);
    }

    fn behind(&self, moved: &Counter) -> u64 {
        let near = |block| block == moved.address / FAULT_BLOCK;
        let fits = |cause: &&Cause| cause.time <= moved.start && cause.block.is_none_or(near);
        self.0.iter().rfind(fits).map_or(0, |cause| cause.origin)
    }
}

static LAUNCHES: Mutex<Causes> = Mutex::new(Causes(VecDeque::new()));
static PREFETCHES: Mutex<Causes> = Mutex::new(Causes(VecDeque::new()));
static FAULTS: Mutex<Causes> = Mutex::new(Causes(VecDeque::new()));

fn lock(causes: &Mutex<Causes>) -> MutexGuard<'_, Causes> {
    causes.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn note_launch(time: u64, origin: u64) {
    lock(&LAUNCHES).add(Cause { time, origin, block: None });
}

pub fn note_prefetch(time: u64, origin: u64) {
    lock(&PREFETCHES).add(Cause { time, origin, block: None });
}

pub fn record(mut counters: Vec<Counter>) {
    let Some(session) = session::current() else { return };
    counters.sort_by_key(|record| (record.start, record.kind != counter::HOST_FAULT));
    for record in &counters {
        let (device, other, touches) = match record.kind {
            counter::TO_DEVICE | counter::BETWEEN_DEVICES => {
                (record.to, record.to.into(), &LAUNCHES)
            }
            counter::TO_HOST => (record.from, HOST, &FAULTS),
            counter::HOST_FAULT => {
                let origin = record.value;
                let block = Some(record.address / FAULT_BLOCK);
                lock(&FAULTS).add(Cause { time: record.start, origin, block });
                continue;
            }
            _ => continue,
        };
        let (detail, origin) = match record.cause {
            BY_USER => (pull::PREFETCH, lock(&PREFETCHES).behind(record)),
            BY_EVICTION => (pull::EVICTION, lock(&LAUNCHES).behind(record)),
            _ => (pull::TOUCH, lock(touches).behind(record)),
        };
        let moved = Operation {
            op: op::MIGRATED,
            detail,
            device: device as u16,
            address: record.address,
            other,
            bytes: record.value,
            ..Operation::default()
        };
        session.emit(origin, &moved, "");
    }
}
