//! The states that each mapping has ever been in, which tell whether a new copy could do harm.

use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::{
    Check, CheckResult, Clause, Construct, Direction, Directive, Event, EventKind, Freshness, Item,
    ProcessId, Queue,
};
use crate::findings::{Context, Data, Detector, Findings};
use crate::model::{Effect, Mapping, Outcome, Table};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const MAX_STORED_POINTERS: usize = 1 << 16;

bitflags::bitflags! {
    /// What has been so at least once.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Seen: u32 {
        const HOST_NEWER = 1;
        const DEVICE_NEWER = 1 << 1;
        const UNWRITTEN = 1 << 2;
        /// Each side had newer parts at the same time.
        const BOTH_NEWER = 1 << 3;
        /// Kernels had written some parts, and nothing had written others.
        const PARTLY_WRITTEN = 1 << 4;
        /// The checks lost track of some part.
        const UNKNOWN = 1 << 5;
        const QUEUED = 1 << 6;
        /// A directive named less than the whole mapping.
        const PART = 1 << 7;
        /// The previous mapping of the same memory was dropped with a kernel's result in it.
        const FOLLOWS_LOSS = 1 << 8;
        /// It was unmapped while it had these states.
        const ENDED_HOST_NEWER = 1 << 9;
        const ENDED_UNWRITTEN = 1 << 10;
        /// Its device copy has pointers that are attached, or that the program has stored there.
        const POINTERS = 1 << 11;
        /// An update uploaded it while the device had newer parts.
        const REVERTED = 1 << 12;
        /// The host changed some of it while a kernel's result may have been on the device alone.
        const CHANGED_OVER_KERNEL = 1 << 13;
        /// An `enter data` found it mapped already.
        const ENTERED_TWICE = 1 << 14;
        /// The host or MPI may have written a part that the device had not, before a kernel read one.
        const SET_AFTER_MAPPING = 1 << 15;
        const READ_UNWRITTEN = 1 << 16;
        /// A download has put parts that nothing had written over what the host had.
        const SPOILT_ON_HOST = 1 << 17;
    }
}

/// A directive, and its name for a mapping.
pub type User = (SiteId, VarId);

/// What one directive has found under one name, as it began.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Uses {
    pub seen: Seen,
    pub count: u64,
    pub mappings: BTreeSet<Data>,
    /// The kernels that had been given it since its last whole copy.
    pub after: BTreeSet<User>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Life {
    pub seen: Seen,
    /// How often the host was found to have changed it.
    pub host_changes: u64,
    pub kernels: BTreeSet<User>,
    /// The kernels that had been given it since its last whole copy, when the host changed a part.
    pub before_host_changes: BTreeSet<User>,
}

/// The kernels that have been given a row since its last whole copy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Uncopied {
    /// Each with the event of its first launch.
    kernels: BTreeMap<User, u64>,
    /// The host's writes from before a copy are told after it, so the kernels stay until the next directive.
    is_copied: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Latest {
    site: SiteId,
    /// Its event, until a region has ended.
    began: Option<u64>,
    /// The rows that it named, by name and host address.
    named: Vec<(VarId, u64)>,
    /// The host addresses of the rows that have ended since. The host's last writes to them are told late.
    ended: Vec<u64>,
}

/// Only the queues are followed while the checks are off.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    uses: BTreeMap<User, Uses>,
    lives: BTreeMap<Data, Life>,
    /// Each process's latest directive.
    latest: BTreeMap<ProcessId, Latest>,
    /// By host address.
    uncopied: BTreeMap<(ProcessId, u64), Uncopied>,
    /// The device addresses to which something of a pointer's size has been copied.
    stored_pointers: BTreeSet<(ProcessId, u64)>,
    /// The kernel whose latest writes have left a mapping partly written.
    partly_written: BTreeMap<Data, SiteId>,
    first_queue: Option<Queue>,
    pub has_several_queues: bool,
}

impl Detector for History {
    #[inline(always)]
    fn observe(&mut self, context: &Context, _: &mut Findings) {
        if let EventKind::Directive(request) = &context.event.kind
            && let Some(queue) = request.queue
        {
            self.has_several_queues |= *self.first_queue.get_or_insert(queue) != queue;
        }
        if context.model.run.checks {
            self.follow(context);
        }
    }
}

fn states(row: &Mapping) -> Seen {
    let flags = row.coherence.spans().iter().map(|span| match span.state {
        Freshness::Equal => Seen::empty(),
        Freshness::HostNewer => Seen::HOST_NEWER,
        Freshness::DeviceNewer => Seen::DEVICE_NEWER,
        Freshness::NeverWritten => Seen::UNWRITTEN,
    });
    let mut seen: Seen = flags.collect();
    seen.set(Seen::POINTERS, !row.attachments.is_empty());
    seen.set(Seen::BOTH_NEWER, seen.contains(Seen::HOST_NEWER | Seen::DEVICE_NEWER));
    seen.set(Seen::PARTLY_WRITTEN, seen.contains(Seen::UNWRITTEN | Seen::DEVICE_NEWER));
    seen
}

/// A store may leave some words of a number as they were.
fn touches_every_element(offsets: &[Range<u64>], row: &Mapping, catalog: &Catalog) -> bool {
    let element = catalog.variable(row.var).and_then(|it| it.element.as_ref());
    let bytes = element.filter(|it| it.members.is_empty()).map_or(1, |it| it.bytes.max(1));
    let ends = [0].into_iter().chain(offsets.iter().map(|part| part.end));
    let starts = offsets.iter().map(|part| part.start).chain([row.bytes]);
    ends.zip(starts).all(|(end, start)| end.div_ceil(bytes) >= start / bytes)
}

impl History {
    fn follow(&mut self, context: &Context) -> Option<()> {
        let (process, event) = (context.process()?, context.event);
        let table = |device| Some(&process.devices.get(&device)?.table);
        match &event.kind {
            EventKind::Directive(request) if request.construct == Construct::Memcpy => {
                let is_pointer =
                    |item: &&Item| item.clause.copies_in() && item.bytes == size_of::<u64>() as u64;
                let room = MAX_STORED_POINTERS.saturating_sub(self.stored_pointers.len());
                let stored = request.items.iter().filter(is_pointer).take(room);
                self.stored_pointers.extend(stored.map(|item| (event.process, item.other)));
            }
            EventKind::Directive(request) => self.begin(request, table(request.device?)?, context),
            EventKind::Check(check) => {
                let table = table(check.device)?;
                match (table.find(check.host, 0), &check.result) {
                    (Some(row), _) => self.check(check, row, context)?,
                    (None, CheckResult::Became { state: Some(Freshness::HostNewer), offsets }) => {
                        self.note_overtaken_kernels(
                            offsets,
                            &table.last_retired(check.host, 0)?.mapping,
                            context,
                        )?
                    }
                    _ => return None,
                }
            }
            EventKind::End => self.latest.entry(event.process).or_default().began = None,
            _ => {}
        }
        for effect in context.effects.iter().filter(|effect| !effect.item.is_link()) {
            self.note(effect, table(effect.device)?, context.event);
        }
        Some(())
    }

    fn begin(&mut self, request: &Directive, table: &Table, context: &Context) {
        let (event, now) = (context.event, context.model.events);
        let latest = self.latest.entry(event.process).or_default();
        (latest.site, latest.began) = (event.site, Some(now));
        latest.named.clear();
        latest.ended.drain(..).for_each(|host| _ = self.uncopied.remove(&(event.process, host)));
        for item in request.items.iter().filter(|item| !item.is_link()) {
            let just_removed = || {
                let old = table.last_retired(item.host, item.bytes)?;
                (old.removed.event == now).then_some(&*old.mapping)
            };
            let row = table.find(item.host, item.bytes);
            let row = row.or_else(|| (!request.construct.is_region()).then(just_removed)?);
            let Some(row) = row.filter(|row| !row.descriptor) else { continue };
            let (user, mut seen) = ((event.site, item.var), states(row));
            seen.set(Seen::QUEUED, request.queue.is_some());
            let life = self.lives.entry(Data::of(row)).or_default();
            life.seen |= seen;
            life.seen |= match request.construct {
                Construct::Update
                    if item.clause.copies_in() && seen.contains(Seen::DEVICE_NEWER) =>
                {
                    Seen::REVERTED
                }
                Construct::EnterData if row.dynamic > 1 => Seen::ENTERED_TWICE,
                _ => Seen::empty(),
            };
            seen.set(Seen::PART, (item.host, item.bytes) != (row.host, row.bytes));
            let uses = self.uses.entry(user).or_default();
            (uses.seen, uses.count) = (uses.seen | seen, uses.count + 1);
            uses.mappings.insert(Data::of(row));
            latest.named.push((item.var, row.host));

            let key = (event.process, row.host);
            if let Some(uncopied) = self.uncopied.get_mut(&key) {
                if std::mem::take(&mut uncopied.is_copied) {
                    uncopied.kernels.clear();
                }
                let earlier = uncopied.kernels.iter().filter(|(_, first)| **first < now);
                uses.after.extend(earlier.map(|(kernel, _)| *kernel));
            }
            if request.construct == Construct::Kernel && item.clause != Clause::FirstPrivate {
                life.kernels.insert(user);
                self.uncopied.entry(key).or_default().kernels.entry(user).or_insert(now);
            }
        }
    }

    fn check(&mut self, check: &Check, row: &Mapping, context: &Context) -> Option<()> {
        let process = context.event.process;
        let life = self.lives.entry(Data::of(row)).or_default();
        if let Some(start) = row.device_address {
            let own = (process, start)..(process, start.saturating_add(row.bytes));
            life.seen |= self.stored_pointers.range(own).take(1).map(|_| Seen::POINTERS).collect();
        }
        let is_set = match &check.result {
            CheckResult::Became { state: Some(Freshness::NeverWritten), .. } => {
                !context.catalog.same_place(context.event.site, row.made.site)
            }
            CheckResult::MpiStarted { writes, on_device: false, .. } => !writes.is_empty(),
            _ => false,
        };
        if matches!(check.result, CheckResult::CopiedBackUnwritten { .. }) {
            life.seen |= Seen::SPOILT_ON_HOST;
        }
        if check.result == CheckResult::KernelReadUnwritten {
            life.seen |= Seen::READ_UNWRITTEN;
        } else if is_set && !life.seen.contains(Seen::READ_UNWRITTEN) {
            life.seen |= Seen::SET_AFTER_MAPPING;
        }
        let CheckResult::Became { state, offsets } = &check.result else { return None };
        // A kernel's writes may come in several events, so how much it left is judged at its end;
        // and for a queued one, at the next change.
        let site = context.event.site;
        if self.partly_written.remove(&Data::of(row)).is_some_and(|kernel| kernel != site) {
            life.seen |= Seen::PARTLY_WRITTEN;
        }
        if states(row).contains(Seen::PARTLY_WRITTEN) {
            self.partly_written.insert(Data::of(row), site);
        }
        life.seen |= states(row) - Seen::PARTLY_WRITTEN;
        life.seen |= if state.is_none() { Seen::UNKNOWN } else { Seen::empty() };
        (*state == Some(Freshness::HostNewer)).then_some(())?;
        life.host_changes += 1;
        self.note_overtaken_kernels(offsets, row, context);
        // The host's writes are found out only once the next directive has begun.
        let latest = self.latest.get(&process)?;
        for (var, _) in latest.named.iter().filter(|named| named.1 == row.host) {
            self.uses.get_mut(&(latest.site, *var))?.seen |= Seen::HOST_NEWER;
        }
        Some(())
    }

    /// The host has changed these offsets. Unless they are all, kernels may have left results in the rest.
    fn note_overtaken_kernels(
        &mut self,
        offsets: &[Range<u64>],
        row: &Mapping,
        context: &Context,
    ) -> Option<()> {
        let process = context.event.process;
        let (latest, uncopied) =
            (self.latest.get(&process)?, self.uncopied.get(&(process, row.host))?);
        (!touches_every_element(offsets, row, context.catalog)).then_some(())?;
        let earlier = uncopied.kernels.iter().filter(|(_, first)| Some(**first) != latest.began);
        let life = self.lives.entry(Data::of(row)).or_default();
        life.before_host_changes.extend(earlier.map(|(kernel, _)| *kernel));
        Some(())
    }

    fn note(
        &mut self,
        Effect { item, outcome, .. }: &Effect,
        table: &Table,
        event: &Event,
    ) -> Option<()> {
        let is_end = event.kind == EventKind::End;
        let (row, seen) = match outcome {
            Outcome::Counted { .. } if is_end => {
                table.find(item.host, item.bytes).map(|row| (row, states(row)))?
            }
            Outcome::Moved(_) => {
                let row =
                    table.find(item.host, item.bytes).filter(|row| row.bytes == item.bytes)?;
                self.uncopied.get_mut(&(event.process, row.host))?.is_copied = true;
                return None;
            }
            Outcome::Created => {
                let old = table.last_retired(item.host, item.bytes)?;
                let download = old.mapping.coherence.last_moved(Direction::Download);
                let is_lost = old.mapping.coherence.has(Freshness::DeviceNewer)
                    && download.is_none_or(|at| at.event < old.removed.event);
                (table.find(item.host, item.bytes).filter(|_| is_lost)?, Seen::FOLLOWS_LOSS)
            }
            Outcome::Removed => {
                let row = &*table.last_retired(item.host, item.bytes)?.mapping;
                self.latest.entry(event.process).or_default().ended.push(row.host);
                let mut seen = states(row);
                seen.set(Seen::ENDED_HOST_NEWER, seen.contains(Seen::HOST_NEWER));
                seen.set(Seen::ENDED_UNWRITTEN, seen.contains(Seen::UNWRITTEN));
                (row, seen)
            }
            _ => return None,
        };
        self.lives.entry(Data::of(row)).or_default().seen |= seen;
        Some(())
    }

    /// The directives that have named a mapping, each with its name for it.
    pub fn users<'a>(
        &'a self,
        data: Data,
        catalog: &'a Catalog,
    ) -> impl Iterator<Item = User> + 'a {
        let has_it = move |uses: &Uses| uses.mappings.iter().any(|&it| is_same(it, data, catalog));
        self.uses.iter().filter(move |(_, uses)| has_it(uses)).map(|(&key, _)| key)
    }

    pub fn mappings(&self) -> impl Iterator<Item = Data> {
        self.lives.keys().copied()
    }

    /// Whether the directive on a line has ever made a mapping, rather than found one.
    pub fn has_mapped(&self, site: SiteId, catalog: &Catalog) -> bool {
        self.mappings().any(|data| catalog.same_place(data.made, site))
    }

    /// All that the directive on a line has found under a name, whichever calls led there.
    pub fn uses(&self, site: SiteId, name: &str, catalog: &Catalog) -> Option<Uses> {
        let is_it = |&(own, var): &(SiteId, VarId)| {
            catalog.name(var) == Some(name) && catalog.same_place(own, site)
        };
        let all = self.uses.iter().filter(|(key, _)| is_it(key)).map(|(_, uses)| uses.clone());
        all.reduce(|a, b| Uses {
            seen: a.seen | b.seen,
            count: a.count + b.count,
            mappings: &a.mappings | &b.mappings,
            after: &a.after | &b.after,
        })
    }

    /// The lives of a mapping, and of all others that some uses have found, taken together.
    pub fn life(&self, data: Data, uses: Option<&Uses>, catalog: &Catalog) -> Life {
        let wanted = || uses.into_iter().flat_map(|uses| &uses.mappings).chain([&data]);
        let lives =
            self.lives.iter().filter(|(own, _)| wanted().any(|&it| is_same(it, **own, catalog)));
        let joined = lives.map(|(_, life)| life.clone()).reduce(|a, b| Life {
            seen: a.seen | b.seen,
            host_changes: a.host_changes + b.host_changes,
            kernels: &a.kernels | &b.kernels,
            before_host_changes: &a.before_host_changes | &b.before_host_changes,
        });
        joined.unwrap_or(Life { seen: Seen::UNKNOWN, ..Life::default() })
    }
}

pub fn is_same(one: Data, other: Data, catalog: &Catalog) -> bool {
    catalog.same_place(one.made, other.made) && catalog.name(one.var) == catalog.name(other.var)
}
