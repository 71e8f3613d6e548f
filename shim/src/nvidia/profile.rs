//! The OpenACC profiling interface. A runtime finds it through `ACC_PROFLIB`.

use super::data::IN_HAND;
use super::text;
use crate::{memory, modules, real, session, shield};
use accscope_wire::records::nvidia::{Deed, Happened, ON_HOST};
use std::cell::Cell;
use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// The values of `acc_event_t` that are wanted.
mod event {
    pub const CREATE: i32 = 6;
    pub const DELETE: i32 = 7;
    pub const COMPUTE_START: i32 = 16;
    pub const COMPUTE_END: i32 = 17;
    pub const LAUNCH: i32 = 18;
    pub const UPLOAD: i32 = 20;
    pub const DOWNLOAD: i32 = 22;
    pub const ALL: [i32; 7] =
        [CREATE, DELETE, COMPUTE_START, COMPUTE_END, LAUNCH, UPLOAD, DOWNLOAD];
}

/// `acc_device_host`, on which the runtimes agree.
const DEVICE_HOST: i32 = 2;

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

thread_local! {
    /// Whether the compute construct that is under way has launched a kernel.
    static LAUNCHED: Cell<bool> = const { Cell::new(false) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn acc_register_library(
    register: Register,
    unregister: usize,
    look_up: usize,
) {
    static CALLED: AtomicBool = AtomicBool::new(false);
    let runtime = register as usize as u64;
    // A shared libgomp is traced through its own entry points, and would be counted twice. NVIDIA's
    // runtime calls once for the variable, and once for the name that it links to.
    if modules::is_within(runtime, "libgomp") || CALLED.swap(true, Relaxed) {
        return;
    }
    if session::config().is_some() {
        // A runtime that is linked statically cannot be told from the program.
        if modules::all().iter().skip(1).any(|module| module.span().contains(&(runtime as usize))) {
            super::found_at(runtime as usize);
        }
        for wanted in event::ALL {
            // SAFETY: the runtime passed the function, and the callback has the standard's type.
            unsafe { register(wanted, happened, 0) };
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
fn valid_part<T: FromBytes + IntoBytes>(address: usize) -> T {
    let mut value = T::new_zeroed();
    let bytes = value.as_mut_bytes();
    memory::read(address, bytes);
    let valid =
        i32::read_from_prefix(&bytes[offset_of!(Info, valid_bytes)..]).map_or(0, |(n, _)| n);
    let valid = usize::try_from(valid).unwrap_or(0).min(bytes.len());
    bytes[valid..].fill(0);
    value
}

extern "C" fn happened(info: usize, details: usize, _api: usize) {
    shield(|| {
        let info: Info = valid_part(info);
        let deed = match info.event {
            event::CREATE => Deed::Create,
            event::DELETE => Deed::Delete,
            event::UPLOAD => Deed::Upload,
            event::DOWNLOAD => Deed::Download,
            event::LAUNCH => Deed::Launch,
            // Not every runtime and device reports launches.
            event::COMPUTE_END if !LAUNCHED.get() => Deed::Launch,
            _ => return LAUNCHED.set(false),
        };
        let data = if deed == Deed::Launch { Data::new_zeroed() } else { valid_part(details) };
        LAUNCHED.set(LAUNCHED.get() || deed == Deed::Launch);
        let Some(session) = session::current() else { return };
        let number = u8::try_from(info.device_number).unwrap_or(0).into();
        let record = Happened {
            file: text::cite(session, info.file).unwrap_or(0),
            function: text::cite(session, info.function).unwrap_or(0),
            host: data.host,
            device_address: data.device_address,
            bytes: data.bytes,
            line: info.line.try_into().unwrap_or(0),
            device: if info.device_type == DEVICE_HOST { ON_HOST } else { number },
            deed: deed as u8,
            nested: IN_HAND.get().is_some().into(),
        };
        let name = (data.name != 0).then(|| text::read(data.name)).flatten().unwrap_or_default();
        session.emit(0, &record, name.as_slice());
    });
}
