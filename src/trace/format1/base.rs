//! A flight recorder's base in format 1, frozen. Both formats store it in MessagePack by name.

use super::events::*;
use serde::{Deserialize, Serialize, Serializer, ser};
use std::collections::BTreeMap as Map;
use std::ops::Range;

#[derive(Deserialize, Serialize)]
pub struct State {
    analysis: Analysis,
    usage: Map<ProcessId, Series>,
}

#[derive(Deserialize, Serialize)]
struct Series {
    shift: u32,
    samples: Vec<Sample>,
}

#[derive(Deserialize, Serialize)]
struct Sample {
    event: u64,
    peak: u64,
    last: u64,
}

#[derive(Deserialize, Serialize)]
struct Analysis {
    model: Model,
    found: Findings,
    detectors: Detectors,
}

#[derive(Deserialize, Serialize)]
struct Moment {
    event: u64,
    site: SiteId,
}

#[derive(Deserialize, Serialize)]
struct Model {
    run: Run,
    events: u64,
    lost: u64,
    time: u64,
    finished: bool,
    exit: Option<Exit>,
    processes: Map<ProcessId, Process>,
    bill: Bill,
    caveats: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Tally {
    count: u64,
    bytes: u64,
}

#[derive(Deserialize, Serialize)]
struct Bill {
    kernels: u64,
    uploads: Tally,
    downloads: Tally,
    page_migrations: u64,
    lines: Map<(SiteId, VarId, Direction), Tally>,
}

#[derive(Deserialize, Serialize)]
struct Process {
    info: ProcessInfo,
    ended: bool,
    exit: Option<Exit>,
    failed: Option<Moment>,
    failure_time: u64,
    at_failure: Option<Map<DeviceId, Device>>,
    dialect: Dialect,
    directives: u64,
    latest_directive: u64,
    on_host: u64,
    devices: Map<DeviceId, Device>,
    regions: Map<u32, Vec<Region>>,
    driver: DriverState,
}

#[derive(Deserialize, Serialize)]
struct Device {
    info: Option<DeviceInfo>,
    table: Table,
    raw: Map<u64, RawBlock>,
    raw_bytes: u64,
    kernels: u64,
    queues: Map<Queue, u64>,
}

#[derive(Deserialize, Serialize)]
struct RawBlock {
    bytes: u64,
    made: Moment,
}

#[derive(Deserialize, Serialize)]
struct Region {
    opened: Moment,
    directive: Directive,
    unmapped: Vec<Item>,
}

#[derive(Deserialize, Serialize)]
struct Table {
    rows: Map<u64, Mapping>,
    retired: Vec<Retired>,
    bytes: u64,
    peak_bytes: u64,
}

#[derive(Deserialize, Serialize)]
struct Retired {
    mapping: Mapping,
    removed: Moment,
    by_region: bool,
}

#[derive(Deserialize, Serialize)]
struct Mapping {
    host: u64,
    bytes: u64,
    device_address: Option<u64>,
    var: VarId,
    kind: MappingKind,
    structured: u32,
    dynamic: u32,
    permanent: bool,
    descriptor: bool,
    unknown: u8,
    made: Moment,
    ledger: Vec<Entry>,
    attachments: Vec<Attachment>,
    coherence: Option<Box<Coherence>>,
}

#[derive(Deserialize, Serialize)]
struct Attachment {
    slot: u64,
    target: u64,
    var: VarId,
    count: u32,
    made: Moment,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    change: Change,
    at: Moment,
    times: u64,
    unmatched: u32,
}

#[derive(Deserialize, Serialize)]
struct Change {
    counter: Counter,
    raises: bool,
    construct: Construct,
    clause: Clause,
}

#[derive(Deserialize, Serialize)]
pub enum Counter {
    Structured,
    Dynamic,
}

#[derive(Deserialize, Serialize)]
struct Coherence {
    spans: Vec<Span>,
    moved: [Option<Moment>; 2],
    skipped: [Option<Moment>; 2],
    skipping: Option<Moment>,
    ended: Option<(HostEnd, Moment)>,
}

#[derive(Deserialize, Serialize)]
struct Span {
    bytes: Range<u64>,
    state: Freshness,
    since: Moment,
}

#[derive(Deserialize, Serialize)]
struct DriverState {
    blocks: Blocks,
    totals: DriverTotals,
    page_source: PageSource,
}

#[derive(Deserialize, Serialize)]
struct DriverTotals {
    calls: u64,
    allocations: Tally,
    host_allocations: Tally,
    uploads: Tally,
    downloads: Tally,
    device_copies: Tally,
    memsets: Tally,
    kernels: u64,
    failures: u64,
}

#[derive(Deserialize, Serialize)]
struct Blocks {
    by_address: Map<u64, Block>,
    by_handle: Map<u64, (Block, u64)>,
    freed: Vec<Freed>,
    freed_managed: Vec<Freed>,
    abandoned: Vec<Block>,
    usage: Map<DeviceId, Usage>,
}

#[derive(Deserialize, Serialize)]
struct Block {
    address: u64,
    bytes: u64,
    memory: Memory,
    device: DeviceId,
    caller: Caller,
    var: VarId,
    made: Moment,
    owner: Owner,
    pages: Option<Box<Pages>>,
}

#[derive(Deserialize, Serialize)]
pub enum Owner {
    Itself,
    Context(u64),
    Handle(u64),
}

#[derive(Deserialize, Serialize)]
struct Freed {
    block: Block,
    at: Moment,
    with_context: bool,
}

#[derive(Deserialize, Serialize)]
struct Usage {
    bytes: u64,
    peak: u64,
}

#[derive(Deserialize, Serialize)]
struct Pages {
    runs: Vec<((u64, u64), Page)>,
    pulls: Map<(Side, Pull, SiteId), Pulled>,
    moves: u64,
    most_touches: u32,
    kernels: Range<u64>,
    advice: Vec<(Advice, Moment)>,
}

#[derive(Deserialize, Serialize)]
struct Page {
    side: Side,
    moves: u32,
    touches: u32,
}

#[derive(Deserialize, Serialize)]
struct Pulled {
    pages: u64,
    first_event: u64,
}

#[derive(Deserialize, Serialize)]
struct Findings {
    list: Vec<Finding>,
    omitted: u64,
}

#[derive(Deserialize, Serialize)]
struct Finding {
    kind: String,
    severity: String,
    variable: Option<String>,
    host: Option<u64>,
    site: SiteId,
    event: u64,
    count: u64,
    process: ProcessId,
    processes: Vec<ProcessId>,
    message: String,
    label: String,
    related: Vec<Related>,
    notes: Vec<String>,
    fix: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Related {
    site: SiteId,
    event: Option<u64>,
    label: String,
}

/// The detectors whose findings rest on the whole run. The others start afresh.
#[derive(Deserialize, Serialize)]
struct Detectors {
    #[serde(serialize_with = "nested")]
    host_freed: HostFreed,
    #[serde(serialize_with = "nested")]
    redundant_transfer: RedundantTransfers,
    #[serde(serialize_with = "nested")]
    leak: Leaks,
    #[serde(serialize_with = "nested")]
    invalid_free: InvalidFrees,
    #[serde(serialize_with = "nested")]
    page_thrash: PageThrash,
}

#[derive(Deserialize, Serialize)]
struct HostFreed {
    any: bool,
}

#[derive(Deserialize, Serialize)]
struct RedundantTransfers {
    places: Map<(ProcessId, SiteId), Vec<Waste>>,
}

#[derive(Deserialize, Serialize)]
struct Waste {
    first: Moment,
    var: VarId,
    host: u64,
    direction: Direction,
    round_trip: bool,
    count: u64,
    bytes: u64,
    nanoseconds: u64,
}

#[derive(Deserialize, Serialize)]
struct Leaks {
    kernels: u64,
    paces: Map<ProcessId, Pace>,
}

#[derive(Deserialize, Serialize)]
struct Pace {
    kernels: u64,
    thinning: u32,
    marks: Vec<u64>,
    revisited: Map<SiteId, u64>,
}

#[derive(Deserialize, Serialize)]
struct InvalidFrees {
    raw: Map<(ProcessId, u64), Allocation>,
    freed: u64,
    attempted: u64,
}

#[derive(Deserialize, Serialize)]
struct Allocation {
    address: u64,
    bytes: u64,
    var: VarId,
    made: Moment,
    freed: Option<Moment>,
}

#[derive(Deserialize, Serialize)]
struct PageThrash {
    freed: Findings,
}

/// Format 2 stores each detector's memory as a document of its own.
fn nested<T: Serialize, S: Serializer>(memory: &T, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bytes(&rmp_serde::to_vec_named(memory).map_err(ser::Error::custom)?)
}
