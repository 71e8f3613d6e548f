//! Stopping a thread, so that the recorder can name what it passes or hold it for the user.

use crate::arch::Call;
use crate::session::{self, Session, Tail};
use crate::{memory, thread};
use accscope_wire::layout::{PEEK_WORDS, Registers, turn};
use accscope_wire::records::Record;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;
use zerocopy::IntoBytes;

/// Reads a device's memory for the recorder, and returns whether it could.
pub type DeviceReader = fn(device: u32, address: usize, buffer: &mut [u8]) -> bool;

static DEVICE_READER: OnceLock<DeviceReader> = OnceLock::new();
static MAILBOX: Lock = Lock::new();

/// For each place seen lately: its address, and how many more calls from it need no stop.
static PLACES: [(AtomicU64, AtomicU32); 1 << 15] =
    [const { (AtomicU64::new(0), AtomicU32::new(0)) }; 1 << 15];
/// How many neighbouring entries of `PLACES` a place may use.
const WAYS: usize = 4;

/// The first reader to be offered is used.
pub fn offer_device_reader(reader: DeviceReader) {
    let _ = DEVICE_READER.set(reader);
}

pub(crate) fn after_fork() {
    MAILBOX.reset();
    for (place, _) in PLACES.iter().filter(|(place, _)| place.load(Relaxed) != 0) {
        place.store(0, Relaxed);
    }
}

#[inline]
fn ways(pc: u64) -> &'static [(AtomicU64, AtomicU32)] {
    let first = (pc.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize * WAYS % PLACES.len();
    &PLACES[first..first + WAYS]
}

/// Uses up one of the calls that the recorder has let this place make without stopping.
#[inline(always)]
fn may_skip(pc: u64) -> bool {
    ways(pc).iter().find(|(place, _)| place.load(Relaxed) == pc).is_some_and(|(_, skip)| {
        // Threads may lose a decrement, which only delays a stop.
        skip.load(Relaxed).checked_sub(1).map(|left| skip.store(left, Relaxed)).is_some()
    })
}

fn grant_skips(pc: u64, count: u32) {
    let ways = ways(pc);
    let usable = |(place, _): &&(AtomicU64, AtomicU32)| [0, pc].contains(&place.load(Relaxed));
    let (place, skip) = ways.iter().find(usable).unwrap_or(&ways[pc as usize % WAYS]);
    skip.store(count, Relaxed);
    place.store(pc, Relaxed);
}

impl Session {
    /// Writes the record of a call, stopping if the place is new or the recorder has asked to.
    #[inline(always)]
    pub fn announce<R: Record>(self, call: &Call, record: &R, tail: impl Tail) {
        self.announce_as(call.pc(), call, record, tail);
    }

    /// As [`announce`](Self::announce), where the place is not the calling instruction.
    #[inline(always)]
    pub fn announce_as<R: Record>(self, place: u64, call: &Call, record: &R, tail: impl Tail) {
        if self.slot.stop_always.load(Relaxed) == 0 && may_skip(place) {
            self.emit(place, record, tail);
        } else {
            self.stop_at(place, call, record, tail);
        }
    }

    #[cold]
    fn stop_at<R: Record>(self, place: u64, call: &Call, record: &R, tail: impl Tail) {
        self.stop_as(place, &call.registers(), record, tail);
    }

    /// Writes a record, and serves the recorder's reads until it lets the thread go.
    /// It is safe in a signal handler.
    #[cold]
    pub fn stop<R: Record>(self, registers: &Registers, record: &R, tail: impl Tail) {
        self.stop_as(registers.pc, registers, record, tail);
    }

    /// Stops at a call for the recorder's answer to a record. With no answer it is 0.
    #[cold]
    pub fn ask<R: Record>(self, call: &Call, record: &R, tail: impl Tail) -> u32 {
        // As no place of the program's, so that the call's own record still stops to be named.
        self.stop_as(0, &call.registers(), record, tail)
    }

    /// As [`stop`](Self::stop), with a record about another place than the thread is at.
    #[cold]
    pub fn stop_as<R: Record>(
        self,
        place: u64,
        registers: &Registers,
        record: &R,
        tail: impl Tail,
    ) -> u32 {
        let stop = || {
            let Some(_mailbox) = MAILBOX.lock() else {
                self.emit(place, record, tail);
                return 0;
            };
            let mailbox = &self.slot.mailbox;
            store_bytes(&mailbox.registers, registers.as_bytes());
            mailbox.turn.store(turn::RECORDER, Release);
            if self.write(place, true, record, tail) {
                session::ring_doorbell();
                self.serve();
                grant_skips(place, mailbox.skip.load(Relaxed));
            }
            mailbox.answer.swap(0, Relaxed)
        };
        crate::shield(stop).unwrap_or(0)
    }

    fn serve(self) {
        let mailbox = &self.slot.mailbox;
        loop {
            match mailbox.turn.load(Acquire) {
                turn::RECORDER => {
                    let woken = wait(&mailbox.turn, turn::RECORDER, Duration::from_millis(100));
                    if !woken && !session::recorder_lives() {
                        return;
                    }
                }
                request @ (turn::PEEK_HOST | turn::PEEK_DEVICE) => {
                    mailbox.length.store(self.peek(request == turn::PEEK_DEVICE) as u32, Relaxed);
                    mailbox.turn.store(turn::RECORDER, Release);
                    wake(&mailbox.turn);
                }
                _ => return,
            }
        }
    }

    fn peek(self, on_device: bool) -> usize {
        let mailbox = &self.slot.mailbox;
        let address = mailbox.address.load(Relaxed) as usize;
        let length = (mailbox.length.load(Relaxed) as usize).min(PEEK_WORDS * 8);
        // SAFETY: `data` holds that many bytes, and the recorder leaves it alone until its turn.
        let buffer =
            unsafe { std::slice::from_raw_parts_mut(mailbox.data.as_ptr() as *mut u8, length) };
        if !on_device {
            return memory::read(address, buffer);
        }
        let device = mailbox.device.load(Relaxed);
        let read = DEVICE_READER.get().is_some_and(|reader| reader(device, address, buffer));
        if read { length } else { 0 }
    }
}

fn store_bytes(words: &[AtomicU64], bytes: &[u8]) {
    for (word, bytes) in words.iter().zip(bytes.as_chunks().0) {
        word.store(u64::from_ne_bytes(*bytes), Relaxed);
    }
}

/// Sleeps while the futex holds `value`. Returns false if the time ran out or a signal came.
fn wait(futex: &AtomicU32, value: u32, most: Duration) -> bool {
    let most = libc::timespec { tv_sec: most.as_secs() as _, tv_nsec: most.subsec_nanos().into() };
    // SAFETY: both pointers are to live values.
    unsafe { libc::syscall(libc::SYS_futex, futex.as_ptr(), libc::FUTEX_WAIT, value, &most) == 0 }
}

pub(crate) fn wake(futex: &AtomicU32) {
    // SAFETY: the pointer is to a live value.
    unsafe { libc::syscall(libc::SYS_futex, futex.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// A lock that a signal handler can ask for and a forked child can reset.
pub struct Lock {
    /// The holder's thread number plus one, or 0.
    holder: AtomicU32,
    waiting: AtomicU32,
}

pub struct Held<'a>(&'a Lock);

impl Lock {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { holder: AtomicU32::new(0), waiting: AtomicU32::new(0) }
    }

    /// `None` if this thread holds it already.
    pub fn lock(&self) -> Option<Held<'_>> {
        use std::sync::atomic::Ordering::SeqCst;
        let me = thread::with(thread::Thread::number) + 1;
        while let Err(holder) = self.holder.compare_exchange(0, me, SeqCst, SeqCst) {
            if holder == me {
                return None;
            }
            self.waiting.fetch_add(1, SeqCst);
            crate::shield(|| wait(&self.holder, holder, Duration::from_millis(100)));
            self.waiting.fetch_sub(1, SeqCst);
        }
        Some(Held(self))
    }

    /// Unlocks, for a holder that has forgotten its guard.
    pub fn release(&self) {
        drop(Held(self));
    }

    pub fn reset(&self) {
        self.holder.store(0, Release);
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        use std::sync::atomic::Ordering::SeqCst;
        self.0.holder.store(0, SeqCst);
        if self.0.waiting.load(SeqCst) > 0 {
            wake(&self.0.holder);
        }
    }
}
