//! OpenACC's `acc_*` routines, from C and from Fortran.

use super::arrays::described;
use super::request::{Request, one_queue, quietly, session_outside_runtime, wait_for};
use super::selection;
use crate::backend::virtual_device;
use crate::base::arch::Call;
use crate::base::real::Real;
use crate::base::session::Session;
use crate::base::thread;
use crate::{hook, real};
use accscope_wire::records::gomp::{self as wire, Construct, Map, flag, kind};

/// How a routine takes its arguments.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    C,
    /// By reference, with a 32-bit length.
    Fortran32,
    Fortran64,
    /// A descriptor in place of an address and a length.
    FortranArray,
}

use Form::*;

impl Form {
    fn int(self, call: &Call, index: usize) -> i32 {
        // SAFETY: Fortran passes the address of an integer.
        if self == C { call.int(index) } else { unsafe { *(call.arg(index) as *const i32) } }
    }

    /// The address and length that a routine was given, and the index of the next argument.
    fn range(self, call: &Call) -> (usize, usize, usize) {
        let word = |address: usize, index: usize| {
            // SAFETY: gfortran passes a descriptor or an integer of that size.
            unsafe { *(address as *const isize).add(index) }
        };
        match self {
            C => (call.arg(0), call.arg(1), 2),
            Fortran32 => (call.arg(0), self.int(call, 1) as usize, 2),
            Fortran64 => (call.arg(0), word(call.arg(1), 0) as usize, 2),
            FortranArray => {
                // The data, an offset, the element size, the rank in byte 28, a span, then a
                // stride and two bounds for each dimension.
                let field = |index| word(call.arg(0), index);
                let rank = (field(3) >> 32) as u8 as usize;
                let extent = |axis: usize| {
                    field(7 + 3 * axis).wrapping_sub(field(6 + 3 * axis)).saturating_add(1).max(0)
                };
                (
                    field(0) as usize,
                    (0..rank).map(extent).fold(field(2), isize::wrapping_mul) as usize,
                    1,
                )
            }
        }
    }
}

/// Runs `traced` with a function that forwards the call, or only forwards it.
#[inline]
fn routine(
    call: &mut Call,
    real: &Real,
    traced: impl FnOnce(Session, &mut Call, &dyn Fn(&Call) -> usize) -> usize,
) -> usize {
    let (symbol, real) = (real, real.require(call.pc()));
    if !selection::is_libgomp(real)
        && let Some(result) = crate::runtime::nvidia::routine(call, symbol)
    {
        return result;
    }
    // SAFETY: `real` is the routine that was called, and none takes more than four arguments.
    let forward = |call: &Call| unsafe { call.forward_short(real) };
    match session_outside_runtime().filter(|_| selection::is_libgomp(real)) {
        Some(session) => traced(session, call, &forward),
        None => forward(call),
    }
}

fn request<'a>(call: &Call, construct: Construct, queue: i32, extra: &'a [Map]) -> Request<'a> {
    Request { queue, extra, ..Request::new(construct, flag::ROUTINE, selection::openacc(call)) }
}

/// A routine that `describe` turns into one item and a queue.
fn simple(
    call: &mut Call,
    real: &Real,
    construct: Construct,
    describe: impl Fn(&Call) -> (Map, i32),
) -> usize {
    routine(call, real, |session, call, forward| {
        let (map, queue) = describe(call);
        request(call, construct, queue, &[map]).carry_out(session, call, forward)
    })
}

fn queue(call: &Call, form: Form, index: usize, is_async: bool) -> i32 {
    if is_async { form.int(call, index) } else { wire::SYNCHRONOUS }
}

macro_rules! data_routines {
    ($($construct:ident, $kind:expr, $is_async:literal: $($name:ident $form:ident),*;)*) => {$($(
        hook!(#[unsafe(no_mangle)] $name => |call| simple(call, real!($name), Construct::$construct, |call| {
            let (host, bytes, next) = $form.range(call);
            (described($kind, host, bytes), queue(call, $form, next, $is_async))
        }));
    )*)*};
}

data_routines! {
    EnterData, kind::TO, false: acc_copyin C, acc_pcopyin C, acc_present_or_copyin C,
        acc_copyin_32_h_ Fortran32, acc_copyin_64_h_ Fortran64, acc_copyin_array_h_ FortranArray,
        acc_present_or_copyin_32_h_ Fortran32, acc_present_or_copyin_64_h_ Fortran64,
        acc_present_or_copyin_array_h_ FortranArray;
    EnterData, kind::TO, true: acc_copyin_async C, acc_copyin_async_32_h_ Fortran32,
        acc_copyin_async_64_h_ Fortran64, acc_copyin_async_array_h_ FortranArray;
    EnterData, kind::ALLOC, false: acc_create C, acc_pcreate C, acc_present_or_create C,
        acc_create_32_h_ Fortran32, acc_create_64_h_ Fortran64, acc_create_array_h_ FortranArray,
        acc_present_or_create_32_h_ Fortran32, acc_present_or_create_64_h_ Fortran64,
        acc_present_or_create_array_h_ FortranArray;
    EnterData, kind::ALLOC, true: acc_create_async C, acc_create_async_32_h_ Fortran32,
        acc_create_async_64_h_ Fortran64, acc_create_async_array_h_ FortranArray;
    ExitData, kind::FROM, false: acc_copyout C, acc_copyout_32_h_ Fortran32,
        acc_copyout_64_h_ Fortran64, acc_copyout_array_h_ FortranArray;
    ExitData, kind::FROM, true: acc_copyout_async C, acc_copyout_async_32_h_ Fortran32,
        acc_copyout_async_64_h_ Fortran64, acc_copyout_async_array_h_ FortranArray;
    ExitData, kind::FORCE | kind::FROM, false: acc_copyout_finalize C,
        acc_copyout_finalize_32_h_ Fortran32, acc_copyout_finalize_64_h_ Fortran64,
        acc_copyout_finalize_array_h_ FortranArray;
    ExitData, kind::FORCE | kind::FROM, true: acc_copyout_finalize_async C,
        acc_copyout_finalize_async_32_h_ Fortran32, acc_copyout_finalize_async_64_h_ Fortran64,
        acc_copyout_finalize_async_array_h_ FortranArray;
    ExitData, kind::RELEASE, false: acc_delete C, acc_delete_32_h_ Fortran32,
        acc_delete_64_h_ Fortran64, acc_delete_array_h_ FortranArray;
    ExitData, kind::RELEASE, true: acc_delete_async C, acc_delete_async_32_h_ Fortran32,
        acc_delete_async_64_h_ Fortran64, acc_delete_async_array_h_ FortranArray;
    ExitData, kind::DELETE, false: acc_delete_finalize C, acc_delete_finalize_32_h_ Fortran32,
        acc_delete_finalize_64_h_ Fortran64, acc_delete_finalize_array_h_ FortranArray;
    ExitData, kind::DELETE, true: acc_delete_finalize_async C,
        acc_delete_finalize_async_32_h_ Fortran32, acc_delete_finalize_async_64_h_ Fortran64,
        acc_delete_finalize_async_array_h_ FortranArray;
    Update, kind::FORCE | kind::TO, false: acc_update_device C, acc_update_device_32_h_ Fortran32,
        acc_update_device_64_h_ Fortran64, acc_update_device_array_h_ FortranArray;
    Update, kind::FORCE | kind::TO, true: acc_update_device_async C,
        acc_update_device_async_32_h_ Fortran32, acc_update_device_async_64_h_ Fortran64,
        acc_update_device_async_array_h_ FortranArray;
    Update, kind::FORCE | kind::FROM, false: acc_update_self C, acc_update_self_32_h_ Fortran32,
        acc_update_self_64_h_ Fortran64, acc_update_self_array_h_ FortranArray;
    Update, kind::FORCE | kind::FROM, true: acc_update_self_async C,
        acc_update_self_async_32_h_ Fortran32, acc_update_self_async_64_h_ Fortran64,
        acc_update_self_async_array_h_ FortranArray;
}

/// Routines that have a line each: the construct, the item, and the queue.
macro_rules! routines {
    ($call:ident; $($($name:ident)|+ => $construct:ident, $map:expr, $queue:expr;)*) => {$($(
        hook!(#[unsafe(no_mangle)] $name => |call| {
            simple(call, real!($name), Construct::$construct, |$call| ($map, $queue))
        });
    )+)*};
}

const NOW: i32 = wire::SYNCHRONOUS;

fn upload(call: &Call) -> Map {
    Map::new(kind::TO, call.arg(1), call.arg(2), call.arg(0))
}

fn download(call: &Call) -> Map {
    Map::new(kind::FROM, call.arg(0), call.arg(2), call.arg(1))
}

fn all_queues(_: &Call) -> Map {
    wait_for(wire::NO_VALUE)
}

routines! { call;
    acc_attach => EnterData, described(kind::ATTACH, call.arg(0), 0), NOW;
    acc_attach_async => EnterData, described(kind::ATTACH, call.arg(0), 0), call.int(1);
    acc_detach => ExitData, described(kind::DETACH, call.arg(0), 0), NOW;
    acc_detach_async => ExitData, described(kind::DETACH, call.arg(0), 0), call.int(1);
    acc_detach_finalize => ExitData, described(kind::FORCE_DETACH, call.arg(0), 0), NOW;
    acc_detach_finalize_async => ExitData, described(kind::FORCE_DETACH, call.arg(0), 0), call.int(1);
    acc_map_data => EnterData, Map::new(kind::ASSOCIATE, call.arg(0), call.arg(2), call.arg(1)), NOW;
    acc_unmap_data => ExitData, Map::new(kind::DISASSOCIATE, call.arg(0), 0, 0), NOW;
    acc_free => Free, Map::new(kind::DELETE, call.arg(0), 0, 0), NOW;
    acc_memcpy_to_device => Memcpy, upload(call), NOW;
    acc_memcpy_to_device_async => Memcpy, upload(call), call.int(3);
    acc_memcpy_from_device => Memcpy, download(call), NOW;
    acc_memcpy_from_device_async => Memcpy, download(call), call.int(3);
    acc_wait | acc_async_wait => Wait, one_queue(call.int(0)), NOW;
    acc_wait_h_ => Wait, one_queue(Fortran32.int(call, 0)), NOW;
    acc_wait_async => Wait, one_queue(call.int(0)), call.int(1);
    acc_wait_async_h_ => Wait, one_queue(Fortran32.int(call, 0)), Fortran32.int(call, 1);
    acc_wait_all | acc_async_wait_all | acc_wait_all_h_ => Wait, all_queues(call), NOW;
    acc_wait_all_async => Wait, all_queues(call), call.int(0);
    acc_wait_all_async_h_ => Wait, all_queues(call), Fortran32.int(call, 0);
}

/// A poll that finds its queue done orders the host after it, as a wait does.
fn poll(call: &mut Call, real: &Real, queue: impl FnOnce(&Call) -> Map) -> usize {
    routine(call, real, |session, call, forward| {
        let done = quietly(call, forward);
        if done as i32 != 0 {
            request(call, Construct::Wait, NOW, &[queue(call)]).announce(session, call);
        }
        done
    })
}

hook!(#[unsafe(no_mangle)] acc_async_test => |call| poll(call, real!(acc_async_test), |call| one_queue(call.int(0))));
hook!(#[unsafe(no_mangle)] acc_async_test_h_ => |call| {
    poll(call, real!(acc_async_test_h_), |call| one_queue(Fortran32.int(call, 0)))
});
hook!(#[unsafe(no_mangle)] acc_async_test_all => |call| poll(call, real!(acc_async_test_all), all_queues));
hook!(#[unsafe(no_mangle)] acc_async_test_all_h_ => |call| poll(call, real!(acc_async_test_all_h_), all_queues));

hook!(#[unsafe(no_mangle)] acc_malloc => |call| routine(call, real!(acc_malloc), |session, call, forward| {
    let address = quietly(call, forward);
    if call.arg(0) != 0 {
        let block = [Map::new(kind::ALLOC, address, call.arg(0), 0)];
        request(call, Construct::Malloc, NOW, &block).announce(session, call);
        crate::check::handed_to_host(address, call.pc());
    }
    address
}));

hook!(#[unsafe(no_mangle)] acc_deviceptr => |call| routine(call, real!(acc_deviceptr), |_, call, forward| {
    let address = thread::with(|thread| thread.within(call.pc(), || forward(call)));
    crate::check::handed_to_host(address, call.pc());
    if address == 0 && virtual_device::managed::holds(call.arg(0)) { call.arg(0) } else { address }
}));

fn select(call: &mut Call, real: &Real) -> usize {
    routine(call, real, |session, call, forward| {
        let result = quietly(call, forward);
        selection::forget();
        request(call, Construct::SetDevice, NOW, &[]).announce(session, call);
        result
    })
}

fn shut_down(call: &mut Call, real: &Real) -> usize {
    routine(call, real, |session, call, forward| {
        for device in selection::in_use() {
            Request::new(Construct::Shutdown, flag::ROUTINE, device).announce(session, call);
        }
        let result = quietly(call, forward);
        selection::shut_down();
        result
    })
}

/// No transfer, and so nothing for the table.
fn copy_within_device(call: &mut Call, real: &Real) -> usize {
    routine(call, real, |_, call, forward| quietly(call, forward))
}

macro_rules! each {
    ($handler:ident: $($name:ident),*) => {$(
        hook!(#[unsafe(no_mangle)] $name => |call| $handler(call, real!($name)));
    )*};
}

each!(select: acc_set_device_num, acc_set_device_num_h_, acc_set_device_type, acc_set_device_type_h_);
each!(select: acc_init, acc_init_h_);
each!(copy_within_device: acc_memcpy_device, acc_memcpy_device_async);
each!(shut_down: acc_shutdown, acc_shutdown_h_);
