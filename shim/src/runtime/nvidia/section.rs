//! The memory that an item stands for, from the bounds that the compiler passes with it.

use crate::base::arch::Call;
use crate::base::{frames, memory};
use std::ops::Range;
use zerocopy::{FromBytes, IntoBytes};

const MAX_DIMENSIONS: usize = 15;
/// More than any address space in use.
const MAX_BYTES: i64 = 1 << 46;
const POINTER_BYTES: i64 = size_of::<usize>() as i64;

/// In elements, the innermost first. A negative stride marks an array of pointers to the rest.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
struct Dimension {
    offset: i64,
    stride: i64,
    size: i64,
    _extent: i64,
}

/// The arguments are not what this version was thought to pass.
pub struct Implausible;

pub struct Section {
    /// Of the innermost data, from the address that leads to it.
    dense: Range<i64>,
    pub is_strided: bool,
    /// Which pointers lead to it at each level, the outermost last.
    pointers: Vec<Range<i64>>,
}

impl Section {
    /// Reads the number of dimensions at argument `first`, their records, and an element's size.
    /// `None` is a shape that is left to the runtime's own account.
    #[inline]
    pub fn read(call: &Call, first: usize) -> Result<Option<Self>, Implausible> {
        let count = usize::try_from(call.int(first)).ok().filter(|&n| n <= MAX_DIMENSIONS);
        let (count, address) = (count.ok_or(Implausible)?, call.arg(first + 1));
        let element = call.arg(first + 2) as i64;
        if !(0..MAX_BYTES).contains(&element) {
            return Err(Implausible);
        }
        let end = address.saturating_add(count * size_of::<Dimension>());
        if count == 0 {
            Ok(Self::of(&[], element))
        } else if call.stack_pointer() <= address
            && end <= frames::stack().end
            && address.is_multiple_of(align_of::<Dimension>())
        {
            // SAFETY: the records lie in the part of this thread's stack that is in use.
            Ok(Self::of(unsafe { std::slice::from_raw_parts(address as _, count) }, element))
        } else {
            Self::read_anywhere(address, count, element)
        }
    }

    #[cold]
    fn read_anywhere(at: usize, count: usize, element: i64) -> Result<Option<Self>, Implausible> {
        let mut all = [Dimension::default(); MAX_DIMENSIONS];
        let bytes = all[..count].as_mut_bytes();
        if memory::read(at, bytes) < bytes.len() {
            return Err(Implausible);
        }
        Ok(Self::of(&all[..count], element))
    }

    #[inline]
    fn of(dimensions: &[Dimension], element: i64) -> Option<Self> {
        let inner = dimensions.iter().take_while(|dimension| dimension.stride >= 0).count();
        let (mut start, mut last, mut elements) = (0_i64, 0_i64, 1_i64);
        for &Dimension { offset, stride, size, .. } in &dimensions[..inner] {
            start = start.saturating_add(offset.saturating_mul(stride));
            last = last.saturating_add(size.saturating_sub(1).saturating_mul(stride));
            elements = elements.saturating_mul(size.max(0));
        }
        let length = if elements == 0 { 0 } else { last.saturating_add(1) };
        let (start, bytes) = (start.saturating_mul(element), length.saturating_mul(element));
        let level = |&Dimension { offset, stride, size, .. }: &Dimension| {
            let is_sound = stride < 0 && [offset, size].iter().all(|n| (0..1 << 32).contains(n));
            is_sound.then(|| offset * POINTER_BYTES..(offset + size) * POINTER_BYTES)
        };
        let pointers = match &dimensions[inner..] {
            [] => Vec::new(),
            outer => outer.iter().map(level).collect::<Option<_>>()?,
        };
        let (dense, is_strided) = (start..start.saturating_add(bytes), elements < length);
        Some(Self { dense, is_strided, pointers })
    }

    /// The range that lies at `base` itself: the data, or its outermost pointers.
    #[inline]
    pub fn range(&self, base: usize) -> (u64, u64) {
        place(self.pointers.last().unwrap_or(&self.dense), base)
    }

    #[inline]
    pub fn has_rows(&self) -> bool {
        !self.pointers.is_empty()
    }

    /// The ranges that the pointers at `base` lead to. As in the runtime, adjacent ones are one.
    ///
    /// `was_followed` promises that the runtime has just read those pointers itself.
    pub fn rows(&self, base: usize, was_followed: bool) -> Vec<(u64, u64)> {
        let mut all: Vec<(u64, u64)> = Vec::new();
        let mut bases = vec![base];
        for (depth, level) in self.pointers.iter().enumerate().rev() {
            let slots = |&base: &usize| {
                let (start, bytes) = place(level, base);
                (start..start.saturating_add(bytes)).step_by(POINTER_BYTES as usize)
            };
            let follow = |slot: u64| match was_followed {
                // SAFETY: the caller's promise.
                true => Some(unsafe { (slot as *const usize).read_unaligned() }),
                false => memory::value(slot as usize),
            };
            bases = bases.iter().flat_map(slots).map_while(follow).filter(|&at| at != 0).collect();
            let next = depth.checked_sub(1).map_or(&self.dense, |inner| &self.pointers[inner]);
            let level_start = all.len();
            for (start, bytes) in bases.iter().map(|&base| place(next, base)) {
                match all[level_start..].last_mut() {
                    Some(last) if last.0.wrapping_add(last.1) == start => last.1 += bytes,
                    _ => all.push((start, bytes)),
                }
            }
        }
        all
    }
}

#[inline]
fn place(range: &Range<i64>, base: usize) -> (u64, u64) {
    ((base as u64).wrapping_add(range.start as u64), range.end.saturating_sub(range.start) as u64)
}
