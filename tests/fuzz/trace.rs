//! Any bytes, read as a trace and reported on, give a report or an error. Checksums are ignored
//! in a fuzzing build, so that damage reaches what lies behind them.

#![no_main]

use accscope::report::{Look, Report};
use accscope::timeline::Timeline;
use std::time::Duration;

libfuzzer_sys::fuzz_target!(|trace: &[u8]| {
    let file = tempfile::NamedTempFile::new().expect("the temporary folder is writable");
    std::fs::write(&file, trace).expect("the temporary folder has room");
    if let Ok(mut timeline) = Timeline::open(file.path()) {
        while timeline.poll(Duration::from_secs(1)).is_ok_and(|changed| changed) {}
        for event in [timeline.len(), timeline.len() / 2] {
            timeline.seek(event);
            Report::of(timeline.analysis(), timeline.catalog()).text(Look::PLAIN);
        }
    }
});
