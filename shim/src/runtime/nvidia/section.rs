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

/// What lies at an item's own address: the data, or its outermost pointers.
#[derive(Clone, Copy)]
pub struct Extent {
    start: i64,
    end: i64,
    pub is_strided: bool,
}

/// Data that is reached through arrays of pointers.
pub struct Section {
    /// Of the innermost data, from the address that leads to it.
    dense: Range<i64>,
    /// Which pointers lead to it at each level, the outermost last.
    pointers: Vec<Range<i64>>,
}

impl Extent {
    /// Reads the number of dimensions at argument `first`, their records, and an element's size.
    /// `None` is a shape that is left to the runtime's own account.
    #[inline(always)]
    pub fn read(
        call: &Call,
        first: usize,
        with_rows: &mut Option<Section>,
    ) -> Result<Option<Self>, Implausible> {
        let count = usize::try_from(call.int(first)).ok().filter(|&n| n <= MAX_DIMENSIONS);
        let (count, address) = (count.ok_or(Implausible)?, call.arg(first + 1));
        let element = call.arg(first + 2) as i64;
        if !(0..MAX_BYTES).contains(&element) {
            return Err(Implausible);
        }
        let end = address.saturating_add(count * size_of::<Dimension>());
        let copy;
        let dimensions = if count == 0 {
            &[]
        } else if call.stack_pointer() <= address
            && end <= frames::stack().end
            && address.is_multiple_of(align_of::<Dimension>())
        {
            // SAFETY: the records lie in the part of this thread's stack that is in use.
            unsafe { std::slice::from_raw_parts(address as _, count) }
        } else {
            copy = read_anywhere(address, count)?;
            &copy[..count]
        };
        let inner = dimensions.iter().take_while(|dimension| dimension.stride >= 0).count();
        let dense = Self::of(&dimensions[..inner], element);
        if inner == count {
            return Ok(Some(dense));
        }
        *with_rows = Section::of(dense.start..dense.end, &dimensions[inner..]);
        let outermost = with_rows.as_ref().and_then(|section| section.pointers.last());
        Ok(outermost.map(|&Range { start, end }| Self { start, end, ..dense }))
    }

    #[inline(always)]
    fn of(dimensions: &[Dimension], element: i64) -> Self {
        let (mut start, mut last, mut elements) = (0_i64, 0_i64, 1_i64);
        for &Dimension { offset, stride, size, .. } in dimensions {
            start = start.saturating_add(offset.saturating_mul(stride));
            last = last.saturating_add(size.saturating_sub(1).saturating_mul(stride));
            elements = elements.saturating_mul(size.max(0));
        }
        let length = if elements == 0 { 0 } else { last.saturating_add(1) };
        let (start, bytes) = (start.saturating_mul(element), length.saturating_mul(element));
        Self { start, end: start.saturating_add(bytes), is_strided: elements < length }
    }

    /// Its address and size, for an item at `base`.
    #[inline]
    pub fn at(self, base: usize) -> (u64, u64) {
        place(&(self.start..self.end), base)
    }
}

#[cold]
fn read_anywhere(at: usize, count: usize) -> Result<[Dimension; MAX_DIMENSIONS], Implausible> {
    let mut all = [Dimension::default(); MAX_DIMENSIONS];
    let bytes = all[..count].as_mut_bytes();
    (memory::read(at, bytes) == bytes.len()).then_some(all).ok_or(Implausible)
}

impl Section {
    #[cold]
    fn of(dense: Range<i64>, outer: &[Dimension]) -> Option<Self> {
        let level = |&Dimension { offset, stride, size, .. }: &Dimension| {
            let is_sound = stride < 0 && [offset, size].iter().all(|n| (0..1 << 32).contains(n));
            is_sound.then(|| offset * POINTER_BYTES..(offset + size) * POINTER_BYTES)
        };
        Some(Self { dense, pointers: outer.iter().map(level).collect::<Option<_>>()? })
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
