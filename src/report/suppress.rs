//! Findings that the user has said are fine.

use super::Diagnostic;
use crate::catalog::Language;
use crate::findings::Kind;
use crate::text_file;
use anyhow::{Context, Result, anyhow};
use std::path::PathBuf;

const MAX_FILE_MEBIBYTES: u64 = 4;

// The options that `run` and `report` share. A doc comment here would become their help.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Filter {
    /// Leave out findings of this kind (may be repeated, or a list with commas)
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    pub allow: Vec<Kind>,
    /// Leave out the findings that this file lists, one `KIND [VARIABLE [FILE[:LINE]]]` a line
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct Suppressions(Vec<Rule>);

/// What is `None` matches anything.
#[derive(Clone, Debug, Default)]
struct Rule {
    kind: Option<Kind>,
    variable: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

impl Filter {
    pub fn load(&self) -> Result<Suppressions> {
        let allowed = self.allow.iter().map(|&kind| Rule { kind: Some(kind), ..Rule::default() });
        let mut rules: Vec<_> = allowed.collect();
        for path in &self.suppressions {
            let text = text_file::read(path, MAX_FILE_MEBIBYTES)
                .with_context(|| format!("cannot read {}", path.display()))?;
            for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
                let rule =
                    Rule::parse(line).with_context(|| format!("{}:{}", path.display(), index + 1));
                rules.extend(rule?);
            }
        }
        Ok(Suppressions(rules))
    }
}

impl Suppressions {
    pub fn cover(&self, diagnostic: &Diagnostic) -> bool {
        self.0.iter().any(|rule| rule.covers(diagnostic))
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Option<Self>> {
        let line = line.split('#').next().unwrap_or_default().trim();
        let (kind, rest) = first_word(line);
        let (variable, place) = first_word(rest);
        let (file, number) = match place.rsplit_once(':') {
            Some((file, number)) => (
                file,
                Some(number.parse().map_err(|_| anyhow!("`{number}` is not a line number"))?),
            ),
            None => (place, None),
        };
        let pattern = |word: &str| (!matches!(word, "" | "*")).then(|| word.to_owned());
        let kind =
            pattern(kind).map(|kind| kind.parse()).transpose().map_err(anyhow::Error::msg)?;
        let rule = Self { kind, variable: pattern(variable), file: pattern(file), line: number };
        Ok((!line.is_empty()).then_some(rule))
    }

    fn covers(&self, Diagnostic { finding, place, .. }: &Diagnostic) -> bool {
        let names = |pattern: &String| match (&finding.variable, place.site.language) {
            (None, _) => false,
            (Some(name), Some(Language::C | Language::Cpp)) => fits(pattern, name),
            (Some(name), _) => fits(&pattern.to_lowercase(), &name.to_lowercase()),
        };
        let ends = |pattern: &String| {
            let file = place.site.file.as_deref();
            file.is_some_and(|file| fits(pattern, file) || fits(&format!("*/{pattern}"), file))
        };
        self.kind.is_none_or(|kind| kind == finding.kind)
            && self.variable.as_ref().is_none_or(names)
            && self.file.as_ref().is_none_or(ends)
            && self.line.is_none_or(|line| Some(line) == place.site.line)
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

/// Whether the text is the pattern, in which `*` stands for any characters.
fn fits(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_star_stands_for_any_characters() {
        assert!(fits("halo_*", "halo_x") && fits("*%rho", "box%rho") && fits("a*b*c", "abc"));
        assert!(!fits("halo", "halo_x") && !fits("a*a", "a") && !fits("*.c", "a.cc"));
    }
}
