//! System calls on the program's buffers. They fail on a protected page, so it is opened first.

use super::{faults_are_unsafe, kernel_will_touch};
use crate::arch::Call;
use crate::{before, memory, thread};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The latest buffer of each thread, whose call may still be running.
static LATEST: [[AtomicUsize; 2]; 256] = [const { [const { AtomicUsize::new(0) }; 2] }; 256];

fn own_entry() -> Option<&'static [AtomicUsize; 2]> {
    LATEST.get(thread::with(thread::Thread::number) as usize)
}

/// Whether another thread may be in a system call on these addresses.
pub fn may_be_busy(addresses: &Range<usize>) -> bool {
    let own = own_entry().map(std::ptr::from_ref);
    let others = LATEST.iter().filter(|entry| Some(std::ptr::from_ref(*entry)) != own);
    others.into_iter().any(|[start, end]| {
        start.load(SeqCst) < addresses.end && addresses.start < end.load(SeqCst)
    })
}

fn note(call: &Call, buffers: &[Range<usize>], reads: bool) {
    let start = buffers.iter().map(|buffer| buffer.start).min().unwrap_or(0);
    let end = buffers.iter().map(|buffer| buffer.end).max().unwrap_or(0);
    match own_entry() {
        Some(entry) => {
            entry.iter().zip([start, end]).for_each(|(bound, value)| bound.store(value, SeqCst))
        }
        None => faults_are_unsafe(),
    }
    buffers.iter().for_each(|buffer| kernel_will_touch(buffer.clone(), reads, call));
}

fn buffer(call: &Call, address: usize, bytes: usize, reads: bool) {
    note(call, std::slice::from_ref(&(address..address.saturating_add(bytes))), reads);
}

/// An array of `iovec`.
fn vector(call: &Call, address: usize, count: usize, reads: bool) {
    const IOV_MAX: usize = 1024;
    let part = |index| memory::value::<[usize; 2]>(address.wrapping_add(16 * index));
    let parts = (0..count.min(IOV_MAX))
        .map_while(part)
        .map(|[start, bytes]| start..start.saturating_add(bytes));
    note(call, &parts.collect::<Vec<_>>(), reads);
}

fn message(call: &Call, reads: bool) {
    if let Some([_, _, parts, count]) = memory::value::<[usize; 4]>(call.arg(1)) {
        vector(call, parts, count, reads);
    }
}

before!(write, pwrite, pwrite64, send, sendto => |call| buffer(call, call.arg(1), call.arg(2), true));
before!(fwrite, fwrite_unlocked => |call| buffer(call, call.arg(0), call.arg(1).saturating_mul(call.arg(2)), true));
before!(writev, pwritev, pwritev64, pwritev2, pwritev64v2, vmsplice, process_vm_writev => |call| {
    vector(call, call.arg(1), call.int(2) as usize, true);
});
before!(sendmsg => |call| message(call, true));

before!(read, pread, pread64, recv, recvfrom, __read_chk, __pread_chk, __pread64_chk, __recv_chk, __recvfrom_chk => |call| {
    buffer(call, call.arg(1), call.arg(2), false);
});
before!(fread, fread_unlocked => |call| buffer(call, call.arg(0), call.arg(1).saturating_mul(call.arg(2)), false));
before!(__fread_chk, __fread_unlocked_chk => |call| buffer(call, call.arg(0), call.arg(2).saturating_mul(call.arg(3)), false));
before!(readv, preadv, preadv64, preadv2, preadv64v2, process_vm_readv => |call| {
    vector(call, call.arg(1), call.int(2) as usize, false);
});
before!(recvmsg => |call| message(call, false));
before!(getrandom, getentropy => |call| buffer(call, call.arg(0), call.arg(1), false));

before!(syscall => |call| match call.arg(0) as i64 {
    libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_sendto => buffer(call, call.arg(2), call.arg(3), true),
    libc::SYS_read | libc::SYS_pread64 | libc::SYS_recvfrom => buffer(call, call.arg(2), call.arg(3), false),
    libc::SYS_writev | libc::SYS_pwritev => vector(call, call.arg(2), call.int(3) as usize, true),
    libc::SYS_readv | libc::SYS_preadv => vector(call, call.arg(2), call.int(3) as usize, false),
    libc::SYS_getrandom => buffer(call, call.arg(1), call.arg(2), false),
    libc::SYS_io_setup | libc::SYS_io_uring_setup => faults_are_unsafe(),
    _ => {}
});

// These keep hold of memory after they return, or change how it is protected.
before!(mprotect, mlock, madvise => |call| crate::check::never_guard(call.arg(0)..call.arg(0).saturating_add(call.arg(1))));
before!(aio_read, aio_read64, aio_write, aio_write64, sendmmsg, recvmmsg => |_| faults_are_unsafe());
