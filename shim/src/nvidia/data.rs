//! The `__pgi_uacc_*` calls that carry one item of a directive each, and the `acc_*` data routines.

use super::text::cite;
use crate::arch::Call;
use crate::real::Real;
use crate::session::{self, Session};
use crate::{hook, memory, real, shield, thread};
use accscope_wire::records::gomp::{Construct, Map, kind};
use accscope_wire::records::nvidia::{Item, Verb, flag};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const MOST_DIMENSIONS: usize = 15;
const MOST_LINES: u32 = 10_000_000;
const MOST_BYTES: i64 = 1 << 46;

static DISTRUSTED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The item that the runtime is working on.
    pub(super) static IN_HAND: Cell<Option<Item>> = const { Cell::new(None) };
}

/// Which argument is which, counted from 0. The file and the function always come first.
struct Signature {
    verb: Verb,
    /// The host pointer, and the place for the device's.
    pointers: Option<(usize, usize)>,
    /// The number of dimensions. Their records and the element's size follow it.
    dimensions: usize,
    /// The line. The name follows it.
    line: usize,
    flags: usize,
    device: Option<usize>,
}

const ON: Signature = Signature {
    verb: Verb::On,
    pointers: Some((3, 2)),
    dimensions: 6,
    line: 11,
    flags: 14,
    device: Some(16),
};
const OFF: Signature = Signature { verb: Verb::Off, flags: 13, device: Some(15), ..ON };
const UP: Signature = Signature {
    verb: Verb::Upload,
    pointers: None,
    dimensions: 5,
    line: 8,
    flags: 10,
    device: None,
};
const DOWN: Signature = Signature { verb: Verb::Download, ..UP };

hook!(#[unsafe(no_mangle)] __pgi_uacc_dataonb => |call| item(call, real!(__pgi_uacc_dataonb), &ON));
hook!(#[unsafe(no_mangle)] __pgi_uacc_dataoffb2 => |call| item(call, real!(__pgi_uacc_dataoffb2), &OFF));
hook!(#[unsafe(no_mangle)] __pgi_uacc_dataupa => |call| item(call, real!(__pgi_uacc_dataupa), &UP));
hook!(#[unsafe(no_mangle)] __pgi_uacc_datadowna => |call| item(call, real!(__pgi_uacc_datadowna), &DOWN));

/// The arguments are not what this version was thought to pass.
struct Implausible;

fn item(call: &Call, real: &Real, signature: &Signature) -> usize {
    let real = real.require(call.pc());
    // SAFETY: `real` is the function that was called; its arguments are integers and pointers.
    let forward = || unsafe { call.forward(real) };
    let Some(session) = session_to_record() else { return forward() };
    let read = shield(|| {
        super::found_at(real);
        read(call, signature, session).unwrap_or_else(|Implausible| distrust(signature))
    });
    let Some(item) = read.flatten() else { return forward() };
    carry_out(item, session, call, forward, || {
        let place = signature.pointers.filter(|_| signature.verb == Verb::On);
        place.and_then(|(_, answer)| memory::value(call.arg(answer))).unwrap_or(0)
    })
}

/// The session, unless the runtime is calling itself or its calls cannot be read.
fn session_to_record() -> Option<Session> {
    (IN_HAND.get().is_none() && !DISTRUSTED.load(Relaxed)).then(session::current)?
}

fn carry_out(
    item: Item,
    session: Session,
    call: &Call,
    forward: impl FnOnce() -> usize,
    answer: impl FnOnce() -> u64,
) -> usize {
    IN_HAND.set(Some(item));
    let result = thread::with(|thread| thread.within(call.pc(), forward));
    IN_HAND.set(None);
    shield(|| session.announce(call, &Item { answer: answer(), ..item }, ""));
    result
}

/// An update changes no count, so doubt about its arguments costs only that update.
fn distrust(signature: &Signature) -> Option<Item> {
    if signature.pointers.is_some() && !DISTRUSTED.swap(true, Relaxed) {
        session::caveat(
            "this version of NVIDIA's runtime passes arguments that accscope does not know; from \
             here on there are no reference counts, only what the profiling interface tells",
        );
    }
    None
}

/// `None` is an item that is left to the profiling interface, or that maps nothing.
fn read(call: &Call, at: &Signature, session: Session) -> Result<Option<Item>, Implausible> {
    let pointer = at.pointers.map_or(0, |(host, _)| call.arg(host));
    // An absent optional argument comes with nothing else that is valid.
    if pointer == 0 && at.pointers.is_some() {
        return Ok(None);
    }
    let text = |index| cite(session, call.arg(index)).ok_or(Implausible);
    let (file, function, name) = (text(0)?, text(1)?, text(at.line + 1)?);
    let line = Some(call.int(at.line).unsigned_abs()).filter(|&line| line < MOST_LINES);
    let device = at.device.map_or(0, |index| call.int(index).max(0));
    let item = Item {
        file,
        function,
        name,
        pointer: pointer as u64,
        flags: u64::from(call.int(at.flags) as u32),
        line: line.ok_or(Implausible)?,
        device: u8::try_from(device).or(Err(Implausible))?.into(),
        verb: at.verb as u8,
        ..Item::default()
    };
    Ok(section(call, at.dimensions)?.map(|(shift, bytes)| Item { shift, bytes, ..item }))
}

/// The offset and length in bytes of the section whose description starts at argument `first`.
fn section(call: &Call, first: usize) -> Result<Option<(u64, u64)>, Implausible> {
    let dimensions = usize::try_from(call.int(first)).ok().filter(|&n| n <= MOST_DIMENSIONS);
    let element = call.arg(first + 2) as i64;
    let mut records = [[0_i64; 4]; MOST_DIMENSIONS];
    let records = &mut records[..dimensions.ok_or(Implausible)?];
    let bytes = zerocopy::IntoBytes::as_mut_bytes(records);
    if !(0..MOST_BYTES).contains(&element) || memory::read(call.arg(first + 1), bytes) < bytes.len()
    {
        return Err(Implausible);
    }
    let (mut start, mut last) = (0_i64, 0_i64);
    for &mut [offset, stride, size, _extent] in records {
        // Empty sections, and C's arrays of pointers to rows, are not one range of memory.
        if size <= 0 || stride < 0 {
            return Ok(None);
        }
        start = start.saturating_add(offset.saturating_mul(stride));
        last = last.saturating_add((size - 1).saturating_mul(stride));
    }
    let (shift, bytes) =
        (start.saturating_mul(element), last.saturating_add(1).saturating_mul(element));
    // A section that large is the program's fault, which the runtime is about to report.
    Ok((shift.unsigned_abs().max(bytes as u64) < MOST_BYTES as u64)
        .then_some((shift as u64, bytes as u64)))
}

/// Traces `acc_copyin` and its kin where they are NVIDIA's. `None` leaves the call to the caller.
pub fn routine(call: &Call, real: usize, construct: Construct, map: Map) -> Option<usize> {
    let verb = match construct {
        Construct::EnterData => Verb::On,
        Construct::ExitData => Verb::Off,
        Construct::Update if map.kind() & kind::TO != 0 => Verb::Upload,
        Construct::Update => Verb::Download,
        _ => return None,
    };
    let flags = match map.kind() & !kind::FORCE {
        kind::ALLOC | kind::RELEASE => flag::CREATE,
        kind::DELETE => flag::FINALIZE,
        kind::TO => flag::CREATE | flag::COPY_IN,
        kind::FROM if map.kind() & kind::FORCE != 0 => flag::COPY_OUT | flag::FINALIZE,
        kind::FROM => flag::COPY_OUT,
        _ => return None,
    };
    let session = session_to_record().filter(|_| map.host != 0 && map.size != 0)?;
    shield(|| super::is_runtime(real as u64).then(|| super::found_at(real)))??;
    let flags = flags | flag::DYNAMIC | flag::ROUTINE;
    let item =
        Item { pointer: map.host, bytes: map.size, flags, verb: verb as u8, ..Item::default() };
    // SAFETY: `real` is the routine that was called, and none takes more than four arguments.
    let forward = || unsafe { call.forward_short(real) };
    // Not every such routine returns the device address, so only the profiling interface tells it.
    Some(carry_out(item, session, call, forward, || 0))
}
