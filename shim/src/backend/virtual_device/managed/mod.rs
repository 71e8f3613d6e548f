//! `--memory managed`: the heap is shared with the device, and its pages migrate on first touch.
//!
//! A heap block is *adopted* once a directive or a kernel's pointers lead to it. Its pages are then
//! open only to the side that they live on, so that a touch from the other side faults.

mod block;
mod mpi;

use crate::base::arch::{Call, PAGE};
use crate::base::fault::{self, Fault};
use crate::base::guarded::Guarded;
use crate::base::{heap, memory, modules, pages, protection, session, shield};
use accscope_wire::records::cuda::{self as wire, Operation, op};
use block::{HOST, Pages, Side};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Each launch changes the protection of every followed block, so there is a limit to them.
const MAX_FOLLOWED: usize = 1024;
/// Data this small is searched for pointers, as a structure or a descriptor may hold them.
const SEARCHED_BYTES: usize = 2048;
const MAX_SEARCHED: usize = 256;
const LENT_CAVEAT: &str = "the pages of arrays that MPI uses without blocking were not followed";

#[derive(Default)]
struct Managed {
    /// Where the adopted blocks start.
    adopted: BTreeSet<usize>,
    /// Where the blocks start that MPI may use at any time.
    lent: BTreeSet<usize>,
    /// Those adopted blocks whose pages are followed, by their first page.
    followed: BTreeMap<usize, Pages>,
    /// The running kernels, of which the first decides whose pages are open.
    kernels: Vec<Running>,
    has_told_refusal: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Running {
    side: Side,
    pc: u64,
}

static MANAGED: Guarded<Option<Managed>> = Guarded::new(None);
static STARTED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_on() -> bool {
    session::config().is_some_and(|config| config.managed != 0)
}

#[inline]
fn with<T>(work: impl FnOnce(&mut Managed) -> T) -> Option<T> {
    if !STARTED.load(Relaxed) {
        return None;
    }
    MANAGED.with(|managed| managed.as_mut().map(work))?
}

fn emit(pc: u64, operation: Operation) {
    if let Some(session) = session::current() {
        session.emit(pc, &operation, "");
    }
}

#[cold]
fn start() {
    extern "C" fn finish() {
        shield(flush);
    }
    MANAGED.with(|managed| {
        if !STARTED.swap(true, Relaxed) {
            fault::install_claimant(fault::Claimant::ManagedPages, claim);
            MANAGED.survive_forks();
            // SAFETY: the shim is never unloaded.
            unsafe { libc::atexit(finish) };
            let detail = wire::source::FAULTS;
            emit(0, Operation { op: op::WATCHING, detail, ..Operation::default() });
            *managed = Some(Managed::default());
        }
    });
}

/// Whether an address is in managed memory.
pub fn holds(address: usize) -> bool {
    is_on() && heap::block_at(address).is_some_and(|block| !block.by_kernel)
}

/// A large block is given pages of its own, as managed memory has. Returns it, if this is one.
pub fn allocate(bytes: usize) -> Option<usize> {
    let whole = bytes.checked_next_multiple_of(PAGE).filter(|_| bytes >= PAGE && is_on())?;
    // SAFETY: it takes no pointer.
    Some(unsafe { libc::memalign(PAGE, whole) } as usize).filter(|&address| address != 0)
}

/// Adopts the block around an address. A mirrored one is not followed, since no kernel uses it.
pub fn adopt(address: usize, device: u16, directive: u64, mirrored: bool) {
    let Some(block) = heap::block_at(address).filter(|block| !block.by_kernel) else { return };
    start();
    let Range { start, end } = block.addresses;
    if with(|managed| managed.adopted.insert(start)) != Some(true) {
        return;
    }
    let (detail, bytes) = (wire::memory::MANAGED, (end - start) as u64);
    // C++ allocates through its library, whose line would say nothing.
    let pc = if is_system(block.pc as usize) { directive } else { block.pc };
    let address = start as u64;
    emit(pc, Operation { op: op::ALLOC, detail, device, address, bytes, ..Operation::default() });
    // SAFETY: it is a live block of the allocator's.
    let owned = start..start + unsafe { libc::malloc_usable_size(start as _) }.max(end - start);
    let pages = pages::within(&owned);
    if !mirrored && !pages.is_empty() {
        with(|managed| match managed.lent.contains(&start) {
            true => session::caveat(LENT_CAVEAT),
            false => managed.follow(pages),
        });
    }
}

/// Adopts what a kernel can reach from some of the host's data by following pointers.
pub fn adopt_reachable(data: Range<usize>, device: u16, directive: u64) {
    let (mut waiting, mut seen) = (vec![data], BTreeSet::new());
    while let Some(data) = waiting.pop() {
        let mut words = [0; SEARCHED_BYTES];
        let Some(words) = words.get_mut(..data.len()) else { continue };
        let read = memory::read(data.start, words);
        for value in words[..read].as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)) {
            // What libc allocates for itself, such as a stream, is none of a kernel's business.
            if let Some(block) =
                heap::block_at(value).filter(|block| block.addresses.start == value)
                && seen.len() < MAX_SEARCHED
                && seen.insert(value)
                && !modules::is_within(block.pc, "libc.")
            {
                adopt(value, device, directive, false);
                waiting.push(block.addresses);
            }
        }
    }
}

/// Runs a kernel with its device's pages open, and the others closed.
pub fn around_kernel(device: u32, pc: u64, run: impl FnOnce()) {
    let kernel = Running { side: device as Side + 1, pc };
    prepare_protection();
    with(|managed| managed.change_kernels(|kernels| kernels.push(kernel)));
    run();
    prepare_protection();
    with(|managed| {
        if let Some(index) = managed.kernels.iter().position(|other| *other == kernel) {
            managed.change_kernels(|kernels| _ = kernels.remove(index));
        }
    });
}

fn prepare_protection() {
    let prepare = || {
        if !mpi::are_calls_known() {
            protection::stop();
            return Err("the program has MPI calls whose buffers are not known");
        }
        protection::prepare()
    };
    if with(|managed| !managed.followed.is_empty()) == Some(true)
        && let Some(Err(reason)) = shield(prepare)
        && with(|managed| std::mem::replace(&mut managed.has_told_refusal, true)) == Some(false)
    {
        session::caveat(&format!("some page migrations were missed, because {reason}"));
    }
}

/// Records the migrations that are being gathered into runs.
pub fn flush() {
    with(|managed| managed.followed.values_mut().for_each(Pages::flush));
}

/// Offered every fault.
fn claim(fault: &mut Fault) -> bool {
    let (address, pc) = (fault.address(), fault.context.pc());
    fault.is_access() && with(|managed| managed.touch(address..address + 1, pc)) == Some(true)
}

/// A system call is about to use these addresses, and would fail on a closed page.
pub fn system_call(addresses: Range<usize>, pc: u64) {
    with(|managed| managed.touch(addresses, pc as usize));
}

/// MPI may let another process read or write a buffer, which cannot fault. So each block that an
/// argument points into is opened: until the next kernel, or for good if the call outlasts itself.
pub fn communicating(call: &Call, name: &str) {
    const ARGUMENTS: usize = 8;
    let stem = name.trim_start_matches('P').trim_start_matches("MPI_");
    let lasts = stem.starts_with('I')
        || stem.starts_with("Win")
        || ["Put", "Get", "Accumulate"].contains(&stem);
    let blocks =
        (0..ARGUMENTS).filter(|_| is_on()).filter_map(|index| heap::block_at(call.arg(index)));
    for Range { start, end } in blocks.map(|block| block.addresses) {
        self::start();
        with(|managed| {
            // A block that no kernel has used yet may be in flight when one does.
            managed.lent.extend(lasts.then_some(start));
            let first = Some(start.next_multiple_of(PAGE)).filter(|&first| first < end)?;
            managed.followed.get_mut(&first)?.open();
            if lasts {
                managed.followed.remove(&first);
                session::caveat(LENT_CAVEAT);
            }
            Some(())
        });
    }
}

/// The program is giving a heap block back.
pub fn ending(addresses: Range<usize>, pc: u64) {
    with(|managed| {
        managed.lent.remove(&addresses.start);
        if managed.adopted.remove(&addresses.start) {
            let first = addresses.start.next_multiple_of(PAGE);
            // The page after a small block may begin another.
            if first < addresses.end {
                managed.followed.remove(&first).iter_mut().for_each(Pages::open);
            }
            let (detail, address) = (wire::memory::MANAGED, addresses.start as u64);
            emit(pc, Operation { op: op::FREE, detail, address, ..Operation::default() });
        }
    });
}

impl Managed {
    fn side(&self) -> Side {
        self.kernels.first().map_or(HOST, |kernel| kernel.side)
    }

    fn follow(&mut self, pages: Range<usize>) {
        if self.followed.len() == MAX_FOLLOWED {
            session::caveat("pages were followed in only 1,024 heap blocks at a time");
        } else {
            self.followed.insert(pages.start, Pages::new(pages));
        }
    }

    fn change_kernels(&mut self, change: impl FnOnce(&mut Vec<Running>)) {
        let before = self.side();
        change(&mut self.kernels);
        let side = self.side();
        if side != before {
            self.followed.values_mut().for_each(|pages| pages.show_to(side));
        }
    }

    fn blocks_in(&mut self, addresses: &Range<usize>) -> impl Iterator<Item = &mut Pages> {
        let before = self.followed.range_mut(..addresses.end).rev().map(|(_, pages)| pages);
        before.take_while(|pages| pages.end() > addresses.start)
    }

    /// Brings pages to whoever is running. Returns whether any was a followed one.
    fn touch(&mut self, addresses: Range<usize>, pc: usize) -> bool {
        let kernel = self.kernels.first().copied();
        let mut blocks = self.blocks_in(&addresses).peekable();
        let any = blocks.peek().is_some();
        for pages in blocks {
            match kernel {
                Some(kernel) => pages.pull(&addresses, kernel.side, || kernel.pc),
                None => pages.pull(&addresses, HOST, || programs_instruction(pc)),
            }
        }
        any
    }
}

/// Whether code belongs to the system or a runtime. Those loaded later count as the program's.
fn is_system(pc: usize) -> bool {
    static SPANS: std::sync::OnceLock<Vec<Range<usize>>> = std::sync::OnceLock::new();
    let find =
        || modules::all().iter().filter(|m| m.is_system()).map(modules::Module::span).collect();
    SPANS.get_or_init(find).iter().any(|span| span.contains(&pc))
}

/// The instruction itself, or the program's call that led to it.
fn programs_instruction(pc: usize) -> u64 {
    let mut found = pc;
    if is_system(pc) {
        crate::base::frames::walk(|address, _| {
            let theirs = address != 0 && !is_system(address);
            found = if theirs { address - 1 } else { found };
            !theirs
        });
    }
    found as u64
}
