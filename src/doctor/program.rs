//! What can be told about a program from its file.

use crate::arch;
use crate::record::Unrunnable;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol, ReadCache};
use rustix::fs::Access;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Functions that only an offloading runtime defines.
const RUNTIME_ENTRIES: [&str; 4] =
    ["GOACC_parallel_keyed", "GOMP_target_ext", "__tgt_target_kernel", "__pgi_uacc_dataonb"];

pub(super) type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

pub struct Program {
    pub path: PathBuf,
    /// `None` where it may be run but not read.
    contents: Option<ReadCache<File>>,
}

impl Program {
    /// Finds a program as a shell would.
    pub fn find(name: &OsStr) -> Result<Self, Unrunnable> {
        let given = PathBuf::from(name);
        let path = if !name.as_bytes().contains(&b'/') {
            match on_path(name) {
                Some(path) => path,
                None if given.is_file() => return Err(Unrunnable::OnlyHere(given)),
                None => return Err(Unrunnable::NotOnPath(given)),
            }
        } else if given.is_dir() {
            return Err(Unrunnable::Folder(given));
        } else if !given.exists() {
            return Err(Unrunnable::Missing(given));
        } else if !is_executable(&given) {
            return Err(Unrunnable::NotExecutable(given));
        } else {
            given
        };
        Ok(Self::at(path))
    }

    pub(super) fn at(path: PathBuf) -> Self {
        Self { contents: File::open(&path).ok().map(ReadCache::new), path }
    }

    /// Why the shim cannot get into the program, and what would let it.
    pub fn obstacle(&self) -> Option<(&'static str, &'static str)> {
        if self.changes_user() {
            return Some((
                "is set-user-ID or set-group-ID, so the system loads nothing into it",
                "trace a copy made with `cp`",
            ));
        }
        let Some(elf) = self.elf() else {
            let kind = object::FileKind::parse(self.contents.as_ref()?).ok()?;
            return (kind == object::FileKind::Elf32)
                .then_some(("is a 32-bit program", "build it without -m32"));
        };
        if elf.architecture() != arch::ELF_ARCHITECTURE {
            return Some((arch::FOREIGN_PROGRAM, "build it for this machine"));
        }
        let names_loader = |header: &object::elf::ProgramHeader64<Endianness>| {
            header.p_type(elf.endian()) == object::elf::PT_INTERP
        };
        let is_loader =
            || self.path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-"));
        (!elf.elf_program_headers().iter().any(names_loader) && !is_loader()).then_some((
            "is statically linked, so its calls cannot be intercepted",
            "link it again without -static",
        ))
    }

    /// As [`obstacle`](Self::obstacle), but also reads the whole symbol table.
    pub fn any_obstacle(&self) -> Option<(&'static str, &'static str)> {
        self.obstacle().or_else(|| {
            let defines_runtime = self.elf()?.symbols().any(|symbol| {
                symbol.is_definition() && symbol.name().is_ok_and(|name| RUNTIME_ENTRIES.contains(&name))
            });
            defines_runtime.then_some((
                "has its offloading runtime linked in statically, so its calls cannot be intercepted",
                "link it against the shared runtime",
            ))
        })
    }

    /// `None` for a script.
    pub(super) fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse(self.contents.as_ref()?).ok()
    }

    fn changes_user(&self) -> bool {
        let (user, group) = (rustix::process::getuid(), rustix::process::getgid());
        self.path.metadata().is_ok_and(|file| {
            (file.mode() & libc::S_ISUID != 0 && file.uid() != user.as_raw())
                || (file.mode() & libc::S_ISGID != 0 && file.gid() != group.as_raw())
        })
    }
}

pub(super) fn on_path(name: impl AsRef<Path>) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    std::env::split_paths(&folders)
        .map(|folder| folder.join(&name))
        .find(|path| is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}
