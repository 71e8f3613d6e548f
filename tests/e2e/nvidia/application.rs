//! CoreNEURON, as nvc++ compiled it.

use super::*;

fn simulate(scratch: &Scratch, variables: &[&str], launcher: &[&str]) -> Run {
    let [core, ring] = ["core", "ring"].map(|name| sdk(name).to_str().unwrap().to_owned());
    let run = record(
        scratch,
        variables,
        &[launcher, &[&core, "-d", &ring, "--gpu", "-e", "0.5"]].concat(),
    );
    run.assert_clean();
    run
}

#[test]
fn at_every_kernel_the_table_is_the_runtimes_own() {
    let scratch = Scratch::new();
    let run = simulate(&scratch, &[], &behind_shim(&scratch, "dump_at_kernel"));
    assert_tables_equal_dumps(&scratch, &run);
}

#[test]
fn a_debug_log_and_a_trace_of_one_run_agree() {
    let scratch = Scratch::new();
    let run = simulate(&scratch, &["NVCOMPILER_ACC_DEBUG=1"], &[]);
    assert!(traffic(&run.report).iter().all(|&count| count > 0));
    assert_log_agrees(&scratch, &run);
}

#[test]
fn directives_and_names_read_as_they_were_written() {
    let scratch = Scratch::new();
    let run = simulate(&scratch, &[], &[]);
    let requests = requests(&scratch);
    let wanted =
        "kernel copy(net_send_buf_count) present(nt, presyns_helper, presyns, actual_v) async(0)";
    assert!(requests.iter().any(|request| request == wanted), "{requests:#?}");
    let mirrors = run.report.table().iter().filter(|row| row["kind"] == "mirror");
    let mirrors: Vec<_> = mirrors.map(|row| row["name"].as_str().unwrap()).collect();
    assert!(
        ["coreneuron::celsius", "coreneuron::m0", "g_k"].iter().all(|name| mirrors.contains(name)),
        "{mirrors:?}"
    );
    // Its `acc_delete` is at line 66 of a header, in a wrapper that the compiler has inlined.
    let recorded = scratch.recorded();
    let deletions = recorded.directives().filter(|(_, it)| it.construct == Construct::ExitData);
    let lines: Vec<_> =
        deletions.map(|(site, _)| recorded.catalog.site(site).line.unwrap()).collect();
    assert!(lines.contains(&979) && !lines.contains(&66), "{lines:?}");
}
