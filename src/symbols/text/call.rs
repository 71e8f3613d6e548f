//! Calls, whose arguments name what a routine such as `acc_copyin` or a procedure was given.

use super::{Designator, bracketed, is_word, split, without_comment, word};

/// How many lines a call may reach before and after the line that it is given.
const MAX_CALL_LINES: usize = 24;

#[derive(Debug, PartialEq, Eq)]
pub(in crate::symbols) struct Call {
    pub arguments: Vec<String>,
    /// What its result is assigned to.
    pub result: Option<Designator>,
    /// Its first and last line.
    pub lines: (u32, u32),
    fortran: bool,
}

impl Call {
    /// An argument's text, by position or by Fortran keyword.
    pub fn argument(&self, position: usize, keyword: &str) -> Option<&str> {
        let mut arguments = self.arguments.iter().enumerate();
        arguments.find_map(|(index, argument)| match word(argument) {
            (name, rest) if self.fortran && rest.starts_with('=') && !rest.starts_with("==") => {
                (name == keyword).then(|| rest[1..].trim_start())
            }
            _ => (index == position).then_some(argument.as_str()),
        })
    }

    /// The variable that an argument points into: `a` in `(void *)&a[2]`, `a + 2` or `c_loc(a)`.
    pub fn pointee(&self, position: usize) -> Option<Designator> {
        let mut text = self.argument(position, "")?;
        if self.fortran {
            if let ("c_loc" | "loc", rest) = word(text) {
                text = bracketed(rest, '(')?.0;
            }
            return Designator::parse(text, true);
        }
        text = without_casts(text);
        let (mut found, rest) = Designator::prefix(text.trim_start_matches('&'), false)?;
        if !text.starts_with('&') {
            let offset = rest.trim_start_matches('+').trim();
            found.steps.push(super::Step::Index(vec![offset.to_owned()]));
        }
        (rest.is_empty() || rest.starts_with('+')).then_some(found)
    }
}

fn without_casts(mut text: &str) -> &str {
    while let Some((inside, rest)) = bracketed(text, '(')
        && (rest.is_empty() || inside.trim_end().ends_with('*'))
    {
        text = if rest.is_empty() { inside.trim() } else { rest };
    }
    text
}

/// The left side of the assignment whose right side begins where `before` ends.
fn assigned(before: &str, fortran: bool) -> Option<Designator> {
    let statement = before.rsplit([';', '{', '}', '\n']).next()?;
    let (left, right) = statement.rsplit_once('=')?;
    let is_cast =
        |text: &str| text.is_empty() || bracketed(text, '(').is_some_and(|b| b.1.is_empty());
    is_cast(right.trim()).then_some(())?;
    Designator::parse(left.trim_end().rsplit([' ', '\t', '*']).next()?, fortran)
}

/// The calls that reach over `line`, of the functions that `wanted` accepts.
pub(in crate::symbols) fn calls_at(
    lines: &[String],
    line: u32,
    fortran: bool,
    wanted: impl Fn(&str) -> bool,
) -> Vec<Call> {
    let given = (line as usize).saturating_sub(1);
    let (mut text, mut span) = (String::new(), 0..0);
    let first = given.saturating_sub(MAX_CALL_LINES);
    let nearby = lines.iter().enumerate().take(given + MAX_CALL_LINES).skip(first);
    for (index, line) in nearby {
        let start = text.len();
        let code = without_comment(line, fortran);
        text += &if fortran { code.to_lowercase().replace('&', " ") } else { code };
        span = if index == given { start..text.len() } else { span };
        text.push('\n');
    }
    let line_of = |at: usize| (first + text[..at].matches('\n').count() + 1) as u32;
    let starts =
        text.char_indices().filter(|&(at, c)| is_word(c) && !text[..at].ends_with(is_word));
    // A call through an object has a hidden argument.
    let calls =
        starts.filter(|&(at, _)| !text[..at].trim_end().ends_with('%')).filter_map(|(at, _)| {
            let (_, rest) = Some(word(&text[at..])).filter(|(name, _)| wanted(name))?;
            let (inside, _) = bracketed(rest, '(')?;
            let end = text.len() - rest.len() + inside.len() + 2;
            (at < span.end && span.start < end).then(|| Call {
                arguments: split(inside, ',').into_iter().map(|a| a.replace('\n', " ")).collect(),
                result: assigned(&text[..at], fortran),
                lines: (line_of(at), line_of(end)),
                fortran,
            })
        });
    calls.collect()
}

#[cfg(test)]
mod tests {
    use super::super::lines_of;
    use super::*;

    fn only_call(text: &str, line: u32, fortran: bool) -> Call {
        let mut calls = calls_at(&lines_of(text), line, fortran, |name| name.starts_with("acc_"));
        assert_eq!(calls.len(), 1);
        calls.remove(0)
    }

    #[test]
    fn casts_and_offsets_are_seen_through() {
        let text = "acc_wait(1);\ndouble *d = (double *) acc_copyin((void *)(p->x + 2),\n n);";
        let call = only_call(text, 3, false);
        assert_eq!(call.pointee(0).unwrap().name, "p->x");
        assert_eq!(call.result.unwrap().name, "d");
    }

    #[test]
    fn fortran_arguments_may_have_keywords() {
        let call = only_call("CALL ACC_F(c_loc(A), &\n  y = b(1:n:2))", 2, true);
        assert_eq!(call.pointee(0).unwrap().name, "a");
        assert_eq!((call.argument(5, "y"), call.argument(1, "x")), (Some("b(1:n:2)"), None));
    }
}
