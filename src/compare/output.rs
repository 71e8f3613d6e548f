//! What a run has written out and how it ended, and whether that is what another run did.
//!
//! Lines are grouped by their shape, which is their text without the numbers. What differs between
//! two runs of the same kind, as times do, is left out.

use crate::event::Exit;
use crate::record::outputs::{BLOCK, Content, STDOUT};
use crate::report::ending;
use crate::text::clipped;
use crate::values::numbers::{self, Number};
use std::collections::BTreeMap;

const MAX_QUOTED: usize = 100;

struct Line {
    /// From 1.
    number: usize,
    text: String,
    numbers: Vec<Number>,
}

struct Stream {
    blocks: Vec<u32>,
    /// By shape; `None` unless it is text.
    lines: Option<BTreeMap<String, Vec<Line>>>,
}

pub struct Output {
    pub exit: Option<Exit>,
    streams: BTreeMap<String, Stream>,
}

impl Output {
    /// With `is_shared`, ranks or threads write to standard output in any order.
    pub fn new(exit: Option<Exit>, contents: &[(String, Content)], is_shared: bool) -> Self {
        let stream = |(name, content): &(String, Content)| {
            let lines = content.text().map(|text| group(&text, is_shared && name == STDOUT));
            (name.clone(), Stream { blocks: content.blocks(), lines })
        };
        Self { exit, streams: contents.iter().map(stream).collect() }
    }

    pub fn has_succeeded(&self) -> bool {
        self.exit == Some(Exit::Code(0))
    }

    pub fn ending(&self) -> String {
        self.exit.map_or("no exit status".to_owned(), ending)
    }
}

fn group(text: &str, sorts: bool) -> BTreeMap<String, Vec<Line>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (number, text) in (1..).zip(text.lines()) {
        let (shape, numbers) = numbers::split(text);
        let text = clipped(&text.split_whitespace().collect::<Vec<_>>().join(" "), MAX_QUOTED)
            .into_owned();
        groups.entry(shape).or_default().push(Line { number, text, numbers });
    }
    let order = |a: &Line, b: &Line| {
        let orders = a.numbers.iter().zip(&b.numbers).map(|(a, b)| a.value.total_cmp(&b.value));
        orders.fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then)
    };
    groups.values_mut().filter(|_| sorts).for_each(|lines| lines.sort_by(order));
    groups
}

#[derive(Clone, Copy)]
pub struct Precision {
    pub relative: f64,
    /// Whether rounding may have changed a number's last printed digit.
    pub spares_last_digit: bool,
}

impl Precision {
    fn agrees(self, a: Number, b: Number) -> bool {
        let (unit, size) = (a.unit.max(b.unit), a.value.abs().max(b.value.abs()));
        // Of two equal numbers `%g` may print one as an integer; two integers are counts.
        let relative = if unit > 0.0 { self.relative * size } else { 0.0 };
        let last_digit = if self.spares_last_digit { 1.01 * a.unit.min(b.unit) } else { 0.0 };
        a.value == b.value
            || a.value.is_nan() && b.value.is_nan()
            || size.is_finite() && (a.value - b.value).abs() <= relative + last_digit
    }
}

/// The output that is right, and that of a second run of its kind.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub output: &'a Output,
    pub again: &'a Output,
    pub precision: Precision,
}

#[derive(Clone, Debug)]
pub struct Difference {
    /// `line 3 of standard output is "total 100"`, and then `"total 400"`.
    pub found: String,
    pub expected: String,
    /// The number that was right, where one differs.
    pub number: Option<Number>,
    /// Whether it is in the exit status or in a number that is no count, rather than in words.
    pub is_result: bool,
    /// Whether it is in a binary file, where rounding cannot be told from the rest.
    pub is_binary: bool,
}

#[derive(Default)]
pub struct Verdict {
    /// In the order of each stream's lines, and the exit status last.
    pub differences: Vec<Difference>,
    /// How many numbers and blocks of binary files were compared, and how many differ from run to run.
    pub compared: u64,
    pub unstable: u64,
    /// The files whose names or sizes differ from run to run.
    pub left_out: Vec<String>,
}

impl<'a> Reference<'a> {
    /// One of which nothing is known to vary.
    pub fn alone(output: &'a Output, precision: Precision) -> Self {
        Self { output, again: output, precision }
    }

    pub fn agrees(&self, found: &Output) -> bool {
        self.judge(found).differences.is_empty()
    }

    pub fn judge(&self, found: &Output) -> Verdict {
        let (Self { output, again, .. }, mut verdict) = (*self, Verdict::default());
        let in_words = |found: String, expected: &str| Difference {
            found,
            expected: expected.to_owned(),
            number: None,
            is_result: false,
            is_binary: false,
        };
        // A file with a new name in each run accounts for one that has no partner.
        let mut spare = 0;
        for (name, expected) in &output.streams {
            let (Some(again), found) = (again.streams.get(name), found.streams.get(name)) else {
                spare += 1;
                verdict.left_out.push(name.clone());
                continue;
            };
            let Some(found) = found else {
                verdict.differences.push(in_words(format!("{name} is not written"), "written"));
                continue;
            };
            if let [Some(expected), Some(again), Some(found)] =
                [expected, again, found].map(|it| &it.lines)
            {
                self.judge_text(name, [expected, again, found], &mut verdict);
            } else if expected.blocks.len() != again.blocks.len() {
                verdict.left_out.push(name.clone());
            } else {
                let blocks = expected.blocks.iter().zip(&again.blocks).enumerate();
                let stable: Vec<_> = blocks.filter(|(_, (a, b))| a == b).map(|it| it.0).collect();
                verdict.compared += stable.len() as u64;
                verdict.unstable += (expected.blocks.len() - stable.len()) as u64;
                let longer = (found.blocks.len() > expected.blocks.len())
                    .then_some(expected.blocks.len() - 1);
                let first =
                    stable.into_iter().find(|&at| found.blocks.get(at) != expected.blocks.get(at));
                verdict.differences.extend(first.or(longer).map(|at| {
                    let bytes =
                        format!("bytes {} to {} of {name}", at * BLOCK, (at + 1) * BLOCK - 1);
                    Difference {
                        is_binary: true,
                        ..in_words(format!("{bytes} hold one thing"), "another")
                    }
                }));
            }
        }
        let extra = found.streams.keys().filter(|name| !output.streams.contains_key(*name));
        verdict
            .differences
            .extend(extra.skip(spare).map(|name| in_words(format!("{name} is written"), "not")));
        if found.exit != output.exit {
            let found = format!("the program's end is: {}", found.ending());
            verdict
                .differences
                .push(Difference { is_result: true, ..in_words(found, &output.ending()) });
        }
        verdict
    }

    fn judge_text(
        &self,
        name: &str,
        [expected, again, found]: [&BTreeMap<String, Vec<Line>>; 3],
        verdict: &mut Verdict,
    ) {
        let (mut differences, mut missing, mut extra, mut spare) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for (shape, expected) in expected {
            let [again, found] =
                [again, found].map(|it| it.get(shape).map_or(&[][..], Vec::as_slice));
            if again.len() != expected.len() {
                verdict.unstable +=
                    expected.iter().map(|line| line.numbers.len() as u64).sum::<u64>();
                spare += expected.len();
                continue;
            }
            missing.extend(expected.get(found.len()));
            extra.extend(found.get(expected.len()));
            let mut first = None;
            for ((right, again), line) in expected.iter().zip(again).zip(found) {
                for ((&number, &again), &own) in
                    right.numbers.iter().zip(&again.numbers).zip(&line.numbers)
                {
                    let is_stable = self.precision.agrees(number, again);
                    *(if is_stable { &mut verdict.compared } else { &mut verdict.unstable }) += 1;
                    if is_stable && first.is_none() && !self.precision.agrees(number, own) {
                        let is_result = number.unit.max(own.unit) > 0.0 || !own.value.is_finite();
                        first = Some((
                            line.number,
                            Difference {
                                number: Some(number),
                                is_result,
                                ..quote(name, Some(line), Some(right))
                            },
                        ));
                    }
                }
            }
            differences.extend(first);
        }
        let unknown = found
            .iter()
            .filter(|(shape, _)| !expected.contains_key(*shape) && !again.contains_key(*shape));
        extra.extend(unknown.flat_map(|(_, lines)| lines).skip(spare));
        let [missing, extra] =
            [missing, extra].map(|lines| lines.into_iter().min_by_key(|line| line.number));
        differences
            .extend(extra.or(missing).map(|line| (line.number, quote(name, extra, missing))));
        differences.sort_by_key(|(line, difference)| (*line, difference.number.is_none()));
        verdict.differences.extend(differences.into_iter().map(|(_, difference)| difference));
    }
}

fn quote(name: &str, found: Option<&Line>, expected: Option<&Line>) -> Difference {
    Difference {
        found: found.map_or(format!("{name} lacks a line"), |it| {
            format!("line {} of {name} is \"{}\"", it.number, it.text)
        }),
        expected: expected.map_or("no such line".to_owned(), |line| format!("\"{}\"", line.text)),
        number: None,
        is_result: false,
        is_binary: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    fn judge([right, again, found]: [&str; 3], is_shared: bool) -> Vec<String> {
        let [right, again, found] = [right, again, found].map(|text| {
            let mut content = Content::default();
            content.write_all(text.as_bytes()).unwrap();
            Output::new(None, &[(STDOUT.to_owned(), content)], is_shared)
        });
        let precision = Precision { relative: 1e-9, spares_last_digit: false };
        let verdict = Reference { output: &right, again: &again, precision }.judge(&found);
        verdict
            .differences
            .into_iter()
            .map(|it| format!("{} | {}", it.found, it.expected))
            .collect()
    }

    #[test]
    fn what_differs_from_run_to_run_is_left_out_but_not_its_neighbours() {
        let runs = |sum| ["sum 1.5 in 0.1 s\nMon", "sum 1.5 in 9.7 s\nTue", sum];
        assert!(judge(runs("sum 1.50000000001 in 0.3 s\nWed"), false).is_empty());
        assert_eq!(
            judge(runs("sum NaN in 0.1 s\nWed"), false),
            [r#"line 1 of standard output is "sum NaN in 0.1 s" | "sum 1.5 in 0.1 s""#]
        );
    }

    #[test]
    fn words_and_missing_lines_count() {
        assert_eq!(
            judge(["PASS", "PASS", "FAIL"], false),
            [r#"line 1 of standard output is "FAIL" | "PASS""#]
        );
        assert_eq!(
            judge(["a 1\na 2", "a 1\na 2", "a 1"], false),
            [r#"standard output lacks a line | "a 2""#]
        );
    }

    #[test]
    fn a_time_in_a_binary_file_hides_only_its_block() {
        let file = |time: &str, data: &str| format!("{time}{}{data}", "\0".repeat(BLOCK));
        let judge = |data| judge([&file("1", "a"), &file("2", "a"), &file("3", data)], false);
        assert!(judge("a").is_empty());
        assert_eq!(judge("b"), ["bytes 512 to 1023 of standard output hold one thing | another"]);
    }

    #[test]
    fn only_ranks_may_print_in_any_order() {
        let runs = ["0 1.5\n1 2.5", "0 1.5\n1 2.5", "1 2.5\n0 1.5"];
        assert_eq!((judge(runs, true).len(), judge(runs, false).len()), (0, 1));
    }
}
