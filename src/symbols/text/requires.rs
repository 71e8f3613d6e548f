//! OpenMP's `requires` directive, which stands apart from all code.

use super::{is_word, word};
use crate::symbols::{AddressSpace, Symbols};
use rustc_hash::FxHashSet;

const MAX_FILE_MEBIBYTES: u64 = 64;

/// How sure it is that a line was compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Requirement {
    /// It is under `#if`.
    Conditional,
    Certain,
}

impl Requirement {
    pub fn is_certain(self) -> bool {
        self == Self::Certain
    }
}

impl Symbols {
    /// Whether any source of the modules with code at these addresses requires unified shared memory.
    pub fn shared_memory_requirement(
        &self,
        space: &AddressSpace,
        addresses: &[u64],
    ) -> Option<Requirement> {
        let modules = addresses.iter().filter_map(|&address| self.modules.at(space, address));
        let debug = modules.filter_map(|loaded| loaded.module.debug());
        let named = debug.flat_map(|debug| debug.source_files());
        // Each file, with how certain it is to have been compiled.
        let mut waiting: Vec<_> = named.map(|path| (path, Requirement::Certain)).collect();
        let (mut seen, mut found) = (FxHashSet::default(), None);
        while let Some((path, compiled)) = waiting.pop() {
            let Ok(path) = path.canonicalize() else { continue };
            if !path.is_file()
                || path.starts_with("/usr/include")
                || !seen.insert((path.clone(), compiled))
            {
                continue;
            }
            let Ok(text) = crate::text_file::read(&path, MAX_FILE_MEBIBYTES) else { continue };
            found = found.max(shared_memory(&text).map(|stated| stated.min(compiled)));
            // The line tables leave out a header that declares nothing.
            let included = included_files(&text);
            waiting
                .extend(included.map(|(name, it)| (path.with_file_name(name), it.min(compiled))));
        }
        found
    }
}

/// Each line that is outside C's comments, without its indentation.
fn statements(text: &str) -> impl Iterator<Item = (&str, Requirement)> {
    // For each open conditional, whether it is more than a header's guard.
    let (mut open, mut in_comment, mut previous) = (Vec::new(), false, "");
    text.lines().map(str::trim_start).filter_map(move |line| {
        let was_in_comment = in_comment;
        let last = |mark| line.rfind(mark);
        in_comment = if in_comment { last("*/") <= last("/*") } else { opens_comment(line) };
        if was_in_comment {
            return None;
        }
        let (keyword, rest) = preprocessor(line);
        match keyword {
            "if" | "ifdef" | "ifndef" => open.push(true),
            "endif" => drop(open.pop()),
            "define" if preprocessor(previous) == ("ifndef", rest) => {
                open.pop();
                open.push(false);
            }
            _ => {}
        }
        previous = line;
        Some((
            line,
            if open.contains(&true) { Requirement::Conditional } else { Requirement::Certain },
        ))
    })
}

/// Only where that is beyond doubt: later in a line, `/*` may be a string's, or Fortran's.
fn opens_comment(line: &str) -> bool {
    line.starts_with("/*") && !line.contains("*/")
}

fn preprocessor(line: &str) -> (&str, &str) {
    line.strip_prefix('#').map_or(("", ""), |text| word(text.trim_end()))
}

/// The text of a line after the mark of an OpenMP directive.
fn openmp(line: &str) -> Option<&str> {
    let in_c = Some(preprocessor(line)).filter(|(keyword, _)| *keyword == "pragma");
    let in_fortran = || line.strip_prefix(['!', 'c', 'C', '*'])?.strip_prefix('$');
    let (mark, rest) = in_c.map(|(_, rest)| rest).or_else(in_fortran)?.split_at_checked(3)?;
    mark.eq_ignore_ascii_case("omp").then_some(rest)
}

/// Whether a file requires unified shared memory.
fn shared_memory(text: &str) -> Option<Requirement> {
    let names_it = |text: &str| {
        let mut words = super::without_comment(text, true).to_ascii_lowercase();
        words.truncate(words.find('/').unwrap_or(words.len()));
        words.split(|c| !is_word(c)).any(|it| it == "unified_shared_memory" || it == "self_maps")
    };
    // No other directive has these clauses, so a Fortran continuation needs no joining.
    let mut is_continued = false;
    let stated = statements(text).filter(|(line, _)| {
        let directive = if is_continued { Some(*line) } else { openmp(line) };
        is_continued = directive.is_some() && line.trim_end().ends_with('\\');
        directive.is_some_and(names_it)
    });
    stated.map(|(_, requirement)| requirement).max()
}

/// The files that it includes by a quoted name.
fn included_files(text: &str) -> impl Iterator<Item = (&str, Requirement)> {
    statements(text).filter_map(|(line, requirement)| {
        let (keyword, rest) = word(line.trim_start_matches('#'));
        let name = rest.strip_prefix(['"', '\''])?.split(['"', '\'']).next()?;
        keyword.eq_ignore_ascii_case("include").then_some((name, requirement))
    })
}

#[cfg(test)]
mod tests {
    use super::Requirement::{Certain, Conditional};

    #[test]
    fn the_directive_in_each_spelling() {
        for (text, expected) in [
            ("  #  pragma omp requires unified_address, unified_shared_memory", Some(Certain)),
            ("#pragma omp requires \\\n  self_maps\n", Some(Certain)),
            ("!$OMP REQUIRES &\n!$OMP& UNIFIED_SHARED_MEMORY", Some(Certain)),
            ("c$omp requires unified_shared_memory", Some(Certain)),
            ("#ifndef H\n#define H\n#pragma omp requires self_maps\n#endif", Some(Certain)),
            ("#ifdef USM\n#pragma omp requires unified_shared_memory\n#endif", Some(Conditional)),
            ("#if A\n#endif\n#pragma omp requires unified_shared_memory", Some(Certain)),
            ("// #pragma omp requires unified_shared_memory", None),
            ("/*\n#pragma omp requires unified_shared_memory\n*/", None),
            ("!!$omp requires unified_shared_memory", None),
            ("#pragma omp target // no unified_shared_memory", None),
        ] {
            assert_eq!(super::shared_memory(text), expected, "{text}");
        }
    }
}
