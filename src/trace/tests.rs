use super::chunk::{self, Chunk, Kind, Label, PREAMBLE_BYTES};
use super::sample::{self, Stored};
use super::*;
use crate::catalog::{Catalog, SiteId, VarId};
use crate::event::*;
use crate::report::{Look, Report};
use crate::timeline::Timeline;
use proptest::prelude::*;
use zerocopy::IntoBytes;

const VERSION_WORD: std::ops::Range<usize> = 8..12;

/// Every event that can be read, with its number.
fn read_all(reader: &Reader) -> Vec<(u64, Event)> {
    let mut all = Vec::new();
    for chunk in reader.chunks() {
        let mut events = reader.events(chunk).unwrap_or_default();
        all.extend((chunk.first()..).map_while(|number| Some((number, events.read()?.clone()))));
    }
    all
}

fn assert_unchanged(read: &[(u64, Event)], written: &[Event]) {
    assert!(read.iter().all(|(number, event)| *event == written[*number as usize - 1]));
}

/// The trace without its index, with each chunk changed and then given right checksums.
fn rewritten(bytes: &[u8], mut change: impl FnMut(&mut Label, &mut Vec<u8>)) -> Vec<u8> {
    let mut other = bytes[..PREAMBLE_BYTES as usize].to_vec();
    for (mut label, mut raw) in sample::chunks(bytes) {
        change(&mut label, &mut raw);
        let chunk = Chunk::pack(label, &raw).unwrap();
        other.extend([chunk.header.as_bytes(), &chunk.payload].concat());
    }
    let end = Chunk::frame(Label::new(Kind::End, 0), 0, Vec::new()).unwrap();
    [&other, end.header.as_bytes()].concat()
}

fn from_another_build(bytes: &[u8]) -> Vec<u8> {
    rewritten(bytes, |label, _| {
        label.count ^= u32::from(matches!(label.kind, Kind::Snapshot | Kind::Base))
    })
}

fn upload(to: u64, from: u64, device: DeviceId) -> EventKind {
    let call = DriverCall::Copy { route: Route::Upload, to, from, bytes: 8, stream: None };
    EventKind::Driver(Driver { device, caller: Caller::Runtime, call })
}

fn any_event() -> impl Strategy<Value = Event> {
    let number = || prop_oneof![0..3_u64, any::<u64>()];
    let item = (number(), number(), number(), 0..2_u32, any::<bool>()).prop_map(
        |(host, bytes, other, var, copy)| {
            let clause = if copy { Clause::Copy } else { Clause::Present };
            Item { host, bytes, other, var: VarId(var), clause, modifiers: Modifiers::empty() }
        },
    );
    let directive = (prop::collection::vec(item, 0..3), prop::option::of(0..2_u16)).prop_map(
        |(items, device)| {
            let EventKind::Directive(plain) = sample::directive(Construct::Data, Clause::Copy, 0)
            else {
                unreachable!()
            };
            EventKind::Directive(Directive { items: items.into(), device, ..plain })
        },
    );
    let placed = (prop::collection::vec((number(), number()), 0..3), 0..2_u16).prop_map(
        |(addresses, device)| EventKind::Placed(Placed { device, addresses: addresses.into() }),
    );
    let driver =
        (number(), number(), 0..2_u16).prop_map(|(to, from, device)| upload(to, from, device));
    let check = (number(), any::<bool>()).prop_map(|(host, wrote)| {
        let (device, offset, bytes, directive, cause, halves) = Default::default();
        let result = CheckResult::Overran { wrote };
        let check = Check { device, host, offset, bytes, directive, cause, halves, result };
        EventKind::Check(Box::new(check))
    });
    let output = prop::collection::vec(any::<u8>(), 100..140).prop_map(EventKind::Output);
    let kind = prop_oneof![2 => check, 1 => output, 4 => directive, 2 => placed, 3 => driver, 1 => Just(EventKind::End), 1 => number().prop_map(EventKind::Lost)];
    (number(), 0..2_u32, 0..2_u32, kind)
        .prop_map(|(time, site, thread, kind)| Event { thread, ..sample::event(time, site, kind) })
}

proptest! {
    #[test]
    fn any_events_decode_to_themselves(events in prop::collection::vec(any_event(), 0..200)) {
        let mut encoder = codec::Encoder::default();
        for chunk in events.chunks(150) {
            for event in chunk {
                encoder.push(event);
            }
            let mut decoded = Events::new(encoder.take()).unwrap();
            let decoded: Vec<_> = std::iter::from_fn(|| decoded.read().cloned()).collect();
            prop_assert_eq!(decoded, chunk);
        }
    }
}

/// A quick slice of what tests/fuzz does at length.
#[test]
fn nonsense_behind_right_checksums_still_gives_a_report() {
    let (stored, mut seed) = (Stored::empty(), 1_u64);
    let mut random = || {
        seed = xxhash_rust::xxh3::xxh3_64(seed.as_bytes());
        seed
    };
    let path = |version| format!("{}/tests/traces/v{version}", env!("CARGO_MANIFEST_DIR"));
    let samples = (1..=VERSION).map(|version| std::fs::read(path(version) + "/failed.acct"));
    let samples: Vec<_> = samples.map(Result::unwrap).collect();
    let mut with_findings = 0;
    for sample in samples.iter().cycle().take(600) {
        stored.replace(&rewritten(sample, |label, raw| {
            label.first += if random() % 50 == 0 { random() >> 8 } else { 0 };
            for _ in 0..random() % 3 {
                let at = random() as usize % raw.len();
                raw[at] = [0, 1, 0x7f, 0xff, random() as u8][random() as usize % 5];
            }
        }));
        let mut timeline = Timeline::open(&stored.path).unwrap();
        for event in [timeline.len() / 2, timeline.len()] {
            timeline.seek(event);
            let report =
                Report::of(timeline.analysis(), timeline.catalog()).finish(&Default::default());
            assert!(report.text(Look::PLAIN).contains("accscope: "));
            with_findings += usize::from(report.has_alarms());
        }
    }
    assert!(with_findings > 50, "the changes must leave enough to reach the findings");
}

#[test]
fn random_visits_to_many_mappings_take_under_eight_bytes_each() {
    let events = sample::run(5_000, 40_000);
    let stored = Stored::new(&events, None);
    let reader = Reader::open(&stored.path).unwrap();
    assert_eq!(read_all(&reader).len(), events.len());
    assert_unchanged(&read_all(&reader), &events);
    assert_eq!(reader.verify(), Condition::default());
    assert!(stored.bytes().len() < 8 * events.len());
}

#[test]
fn a_cut_anywhere_leaves_the_whole_chunks() {
    let events = sample::run(3, 400);
    let stored = Stored::new(&events, None);
    let (bytes, whole) = (stored.bytes(), Reader::open(&stored.path).unwrap());
    let index_start = whole.chunks().last().unwrap().end();
    for length in 0..=index_start {
        stored.replace(&bytes[..length as usize]);
        let reader = Reader::open(&stored.path).unwrap();
        let expected = whole.chunks().iter().rfind(|chunk| chunk.end() <= length);
        assert_eq!(read_all(&reader).len() as u64, expected.map_or(0, Entry::last));
        assert_eq!(reader.verify(), Condition { cut: true, ..Condition::default() });
    }
}

#[test]
fn a_flipped_byte_costs_at_most_its_chunk() {
    let events = sample::run(3, 150);
    let stored = Stored::new(&events, None);
    let (whole, chunks) = (stored.bytes(), Reader::open(&stored.path).unwrap().chunks().to_vec());
    let unindexed = &whole[..chunks.last().unwrap().end() as usize];
    for (bytes, at) in [&whole[..], unindexed]
        .into_iter()
        .flat_map(|b| (0..b.len()).filter(|at| !VERSION_WORD.contains(at)).map(move |at| (b, at)))
    {
        let mut damaged = bytes.to_vec();
        damaged[at] ^= 0x55;
        stored.replace(&damaged);
        let reader = Reader::open(&stored.path).unwrap();
        let hit = chunks.iter().find(|chunk| (chunk.offset()..chunk.end()).contains(&(at as u64)));
        let (read, condition) = (read_all(&reader), reader.verify());
        let missing = (events.len() - read.len()) as u64;
        assert!(missing <= hit.map_or(0, |chunk| chunk.count().into()), "byte {at}");
        assert!(condition.damaged == missing || condition.cut, "byte {at}");
        assert_eq!(reader.catalog().name(VarId(1)), Some("pool"), "byte {at}");
        assert_unchanged(&read, &events);
    }
}

#[test]
fn events_keep_their_numbers_across_damage() {
    let events = sample::run(3, 400);
    let stored = Stored::new(&events, None);
    let (mut bytes, second) = (stored.bytes(), Reader::open(&stored.path).unwrap().chunks()[1]);
    bytes[second.end() as usize - 1] ^= 1;
    stored.replace(&bytes);
    let timeline = Timeline::open(&stored.path).unwrap();
    let model = &timeline.latest().model;
    assert_eq!((model.events, model.lost), (events.len() as u64, second.count().into()));
}

#[test]
fn a_newer_format_is_refused_with_both_versions() {
    let stored = Stored::empty();
    let mut bytes = chunk::preamble();
    bytes[VERSION_WORD].copy_from_slice(9_u32.as_bytes());
    stored.replace(&bytes);
    let refusal = Reader::open(&stored.path).err().unwrap().to_string();
    assert!(refusal.contains("version 9") && refusal.contains(&format!("version {VERSION}")));
}

#[test]
fn absurd_sizes_are_refused_before_anything_is_allocated() {
    let stored = Stored::empty();
    let chunk = Chunk::pack(Label { count: 1, ..Label::new(Kind::Events, 1) }, b"x").unwrap();
    // The offsets of the count, the stored size and the raw size.
    for field in [16, 20, 24] {
        let mut header = chunk.header.as_bytes().to_vec();
        header[field..field + 4].fill(0xff);
        let sum = xxhash_rust::xxh3::xxh3_64(&header[..36]) as u32;
        header[36..].copy_from_slice(sum.as_bytes());
        stored.replace(&[chunk::preamble(), header, chunk.payload.clone()].concat());
        assert!(matches!(Reader::open(&stored.path), Err(Error::Absurd(PREAMBLE_BYTES))));
    }
}

#[test]
fn the_analysis_is_whole_though_nothing_more_can_be_written() {
    let (pipe, file) = std::io::pipe().unwrap();
    let mut writer =
        Writer::new(std::os::fd::OwnedFd::from(file).into(), Options::default()).unwrap();
    drop(pipe);
    let events = sample::run(3, 5_000);
    sample::define(&mut writer);
    events.iter().for_each(|event| writer.event(event));
    let written = writer.finish();
    assert!(written.error.is_some());
    assert_eq!(written.analysis.model, sample::analyse(&events).model);
}

#[test]
fn another_builds_snapshots_are_ignored() {
    let events = sample::run(3, 8_000);
    let stored = Stored::new(&events, None);
    let has_shortcut =
        || Reader::open(&stored.path).unwrap().shortcut(0, u64::MAX, u64::MAX).is_some();
    assert!(has_shortcut());
    stored.replace(&from_another_build(&stored.bytes()));
    assert!(!has_shortcut());
    assert_eq!(
        Timeline::open(&stored.path).unwrap().latest().model,
        sample::analyse(&events).model
    );
}

#[test]
fn a_flight_recorder_keeps_the_table_and_its_ledger_for_any_build() {
    const KEEP: u64 = 40_000;
    let events = sample::run(50, 40_000);
    let stored = Stored::new(&events, Some(KEEP));
    assert!((KEEP / 3..=KEEP).contains(&(stored.bytes().len() as u64)));
    for bytes in [stored.bytes(), from_another_build(&stored.bytes())] {
        stored.replace(&bytes);
        let mut timeline = Timeline::open(&stored.path).unwrap();
        let first = timeline.first();
        assert!(first > 50_000);
        assert_eq!(timeline.condition(), Condition { dropped: first, ..Condition::default() });
        assert_eq!(timeline.latest().model, sample::analyse(&events).model);
        assert_eq!(timeline.seek(0).model, sample::analyse(&events[..first as usize]).model);
    }
}

#[test]
fn a_ticket_does_not_outlast_its_template() {
    let events = sample::run(3, 200);
    let first = events.iter().find(|event| matches!(event.kind, EventKind::Directive(_))).unwrap();
    let mut moved = first.clone();
    let EventKind::Directive(directive) = &mut moved.kind else { unreachable!() };
    directive.items[0].host += 64;
    let (mut encoder, mut tickets) = (codec::Encoder::default(), [Ticket::default(); 2]);
    for order in [[0, 0, 1, 0, 1, 1], [1, 0, 0, 1, 1, 0]] {
        let written = order.map(|which| [first, &moved][which]);
        for (event, which) in written.into_iter().zip(order) {
            encoder.push_again(event, &mut tickets[which]);
        }
        let mut read = Events::new(encoder.take()).unwrap();
        written.into_iter().for_each(|event| assert_eq!(read.read(), Some(event)));
    }
}

#[test]
fn driver_calls_come_back_whole_and_in_a_loop_take_two_bytes_each() {
    let encoded_bytes = |addresses: u64| {
        let event = |index| sample::event(index, 0, upload(index % addresses, 1 << 46, 0));
        let (events, mut encoder): (Vec<_>, _) =
            ((0..5000).map(event).collect(), codec::Encoder::default());
        for event in &events {
            encoder.push(event);
        }
        let raw = encoder.take();
        let (bytes, mut decoded) = (raw.len(), Events::new(raw).unwrap());
        assert!(std::iter::from_fn(|| decoded.read().cloned()).eq(events));
        bytes
    };
    assert!(encoded_bytes(10) < 2 * 5000 + 300);
    // Some of these find no room for a template.
    assert!(encoded_bytes(1000) < encoded_bytes(5000));
}

/// Encodes a chunk in which a later build's event stands between two of today's.
fn read_from_a_later_build(kind: impl minicbor::Encode<()>) -> Vec<EventKind> {
    let (mut whole, end) = (Vec::new(), sample::event(0, 1, EventKind::End));
    codec::put_whole(&mut whole, &end);
    codec::put_whole(&mut whole, &(0, 0, 1, kind, "a new field"));
    codec::put_whole(&mut whole, &end);
    let columns: (&[u8], &[u8], &[u8], &[u8]) = (&[0; 3], &[0; 3], &[], &whole);
    let mut events = Events::new(postcard::to_stdvec(&columns).unwrap()).unwrap();
    std::iter::from_fn(|| Some(events.read()?.kind.clone())).collect()
}

#[test]
fn new_fields_are_passed_over_and_a_new_variant_costs_only_its_event() {
    let around = |kind| [EventKind::End, kind, EventKind::End];
    let caveat = EventKind::Caveat("text".into());
    assert_eq!(read_from_a_later_build((10, "text", [1, 2])), around(caveat));
    assert_eq!(read_from_a_later_build((9999, "text", [1, 2])), around(EventKind::Lost(1)));
    let became = (14, (0, 64, 0, 8, 1, 1, false, (0, 9999, [(0, 8)])));
    assert_eq!(read_from_a_later_build(became), around(EventKind::Lost(1)));
}

#[test]
fn a_new_variant_costs_only_its_definition() {
    let site = |language| ("a.c", 7, None::<u32>, "main", language, "a+0x10", 0);
    let (mut raw, mut catalog) = (Vec::new(), Catalog::default());
    codec::put_whole(&mut raw, &(9999, "a new kind of definition"));
    codec::put_whole(&mut raw, &(0, 1, site(9999)));
    codec::put_whole(&mut raw, &(0, 2, site(0)));
    codec::define(&mut catalog, raw).unwrap();
    assert_eq!([1, 2].map(|id| catalog.site(SiteId(id)).label()), ["?", "a.c:7"]);
}
