//! The virtual device's `--memory managed`.

use crate::support::*;
use serde_json::Value;

const MANAGED: &[&str] = &["--memory", "managed"];
const PAGE: u64 = 4096;

fn demo(path: &str) -> Source {
    let text = std::fs::read_to_string(in_repository("demos").join(path)).unwrap();
    Source::text(path.rsplit('/').next().unwrap(), &text)
}

#[test]
fn a_time_loop_that_touches_both_sides_thrashes() {
    // The demo has two arrays of 100,000 doubles and 30 steps, and the host reads half of one.
    let (whole, half, steps) = (800_000u64.div_ceil(PAGE), 400_000u64.div_ceil(PAGE), 30);
    for level in ["-O0", "-O2"] {
        let bug = demo("thrash/bug.f90").flags(&[level]).build();
        let run = bug.run_with(MANAGED, &[]);
        let [thrash] = run.report.findings() else { panic!("{}", run.stderr) };
        assert_eq!(
            (&thrash["kind"], &thrash["severity"]),
            (&"page-thrash".into(), &"warning".into())
        );
        assert_eq!(
            (&thrash["variable"], &thrash["line"]),
            (&"heat".into(), &bug.line("maxval").into())
        );
        assert_eq!(thrash["related"][0]["line"], bug.line("!$acc parallel loop"));
        assert_eq!(
            run.report.count("page_migrations"),
            2 * whole + half * steps + half * (steps - 1)
        );
        assert_eq!((run.report.count("uploads"), run.report.count("downloads")), (0, 0));
        assert_eq!(run.stdout, bug.untraced(&[]).stdout);
    }
    let fixed = demo("thrash/ok.f90").build().run_with(MANAGED, &[]);
    assert_eq!((fixed.status, fixed.report.findings()), (0, &[] as &[Value]), "{}", fixed.stderr);
    assert_eq!(fixed.report.count("page_migrations"), 2 * whole);
}

#[test]
fn a_local_declare_create_is_a_mirror_and_loses_its_result() {
    let bug = demo("mirror/bug.f90").build();
    let run = bug.run_with(MANAGED, &[]);
    let [mirror] = run.report.alarms()[..] else { panic!("{}", run.stderr) };
    assert_eq!(
        (&mirror["kind"], &mirror["variable"]),
        (&"mirror-in-managed".into(), &"work".into())
    );
    assert_eq!(mirror["line"], bug.line("!$acc declare"));
    assert_eq!(run.stdout, "total: .0\n");

    let mut screen = Pty::start(&mut bug.accscope(&["replay", TRACE]), 100, 40);
    screen.expect("mirror-in-managed");
    screen.press(">").click("Memory").expect("Enter goes to");
    let memory = screen.press(key::ENTER).expect("addresses");
    let table = screen.click("Table").expect("Present table");
    for (name, kind) in [("weights", "■ mapped"), ("work", "◆ mirror"), ("field", "≈ managed")]
    {
        for view in [&memory, &table] {
            assert!(view.lines().any(|row| row.contains(name) && row.contains(kind)), "{view}");
        }
    }

    let fixed = demo("mirror/ok.f90").build().run_with(MANAGED, &[]);
    fixed.assert_clean();
    assert_eq!(fixed.stdout, "total: 8192.0\n");
}

#[test]
fn a_log_whose_mirror_has_a_managed_host_address_says_so() {
    let scratch = Scratch::new();
    for (host, findings) in [("0x2003e0010", 1), ("0x7ffd4c00a010", 0)] {
        let call = format!(
            "pgi_uacc_mirror_alloc(size=64,elemsize=8,hosthandle={host},lineno=7,name=flux)"
        );
        let result =
            "pgi_uacc_mirror_alloc(size=64,elemsize=8,lineno=7,name=flux) returns 0x200500000";
        scratch.write("job.log", format!("{call}\n{result}\n"));
        let report = scratch.report(&["job.log"]);
        let mirrors =
            report.findings().iter().filter(|finding| finding["kind"] == "mirror-in-managed");
        assert_eq!(
            (mirrors.count(), report.alarms().len()),
            (findings, 0),
            "{:#}",
            report["findings"]
        );
    }
}

#[test]
fn every_shape_of_fortran_data_is_shared() {
    let program = Source::file("managed/shapes.f90").build();
    for options in [MANAGED, &[MANAGED, &["--no-check"]].concat()] {
        let run = program.run_with(options, &[]);
        run.assert_clean();
        assert_eq!(run.stdout, "47999 14000 T\n".repeat(2));
        assert!(
            run.report.findings().iter().all(|finding| finding["kind"] != "runtime-error"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn pages_on_the_device_survive_system_calls_forks_and_reallocation() {
    for toolchain in [Toolchain::OpenAcc, Toolchain::OpenMp] {
        let program = Source::file("managed/uses.c").with(toolchain).build();
        let run = program.run_with(MANAGED, &[]);
        run.assert_clean();
        assert_eq!(run.stdout, "ok\n");
        let log = program.accscope(&["export", "--format", "log", TRACE]).finish().stdout;
        for marker in ["the system call", "the library call"] {
            assert!(
                log.contains(&format!("uses.c:{} driver migrate", program.line(marker))),
                "{log}"
            );
        }
    }
}

#[test]
fn freeing_a_small_block_leaves_its_neighbour_followed() {
    let run = Source::file("managed/neighbour.c").build().run_with(MANAGED, &[]);
    run.assert_clean();
    assert_eq!(run.report.count("page_migrations"), 2 * 4);
}

#[test]
fn mpi_can_use_managed_arrays() {
    let program = Source::file("managed/halo.f90").with(Toolchain::Mpi).build();
    let run = program.record(MANAGED, &["mpirun", "--oversubscribe", "-n", "2", PROGRAM]);
    run.assert_clean();
    assert!(run.report.count("page_migrations") > 0, "{}", run.stderr);
}
