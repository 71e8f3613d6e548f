//! A short way through for the calls that libgomp makes for every kernel.
//!
//! The driver's own code pushes the shim's out of the processor's caches, so a hook costs what it
//! takes to fetch. Inside a directive the place, the device and the context are known, and these
//! hooks only write their arguments down. Anything unusual takes the [full way](Function::call).

use super::{Function, cupti, describe, driver, graph, table};
use crate::arch::Call;
use crate::dlsym::Wrapper;
use crate::gomp::placement::{self, Current};
use crate::{hook, thread};
use accscope_wire::records::cuda::{Operation, memory, object, op, route, status};

/// The driver's device and context behind one of libgomp's devices. It starts as zeros.
#[derive(Clone, Copy)]
pub struct Binding {
    /// The [`Current::target`] that it holds for.
    target: u64,
    context: u64,
    device: u16,
}

/// Notes the thread's binding after an allocation, for which libgomp always sets the context.
#[cold]
pub(super) fn bind() {
    placement::with_current(|current| {
        if let Some(current) = current.filter(|_| !cupti::is_wanted()) {
            let (context, device) = (driver::current_context(), driver::current_device());
            let binding = Binding { target: current.target(), context, device };
            thread::with(|thread| thread.binding.set(binding));
        }
    });
}

/// A call on the short way.
#[derive(Clone, Copy)]
struct Passage<'a> {
    current: &'a Current<'a>,
    call: &'a Call,
}

impl Passage<'_> {
    #[inline(always)]
    fn arg(self, index: usize) -> u64 {
        self.call.arg(index) as u64
    }

    #[inline(always)]
    fn record(self, op: u8, detail: u8, [address, other, bytes]: [u64; 3], stream: Option<u64>) {
        let head = [op, detail, stream.is_some().into(), 0];
        record(self.current, u32::from_ne_bytes(head), address, other, bytes, stream.unwrap_or(0));
    }

    #[inline(always)]
    fn copied(self, route: u8, stream: Option<u64>) {
        self.record(op::COPY, route, [self.arg(0), self.arg(1), self.arg(2)], stream);
    }
}

/// All the hooks share this one copy, and its arguments fit in registers.
#[inline(never)]
fn record(current: &Current, head: u32, address: u64, other: u64, bytes: u64, stream: u64) {
    let [op, detail, queued, _] = head.to_ne_bytes();
    let device = thread::with(|thread| thread.binding.get().device);
    let done =
        Operation { op, detail, device, queued: queued.into(), address, other, bytes, stream };
    current.session.emit(current.pc, &done, "");
}

#[inline(always)]
fn pass(
    function: &Function,
    (real, count): (usize, usize),
    call: &mut Call,
    before: impl FnOnce(Passage),
    after: impl FnOnce(Passage),
) -> usize {
    placement::with_current(
        #[inline(always)]
        |current| {
            let (binding, nested) = thread::with(|t| (t.binding.get(), t.in_driver.get()));
            let is_usual = |current: &&Current| {
                binding.target == current.target() && !nested && !graph::may_capture()
            };
            let Some(current) = current.filter(is_usual) else { return function.call(call, real) };
            let passage = Passage { current, call };
            thread::with(|thread| thread.in_driver.set(true));
            before(passage);
            // SAFETY: `real` is the function that was called, which takes that many integers.
            let result = unsafe { call.forward_counted(real, count) };
            match result as u32 {
                status::SUCCESS => after(passage),
                status => function.failed(current.session, call, status),
            }
            thread::with(|thread| thread.in_driver.set(false));
            result
        },
    )
}

/// Each line is `NAME(COUNT OF ARGUMENTS) => BEFORE THE CALL, AFTER ITS SUCCESS;`.
macro_rules! hooks {
    ($($name:ident($count:literal) => $before:expr, $after:expr;)*) => {
        $(#[allow(non_snake_case)]
        mod $name {
            use super::*;
            pub static WRAPPER: Wrapper = Wrapper::new(entry);
            hook!(entry => |call| {
                pass(&table::$name::FUNCTION, (WRAPPER.real(), $count), call, $before, $after)
            });
        })*

        pub(super) fn wrapper(name: &str) -> Option<&'static Wrapper> {
            match name {
                $(stringify!($name) => Some(&$name::WRAPPER),)*
                _ => None,
            }
        }
    };
}

hooks! {
    cuMemAlloc_v2(2) => |_| {}, |it| {
        // SAFETY: the driver has written the address there.
        let address = unsafe { describe::word(it.call.arg(0)) };
        let context = thread::with(|thread| thread.binding.get().context);
        it.record(op::ALLOC, memory::DEVICE, [address, context, it.arg(1)], None);
    };
    // Once a free has returned, another thread may be given its address and say so first.
    cuMemFree_v2(1) => |it| if it.arg(0) != 0 {
        it.record(op::FREE, memory::DEVICE, [it.arg(0), 0, 0], None);
    }, |_| {};
    cuMemcpyHtoD_v2(3) => |_| {}, |it| it.copied(route::UPLOAD, None);
    cuMemcpyDtoH_v2(3) => |_| {}, |it| it.copied(route::DOWNLOAD, None);
    cuMemcpyHtoDAsync_v2(4) => |_| {}, |it| it.copied(route::UPLOAD, Some(it.arg(3)));
    cuMemcpyDtoHAsync_v2(4) => |_| {}, |it| it.copied(route::DOWNLOAD, Some(it.arg(3)));
    cuLaunchKernel(11) => |_| {}, |it| {
        placement::launched();
        it.record(op::LAUNCH, 0, [it.arg(0), 0, 0], Some(it.arg(8)));
    };
    cuStreamSynchronize(1) => |_| {}, |it| {
        it.record(op::SYNCHRONIZE, object::STREAM, [it.arg(0), 0, 0], None);
    };
}
