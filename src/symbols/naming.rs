//! The names found at one stop, kept for the calls from that place that do not stop.

use crate::catalog::{SiteId, VarId};
use crate::event::{Clause, Directive, Item};

#[derive(Clone, Debug)]
pub(super) struct NamedItem {
    /// As it arrived.
    pub given: Item,
    /// With its variable, and with what the directive's text adds.
    pub named: Item,
    /// What still holds of the variable when the item has another address.
    pub elsewhere: VarId,
}

impl NamedItem {
    fn is_at(&self, item: &Item) -> bool {
        (self.given.host, self.given.bytes, self.given.other) == (item.host, item.bytes, item.other)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Naming {
    /// The directive's site, with its callers.
    pub site: SiteId,
    pub(super) site_alone: SiteId,
    pub(super) items: Vec<NamedItem>,
}

impl Naming {
    /// Whether a later call has the same addresses, so that stopping it would teach nothing.
    pub fn fits(&self, directive: &Directive) -> bool {
        self.items.len() == directive.items.len()
            && self.items.iter().zip(&directive.items).all(|(known, item)| known.is_at(item))
    }

    /// Names a later call from the same place, and returns its site. Where its addresses differ, it
    /// gets only what holds for every call: no callers, origins or bounds.
    #[inline]
    pub fn apply(&self, directive: &mut Directive) -> SiteId {
        let mut fits = self.items.len() == directive.items.len();
        if !fits {
            return self.site_alone;
        }
        for (known, item) in self.items.iter().zip(&mut directive.items) {
            let same = known.is_at(item);
            fits &= same;
            item.var = if same { known.named.var } else { known.elsewhere };
            item.modifiers |= known.named.modifiers - known.given.modifiers;
            if known.named.clause == Clause::FirstPrivate {
                item.clause = Clause::FirstPrivate;
            }
        }
        if fits { self.site } else { self.site_alone }
    }
}
