//! Which libgomp a program gets on the virtual device: its own, or else one that can load a device.

use super::{Check, Program, libraries, packages, probe};
use accscope_wire::libgomp::LOADER_MARK;
use anyhow::{Result, bail};
use object::{Object, ObjectSymbol};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(super) const NAME: &str = "libgomp.so.1";
/// How the functions begin that a program calls only if it offloads.
const OFFLOADING: [&str; 4] = ["GOACC_", "acc_", "GOMP_target", "omp_target_"];

/// Why no libgomp of this machine will do, and what would mend that.
struct Lack {
    cause: String,
    fix: String,
}

/// A program's libgomp, and the functions of that which the program and its libraries call.
pub(super) struct Linked {
    path: PathBuf,
    calls: BTreeSet<String>,
}

impl Linked {
    /// A libgomp by itself.
    pub fn alone(path: PathBuf) -> Self {
        Self { path, calls: BTreeSet::new() }
    }

    /// `None` unless the program offloads through libgomp.
    pub fn to(program: &Program) -> Option<Self> {
        program.elf()?;
        let needed = libraries::needed_by(&program.path);
        let (libgomp, others): (Vec<_>, Vec<_>) =
            needed.into_iter().partition(|(name, _)| name == NAME);
        let path = libgomp.into_iter().next()?.1?;
        let own = symbols(&path, true);
        let callers = others.into_iter().filter_map(|(_, path)| path).chain([program.path.clone()]);
        let calls = callers.flat_map(|caller| symbols(&caller, false));
        let calls: BTreeSet<_> = calls.filter(|name| own.contains(name)).collect();
        let offloads = |name: &String| OFFLOADING.iter().any(|start| name.starts_with(start));
        calls.iter().any(offloads).then_some(Self { path, calls })
    }

    pub fn examine(&self) -> Check {
        const SUBJECT: &str = "virtual device";
        let path = self.path.display();
        if has_loader(&self.path) {
            return match probe::virtual_device(&self.path) {
                Ok(runtime) => Check::fine(SUBJECT, format!("works with {runtime} ({path})")),
                Err(error) => Check::limited(SUBJECT, format!("fails with {path}: {error:#}")).fix(
                    format!("put the {NAME} of a GCC 12 to 16 with nvptx offloading in LD_PRELOAD"),
                ),
            };
        }
        match self.substitute() {
            Ok((other, runtime)) => {
                let other = other.display();
                let instead = format!("in place of {path}, which was built without offloading");
                Check::fine(SUBJECT, format!("works with {runtime} ({other}), {instead}"))
            }
            Err(Lack { cause, fix }) => Check::limited(SUBJECT, cause).fix(fix),
        }
    }

    /// The first libgomp of this machine that has all the functions and takes the virtual device,
    /// and what it is called.
    fn substitute(&self) -> Result<(PathBuf, String), Lack> {
        let can_be_preloaded = |path: &PathBuf| !path.to_string_lossy().contains([' ', ':']);
        let candidates =
            libraries::find_all(NAME).filter_map(|path| std::path::absolute(path).ok());
        let mut last = None;
        for candidate in candidates.filter(|path| can_be_preloaded(path) && has_loader(path)) {
            let (has, name) = (symbols(&candidate, true), candidate.display().to_string());
            last = Some(match self.calls.difference(&has).next() {
                Some(call) => format!("{name} is too old to stand in for it, as it lacks `{call}`"),
                None => match probe::virtual_device(&candidate) {
                    Ok(runtime) => return Ok((candidate, runtime)),
                    Err(error) => format!("{name} fails too: {error:#}"),
                },
            });
        }
        let (others, fix) = match last {
            Some(why) => (
                why,
                format!(
                    "build the program with the system's GCC ({}), or put on LD_LIBRARY_PATH the \
                     {NAME} of a GCC with nvptx offloading that is as new as yours",
                    packages::GCC.install()
                ),
            ),
            None => ("this machine has no other that can".into(), packages::LIBGOMP.install()),
        };
        let path = self.path.display();
        let cause =
            format!("{path} was built without offloading and cannot load a device, and {others}");
        Err(Lack { cause, fix })
    }
}

/// The libgomp that a program needs in place of its own, if it needs one. It is an error if none will do.
pub fn substitute_for(program: &Program) -> Result<Option<PathBuf>> {
    let Some(linked) = Linked::to(program).filter(|linked| !has_loader(&linked.path)) else {
        return Ok(None);
    };
    match linked.substitute() {
        Ok((path, _)) => Ok(Some(path)),
        Err(Lack { cause, fix }) => {
            bail!("cannot run `{}` on the virtual device: {cause}\n{fix}", program.path.display())
        }
    }
}

fn has_loader(libgomp: &Path) -> bool {
    let bytes = std::fs::read(libgomp).unwrap_or_default();
    bytes.windows(LOADER_MARK.len()).any(|window| window == LOADER_MARK)
}

/// The names that a file exports, or else those that it cannot do without.
fn symbols(path: &Path, exported: bool) -> BTreeSet<String> {
    let file = Program::at(path.to_owned());
    let Some(elf) = file.elf() else { return BTreeSet::new() };
    let wanted = elf.dynamic_symbols().filter(|symbol| match exported {
        true => !symbol.is_undefined(),
        false => symbol.is_undefined() && !symbol.is_weak(),
    });
    wanted.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect()
}
