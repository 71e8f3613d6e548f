use super::base::{Counter, Owner, State};
use super::events::*;
use crate::trace::chunk::Kind;
use crate::trace::sample::chunks;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_reflection::{ContainerFormat, Samples, Tracer, TracerConfig};
use std::collections::BTreeSet;

/// Every `Enum::Variant` that a tracer has met.
fn variants(tracer: Tracer) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for (name, format) in tracer.registry_unchecked() {
        if let ContainerFormat::Enum(variants) = format {
            all.extend(variants.values().map(|variant| format!("{name}::{}", variant.name)));
        }
    }
    all
}

fn meet<T: DeserializeOwned + Serialize>(tracer: &mut Tracer, mut run: &[u8]) {
    while !run.is_empty() {
        let value: T;
        (value, run) = postcard::take_from_bytes(run).unwrap();
        tracer.trace_value(&mut Samples::new(), &value).unwrap();
    }
}

#[test]
fn the_samples_hold_every_variant_of_every_stored_enum() {
    let mut met = Tracer::new(TracerConfig::default());
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/traces/v1"));
    let paths = folder.unwrap().map(|file| file.unwrap().path());
    for path in paths.filter(|path| path.extension() == Some("acct".as_ref())) {
        for (label, raw) in chunks(&std::fs::read(path).unwrap()) {
            match label.kind {
                Kind::Definitions => meet::<Definition>(&mut met, &raw),
                Kind::Events => {
                    meet::<Event>(&mut met, postcard::from_bytes::<[&[u8]; 4]>(&raw).unwrap()[3]);
                }
                Kind::Base => {
                    let base: State = rmp_serde::from_slice(&raw).unwrap();
                    met.trace_value(&mut Samples::new(), &base).unwrap();
                }
                _ => {}
            }
        }
    }

    let mut declared = Tracer::new(TracerConfig::default());
    macro_rules! declare {
        ($($name:ident)*) => {{
            $(declared.trace_simple_type::<$name>().unwrap();)*
            [$(stringify!($name)),*].len()
        }};
    }
    let listed = declare!(
        Exit DeviceKind Dialect Construct Clause Direction Caller Memory Route Side Pull PageSource
        Advice Object Verb Cause DriverCall Freshness Certainty HostEnd Seen MappingKind Stated
        EventKind Language Encoding Role Storage Definition Counter Owner
    );
    let source = concat!(include_str!("events.rs"), include_str!("base.rs"));
    assert_eq!(listed, source.matches("enum ").count());
    assert_eq!(variants(met), variants(declared));
}
