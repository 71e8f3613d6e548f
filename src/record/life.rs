//! A process that need not be our child: whether it still lives, and what the system lets us do to it.

/// A process, told from a later one with its pid by when it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub pid: u32,
    started: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessState {
    Running,
    /// By job control or a debugger.
    Suspended,
    Gone,
}

struct Status {
    state: char,
    session: u32,
    threads: u64,
    started: u64,
    /// As `wait` will give it, once the process has ended.
    exit_code: Option<i32>,
}

impl Identity {
    pub fn of(pid: u32) -> Self {
        Self { pid, started: status(pid).map(|status| status.started) }
    }

    pub fn life(self) -> ProcessState {
        match status(self.pid) {
            Some(status) if self.started.is_some_and(|when| when != status.started) => {
                ProcessState::Gone
            }
            // A main thread that has left shows as a zombie while the others run on.
            Some(Status { state: 'Z' | 'X', threads: ..=1, .. }) => ProcessState::Gone,
            Some(Status { state: 'T' | 't', .. }) => ProcessState::Suspended,
            Some(_) => ProcessState::Running,
            None if self.exists() => ProcessState::Running,
            None => ProcessState::Gone,
        }
    }

    /// The status of a process that has ended, until its parent collects it.
    pub fn zombie_status(self) -> Option<i32> {
        let status = status(self.pid).filter(|status| Some(status.started) == self.started)?;
        status.exit_code.filter(|_| matches!(status.state, 'Z' | 'X'))
    }

    pub fn signal(self, signal: rustix::process::Signal) {
        if let Some(pid) = self.system_pid().filter(|_| self.life() != ProcessState::Gone) {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }

    /// Reads all of `buffer` from its memory, or nothing at a bad address. `None` leaves it open.
    pub fn read(self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as _, iov_len: buffer.len() };
        // SAFETY: the kernel checks the source, and the destination is `buffer`.
        let read = unsafe { libc::process_vm_readv(self.pid as i32, &local, 1, &remote, 1, 0) };
        let is_bad = || std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT);
        match usize::try_from(read) {
            Ok(length) => (length == buffer.len()).then_some(length),
            Err(_) => is_bad().then_some(0),
        }
    }

    fn exists(self) -> bool {
        let probe = |pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH);
        self.system_pid().is_some_and(probe)
    }

    fn system_pid(self) -> Option<rustix::process::Pid> {
        rustix::process::Pid::from_raw(self.pid.try_into().ok()?)
    }
}

/// The processes of a session. A launcher gives each rank a process group, but no session.
pub fn session(leader: u32) -> impl Iterator<Item = Identity> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let status = status(pid).filter(|status| status.session == leader)?;
        Some(Identity { pid, started: Some(status.started) })
    })
}

/// A child that has ended, which is left to be collected.
pub fn ended_child() -> Option<u32> {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeros are a valid `siginfo_t`, whose pid stays 0 unless `waitid` fills it in.
    let pid = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, options);
        info.si_pid()
    };
    (pid > 0).then_some(pid as u32)
}

fn status(pid: u32) -> Option<Status> {
    let line = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes first, in brackets, and may hold anything.
    let fields = std::str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
    let fields: Vec<_> = fields.split_whitespace().collect();
    Some(Status {
        state: fields.first()?.chars().next()?,
        session: fields.get(3)?.parse().ok()?,
        threads: fields.get(17)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
        exit_code: fields.get(49).and_then(|code| code.parse().ok()),
    })
}
