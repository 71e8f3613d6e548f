//! The OpenACC profiling interface, through the real libgomp.

use super::*;

const TWO_KERNELS: &str = "int main(void) {\n  int n = 0;\n  for (int i = 0; i < 2; i++) {\n\
                           #pragma acc serial copy(n)\n    n++;\n  }\n  return n != 2;\n}\n";

#[test]
fn a_shared_libgomp_is_not_counted_twice() {
    let run = Source::text("two.c", TWO_KERNELS).build().run();
    run.assert_clean();
    assert_eq!(traffic(&run.report), [2, 2, 8, 2, 8]);
}

#[test]
fn a_static_libgomp_is_seen_through_the_profiling_interface() {
    let source = Source::text("two.c", TWO_KERNELS).flags(&["-l:libgomp.a", "-Wl,--as-needed"]);
    let run = source.build().run_with(&["--log", "-"], &[]);
    run.assert_clean();
    // With no device to be had, it reports its constructs as run on the host.
    let logged = |line: &&str| line.contains("kernel") && line.contains("on the host");
    assert_eq!(run.stdout.lines().filter(logged).count(), 2, "{}", run.stdout);
}
