//! The pages of one heap block: where each lives, and which are open.

use crate::base::arch::PAGE;
use crate::base::pages::{self, OPEN};
use crate::base::protection::Lease;
use accscope_wire::records::cuda::{self as wire, Operation, op, pull};
use std::ops::Range;

/// [`HOST`], or a device's number plus one.
pub type Side = u16;
pub const HOST: Side = 0;

/// Neighbouring pages that one instruction pulls are recorded together, up to this many bytes.
const MAX_RUN: usize = 1 << 20;

struct Run {
    addresses: Range<usize>,
    to: Side,
    pc: u64,
}

pub struct Pages {
    addresses: Range<usize>,
    sides: Vec<Side>,
    unrecorded: Option<Run>,
    /// While it holds, the pages of the other side are closed.
    lease: Option<Lease>,
}

impl Pages {
    /// They start on the host, and open.
    pub fn new(addresses: Range<usize>) -> Self {
        let sides = vec![HOST; addresses.len() / PAGE];
        Self { sides, addresses, unrecorded: None, lease: None }
    }

    pub fn start(&self) -> usize {
        self.addresses.start
    }

    pub fn end(&self) -> usize {
        self.addresses.end
    }

    /// Opens the pages that live on one side, and closes the rest.
    pub fn show_to(&mut self, side: Side) {
        self.flush();
        if !self.lease.as_ref().is_some_and(Lease::holds) {
            // SAFETY: they are a heap block's, whose end is noticed, and faults on them are claimed.
            self.lease = unsafe { Lease::take(&self.addresses) };
        }
        let mut start = self.start();
        for run in self.sides.chunk_by(|a, b| (*a == side) == (*b == side)) {
            let end = start + run.len() * PAGE;
            self.protect(start..end, if run[0] == side { OPEN } else { libc::PROT_NONE });
            start = end;
        }
    }

    /// Moves the pages around some addresses to a side, and opens them.
    pub fn pull(&mut self, addresses: &Range<usize>, to: Side, pc: impl FnOnce() -> u64) {
        let wanted =
            pages::around(&(addresses.start.max(self.start())..addresses.end.min(self.end())));
        let indices = (wanted.start - self.start()) / PAGE..(wanted.end - self.start()) / PAGE;
        self.protect(wanted.clone(), OPEN);
        if self.sides[indices.clone()].iter().all(|&side| side == to) {
            return;
        }
        let pc = pc();
        for (index, page) in indices.zip(wanted.step_by(PAGE)) {
            if std::mem::replace(&mut self.sides[index], to) != to {
                self.note(page, to, pc);
            }
        }
    }

    fn note(&mut self, page: usize, to: Side, pc: u64) {
        let alike = |run: &&mut Run| (run.to, run.pc) == (to, pc) && run.addresses.len() < MAX_RUN;
        match self.unrecorded.as_mut().filter(alike).map(|run| &mut run.addresses) {
            Some(run) if run.end == page => run.end += PAGE,
            Some(run) if run.start == page + PAGE => run.start = page,
            _ => {
                self.flush();
                self.unrecorded = Some(Run { addresses: page..page + PAGE, to, pc });
            }
        }
    }

    pub fn flush(&mut self) {
        let Some(Run { addresses, to, pc }) = self.unrecorded.take() else { return };
        let moved = Operation {
            op: op::MIGRATED,
            detail: pull::TOUCH,
            device: to.saturating_sub(1),
            address: addresses.start as u64,
            other: to.checked_sub(1).map_or(wire::HOST, u64::from),
            bytes: addresses.len() as u64,
            ..Operation::default()
        };
        super::emit(pc, moved);
    }

    /// Opens every page where it is, until the next [`show_to`](Self::show_to).
    pub fn open(&mut self) {
        self.flush();
        self.unprotect();
    }

    pub fn unprotect(&mut self) {
        self.lease = None;
    }

    fn protect(&self, pages: Range<usize>, protection: i32) {
        let lease = self.lease.as_ref().filter(|lease| lease.holds());
        if lease.is_some_and(|lease| !lease.protect(&pages, protection)) {
            crate::base::session::caveat(
                "some page migrations were missed: a system call was using the pages, or they alternate too finely",
            );
        }
    }
}
