//! Which side of a mapping is newer, granule by granule.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::{Deref, Range};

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

/// Where the device holds an old value.
pub const STALE_ON_DEVICE: &[State] = &[HostNewer, Reverted];
/// What a kernel should not read.
pub const BAD_ON_DEVICE: &[State] = &[HostNewer, NeverWritten, CopiedBack, Reverted];
/// What the host should not read.
pub const BAD_ON_HOST: &[State] = &[DeviceNewer, CopiedBack];

/// A state for each granule, and how many granules are in each state.
pub struct States {
    states: Vec<State>,
    census: [usize; Unknown as usize + 1],
    version: u64,
}

impl Deref for States {
    type Target = [State];

    #[inline]
    fn deref(&self) -> &[State] {
        &self.states
    }
}

impl States {
    pub(crate) fn never_written(granules: usize) -> Self {
        let mut census = [0; Unknown as usize + 1];
        census[NeverWritten as usize] = granules;
        Self { states: vec![NeverWritten; granules], census, version: 0 }
    }

    /// Rises whenever a state changes.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version
    }

    #[inline]
    pub fn count(&self, states: &[State]) -> usize {
        states.iter().map(|&state| self.census[state as usize]).sum()
    }

    #[inline]
    pub fn any(&self, states: &[State]) -> bool {
        self.count(states) > 0
    }

    pub fn any_within(&self, granules: Range<usize>, states: &[State]) -> bool {
        self.any(states) && self.states[granules].iter().any(|state| states.contains(state))
    }

    /// The runs of granules that are in one of some states.
    pub fn runs(&self, states: &[State]) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        let matching = self.states.iter().enumerate().filter(|(_, state)| states.contains(state));
        for (granule, _) in matching.take(self.count(states)) {
            match runs.last_mut() {
                Some(last) if last.end == granule => last.end += 1,
                _ => runs.push(granule..granule + 1),
            }
        }
        runs
    }

    pub(crate) fn change(&mut self, granules: Range<usize>, rule: impl Fn(State) -> State) {
        for state in &mut self.states[granules] {
            let new = rule(*state);
            if new != *state {
                self.census[*state as usize] -= 1;
                self.census[new as usize] += 1;
                (*state, self.version) = (new, self.version + 1);
            }
        }
    }

    pub(crate) fn set(&mut self, granule: usize, state: State) {
        self.change(granule..granule + 1, |_| state);
    }

    pub(crate) fn replace(&mut self, granules: Range<usize>, old: &[State], new: State) {
        if self.any(old) {
            self.change(granules, |state| if old.contains(&state) { new } else { state });
        }
    }

    /// The host may have overwritten these granules unseen.
    pub(crate) fn mark_host_unknown(&mut self, granules: Range<usize>) {
        self.replace(granules, &[DeviceNewer], DeviceWasNewer);
    }

    /// A kernel may have overwritten these granules unseen.
    pub(crate) fn mark_device_unknown(&mut self, granules: Range<usize>) {
        self.replace(granules, STALE_ON_DEVICE, Unknown);
    }
}
