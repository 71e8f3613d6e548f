//! Compares a mapping's two sides with what they held before.

use super::super::contents::{self, FINE, Space};
use super::State::{self, *};
use super::{Shadow, extend, shift};
use crate::device::memory::POISON;
use accscope_wire::records::check::Fresh;
use std::ops::Range;

impl Shadow {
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

    /// Finds what kernels have written, and returns its runs. A launch whose stores are not all
    /// known leaves no stale granule, so a double that is stored with one word unchanged needs no care.
    pub fn look_at_device(&mut self, granules: Range<usize>, kernel: u64) -> Vec<Range<usize>> {
        let runs = self.refresh_device(granules);
        for run in &runs {
            let partly_written =
                [run.start, run.end - 1].map(|end| self.still_holds_poison(end).then_some(end));
            self.change(run.clone(), |_| DeviceNewer);
            partly_written
                .into_iter()
                .flatten()
                .for_each(|end| self.change(end..end + 1, |_| NeverWritten));
            if self.grain == FINE || self.space == Space::Local {
                let restored: Vec<_> =
                    run.clone().filter(|&granule| self.digests_agree(granule)).collect();
                restored
                    .into_iter()
                    .for_each(|granule| self.change(granule..granule + 1, |_| Equal));
            }
        }
        if !runs.is_empty() {
            (self.causes.kernel, self.causes.overwrite) = (kernel, 0);
            self.announce(&runs, kernel);
        }
        runs
    }

    /// Finds what the host has written since the directive `after`. Where kernels have written
    /// the granules `contested` in the meantime, the order is unknown.
    pub fn look_at_host(&mut self, granules: Range<usize>, contested: &[Range<usize>], after: u64) {
        let is_whole = granules == self.all();
        let runs = self.refresh_host(granules);
        if !runs.is_empty() {
            self.host_writes += 1;
            // Whatever wrote their neighbours may have stored the values that were there.
            std::mem::take(&mut self.thinly_watched).into_iter().for_each(|word| self.doubt(word));
        } else if is_whole {
            self.thinly_watched.clear();
        }
        let ordered = self.host_wrote_last || !self.missed || self.causes.kernel == 0;
        for run in &runs {
            self.doubt_other_halves(run);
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

    /// Whether part of a large granule that had never been written still has not.
    fn still_holds_poison(&self, granule: usize) -> bool {
        let is_candidate = self.grain != FINE
            && self.space == Space::Local
            && self.states[granule] == NeverWritten;
        is_candidate && self.poisoned_words(&self.offsets(&(granule..granule + 1))).contains(&true)
    }

    /// For each word at these offsets, whether the device holds poison there.
    pub fn poisoned_words(&self, offsets: &Range<usize>) -> Vec<bool> {
        let bytes = self
            .address
            .and_then(|address| self.space.read(shift(offsets, address)))
            .unwrap_or_default();
        bytes.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word) == POISON).collect()
    }

    /// A granule and its neighbour, which may be one double.
    fn pair(&self, granule: usize) -> Range<usize> {
        granule & !1..((granule | 1) + 1).min(self.states.len())
    }

    fn digests_agree(&self, granule: usize) -> bool {
        self.device_seen[self.pair(granule)] == self.host_seen[self.pair(granule)]
    }

    /// Storing a double often leaves one of its words as it was. The size of a store that was seen is known.
    fn doubt_other_halves(&mut self, run: &Range<usize>) {
        for end in [run.start, run.end - 1] {
            let was_seen = matches!(self.states[end], HostNewer | DeviceWasNewer);
            if self.grain == FINE && !was_seen {
                self.change(
                    self.pair(end),
                    |state| if state == DeviceNewer { Unknown } else { state },
                );
            }
        }
    }

    /// A transfer has made both sides the same at these offsets.
    pub fn synchronise(&mut self, offsets: &Range<usize>, upload: bool, pc: u64) {
        let (touched, whole) = (self.granules(offsets), self.whole_granules(offsets));
        self.refresh(upload, touched.clone());
        for edge in touched.clone().filter(|granule| !whole.contains(granule)).collect::<Vec<_>>() {
            self.change(edge..edge + 1, |state| if state == Equal { Equal } else { Unknown });
        }
        let reverts = upload && !self.written_late;
        self.change(whole.clone(), |state| match state {
            DeviceNewer if reverts => Reverted,
            Reverted => Reverted,
            _ => Equal,
        });
        self.find_poison(whole, if upload { NeverWritten } else { CopiedBack });
        *if upload { &mut self.causes.upload } else { &mut self.causes.download } = pc;
        (self.launches, self.reported, self.came_down_last) = (0, 0, !upload);
        self.host_current |= touched == self.all();
        self.written_late &= self.count(&[DeviceNewer]) > 0;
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

    /// What a small mapping's device side held when last looked at.
    pub fn device_bytes_seen(&self) -> &[u8] {
        zerocopy::IntoBytes::as_bytes(if self.grain == FINE {
            self.device_seen.as_slice()
        } else {
            &[]
        })
    }

    /// The word that a small mapping's host side held at an offset when last looked at.
    pub fn host_word_seen(&self, offset: usize) -> Option<usize> {
        let seen: &[u8] = zerocopy::IntoBytes::as_bytes(self.host_seen.as_slice());
        let word = seen.get(offset..).filter(|_| self.grain == FINE)?.first_chunk()?;
        Some(usize::from_ne_bytes(*word))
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
        self.sides(offsets).is_some_and(|(host, device)| host != device)
    }

    /// What the host and the device hold at some offsets, where that is known.
    pub(super) fn sides(&self, offsets: &Range<usize>) -> Option<(Vec<u8>, Vec<u8>)> {
        if self.grain == FINE {
            let bytes = |words: &[u32]| {
                Some(zerocopy::IntoBytes::as_bytes(words).get(offsets.clone())?.to_vec())
            };
            return bytes(&self.host_seen).zip(bytes(&self.device_seen));
        }
        let device = match self.address {
            Some(address) => self.space.read(shift(offsets, address)),
            None => offsets
                .start
                .checked_sub(self.remnant.0)
                .and_then(|start| Some(self.remnant.1.get(start..start + offsets.len())?.to_vec())),
        };
        Space::Local.read(shift(offsets, self.host.start)).zip(device)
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

    pub fn host_digest(&self, granule: usize) -> u32 {
        self.host_seen[granule]
    }

    /// Whether a granule is newer on the device, given a fresh digest of its host side.
    pub fn is_still_stale(&self, granule: usize, digest: u32) -> bool {
        self.states[granule] == DeviceNewer
            && self.host_seen[granule] == digest
            && (self.grain != FINE || self.device_seen[granule] != digest)
    }
}
