//! Host writes that a mapping's last copy back replaced with the device's old values.
//!
//! The host is then left with old values, as when a kernel's result is dropped, so the mapping's
//! ghost watches them in the same way. An update in the middle of a mapping's life is different:
//! it shows that the program treats the host's copy as scratch.

use super::super::Checker;
use super::super::contents::{FINE, Space};
use super::{BAD_ON_HOST, Shadow, State};
use std::ops::Range;

#[derive(Default)]
pub struct Overwritten {
    /// Granules, with what the host had written there.
    words: Vec<(usize, u32)>,
    download: u64,
    on_purpose: bool,
}

impl Checker {
    /// At a directive's end: the mappings that are still there have only been updated.
    pub(in crate::check) fn accept_overwrites(&mut self) {
        for key in &self.recent {
            if let Some(Shadow { overwritten, .. }) = self.shadows.get_mut(key) {
                overwritten.on_purpose |= !std::mem::take(&mut overwritten.words).is_empty();
            }
        }
    }
}

impl Shadow {
    /// The directive at `pc` is about to download these offsets. Both sides have been looked at.
    pub fn note_overwrite(&mut self, offsets: &Range<usize>, pc: u64) {
        let is_known = self.grain == FINE && self.space == Space::Local && !self.missed;
        if is_known && !self.overwritten.on_purpose && self.count(&[State::HostNewer]) > 0 {
            let is_lost = |&at: &usize| {
                self.states[at] == State::HostNewer && self.host_seen[at] != self.device_seen[at]
            };
            let lost = self.whole_granules(offsets).filter(is_lost);
            self.overwritten.words = lost.map(|at| (at, self.host_seen[at])).collect();
            self.overwritten.download = pc;
        }
    }

    /// The mapping has gone. What the host lost takes the place of a kernel's result.
    pub fn mourn_overwritten(&mut self) {
        let words = std::mem::take(&mut self.overwritten.words);
        if !words.is_empty() && self.count(BAD_ON_HOST) == 0 {
            for (granule, word) in words {
                self.device_seen[granule] = word;
                self.change(granule..granule + 1, |_| State::DeviceNewer);
            }
            self.causes.kernel = self.causes.host_write;
            self.causes.overwrite = self.overwritten.download;
        }
    }
}
