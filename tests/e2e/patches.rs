//! `report --format patch`: an edit compiles and makes the program right, or is not offered.

use crate::support::*;
use serde_json::Value;

/// The patch for the latest run.
pub fn patch(folder: &Scratch) -> Done {
    folder.accscope(&["report", "--format", "patch", TRACE]).finish().success()
}

/// Gives the patch for the latest run to `patch -p1`, with no fuzz allowed.
fn apply(folder: &Scratch) {
    let script = format!("set -o pipefail; \"$0\" report --format patch {TRACE} | patch -p1 -F0");
    folder.command("bash").args(["-c", &script, ACCSCOPE]).finish().success();
}

fn toolchain(text: &str) -> Toolchain {
    match text {
        _ if text.contains("#pragma omp") => Toolchain::Llvm,
        _ if text.contains("!$omp") => Toolchain::OpenMp,
        _ => Toolchain::OpenAcc,
    }
}

/// Patches a program, which must then be clean and print what it does with one memory. Returns its text.
#[track_caller]
fn mended(file: &str, text: &str) -> String {
    let program = Source::text(file, text).with(toolchain(text)).build();
    let (broken, expected) =
        (program.run(), Source::text(file, text).with(Toolchain::Plain).build().untraced(&[]));
    assert!(!patch(&program).stdout.is_empty(), "{file} has no patch:\n{}", broken.stderr);
    apply(&program);
    program.rebuild();
    let (run, new) = (program.run(), program.read(file));
    assert!(run.status == 0 && run.report.alarms().is_empty(), "{new}\n{}", run.stderr);
    assert_eq!(run.stdout, expected.stdout, "{new}");
    new
}

/// The help for a program's first alarm, for which there must be no patch.
#[track_caller]
fn unmended(file: &str, text: &str) -> String {
    let program = Source::text(file, text).with(toolchain(text)).build();
    let run = program.run();
    assert_eq!(patch(&program).stdout, "", "{}", run.stderr);
    run.report.alarms().first().unwrap_or_else(|| panic!("{}", run.stderr))["fix"].to_string()
}

fn case(file: &str) -> String {
    std::fs::read_to_string(in_repository("tests/cases").join(file)).unwrap()
}

#[test]
fn the_labelled_cases_are_mended_in_their_own_terms() {
    for (file, wanted) in [
        ("async_flux.bug.f90", "!$acc wait(2)\n  !$acc parallel loop async(2)"),
        ("bare_pointer.bug.c", "copyout(out) copyin(gain[0:n])"),
        ("copyout_refcount.bug.f90", "end do\n    !$acc exit data delete(q)"),
        ("dealloc_before_exit.bug.f90", "delete(work)\n    deallocate(work)\n  end do"),
        ("interior_copyout.bug.f90", " copy(plate)"),
        ("literal_copyback.bug.f90", "copy(v) copyin(factor)"),
        ("member_first.bug.f90", "copyin(this)\n    !$acc enter data copyin(this%t)"),
        ("member_via_dummy.bug.f90", "attach(box%rho)"),
        ("module_coeff.bug.f90", "update device(gain(:))"),
        ("new_field_absent.bug.f90", "copyin(speed) copyin(drag)"),
        ("omp_reenter.bug.c", "update to(table[0:N])"),
        ("omp_row_pointers.bug.c", "map(to: grid[r][0:cols])"),
        ("omp_scalar_update.bug.c", "target map(tofrom: shift)"),
        ("omp_stack_frame.bug.c", "map(release: taps)\n  return s;"),
        ("omp_this_member.bug.cpp", "map(tofrom: cells[0:n])"),
        ("parent_absent.bug.f90", "data copy(h%bins)"),
        ("short_section.bug.c", "row[0:n+2]"),
        ("slab_leak.bug.f90", "exit data delete(slab)"),
        ("step_roundtrip.bug.f90", "data copy(conc) copyin(rate)\n  do step"),
        ("update_absent.bug.f90", "self(tide)\n  !$acc end data"),
    ] {
        let new = mended(file, &case(file));
        assert!(new.contains(wanted), "{new}");
    }
}

/// A kernel fills `u`, and `READ` uses it on the host.
const C_READS: &str = "#include <stdio.h>\n#include <stdlib.h>\n#define EACH(i) for (int i = 0; i < n; i++)\n\
    static double total(const double *v, int n) {\n\tdouble sum = 0;\n\tEACH(i) sum += v[i];\n\treturn sum;\n}\n\
    int main(int argc, char **argv) {\n\tint n = 40 + argc;\n\tdouble *u = calloc(n, sizeof *u), sum = 0;\n\
    #pragma acc data \\\n\tcopy(u[0:n])\n\tfor (int step = 0; step < 4; step++) {\n\
    #pragma acc parallel loop present(u[0:n])\n\t\tEACH(i) u[i] += i;\nREAD\n\t}\n\tprintf(\"%g\", sum);\n}";

#[test]
fn an_update_finds_its_place_in_c() {
    let update = "#pragma acc update self(u[0:n])\n";
    for (read, wanted) in [
        ("\t\tif (step % 2)\n\t\t\tsum += u[3];", "\t\t{\nUPDATE\t\t\tsum += u[3];\n\t\t}"),
        ("\t\tif (step == 0) sum = 1;\n\t\telse if (u[1] > 0) sum++;", "UPDATE\t\tif (step == 0)"),
        ("\t\tfor (int i = 0; i < n; i++)\n\t\t\tsum += u[i];", "UPDATE\t\tfor (int i"),
        ("\t\tEACH(i) {\n\t\t\tsum += /* } */\n\t\t\t\tu[i];\n\t\t}", "UPDATE\t\tEACH(i) {"),
        ("\t\tswitch (step) {\n\t\tcase 2:\n\t\t\tsum += u[1];\n\t\t}", "case 2:\n\t\t{\nUPDATE"),
        ("\t\tsum += total(u, n);", "UPDATE\t\tsum += total(u, n);"),
    ] {
        let new = mended("reads.c", &C_READS.replace("READ", read));
        assert!(new.contains(&wanted.replace("UPDATE", update)), "{new}");
    }
}

#[test]
fn line_endings_and_other_encodings_are_kept() {
    let text = C_READS.replace("READ", "\t\tsum += u[3]; /* @ */").replace('\n', "\r\n");
    let latin =
        |text: &str| text.bytes().map(|it| if it == b'@' { 0xe9 } else { it }).collect::<Vec<_>>();
    let folder = Scratch::new();
    folder.write("two words.c", latin(&text));
    folder
        .command("gcc")
        .args(["-fopenacc", "-foffload=disable", "-g", "two words.c", "-o", PROGRAM])
        .finish()
        .success();
    folder.record(&[], &[PROGRAM]);
    apply(&folder);
    let wanted =
        text.replace("\t\tsum += u[3]", "#pragma acc update self(u[0:n])\r\n\t\tsum += u[3]");
    assert_eq!(std::fs::read(folder.path("two words.c")).unwrap(), latin(&wanted));
}

#[test]
fn fixed_form_keeps_its_columns_and_its_labelled_loops() {
    let text = "      PROGRAM P\n      REAL AVERYLONGNAMEFORANARRAY(9), ANOTHERRATHERLONGNAME(9), B(9)\n\
        \x20     B = 1\n      ANOTHERRATHERLONGNAME = 2\n\
        C$ACC DATA\nC$ACC+ CREATE(AVERYLONGNAMEFORANARRAY, B) COPYIN(ANOTHERRATHERLONGNAME)\n\
        C$ACC PARALLEL LOOP\n      DO 10 I = 1, 9\n\
        \x20  10 AVERYLONGNAMEFORANARRAY(I) = B(I) +\n     &  ANOTHERRATHERLONGNAME(I)\nC$ACC END DATA\n\
        \x20     END\n";
    let shown = text.replace("      END\n", "      PRINT *, B(1)\n      END\n");
    assert!(mended("old.f", &shown).contains("\nC$ACC& COPYIN(B)\n"));

    let read = "\tDO 20 J = 1, 2\n      DO 20 I = 1, 9\n   20 S = S + AVERYLONGNAMEFORANARRAY(I)\nC$ACC END DATA";
    let text = text
        .replace("C$ACC END DATA", read)
        .replace("      END\n", "      PRINT *, S\n      END\n");
    let new = mended(
        "old.f",
        &text.replace("      B = 1", "      B = 1\n      S = 0").replace("CREATE", "COPYIN"),
    );
    assert!(new.contains("\n!$acc update self(AVERYLONGNAMEFORANARRAY)\n\tDO 20 J"), "{new}");
}

#[test]
fn a_routine_brings_its_interface() {
    let text = "module m\ninteger :: g\n!$acc declare create(g)\nend\nprogram p\n  use m\n  implicit none\n\
        !$acc serial\n  g = 7\n!$acc end serial\n  if (.true.) print *, &\n    g\nend\n";
    let new = mended("global.f90", text);
    assert!(
        new.contains("p\n  use openacc\n") && new.contains("  call acc_update_self(g)\n  if"),
        "{new}"
    );
}

/// The host sets `u` and every round's kernel changes it; `SETUP` and `ROUND` are the host's.
const FORTRAN_ROUNDS: &str = "real :: u(50)\nu = 1\n!$acc data copy(u)\nSETUP\ndo k = 1, 3\nROUND\n\
    !$acc parallel loop\ndo i = 1, 50\nu(i) = u(i) + i\nend do\nend do\n!$acc end data\nprint *, sum(u)\nend\n";

#[test]
fn an_upload_never_undoes_the_work_of_earlier_rounds() {
    let program = |setup, round| FORTRAN_ROUNDS.replace("SETUP", setup).replace("ROUND", round);
    let new = mended("rounds.f90", &program("u = 5", ""));
    assert!(new.contains("u = 5\n!$acc update device(u)\n"), "{new}");
    let help = unmended("rounds.f90", &program("", "if (k == 2) u(1) = 100"));
    assert!(help.contains("just the elements that the host wrote"), "{help}");
}

#[test]
fn boundary_values_are_not_uploaded_over_a_result_that_the_host_never_reads() {
    let text = "real :: u(0:9)\nu = 0\n!$acc data copy(u)\ndo k = 1, 3\nu(0) = k\n!$acc serial\n\
        do i = 1, 9\nu(i) = u(i) + u(0)\nend do\n!$acc end serial\nend do\n!$acc end data\nprint *, u(1)\nend\n";
    assert!(unmended("boundary.f90", text).contains("just the elements that the host wrote"));
}

#[test]
fn one_patch_mends_all_that_a_directive_lacks() {
    let kernel =
        |clauses: &str, body: &str| format!("!$acc serial {clauses}\n{body}\n!$acc end serial\n");
    let program =
        |body: String| format!("real :: a(9), b(9), c(9)\na = 1\nb = 2\n{body}print *, c\nend\n");
    mended("absent.f90", &program(kernel("default(present)", "c = a + b")));
    let both = kernel("", "c = a") + &kernel("", "c = c + b");
    mended(
        "unset.f90",
        &program(format!("!$acc data create(a, b) copyout(c)\n{both}!$acc end data\n")),
    );
}

#[test]
fn the_table_takes_a_late_parent_as_libgomp_does() {
    let run = Source::text("late.f90", &case("member_first.bug.f90")).build().run();
    assert_eq!(run.report.findings().len(), 1, "{}", run.stderr);
}

#[test]
fn a_wait_for_a_region_comes_at_its_end() {
    let text = "#include <stdio.h>\nint main(int argc, char **argv) {\ndouble in[99] = {1}, out[99];\n\
        #pragma acc data copyin(in) copyout(out)\n{\n#pragma acc parallel loop async(argc)\n\
        for (int i = 0; i < 99; i++)\nout[i] = 2 * in[i];\n}\n#pragma acc wait\nprintf(\"%g\", out[0]);\n}\n";
    assert!(mended("early.c", text).contains("in[i];\n#pragma acc wait\n}"));
}

#[test]
fn a_wait_stays_in_a_loop_whose_rounds_race() {
    let text = "#include <stdio.h>\nint main(void) {\nint u[9] = {0}, v[9] = {0};\n#pragma acc data copy(u, v)\n{\n\
        for (int k = 0; k < 3; k++) {\n#pragma acc parallel loop\nfor (int i = 0; i < 9; i++) v[i] += u[i];\n\
        #pragma acc parallel loop async(1)\nfor (int i = 0; i < 9; i++) u[i] += 1;\n}\n#pragma acc wait\n}\n\
        printf(\"%d\", v[1]);\n}\n";
    assert!(mended("rounds.c", text).contains("k++) {\n#pragma acc wait(1)\n"));
}

#[test]
fn a_wait_is_only_advised_where_an_earlier_race_may_be_hidden() {
    let text = "#include <stdio.h>\nint u[9], v[9];\nvoid other(void) { v[0] = 1; }\nint main(void) {\n\
        #pragma acc parallel loop copy(u) async(1)\nfor (int i = 0; i < 9; i++) u[i] += 1;\nother();\n\
        printf(\"%d\", u[1]);\n#pragma acc wait\n}\n";
    assert!(unmended("hidden.c", text).contains("#pragma acc wait"));
}

#[test]
fn a_wait_is_no_edit_where_the_later_queue_is_never_waited_for() {
    let text = "int u[9];\nint main(void) {\n#pragma acc data copyin(u)\n{\n\
        #pragma acc parallel loop async(1)\nfor (int i = 0; i < 9; i++) u[i] = 1;\n\
        #pragma acc parallel loop async(7)\nfor (int i = 0; i < 9; i++) {\n#pragma acc atomic\nu[i] += 2;\n}\n\
        #pragma acc wait(1, 2)\nextern void acc_wait_all(void);\nacc_wait_all();\n}\n}\n";
    assert!(unmended("queues.c", text).contains("nor does the wait at line 12 cover"));
}

#[test]
fn a_queued_exit_is_not_made_to_copy_over_what_a_call_may_have_written() {
    let text = "#include <stdio.h>\nint u[9];\nvoid set(int *p) { p[8] = 5; }\nint main(void) {\n\
        #pragma acc enter data copyin(u)\n#pragma acc parallel loop present(u)\n\
        for (int i = 0; i < 9; i++) u[i] = 1;\nset(u);\n#pragma acc exit data delete(u) async(1)\n\
        #pragma acc wait(1)\nprintf(\"%d %d\", u[0], u[8]);\n}\n";
    assert!(unmended("called.c", text).contains("would overwrite"));
}

#[test]
fn no_update_is_put_where_another_device_may_be_the_current_one() {
    let text = "#include <stdio.h>\n#include <openacc.h>\nint u[9], v[9];\nint main(void) {\n\
        #pragma acc enter data copyin(v)\nacc_set_device_num(1, acc_get_device_type());\n\
        #pragma acc enter data copyin(u)\n#pragma acc parallel loop present(u)\n\
        for (int i = 0; i < 9; i++) u[i] = 1;\nacc_set_device_num(0, acc_get_device_type());\n\
        printf(\"%d\", u[0]);\n}\n";
    assert!(unmended("devices.c", text).contains("for the device that has the data"));
}

#[test]
fn a_kernel_that_expects_its_data_is_not_made_to_copy_it() {
    let text = "int u[9], v[9];\nint main(void) {\nu[0] = 1;\n\
        #pragma omp target map(alloc: u) map(from: v)\nfor (int i = 0; i < 9; i++) v[i] = u[i];\n}\n";
    assert!(unmended("expects.c", text).contains("map it earlier"));
}

#[test]
fn a_region_in_a_loop_gets_its_wait_at_its_end() {
    let text = "#include <stdio.h>\nint u[9], v[9];\nint main(void) {\n#pragma acc data copy(v)\n{\n\
        for (int round = 0; round < 5; round++) {\n#pragma acc data copyin(u)\n{\n\
        #pragma acc parallel loop async(1)\nfor (int i = 0; i < 9; i++) v[i] += u[i] + 1;\n}\n}\n\
        #pragma acc wait\n}\nprintf(\"%d\", v[0]);\n}\n";
    assert!(mended("rounds.c", text).contains("u[i] + 1;\n#pragma acc wait(1)\n}"));
}

#[test]
fn what_a_queued_kernel_has_left_unwritten_is_not_copied_back() {
    let text = "#include <stdio.h>\nint u[9];\nint main(void) {\n#pragma acc data create(u)\n{\n\
        #pragma acc parallel loop async(1)\nfor (int i = 2; i < 6; i++) u[i] = 7;\n\
        #pragma acc update device(u[2:4]) async(1)\n#pragma acc wait\nprintf(\"%d %d\", u[3], u[0]);\n}\n}\n";
    assert!(unmended("part.c", text).contains("just the elements"));
}

#[test]
fn an_upload_is_no_edit_where_the_copy_back_is_skipped_too() {
    let text = "#include <stdio.h>\nint u[9];\nint main(void) {\nu[0] = 1;\n#pragma acc enter data create(u)\n\
        #pragma acc parallel loop copy(u)\nfor (int i = 0; i < 9; i++) u[i] += 2;\nprintf(\"%d\", u[0]);\n}\n";
    unmended("skipped.c", text);
}

#[test]
fn a_wait_is_no_edit_while_a_race_on_other_data_has_none() {
    let text = "#include <stdio.h>\nint u[9], v[9];\nvoid say(void) {}\nint main(void) {\n#pragma acc enter data copyin(u, v)\n\
        #pragma acc parallel loop present(u) async(1)\nfor (int i = 0; i < 9; i++) u[i] = 1;\n\
        #pragma acc update self(u) async(1)\nsay();\nprintf(\"%d\", u[0]);\n\
        #pragma acc parallel loop present(v) async(1)\nfor (int i = 0; i < 9; i++) v[i] = 2;\n\
        #pragma acc exit data copyout(v)\n#pragma acc wait\n#pragma acc exit data delete(u)\n}\n";
    assert!(unmended("races.c", text).contains("wait"));
}

#[test]
fn what_a_download_has_spoilt_is_not_uploaded() {
    let text = "#include <stdio.h>\nint u[9], v[9];\nint main(void) {\n#pragma acc data create(u) copyout(v)\n{\n\
        for (int i = 0; i < 9; i++) u[i] = i;\n#pragma acc update self(u)\n\
        #pragma acc parallel loop present(u)\nfor (int i = 0; i < 9; i++) v[i] = u[i];\n}\n}\n";
    assert!(unmended("spoilt.c", text).contains("over the host's values"));
}

#[test]
fn a_pointer_is_never_updated_by_its_bare_name() {
    let text = "#include <stdio.h>\n#include <stdlib.h>\nstatic void step(int *v, int n) {\n#pragma omp target\n\
        for (int i = 0; i < n; i++) v[i] = 7;\nprintf(\"%d\", v[1]);\n}\nint main(void) {\nint *u = calloc(9, 4);\n\
        #pragma omp target data map(to: u[0:9])\nstep(u, 9);\n}\n";
    assert!(!unmended("bare.c", text).contains("from(v)"));
}

#[test]
fn a_pointer_to_mapped_data_is_declared_present() {
    let text = "#include <stdio.h>\n#include <stdlib.h>\nint main(void) {\ndouble *p = calloc(100, sizeof *p);\n\
        #pragma acc enter data copyin(p[0:60])\n#pragma acc parallel loop default(present)\n\
        for (int i = 0; i < 50; i++) p[i] += 1;\n#pragma acc exit data copyout(p[0:60])\nprintf(\"%g\", p[9]);\n}\n";
    assert!(mended("pointer.c", text).contains("default(present) present(p[0:60])"));
}

#[test]
fn an_update_the_wrong_way_is_turned_round_and_a_sum_becomes_a_reduction() {
    assert!(
        mended("wrong.f90", &case("wrong_direction.bug.f90"))
            .contains("update self(marker)\n    inside")
    );
    assert!(mended("sum.f90", &case("no_reduction.bug.f90")).contains("reduction(+:mass)"));
}

#[test]
fn there_is_advice_but_no_edit_where_the_source_does_not_settle_it() {
    let hidden = C_READS
        .replace("#pragma acc data \\\n\tcopy(u[0:n])", "\t_Pragma(\"acc data copyin(u[0:n])\")");
    unmended("macro.c", &hidden.replace("READ", "").replace("\"%g\", sum", "\"%g\", u[1]"));

    let constant = "subroutine fill(x, k)\nreal :: x(4)\nreal, parameter :: w(4) = [1, 2, 3, 4]\n\
        !$acc parallel loop copyout(x)\ndo i = 1, 4\nx(i) = w(mod(i + k, 4) + 1)\nend do\nend\n\
        real :: x(4)\ncall fill(x, iargc())\nprint *, x\nend\n";
    assert!(unmended("constant.f90", constant).contains("without `parameter`"));

    let scratch = "real :: u(9), v(9)\nu = 0\n!$acc serial create(u)\nu = 1\n!$acc end serial\n\
        !$acc serial create(u) copyout(v)\nv = u\n!$acc end serial\nprint *, v\nend\n";
    assert!(unmended("dropped.f90", scratch).contains("one data region around both"));
}

#[test]
fn an_object_with_device_pointers_is_never_to_be_uploaded_whole() {
    let text = "#include <openacc.h>\n#include <stdio.h>\nlong object[4], seen;\nint main(void) {\n\
        void *cells = acc_malloc(64);\n#pragma acc enter data copyin(object)\n\
        acc_memcpy_to_device(acc_deviceptr(object), &cells, sizeof cells);\nobject[3] = 7;\n\
        #pragma acc serial present(object) copyout(seen)\nseen = object[3];\n}\n";
    assert!(unmended("object.c", text).contains("only the members that changed"));
}

#[test]
fn sarif_has_the_same_edit_and_neither_has_any_for_a_file_that_has_changed() {
    let (file, text) = ("edge.f90", case("interior_copyout.bug.f90"));
    let program = Source::text(file, &text).build();
    program.run();
    let fixes = || {
        let sarif = program.accscope(&["report", "--format", "sarif", TRACE]).finish().stdout;
        serde_json::from_str::<Value>(&sarif).unwrap()["runs"][0]["results"][0]["fixes"].clone()
    };
    let change = &fixes()[0]["artifactChanges"][0];
    assert_eq!(change["artifactLocation"]["uri"], file);
    let replacement = &change["replacements"][0];
    let line = |name: &str| replacement["deletedRegion"][name].as_u64().unwrap() as usize - 1;
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.splice(
        line("startLine")..line("endLine"),
        replacement["insertedContent"]["text"].as_str(),
    );
    apply(&program);
    assert_eq!(program.read(file), lines.concat());

    for changed in [text.replace("plate = 7d0", "plate = 8d0"), format!("{text}! more\n")] {
        program.write(file, changed);
        let done = patch(&program);
        assert!(
            done.stdout.is_empty() && done.stderr.contains("is not as it was in the run"),
            "{done:?}"
        );
        assert_eq!(fixes(), Value::Null);
    }
}

#[test]
fn a_long_procedure_in_a_long_file_is_mended() {
    let filler = |lines: usize| "  k = 1\n".repeat(lines);
    let text = format!(
        "subroutine other\n{}end\nprogram p\n  real :: u(9)\n  u = 0\n{}  !$acc serial copyin(u)\n  u = 1\n\
         \x20 !$acc end serial\n  print *, u(1)\n{}end\n",
        filler(1500),
        filler(400),
        filler(400)
    );
    assert!(mended("long.f90", &text).contains("serial copy(u)"));
}

#[test]
fn a_wrong_way_update_is_turned_round_though_its_mapping_has_ended() {
    let text = |rest: &str| {
        format!(
            "#include <stdio.h>\nint u[9], sum;\nint main(void) {{\n#pragma acc enter data copyin(u)\n\
            #pragma acc parallel loop present(u)\nfor (int i = 0; i < 9; i++) u[i] = 7;\n\
            #pragma acc update device(u)\n{rest}\nprintf(\"%d %d\", u[0], sum);\n}}\n"
        )
    };
    let read_on_device = "#pragma acc exit data delete(u)\n\
        #pragma acc parallel loop copy(u)\nfor (int i = 0; i < 9; i++) u[i] += 1;";
    let uploaded_again = "sum = u[1];\nu[8] = 3;\n#pragma acc update device(u)\n#pragma acc exit data copyout(u)\n\
        #pragma acc serial copyin(u) copy(sum)\nsum += u[8];";
    for rest in [read_on_device, uploaded_again] {
        assert_eq!(mended("turned.c", &text(rest)), text(rest).replacen("device", "self", 1));
    }
}

#[test]
fn an_update_that_carries_a_store_of_the_same_value_is_not_turned_round() {
    let text = "#include <stdio.h>\nint u[9];\nint main(void) {\n#pragma acc data copy(u)\n{\n\
        #pragma acc parallel loop\nfor (int i = 0; i < 9; i++) u[i] = 7;\n\
        u[0] = 0;\n#pragma acc update device(u)\n}\nprintf(\"%d %d\", u[0], u[8]);\n}\n";
    assert!(!unmended("carried.c", text).contains("wrong way"));
}

#[test]
fn the_last_rounds_result_comes_back_too_where_it_is_read_after_the_region() {
    let text = "#include <stdio.h>\nint main(void) {\nint u[9] = {0}, sum = 0;\n#pragma acc data copyin(u)\n\
        for (int round = 0; round < 3; round++) {\nsum += u[0];\n\
        #pragma acc parallel loop\nfor (int i = 0; i < 9; i++) u[i] += 7;\n}\n\
        printf(\"%d %d\", sum, u[8]);\n}\n";
    assert!(mended("rounds.c", text).contains("+= 7;\n#pragma acc update self(u)"));
}

#[test]
fn no_upload_is_put_before_a_later_write_that_the_end_of_the_region_undoes_too() {
    let text = "#include <stdio.h>\nint u[9];\nvoid say(void) {}\nint main(void) {\n#pragma acc data copy(u)\n{\n\
        for (int i = 0; i < 9; i++) u[i] = 7;\nsay();\nu[0] = 8;\n\
        #pragma acc wait\n}\nprintf(\"%d\", u[0]);\n}\n";
    unmended("twice.c", text);
}

#[test]
fn a_part_that_the_host_writes_last_in_a_region_is_not_uploaded_over_the_rest() {
    let text = "#include <stdio.h>\nint u[9];\nint main(void) {\n#pragma acc data copy(u)\n{\n\
        #pragma acc parallel loop\nfor (int i = 0; i < 9; i++) u[i] = 7;\n\
        for (int i = 2; i < 6; i++) u[i] = 8;\n}\nprintf(\"%d %d\", u[3], u[8]);\n}\n";
    assert!(unmended("part.c", text).contains("the end of the region at line 4, upload just"));
}
