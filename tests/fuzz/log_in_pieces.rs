//! A log gives the same model however the reads that deliver it are cut.

#![no_main]

use accscope::findings::Analyser;
use accscope::import::{Importer, Options};
use accscope::model::Model;

fn model(log: &[u8], piece: usize) -> Model {
    let mut sink = Analyser::default();
    let mut importer = Importer::new("fuzz.log", &Options::default());
    log.chunks(piece).for_each(|bytes| importer.feed(bytes, &mut sink));
    let recognised = importer.finish(&mut sink).is_ok();
    assert_eq!(recognised, sink.analysis.model.finished);
    sink.analysis.model
}

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    assert_eq!(model(log, usize::MAX), model(log, 1 + log.len() % 97));
});
