//! What a kernel's source says that it does to a variable, for what the checks cannot see.
//!
//! Without the source every answer is no.

use super::{is_word, without_comment, word};
use crate::catalog::{Catalog, Language, SiteId};

/// In lines.
const MAX_KERNEL_LINES: usize = 200;

/// All of it is in lower case.
pub struct KernelText {
    directive: String,
    /// The lines that follow the directive, which may go beyond the kernel.
    following: Vec<String>,
    /// The words and signs of the kernel's statements.
    tokens: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Overwrite,
    Change,
}

impl KernelText {
    pub fn of(kernel: SiteId, catalog: &Catalog) -> Self {
        let site = catalog.site(kernel);
        let source = site.file.as_deref().and_then(|file| catalog.source(file));
        let first = site.last_line.max(site.line).unwrap_or(u32::MAX).saturating_add(1);
        let lines = source.into_iter().flat_map(|lines| lines.range(first..));
        let following = lines.take(MAX_KERNEL_LINES).map(|(_, line)| line.to_lowercase()).collect();
        let fortran = site.language == Some(Language::Fortran);
        Self::new(catalog.directive_text(kernel).to_lowercase(), following, fortran)
    }

    fn new(directive: String, following: Vec<String>, fortran: bool) -> Self {
        let tokens =
            if fortran { fortran_body(&directive, &following) } else { c_body(&following) };
        Self { directive, following, tokens }
    }

    pub fn reduces(&self, name: &str) -> bool {
        let clauses = self.directive.split("reduction").skip(1);
        let mut names = clauses.filter_map(|rest| rest.split(')').next()).flat_map(tokens);
        names.any(|listed| listed.eq_ignore_ascii_case(name))
    }

    pub fn stores_atomically(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        (self.following.windows(2))
            .any(|pair| pair[0].contains("acc atomic") && pair[1].trim_start().starts_with(&name))
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.uses(name).next().is_some()
    }

    /// Whether one of the kernel's own statements stores to it.
    pub fn assigns(&self, name: &str) -> bool {
        self.uses(name).any(|it| it != Use::Read)
    }

    pub fn only_overwrites(&self, name: &str) -> bool {
        self.mentions(name) && self.uses(name).all(|it| it == Use::Overwrite)
    }

    /// A member goes by its own name, whatever leads to it.
    fn uses(&self, name: &str) -> impl Iterator<Item = Use> {
        let last = name.rsplit(['.', '%', '>']).next().unwrap_or(name);
        let own = word(last.trim_start_matches(|c| !is_word(c))).0;
        let places = 0..self.tokens.len();
        let places = places.filter(move |&at| self.tokens[at].eq_ignore_ascii_case(own));
        places.map(|at| use_before(&self.tokens[at + 1..]))
    }
}

/// What is done to a variable, given the tokens that follow its name.
fn use_before(tokens: &[String]) -> Use {
    let (mut at, mut depth) = (0, 0);
    loop {
        let next = |step: usize| tokens.get(at + step).map_or("", String::as_str);
        match (next(0), next(1)) {
            ("", _) => return Use::Read,
            ("(" | "[", _) => depth += 1,
            (")" | "]", _) if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            ("=", after) if after != "=" => return Use::Overwrite,
            ("+" | "-" | "*" | "|" | "&" | "^", "=") | ("+", "+") | ("-", "-") => {
                return Use::Change;
            }
            ("." | "%", _) => at += 1,
            ("-", ">") => at += 2,
            _ => return Use::Read,
        }
        at += 1;
    }
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let length = word(rest).0.len().max(rest.chars().next()?.len_utf8());
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

/// The statement that follows the directive.
fn c_body(lines: &[String]) -> Vec<String> {
    let code = lines.iter().filter(|line| !line.trim_start().starts_with('#'));
    let code: Vec<_> = code.map(|line| without_comment(line, false)).collect();
    let mut all = code.iter().flat_map(|line| tokens(line)).peekable();
    let (mut body, mut depth) = (Vec::new(), 0);
    while let Some(token) = all.next() {
        body.push(token.to_owned());
        depth += i32::from(matches!(token, "(" | "{")) - i32::from(matches!(token, ")" | "}"));
        if depth <= 0 && matches!(token, ";" | "}") && all.peek() != Some(&"else") {
            break;
        }
    }
    body
}

/// The loop that follows a combined directive, or else all up to the construct's end.
fn fortran_body(directive: &str, lines: &[String]) -> Vec<String> {
    let is_combined = tokens(directive).any(|word| matches!(word, "loop" | "do"));
    let (mut body, mut depth) = (Vec::new(), 0);
    for line in lines {
        match tokens(line).collect::<Vec<_>>()[..] {
            [_, sentinel, "end", construct, ..] | [sentinel, "end", construct, ..]
                if sentinel.contains('$')
                    && matches!(construct, "parallel" | "kernels" | "serial" | "target") =>
            {
                break;
            }
            ["do", ..] | [_, ":", "do", ..] => depth += 1,
            ["enddo", ..] | ["end", "do", ..] if depth == 1 && is_combined => break,
            ["enddo", ..] | ["end", "do", ..] => depth -= 1,
            _ => {}
        }
        let code = without_comment(line, true);
        body.extend(tokens(&code).filter(|&token| token != "&").chain([";"]).map(str::to_owned));
    }
    body
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(source: &str) -> KernelText {
        let mut lines = source.lines().map(str::to_lowercase);
        KernelText::new(lines.next().unwrap(), lines.collect(), source.starts_with('!'))
    }

    #[test]
    fn a_c_kernel_ends_with_its_statement() {
        let kernel = text(
            "#pragma acc parallel loop reduction(+: sum)
             for (int i = 0; i < n; i++)
                 if (mask[i] == 0) grid->work[at[i]].x = 1; // not work[i] + 1
                 else bins[i % 16] += points[i].position;
             sum = grid->work[0].x + later;",
        );
        assert!(kernel.reduces("sum") && !kernel.reduces("n"));
        assert!(kernel.only_overwrites("grid->work") && kernel.assigns("bins"));
        for read in ["mask", "at", "points", "points[3].position"] {
            assert!(kernel.mentions(read) && !kernel.assigns(read), "{read}");
        }
        assert!(!kernel.only_overwrites("bins") && !kernel.only_overwrites("later"));
        assert!(!kernel.mentions("later") && !kernel.mentions("points[3].weight"));
    }

    #[test]
    fn a_comment_is_no_use_and_a_dollar_is_part_of_a_name() {
        let kernel = text(
            "#pragma acc parallel loop
             for (int i = 0; i < n; i++) /* old[i] = 0; */ new$work[i] = 1;",
        );
        assert!(kernel.only_overwrites("new$work"));
        assert!(!kernel.mentions("old") && !kernel.mentions("work"));
    }

    #[test]
    fn a_fortran_kernel_ends_with_its_loop_or_its_construct() {
        let loops = "
             rows: do j = 1, n
               do i = 1, n
                 Work(i, j) = 0 ! not work(i, j) + 1
                 u(i, j) = u(i, j) + 1
               enddo
               edge(j) = 0
             end do rows
             total = work(1, 1)
             !$acc end kernels
             print *, later";
        let combined = text(&format!("!$acc parallel loop{loops}"));
        assert!(combined.only_overwrites("box%work") && combined.only_overwrites("edge"));
        assert!(combined.assigns("u") && !combined.only_overwrites("u"));
        let region = text(&format!("!$acc kernels{loops}"));
        assert!(!region.only_overwrites("work") && !region.mentions("later"));
    }
}
