//! Word wrapping that keeps styles.

use crate::text::printable;
use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Breaks a line at spaces to fit `width`. The rows after the first begin with `hang` spaces.
pub fn wrap(line: &Line, width: u16, hang: usize) -> Vec<Line<'static>> {
    let width = usize::from(width).max(2);
    let hang = hang.min(width / 2);
    let (mut rows, mut row, mut used) = (Vec::new(), Line::default(), 0);
    for span in &line.spans {
        let (text, style) = (printable(&span.content), line.style.patch(span.style));
        for word in text.split_inclusive(' ').flat_map(|word| pieces(word, width - hang)) {
            let length = word.trim_end().width();
            if used + length > width && used > hang && length > 0 {
                rows.push(trimmed(std::mem::replace(&mut row, Line::from(" ".repeat(hang)))));
                used = hang;
            }
            used += word.width();
            row.push_span(Span::styled(word.to_owned(), style));
        }
    }
    rows.push(trimmed(row));
    rows
}

/// Cuts a word that is wider than a row.
fn pieces(mut word: &str, width: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut used = 0;
        let over = word.char_indices().find(|&(index, c)| {
            used += c.width().unwrap_or(0);
            used > width && index > 0
        });
        let piece;
        (piece, word) = word.split_at(over.map_or(word.len(), |(index, _)| index));
        (!piece.is_empty()).then_some(piece)
    })
}

fn trimmed(mut row: Line<'static>) -> Line<'static> {
    while row.spans.last().is_some_and(|span| span.content.trim_end().is_empty()) {
        row.spans.pop();
    }
    if let Some(last) = row.spans.last_mut() {
        last.content = last.content.trim_end().to_owned().into();
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_at_spaces_and_long_words_anywhere() {
        let rows = wrap(&Line::from("one two three 0123456789ab"), 9, 2);
        let rows: Vec<_> = rows.iter().map(Line::to_string).collect();
        assert_eq!(rows, ["one two", "  three", "  0123456", "  789ab"]);
    }
}
