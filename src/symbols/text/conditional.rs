//! Reading across `#if` and `#else`, with no way to know which branch the compiler took.

use super::word;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Up,
    Down,
}

/// The indices of the lines beyond `start`, nearest first. The line at `start` was compiled, so the
/// other branches of its conditionals are left out. Of any other conditional, only the branch that
/// is met `branch`th is kept, counting from 0.
pub(super) fn beyond(
    lines: &[String],
    start: usize,
    direction: Direction,
    branch: usize,
) -> impl Iterator<Item = usize> {
    let next = move |&index: &usize| match direction {
        Direction::Up => index.checked_sub(1),
        Direction::Down => Some(index + 1).filter(|&next| next < lines.len()),
    };
    // The present branch of each conditional that has been entered.
    let (mut entered, mut beside_start) = (Vec::new(), false);
    std::iter::successors(next(&start), next).filter(move |&index| {
        let keyword = lines[index].trim_start().strip_prefix('#').map_or("", |text| word(text).0);
        match (keyword, direction) {
            ("if" | "ifdef" | "ifndef", Direction::Down) | ("endif", Direction::Up) => {
                entered.push(0)
            }
            ("if" | "ifdef" | "ifndef" | "endif", _) => beside_start &= entered.pop().is_some(),
            ("else" | "elif", _) => match entered.last_mut() {
                Some(present) => *present += 1,
                None => beside_start = true,
            },
            _ => return !beside_start && entered.iter().all(|&present| present == branch),
        }
        false
    })
}
