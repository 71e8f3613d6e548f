//! The shim's own heap, so that the program's addresses are what they would have been.

use crate::base::guarded::Guarded;
use dlmalloc::Dlmalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

static ARENA: Guarded<Dlmalloc> = Guarded::new(Dlmalloc::new());
/// For a signal handler that has interrupted its thread in the arena.
static SPARE: Pool<{ 1 << 17 }> = Pool::new();

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: each block comes from the arena or from the pool, and only the arena's go back.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller promises a layout that is not empty.
        let block = ARENA.with(|arena| unsafe { arena.malloc(layout.size(), layout.align()) });
        block.unwrap_or_else(|| SPARE.allocate(layout.size(), layout.align()) as _)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        let block = ARENA.with(|arena| unsafe { arena.calloc(layout.size(), layout.align()) });
        block.unwrap_or_else(|| SPARE.allocate(layout.size(), layout.align()) as _)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !SPARE.holds(block as usize) {
            // SAFETY: the caller promises a block with this layout, and it is the arena's.
            ARENA.with(|arena| unsafe { arena.free(block, layout.size(), layout.align()) });
        }
    }
}

/// Makes the heap usable in the program's forked children.
pub fn survive_forks() {
    ARENA.survive_forks();
}

/// Runs `work` while no other thread is in the heap, so that a copy of the process made then can
/// use it. `work` must not allocate.
pub fn while_still<T>(work: impl FnOnce() -> T) -> Option<T> {
    ARENA.with(|_| work())
}

/// Zeroed memory that takes no lock, and is never freed.
pub struct Pool<const WORDS: usize> {
    words: [AtomicU64; WORDS],
    used: AtomicUsize,
}

impl<const WORDS: usize> Pool<WORDS> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { words: [const { AtomicU64::new(0) }; WORDS], used: AtomicUsize::new(0) }
    }

    /// An address, or 0 once the pool is spent.
    pub fn allocate(&self, bytes: usize, alignment: usize) -> usize {
        let padded = bytes.saturating_add(alignment);
        let take = |used: usize| used.checked_add(padded).filter(|&end| end <= 8 * WORDS);
        let offset = self.used.fetch_update(Relaxed, Relaxed, take);
        offset.map_or(0, |offset| (self.start() + offset).next_multiple_of(alignment))
    }

    pub fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.start()) < 8 * WORDS
    }

    fn start(&self) -> usize {
        self.words.as_ptr() as usize
    }
}
