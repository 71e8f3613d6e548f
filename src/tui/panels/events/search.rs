//! Which events a query lets through.

use crate::catalog::{Catalog, VarId};
use crate::event::{Direction, EventKind, Item};
use crate::model::Outcome;
use crate::report::log::describe;
use crate::timeline::Entry;
use crate::tui::{Query, Subject};

pub fn matches(entry: &Entry, query: &Query, catalog: &Catalog) -> bool {
    if query.is_empty() {
        return true;
    }
    let site = entry.event.site;
    let test = |var: VarId, range: (u64, u64), labels: &[&str]| {
        query.matches(Subject { var, name: None, site, ranges: &[range], labels }, catalog)
    };
    let item = |item: &Item, labels: &[&str]| test(item.var, (item.host, item.bytes), labels);
    let (construct, requested) = match &entry.event.kind {
        EventKind::Directive(directive) if !directive.items.is_empty() => {
            let construct = directive.construct.label(directive.dialect);
            let asks = |it: &Item| item(it, &[construct, it.clause.label(directive.dialect)]);
            (construct, directive.items.iter().any(asks))
        }
        _ if !entry.effects.is_empty() => ("", false),
        _ => {
            let text = describe(&entry.event, &entry.effects, catalog).to_lowercase();
            let words: Vec<_> = text.split(|c: char| " ,:`()".contains(c)).collect();
            let subject = |name| Subject { name, site, labels: &words, ..Subject::default() };
            let named = words.iter().filter(|word| query.names(word));
            return named
                .map(|word| Some(*word))
                .chain([None])
                .any(|name| query.matches(subject(name), catalog));
        }
    };
    requested
        || entry.effects.iter().any(|effect| item(&effect.item, &[construct, word(effect.outcome)]))
}

/// What a query calls an outcome.
fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Moved(Direction::Upload) => "upload",
        Outcome::Moved(Direction::Download) => "download",
        Outcome::Created => "mapped",
        Outcome::Removed => "unmapped",
        Outcome::Skipped(_) => "skipped",
        _ => "",
    }
}
