//! The routines by which code asks where it is running. A kernel on the virtual device is host code,
//! so the runtime's own answer would be the host.

use crate::backend::virtual_device;
use crate::base::arch::Call;
use crate::base::real::Real;
use crate::{hook, real};

/// Added to a device's number, this is the default device inside its OpenMP kernels.
const MARK: i32 = 1 << 30;

/// Marks the current task of libgomp as a kernel's. The threads and tasks that it starts inherit
/// the mark, and OpenMP leaves the default device unspecified there.
pub fn mark_task(device: u32, libgomp: u64) {
    let set = real!(omp_set_default_device).require(libgomp);
    // SAFETY: that is its type.
    unsafe { std::mem::transmute::<usize, extern "C" fn(i32)>(set)(MARK + device as i32) }
}

/// The device on which the caller runs, or `None` on the host.
fn device_of(call: &Call) -> Option<u32> {
    let (latest, _) = virtual_device::running_kernel()?;
    if virtual_device::is_launching_thread() || virtual_device::is_in_image(call.pc() as usize) {
        return Some(latest);
    }
    let get = real!(omp_get_default_device).find(call.pc())?;
    // SAFETY: that is its type.
    let default = unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(get)() };
    default.checked_sub(MARK)?.try_into().ok()
}

fn answer(call: &Call, real: &Real, on_device: impl FnOnce(u32) -> u32) -> usize {
    match device_of(call) {
        Some(device) => on_device(device) as usize,
        // SAFETY: it is the routine that was called, and takes at most one argument.
        None => unsafe { call.forward_short(real.require(call.pc())) },
    }
}

/// Whether the virtual device is of this `acc_device_t`.
fn is_of_type(device_type: i32) -> u32 {
    const NOT_HOST: i32 = 4;
    const NVIDIA: i32 = 5;
    matches!(device_type, NOT_HOST | NVIDIA).into()
}

macro_rules! routines {
    ($call:ident; $($($name:ident),+ => $on_device:expr;)*) => {$($(
        hook!(#[unsafe(no_mangle)] $name => |$call| answer($call, real!($name), $on_device));
    )+)*};
}

routines! { call;
    omp_is_initial_device, omp_is_initial_device_ => |_| 0;
    omp_get_device_num, omp_get_device_num_ => |device| device;
    acc_on_device => |_| is_of_type(call.int(0));
    // SAFETY: Fortran passes the address of an integer.
    acc_on_device_h_ => |_| is_of_type(unsafe { *(call.arg(0) as *const i32) });
}
