//! The `declare`d globals of a program whose GCC was built without offloading, and so lists none.

use super::module::{Loaded, Module};
use super::stack::Stack;
use super::{Stopped, Symbols, describe};
use crate::event::Dialect;

/// The entry points that launch a kernel. A GCC with offloading lists each kernel that it compiles.
const LAUNCHERS: [&str; 2] = ["GOACC_parallel_keyed", "GOMP_target_ext"];

pub struct Declared {
    pub address: u64,
    pub bytes: u64,
    pub is_link: bool,
}

impl Symbols {
    /// The globals that the source declares for the device, where the compiler has left no list.
    pub fn unlisted_globals(&mut self, stopped: &Stopped, dialect: Dialect) -> Vec<Declared> {
        let stack = Stack::new(&self.modules, stopped, &[]);
        let has_lists = |module: &Module| {
            [".gnu.offload_funcs", ".gnu.offload_vars"]
                .iter()
                .any(|it| module.section(it).is_some())
        };
        let unlisted = || stack.modules.iter().filter(|loaded| !has_lists(loaded.module));
        if !unlisted().any(|loaded| LAUNCHERS.iter().any(|name| loaded.module.imports(name))) {
            return Vec::new();
        }
        let found = unlisted().flat_map(|&loaded| self.declared_in(&stack, loaded, dialect));
        let found = found.collect();
        let caveat = "this GCC does not list `declare`d globals, so they were read from the source; \
                      common blocks, and those without -g or their source, count as not declared";
        if !self.caveats.0.iter().any(|known| known == caveat) {
            self.caveats.0.push(caveat.to_owned());
        }
        found
    }

    fn declared_in(&self, stack: &Stack, loaded: Loaded, dialect: Dialect) -> Vec<Declared> {
        let globals = loaded.module.debug().map_or(&[][..], |debug| &debug.globals().all);
        let declared = globals.iter().filter_map(|global| {
            let (name, symbol) = (global.die.name()?, loaded.module.symbol(global.address)?);
            let span = stack.global(loaded, name, global.die, global.address);
            // gfortran numbers a procedure's own statics, and makes a region of their `declare`.
            let is_local = span.root.is_fortran() && symbol.name.contains('.');
            (!is_local && symbol.address == global.address).then_some(())?;
            let (_, pragma) = describe::declaration(&span, &self.sources)?;
            (pragma.dialect == dialect).then_some(Declared {
                address: span.root.address?,
                bytes: symbol.bytes,
                is_link: pragma.links.iter().any(|link| link == name),
            })
        });
        declared.collect()
    }
}
