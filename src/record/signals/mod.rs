//! Lets the program meet signals as it would without a wrapper.
//!
//! One that is sent to accscope alone is passed on. One that is sent to the whole process group or
//! job has reached the program already, and must not arrive twice.

mod probe;

use super::launch::Launched;
use super::life::Identity;
use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ, c_int};
use probe::SignalProbe;
use signal_hook::iterator::Signals;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const PASSED_ON: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
const STANDARD: std::ops::Range<c_int> = 1..32;

/// A bit for each signal that was ignored when accscope started, as under `nohup`.
static IGNORED: AtomicU64 = AtomicU64::new(0);

/// Runs before Rust's own start-up, which ignores SIGPIPE without a trace of what was there.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn note_ignored() {
        for signal in STANDARD {
            // SAFETY: zeros are a valid `sigaction`, and a null new action changes nothing.
            let action = unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action);
                action
            };
            IGNORED.fetch_or(u64::from(action.sa_sigaction == libc::SIG_IGN) << signal, Relaxed);
        }
    }
    note_ignored
};

/// Gives `command` the dispositions that accscope was started with, and accscope those it needs.
pub(super) fn prepare(command: &mut Command) {
    let ignored = IGNORED.load(Relaxed);
    let restore = move || {
        for signal in STANDARD {
            let action = if ignored >> signal & 1 == 1 { libc::SIG_IGN } else { libc::SIG_DFL };
            // SAFETY: neither action is a handler.
            unsafe { libc::signal(signal, action) };
        }
        Ok(())
    };
    // SAFETY: neither action is a handler, and `restore` only makes system calls.
    unsafe {
        // A trace that outgrows `ulimit -f` is an error to report, not a reason to die.
        libc::signal(SIGXFSZ, libc::SIG_IGN);
        if ignored >> SIGCHLD & 1 == 1 {
            libc::signal(SIGCHLD, libc::SIG_DFL);
        }
        command.pre_exec(restore);
    }
}

/// Catches signals in the program's stead.
pub struct Relay {
    signals: Signals,
    probe: Option<SignalProbe>,
    program: Option<Identity>,
}

impl Relay {
    /// Starts to catch, so that nothing is missed while the program starts.
    pub fn new() -> io::Result<Self> {
        // SIGCHLD only cuts the recorder's sleep short when the program ends.
        let signals = Signals::new(PASSED_ON.iter().chain(&[SIGCHLD]))?;
        Ok(Self { signals, probe: None, program: None })
    }

    pub fn serve(&mut self, launched: &Launched) {
        self.program = Some(Identity::of(launched.pid()));
        self.probe = SignalProbe::start().ok();
    }

    /// From now on signals are only noticed.
    pub fn program_ended(&mut self) {
        (self.program, self.probe) = (None, None);
    }

    /// Passes on what has come, and returns whether anything had.
    pub fn pass_on(&mut self) -> bool {
        let caught: Vec<_> = self.signals.pending().filter(|&signal| signal != SIGCHLD).collect();
        for &number in &caught {
            if !self.probe.as_mut().is_some_and(|probe| probe.also_received(number))
                && let Some(signal) = rustix::process::Signal::from_named_raw(number)
                && let Some(program) = self.program
            {
                program.signal(signal);
            }
        }
        !caught.is_empty()
    }
}

impl Drop for Relay {
    /// With the recording over, an interrupt ends a long analysis. SIGTERM stays caught: a launcher
    /// sends it to every rank when one fails, and the rest still have their traces to finish.
    fn drop(&mut self) {
        if IGNORED.load(Relaxed) >> SIGINT & 1 == 0 {
            // SAFETY: the action is not a handler.
            unsafe { libc::signal(SIGINT, libc::SIG_DFL) };
        }
    }
}
