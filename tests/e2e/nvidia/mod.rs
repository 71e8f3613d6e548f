//! NVIDIA's real runtime, on a driver that needs no GPU. `tests/fetch-nvhpc` provides both.

mod application;
mod checks;
mod failures;
mod holds;
mod profiling;
mod table;
mod versions;

use crate::support::*;
use accscope::event::{Construct, Directive, EventKind};
use accscope::model::Model;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

fn sdk(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nvhpc").join(name);
    assert!(path.exists(), "{path:?} is missing; tests/run installs what the tests need");
    path
}

/// Links a source with the runtime.
fn link(source: Source) -> Program {
    let mut libraries: Vec<_> =
        sdk("lib").read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    libraries.retain(|path| !path.ends_with("support.so"));
    // libnvc has empty stand-ins for libnvomp's locks, so NVIDIA's compilers link it after that.
    libraries.sort_by_key(|path| (path.to_string_lossy().contains("/libnvc-"), path.clone()));
    let include = format!("-I{}", in_repository("tests/programs/nvidia").display());
    let mut flags = vec![&*include, "-pthread", "-Wl,--no-as-needed,--allow-shlib-undefined"];
    flags.extend(libraries.iter().map(|path| path.to_str().unwrap()));
    source.with(Toolchain::Plain).flags(&flags).build()
}

/// A program whose `main` has this body, from line 5.
fn build(body: &str) -> Program {
    let text = format!(
        "#include <stdio.h>\n#include \"compiled.h\"\ndouble u[100], v[50], w[10];\n\
         int main(void) {{ start_up();\n{body}\n}}\n"
    );
    link(Source::text("model.c", &text))
}

/// A command line that runs `command` on the runtime, with these variables.
fn on_runtime(variables: &[&str], command: &[&str]) -> Vec<String> {
    let with = sdk("with");
    let start = [with.to_str().unwrap(), "cpu", "env", "OMP_NUM_THREADS=1"];
    [&start, variables, command].concat().into_iter().map(str::to_owned).collect()
}

fn record(scratch: &Scratch, variables: &[&str], command: &[&str]) -> Run {
    let command = on_runtime(variables, command);
    scratch.record(&["--device", "gpu"], &command.iter().map(String::as_str).collect::<Vec<_>>())
}

fn run(body: &str) -> Run {
    record(&build(body), &[], &[PROGRAM])
}

/// Builds a library of tests/programs/nvidia, and returns a command that preloads it behind the shim.
fn behind_shim(scratch: &Scratch, name: &str) -> [&'static str; 4] {
    let include = format!("-I{}", in_repository("tests/programs/nvidia").display());
    let library = Source::file(format!("nvidia/{name}.c")).with(Toolchain::Plain);
    library.flags(&[&include, "-shared", "-fPIC", "-ldl", "-O1"]).build_in(scratch, "behind.so");
    ["sh", "-c", r#"LD_PRELOAD=$LD_PRELOAD:./behind.so exec "$@""#, "sh"]
}

/// The name, size and counts of each row, in order of name.
fn rows(run: &Run) -> Value {
    let mut table = run.report.table().to_vec();
    table.sort_by_key(|row| row["name"].to_string());
    table.iter().map(|r| json!([r["name"], r["bytes"], r["structured"], r["dynamic"]])).collect()
}

fn traffic(report: &Report) -> [u64; 5] {
    ["kernels", "uploads", "upload_bytes", "downloads", "download_bytes"].map(|f| report.count(f))
}

#[track_caller]
fn only_alarm(run: &Run) -> Value {
    let [alarm] = run.report.alarms()[..] else { panic!("{}", run.stderr) };
    json!([alarm["kind"], alarm["variable"], alarm["line"]])
}

/// The text of each directive's event, and of each end, without what came of it.
fn requests(scratch: &Scratch) -> Vec<String> {
    let log = scratch.accscope(&["export", "--format", "log", TRACE]).finish().success().stdout;
    let events = scratch.recorded().events.into_iter().zip(log.lines());
    let wanted =
        events.filter(|(it, _)| matches!(it.kind, EventKind::Directive(_) | EventKind::End));
    let request =
        |line: &str| line.splitn(5, ' ').last().unwrap().split(" -> ").next().unwrap().to_owned();
    wanted.map(|(_, line)| request(line)).collect()
}

/// Asserts that at every kernel the table is the one that the runtime printed there.
#[track_caller]
fn assert_tables_equal_dumps(scratch: &Scratch, run: &Run) {
    let mut dumps = run.stderr.split("at a kernel\n").skip(1).map(|dump| {
        let mut device = "";
        let rows = dump.lines().filter_map(|line| {
            let heading = line.strip_prefix("Present table dump for device[");
            device = heading.map_or(device, |rest| rest.split(']').next().unwrap());
            Some(format!("{device} host:{}", line.strip_prefix("host:")?.split(" line:").next()?))
        });
        rows.collect::<Vec<_>>()
    });
    let Recorded { catalog, events } = scratch.recorded();
    let (mut model, mut is_due, mut kernels) = (Model::default(), false, 0);
    for event in &events {
        if is_due && matches!(event.kind, EventKind::Directive(_) | EventKind::End) {
            let devices = &model.processes[&event.process].devices;
            let rows = devices.iter().flat_map(|(id, device)| {
                device.table.rows().map(move |row| {
                    assert!(row.unknown.is_empty(), "{row:?}");
                    let at = row.device_address.map_or("(nil)".into(), |at| format!("{at:#x}"));
                    let (host, bytes, counts) =
                        (row.host, row.bytes, (row.structured, row.dynamic));
                    format!(
                        "{} host:{host:#x} device:{at} size:{bytes} presentcount:{}+{}",
                        id + 1,
                        counts.0,
                        counts.1
                    )
                })
            });
            assert_eq!(Some(rows.collect()), dumps.next(), "before event {}", model.events + 1);
            (is_due, kernels) = (false, kernels + 1);
        }
        is_due |= matches!(
            event.kind,
            EventKind::Directive(Directive { construct: Construct::Kernel, .. })
        );
        model.apply(event, &catalog, &mut Vec::new());
    }
    assert!(kernels > 0 && dumps.next().is_none());
    let doubts = model
        .caveats
        .iter()
        .filter(|caveat| caveat.contains("runtime") || caveat.contains("cannot read"));
    assert_eq!(doubts.collect::<Vec<_>>(), [""; 0]);
}

/// Asserts that the run's `NVCOMPILER_ACC_DEBUG` log tells what its trace does.
#[track_caller]
fn assert_log_agrees(scratch: &Scratch, run: &Run) {
    scratch.write("debug.log", &run.stderr);
    assert_eq!(traffic(&scratch.report(&["debug.log"])), traffic(&run.report));
    let diff = scratch.accscope(&["diff", "debug.log", TRACE]).finish().success();
    assert!(
        diff.stdout.starts_with("the runs agree in their transfers and kernels"),
        "{}",
        diff.stdout
    );
}
