//! The entry points that GCC compiles OpenMP target directives into.

use super::constructs::end_region;
use super::request::{Request, session_outside_runtime};
use super::{selection, substitute};
use crate::base::arch::Call;
use crate::base::real::Real;
use crate::{hook, real};
use accscope_wire::records::gomp::{Construct, flag};

fn construct(call: &mut Call, real: &Real, construct: Construct) -> usize {
    let real = real.require(call.pc());
    // SAFETY: `real` is the function that was called, and none takes more than nine arguments.
    let forward = |call: &Call| unsafe { call.forward(real) };
    let Some(session) = session_outside_runtime().filter(|_| selection::is_libgomp(real)) else {
        return forward(call);
    };
    let request = Request::new(construct, flag::OPENMP, selection::openmp(call, call.int(0)));
    let first = if construct == Construct::Kernel { 2 } else { 1 };
    // SAFETY: every construct passes its arrays there.
    let (_kinds, request) =
        unsafe { (substitute::translate_kinds(call, first), request.with_arrays(call, first)) };
    request.carry_out(session, call, forward)
}

hook!(#[unsafe(no_mangle)] GOMP_target_ext => |call| construct(call, real!(GOMP_target_ext), Construct::Kernel));

hook!(#[unsafe(no_mangle)] GOMP_target_data_ext => |call| {
    construct(call, real!(GOMP_target_data_ext), Construct::Data)
});

hook!(#[unsafe(no_mangle)] GOMP_target_end_data => |call| end_region(call, real!(GOMP_target_end_data)));

hook!(#[unsafe(no_mangle)] GOMP_target_update_ext => |call| {
    construct(call, real!(GOMP_target_update_ext), Construct::Update)
});

hook!(#[unsafe(no_mangle)] GOMP_target_enter_exit_data => |call| {
    const EXIT_DATA: i32 = 2;
    let direction = if call.int(5) & EXIT_DATA == 0 { Construct::EnterData } else { Construct::ExitData };
    construct(call, real!(GOMP_target_enter_exit_data), direction)
});
