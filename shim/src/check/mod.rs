//! The checks: what kernels and the host really do with mapped data.
//!
//! A runtime tells this module of directives, mappings, transfers and launches. It keeps a
//! [`Shadow`] of each mapping, and reports the *use* of bad data, never its mere existence.

mod awaited;
mod budget;
mod contents;
mod exposure;
mod ghosts;
pub mod gpu;
mod host;
mod interest;
mod kernel;
mod lifetime;
mod moved;
mod rehearsal;
mod report;
mod shadow;
mod transfer;

pub use awaited::{await_download, stop_awaiting};
pub use exposure::handed_to_host;
pub use host::{never_guard, passing_value, system_call};
pub use kernel::{Launch, Queued, Verdict};
pub use lifetime::{Ending, abandon, bind, freeing, host_ending, host_kept, unmapped};
pub use rehearsal::is_rehearsal;
pub use shadow::Kind;
pub use transfer::{download, overwritten, raced_upload, skipping_upload, upload};

use crate::arch::Call;
use crate::fault::{self, Fault};
use crate::guarded::Guarded;
use crate::protection::Suspended;
use crate::{session, shield};
use budget::Budget;
use contents::Space;
use shadow::Shadow;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Mappings beyond this many at one time go unchecked.
const MOST_SHADOWS: usize = 20_000;
/// The host side is watched for only so many, the most recently used.
const MOST_RECENT: usize = 96;

/// A shadow's device address, or a number above all addresses once the mapping is gone.
type Key = usize;

struct Checker {
    space: Space,
    budget: Budget,
    shadows: BTreeMap<Key, Shadow>,
    by_host: BTreeSet<(usize, Key)>,
    /// The latest last.
    recent: VecDeque<Key>,
    /// Threads that are inside a directive.
    active: usize,
    /// Whether there have been several since there were last none.
    crowded: bool,
    /// The directive after which the host last ran.
    last_directive: u64,
    kernels: u64,
    last_kernel: u64,
    past: lifetime::Past,
    transfers: transfer::Transfers,
    downloads: awaited::Downloads,
    moves: moved::Moves,
    watch: host::Watch,
    exposed: exposure::Exposed,
}

static CHECKER: Guarded<Option<Checker>> = Guarded::new(None);
#[unsafe(link_section = ".data.hot")]
static STARTED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_on() -> bool {
    session::config().is_some_and(|config| config.checks != 0)
}

#[inline]
pub fn has_started() -> bool {
    STARTED.load(Relaxed)
}

/// Runs `work` on the checker, unless checks are off or this thread is in the middle of one.
/// A panic ends the checks.
fn with<T>(work: impl FnOnce(&mut Checker) -> T) -> Option<T> {
    if !has_started() || is_rehearsal() {
        return None;
    }
    let attempt = |slot: &mut Option<Checker>| {
        let result = shield(|| slot.as_mut().map(work));
        if result.is_none() {
            shield(|| slot.take().map(Checker::stand_down));
        }
        result?
    };
    CHECKER.with(attempt)?
}

/// As [`with`], if any of these host addresses is the checks' concern.
fn concerning(addresses: Range<usize>, work: impl FnOnce(&mut Checker)) {
    if has_started() && !is_rehearsal() && interest::concerns(&addresses) {
        with(work);
    }
}

/// Whether another mapping can be checked.
pub fn has_room() -> bool {
    let has_room = with(|checker| checker.shadows.len() < MOST_SHADOWS);
    if has_room == Some(false) {
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| {
            session::caveat(&format!("mappings beyond {MOST_SHADOWS} at a time were not checked"))
        });
    }
    has_room == Some(true)
}

#[cold]
fn start() {
    let on_virtual_device = session::config().is_some_and(|config| config.virtual_device != 0);
    extern "C" fn in_child() {
        // The child has the parent's protections, and none of its watchpoints or its table.
        shield(|| CHECKER.with(|slot| slot.take().map(Checker::stand_down_in_child)));
    }
    let create = |slot: &mut Option<Checker>| {
        if !STARTED.swap(true, Relaxed) {
            fault::install();
            interest::survive_forks();
            CHECKER.survive_forks();
            // SAFETY: the handler only touches the shim's own state.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
        slot.get_or_insert_with(|| {
            Checker::new(if on_virtual_device { Space::Local } else { Space::Gpu })
        });
    };
    if session::current().is_some() {
        shield(crate::strings::find);
        shield(|| CHECKER.with(create));
    }
}

/// Runs a call to the runtime, with everything that belongs to it, as one directive.
#[inline(always)]
pub fn directive(call: &mut Call, work: impl FnOnce(&mut Call) -> usize) -> usize {
    let entered = is_on() && enter(call);
    // A GPU's driver makes calls of its own, on no memory but that of the transfers it is given.
    let suspended = (entered && session::is_on_gpu()).then(Suspended::new);
    let result = work(call);
    drop(suspended);
    if entered {
        leave(call);
    }
    result
}

#[cold]
fn enter(call: &Call) -> bool {
    if is_rehearsal() {
        rehearsal::finish();
    }
    report::set_registers(call.registers());
    let enter = || with(|checker| checker.enter(call)).is_some();
    enter() || {
        start();
        enter()
    }
}

#[cold]
fn leave(call: &Call) {
    with(|checker| checker.leave(call.pc()));
}

/// Offered every fault and trap.
pub fn claim(fault: &mut Fault) -> bool {
    has_started() && (host::claim(fault) || exposure::claim(fault) || kernel::witness(fault))
}

impl Checker {
    fn new(space: Space) -> Self {
        // A GPU's runs are short beside the cost of looking at its memory.
        let grace = Duration::from_millis(if space == Space::Gpu { 15 } else { 600 });
        Self {
            space,
            budget: Budget::new(grace),
            shadows: BTreeMap::new(),
            by_host: BTreeSet::new(),
            recent: VecDeque::new(),
            active: 0,
            crowded: false,
            last_directive: 0,
            kernels: 0,
            last_kernel: 0,
            past: Default::default(),
            transfers: Default::default(),
            downloads: Default::default(),
            moves: Default::default(),
            watch: Default::default(),
            exposed: Default::default(),
        }
    }

    fn enter(&mut self, call: &Call) {
        self.active += 1;
        self.crowded |= self.active > 1;
        self.exposed.open();
        self.notice_returns(call);
        self.end_host_interval();
    }

    fn leave(&mut self, pc: u64) {
        self.active = self.active.saturating_sub(1);
        self.last_directive = pc;
        self.accept_restored_pointers();
        if self.active == 0 {
            self.transfers.forget_unbound();
            self.accept_overwrites();
            self.crowded = false;
            self.exposed.close(&mut self.budget);
            self.begin_host_interval(pc);
        }
    }

    fn stand_down(mut self) {
        self.exposed.open();
        self.watch.open_all();
    }

    fn stand_down_in_child(mut self) {
        self.watch.disown_watchpoints();
        self.stand_down();
    }

    fn insert(&mut self, key: Key, shadow: Shadow) {
        self.by_host.insert((shadow.host.start, key));
        self.shadows.insert(key, shadow);
        self.touch(key);
    }

    fn remove(&mut self, key: Key) -> Option<Shadow> {
        let shadow = self.shadows.remove(&key)?;
        self.by_host.remove(&(shadow.host.start, key));
        self.recent.retain(|&other| other != key);
        self.watch.release(key, &shadow);
        Some(shadow)
    }

    /// Makes a shadow the most recent.
    fn touch(&mut self, key: Key) {
        if let Some(index) = self.recent.iter().rposition(|&other| other == key) {
            self.recent.remove(index);
        }
        self.recent.push_back(key);
        if self.recent.len() > MOST_RECENT
            && let Some(oldest) = self.recent.pop_front()
            && let Some(shadow) = self.shadows.get_mut(&oldest)
        {
            self.watch.release(oldest, shadow);
            shadow.doubt(shadow.all());
            shadow.host_current = false;
            if shadow.address.is_none() {
                self.remove(oldest);
            }
        }
    }

    /// The mapping that holds a device address.
    fn key_at(&self, address: usize) -> Option<Key> {
        let (&key, shadow) = self.shadows.range(..=address).next_back()?;
        (address - key < shadow.host.len() && shadow.address.is_some()).then_some(key)
    }

    /// Brings some granules of a shadow up to date with both sides.
    fn look(&mut self, key: Key, granules: Option<Range<usize>>) {
        let unguarded = self.unguarded(key);
        let Some(shadow) = self.shadows.get_mut(&key) else { return };
        let is_whole = granules.as_ref().is_none_or(|granules| *granules == shadow.all());
        let granules = granules.unwrap_or(shadow.all());
        let mut contested = Vec::new();
        if !shadow.is_device_seen(self.kernels) {
            self.budget.charge(shadow.cost(&granules));
            let writer = shadow.latest_writer(self.last_kernel);
            contested = shadow.look_at_device(granules.clone(), writer);
            if !contested.is_empty() && !shadow.missed {
                // A library has written it, or a kernel has found a way to it that the checks did not.
                (shadow.missed, shadow.host_wrote_last) = (true, false);
                shadow.doubt_device(shadow.all());
            }
        }
        for part in unguarded {
            let part = part.start.max(granules.start)..part.end.min(granules.end);
            if !part.is_empty() {
                self.budget.charge(shadow.cost(&part));
                shadow.look_at_host(part, &contested, self.last_directive);
            }
        }
        if is_whole {
            (shadow.looked_at, shadow.missed, shadow.host_current) = (self.kernels, false, true);
        }
    }
}
