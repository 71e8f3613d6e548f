//! Deciding which variable each item of a directive is.
//!
//! Addresses settle what they can. Where optimisation has lost a variable's address, the clause
//! and the order of the directive's text stand in for it, if they leave no doubt.

use super::resolve::{Candidate, Fit, Scope, best_fit};
use super::search::{self, Query};
use super::span::Span;
use super::text::{Designator, Step, Written};
use crate::catalog::Role;
use crate::event::{Clause, Item, Modifiers};

/// The most that a compiler passes as a scalar: a double complex.
pub(super) const SCALAR_BYTES: u64 = 16;

/// What an item turned out to be.
#[derive(Clone)]
pub(super) struct Found<'a> {
    pub name: String,
    /// The name that holds on every call: `g(k)%rho`, where this time it is `g(2)%rho`.
    pub general_name: Option<String>,
    pub span: Option<Span<'a>>,
    pub role: Role,
    /// Where the item begins in the span, by the text.
    pub offset: Option<i64>,
    /// Whether it is always the whole variable.
    pub whole: bool,
    /// The clause that names it.
    pub clause: Option<Clause>,
}

impl<'a> Found<'a> {
    pub fn unwritten(span: Span<'a>, address: u64) -> Self {
        let name = span.name.clone();
        Self {
            general_name: (span.depth == 0).then(|| name.clone()),
            name,
            role: span.role,
            offset: None,
            whole: span.start == Some(address),
            clause: None,
            span: Some(span),
        }
    }

    /// Whatever holds an item. Unless that is one of the function's own variables, the next call
    /// may pass another.
    fn searched(scope: &Scope<'_, 'a>, item: &Item) -> Option<Self> {
        let span = scope.stack.find(scope.activations, Query::data(item.host, item.bytes))?;
        let is_own = scope.activations.first().is_some_and(|own| own.declares(span.root.die));
        let found = Self::unwritten(span, item.host);
        Some(Self { general_name: found.general_name.filter(|_| is_own), ..found })
    }

    pub fn written(
        designator: &Designator,
        clause: Clause,
        candidate: Option<&Candidate<'a>>,
    ) -> Self {
        let inner = &designator.steps[..designator.steps.len().saturating_sub(1)];
        let indexed = inner.iter().any(|step| matches!(step, Step::Index(_)));
        let located = candidate.filter(|candidate| indexed && candidate.span.start.is_some());
        Self {
            name: located.map_or(&designator.name, |candidate| &candidate.span.name).clone(),
            general_name: Some(designator.name.clone()),
            span: candidate.map(|candidate| candidate.span.clone()),
            role: Role::Data,
            offset: candidate.and_then(|candidate| candidate.offset),
            whole: !designator.is_section(),
            clause: Some(clause),
        }
    }

    fn descriptor(self) -> Self {
        Self { role: Role::Descriptor, ..self }
    }
}

/// An entry of a clause, and what it may mean.
pub(super) struct Entry<'a> {
    pub written: Written,
    candidates: Vec<Candidate<'a>>,
    taken: bool,
    /// Whether the text alone can be believed.
    credible: bool,
}

impl<'a> Entry<'a> {
    /// `fresh` says that the source has not changed since the program was built.
    pub fn new(written: Written, scope: &Scope<'_, 'a>, fresh: bool) -> Self {
        let candidates =
            written.designator.as_ref().map(|d| scope.candidates(d)).unwrap_or_default();
        let credible = written.designator.is_some() && (fresh || !candidates.is_empty());
        Self { written, candidates, taken: false, credible }
    }

    fn found(&self, candidate: Option<&Candidate<'a>>) -> Option<Found<'a>> {
        Some(Found::written(self.written.designator.as_ref()?, self.written.clause, candidate))
    }

    fn asks_for(&self, item: &Item) -> bool {
        // GCC passes a `firstprivate` real as it does a `copyin`.
        self.written.clause == item.clause
            || (self.written.clause, item.clause) == (Clause::FirstPrivate, Clause::CopyIn)
    }

    /// The pointer or descriptor that an item lies in.
    pub fn slot(&self, item: &Item) -> Option<Found<'a>> {
        let candidate =
            self.candidates.iter().find(|candidate| candidate.span.slot_holds(item.host))?;
        self.found(Some(candidate)).map(Found::descriptor)
    }

    /// What it means, if only for its type.
    fn only_candidate(&self) -> Option<&Candidate<'a>> {
        let first = self.candidates.first()?;
        self.candidates.iter().all(|m| m.span.root.die == first.span.root.die).then_some(first)
    }

    /// Whether nothing that is known speaks against its being the item.
    fn may_be(&self, item: &Item) -> bool {
        let span = self.only_candidate().map(|candidate| &candidate.span);
        let element = span.and_then(|span| span.element?.bytes).filter(|_| !item.is_link());
        // The compiler may pass a copy of a scalar.
        let copied = span
            .is_some_and(|span| span.axes.is_empty() && !span.element.is_some_and(|e| e.leads_on));
        let placed = match item.is_link() {
            true => span.is_some_and(|span| span.slot.is_some()),
            false => best_fit(&self.candidates, item.host).0 == Fit::Elsewhere,
        };
        !self.taken
            && self.asks_for(item)
            && element.is_none_or(|size| size == 0 || item.bytes.is_multiple_of(size))
            && (!placed || (copied && element == Some(item.bytes)))
    }

    /// What is about to be given the address of an allocation, and still holds an older one.
    pub fn receiver(&self) -> Option<Found<'a>> {
        let mut candidate = self.only_candidate().cloned();
        if let Some(Candidate { span, .. }) = &mut candidate {
            (span.start, span.borrowed) = (None, false);
        }
        self.found(candidate.as_ref())
    }

    /// Whether the item is, or may be, the one that it asks for.
    pub fn accounts_for(&self, item: &Item) -> bool {
        let is_there =
            best_fit(&self.candidates, item.host).0 <= Fit::Within || self.slot(item).is_some();
        self.may_be(item) || (self.asks_for(item) && is_there)
    }

    pub fn found_anyway(&self, item: &Item) -> Option<Found<'a>> {
        let (fit, candidate) = best_fit(&self.candidates, item.host);
        let found =
            self.found(candidate.filter(|_| fit <= Fit::Within).or(self.only_candidate()))?;
        Some(if item.is_link() { found.descriptor() } else { found })
    }
}

pub(super) struct Matching<'s, 'a> {
    pub scope: &'s Scope<'s, 'a>,
    pub items: &'s [Item],
    pub entries: Vec<Entry<'a>>,
    pub found: Vec<Option<Found<'a>>>,
    /// Whether the compiler passes the items in the opposite order to the text's.
    pub reversed: bool,
}

impl<'a> Matching<'_, 'a> {
    pub fn run(&mut self) {
        let anchors = self.by_address();
        let kernel = search::reachable(self.scope.kernel.clone());
        self.by_search(|item| {
            Some(Found::unwritten(Query::data(item.host, item.bytes).best(&kernel)?, item.host))
        });
        self.by_order(&anchors);
        let scope = self.scope;
        self.by_search(|item| Found::searched(scope, item));
        self.name_links(&kernel);
    }

    fn unnamed(&self) -> impl Iterator<Item = (usize, &Item)> {
        self.items.iter().enumerate().filter(|&(index, _)| self.found[index].is_none())
    }

    /// Returns the pairs of an entry and an item that it has made.
    fn by_address(&mut self) -> Vec<(usize, usize)> {
        let mut pairs = Vec::new();
        for (index, item) in self.unnamed().filter(|(_, item)| !item.is_link()) {
            for (position, entry) in self.entries.iter().enumerate() {
                let (fit, candidate) = best_fit(&entry.candidates, item.host);
                let resized = candidate.and_then(|m| m.span.bytes()) != Some(item.bytes);
                let rank = (!entry.asks_for(item), fit, resized);
                if fit == Fit::Exact || (fit == Fit::Within && entry.asks_for(item)) {
                    pairs.push((rank, position, index, entry.found(candidate)));
                } else if entry.asks_for(item)
                    && let Some(pointer) = entry.slot(item)
                {
                    pairs.push((rank, position, index, Some(pointer)));
                }
            }
        }
        pairs.sort_by_key(|&(rank, ..)| rank);
        let mut anchors = Vec::new();
        for (_, position, index, found) in pairs {
            if !self.entries[position].taken && self.found[index].is_none() {
                (self.entries[position].taken, self.found[index]) = (true, found);
                anchors.push((position, index));
            }
        }
        for (index, item) in self.items.iter().enumerate().filter(|(_, item)| item.is_link()) {
            let slots =
                self.entries.iter_mut().filter_map(|entry| Some((entry.slot(item)?, entry)));
            if let Some((found, entry)) = slots.min_by_key(|(_, entry)| !entry.asks_for(item)) {
                entry.taken |= matches!(entry.written.clause, Clause::Attach | Clause::Detach);
                self.found[index].get_or_insert(found);
            }
        }
        anchors
    }

    fn by_search(&mut self, search: impl Fn(&Item) -> Option<Found<'a>>) {
        for (item, found) in self.items.iter().zip(&mut self.found) {
            if found.is_none() && !item.is_link() {
                *found = search(item);
            }
        }
    }

    /// Pairs what is left of each clause with the items that are left of it, if they are as many.
    fn by_order(&mut self, anchors: &[(usize, usize)]) {
        for first in 0..self.entries.len() {
            let clause = self.entries[first].written.clause;
            let fits = |entry: &Entry, item| entry.written.clause == clause && entry.may_be(item);
            let open = self.unnamed().filter(|(_, item)| {
                !item.has(Modifiers::IMPLICIT | Modifiers::DESCRIPTOR) && !self.follows_data(item)
            });
            let mut items: Vec<_> =
                open.filter(|(_, item)| self.entries.iter().any(|e| fits(e, item))).collect();
            let positions = (0..self.entries.len())
                .filter(|&p| items.iter().any(|(_, i)| fits(&self.entries[p], i)));
            let mut positions: Vec<_> = positions.collect();
            if items.len() > positions.len() {
                items.retain(|(_, item)| !self.is_local_scalar(item));
            }
            if self.reversed {
                positions.reverse();
            }
            let pairs: Vec<_> =
                positions.iter().copied().zip(items.iter().map(|&(index, _)| index)).collect();
            let in_order = |&(position, index): &(usize, usize)| {
                let peers = anchors
                    .iter()
                    .filter(|(other, _)| self.entries[*other].written.clause == clause);
                self.entries[position].written.in_order
                    && peers
                        .into_iter()
                        .all(|&(p, i)| ((p < position) != self.reversed) == (i < index))
            };
            let sound = |&(position, index): &(usize, usize)| {
                self.entries[position].credible && self.entries[position].may_be(&self.items[index])
            };
            let certain = pairs.len() == 1 || pairs.iter().all(in_order);
            if positions.len() == items.len() && certain && pairs.iter().all(sound) {
                for (position, index) in pairs {
                    self.found[index] = self.paired(&self.entries[position], &self.items[index]);
                    self.entries[position].taken = true;
                }
            }
        }
    }

    /// What an item is, given that an entry asks for it. A macro gives way to the variable itself.
    fn paired(&self, entry: &Entry<'a>, item: &Item) -> Option<Found<'a>> {
        let is_macro =
            !item.is_link() && !self.scope.knows(&entry.written.designator.as_ref()?.base);
        match is_macro.then(|| Found::searched(self.scope, item)).flatten() {
            Some(found) => Some(Found { clause: Some(entry.written.clause), ..found }),
            None => entry.found_anyway(item),
        }
    }

    /// Whether it attaches or detaches data that the directive also maps.
    fn follows_data(&self, link: &Item) -> bool {
        link.is_link() && self.items.iter().any(|item| !item.is_link() && item.host == link.other)
    }

    /// Whether it is as small as a scalar, and lies in the directive's own frame.
    pub fn is_local_scalar(&self, item: &Item) -> bool {
        let own = self.scope.activations.first();
        item.bytes <= SCALAR_BYTES && own.is_some_and(|own| own.machine.frame.holds(item.host))
    }

    /// Whether an item that no clause has been matched to might yet be in one.
    pub fn may_be_written(&self, item: &Item) -> bool {
        self.entries.iter().any(|entry| entry.may_be(item))
    }

    /// A pointer or a descriptor that is no variable's own belongs to the data that it travels with.
    fn name_links(&mut self, kernel: &[Span<'a>]) {
        for (index, link) in self.items.iter().enumerate() {
            if self.found[index].is_some() || !link.is_link() {
                continue;
            }
            let data = match link.has(Modifiers::DESCRIPTOR) {
                true => self.items[..index].iter().rposition(|item| !item.is_link()),
                false => self.items.iter().position(|i| !i.is_link() && i.host == link.other),
            };
            let data = data.and_then(|data| self.found[data].clone());
            let query = Query { role: Role::Descriptor, ..Query::data(link.host, link.bytes) };
            let near = self.scope.activations.first().map_or(&[][..], |own| own.reachable());
            let is_slot = |span: &Span| span.role == Role::Descriptor;
            let own =
                [kernel, near].into_iter().find_map(|spans| query.best(spans).filter(is_slot));
            let far = || self.scope.stack.find(self.scope.activations, query).filter(is_slot);
            let own = own.or_else(|| data.is_none().then(far)?);
            let own = own.map(|span| Found::unwritten(span, link.host));
            self.found[index] = match (own, data) {
                (Some(own), Some(data)) if own.name != data.name => Some(own),
                (own, data) => data.map(Found::descriptor).or(own),
            };
        }
    }
}
