//! The OpenACC profiling interface. A runtime finds it through `ACC_PROFLIB`.

use super::query::DEVICE_HOST;
use super::request::{self, Gathered};
use super::text;
use crate::base::{modules, session, shield, thread};
use crate::real;
use accscope_wire::records::nvidia::{Action, ON_HOST, Part, Request, Role};
use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use zerocopy::{FromBytes, IntoBytes};

/// The values of `acc_event_t` that are wanted. `create` is not, since it comes with no address.
mod event {
    pub const DELETE: i32 = 7;
    pub const COMPUTE_START: i32 = 16;
    pub const UPLOAD: i32 = 20;
    pub const DOWNLOAD: i32 = 22;
}

/// The start of `acc_prof_info`.
#[repr(C)]
#[derive(FromBytes, IntoBytes)]
struct Info {
    event: i32,
    valid_bytes: i32,
    version: i32,
    device_type: i32,
    device_number: i32,
    thread: i32,
    queues: [isize; 2],
    file: usize,
    function: usize,
    line: i32,
    last_line: i32,
}

/// `acc_data_event_info`.
#[repr(C)]
#[derive(FromBytes, IntoBytes)]
struct Data {
    event: i32,
    valid_bytes: i32,
    parent_construct: i32,
    implicit: i32,
    tool: usize,
    name: usize,
    bytes: u64,
    host: u64,
    device_address: u64,
}

type Callback = extern "C" fn(usize, usize, usize);
type Register = unsafe extern "C" fn(i32, Callback, i32);

static REGISTERED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_on() -> bool {
    REGISTERED.load(Relaxed)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn acc_register_library(
    register: Register,
    unregister: usize,
    look_up: usize,
) {
    let runtime = register as usize as u64;
    // A shared libgomp is traced through its own entry points, and would be counted twice. NVIDIA's
    // runtime calls once for the variable, and once for the name that it links to.
    if modules::is_within(runtime, "libgomp") || REGISTERED.swap(true, Relaxed) {
        return;
    }
    if session::config().is_some() {
        // A runtime that is linked statically cannot be told from the program.
        if modules::all().iter().skip(1).any(|module| module.span().contains(&(runtime as usize))) {
            super::found_at(runtime as usize);
        }
        // SAFETY: the runtime passed the function, and the callbacks have the standard's type.
        unsafe {
            for wanted in [event::DELETE, event::UPLOAD, event::DOWNLOAD] {
                register(wanted, data_event, 0);
            }
            register(event::COMPUTE_START, compute_event, 0);
        }
    }
    // This definition may hide that of a tool that the user preloads or links.
    if let Some(next) = real!(acc_register_library).find(runtime) {
        type Next = unsafe extern "C" fn(Register, usize, usize);
        // SAFETY: the standard gives every function of that name this type.
        unsafe { std::mem::transmute::<usize, Next>(next)(register, unregister, look_up) };
    }
}

/// One of the interface's structs, with zeros beyond what its `valid_bytes` vouches for.
///
/// # Safety
/// The runtime has passed the address as such a struct's.
#[inline]
unsafe fn valid_part<T: FromBytes + IntoBytes>(address: usize) -> T {
    let mut value = T::new_zeroed();
    let bytes = value.as_mut_bytes();
    // SAFETY: the standard begins each with the event and the number of bytes that may be read.
    unsafe {
        let valid = ((address + offset_of!(Info, valid_bytes)) as *const i32).read();
        let valid = usize::try_from(valid).unwrap_or(0).min(bytes.len());
        std::ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), valid);
    }
    value
}

fn device(info: &Info) -> u16 {
    let number = u8::try_from(info.device_number).unwrap_or(0).into();
    if info.device_type == DEVICE_HOST { ON_HOST } else { number }
}

extern "C" fn data_event(info: usize, details: usize, _api: usize) {
    shield(|| {
        let session = session::current()?;
        // SAFETY: those are the callback's arguments, for the events that it is registered for.
        let (info, data) = unsafe { (valid_part::<Info>(info), valid_part::<Data>(details)) };
        let role = match info.event {
            event::UPLOAD => Role::Uploaded,
            event::DOWNLOAD => Role::Downloaded,
            _ => Role::Freed,
        };
        let Data { host, bytes, device_address: other, .. } = data;
        let name = text::cite(session, data.name).unwrap_or(0);
        request::observe(
            session,
            device(&info),
            role,
            Part { host, bytes, other, name, ..Part::default() },
        );
        Some(())
    });
}

/// Records a compute construct that no hook has seen.
extern "C" fn compute_event(info: usize, _details: usize, _api: usize) {
    if thread::with(|thread| thread.directive().is_some()) {
        return;
    }
    shield(|| {
        let session = session::current()?;
        // SAFETY: that is the callback's first argument.
        let info: Info = unsafe { valid_part(info) };
        let kernel = Request {
            file: text::cite(session, info.file).unwrap_or(0),
            function: text::cite(session, info.function).unwrap_or(0),
            line: info.line.try_into().unwrap_or(0),
            device: device(&info),
            action: Action::Kernel as u32,
            ..Gathered::NOTHING.head
        };
        session.emit(0, &kernel, "");
        session.emit(0, &Request { action: Action::End as u32, ..kernel }, "");
        Some(())
    });
}
