//! Runtimes' routines and MPI may use device memory, whether or not accscope has heard of the call.

use crate::support::*;
use std::collections::BTreeSet;

/// Each OpenMP compiler, with its runtime's name and how many of [`ROUTINES`] it has.
const OPENMP: [(Toolchain, Option<Compiler>, &str, usize); 5] = [
    (Toolchain::OpenMp, None, "libgomp.so.1", 3),
    (Toolchain::OpenMp, Some(Compiler::Gcc14), "libgomp.so.1", 5),
    (Toolchain::OpenMp, Some(Compiler::Gcc16), "libgomp.so.1", 8),
    (Toolchain::Llvm, None, "libomptarget.so", 9),
    (Toolchain::Llvm, Some(Compiler::Clang22), "libomptarget.so", 9),
];

/// The scenes of routines.c, and how many uploads of the whole array each makes.
const ROUTINES: [(&str, u64); 9] = [
    ("copy", 2),
    ("copy_rectangle", 2),
    ("copy_within", 2),
    ("copy_later", 2),
    ("copy_rectangle_later", 2),
    ("fill", 0),
    ("fill_later", 0),
    ("fill_mapped", 0),
    ("both_sides", 0),
];

#[track_caller]
fn assert_prints(run: &Run, expected: &str, what: &str) {
    let outcome = (run.status, run.stdout.as_str(), run.report.alarms().len());
    assert_eq!(outcome, (0, expected, 0), "{what}\n{}", run.stderr);
    assert!(run.report.count("kernels") > 0, "{what}\n{}", run.stderr);
}

fn routines(toolchain: Toolchain, compiler: Option<Compiler>, flags: &[&str]) -> Program {
    Source::scenes("device_memory/routines.c").with(toolchain).by(compiler).flags(flags).build()
}

#[test]
fn openmp_routines_work_and_their_transfers_are_recorded() {
    for (toolchain, compiler, _, count) in OPENMP {
        let program = routines(toolchain, compiler, &[]);
        for (scene, uploads) in &ROUTINES[..count] {
            let (run, what) =
                (program.run_with(&[], &[scene]), format!("{scene} {toolchain:?} {compiler:?}"));
            assert_prints(&run, &program.untraced(&[scene]).success().stdout, &what);
            assert_eq!(run.report.count("upload_bytes") / 8000, *uploads, "{what}");
        }
    }
}

#[test]
fn openmp_routines_work_without_their_hooks() {
    for (toolchain, compiler, runtime, count) in OPENMP {
        let program = routines(toolchain, compiler, &[&format!("-DUNHOOKED=\"{runtime}\"")]);
        for (scene, _) in &ROUTINES[..count] {
            let expected = program.untraced(&[scene]).success().stdout;
            assert_prints(
                &program.run_with(&[], &[scene]),
                &expected,
                &format!("{scene} {toolchain:?} {compiler:?}"),
            );
        }
    }
}

#[test]
fn the_openacc_routines_of_later_gccs() {
    let program = Source::file("device_memory/routines.f90").by(Compiler::Gcc16).build();
    for scene in ["finalize", "memcpy_device"] {
        let run = program.run_with(&[], &[scene]);
        run.assert_clean();
        assert_eq!((run.stdout.trim(), run.report.names()), ("ok", vec![]), "{scene}");
    }
}

/// The functions that a shell command's `nm` lists.
fn exports(listing: Done) -> BTreeSet<String> {
    let listing = listing.success().stdout;
    let names = listing.lines().filter_map(|line| line.split_once(" T ")?.1.split('@').next());
    names.map(str::to_owned).collect()
}

#[test]
fn every_exported_routine_has_a_hook_or_changes_nothing() {
    const FAMILIES: [&str; 4] = ["acc_", "omp_target_", "llvm_omp_target_", "omp_get_mapped"];
    const CHANGE_NOTHING: [&str; 14] = [
        "acc_get_",
        "acc_hostptr",
        "acc_is_present",
        "acc_on_device",
        "acc_prof_",
        "acc_register_library",
        "acc_set_cuda_stream",
        "omp_target_is_accessible",
        "omp_target_is_present",
        "llvm_omp_target_dynamic_shared_alloc",
        "llvm_omp_target_free_host",
        "llvm_omp_target_free_shared",
        "llvm_omp_target_lock_mem",
        "llvm_omp_target_unlock_mem",
    ];
    let list_shim = "nm -D $(echo $LD_PRELOAD | tr : ' ')";
    let hooked = exports(Scratch::new().recorder(&[], &["sh", "-c", list_shim]).finish());
    for (toolchain, compiler, runtime, _) in OPENMP {
        let program = routines(toolchain, compiler, &[]);
        let list = format!(
            "nm -D $(LD_TRACE_LOADED_OBJECTS=1 {PROGRAM} | awk '/{runtime}/ {{print $3}}')"
        );
        let exported = exports(program.command("sh").args(["-c", &list]).finish());
        assert!(exported.contains("omp_target_memcpy_rect"));
        let begins = |name: &str, prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        let mut missed: Vec<_> = exported.difference(&hooked).collect();
        missed.retain(|name| begins(name, &FAMILIES) && !begins(name, &CHANGE_NOTHING));
        assert!(missed.is_empty(), "{toolchain:?} {compiler:?}: {missed:?}");
    }
}

#[test]
fn mpi_calls_of_every_family() {
    let both =
        ["sendrecv", "persistent", "neighbor_allgatherv", "rget", "get_accumulate", "in_flight"];
    for (compiler, more) in
        [(None, &[][..]), (Some(Compiler::Mpich), &["isendrecv", "large_count"])]
    {
        let source = Source::file("device_memory/mpi_calls.c").with(Toolchain::Mpi);
        let program = source.by(compiler).build();
        for call in both.iter().chain(more) {
            assert_prints(&program.run_ranks(2, &[call]), "ok\n", &format!("{call} {compiler:?}"));
        }
    }
}

#[test]
fn what_mpi_writes_is_no_kernels_race() {
    let program = Source::file("device_memory/mpi_then_readers.f90").with(Toolchain::Mpi);
    program.flags(&["-O1"]).build().run().assert_clean();
}

#[test]
fn under_mpi_the_hosts_own_use_of_a_device_address_still_faults() {
    let program = Source::file("device_memory/mpi_calls.c").with(Toolchain::Mpi).build();
    let run = program.run_ranks(2, &["misuse"]);
    assert_ne!(run.status, 0);
    assert_eq!(run.report.finding("wrong-address-space")["line"], program.line("the bug"));
}

/// Every function that an mpi.h declares with an untyped pointer.
fn functions_with_buffers(compiler: &str) -> BTreeSet<String> {
    let scratch = Scratch::new();
    scratch.write("header.c", "#include <mpi.h>\n");
    let header = scratch.command(compiler).args(["-E", "-P", "header.c"]).finish().success().stdout;
    let name = |declaration: &str| {
        let (name, parameters) = declaration.split_once("int MPI")?.1.split_once('(')?;
        let is_name = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_name && parameters.contains("void *")).then(|| format!("MPI{name}"))
    };
    header.split(';').filter_map(name).collect()
}

/// The library is a stand-in, since most of the real calls need their own set-up.
#[test]
fn every_function_of_mpi_h_and_one_that_is_in_none() {
    let mut names: BTreeSet<_> =
        ["mpicc", "mpicc.mpich"].into_iter().flat_map(functions_with_buffers).collect();
    assert!(["MPI_Send", "MPI_Rget", "MPI_Isendrecv_c"].iter().all(|name| names.contains(*name)));
    names.insert("MPI_Unheard_of".into());
    let scratch = Scratch::new();
    scratch
        .write("calls.h", names.iter().map(|name| format!("CALL({name})\n")).collect::<String>());
    let source = || Source::file("device_memory/any_call.c");
    let library = source().with(Toolchain::Plain).flags(&["-DLIBRARY", "-shared", "-fPIC"]);
    library.build_in(&scratch, "libmpi.so");
    let program = source().flags(&["./libmpi.so"]).build_within(scratch);
    let expected = format!("{} {1} {1}\n", names.len(), 2 * names.len());
    for options in [&[][..], &["--memory", "managed"]] {
        assert_prints(&program.run_with(options, &[]), &expected, &format!("{options:?}"));
    }
}

const REQUIREMENT: &str = "#pragma omp requires unified_shared_memory\n";

fn with_requirement(header: &str, compiler: Compiler, flags: &[&str]) -> Run {
    let scratch = Scratch::new();
    scratch.write("requirement.h", header);
    let source = Source::file("device_memory/shared.c").with(Toolchain::OpenMp).by(compiler);
    source.flags(flags).build_within(scratch).run()
}

#[test]
fn a_program_that_requires_shared_memory_gets_it() {
    for compiler in [Compiler::Gcc14, Compiler::Gcc16] {
        for flags in [&["-foffload=disable"][..], &["-foffload=nvptx-none", "-g0"]] {
            let run = with_requirement(REQUIREMENT, compiler, flags);
            assert_prints(&run, "9901 0\n", &format!("{compiler:?} {flags:?}"));
            assert_eq!((run.report.count("uploads"), run.report.count("downloads")), (0, 0));
        }
    }
}

#[test]
fn memory_is_shared_on_an_older_libgomp_that_stands_in_for_the_programs_own() {
    let run = with_requirement(REQUIREMENT, Compiler::Conda, &[]);
    // A compiler without offloading takes `omp_is_initial_device` for a constant.
    assert_prints(&run, "9901 1\n", "conda");
}

#[test]
fn a_requirement_that_may_not_have_been_compiled_only_allows_host_pointers() {
    let run = with_requirement(&format!("#ifdef USM\n{REQUIREMENT}#endif\n"), Compiler::Gcc14, &[]);
    assert!(run.status == 0 && run.stderr.contains("under an `#if`"), "{}", run.stderr);
    assert!(run.report.count("uploads") > 0);
    with_requirement("", Compiler::Gcc14, &[]).report.finding("wrong-address-space");
}
