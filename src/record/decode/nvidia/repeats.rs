//! A time loop makes the same few requests over and over. Those that only count references are
//! decoded once, and reach the shadow only if something else happens before they end.

use super::{Nvidia, Request};
use crate::catalog::SiteId;
use crate::event::{Construct, Event, EventKind, ProcessId};
use crate::record::decode::Context;
use accscope_wire::records::nvidia::{Action, Role, flag, state};
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

const MAX_KNOWN: usize = 4096;

#[derive(Default)]
pub struct Repeats {
    /// By the hash of the place and the record.
    known: FxHashMap<u64, Known>,
    /// The regions that the shadow has not been given, the innermost last, each with its thread.
    withheld: Vec<(u32, u64)>,
}

struct Known {
    place: u64,
    event: Event,
}

impl Request<'_> {
    /// Whether its event depends on nothing but the record, and its end undoes all that it does.
    pub(super) fn only_counts(&self) -> bool {
        matches!(self.action, Action::Kernel | Action::Data | Action::Wait)
            && !self.is(state::REFUSED | state::PREVIEW)
            && self
                .parts
                .iter()
                .all(|it| it.role < Role::Added as u32 && it.flags & flag::IF_PRESENT == 0)
    }

    fn key(&self, place: u64) -> u64 {
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed;
        hash(self.parts.as_bytes(), hash(self.head.as_bytes(), place))
    }
}

impl Nvidia {
    /// Emits the request's event if it is known. Otherwise brings the shadow up to date.
    #[inline]
    pub(super) fn repeat(&mut self, request: Request, context: &mut Context) -> bool {
        let (place, thread) = (context.head.pc, context.head.thread);
        let Repeats { known, withheld } = &mut self.repeats;
        let runs_on = context.stopped.is_none();
        if runs_on && request.only_counts() {
            let key = request.key(place);
            if let Some(Known { event, .. }) = known.get_mut(&key) {
                context.emit_again(event);
                withheld.extend((request.action != Action::Wait).then_some((thread, key)));
                return true;
            }
        } else if runs_on
            && request.action == Action::End
            && request.parts.is_empty()
            && !request.is(state::REFUSED | state::UNOPENED)
            && let Some(innermost) = withheld.iter().rposition(|&(owner, _)| owner == thread)
        {
            let (_, key) = withheld.remove(innermost);
            let opening = known.get(&key).map(|known| &known.event);
            let site = match opening {
                Some(Event { site, kind: EventKind::Directive(it), .. })
                    if it.construct == Construct::Kernel =>
                {
                    *site
                }
                _ => self.names.place(request.head, context),
            };
            context.emit_at(site, EventKind::End);
            return true;
        }
        self.catch_up();
        if !runs_on {
            // A stop may change the names that its place's requests are given.
            self.repeats.known.retain(|_, known| known.place != place);
        }
        false
    }

    pub(super) fn catch_up(&mut self) {
        for (thread, key) in self.repeats.withheld.drain(..) {
            if let Some(Known { event, .. }) = self.repeats.known.get_mut(&key) {
                (event.process, event.thread) = (ProcessId(0), thread);
                self.shadow.apply(event, &self.catalog, &mut self.effects);
            }
        }
    }

    pub(super) fn remember(
        &mut self,
        request: Request,
        site: SiteId,
        kind: &EventKind,
        context: &Context,
    ) {
        let (known, place) = (&mut self.repeats.known, context.head.pc);
        if known.len() == MAX_KNOWN {
            known.clear();
        }
        let event = Event { time: 0, process: ProcessId(0), thread: 0, site, kind: kind.clone() };
        known.insert(request.key(place), Known { place, event });
    }
}
