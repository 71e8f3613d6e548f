//! `--check`, which sees this runtime's copies and launches through the driver.

use super::*;

/// The driver runs no kernel, so the body launches an empty one and then writes `u` on the device.
const FILL: &str = r#"double *there = acc_deviceptr(u); int cuLaunchKernel() __attribute__((weak)); \
    KERNEL(ON(PRESENT, "u", u, 0, 100), cuLaunchKernel(1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0); \
           for (int i = 0; i < count; i++) there[i] = i + count + 0.1, OFF(PRESENT, "u", u, 0, 100))"#;

fn check(clause: &str, body: &str) -> Run {
    let fill = FILL.replace("\\\n", "");
    let program = build(&format!(
        "#define FILL(n) {{ int count = n; {fill}; }}\n\
         DATA(ON({clause}, \"u\", u, 0, 100));\n{body}\nEND_DATA(OFF({clause}, \"u\", u, 0, 100));\n\
         printf(\"%g\\n\", u[99]);"
    ));
    let command = on_runtime(&[], &[PROGRAM]);
    let command: Vec<_> = command.iter().map(String::as_str).collect();
    program.record(&["--device", "gpu", "--check"], &command)
}

#[test]
fn a_result_that_is_not_fetched_is_stale_on_the_host() {
    let run = check("COPYIN", "FILL(100);");
    assert_eq!(only_alarm(&run), json!(["stale-host", "u", 9]));

    let run = check("COPYIN", r#"FILL(100); UPDATE(TO_HOST("u", u, 0, 100));"#);
    run.assert_clean();
    assert_eq!(run.stdout, "199.1\n");
}

#[test]
fn stale_data_that_a_kernel_was_not_seen_to_read_is_no_finding() {
    let write = "for (int i = 0; i < 100; i++) u[i] = i + 0.3;";
    let run = check("COPYIN", &format!("{write} FILL(0);"));
    assert!(run.report.alarms().is_empty(), "{}", run.stderr);

    check("COPYIN", &format!(r#"{write} UPDATE(TO_DEVICE("u", u, 0, 100)); FILL(0);"#))
        .assert_clean();
}

#[test]
fn a_copy_of_data_that_nothing_wrote_is_found_where_it_is_read() {
    let run = check("COPYOUT", "FILL(50);");
    assert_eq!(only_alarm(&run)[0], "uninitialized-device");

    check("COPYOUT", "FILL(100);").assert_clean();
}

#[test]
fn memory_that_the_program_maps_itself_keeps_its_contents() {
    let body = "double *block = acc_malloc(sizeof v); v[7] = 7; acc_memcpy_to_device(block, v, sizeof v); \
                acc_map_data(v, block, sizeof v); v[7] = 0; acc_update_self(v, sizeof v); \
                acc_unmap_data(v); acc_free(block); u[99] = v[7];";
    let run = check("ALLOCATE", body);
    run.assert_clean();
    assert_eq!(run.stdout, "7\n");
}

#[test]
fn a_host_copy_that_is_scaled_after_each_update_is_scratch() {
    let step = r#"FILL(50 + step); UPDATE(TO_HOST("u", u, 0, 100)); for (int i = 0; i < 100; i++) u[i] += 1.3;"#;
    check("COPY", &format!("for (int step = 0; step < 3; step++) {{ {step} }}")).assert_clean();
}

#[test]
fn a_scalar_that_each_launch_maps_is_sampled_unless_all_is_to_be_watched() {
    let [core, ring] = ["core", "ring"].map(|name| sdk(name).to_str().unwrap().to_owned());
    let command = on_runtime(&[], &[&core, "-d", &ring, "--gpu", "-e", "0.5"]);
    let command: Vec<_> = command.iter().map(String::as_str).collect();
    let is_sampled = |more: &[&str]| {
        let run =
            Scratch::new().record(&[&["--device", "gpu", "--check"], more].concat(), &command);
        run.report["summary"]["coverage"]["gaps"].to_string().contains("mapped again and again")
    };
    assert_eq!([is_sampled(&[]), is_sampled(&["--watch-all"])], [true, false]);
}
