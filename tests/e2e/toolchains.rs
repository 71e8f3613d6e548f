//! What differs between compilers and their versions.

use crate::support::*;

fn source(file: &str) -> Source {
    Source::file(format!("toolchains/{file}"))
}

#[track_caller]
fn assert_prints(run: &Run, expected: &str) {
    run.assert_clean();
    assert_eq!(run.stdout.trim(), expected, "{}", run.stderr);
}

#[test]
fn a_loop_with_self_is_host_code() {
    for gcc in [Compiler::Gcc14, Compiler::Gcc16] {
        let program = source("self_clause.c").by(gcc).build();
        let run = program.run();
        let finding = run.report.finding("stale-host");
        assert_eq!((bare_name(finding), run.report.alarms().len()), ("a".into(), 1));
        assert_eq!(finding["line"], program.line("sum += a[i]"));
    }
}

#[test]
fn an_openmp_kernel_and_its_team_know_their_device() {
    let gccs = GCCS.map(|gcc| (Toolchain::OpenMp, gcc));
    let clangs = [None, Some(Compiler::Clang22)].map(|clang| (Toolchain::Llvm, clang));
    for (toolchain, compiler) in gccs.into_iter().chain(clangs) {
        let program = Source::scenes("toolchains/where.c").with(toolchain).by(compiler).build();
        assert_prints(&program.run_with(&[], &["kernels"]), "0 0 3, 0 1 3, 1");
    }
}

#[test]
fn a_host_thread_stays_on_the_host_while_a_kernel_runs() {
    let source = Source::scenes("toolchains/where.c").with(Toolchain::OpenMp);
    let program = source.flags(&["-DBYSTANDER", "-pthread"]).build();
    assert_prints(&program.run_with(&["--no-check"], &["meanwhile"]), "1");
}

#[test]
fn an_openacc_kernel_knows_its_device() {
    for gcc in GCCS {
        assert_prints(&source("where_openacc.c").by(gcc).build().run(), "0 1 1 0, 1");
    }
    // Later versions of gfortran answer `acc_on_device` themselves.
    assert_prints(&source("where.f90").flags(&["-fopenmp"]).build().run(), "FTTT 1");
}

#[test]
fn libgomp_16_can_fill_device_memory() {
    let program = source("memset.c").with(Toolchain::OpenMp).by(Compiler::Gcc16).build();
    assert_prints(&program.run_with(&["--no-check"], &[]), "192");
}
