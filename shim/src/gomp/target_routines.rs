//! OpenMP's `omp_target_*` routines, of libgomp and of libomptarget. Fortran calls them by their C
//! names too.

use super::request::{Request, session_outside_runtime};
use super::selection;
use crate::arch::Call;
use crate::real::Real;
use crate::session::Session;
use crate::{device, hook, llvm, real};
use accscope_wire::records::gomp::{Construct, Map, ON_HOST, flag, kind};

/// What a routine did to a device.
type Deed = (Construct, u16, Map);

/// These routines return their failures, so each is recorded once its result is known.
fn routine(
    call: &mut Call,
    real: &Real,
    describe: impl FnOnce(&Call, usize) -> Option<Deed>,
) -> usize {
    let real = real.require(call.pc());
    // SAFETY: `real` is the routine that was called, and none takes more than seven arguments.
    let forward = |call: &Call| unsafe { call.forward(real) };
    let allocates_on = |call: &Call| {
        (Some(real) == real!(omp_target_alloc).find(call.pc()) && llvm::is_runtime(real))
            .then(|| device(call, 1))?
    };
    let Some(session) = recording(real) else {
        return forward(call);
    };
    let result = super::request::quietly(call, |call| match allocates_on(call) {
        Some(device) => llvm::checks::on_device(device, || forward(call)),
        None => forward(call),
    });
    if let Some(deed) = describe(call, result) {
        announce(deed, session, call);
    }
    result
}

fn recording(real: usize) -> Option<Session> {
    session_outside_runtime().filter(|_| selection::is_libgomp(real) || llvm::is_runtime(real))
}

fn announce((construct, device, map): Deed, session: Session, call: &Call) {
    let request = Request::new(construct, flag::OPENMP | flag::ROUTINE, device);
    Request { extra: &[map], ..request }.announce(session, call);
}

/// The device that an argument names, unless it names the host.
fn device(call: &Call, index: usize) -> Option<u16> {
    let number = Some(call.int(index)).filter(|&number| number >= 0)?;
    let is_llvms = real!(omp_target_alloc).find(call.pc()).is_some_and(llvm::is_runtime);
    let device =
        if is_llvms { llvm::choose(call, number.into()) } else { selection::openmp(call, number) };
    Some(device).filter(|&device| device != ON_HOST)
}

fn succeeded(result: usize) -> Option<()> {
    (result as i32 == 0).then_some(())
}

hook!(#[unsafe(no_mangle)] omp_target_alloc => |call| routine(call, real!(omp_target_alloc), |call, address| {
    let device = device(call, 1).filter(|_| call.arg(0) != 0)?;
    device::handed_to_host(address, call.pc());
    Some((Construct::Malloc, device, Map::new(kind::ALLOC, address, call.arg(0), 0)))
}));

// A bad free is fatal, so this one is recorded first.
hook!(#[unsafe(no_mangle)] omp_target_free => |call| {
    let real = real!(omp_target_free);
    if let Some(session) = recording(real.require(call.pc()))
        && let Some(device) = device(call, 1)
    {
        announce((Construct::Free, device, Map::new(kind::DELETE, call.arg(0), 0, 0)), session, call);
    }
    routine(call, real, |_, _| None)
});

hook!(#[unsafe(no_mangle)] omp_target_memcpy => |call| routine(call, real!(omp_target_memcpy), |call, result| {
    succeeded(result)?;
    let (to, from) = (call.arg(0).wrapping_add(call.arg(3)), call.arg(1).wrapping_add(call.arg(4)));
    match (device(call, 5), device(call, 6)) {
        (Some(device), None) => Some((Construct::Memcpy, device, Map::new(kind::TO, from, call.arg(2), to))),
        (None, Some(device)) => Some((Construct::Memcpy, device, Map::new(kind::FROM, to, call.arg(2), from))),
        _ => None,
    }
}));

hook!(#[unsafe(no_mangle)] omp_target_associate_ptr => |call| routine(call, real!(omp_target_associate_ptr), |call, result| {
    succeeded(result)?;
    let map = Map::new(kind::ASSOCIATE, call.arg(0), call.arg(2), call.arg(1).wrapping_add(call.arg(3)));
    Some((Construct::EnterData, device(call, 4)?, map))
}));

hook!(#[unsafe(no_mangle)] omp_target_disassociate_ptr => |call| routine(call, real!(omp_target_disassociate_ptr), |call, result| {
    succeeded(result)?;
    Some((Construct::ExitData, device(call, 1)?, Map::new(kind::DISASSOCIATE, call.arg(0), 0, 0)))
}));
