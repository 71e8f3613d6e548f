//! Wording shared by every output: sizes, durations, counts, and foreign text made safe.

#![forbid(unsafe_code)]

use std::borrow::Cow;
use std::io;
use unicode_width::UnicodeWidthStr;

fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces control and direction-changing characters with visible escapes, and tabs with spaces.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => safe.push(' '),
            c if is_unsafe(c) => safe.extend(c.escape_default()),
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

/// Ascending ranks as ranges: `rank 2`, `ranks 0-3, 8`.
pub fn ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    const MAX_RANGES: usize = 8;
    let ranks: Vec<_> = ranks.into_iter().collect();
    let runs = ranks.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let mut ranges: Vec<_> = runs.clone().take(MAX_RANGES).map(range).collect();
    let rest: usize = runs.skip(MAX_RANGES).map(<[u32]>::len).sum();
    ranges.extend((rest > 0).then(|| format!("and {rest} more")));
    format!("{} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, ranges.join(", "))
}

/// The text, or its first `most` characters and an ellipsis.
pub fn clipped(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// Lays cells out as indented lines, with the numbered columns aligned to the right.
pub fn columns<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
    right: &[usize],
) -> Vec<String> {
    let safe = |cell: String| clipped(&printable(&cell), 100).into_owned();
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(safe)).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(widest);
    let line = |row: &[String; N]| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let gap = " ".repeat(widths[column] - cell.width());
            if right.contains(&column) {
                format!("  {gap}{cell}")
            } else {
                format!("  {cell}{gap}")
            }
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Takes JSON from serde_json, and escapes the characters that it leaves and a terminal acts on.
pub struct SafeJson<W>(pub W);

impl<W: io::Write> io::Write for SafeJson<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|&byte| byte < 0x7f) {
            return self.0.write_all(bytes).map(|()| bytes.len());
        }
        // serde_json never splits a character between writes.
        for c in String::from_utf8_lossy(bytes).chars() {
            if c >= '\x7f' && is_unsafe(c) {
                write!(self.0, "\\u{:04x}", u32::from(c))?;
            } else {
                write!(self.0, "{c}")?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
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
