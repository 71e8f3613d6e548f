//! Wording shared by every output: sizes, durations, counts, and foreign text made safe.

use std::borrow::Cow;

/// Replaces control and direction-changing characters with visible escapes, and tabs with spaces.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unsafe_char) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => safe.push(' '),
            c if unsafe_char(c) => safe.extend(c.escape_default()),
            c => safe.push(c),
        }
    }
    safe.into()
}

/// A size in decimal units: `800 B`, `1.6 kB`.
pub fn bytes(count: u64) -> String {
    scaled(count, &["B", "kB", "MB", "GB", "TB", "PB", "EB"])
}

/// A duration given in nanoseconds: `250 ns`, `1.2 ms`.
pub fn duration(nanoseconds: u64) -> String {
    scaled(nanoseconds, &["ns", "us", "ms", "s"])
}

fn scaled(count: u64, units: &[&str]) -> String {
    let (mut value, mut unit) = (count as f64, 0);
    while value >= 999.95 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    format!("{value:.*} {}", usize::from(unit > 0), units[unit])
}

/// A count with its noun: `1 kernel`, `3 kernels`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with(['s', 'x']) || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_become_text() {
        assert_eq!(printable("a\x1b[2J\tb\u{9b}"), "a\\u{1b}[2J b\\u{9b}");
    }

    #[test]
    fn sizes_round_into_the_next_unit() {
        let shown = [800, 1600, 999_999].map(bytes);
        assert_eq!(shown, ["800 B", "1.6 kB", "1.0 MB"]);
    }
}
