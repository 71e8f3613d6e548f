//! A reference to a variable or to part of one: `grid(k)%rho(1:n)`, `p->x[0:n]`.

use super::{bracketed, is_word, split, word};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::symbols) enum Step {
    Member(String),
    /// Each subscript's first index as it was written, which is empty in `a(:)`.
    Index(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::symbols) struct Designator {
    /// As it was written, without its last subscripts.
    pub name: String,
    /// The variable that it starts from, without a namespace.
    pub base: String,
    pub steps: Vec<Step>,
}

impl Designator {
    /// Fortran text is expected in lower case.
    pub fn parse(text: &str, fortran: bool) -> Option<Self> {
        let (designator, rest) = Self::prefix(text, fortran)?;
        rest.is_empty().then_some(designator)
    }

    /// The designator that `text` begins with, and what follows it.
    pub fn prefix(text: &str, fortran: bool) -> Option<(Self, &str)> {
        let text = text.trim();
        let (mut found, mut rest) = Self::head(text, fortran)?;
        let written = |rest: &str| text[..text.len() - rest.len()].replace([' ', '\t'], "");
        loop {
            let selectors: &[&str] = if fortran { &["%"] } else { &[".", "->"] };
            if let Some(after) = selectors.iter().find_map(|s| rest.strip_prefix(s)) {
                let (member, after) = word(after);
                (!member.is_empty()).then_some(())?;
                // A container's `data()` is the container's own contents.
                if let ("data" | "get", Some(("", after))) = (member, bracketed(after, '('))
                    && !fortran
                {
                    rest = after;
                    continue;
                }
                found.steps.push(Step::Member(member.to_owned()));
                (rest, found.name) = (after, written(after));
            } else if let Some((inside, after)) = bracketed(rest, if fortran { '(' } else { '[' }) {
                let first = |subscript| split(subscript, ':')[0].to_owned();
                found.steps.push(Step::Index(split(inside, ',').into_iter().map(first).collect()));
                rest = after;
            } else {
                return Some((found, rest));
            }
        }
    }

    fn head(text: &str, fortran: bool) -> Option<(Self, &str)> {
        if !fortran && let Some((inside, rest)) = bracketed(text, '(') {
            // One pair is all that `(*p).x` needs, and more would let hostile text recurse deeply.
            (!inside.trim_start().starts_with('(')).then_some(())?;
            return Some((Self::parse(inside, false)?, rest));
        }
        if !fortran && let Some(target) = text.strip_prefix('*') {
            target.starts_with(is_word).then_some(())?;
            let (mut pointer, rest) = Self::prefix(target, false)?;
            pointer.steps.push(Step::Index(vec![String::new()]));
            return Some((pointer, rest));
        }
        let (mut base, mut rest) = word(text.strip_prefix("::").unwrap_or(text));
        while let Some(inner) = rest.strip_prefix("::").filter(|_| !fortran) {
            (base, rest) = word(inner);
        }
        base.starts_with(|c: char| c.is_alphabetic() || c == '_').then_some(())?;
        let name = text[..text.len() - rest.len()].trim_end().to_owned();
        Some((Self { name, base: base.to_owned(), steps: Vec::new() }, rest))
    }

    /// Whether it ends in subscripts, and so may be less than the whole variable.
    pub fn is_section(&self) -> bool {
        matches!(self.steps.last(), Some(Step::Index(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_drops_only_the_last_subscripts() {
        for (text, fortran, name, base) in [
            ("grid(k) % rho(1:n, :)", true, "grid(k)%rho", "grid"),
            ("p->x[0:n]", false, "p->x", "p"),
            ("(*q).rows[i][0:n]", false, "(*q).rows", "q"),
            ("mesh::cells[:n]", false, "mesh::cells", "cells"),
            ("v.data()[0:v.size()]", false, "v", "v"),
        ] {
            let parsed = Designator::parse(text, fortran).unwrap();
            assert_eq!((parsed.name.as_str(), parsed.base.as_str()), (name, base));
        }
    }

    #[test]
    fn subscripts_keep_their_first_index() {
        let steps = Designator::parse("a(2:f(n,1), :, j)", true).unwrap().steps;
        assert_eq!(steps, [Step::Index(vec!["2".into(), String::new(), "j".into()])]);
    }

    #[test]
    fn expressions_are_not_designators() {
        for text in ["3d0", "a + b", "a(1", "a%", ""] {
            assert_eq!(Designator::parse(text, true), None, "{text}");
        }
    }
}
