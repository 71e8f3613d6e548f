//! An idle process beside the program, which tells whether a signal went to more than accscope.
//!
//! Nothing in a signal says whether it was sent to a process or to its group. Nobody addresses the
//! probe by itself, so if it got the signal too, then so did the program.

use libc::c_int;
use std::ffi::CStr;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// Unlike accscope's, so that `pkill accscope` passes the probe by.
const NAME: &CStr = c"signal-witness";
/// A scheduler signals the processes of a job one by one.
const GRACE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 50_000_000 };

unsafe extern "C" {
    /// glibc's pointer to the first of the command line's strings, which follow one another.
    static program_invocation_name: *mut u8;
}

pub struct SignalProbe {
    pid: libc::pid_t,
    line: UnixStream,
}

impl SignalProbe {
    pub fn start() -> io::Result<Self> {
        let (line, theirs) = UnixStream::pair()?;
        line.set_read_timeout(Some(Duration::from_secs(2)))?;
        let command_line = std::env::args_os().map(|word| word.len() + 1).sum();
        let open = std::fs::read_dir("/proc/self/fd")?.flatten();
        let open = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let others: Vec<c_int> = open.filter(|&file| file != theirs.as_raw_fd()).collect();
        // SAFETY: the child makes only system calls and writes to its own command line, which has
        // that length; it never returns to code that owns the descriptors that it closes.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            // SAFETY: as above.
            0 => unsafe {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::sigprocmask(libc::SIG_SETMASK, &all, std::ptr::null_mut());
                others.iter().for_each(|&file| _ = libc::close(file));
                rename(std::slice::from_raw_parts_mut(program_invocation_name, command_line));
                answer(&theirs);
                libc::_exit(0)
            },
            pid => Ok(Self { pid, line }),
        }
    }

    pub fn also_received(&mut self, signal: c_int) -> bool {
        let mut byte = [signal as u8];
        self.line.write_all(&byte).and_then(|()| self.line.read_exact(&mut byte)).is_ok()
            && byte == [1]
    }
}

impl Drop for SignalProbe {
    fn drop(&mut self) {
        if let Some(pid) = rustix::process::Pid::from_raw(self.pid) {
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
            let _ = rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::empty());
        }
    }
}

fn rename(command_line: &mut [u8]) {
    let _ = rustix::thread::set_name(NAME);
    command_line.fill(0);
    let length = NAME.count_bytes().min(command_line.len().saturating_sub(1));
    command_line[..length].copy_from_slice(&NAME.to_bytes()[..length]);
}

/// Says of each signal that it is asked about whether it is pending, until accscope is gone.
fn answer(mut line: &UnixStream) {
    let mut byte = [0];
    while line.read_exact(&mut byte).is_ok() {
        // SAFETY: zeros are an empty set, and the pointers are to live values or null.
        let got = unsafe {
            let mut wanted = std::mem::zeroed();
            libc::sigaddset(&mut wanted, byte[0].into());
            libc::sigtimedwait(&wanted, std::ptr::null_mut(), &GRACE) > 0
        };
        if line.write_all(&[got.into()]).is_err() {
            break;
        }
    }
}
