//! Any bytes, read as a log and reported on, give a report or an error.

#![no_main]

use accscope::findings::Analyser;
use accscope::import;
use accscope::report::{Look, Report};

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let mut sink = Analyser::default();
    if import::read(log, "fuzz.log", &import::Options::default(), &mut sink).is_ok() {
        let text = Report::of(&sink.analysis, &sink.catalog).text(Look::PLAIN);
        assert!(!text.contains('\x1b'), "a control sequence reached the report");
    }
});
