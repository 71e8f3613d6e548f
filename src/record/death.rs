//! Whether a signal killed a process that is not our child, as in a script or under a launcher.

use super::life::Identity;
use crate::event::{Exit, UNKNOWN_SIGNAL};
use rustix::process::{Pid, PidfdFlags, Resource};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;

pub struct DeathWatch {
    process: Identity,
    pidfd: Option<OwnedFd>,
}

impl DeathWatch {
    /// To be made while the process lives.
    pub fn new(process: Identity) -> Self {
        let pid = process.pid.try_into().ok().and_then(Pid::from_raw);
        let pidfd = pid.and_then(|pid| rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok());
        // Half of the descriptors are left for the files that names are read from.
        let limit = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self { process, pidfd: pidfd.filter(|fd| (fd.as_raw_fd() as u64) < limit / 2) }
    }

    /// The signal that killed the process, which has gone. Where the kernel no longer has its status,
    /// `orderly` decides: whether the shim saw it call `exit` or `exec`.
    pub fn signal(&self, orderly: bool) -> Option<Exit> {
        match self.process.zombie_status().or_else(|| self.reaped_status()) {
            Some(status) => std::process::ExitStatus::from_raw(status).signal().map(Exit::Signal),
            None => (!orderly).then_some(Exit::Signal(UNKNOWN_SIGNAL)),
        }
    }

    /// The status that its parent has collected. Linux keeps it since 6.15.
    fn reaped_status(&self) -> Option<i32> {
        // SAFETY: zeros are a valid `pidfd_info`, and the request gives the kernel its size.
        let (result, info) = unsafe {
            let mut info: libc::pidfd_info = std::mem::zeroed();
            info.mask = libc::PIDFD_INFO_EXIT.into();
            (
                libc::ioctl(self.pidfd.as_ref()?.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info),
                info,
            )
        };
        (result == 0 && info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::life::ProcessState;

    #[test]
    fn the_signal_is_read_from_a_process_that_nobody_has_collected() {
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let watch = DeathWatch { process: Identity::of(child.id()), pidfd: None };
        child.kill().unwrap();
        while watch.process.life() != ProcessState::Gone {
            std::thread::yield_now();
        }
        assert_eq!(watch.signal(true), Some(Exit::Signal(libc::SIGKILL)));
        child.wait().unwrap();
        assert_eq!(
            [true, false].map(|orderly| watch.signal(orderly)),
            [None, Some(Exit::Signal(UNKNOWN_SIGNAL))]
        );
    }
}
