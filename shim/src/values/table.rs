//! The mappings whose values are followed. The runtime is asked where each is before it is touched,
//! so one whose end went unseen does no harm.

use super::coherence::{self, Common};
use super::memory::{Host, Memory};
use super::{Action, Copies, Directive, Item, Role};
use crate::base::arch::{MAPPED_ADDRESSES, PAGE, PROGRAM_START};
use crate::base::{heap, memory, session};
use accscope_wire::records::values::{Answer, Contents, Question, Step};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

/// More summaries would not fit one record.
const MAX_REACH: usize = 16_384;
/// Answers beyond this many are forgotten, and asked for again.
const MAX_ANSWERS: usize = 1 << 16;

type Device = Option<u16>;

/// The place of a global's first upload, which no directive makes.
pub const AT_START_UP: u64 = 0;

pub struct Mapping {
    pub host: Range<usize>,
    pub address: usize,
    pub memory: &'static dyn Memory,
    pub answer: Answer,
    device: Device,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub common: Common,
    /// A change that is summarised when the next kernel starts, since it may not have happened yet.
    unsummarised: Option<(Step, u64)>,
    /// The words of its host side that may be pointers, once it has been searched.
    pointers: Option<Vec<usize>>,
    /// The mappings that those led to, by host address, and the table's generation then.
    targets: Option<(u64, Vec<usize>)>,
    /// The host has no table to ask, so its references are counted.
    references: u32,
}

impl Mapping {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn addresses(&self) -> Range<usize> {
        self.address..self.address + self.host.len()
    }

    pub fn overlaps(&self, host: usize, bytes: usize) -> bool {
        host < self.host.end && self.host.start < host.saturating_add(bytes)
    }

    pub fn is_on_host(&self) -> bool {
        self.device.is_none()
    }

    pub fn has_two_copies(&self) -> bool {
        self.address != self.host.start
    }

    pub fn is_host_readable(&self) -> bool {
        memory::is_mapped(self.host.start, self.host.len())
    }

    /// Two copies can be merged only while nothing is queued on them.
    pub fn is_awaited(&self) -> bool {
        self.answer.is_awaited || self.answer.is_coherent
    }

    pub fn leave_unsummarised(&self, step: Step, pc: u64) {
        let earlier = &mut self.state().unsummarised;
        if step != Step::Host || earlier.is_none() {
            *earlier = Some((step, pc));
        }
    }

    pub fn take_unsummarised(&self) -> Option<(Step, u64)> {
        self.state().unsummarised.take()
    }

    fn search_for_pointers(&self) -> Vec<usize> {
        let (start, mut found) = (self.host.start.next_multiple_of(8), Vec::new());
        if start < self.host.end && self.is_host_readable() {
            Host.modify(start..self.host.end, &mut |bytes| {
                let words = bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word));
                found.extend(words.filter(|&word| may_be_address(word)));
                false
            });
        }
        found
    }
}

/// Whether a word lies where programs have their data. One that is not relocated has a low heap.
pub fn may_be_address(word: usize) -> bool {
    // SAFETY: it only reads the break.
    let is_in_low_heap = || word < unsafe { libc::sbrk(0) } as usize;
    MAPPED_ADDRESSES.contains(&word)
        || (PROGRAM_START..u32::MAX as usize).contains(&word) && is_in_low_heap()
}

#[derive(Default)]
pub struct Table {
    by_host: BTreeMap<(Device, usize), Arc<Mapping>>,
    by_address: BTreeMap<(Device, usize), Arc<Mapping>>,
    /// Every kernel can reach these.
    globals: Vec<(u16, Range<usize>)>,
    /// By the directive, the device, and the host's range.
    answers: BTreeMap<(u64, Device, usize, usize), Answer>,
    /// Goes up with each mapping that can outlive its directive.
    generation: u64,
}

pub fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> = Mutex::new(Table {
        by_host: BTreeMap::new(),
        by_address: BTreeMap::new(),
        globals: Vec::new(),
        answers: BTreeMap::new(),
        generation: 0,
    });
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A `declare`d global has a copy on the device for good.
pub fn declare(device: u16, host: Range<usize>) {
    if super::is_on() {
        table().globals.push((device, host));
    }
}

impl Table {
    fn at_host(&self, device: Device, host: usize) -> Option<&Arc<Mapping>> {
        let (_, mapping) = self.by_host.range((device, 0)..=(device, host)).next_back()?;
        mapping.host.contains(&host).then_some(mapping)
    }

    /// By a host address, or else by a device address.
    fn at(&self, device: Device, address: usize) -> Option<&Arc<Mapping>> {
        self.at_host(device, address).or_else(|| {
            let (_, mapping) =
                self.by_address.range((device, 0)..=(device, address)).next_back()?;
            mapping.addresses().contains(&address).then_some(mapping)
        })
    }

    /// The mapping at an address, if the runtime still has it.
    pub fn valid_at(&mut self, directive: &Directive, address: usize) -> Option<Arc<Mapping>> {
        let mapping = self.at(directive.device, address)?.clone();
        let is_valid = directive.locate(mapping.host.start) == Some(mapping.address)
            && (!mapping.is_on_host() || mapping.is_host_readable());
        if !is_valid {
            self.remove(&mapping);
        }
        is_valid.then_some(mapping)
    }

    /// Whether the host is to wait for a directive's work. Its mappings may have ended already.
    pub fn awaits(&self, directive: &Directive) -> bool {
        let mut mappings =
            directive.items.iter().filter_map(|it| self.at(directive.device, it.host));
        mappings.any(|mapping| mapping.is_awaited())
    }

    fn remove(&mut self, mapping: &Mapping) {
        self.by_host.remove(&(mapping.device, mapping.host.start));
        self.by_address.remove(&(mapping.device, mapping.address));
    }

    /// The mapping that an item refers to, and whether it is new.
    pub fn take_in(&mut self, directive: &Directive, item: &Item) -> Option<(Arc<Mapping>, bool)> {
        let may_map = matches!(directive.action, Action::Enter | Action::Kernel)
            && matches!(item.role, Role::Data | Role::Associated)
            && item.bytes > 0;
        let known = self.valid_at(directive, item.host);
        let end = item.host.checked_add(item.bytes)?;
        let is_covered = known.as_ref().is_some_and(|known| end <= known.host.end);
        let new = (may_map && !is_covered).then(|| self.insert(directive, item)).flatten();
        let is_new = new.is_some();
        let mapping = new.or(known)?;
        let mut state = mapping.state();
        state.references += u32::from(may_map);
        if item.role == Role::Pointer || item.uploads == Copies::Always {
            (state.pointers, state.targets) = (None, None);
        }
        drop(state);
        Some((mapping, is_new))
    }

    fn insert(&mut self, directive: &Directive, item: &Item) -> Option<Arc<Mapping>> {
        let (device, host) = (directive.device, item.host..item.host + item.bytes);
        let address = directive.locate(host.start)?;
        let is_whole = directive.locate(host.end - 1) == Some(address + item.bytes - 1)
            && (device.is_some() || memory::is_mapped(host.start, item.bytes));
        let answer = is_whole.then(|| self.answer(directive, item))??;
        let before = self.at_host(device, host.start).into_iter();
        let within = self.by_host.range((device, host.start)..(device, host.end)).map(|it| it.1);
        let replaced = before.chain(within).chain(self.by_address.get(&(device, address)));
        replaced.cloned().collect::<Vec<_>>().iter().for_each(|old| self.remove(old));
        let memory = if device.is_some() { directive.runtime.memory } else { &Host };
        let state = Mutex::default();
        let mapping = Arc::new(Mapping { host, address, memory, answer, device, state });
        coherence::introduce(&mapping, item.role == Role::Associated);
        self.by_host.insert((device, mapping.host.start), mapping.clone());
        self.by_address.insert((device, address), mapping.clone());
        self.generation += u64::from(directive.action != Action::Kernel);
        Some(mapping)
    }

    fn answer(&mut self, directive: &Directive, item: &Item) -> Option<Answer> {
        let key = (directive.pc, directive.device, item.host, item.bytes);
        if let Some(&known) = self.answers.get(&key) {
            return Some(known);
        }
        if self.answers.len() == MAX_ANSWERS {
            self.answers.clear();
        }
        let room = heap::block_at(item.host).map_or(0, |it| it.addresses.end - item.host) as u64;
        let question = Question { host: item.host as u64, bytes: item.bytes as u64, room };
        let answer = session::current()?.stop_as(0, &Default::default(), &question, "");
        Answer::unpack(answer).inspect(|&answer| _ = self.answers.insert(key, answer))
    }

    /// The mappings that a kernel is given, and those that pointers in them lead to.
    pub fn reach(&mut self, directive: &Directive) -> Vec<Arc<Mapping>> {
        let mut addresses: Vec<usize> = Vec::new();
        for item in &directive.items {
            addresses.push(item.host);
            let target = || memory::value::<usize>(item.host);
            addresses.extend((item.role == Role::Pointer).then(target).flatten());
        }
        for (device, host) in self.globals.clone() {
            let item =
                Item { host: host.start, bytes: host.len(), role: Role::Data, ..Item::default() };
            if Some(device) == directive.device {
                let new = self.take_in(directive, &item).filter(|(_, is_new)| *is_new);
                new.inspect(|(mapping, _)| mapping.leave_unsummarised(Step::Upload, AT_START_UP));
                addresses.push(host.start);
            }
        }
        let (mut reach, mut seen, mut next) = (Vec::new(), BTreeSet::new(), 0);
        while let Some(&address) = addresses.get(next) {
            next += 1;
            let is_new =
                self.at(directive.device, address).is_some_and(|it| seen.insert(it.address));
            if let Some(mapping) = is_new.then(|| self.valid_at(directive, address)).flatten() {
                addresses.extend(self.targets(&mapping));
                reach.push(mapping);
            }
        }
        if reach.len() > MAX_REACH {
            static SAID: Once = Once::new();
            let text =
                format!("only the first {MAX_REACH} arrays of a kernel had their values followed");
            SAID.call_once(|| session::caveat(&text));
            reach.truncate(MAX_REACH);
        }
        reach
    }

    fn targets(&self, mapping: &Mapping) -> Vec<usize> {
        if mapping.answer.contents != Contents::Opaque {
            return Vec::new();
        }
        let State { pointers, targets, .. } = &mut *mapping.state();
        let find = || {
            let led_to = |&pointer: &usize| {
                // The pointer for a section lies before it.
                let after = (mapping.device, pointer)..(mapping.device, pointer + PAGE);
                let after = || self.by_host.range(after).next().map(|it| it.1);
                Some(self.at(mapping.device, pointer).or_else(after)?.host.start)
            };
            let pointers = pointers.get_or_insert_with(|| mapping.search_for_pointers());
            (self.generation, pointers.iter().filter_map(led_to).collect())
        };
        targets.take_if(|(generation, _)| *generation != self.generation);
        targets.get_or_insert_with(find).1.clone()
    }

    /// Forgets the mappings that a directive has ended, and returns those that it has downloaded.
    /// Each comes with whether its device side is still there, and is all that the host now has.
    pub fn release(&mut self, directive: &Directive) -> Vec<(Arc<Mapping>, bool)> {
        let may_end = matches!(directive.action, Action::Exit | Action::Kernel);
        let mapping =
            |item: &Item| Some((*item, self.at_host(directive.device, item.host)?.clone()));
        let mappings: Vec<_> = directive.items.iter().filter_map(mapping).collect();
        let mut downloaded: Vec<(Arc<Mapping>, bool)> = Vec::new();
        for (item, mapping) in mappings {
            if may_end && mapping.is_on_host() && item.role == Role::Data {
                let references = &mut mapping.state().references;
                *references = references.saturating_sub(1);
                (*references == 0).then(|| self.remove(&mapping));
            }
            let has_ended = may_end && self.valid_at(directive, mapping.host.start).is_none();
            let is_copied =
                item.downloads == Copies::Always || item.downloads == Copies::ByCount && has_ended;
            if is_copied && !downloaded.iter().any(|other| Arc::ptr_eq(&other.0, &mapping)) {
                let is_alike = !has_ended && mapping.host == (item.host..item.host + item.bytes);
                downloaded.push((mapping, is_alike));
            }
        }
        downloaded
    }
}
