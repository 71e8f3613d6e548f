//! A thread that waits at its process's mailbox, and reads memory for the recorder meanwhile.

#![forbid(unsafe_code)]

use super::life::{Identity, ProcessState};
use super::shared::{wait, wake};
use crate::event::DeviceId;
use accscope_wire::arch::Registers;
use accscope_wire::layout::{Backoff, Mailbox, PEEK_WORDS, turn};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// How long a running thread may take over one read.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Which copy of the data to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Host,
    Device(DeviceId),
}

#[derive(Clone, Copy)]
pub struct Stopped<'a> {
    pub(super) mailbox: &'a Mailbox,
    pub(super) process: Identity,
}

impl Stopped<'_> {
    pub fn registers(&self) -> Registers {
        zerocopy::transmute!(self.mailbox.registers.each_ref().map(|word| word.load(Relaxed)))
    }

    /// Fills as much of `buffer` as can be read from `address`, and returns how much that was.
    pub fn read(&self, side: Side, address: u64, buffer: &mut [u8]) -> usize {
        // That saves waking the thread, where the system allows it.
        if side == Side::Host
            && let Some(length) = self.process.read(address, buffer)
        {
            return length;
        }
        let mut done = 0;
        for part in buffer.chunks_mut(PEEK_WORDS * 8) {
            let length = self.peek(side, address.wrapping_add(done as u64), part);
            done += length;
            if length < part.len() {
                break;
            }
        }
        done
    }

    fn peek(&self, side: Side, address: u64, buffer: &mut [u8]) -> usize {
        let mailbox = self.mailbox;
        if mailbox.turn.load(Acquire) != turn::RECORDER {
            return 0;
        }
        let (request, device) = match side {
            Side::Host => (turn::PEEK_HOST, 0),
            Side::Device(device) => (turn::PEEK_DEVICE, device),
        };
        mailbox.device.store(device.into(), Relaxed);
        mailbox.address.store(address, Relaxed);
        mailbox.length.store(buffer.len() as u32, Relaxed);
        mailbox.turn.store(request, Release);
        wake(&mailbox.turn);
        if !self.await_answer(request) {
            return 0;
        }
        let length = (mailbox.length.load(Relaxed) as usize).min(buffer.len());
        for (bytes, word) in buffer[..length].chunks_mut(8).zip(&mailbox.data) {
            bytes.copy_from_slice(&word.load(Relaxed).to_ne_bytes()[..bytes.len()]);
        }
        length
    }

    fn await_answer(&self, request: u32) -> bool {
        let (turn, asked) = (&self.mailbox.turn, Instant::now());
        loop {
            wait(turn, request, Duration::from_millis(20));
            if turn.load(Acquire) != request {
                return true;
            }
            if self.process.life() != ProcessState::Running || asked.elapsed() > TIMEOUT {
                return false;
            }
        }
    }

    /// Answers the question that the thread has stopped with.
    pub(super) fn answer(&self, answer: u32) {
        self.mailbox.answer.store(answer, Relaxed);
    }

    /// Lets the thread go.
    ///
    /// Returns false while the thread has yet to answer a read that timed out.
    pub(super) fn resume(&self, backoff: Backoff) -> bool {
        let mailbox = self.mailbox;
        mailbox.backoff.store(backoff.0, Relaxed);
        let before = mailbox.turn.compare_exchange(turn::RECORDER, turn::RESUME, Release, Relaxed);
        wake(&mailbox.turn);
        !matches!(before, Err(turn::PEEK_HOST | turn::PEEK_DEVICE))
    }
}
