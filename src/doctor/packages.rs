//! The command that installs a piece on this distribution.

/// A piece's packages on Debian and Ubuntu, and on Fedora and RHEL.
#[derive(Clone, Copy)]
pub struct Packages(pub &'static str, pub &'static str);

pub const GCC: Packages = Packages("gcc gfortran", "gcc gcc-gfortran");
pub const LIBGOMP: Packages = Packages("libgomp1", "libgomp");
pub const NVPTX: Packages =
    Packages("gcc-offload-nvptx libgomp-plugin-nvptx1", "gcc-offload-nvptx libgomp-offload-nvptx");

impl Packages {
    pub fn install(self) -> String {
        let has = |manager| super::program::on_path(manager).is_some();
        let sudo = if rustix::process::geteuid().is_root() { "" } else { "sudo " };
        if has("apt-get") {
            format!("{sudo}apt-get install {}", self.0)
        } else if has("dnf") {
            format!("{sudo}dnf install {}", self.1)
        } else {
            format!("install what Debian calls {}, or load its module", self.0)
        }
    }
}
