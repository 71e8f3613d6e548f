//! Why a program cannot be started.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Unrunnable {
    #[error("cannot run `{0}`: there is no such file")]
    Missing(PathBuf),
    #[error("cannot run `{0}`: it is not on the PATH")]
    NotOnPath(PathBuf),
    #[error("cannot run `{0}`: it is not on the PATH; did you mean `./{0}`?")]
    OnlyHere(PathBuf),
    #[error("cannot run `{0}`: it is a folder")]
    Folder(PathBuf),
    #[error("cannot run `{0}`: it is not executable; compile it if it is source, or `chmod +x` it")]
    NotExecutable(PathBuf),
    #[error("cannot run `{0}`: the interpreter or loader that it names is missing")]
    NoInterpreter(PathBuf),
    #[error("cannot run `{0}`: {1}")]
    Refused(PathBuf, std::io::Error),
}

impl Unrunnable {
    /// Why a program that was found did not start.
    pub fn on_starting(program: PathBuf, error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound => Self::NoInterpreter(program),
            _ => Self::Refused(program, error),
        }
    }

    /// The status that a shell would give.
    pub fn status(&self) -> u8 {
        match self {
            Self::Folder(_) | Self::NotExecutable(_) | Self::Refused(..) => 126,
            _ => 127,
        }
    }
}
