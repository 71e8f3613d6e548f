//! The compilers that tests can choose in place of Debian 12's GCC 12, clang 19 and Open MPI.

use super::{Start, in_repository};
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Gcc14,
    Gcc16,
    Clang22,
    /// conda-forge's GCC 15, which was built without offloading. It has no C++.
    Conda,
    /// GCC 12, through MPICH's wrappers.
    Mpich,
}

/// Debian's GCC 12, 14 and 16.
pub const GCCS: [Option<Compiler>; 3] = [None, Some(Compiler::Gcc14), Some(Compiler::Gcc16)];

impl Compiler {
    /// The commands for C, C++ and Fortran.
    pub(super) fn commands(self) -> [PathBuf; 3] {
        let name = match self {
            Self::Gcc14 => "gcc-14",
            Self::Gcc16 => "gcc-16",
            Self::Clang22 => "clang-22",
            Self::Conda => "conda-gcc",
            Self::Mpich => return ["mpicc.mpich", "mpicxx.mpich", "mpif90.mpich"].map(Into::into),
        };
        let drivers = fetched(name).join("drivers");
        ["cc", "c++", "fortran"].map(|driver| drivers.join(driver))
    }
}

/// The folder of something that tests/fetch-toolchain knows.
pub fn fetched(name: &str) -> PathBuf {
    let done = Command::new(in_repository("tests/fetch-toolchain")).arg(name).finish().success();
    done.stdout.trim_end().into()
}
