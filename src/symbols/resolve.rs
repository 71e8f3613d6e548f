//! From what the user wrote to the memory that it means.

use super::search;
use super::span::Span;
use super::stack::{Activation, Stack};
use super::text::{Designator, Step};
use gimli::constants as dw;

/// Longer designators are not followed.
const MAX_STEPS: usize = 16;
/// How many elements are tried where subscripts cannot be worked out.
const MAX_MEANINGS: usize = 1024;

/// One thing that a designator may stand for.
#[derive(Clone)]
pub(super) struct Candidate<'a> {
    pub span: Span<'a>,
    /// Where its section begins within the span, if its subscripts can be worked out.
    pub offset: Option<i64>,
}

/// How well an address agrees with a designator, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Exact,
    Within,
    /// The designator is known to be somewhere else.
    Elsewhere,
    Unknown,
}

impl Candidate<'_> {
    pub fn fit(&self, address: u64) -> Fit {
        match (self.span.start, self.offset) {
            (None, _) => Fit::Unknown,
            (Some(0), _) => Fit::Elsewhere,
            (Some(start), Some(offset)) if start.wrapping_add_signed(offset) == address => {
                Fit::Exact
            }
            _ if self.span.holds(address) => Fit::Within,
            (_, None) => Fit::Unknown,
            _ => Fit::Elsewhere,
        }
    }
}

/// The meaning that an address agrees with best.
pub(super) fn best_fit<'m, 'a>(
    candidates: &'m [Candidate<'a>],
    address: u64,
) -> (Fit, Option<&'m Candidate<'a>>) {
    let fits = candidates.iter().map(|candidate| (candidate.fit(address), Some(candidate)));
    fits.min_by_key(|&(fit, _)| fit).unwrap_or((Fit::Unknown, None))
}

/// The names that one statement can see.
pub(super) struct Scope<'s, 'a> {
    pub stack: &'s Stack<'a>,
    /// Its function's activation, then those of the callers.
    pub activations: &'s [Activation<'a>],
    /// See [`Stack::kernel_variables`].
    pub kernel: Vec<Span<'a>>,
}

impl<'a> Scope<'_, 'a> {
    /// A name that is not local may be a module's or a host procedure's, and DWARF often does not
    /// say which. Each variable of that name is then offered, for an address to choose among.
    fn roots(&self, name: &str) -> Vec<Span<'a>> {
        let local = self.activations.first().and_then(|own| own.variable(name));
        let mut roots = match local {
            Some(local) if local.start.is_some() || !local.root.die.has(dw::DW_AT_external) => {
                vec![local]
            }
            Some(other) => self.stack.globals_named(other.root.die.name().unwrap_or(name), name),
            None => {
                let hosts = self.activations.iter().skip(1).filter_map(|host| host.variable(name));
                let located = hosts.filter(|span| span.start.is_some());
                self.stack.globals_named(name, name).into_iter().chain(located).collect()
            }
        };
        roots.extend(self.kernel.iter().filter(|span| span.name == name).cloned());
        roots
    }

    /// Whether a name is a variable's, as a macro's is not.
    pub fn knows(&self, name: &str) -> bool {
        !self.roots(name).is_empty()
    }

    pub fn candidates(&self, designator: &Designator) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::new();
        if designator.steps.len() <= MAX_STEPS {
            for root in self.roots(&designator.base) {
                self.follow(root, &designator.steps, &mut candidates);
            }
        }
        candidates
    }

    fn follow(&self, span: Span<'a>, steps: &[Step], candidates: &mut Vec<Candidate<'a>>) {
        match steps {
            _ if candidates.len() >= MAX_MEANINGS => {}
            [] => candidates.push(Candidate { span, offset: Some(0) }),
            [Step::Member(name), rest @ ..] => {
                if let Some((offset, field)) = span.element.and_then(|record| record.member(name)) {
                    self.follow(span.member(offset, field), rest, candidates);
                }
            }
            [Step::Index(_), ..] => self.follow_subscripts(span, steps, candidates),
        }
    }

    fn follow_subscripts(
        &self,
        span: Span<'a>,
        steps: &[Step],
        candidates: &mut Vec<Candidate<'a>>,
    ) {
        // Fortran gives all its subscripts in one step, fastest first; C one in each, slowest first.
        let most = if span.root.is_fortran() { 1 } else { span.axes.len().max(1) };
        let lists = steps.iter().take(most).map_while(|step| match step {
            Step::Index(subscripts) => Some(subscripts),
            Step::Member(_) => None,
        });
        let lists: Vec<_> = lists.collect();
        let rest = &steps[lists.len()..];
        let written = lists.into_iter().rev().flatten();
        let subscripts: Option<Vec<_>> = written
            .map(|text| if text.is_empty() { Some(None) } else { self.integer(text).map(Some) })
            .collect();
        if rest.is_empty() {
            let offset = subscripts.and_then(|subscripts| span.offset_of(&subscripts));
            return candidates.push(Candidate { span, offset });
        }
        let elements = match subscripts {
            Some(all) => {
                vec![span.at(Some(&all.iter().map(|s| s.unwrap_or(0)).collect::<Vec<_>>()))]
            }
            None if span.start.is_some() => search::elements(&span),
            None => vec![span.at(None)],
        };
        elements.into_iter().for_each(|element| self.follow(element, rest, candidates));
    }

    /// The value of a sum of products of literals and local variables.
    fn integer(&self, text: &str) -> Option<i64> {
        let factor = |text: &str| {
            let text = text.trim();
            text.parse().ok().or_else(|| self.activations.first()?.integer(text))
        };
        let product =
            |term: &str| term.split('*').try_fold(1_i64, |all, f| all.checked_mul(factor(f)?));
        let terms = text.replace('-', "+-1*");
        let mut terms = terms.trim_start_matches('+').split('+');
        terms.try_fold(0_i64, |sum, term| sum.checked_add(product(term)?))
    }
}
