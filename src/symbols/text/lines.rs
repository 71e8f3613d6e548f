//! Finding directives among the lines of a file, and joining their continuations.

use super::conditional::{self, Direction};
use super::{Pragma, without_comment, word};
use crate::event::{Construct, Dialect};

/// How far a directive may lie above the line that its call is given.
const MAX_LINES: usize = 256;
/// How many branches are read of a conditional among a directive's lines.
const MAX_BRANCHES: usize = 3;

fn dialect(word: &str) -> Option<Dialect> {
    match word.to_ascii_lowercase().as_str() {
        "acc" => Some(Dialect::OpenAcc),
        "omp" => Some(Dialect::OpenMp),
        _ => None,
    }
}

/// A Fortran line that begins with a sentinel such as `!$acc`.
struct Sentinel {
    dialect: Dialect,
    text: String,
    /// It has `&`, or in fixed form any mark in column 6.
    continues: bool,
    /// It ends with `&`.
    is_continued: bool,
}

impl Sentinel {
    fn parse(line: &str) -> Option<Self> {
        let fixed = line.strip_prefix(['c', 'C', '*', '!']);
        let rest = fixed.or_else(|| line.trim_start().strip_prefix('!'))?.strip_prefix('$')?;
        let (name, rest) = rest.split_at_checked(3)?;
        let dialect = dialect(name)?;
        let marked = fixed.and(rest.strip_prefix(|c| !matches!(c, ' ' | '\t' | '0')));
        let continuation = marked.or_else(|| rest.trim_start().strip_prefix('&'));
        let text = without_comment(continuation.unwrap_or(rest.trim_start_matches('0')), true);
        let open = text.trim_end().strip_suffix('&');
        Some(Self {
            dialect,
            continues: continuation.is_some(),
            is_continued: open.is_some(),
            text: open.unwrap_or(&text).to_owned(),
        })
    }

    fn leads_to(&self, next: &Self) -> bool {
        self.dialect == next.dialect && (self.is_continued || next.continues)
    }
}

/// A line with no code: blank, a comment, or for the preprocessor.
fn is_filler(line: &str, fortran: bool) -> bool {
    let is_fixed_comment =
        line.starts_with('*') || line.starts_with("c ") || line.starts_with("C ");
    without_comment(line, fortran).trim().is_empty()
        || line.trim_start().starts_with('#')
        || (fortran && is_fixed_comment)
}

/// The sentinel lines among some, up to the first line of code.
fn sentinels(
    lines: &[String],
    indices: impl Iterator<Item = usize>,
) -> impl Iterator<Item = (usize, Sentinel)> {
    let parsed = indices.map(|index| (index, Sentinel::parse(&lines[index])));
    let significant = parsed.filter(|(i, line)| line.is_some() || !is_filler(&lines[*i], true));
    significant.map_while(|(index, line)| Some((index, line?)))
}

/// The directive around a line, if the compiler took this branch of each conditional in it.
fn fortran_variant(lines: &[String], given: usize, branch: usize) -> Option<Pragma> {
    let mut parts = vec![(given, Sentinel::parse(&lines[given])?)];
    let beyond = |direction| sentinels(lines, conditional::beyond(lines, given, direction, branch));
    for (index, before) in beyond(Direction::Up) {
        if !before.leads_to(&parts.last()?.1) {
            break;
        }
        parts.push((index, before));
    }
    parts.reverse();
    for (index, next) in beyond(Direction::Down) {
        if !parts.last()?.1.leads_to(&next) {
            break;
        }
        parts.push((index, next));
    }
    let ((first, head), (last, _)) = (parts.first()?, parts.last()?);
    let mut text = head.text.clone();
    for ((_, line), (_, next)) in parts.iter().zip(&parts[1..]) {
        // Only a pair of ampersands can split a word.
        text += if line.is_continued && next.continues { "" } else { " " };
        text += &next.text;
    }
    Some(Pragma::parse(head.dialect, &text, true, (*first as u32 + 1, *last as u32 + 1)))
}

fn fortran_pragma(lines: &[String], given: usize) -> Option<Pragma> {
    (0..MAX_BRANCHES).map_while(|branch| fortran_variant(lines, given, branch)).reduce(Pragma::or)
}

fn c_pragma(lines: &[String], index: usize) -> Option<Pragma> {
    let runs_on = |line: &&String| line.trim_end().ends_with('\\');
    let first = index - lines.get(..index)?.iter().rev().take_while(runs_on).count();
    let last = (index + lines[index..].iter().take_while(runs_on).count()).min(lines.len() - 1);
    let joined = lines.get(first..=last)?.iter().map(|line| line.trim_end().trim_end_matches('\\'));
    let code = without_comment(&joined.collect::<Vec<_>>().join(" "), false);
    let text = match code.trim_start().strip_prefix('#').map(word) {
        Some(("pragma", text)) => text,
        Some(_) => return None,
        None => code.split_once("_Pragma")?.1.split('"').nth(1)?,
    };
    let (name, text) = word(text);
    Some(Pragma::parse(dialect(name)?, text, false, (first as u32 + 1, last as u32 + 1)))
}

/// The directive that the line at `index` is part of.
fn pragma(lines: &[String], index: usize, fortran: bool) -> Option<Pragma> {
    lines.get(index)?;
    if fortran { fortran_pragma(lines, index) } else { c_pragma(lines, index) }
}

/// The directive that made a request whose call is at `line`. Compilers give the call the
/// directive's first or last line, or for a kernel that of its loop.
pub(in crate::symbols) fn directive_at(
    lines: &[String],
    line: u32,
    fortran: bool,
    (dialect, construct): (Dialect, Construct),
) -> Option<Pragma> {
    let given = (line as usize).checked_sub(1).filter(|&index| index < lines.len())?;
    let is_it = |pragma: &Pragma| match (pragma.construct(), construct) {
        _ if pragma.dialect != dialect => false,
        // A runtime cannot always tell these apart, and a `wait` clause can be a call of its own.
        (Some(Construct::Data | Construct::HostData), Construct::Data | Construct::HostData)
        | (Some(Construct::EnterData), Construct::ExitData)
        | (Some(Construct::ExitData), Construct::EnterData)
        | (Some(_), Construct::Wait) => true,
        (own, _) => own == Some(construct),
    };
    if construct != Construct::Kernel {
        return pragma(lines, given, fortran).filter(is_it);
    }
    for index in (0..=given).rev().take(MAX_LINES) {
        match pragma(lines, index, fortran) {
            Some(pragma) if pragma.construct().is_some() || pragma.has("end") => {
                return Some(pragma).filter(is_it);
            }
            None if index != given && !is_filler(&lines[index], fortran) => return None,
            _ => {}
        }
    }
    None
}

/// Whether a Fortran line ends the declarations of a procedure or module, or begins another.
fn ends_scope(line: &str) -> bool {
    let code = without_comment(line, true).to_lowercase().replace([' ', '\t'], "");
    let units = ["subroutine", "function", "module", "submodule", "program", "procedure"];
    let ended = code.strip_prefix("end");
    code == "contains"
        || ended.is_some_and(|u| u.is_empty() || units.iter().any(|k| u.starts_with(k)))
}

/// The line that ends the function around `line`. In C that is taken to be a brace in column 1.
pub(in crate::symbols) fn function_end(lines: &[String], line: u32, fortran: bool) -> u32 {
    let ends = |text: &String| if fortran { ends_scope(text) } else { text.starts_with('}') };
    line + 1 + lines.iter().skip(line as usize).take_while(|text| !ends(text)).count() as u32
}

/// The `declare` directives from `line` to the end of the scope that holds it.
pub(in crate::symbols) fn declarations(lines: &[String], line: u32, fortran: bool) -> Vec<Pragma> {
    let (mut found, mut depth) = (Vec::<Pragma>::new(), 0);
    for (index, text) in lines.iter().enumerate().skip((line as usize).saturating_sub(1)) {
        if fortran {
            // The procedures of an interface block end without ending the scope.
            match word(&text.to_lowercase()) {
                ("interface" | "abstract", _) => depth += 1,
                ("end", rest) if rest.starts_with("interface") => depth -= 1,
                _ if depth == 0 && ends_scope(text) => break,
                _ => {}
            }
        } else {
            let code = without_comment(text, false);
            depth += code.matches('{').count() as isize - code.matches('}').count() as isize;
        }
        if depth < 0 {
            break;
        }
        if depth == 0 && text.to_ascii_lowercase().contains("declare") {
            found.extend(pragma(lines, index, fortran).filter(|pragma| pragma.has("declare")));
        }
    }
    found.dedup();
    found
}

#[cfg(test)]
mod tests {
    use super::super::lines_of;
    use super::*;

    fn kernel(text: &str, line: u32, fortran: bool) -> Option<(u32, u32, String)> {
        let wanted = (Dialect::OpenAcc, Construct::Kernel);
        let pragma = directive_at(&lines_of(text), line, fortran, wanted)?;
        Some((pragma.lines.0, pragma.lines.1, names(&[pragma])))
    }

    fn names(pragmas: &[Pragma]) -> String {
        let written = pragmas.iter().flat_map(|pragma| &pragma.written);
        written.map(|w| w.designator.clone().unwrap().name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn free_form_is_found_from_any_of_its_lines_and_from_its_loop() {
        let text = "x = 1\n !$acc parallel copy(a, & ! why\n\n !$acc  b, lo&\n !$ACC&ng)\n !$acc loop\n do i";
        for line in [2, 4, 5, 6, 7] {
            assert_eq!(kernel(text, line, true), Some((2, 5, "a b long".into())), "line {line}");
        }
        assert_eq!(kernel(text, 1, true), None);
    }

    #[test]
    fn conditionals_give_the_lines_own_branch_and_every_branch_of_the_others() {
        let text = "#ifdef X\n!$acc serial copy(a, &\n#else\n!$acc serial copy(b, &\n#endif\n\
                    !$acc c, &\n#if Y\n!$acc d)\n#elif Z\n!$acc e, f)\n#endif";
        assert_eq!(kernel(text, 2, true), Some((2, 10, "a c e f d".into())));
        assert_eq!(kernel(text, 8, true), Some((2, 8, "b c d a".into())));
    }

    #[test]
    fn a_function_ends_before_the_next_one() {
        assert_eq!(function_end(&lines_of("x = 1\nend do\nend subroutine\nend"), 1, true), 3);
        assert_eq!(function_end(&lines_of("f();\n  }\n}\n}"), 1, false), 3);
    }

    #[test]
    fn fixed_form_continues_in_column_six() {
        let text = "C$ACC KERNELS\nC a comment\nC$ACC+COPY(A,\n*$ACC1 B)\n      DO 10 I=1,N";
        assert_eq!(kernel(text, 4, true), Some((1, 4, "a b".into())));
    }

    #[test]
    fn c_joins_backslashes_and_drops_comments() {
        let text = "# pragma acc kernels /* copy(no) */ \\\n copy(a[0:n]) // copy(b)\nfor (;;)";
        assert_eq!(kernel(text, 2, false), Some((1, 2, "a".into())));
        assert_eq!(kernel("_Pragma(\"acc serial copy(z)\")", 1, false), Some((1, 1, "z".into())));
    }

    #[test]
    fn a_directive_of_another_kind_is_not_taken() {
        assert_eq!(kernel("!$acc data copy(a)\ncall f", 2, true), None);
    }

    #[test]
    fn declarations_stop_with_their_scope() {
        let text = "real a\ninterface\nsubroutine f\nend subroutine\nend interface\n\
                    !$acc declare create(a)\ncontains\n!$acc declare create(b)";
        assert_eq!(names(&declarations(&lines_of(text), 1, true)), "a");
        let text =
            "int a;\nvoid f() {\n#pragma acc declare create(b)\n}\n#pragma acc declare create(a)";
        assert_eq!(names(&declarations(&lines_of(text), 1, false)), "a");
        assert_eq!(names(&declarations(&lines_of(text), 3, false)), "b");
    }
}
