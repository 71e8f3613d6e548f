//! The `acc_*` routines, in their spellings for C, for Fortran, and for Fortran's arrays.

use super::directives::hooks;
use super::items::link;
use super::query;
use super::request::{self, Entry, State, enter};
use crate::base::arch::Call;
use crate::base::memory;
use crate::base::real::Real;
use crate::{hook, real, tap};
use Argument::*;
use accscope_wire::records::nvidia::*;

/// Where a routine has an argument, from 0.
#[derive(Clone, Copy)]
enum Argument {
    Value(usize),
    Reference(usize),
    Absent,
}

impl Argument {
    fn get(self, call: &Call) -> Option<u64> {
        match self {
            Value(index) => Some(call.arg(index) as u64),
            Reference(index) => memory::value(call.arg(index)),
            Absent => None,
        }
    }

    fn queue(self, call: &Call) -> i32 {
        match self {
            Value(index) => call.int(index),
            Reference(index) => memory::value(call.arg(index)).unwrap_or(SYNCHRONOUS),
            Absent => SYNCHRONOUS,
        }
    }
}

/// What a data routine asks for.
#[derive(Clone, Copy)]
struct Data(Action, u32);

const CREATE: Data = Data(Action::EnterData, flag::CREATE);
const COPY_IN: Data = Data(Action::EnterData, flag::CREATE | flag::COPY_IN);
const DELETE: Data = Data(Action::ExitData, 0);
const COPY_OUT: Data = Data(Action::ExitData, flag::COPY_OUT);
const FINAL_DELETE: Data = Data(Action::ExitData, flag::FINALIZE);
const FINAL_COPY_OUT: Data = Data(Action::ExitData, flag::COPY_OUT | flag::FINALIZE);
const TO_DEVICE: Data = Data(Action::Update, flag::COPY_IN);
const TO_HOST: Data = Data(Action::Update, flag::COPY_OUT);

/// Each line is the names that libgomp has too, a `|`, the others, and what carries them out.
macro_rules! routines {
    ($entry:ident; $($($shared:ident)* | $($own:ident)* => $handler:expr;)*) => {
        hooks! { $($($own => |$entry| $handler;)*)* }

        fn handler(name: &str) -> Option<fn(Entry) -> usize> {
            match name {
                $($(stringify!($shared) => Some(|$entry| $handler),)*)*
                _ => None,
            }
        }
    };
}

/// Traces a routine whose name libgomp has too, where it is NVIDIA's. `None` leaves it to the caller.
pub fn routine(call: &Call, real: &Real) -> Option<usize> {
    let handler = handler(real.name())?;
    if !super::is_in_use() {
        // Another tool may stand in front of the routine, so its own address does not tell.
        super::found_at(real!(__pgi_uacc_dataonb).find(call.pc())?);
    }
    Some(enter(call, real, handler))
}

routines! { it;
    acc_copyin acc_pcopyin acc_present_or_copyin
        | acc_copyin_ acc_pcopyin_ acc_present_or_copyin_ => data(it, COPY_IN, Absent);
    acc_copyin_async | acc_copyin_async_ acc_pcopyin_async acc_pcopyin_async_
        acc_present_or_copyin_async acc_present_or_copyin_async_ => data(it, COPY_IN, Value(2));
    acc_create acc_pcreate acc_present_or_create
        | acc_create_ acc_pcreate_ acc_present_or_create_ => data(it, CREATE, Absent);
    acc_create_async | acc_create_async_ acc_pcreate_async acc_pcreate_async_
        acc_present_or_create_async acc_present_or_create_async_ => data(it, CREATE, Value(2));
    acc_copyout | acc_copyout_ => data(it, COPY_OUT, Absent);
    acc_copyout_async | acc_copyout_async_ => data(it, COPY_OUT, Value(2));
    acc_copyout_finalize | => data(it, FINAL_COPY_OUT, Absent);
    acc_copyout_finalize_async | => data(it, FINAL_COPY_OUT, Value(2));
    acc_delete | acc_delete_ => data(it, DELETE, Absent);
    acc_delete_async | acc_delete_async_ => data(it, DELETE, Value(2));
    acc_delete_finalize | => data(it, FINAL_DELETE, Absent);
    acc_delete_finalize_async | => data(it, FINAL_DELETE, Value(2));
    acc_update_device | acc_update_device_ acc_updatein acc_updatein_ => data(it, TO_DEVICE, Absent);
    acc_update_device_async | acc_update_device_async_ acc_updatein_async acc_updatein_async_
        => data(it, TO_DEVICE, Value(2));
    acc_update_self | acc_update_self_ acc_update_host acc_update_host_ acc_updateout acc_updateout_
        => data(it, TO_HOST, Absent);
    acc_update_self_async | acc_update_self_async_ acc_update_host_async acc_update_host_async_
        acc_updateout_async acc_updateout_async_ => data(it, TO_HOST, Value(2));

    | pgf90_acc_copyin_ pgf90_acc_copyin_i8_ pgf90_acc_present_or_copyin_
        pgf90_acc_present_or_copyin_i8_ => array(it, COPY_IN, Absent);
    | pgf90_acc_copyin_async_ pgf90_acc_copyin_async_i8_ pgf90_acc_present_or_copyin_async_
        pgf90_acc_present_or_copyin_async_i8_ => array(it, COPY_IN, Reference(1));
    | pgf90_acc_create_ pgf90_acc_create_i8_ pgf90_acc_present_or_create_
        pgf90_acc_present_or_create_i8_ => array(it, CREATE, Absent);
    | pgf90_acc_create_async_ pgf90_acc_create_async_i8_ pgf90_acc_present_or_create_async_
        pgf90_acc_present_or_create_async_i8_ => array(it, CREATE, Reference(1));
    | pgf90_acc_copyout_ pgf90_acc_copyout_i8_ => array(it, COPY_OUT, Absent);
    | pgf90_acc_copyout_async_ pgf90_acc_copyout_async_i8_ => array(it, COPY_OUT, Reference(1));
    | pgf90_acc_delete_ pgf90_acc_delete_i8_ => array(it, DELETE, Absent);
    | pgf90_acc_delete_async_ pgf90_acc_delete_async_i8_ => array(it, DELETE, Reference(1));
    | pgf90_acc_update_device_ pgf90_acc_update_device_i8_ pgf90_acc_updatein_
        pgf90_acc_updatein_i8_ => array(it, TO_DEVICE, Absent);
    | pgf90_acc_update_device_async_ pgf90_acc_update_device_async_i8_ pgf90_acc_updatein_async_
        pgf90_acc_updatein_async_i8_ => array(it, TO_DEVICE, Reference(1));
    | pgf90_acc_update_self_ pgf90_acc_update_self_i8_ pgf90_acc_update_host_
        pgf90_acc_update_host_i8_ pgf90_acc_updateout_ pgf90_acc_updateout_i8_
        => array(it, TO_HOST, Absent);
    | pgf90_acc_update_self_async_ pgf90_acc_update_self_async_i8_ pgf90_acc_update_host_async_
        pgf90_acc_update_host_async_i8_ pgf90_acc_updateout_async_ pgf90_acc_updateout_async_i8_
        => array(it, TO_HOST, Reference(1));

    acc_attach | acc_attach_ pgf90_acc_attach_ pgf90_acc_attach_i8_
        => pointer(it, Role::Attach, 0, Absent);
    acc_attach_async | acc_attach_async_ pgf90_acc_attach_async_ pgf90_acc_attach_async_i8_
        __pgi_uacc_attach_asyncf => pointer(it, Role::Attach, 0, Value(1));
    acc_detach | acc_detach_ pgf90_acc_detach_ pgf90_acc_detach_i8_
        => pointer(it, Role::Detach, 0, Absent);
    acc_detach_async | acc_detach_async_ pgf90_acc_detach_async_ pgf90_acc_detach_async_i8_
        __pgi_uacc_detach_asyncf => pointer(it, Role::Detach, 0, Value(1));
    acc_detach_finalize | acc_detach_finalize_ pgf90_acc_detach_finalize_
        pgf90_acc_detach_finalize_i8_ => pointer(it, Role::Detach, flag::FINALIZE, Absent);
    acc_detach_finalize_async | acc_detach_finalize_async_ pgf90_acc_detach_finalize_async_
        pgf90_acc_detach_finalize_async_i8_ __pgi_uacc_detach_finalize_asyncf
        => pointer(it, Role::Detach, flag::FINALIZE, Value(1));

    acc_map_data | => associate(it, Value(1), Value(2));
    | acc_map_data_ => associate(it, Reference(1), Value(2));
    | pgf90_acc_map_data_ pgf90_acc_map_data_i8_ => associate(it, Value(1), Absent);
    acc_unmap_data | acc_unmap_data_ => one(it, Action::ExitData, Role::Disassociate, Absent, |call| {
        Part { host: call.arg(0) as u64, ..Part::default() }
    });
    acc_malloc | => allocate(it, 0, None);
    | acc_malloc_ => allocate(it, 1, Some(Reference(0)));
    acc_free | => free(it, Value(0));
    | acc_free_ => free(it, Reference(0));
    acc_memcpy_to_device | => copy(it, flag::COPY_IN, Value(0), Absent);
    | acc_memcpy_to_device_ => copy(it, flag::COPY_IN, Reference(0), Absent);
    acc_memcpy_to_device_async | => copy(it, flag::COPY_IN, Value(0), Value(3));
    | acc_memcpy_to_device_async_ => copy(it, flag::COPY_IN, Reference(0), Value(3));
    acc_memcpy_from_device | => copy(it, flag::COPY_OUT, Value(1), Absent);
    | acc_memcpy_from_device_ => copy(it, flag::COPY_OUT, Reference(1), Absent);
    acc_memcpy_from_device_async | => copy(it, flag::COPY_OUT, Value(1), Value(3));
    | acc_memcpy_from_device_async_ => copy(it, flag::COPY_OUT, Reference(1), Value(3));

    acc_wait acc_async_wait | => wait(it, Value(0), Absent);
    | acc_wait_ acc_async_wait_ => wait(it, Reference(0), Absent);
    acc_wait_async | acc_async_wait_async => wait(it, Value(0), Value(1));
    | acc_wait_async_ acc_async_wait_async_ => wait(it, Reference(0), Reference(1));
    acc_wait_all acc_async_wait_all | acc_wait_all_ acc_async_wait_all_ acc_waitall acc_waitall_
        acc_sync acc_sync_ => wait(it, Absent, Absent);
    acc_wait_all_async | acc_async_wait_all_async => wait(it, Absent, Value(0));
    | acc_wait_all_async_ acc_async_wait_all_async_ => wait(it, Absent, Reference(0));
    acc_async_test | => poll(it, Value(0));
    | acc_async_test_ => poll(it, Reference(0));
    acc_async_test_all | acc_async_test_all_ => poll(it, Absent);
    | acc_set_default_async => set_default_queue(it, Value(0));
    | acc_set_default_async_ => set_default_queue(it, Reference(0));

    acc_set_device_num acc_set_device_type acc_init | acc_set_device_num_ acc_set_device_type_
        acc_init_ acc_set_device acc_set_device_ acc_set_device_num2 acc_set_device_num2_
        acc_set_deviceid acc_set_deviceid_ acc_set_host_only acc_set_host_only_ acc_init_device
        acc_init_device_ __pgi_uacc_set_device_num __pgi_uacc_set_devid => select(it, Action::SetDevice);
    // The runtime keeps its table through a shutdown.
    acc_shutdown | acc_shutdown_ acc_shutdown_device acc_shutdown_device_ => select(it, Action::Other);
}

/// A routine with one part, which `describe` makes of its arguments.
fn one(
    entry: Entry,
    action: Action,
    role: Role,
    queue: Argument,
    describe: impl FnOnce(&Call) -> Part,
) -> usize {
    let before = |state: &mut State| {
        begin(state, entry, queue);
        state.open.push(role, describe(entry.call));
    };
    entry.alone(action, before, |_, _| {})
}

fn begin(state: &mut State, entry: Entry, queue: Argument) {
    state.open.head.state = state::ROUTINE;
    state.open.head.queue = state.queue(queue.queue(entry.call));
}

fn data(entry: Entry, Data(action, flags): Data, queue: Argument) -> usize {
    let [host, bytes] = [0, 1].map(|index| entry.call.arg(index) as u64);
    if host == 0 || bytes == 0 {
        return entry.alone(Action::Other, |_| {}, |_, _| {});
    }
    let flags = flags | flag::DYNAMIC;
    one(entry, action, Role::Item, queue, |_| Part { host, bytes, flags, ..Part::default() })
}

/// Its range is [learnt](measure) from the runtime, which knows the layout of its descriptors.
fn array(entry: Entry, Data(action, flags): Data, queue: Argument) -> usize {
    let flags = flags | flag::DYNAMIC;
    let describe = |call: &Call| Part { host: call.arg(0) as u64, flags, ..Part::default() };
    one(entry, action, Role::Item, queue, describe)
}

/// Completes an [`array`] from the call that the runtime turns it into.
fn measure(call: &Call, real: &Real, host: usize, offset: Option<usize>, bytes: usize) -> usize {
    request::with(|state| {
        let is_routine = state.open.head.state & state::ROUTINE != 0 && state.open.place != 0;
        let part = state.open.parts.first_mut().filter(|part| is_routine && part.bytes == 0)?;
        let start = call.arg(host).wrapping_add(offset.map_or(0, |offset| call.arg(offset)));
        (part.host, part.bytes) = (start as u64, call.arg(bytes) as u64);
        Some(())
    });
    real.require(call.pc())
}

macro_rules! measures {
    ($($name:ident => $host:literal, $offset:expr, $bytes:literal;)*) => {$(
        tap!(#[unsafe(no_mangle)] $name => |call| measure(call, real!($name), $host, $offset, $bytes));
    )*};
}

measures! {
    __pgi_uacc_userdataon => 1, Some(2), 3;
    __pgi_uacc_userdataoff => 0, Some(1), 2;
    __pgi_uacc_userupdatein => 1, None, 2;
    __pgi_uacc_userupdateout => 1, None, 2;
    __pgi_uacc_map_data => 1, Some(2), 3;
}

fn pointer(entry: Entry, role: Role, flags: u32, queue: Argument) -> usize {
    let part = Part { host: entry.call.arg(0) as u64, flags, ..Part::default() };
    link(entry, role, part, queue.queue(entry.call))
}

fn associate(entry: Entry, device: Argument, bytes: Argument) -> usize {
    one(entry, Action::EnterData, Role::Associate, Absent, |call| {
        let [other, bytes] = [device, bytes].map(|argument| argument.get(call).unwrap_or(0));
        Part { host: call.arg(0) as u64, bytes, other, ..Part::default() }
    })
}

/// `result` is where the address goes, unless it is returned.
fn allocate(entry: Entry, bytes: usize, result: Option<Argument>) -> usize {
    let bytes = entry.call.arg(bytes) as u64;
    let before = |state: &mut State| {
        begin(state, entry, Absent);
        state.open.push(Role::Item, Part { bytes, flags: flag::CREATE, ..Part::default() });
    };
    let after = |state: &mut State, returned: usize| {
        let address = result.map_or(Some(returned as u64), |result| result.get(entry.call));
        state.open.parts[0].host = address.unwrap_or(0);
    };
    entry.alone(Action::Malloc, before, after)
}

fn free(entry: Entry, address: Argument) -> usize {
    one(entry, Action::Free, Role::Item, Absent, |call| Part {
        host: address.get(call).unwrap_or(0),
        ..Part::default()
    })
}

/// The destination comes first, then the source and the size.
fn copy(entry: Entry, flags: u32, device: Argument, queue: Argument) -> usize {
    one(entry, Action::Memcpy, Role::Item, queue, |call| Part {
        host: call.arg(usize::from(flags == flag::COPY_IN)) as u64,
        bytes: call.arg(2) as u64,
        other: device.get(call).unwrap_or(0),
        flags,
        ..Part::default()
    })
}

fn wait(entry: Entry, awaited: Argument, on: Argument) -> usize {
    entry.alone(Action::Wait, |state| describe_wait(state, entry, awaited, on), |_, _| {})
}

fn describe_wait(state: &mut State, entry: Entry, awaited: Argument, on: Argument) {
    state.open.head.state = state::ROUTINE;
    state.describe_wait(&[awaited.queue(entry.call)], Some(on.queue(entry.call)));
}

/// A poll that finds its queue done orders the host after it, as a wait does.
fn poll(entry: Entry, awaited: Argument) -> usize {
    let after = |state: &mut State, is_done: usize| {
        if is_done as i32 != 0 {
            state.open.action = Action::Wait;
            describe_wait(state, entry, awaited, Absent);
        }
    };
    entry.alone(Action::Other, |_| {}, after)
}

fn set_default_queue(entry: Entry, queue: Argument) -> usize {
    let after = |state: &mut State, _| state.default_queue = state.queue(queue.queue(entry.call));
    entry.alone(Action::Other, |_| {}, after)
}

fn select(entry: Entry, action: Action) -> usize {
    entry.alone(action, |state| begin(state, entry, Absent), |_, _| query::forget_selection())
}
