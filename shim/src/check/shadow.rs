//! One mapping as the checks know it: which side is newer, granule by granule.
//!
//! A write is found by comparing digests, which misses one that stores the value already there.
//! So a granule counts as stale only while every write to it would have been seen.

use super::contents::{self, FINE, Space};
use super::report;
use crate::frames::Frame;
use accscope_wire::records::check::{Fresh, Observation, What};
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
    pub causes: Causes,
    /// The frame that the host side lies in, if it is on the stack.
    pub frame: Option<Frame>,
    /// The host side is gone, or cannot be read, so nothing more is concluded.
    pub dead: bool,
    /// Kernels that could reach it since the last transfer or host write.
    pub launches: u32,
    /// How many kernels had run when the device side was last looked at.
    pub looked_at: u64,
    /// A kernel that could reach it has run unobserved.
    pub missed: bool,
    /// The host is known to have written since the last kernel.
    pub host_wrote_last: bool,
    /// The host's digests have been kept up, by looks or by protected pages.
    pub host_current: bool,
    /// The latest transfer was a download.
    pub came_down_last: bool,
    /// Rises whenever a state changes.
    pub version: u64,
    /// A bit for each [`What`] that was reported since the last transfer.
    reported: u32,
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
            host,
            address: Some(address),
            grain,
            states: vec![NeverWritten; count],
            census: Default::default(),
            host_seen: vec![0; count],
            device_seen: vec![0; count],
            remnant: Default::default(),
            causes: Causes::default(),
            frame: None,
            dead: false,
            launches: 0,
            looked_at: 0,
            missed: false,
            host_wrote_last: false,
            host_current: true,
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

    /// What a small mapping's device side held when last looked at.
    pub fn device_bytes_seen(&self) -> &[u8] {
        zerocopy::IntoBytes::as_bytes(if self.grain == FINE {
            self.device_seen.as_slice()
        } else {
            &[]
        })
    }

    /// Takes new digests of some granules, and returns the runs that had changed.
    fn refresh(&mut self, on_device: bool, granules: Range<usize>) -> Vec<Range<usize>> {
        let (space, base) = if on_device {
            (self.space, self.address)
        } else {
            (Space::Local, Some(self.host.start))
        };
        let Some(base) = base.filter(|_| !self.dead && !granules.is_empty()) else {
            return Vec::new();
        };
        let offsets = self.offsets(&granules);
        // SAFETY: both sides of a mapping are readable until it is dead or gone.
        let Some(fresh) =
            (unsafe { space.digests(base + offsets.start..base + offsets.end, self.grain) })
        else {
            self.dead = true;
            return Vec::new();
        };
        let seen = &mut if on_device { &mut self.device_seen } else { &mut self.host_seen }
            [granules.clone()];
        let mut runs = Vec::new();
        if seen != fresh {
            let differing =
                seen.iter().zip(&fresh).zip(granules).filter(|((old, new), _)| old != new);
            differing.for_each(|(_, granule)| extend(&mut runs, granule, 0));
            seen.copy_from_slice(&fresh);
        }
        runs
    }

    pub fn refresh_host(&mut self, granules: Range<usize>) -> Vec<Range<usize>> {
        self.refresh(false, granules)
    }

    pub fn refresh_device(&mut self, granules: Range<usize>) -> Vec<Range<usize>> {
        self.refresh(true, granules)
    }

    /// Takes what the device holds as what the host last held too, as for a global's initial value.
    pub fn start_from_device(&mut self) {
        if self.grain == FINE || self.space == Space::Local {
            self.host_seen.clone_from(&self.device_seen);
        }
    }

    /// Finds what kernels have written, and returns its runs.
    pub fn look_at_device(&mut self, granules: Range<usize>, kernel: u64) -> Vec<Range<usize>> {
        let runs = self.refresh_device(granules);
        for run in &runs {
            self.doubt_other_halves(run, &[HostNewer, Reverted]);
            self.change(run.clone(), |_| DeviceNewer);
            if self.grain == FINE || self.space == Space::Local {
                let restored: Vec<_> =
                    run.clone().filter(|&granule| self.digests_agree(granule)).collect();
                restored
                    .into_iter()
                    .for_each(|granule| self.change(granule..granule + 1, |_| Equal));
            }
        }
        if !runs.is_empty() {
            self.causes.kernel = kernel;
            self.announce(&runs, kernel);
        }
        runs
    }

    /// Finds what the host has written since the directive `after`. Where kernels have written
    /// the granules `contested` in the meantime, the order is unknown.
    pub fn look_at_host(&mut self, granules: Range<usize>, contested: &[Range<usize>], after: u64) {
        let runs = self.refresh_host(granules);
        let ordered = self.host_wrote_last || !self.missed || self.causes.kernel == 0;
        for run in &runs {
            self.doubt_other_halves(run, &[DeviceNewer]);
            if self.grain != FINE {
                // The ends of the run may also hold bytes that are newer on the device.
                for end in [run.start, run.end - 1] {
                    self.change(end..end + 1, |state| {
                        if state.shown() == Fresh::DeviceNewer { Unknown } else { state }
                    });
                }
            }
            let fine = self.grain == FINE;
            self.change(run.clone(), |state| match state {
                NeverWritten | CopiedBack => NeverWritten,
                Unknown if !fine => Unknown,
                _ if ordered => HostNewer,
                _ => Unknown,
            });
        }
        if !self.host_wrote_last && !runs.is_empty() {
            for run in contested {
                self.change(run.clone(), |state| if state == HostNewer { Unknown } else { state });
            }
            self.causes.host_write = 0;
        }
        if !runs.is_empty() {
            self.causes.host_write_after = after;
            self.announce(
                &runs,
                Some(self.causes.host_write).filter(|&pc| pc != 0).unwrap_or(after),
            );
        }
    }

    /// Whether a granule and its neighbour, which may be one double, are alike on both sides.
    fn digests_agree(&self, granule: usize) -> bool {
        let pair = granule & !1..((granule | 1) + 1).min(self.states.len());
        self.device_seen[pair.clone()] == self.host_seen[pair]
    }

    /// Storing a double often leaves one of its words as it was.
    fn doubt_other_halves(&mut self, run: &Range<usize>, states: &[State]) {
        if self.grain == FINE && self.count(states) > 0 {
            let pairs = run.start & !1..run.end.next_multiple_of(2).min(self.states.len());
            self.change(pairs, |state| if states.contains(&state) { Unknown } else { state });
        }
    }

    /// A transfer has made both sides the same at these offsets.
    pub fn synchronise(&mut self, offsets: &Range<usize>, upload: bool, pc: u64) {
        let (touched, whole) = (self.granules(offsets), self.whole_granules(offsets));
        self.refresh(upload, touched.clone());
        for edge in touched.clone().filter(|granule| !whole.contains(granule)).collect::<Vec<_>>() {
            self.change(edge..edge + 1, |state| if state == Equal { Equal } else { Unknown });
        }
        self.change(whole.clone(), |state| match state {
            DeviceNewer if upload => Reverted,
            Reverted => Reverted,
            _ => Equal,
        });
        self.find_poison(whole, if upload { NeverWritten } else { CopiedBack });
        *if upload { &mut self.causes.upload } else { &mut self.causes.download } = pc;
        (self.launches, self.reported, self.came_down_last) = (0, 0, !upload);
        self.host_current |= touched == self.all();
        self.announce(&[touched], pc);
    }

    pub fn find_poison(&mut self, granules: Range<usize>, state: State) {
        let poison = self.space.poison_digest(self.grain);
        if self.device_seen[granules.clone()].contains(&poison) {
            for granule in granules {
                if self.device_seen[granule] == poison {
                    self.change(granule..granule + 1, |_| state);
                }
            }
        }
    }

    /// Whether the host holds at these offsets what it held when last looked at.
    /// Only a small mapping can tell.
    pub fn host_is_unchanged(&self, offsets: &Range<usize>) -> bool {
        let seen: &[u8] = zerocopy::IntoBytes::as_bytes(self.host_seen.as_slice());
        // SAFETY: the callers have just opened these bytes of the host side.
        self.grain != FINE
            || seen[offsets.clone()]
                == *unsafe { contents::local(&shift(offsets, self.host.start)) }
    }

    /// Whether the two sides are known to hold different values at these offsets.
    pub fn sides_differ(&self, offsets: &Range<usize>) -> bool {
        if self.grain == FINE {
            let bytes =
                |words: &[u32]| zerocopy::IntoBytes::as_bytes(words)[offsets.clone()].to_vec();
            return bytes(&self.host_seen) != bytes(&self.device_seen);
        }
        let device = match self.address {
            Some(address) => self.space.read(shift(offsets, address)),
            None => offsets
                .start
                .checked_sub(self.remnant.0)
                .and_then(|start| Some(self.remnant.1.get(start..start + offsets.len())?.to_vec())),
        };
        device
            .zip(Space::Local.read(shift(offsets, self.host.start)))
            .is_some_and(|(device, host)| device != host)
    }

    /// Identifies the host side's contents.
    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(zerocopy::IntoBytes::as_bytes(self.host_seen.as_slice()))
    }

    /// The device side is about to go.
    pub fn retire(&mut self) {
        const KEPT: usize = 256 << 10;
        if let (Some(address), Some(first)) =
            (self.address.take(), self.states.iter().position(|&s| s == DeviceNewer))
            && self.grain != FINE
        {
            let offsets = self.offsets(&(first..first + KEPT / self.grain));
            self.remnant =
                (offsets.start, self.space.read(shift(&offsets, address)).unwrap_or_default());
        }
    }

    /// Carries over what an earlier mapping of the same memory left stale on the host.
    pub fn inherit(&mut self, old: &Self) {
        if self.grain != old.grain
            || !self.host.start.abs_diff(old.host.start).is_multiple_of(self.grain)
        {
            return;
        }
        let Some(shared) = self.clip(self.host.start, &old.host) else { return };
        for granule in self.whole_granules(&shared) {
            let theirs = (self.host.start + granule * self.grain - old.host.start) / self.grain;
            let stale = old.states[theirs] == DeviceNewer
                && old.host_seen[theirs] == self.host_seen[granule];
            if stale
                && self.states[granule] == Equal
                && (self.grain != FINE || old.device_seen[theirs] != old.host_seen[theirs])
            {
                self.change(granule..granule + 1, |_| Reverted);
                self.causes.kernel = old.causes.kernel;
            }
        }
    }

    /// Whether this is the first such report since the last transfer.
    pub fn is_news(&mut self, what: What) -> bool {
        let before = self.reported;
        self.reported |= 1 << what as u32;
        before != self.reported
    }

    pub fn report(&mut self, what: What, pc: u64, sighting: &super::rehearsal::Sighting) {
        if self.is_news(what) {
            report::finding(pc, &sighting.observation, &sighting.trail);
        }
    }

    pub fn has_reported(&self, kinds: &[What]) -> bool {
        kinds.iter().any(|&what| self.reported >> what as u32 & 1 != 0)
    }

    pub fn observation(&self, what: What, offsets: &Range<usize>) -> Observation {
        let (host, offset, bytes) =
            (self.host.start as u64, offsets.start as i64, offsets.len() as u64);
        Observation {
            what: what as u8,
            device: self.device as u16,
            host,
            offset,
            bytes,
            ..Observation::default()
        }
    }

    /// Tells the recorder the state of some runs. A scattered pattern is told in broad strokes.
    pub fn announce(&self, runs: &[Range<usize>], pc: u64) {
        const MOST_RUNS: usize = 24;
        let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return };
        if self.kind == Kind::Descriptor || self.address.is_none() {
            return;
        }
        let mut by_state: [Vec<Range<usize>>; Fresh::Unknown as usize + 1] = Default::default();
        let gap = if runs.len() > MOST_RUNS { (last.end - first.start) / MOST_RUNS } else { 1 };
        for granule in runs.iter().cloned().flatten() {
            let list = &mut by_state[self.states[granule].shown() as usize];
            let gap = if list.len() >= MOST_RUNS { usize::MAX } else { gap };
            extend(list, granule, gap);
        }
        for (state, runs) in by_state.iter().enumerate().filter(|(_, runs)| !runs.is_empty()) {
            let widened = |run: &Range<usize>| {
                if self.grain == FINE && state != Fresh::NeverWritten as usize {
                    run.start & !1..run.end
                } else {
                    run.clone()
                }
            };
            let bounds = runs
                .iter()
                .map(|run| self.offsets(&widened(run)))
                .flat_map(|o| [o.start as u64, o.end as u64]);
            let observation =
                Observation { detail: state as u8, ..self.observation(What::Became, &(0..0)) };
            report::state(pc, &observation, &bounds.collect::<Vec<_>>());
        }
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
