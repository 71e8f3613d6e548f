//! Finds a kernel's writes just outside a padded mapping, on every launch, by the poison that they spoil.

use super::device::local;
use super::{Context, Kernel, Observer};
use accscope_engine::{Access, AccessKind, WORD, Width, intersect};

/// How much poison lies on each side of a padded mapping.
pub const CANARY: usize = 256;

pub struct Canaries;

impl Observer for Canaries {
    fn after_kernel(&mut self, kernel: &Kernel, context: &mut Context) {
        for mapping in kernel.reach.iter().filter_map(|&id| context.engine.table().get(id)) {
            let Some(start) = mapping.address.filter(|_| mapping.padding.is_some()) else {
                continue;
            };
            let end = start + mapping.host.len();
            for canary in [start - CANARY..start, end..end + CANARY] {
                // SAFETY: a padded mapping lies in this process, and has that much room.
                let bytes = unsafe { local::slice(&canary) };
                // Poison repeats every word, so nearly every launch needs no more than this.
                let first_word = (canary.start..).map(local::poison_byte).take(WORD);
                if first_word.eq(bytes[..WORD].iter().copied())
                    && bytes[WORD..] == bytes[..CANARY - WORD]
                {
                    continue;
                }
                let is_spoiled = |&(at, &byte): &(usize, &u8)| byte != local::poison_byte(at);
                let mut spoiled = canary.clone().zip(bytes).filter(is_spoiled).map(|(at, _)| at);
                let Some(first) = spoiled.next() else { continue };
                let last = spoiled.next_back().unwrap_or(first);
                let words = first / WORD * WORD..(last + 1).next_multiple_of(WORD);
                let (addresses, kind) = (intersect(&words, &canary), AccessKind::Write);
                let access = Access { addresses, kind, width: Width::Exact, origin: None };
                context.report.accesses.push(access);
                // SAFETY: as above.
                unsafe { local::poison(canary) };
            }
        }
    }
}
