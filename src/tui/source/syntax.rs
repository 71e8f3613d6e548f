//! Highlights one line of Fortran, C or C++. A trace may hold only some lines, so each stands alone.

use crate::tui::Theme;
use ratatui::style::Style;
use ratatui::text::Span;

const FORTRAN: &str = "allocatable allocate associate block call case character class close \
    complex contains cycle deallocate dimension do double elemental else elseif end enddo endif \
    exit external function if implicit in inout integer intent interface logical module none \
    nullify only open optional out parameter pointer precision print private procedure program \
    public pure read real recursive result return save select stop subroutine target then type \
    use value where while write";
const C: &str = "auto bool break case catch char class const constexpr continue default delete \
    do double else enum extern float for goto if inline int long namespace new private public \
    restrict return short signed size_t sizeof static struct switch template this throw try \
    typedef typename union unsigned using void volatile while";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Fortran,
    /// Fortran in which a `C` or `*` in the first column starts a comment.
    FixedForm,
    C,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token {
    Plain,
    Keyword,
    Literal,
    Comment,
    Directive,
    /// What stands in a directive's parentheses.
    Argument,
}

impl Syntax {
    pub fn of(file: &str) -> Self {
        match file.rsplit('.').next().unwrap_or("").to_lowercase().as_str() {
            "f" | "for" | "ftn" | "f77" => Self::FixedForm,
            "f90" | "f95" | "f03" | "f08" | "f18" | "cuf" | "fpp" => Self::Fortran,
            _ => Self::C,
        }
    }

    /// The line in styles. `previous` tells whether it continues a directive.
    pub fn highlight(
        self,
        line: &str,
        previous: Option<&str>,
        theme: &Theme,
    ) -> Vec<Span<'static>> {
        let continued = previous.is_some_and(|p| p.ends_with('\\') && self.is_directive(p));
        let style = |token| match token {
            Token::Plain => Style::new(),
            Token::Keyword => theme.keyword,
            Token::Literal => theme.literal,
            Token::Comment => theme.faint,
            Token::Directive => theme.directive,
            Token::Argument => theme.strong,
        };
        let span =
            |(token, text): (Token, &str)| Span::styled(text.replace('\t', "    "), style(token));
        self.tokens(line, continued).into_iter().map(span).collect()
    }

    fn is_directive(self, line: &str) -> bool {
        let bare: String = line.chars().filter(|c| !c.is_whitespace()).take(12).collect();
        let sentinels: &[&str] = match self {
            Self::Fortran => &["!$"],
            Self::FixedForm => &["!$", "c$", "*$"],
            Self::C => &["#pragma", "_pragma(\""],
        };
        let bare = bare.to_lowercase();
        let mut rests = sentinels.iter().filter_map(|sentinel| bare.strip_prefix(sentinel));
        rests.any(|rest| ["acc", "omp", "cuf"].iter().any(|name| rest.starts_with(name)))
    }

    fn tokens(self, line: &str, continued: bool) -> Vec<(Token, &str)> {
        if continued || self.is_directive(line) {
            return directive(line);
        }
        let inside_comment = line.trim_start().starts_with("* ") || line.trim() == "*/";
        match self {
            Self::FixedForm if line.starts_with(['c', 'C', '*']) => {
                return vec![(Token::Comment, line)];
            }
            Self::C if inside_comment => return vec![(Token::Comment, line)],
            _ => {}
        }
        let (mut tokens, mut rest) = (Vec::new(), line);
        while let Some(first) = rest.chars().next() {
            let (token, length) = self.token(rest, first);
            tokens.push((token, &rest[..length]));
            rest = &rest[length..];
        }
        tokens
    }

    fn token(self, text: &str, first: char) -> (Token, usize) {
        let until = |ends: fn(char) -> bool| text[1..].find(ends).map_or(text.len(), |at| at + 1);
        let in_c = self == Self::C;
        match first {
            '!' if !in_c => (Token::Comment, text.len()),
            '/' if in_c && text.starts_with("//") => (Token::Comment, text.len()),
            '/' if in_c && text.starts_with("/*") => {
                (Token::Comment, text.find("*/").map_or(text.len(), |at| at + 2))
            }
            '"' | '\'' => {
                let mut escaped = false;
                let close = text[1..].find(|c| {
                    let closes = c == first && !escaped;
                    escaped = in_c && c == '\\' && !escaped;
                    closes
                });
                (Token::Literal, close.map_or(text.len(), |at| at + 2))
            }
            '0'..='9' => (Token::Literal, until(|c| !c.is_alphanumeric() && c != '.' && c != '_')),
            'a'..='z' | 'A'..='Z' | '_' | '#' => {
                let word = &text[..until(|c| !c.is_alphanumeric() && c != '_')];
                let known = first == '#'
                    || in_c && C.split(' ').any(|k| k == word)
                    || !in_c && FORTRAN.split(' ').any(|k| k.eq_ignore_ascii_case(word));
                (if known { Token::Keyword } else { Token::Plain }, word.len())
            }
            _ => (Token::Plain, first.len_utf8()),
        }
    }
}

fn directive(line: &str) -> Vec<(Token, &str)> {
    let (mut tokens, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, bracket) in line.match_indices(['(', ')']) {
        depth += if bracket == "(" { 1 } else { -1 };
        let (token, end) = match (bracket, depth) {
            ("(", 1) => (Token::Directive, at + 1),
            (")", 0) => (Token::Argument, at),
            _ => continue,
        };
        tokens.push((token, &line[start..end]));
        start = end;
    }
    tokens.push((if depth > 0 { Token::Argument } else { Token::Directive }, &line[start..]));
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(token: Token, file: &str, line: &'static str) -> Vec<&'static str> {
        let tokens = Syntax::of(file).tokens(line, false);
        assert_eq!(tokens.iter().map(|(_, text)| *text).collect::<String>(), line);
        tokens.into_iter().filter(|(kind, _)| *kind == token).map(|(_, text)| text).collect()
    }

    #[test]
    fn directives_are_not_comments() {
        assert_eq!(
            only(Token::Argument, "a.F90", " !$ACC data copy(a(1:n)) if(b)"),
            ["a(1:n)", "b"]
        );
        assert_eq!(only(Token::Directive, "a.f", "c$acc wait"), ["c$acc wait"]);
        assert_eq!(only(Token::Argument, "a.c", "# pragma omp target map(to: é"), ["to: é"]);
        assert_eq!(only(Token::Comment, "a.f90", "x = 'a!b' ! acc"), ["! acc"]);
    }

    #[test]
    fn each_language_has_its_own_words_and_strings() {
        assert_eq!(only(Token::Keyword, "a.f90", "DO i = 1, int(n)"), ["DO"]);
        assert_eq!(only(Token::Keyword, "a.cpp", "int é = !end; /* for */"), ["int"]);
        assert_eq!(
            only(Token::Literal, "a.c", r#"f("a\"b", 1.5e3, x1, 'é"#),
            [r#""a\"b""#, "1.5e3", "'é"]
        );
    }
}
