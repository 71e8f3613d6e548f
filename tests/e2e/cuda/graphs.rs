//! Graph nodes, batches and arrays: each is counted, or else the report says that it is not.

use super::*;

fn scenes() -> Program {
    let main = in_repository("tests/programs/scene.c");
    build(source("graphs.c").flags(&["-rdynamic", main.to_str().unwrap()]).flags(LINKED), |_| {})
}

#[test]
fn batches_are_counted_when_they_run() {
    let program = scenes();
    let run = program.run_with(ON_GPU, &["recaptured_batch"]);
    let transfers = ["uploads", "upload_bytes", "downloads", "download_bytes"];
    assert_eq!(transfers.map(|field| run.report.count(field)), [3, 300, 3, 21], "{}", run.stderr);
    assert!(!run.stderr.contains("not counted"), "{}", run.stderr);

    let two_floats_each = 5 * 3 * 2 * 8;
    assert_eq!(program.run_with(ON_GPU, &["array"]).report.count("upload_bytes"), two_floats_each);
    assert_eq!(program.run_with(ON_GPU, &["prefetches"]).report.count("page_migrations"), 7 + 4);
}

#[test]
fn what_is_not_counted_is_told() {
    let program = scenes();
    for (scene, gap) in
        [("conditional", "conditional node"), ("edited", "was changed"), ("array", "CUDA arrays")]
    {
        let run = program.run_with(ON_GPU, &[scene]);
        assert_eq!(run.status, 0, "{}", run.stderr);
        assert!(run.report["notices"].to_string().contains(gap), "{}", run.stderr);
    }
}
