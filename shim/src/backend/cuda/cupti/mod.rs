//! `--pages`: follows managed pages with CUPTI's unified-memory counters.
//!
//! CUPTI holds its records back, so they are fetched whenever the program has waited for the
//! device, and before it frees what they may be about.

mod library;
mod migrations;

use super::describe::CallKind;
use crate::base::session;
use accscope_wire::records::cuda::{Operation, memory, object, op, source};
use library::Cupti;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static CUPTI: OnceLock<Option<Cupti>> = OnceLock::new();
/// Until the program has managed memory there is nothing to fetch.
static MANAGED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_wanted() -> bool {
    session::config().is_some_and(|config| config.pages != 0)
}

#[cold]
pub(super) fn before(kind: CallKind, origin: impl FnOnce() -> u64) {
    let Some(cupti) = CUPTI.get_or_init(start) else { return };
    match kind {
        CallKind::Alloc(memory::MANAGED) => MANAGED.store(true, Relaxed),
        _ if !MANAGED.load(Relaxed) => {}
        CallKind::Launch | CallKind::LaunchConfigured | CallKind::LaunchGraph => {
            migrations::note_launch(cupti.now(), origin());
        }
        CallKind::Prefetch { .. } | CallKind::PrefetchBatch => {
            migrations::note_prefetch(cupti.now(), origin())
        }
        CallKind::Free(memory::DEVICE)
        | CallKind::ReleasePrimary
        | CallKind::Control(op::DESTROY, object::CONTEXT, _) => cupti.flush(),
        _ => {}
    }
}

#[inline(always)]
pub(super) fn after(kind: CallKind, queued: bool) {
    if MANAGED.load(Relaxed)
        && let (CallKind::Control(op::SYNCHRONIZE, ..) | CallKind::Copy(_), false) = (kind, queued)
        && let Some(Some(cupti)) = CUPTI.get()
    {
        cupti.flush();
    }
}

/// Runs at the program's first call, which follows its `cuInit` and precedes its contexts.
fn start() -> Option<Cupti> {
    let explain = |reason| {
        session::caveat(&format!(
            "{reason}, so only prefetch and advise calls tell of managed pages: what a touch moves is not known"
        ));
    };
    let cupti = Cupti::start(migrations::record).map_err(explain).ok()?;
    let watching = Operation { op: op::WATCHING, detail: source::COUNTERS, ..Operation::default() };
    session::current()?.emit(0, &watching, "");
    static STARTER: OnceLock<u32> = OnceLock::new();
    extern "C" fn finish() {
        // CUPTI's threads are not in a forked child.
        if let Some(Some(cupti)) = CUPTI.get()
            && STARTER.get() == Some(&std::process::id())
            && MANAGED.load(Relaxed)
        {
            cupti.flush();
        }
    }
    STARTER.get_or_init(std::process::id);
    // SAFETY: the shim is never unloaded.
    unsafe { libc::atexit(finish) };
    Some(cupti)
}
