//! One mapping as the checks know it: which side is newer, granule by granule.
//!
//! A write is found by comparing digests, which misses one that stores the value already there.
//! So a granule counts as stale only while every write to it would have been seen.

mod lanes;
mod look;
mod overwritten;
mod tell;

use super::contents::{FINE, Space};
use super::interest::Interest;
use crate::frames::Frame;
use accscope_wire::records::check::Fresh;
use std::ops::Range;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Equal,
    HostNewer,
    DeviceNewer,
    /// The device was newer, but the host has since run unwatched.
    DeviceWasNewer,
    NeverWritten,
    /// Never written, and copied over the host's value.
    CopiedBack,
    /// The device's newer value was replaced by the host's old one.
    Reverted,
    Unknown,
}

use State::*;

impl State {
    fn shown(self) -> Fresh {
        match self {
            Equal | Reverted => Fresh::Equal,
            HostNewer => Fresh::HostNewer,
            DeviceNewer | DeviceWasNewer => Fresh::DeviceNewer,
            NeverWritten | CopiedBack => Fresh::NeverWritten,
            Unknown => Fresh::Unknown,
        }
    }
}

/// What a kernel should not read, and what the host should not.
pub const BAD_ON_DEVICE: &[State] = &[HostNewer, NeverWritten, CopiedBack, Reverted];
pub const BAD_ON_HOST: &[State] = &[DeviceNewer, CopiedBack];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// With room on both sides that nothing should touch.
    Padded,
    /// Among other data: a struct's member, or part of a raw block.
    Packed,
    /// A `declare`d global, which kernels reach at its host address.
    Declared,
    /// A global that has an address of its own on the device.
    Resident,
    /// A descriptor or pointer, which the runtime rewrites.
    Descriptor,
}

/// The instructions behind the present state; 0 where unknown.
#[derive(Clone, Copy, Default)]
pub struct Causes {
    pub kernel: u64,
    pub host_write: u64,
    /// The directive after which the host wrote.
    pub host_write_after: u64,
    pub upload: u64,
    pub download: u64,
    /// Where what is stale is no kernel's result but a host write, the download that undid it.
    /// `kernel` is then that write.
    pub overwrite: u64,
}

pub struct Shadow {
    pub device: u32,
    pub space: Space,
    pub kind: Kind,
    pub host: Range<usize>,
    /// `None` once the mapping is gone, and only its stale host side is left.
    pub address: Option<usize>,
    pub grain: usize,
    states: Vec<State>,
    census: [usize; Unknown as usize + 1],
    host_seen: Vec<u32>,
    device_seen: Vec<u32>,
    /// Of a large mapping that is gone: an offset, and what the device held from there.
    remnant: (usize, Vec<u8>),
    overwritten: overwritten::Overwritten,
    pub causes: Causes,
    /// The frame that the host side lies in, if it is on the stack.
    pub frame: Option<Frame>,
    /// The host side is gone, or cannot be read, so nothing more is concluded.
    pub dead: bool,
    /// Kernels that could reach it since the last transfer or host write.
    pub launches: u32,
    /// How many kernels had run when the device side was last looked at.
    pub looked_at: u64,
    /// The latest call that gave the program its device address. From then on, MPI or any other
    /// library may write the device side at any time.
    pub handed_out: Option<u64>,
    /// A kernel that could reach it has run unobserved.
    pub missed: bool,
    /// The host is known to have written since the last kernel.
    pub host_wrote_last: bool,
    /// The host's digests have been kept up, by looks or by protected pages.
    pub host_current: bool,
    /// How often the host has been found to write.
    pub host_writes: u64,
    /// How often the host has run while a write to it might have gone unseen.
    pub unwatched_intervals: u64,
    /// While a kernel that reached it was queued, the host may have rewritten its own side.
    pub written_late: bool,
    /// Granules that only watchpoints covered, which miss other threads and blocked signals.
    pub thinly_watched: Vec<Range<usize>>,
    /// A kernel has changed it atomically, so kernels may share it.
    pub is_atomic: bool,
    /// The latest kernel that could reach it was put on one of a GPU's queues.
    pub last_kernel_queued: bool,
    /// The latest transfer was a download.
    pub came_down_last: bool,
    /// Rises whenever a state changes.
    pub version: u64,
    /// A bit for each kind of observation that was reported since the last transfer.
    reported: u32,
    _interest: Interest,
}

impl Shadow {
    /// A new mapping. Granules outside `written`, as offsets, have never been written.
    pub fn new(
        device: u32,
        space: Space,
        kind: Kind,
        host: Range<usize>,
        address: usize,
        written: &[Range<usize>],
    ) -> Self {
        let grain = space.grain(host.len());
        let count = host.len().div_ceil(grain);
        let mut shadow = Self {
            device,
            space,
            kind,
            _interest: Interest::new(host.clone()),
            host,
            address: Some(address),
            grain,
            states: vec![NeverWritten; count],
            census: Default::default(),
            host_seen: vec![0; count],
            device_seen: vec![0; count],
            remnant: Default::default(),
            overwritten: Default::default(),
            causes: Causes::default(),
            frame: None,
            dead: false,
            launches: 0,
            looked_at: 0,
            handed_out: None,
            missed: false,
            host_wrote_last: false,
            host_current: true,
            host_writes: 0,
            unwatched_intervals: 0,
            written_late: false,
            thinly_watched: Vec::new(),
            is_atomic: false,
            last_kernel_queued: false,
            came_down_last: false,
            version: 0,
            reported: 0,
        };
        shadow.census[NeverWritten as usize] = count;
        for offsets in written {
            shadow.change(shadow.granules(offsets), |_| Equal);
        }
        shadow.refresh_host(shadow.all());
        shadow.refresh_device(shadow.all());
        shadow
    }

    /// Whether the device side is as it was when last looked at, now that so many kernels have run.
    pub fn is_device_seen(&self, kernels: u64) -> bool {
        self.looked_at == kernels && self.handed_out.is_none()
    }

    /// The instruction that unexplained changes on the device are put down to.
    pub fn latest_writer(&self, last_kernel: u64) -> u64 {
        self.handed_out.filter(|_| !self.missed).unwrap_or(last_kernel)
    }

    pub fn all(&self) -> Range<usize> {
        0..self.states.len()
    }

    /// The granules that some offsets touch.
    pub fn granules(&self, offsets: &Range<usize>) -> Range<usize> {
        let end = offsets.end.div_ceil(self.grain).min(self.states.len());
        (offsets.start / self.grain).min(end)..end
    }

    /// The granules that some offsets cover whole.
    pub fn whole_granules(&self, offsets: &Range<usize>) -> Range<usize> {
        let end = if offsets.end >= self.host.len() {
            self.states.len()
        } else {
            offsets.end / self.grain
        };
        offsets.start.div_ceil(self.grain).min(end)..end
    }

    pub fn offsets(&self, granules: &Range<usize>) -> Range<usize> {
        let bound = |granule: usize| (granule * self.grain).min(self.host.len());
        bound(granules.start)..bound(granules.end)
    }

    /// The part of some addresses that falls in the mapping if it starts at `base`, as offsets.
    pub fn clip(&self, base: usize, addresses: &Range<usize>) -> Option<Range<usize>> {
        let bound = |address: usize| address.saturating_sub(base).min(self.host.len());
        Some(bound(addresses.start)..bound(addresses.end)).filter(|offsets| !offsets.is_empty())
    }

    pub fn states(&self) -> &[State] {
        &self.states
    }

    pub fn count(&self, states: &[State]) -> usize {
        states.iter().map(|&state| self.census[state as usize]).sum()
    }

    /// The runs of granules that are in one of some states.
    pub fn runs(&self, states: &[State]) -> Vec<Range<usize>> {
        let mut runs = Vec::new();
        if self.count(states) > 0 {
            let matching =
                self.states.iter().enumerate().filter(|(_, state)| states.contains(state));
            matching.for_each(|(granule, _)| extend(&mut runs, granule, 0));
        }
        runs
    }

    pub fn change(&mut self, granules: Range<usize>, rule: impl Fn(State) -> State) {
        for state in &mut self.states[granules] {
            let new = rule(*state);
            if new != *state {
                self.census[*state as usize] -= 1;
                self.census[new as usize] += 1;
                (*state, self.version) = (new, self.version + 1);
            }
        }
    }

    /// The host may have overwritten these granules unseen.
    pub fn doubt(&mut self, granules: Range<usize>) {
        if self.count(&[DeviceNewer]) > 0 {
            self.change(
                granules,
                |state| if state == DeviceNewer { DeviceWasNewer } else { state },
            );
        }
    }

    /// The price of looking at one side. It is fixed, so that the machine's load changes no finding.
    pub fn cost(&self, granules: &Range<usize>) -> Duration {
        let each = if self.grain == FINE { 2 } else { 50 };
        Duration::from_nanos(
            granules.len() as u64 * each + if self.space == Space::Gpu { 15_000 } else { 200 },
        )
    }

    /// The offsets that have certainly been written, given a run of changed granules.
    pub fn surely_within(&self, run: &Range<usize>) -> Option<Range<usize>> {
        let margin = usize::from(self.grain != FINE);
        (run.len() > 2 * margin).then(|| self.offsets(&(run.start + margin..run.end - margin)))
    }
}

/// Adds a granule to ordered runs, bridging a gap of up to `gap`.
fn extend(runs: &mut Vec<Range<usize>>, granule: usize, gap: usize) {
    match runs.last_mut() {
        Some(last) if granule - last.end <= gap => last.end = granule + 1,
        _ => runs.push(granule..granule + 1),
    }
}

pub fn shift(offsets: &Range<usize>, base: usize) -> Range<usize> {
    base + offsets.start..base + offsets.end
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}
