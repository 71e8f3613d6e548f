//! Runs a command on a terminal of its own, types at it, and waits for what its screen shows.

use super::command::holds_in_time;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

/// What terminals send for keys that are not letters.
pub mod key {
    pub const DOWN: &str = "\x1b[B";
    pub const RIGHT: &str = "\x1b[C";
    pub const LEFT: &str = "\x1b[D";
    pub const ENTER: &str = "\r";
    pub const ESCAPE: &str = "\x1b";
}

/// The command is killed when this is dropped.
pub struct Pty {
    child: Child,
    /// `None` after a hang-up.
    ours: Option<File>,
    theirs: OwnedFd,
    emulator: vt100::Parser,
    received: Vec<u8>,
}

impl Pty {
    /// The terminal is a UTF-8 xterm, unless the command's environment says otherwise.
    pub fn start(command: &mut Command, columns: u16, rows: u16) -> Self {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
        rustix::fs::fcntl_setfl(&ours, OFlags::NONBLOCK).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(ptsname(&ours, []).unwrap(), flags, Mode::empty()).unwrap();
        tcsetwinsize(&ours, winsize(columns, rows)).unwrap();
        for (name, value) in [("TERM", "xterm-256color"), ("LC_ALL", "C.UTF-8"), ("COLORFGBG", "")]
        {
            if command.get_envs().all(|(set, _)| set != name) {
                command.env(name, value);
            }
        }
        let end = || theirs.try_clone().unwrap();
        let take_control = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: `take_control` only makes system calls.
        let child =
            unsafe { command.stdin(end()).stdout(end()).stderr(end()).pre_exec(take_control) };
        let emulator = vt100::Parser::new(nonzero(rows), nonzero(columns), 0);
        Self {
            child: child.spawn().unwrap(),
            ours: Some(ours.into()),
            theirs,
            emulator,
            received: Vec::new(),
        }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.ours.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.press(&format!("\x1b[200~{text}\x1b[201~"))
    }

    /// Clicks on the first place where the screen shows `text`.
    #[track_caller]
    pub fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.expect(text);
        let place =
            |(y, row): (usize, &str)| Some((row[..row.find(text)?].chars().count() + 1, y + 1));
        let (x, y) = screen.lines().enumerate().find_map(place).unwrap();
        self.press(&format!("\x1b[<0;{x};{y}M\x1b[<0;{x};{y}m"))
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.receive();
        self.emulator.set_size(nonzero(rows), nonzero(columns));
        tcsetwinsize(&self.theirs, winsize(columns, rows)).unwrap();
        self
    }

    /// Waits for a whole frame that shows `text`, and returns it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        self.expect_that(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn expect_no(&mut self, text: &str) -> String {
        self.expect_that(&format!("no {text}"), |screen| !screen.contains(text))
    }

    #[track_caller]
    pub fn expect_that(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let mut shown = false;
        holds_in_time(|| {
            let ended = self.child.try_wait().unwrap().is_some();
            self.receive();
            shown = !self.is_mid_frame() && holds(&self.text());
            shown || ended
        });
        assert!(shown, "waited in vain for `{what}` on this screen:\n{}", self.text());
        self.text()
    }

    fn receive(&mut self) {
        let known = self.received.len();
        if let Some(ours) = &mut self.ours {
            // It ends with an error when there is no more for now.
            let _ = ours.read_to_end(&mut self.received);
        }
        self.emulator.process(&self.received[known..]);
    }

    /// Frames are bracketed as synchronised updates.
    fn is_mid_frame(&self) -> bool {
        let last = |mark: &[u8]| memchr::memmem::rfind(&self.received, mark);
        last(b"\x1b[?2026h") > last(b"\x1b[?2026l")
    }

    fn text(&self) -> String {
        let rows = self.screen().rows(0, self.screen().size().1.get());
        rows.map(|row| format!("{}\n", row.trim_end())).collect()
    }

    /// The cells with their styles, as of the latest wait.
    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// Every byte that the terminal has been sent.
    pub fn received(&self) -> &[u8] {
        &self.received
    }

    /// Whether the terminal is as a shell expects to find it.
    pub fn is_restored(&mut self) -> bool {
        self.receive();
        let (screen, modes) = (self.screen(), tcgetattr(&self.theirs).unwrap().local_modes);
        modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
            && !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    }

    pub fn is_stopped(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()));
        status.unwrap().contains("State:\tT")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        rustix::process::kill_process(self.pid(), signal).unwrap();
        self
    }

    /// Closes the terminal, as a lost ssh connection does.
    pub fn hang_up(&mut self) -> &mut Self {
        self.ours = None;
        self
    }

    /// Waits for the command's end, and returns its status as a shell gives it.
    #[track_caller]
    pub fn wait(&mut self) -> i32 {
        let ended = holds_in_time(|| {
            self.receive();
            self.child.try_wait().unwrap().is_some()
        });
        assert!(ended, "the command hangs on this screen:\n{}", self.text());
        assert!(self.ours.is_none() || self.is_restored(), "the terminal was not restored");
        let status = self.child.wait().unwrap();
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn winsize(columns: u16, rows: u16) -> Winsize {
    Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }
}

fn nonzero(size: u16) -> NonZeroU16 {
    NonZeroU16::new(size).unwrap()
}
