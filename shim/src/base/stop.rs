//! Stopping a thread, so that the recorder can name what it passes or hold it for the user.

use crate::base::arch::Call;
use crate::base::futex::{Lock, wait, wake};
use crate::base::session::{self, Session, Tail, Timing};
use crate::base::{memory, places, stack, thread};
use accscope_wire::arch::Registers;
use accscope_wire::layout::{Backoff, PEEK_WORDS, turn};
use accscope_wire::records::Record;
use accscope_wire::ring::Filler;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::IntoBytes;

/// Reads a device's memory for the recorder, and returns whether it could.
pub type DeviceReader = fn(device: u32, address: usize, buffer: &mut [u8]) -> bool;

static DEVICE_READER: OnceLock<DeviceReader> = OnceLock::new();
static MAILBOX: Lock = Lock::new();
/// The [`Stop`] that a thread has run ahead of, or zeros. That thread's call may take long, so
/// whichever takes the mailbox next sees it to its end.
static LEFT_BEHIND: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

struct Stop {
    place: u64,
    /// Of the record and its callers, or 0.
    digest: u64,
}

/// On a GPU a stopped thread stays awake this long, as it does for a kernel. A processor that has
/// slept takes milliseconds to regain its speed.
const AWAKE: Duration = Duration::from_millis(3);

/// The first reader to be offered is used.
pub fn offer_device_reader(reader: DeviceReader) {
    let _ = DEVICE_READER.set(reader);
}

/// # Safety
/// This is a forked child, whose one thread is at no stop.
pub(crate) unsafe fn after_fork() {
    // SAFETY: the caller's promise.
    unsafe { MAILBOX.reset() };
    LEFT_BEHIND[0].store(0, Relaxed);
    places::after_fork();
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
        self.announce_ahead(|| false, place, call, record, tail);
    }

    /// As [`announce_as`](Self::announce_as), but may hide a stop behind a GPU's work: the thread
    /// carries its call out meanwhile, and must then [catch up](Self::catch_up).
    ///
    /// `is_harmless` says whether the call will leave the process alive and its callers' frames as
    /// they are.
    #[inline(always)]
    pub fn announce_ahead<R: Record>(
        self,
        is_harmless: impl FnOnce() -> bool,
        place: u64,
        call: &Call,
        record: &R,
        tail: impl Tail,
    ) {
        if self.slot.stop_always.load(Relaxed) == 0 && places::may_skip(place) {
            self.emit(place, record, tail);
        } else {
            self.stop_at(is_harmless, place, call, record, tail);
        }
    }

    /// On a GPU, a stop that would only repeat the place's last is left out. The virtual device
    /// makes it, which keeps a loop's first events in step with the program's output.
    #[cold]
    #[inline(never)]
    fn stop_at<R: Record>(
        self,
        is_harmless: impl FnOnce() -> bool,
        place: u64,
        call: &Call,
        record: &R,
        tail: impl Tail,
    ) {
        let registers = call.registers();
        if !session::is_on_gpu() || self.slot.stop_always.load(Relaxed) != 0 {
            self.stop_as(place, &registers, record, tail);
            return;
        }
        let is_allowed = self.slot.may_run_ahead.load(Relaxed) != 0
            && session::config().is_some_and(|config| config.checks == 0);
        crate::base::shield(|| {
            let words: Vec<_> = (0..tail.words()).map(|_| AtomicU64::new(0)).collect();
            tail.fill(&mut Filler(&words));
            let words: Vec<_> = words.into_iter().map(AtomicU64::into_inner).collect();
            let mix = |digest, bytes| xxh3_64_with_seed(bytes, digest);
            let parts = [record.as_bytes(), words.as_bytes()];
            let digest = parts.into_iter().fold(stack::identify(call), mix);
            if places::repeats(place, digest) {
                self.emit(place, record, words.as_slice());
            } else {
                let runs_ahead = is_allowed && is_harmless();
                self.begin(
                    runs_ahead,
                    Stop { place, digest },
                    &registers,
                    record,
                    words.as_slice(),
                );
            }
        });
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
        self.begin(false, Stop { place, digest: 0 }, registers, record, tail)
    }

    fn begin<R: Record>(
        self,
        runs_ahead: bool,
        stop: Stop,
        registers: &Registers,
        record: &R,
        tail: impl Tail,
    ) -> u32 {
        let begin = || {
            let Some(_mailbox) = MAILBOX.lock() else {
                self.emit(stop.place, record, tail);
                return 0;
            };
            self.finish_left_behind();
            let mailbox = &self.slot.mailbox;
            Filler(&mailbox.registers).push_bytes(registers.as_bytes());
            mailbox.turn.store(turn::RECORDER, Release);
            if !self.write(stop.place, Timing::Stopped, record, tail) {
                return 0;
            }
            session::ring_doorbell();
            if !runs_ahead {
                return self.finish(stop);
            }
            LEFT_BEHIND[0].store(stop.place, Relaxed);
            LEFT_BEHIND[1].store(stop.digest, Relaxed);
            thread::with(|thread| thread.is_ahead.set(true));
            0
        };
        crate::base::shield(begin).unwrap_or(0)
    }

    /// Waits for the end of a stop that this thread has run ahead of, if there is one.
    #[inline(always)]
    pub fn catch_up(self) {
        #[cold]
        #[inline(never)]
        fn wait(session: Session) {
            thread::with(|thread| thread.is_ahead.set(false));
            crate::base::shield(|| MAILBOX.lock().map(|_mailbox| session.finish_left_behind()));
        }
        if thread::with(|thread| thread.is_ahead.get()) {
            wait(self);
        }
    }

    fn finish_left_behind(self) {
        let [place, digest] = LEFT_BEHIND.each_ref().map(|word| word.swap(0, Relaxed));
        if place != 0 {
            self.finish(Stop { place, digest });
        }
    }

    /// Returns the recorder's answer.
    fn finish(self, Stop { place, digest }: Stop) -> u32 {
        let mailbox = &self.slot.mailbox;
        self.serve();
        places::stopped(place, digest, Backoff(mailbox.backoff.load(Relaxed)));
        mailbox.answer.swap(0, Relaxed)
    }

    fn serve(self) {
        let mailbox = &self.slot.mailbox;
        let awake = session::is_on_gpu().then(Instant::now);
        loop {
            match mailbox.turn.load(Acquire) {
                turn::RECORDER if awake.is_some_and(|since| since.elapsed() < AWAKE) => {
                    std::thread::yield_now();
                }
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
