//! The terminal that a live run's program has to itself.

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::pty::OpenptFlags;
use rustix::termios::Winsize;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

/// Output is left to gather for this long, so that a chatty program makes fewer events.
const OUTPUT_DELAY: Duration = Duration::from_micros(300);

pub struct Pty {
    ours: OwnedFd,
    /// Held open, so that the program can close and reopen its end.
    theirs: OwnedFd,
}

impl Pty {
    pub fn open() -> io::Result<Self> {
        let ours =
            rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        rustix::pty::grantpt(&ours)?;
        rustix::pty::unlockpt(&ours)?;
        rustix::fs::fcntl_setfl(&ours, OFlags::NONBLOCK)?;
        let name = rustix::pty::ptsname(&ours, Vec::new())?;
        let theirs =
            rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        let pty = Self { ours, theirs };
        let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0);
        let (columns, rows) = size.map_or((80, 24), |size| (size.ws_col, size.ws_row));
        pty.resize(columns, rows);
        Ok(pty)
    }

    /// What makes this a command's terminal, in a session of its own.
    pub fn attachment(&self) -> io::Result<impl FnOnce(&mut Command) + use<>> {
        let (stdin, stdout) = (self.theirs.try_clone()?, self.theirs.try_clone()?);
        let stderr = self.theirs.try_clone()?;
        let take_control = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        Ok(move |command: &mut Command| {
            // SAFETY: `take_control` only makes system calls.
            unsafe { command.stdin(stdin).stdout(stdout).stderr(stderr).pre_exec(take_control) };
        })
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let size = Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = rustix::termios::tcsetwinsize(&self.ours, size);
    }

    /// Some of the program's output, if any is waiting.
    pub fn read(&self) -> Option<Vec<u8>> {
        let mut buffer = [0; 4096];
        let length = rustix::io::read(&self.ours, &mut buffer).ok().filter(|&length| length > 0)?;
        Some(buffer[..length].to_vec())
    }

    /// Takes as much from the front of `input` as the terminal has room for.
    pub fn write(&self, input: &mut Vec<u8>) {
        if !input.is_empty() {
            input.drain(..rustix::io::write(&self.ours, input).unwrap_or(0));
        }
    }

    /// Waits a short while, and returns whether there is output.
    pub fn await_output(&self) -> bool {
        std::thread::sleep(OUTPUT_DELAY);
        let most = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        rustix::event::poll(&mut [PollFd::new(&self.ours, PollFlags::IN)], Some(&most)) == Ok(1)
    }
}
