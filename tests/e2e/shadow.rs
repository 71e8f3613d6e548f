//! The model's table is a shadow of libgomp's. Random steps drive the real runtime, and the two must
//! agree after each.

use crate::support::*;
use accscope::event::{EventKind, Queue};
use accscope::model::{Outcome, Process};
use accscope::timeline::Cursor;
use accscope::trace::Reader;

/// The programs wait for this queue at the end of each step.
const MARKER: Queue = Queue(99);
const STEPS: &str = "600";

fn with_driver(operations: &str, others: &[&str]) -> Source {
    let folder = in_repository("tests/programs/shadow");
    let files = ["driver.c"].iter().chain(others).map(|file| folder.join(file));
    let source = Source::file(format!("shadow/{operations}"));
    files
        .fold(source, |source, file| source.flags(&[file.to_str().unwrap()]))
        .flags(&[&format!("-I{}", folder.display())])
}

/// How the model contradicts one of the runtime's answers, if it does.
fn contradiction(process: &Process, answer: &str) -> Option<String> {
    let (question, numbers) = answer.split_once(' ').unwrap();
    let numbers: Vec<u64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
    let table = process.devices.get(&(numbers[0] as u16)).map(|device| &device.table);
    let host = numbers[1];
    let row = table.and_then(|table| table.find(host, 1));
    let agrees = match (question, &numbers[2..]) {
        ("range", &[bytes, present, address]) => {
            let modelled = row.map_or(Some(0), |row| Some(row.device_address? + host - row.host));
            row.is_some_and(|row| row.covers(host, bytes)) == (present != 0)
                && modelled == Some(address)
        }
        ("slot", &[attached]) => {
            row.is_some_and(|row| row.attachments.iter().any(|a| a.slot == host)) == (attached != 0)
        }
        _ => panic!("no such answer: {answer}"),
    };
    (!agrees).then(|| format!("libgomp answers `{answer}`, and the model has {row:?}"))
}

fn check_sequence(program: &Program, seed: u32) {
    // The checks rewrite what libgomp is given, so half of the sequences go without them.
    let checks = if seed.is_multiple_of(2) { "--check" } else { "--no-check" };
    let command = [PROGRAM, &seed.to_string(), STEPS];
    let done = program.recorder(&[checks], &command).finish();
    let steps: Vec<&str> = done.stdout.lines().collect();
    let history = |count: usize| {
        let names = steps[..count].iter().map(|step| step.split('|').next().unwrap());
        let latest: Vec<_> = names.skip(count.saturating_sub(12)).collect();
        format!("seed {seed}, after step {count}:\n{}", latest.join("\n"))
    };

    let reader = Reader::open(&program.path(TRACE)).unwrap();
    let mut checked = 0;
    Cursor::start(&reader).replay(&reader, reader.last(), |event, state| {
        for effect in state.analysis.effects() {
            let refused = matches!(effect.outcome, Outcome::Absent | Outcome::Overlaps);
            assert!(
                !refused,
                "{}\nlibgomp allows {effect:?}",
                history(steps.len().min(checked + 1))
            );
        }
        if matches!(&event.kind, EventKind::Directive(wait) if wait.waits.contains(&MARKER)) {
            let process = &state.analysis.model.processes[&event.process];
            let mut answers = steps[checked].split('|').skip(1);
            checked += 1;
            if let Some(what) = answers.find_map(|answer| contradiction(process, answer)) {
                panic!("{}\n{what}", history(checked));
            }
        }
    });
    assert_eq!(done.status, 0, "{}\n{}", history(steps.len()), done.stderr);
    assert!(checked == steps.len() && checked > 100, "{checked} of {} steps", steps.len());
}

fn check(source: Source) {
    let program = source.build();
    (0..seeds()).for_each(|seed| check_sequence(&program, seed));
}

fn openacc() -> Source {
    with_driver("openacc.c", &[])
}

fn descriptors() -> Source {
    with_driver("descriptors.f90", &["descriptors.c"])
}

fn openmp() -> Source {
    with_driver("openmp.c", &[]).with(Toolchain::OpenMp)
}

#[test]
fn openacc_from_c() {
    check(openacc());
}

#[test]
fn openacc_from_c_on_gcc_14() {
    check(openacc().by(Compiler::Gcc14));
}

#[test]
fn openacc_from_c_on_gcc_16() {
    check(openacc().by(Compiler::Gcc16));
}

#[test]
fn openacc_from_fortran() {
    check(descriptors());
}

#[test]
fn openacc_from_fortran_on_gcc_14() {
    check(descriptors().by(Compiler::Gcc14));
}

#[test]
fn openacc_from_fortran_on_gcc_16() {
    check(descriptors().by(Compiler::Gcc16));
}

#[test]
fn openmp_from_c() {
    check(openmp());
}

#[test]
fn openmp_from_c_on_gcc_14() {
    check(openmp().by(Compiler::Gcc14));
}

#[test]
fn openmp_from_c_on_gcc_16() {
    check(openmp().by(Compiler::Gcc16));
}
