//! In the copy: finds the stores to stale data on pages that are no longer stepped through.
//!
//! A store of the value already there changes nothing, so the data is first made to differ from it.
//! Correct code does not read stale data, and so cannot tell.

use super::super::contents::FINE;
use super::super::shadow::{Shadow, State};
use super::{Notes, Run};
use rangemap::RangeSet;
use std::ops::Range;

/// With this flipped, a word is unlike its old value and any that a program is likely to store.
const FLIP: u32 = 0x5aa5_c33d;

#[derive(Default)]
pub struct Scrambled(Vec<Word>);

struct Word {
    target: usize,
    offset: usize,
    address: usize,
    /// What it was given; `None` if it was left alone, and may have been stored to.
    value: Option<u32>,
}

impl Scrambled {
    /// Scrambles a small mapping's words on an open page, where they are in one of some states.
    /// The copy finds the mapping at `base`.
    pub fn add(
        &mut self,
        (target, shadow): (usize, &Shadow),
        base: usize,
        page: &Range<usize>,
        states: &[State],
    ) {
        let Some(offsets) = shadow.clip(base, page).filter(|_| shadow.grain == FINE) else {
            return;
        };
        // A ghost may have the same words.
        let taken = self.0.iter().rev().take_while(|word| page.contains(&word.address));
        let taken = taken.map(|word| word.address..word.address + FINE).collect::<RangeSet<_>>();
        for granule in shadow.granules(&offsets).filter(|&at| states.contains(&shadow.states()[at]))
        {
            let word = shadow.offsets(&(granule..granule + 1));
            let (offset, address) = (word.start, base + word.start);
            let is_whole = offsets.start <= offset
                && offset + FINE <= offsets.end
                && !taken.overlaps(&(address..address + FINE));
            let is_wrong =
                shadow.states()[granule] == State::Reverted || shadow.sides_differ(&word);
            // SAFETY: this is the copy, and the word lies on an open page.
            let value = (is_whole && is_wrong).then(|| unsafe {
                let value = (address as *const u32).read_unaligned() ^ FLIP;
                (address as *mut u32).write_unaligned(value);
                value
            });
            self.0.push(Word { target, offset, address, value });
        }
    }

    /// Memory that has been freed may be unreadable.
    pub fn forget(&mut self, addresses: &Range<usize>) {
        self.0.retain(|word| !addresses.contains(&word.address));
    }

    /// Notes the words that may have been stored to since.
    pub fn conclude(&self, notes: &mut Notes) {
        // SAFETY: its page was left open.
        let now = |word: &Word| unsafe { (word.address as *const u32).read_unaligned() };
        for word in self.0.iter().filter(|word| word.value.is_none_or(|value| value != now(word))) {
            let (start, end) = (word.offset, word.offset + FINE);
            notes.add_run(Run {
                target: word.target,
                start,
                end,
                deed: super::Deed::MayHaveStored,
            });
        }
    }
}
