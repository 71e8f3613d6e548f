//! clang and flang programs, on the real libomptarget and its host device.

use crate::support::*;
use accscope::event::{Construct, EventKind};
use accscope::model::{Outcome, Process};
use accscope::timeline::Cursor;
use accscope::trace::Reader;
use std::collections::BTreeSet;

/// The size of the variable whose update ends each of random.c's steps.
const MARKER_BYTES: u64 = 99;

fn clang(source: Source) -> Program {
    source.with(Toolchain::Llvm).flags(&["-fopenmp-version=52", "-fopenmp-extensions"]).build()
}

/// A device, a host address, a device address, a size, and the two counts unless it is permanent.
type Row = (u16, u64, Option<u64>, u64, Option<(u32, u32)>);

/// The rows of the tables that the runtime logs after a directive.
fn dumped(log: &str) -> BTreeSet<Row> {
    let rows = log.lines().filter_map(|line| {
        let (device, rest) = line.strip_prefix("omptarget device ")?.split_once(" info: 0x")?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
        let counts = fields[3].parse().ok().zip(fields[4].parse().ok());
        Some((
            device.parse().ok()?,
            hex(fields[0]),
            Some(hex(fields[1])),
            fields[2].parse().ok()?,
            counts,
        ))
    });
    rows.collect()
}

fn modelled(process: &Process) -> BTreeSet<Row> {
    let rows = process
        .devices
        .iter()
        .flat_map(|(&id, device)| device.table.rows().map(move |row| (id, row)));
    let rows = rows.map(|(id, row)| {
        let counts = (!row.permanent).then_some((row.dynamic, row.structured));
        (id, row.host, row.device_address, row.bytes, counts)
    });
    rows.collect()
}

fn logged_run(program: &Program, arguments: &[&str]) -> Done {
    let mut recorder = program.recorder(&["--no-check"], &[&[PROGRAM], arguments].concat());
    recorder.env("LIBOMPTARGET_INFO", "-1").finish()
}

#[test]
fn the_table_agrees_with_the_runtimes_after_every_random_step() {
    let program = clang(Source::file("llvm/random.c"));
    for seed in 0..seeds() {
        let done = logged_run(&program, &[&seed.to_string(), "400"]);
        // A step's log ends with that of the marker's update, and its name follows.
        let logs: Vec<_> = done.stderr.split("\nstep ").collect();
        let steps = &logs[1..];
        let history = |count: usize| {
            let names =
                steps[count.saturating_sub(8)..count].iter().map(|s| s.lines().next().unwrap());
            format!("seed {seed}, after step {count}:\n{}", names.collect::<Vec<_>>().join("\n"))
        };
        let reader = Reader::open(&program.path(TRACE)).unwrap();
        let mut checked = 0;
        Cursor::start(&reader).replay(&reader, reader.last(), |event, state| {
            let refused = |outcome| matches!(outcome, Outcome::Absent | Outcome::Overlaps);
            let refusal = state.analysis.effects().iter().find(|effect| refused(effect.outcome));
            assert!(refusal.is_none(), "{}\n{refusal:?}", history(steps.len().min(checked + 1)));
            if let EventKind::Directive(directive) = &event.kind
                && directive.items.iter().any(|item| item.bytes == MARKER_BYTES)
            {
                let real = dumped(logs[checked].rsplit("info: Updating").next().unwrap());
                let ours = modelled(&state.analysis.model.processes[&event.process]);
                checked += 1;
                let (missing, surplus) = (&real - &ours, &ours - &real);
                assert!(real == ours, "{}\nreal {missing:x?}\nours {surplus:x?}", history(checked));
            }
        });
        assert_eq!(done.status, 0, "{}", history(steps.len()));
        assert!(checked == steps.len() && checked > 300, "{checked} of {} steps", steps.len());
    }
}

#[test]
fn importing_the_runtimes_log_gives_the_table_of_the_live_trace() {
    let program = clang(Source::file("llvm/random.c"));
    for seed in 0..seeds() {
        let done = logged_run(&program, &[&seed.to_string(), "150"]);
        let log = done.stderr.lines().filter(|line| line.starts_with("omptarget "));
        program.write("info.log", log.map(|line| format!("{line}\n")).collect::<String>());
        let [live, imported] = [TRACE, "info.log"].map(|input| {
            let report = program.report(&[input]);
            let fields = ["device", "host", "device_address", "bytes", "structured", "dynamic"];
            // The log has no line for a `declare target` global that no directive touches.
            let rows = report.table().iter().filter(|row| row["name"] != "resident");
            rows.map(|row| fields.map(|field| row[field].to_string())).collect::<BTreeSet<_>>()
        });
        assert!(!live.is_empty());
        assert_eq!(live, imported, "seed {seed}");
    }
}

#[test]
fn tracing_adds_nothing_to_the_runtimes_log() {
    let program = clang(Source::file("llvm/random.c"));
    let lines =
        |done: Done| done.stderr.lines().filter(|line| line.starts_with("omptarget ")).count();
    let untraced =
        program.command(PROGRAM).args(["1", "20"]).env("LIBOMPTARGET_INFO", "-1").finish();
    assert_eq!(lines(logged_run(&program, &["1", "20"])), lines(untraced));
}

#[test]
fn members_globals_tasks_and_routines_are_traced() {
    for level in ["-O0", "-O2"] {
        let program = clang(Source::file("llvm/features.c").flags(&[level]));
        let run = program.run();
        run.assert_clean();
        assert_eq!(run.stdout, "16 1\n");
        assert!(run.stderr.contains("virtual device (libomptarget "), "{}", run.stderr);
        let row =
            |name: &str| run.report.table().iter().find(|row| row["name"] == name).expect(name);
        assert_eq!((&row("g.x")["bytes"], &row("g")["dynamic"]), (&64.into(), &1.into()));
        assert_eq!((&row("gain")["kind"], run.report.count("kernels")), (&"mirror".into(), 2));

        let recorded = program.recorded();
        let firsts = recorded.directives().filter_map(|(site, directive)| {
            let name = recorded.catalog.name(directive.items.first()?.var)?;
            Some((directive.construct, name, recorded.catalog.site(site).line?.into()))
        });
        let firsts: Vec<(_, _, u64)> = firsts.collect();
        for (construct, name, marker) in [
            (Construct::Data, "sum", "target data"),
            (Construct::Kernel, "late", "nowait"),
            (Construct::Malloc, "block", "omp_target_alloc"),
            (Construct::Memcpy, "raw", "omp_target_memcpy"),
        ] {
            assert!(
                firsts.contains(&(construct, name, program.line(marker))),
                "{name}: {firsts:?}"
            );
        }
        let placed =
            recorded.events.iter().filter(|event| matches!(event.kind, EventKind::Placed(_)));
        assert_eq!(placed.count(), 3, "the enter data, the region and the second kernel");
    }
}

#[test]
fn flangs_data_directives_are_traced() {
    let run = Source::file("llvm/data.f90").with(Toolchain::Llvm).build().run();
    run.assert_clean();
    assert_eq!((run.report.names(), &run.report.table()[0]["line"]), (vec!["x"], &13.into()));
    assert_eq!(run.report.count("download_bytes"), 1600);
}

#[test]
fn each_fatal_error_is_explained_by_name() {
    for (statement, kind, name) in [
        ("target map(present, to: other)", "not-present", "other"),
        ("target map(to: cells[4:8])", "partially-present", "cells"),
        ("target map(alloc: huge[0:1L << 58])", "out-of-memory", "huge"),
    ] {
        let text = format!(
            "int main(void) {{\n double cells[16], other[2], *huge = (double *)(1L << 62);\n\
             #pragma omp target enter data map(to: cells[0:8])\n#pragma omp {statement}\n {{}}\n}}"
        );
        let run = clang(Source::text("fatal.c", &text)).run();
        assert_eq!(run.status, 128 + libc::SIGABRT);
        let finding = run.report.finding(kind);
        assert_eq!((&finding["line"], &finding["variable"]), (&4.into(), &name.into()));
    }
}

#[test]
fn a_fallback_to_the_host_is_reported() {
    let program = clang(Source::text("host.c", "int main(void) {\n#pragma omp target\n{}\n}"));
    let done = program.recorder(&[], &[PROGRAM]).env("OMP_TARGET_OFFLOAD", "disabled").finish();
    assert!(done.status == 0 && done.stderr.contains("fell back"), "{}", done.stderr);
}
