//! Executables and shared libraries: their segments, symbols and debug information.

use super::dwarf::{DebugInfo, Reader};
use super::elf::{self, Elf};
use super::space::{AddressSpace, Region};
use super::system;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

#[derive(Clone, Copy, Debug)]
pub(super) struct Symbol {
    pub name: &'static str,
    pub address: u64,
    pub bytes: u64,
}

/// One file, however many processes have loaded it. Each part is read when it is first needed.
pub(super) struct Module {
    pub path: PathBuf,
    /// Whether it belongs to the system or to a runtime, and so is none of the user's code.
    pub is_system: bool,
    elf: Elf,
    separate: OnceCell<Option<Elf>>,
    symbols: OnceCell<Vec<Symbol>>,
    exports: OnceCell<FxHashMap<&'static str, u64>>,
    by_name: OnceCell<FxHashMap<&'static str, Symbol>>,
    debug: OnceCell<Option<DebugInfo>>,
    /// The source files that its code has been traced to so far.
    sources: RefCell<FxHashSet<String>>,
}

impl Module {
    fn open(space: &AddressSpace, region: &Region) -> Option<Self> {
        let path = region.path.trim_end_matches(" (deleted)");
        Some(Self {
            path: path.into(),
            is_system: system::is_library(path),
            elf: elf::open_mapped(space.pid, region)?,
            separate: OnceCell::new(),
            symbols: OnceCell::new(),
            exports: OnceCell::new(),
            by_name: OnceCell::new(),
            debug: OnceCell::new(),
            sources: RefCell::default(),
        })
    }

    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or("?")
    }

    /// The file that holds the debug information.
    fn debug_file(&self) -> &Elf {
        let separate = self.separate.get_or_init(|| {
            let wanted = !self.is_system && !self.elf.has_debug_symbols();
            wanted.then(|| elf::separate_debug_file(&self.elf, &self.path)).flatten()
        });
        separate.as_ref().unwrap_or(&self.elf)
    }

    pub fn debug(&self) -> Option<&DebugInfo> {
        let folder = self.path.parent().unwrap_or(Path::new("/"));
        self.debug.get_or_init(|| DebugInfo::load(self.debug_file(), folder)).as_ref()
    }

    /// Notes a source file that it was built from.
    pub fn add_source(&self, file: &str) {
        if !self.sources.borrow().contains(file) {
            self.sources.borrow_mut().insert(file.to_owned());
        }
    }

    /// Whether a source file has changed since the module was built, or at least been touched.
    pub fn is_older_than(&self, source: &str) -> bool {
        let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        changed(&self.path)
            .zip(changed(Path::new(source)))
            .is_some_and(|(built, text)| built < text)
    }

    /// A section that is loaded with the program, and its address.
    pub fn section(&self, name: &str) -> Option<(Reader, u64)> {
        let section = self.elf.section_by_name(name)?;
        Some((Reader::new(section.data().ok()?, gimli::LittleEndian), section.address()))
    }

    /// The functions and variables, by address.
    fn symbols(&self) -> &[Symbol] {
        self.symbols.get_or_init(|| {
            let all = self.debug_file().symbols().chain(self.elf.dynamic_symbols());
            let mut symbols: Vec<_> = all
                .filter(|s| matches!(s.kind(), SymbolKind::Text | SymbolKind::Data))
                .filter(|s| s.is_definition() && s.size() > 0)
                .filter_map(|s| {
                    Some(Symbol { name: s.name().ok()?, address: s.address(), bytes: s.size() })
                })
                .collect();
            symbols.sort_by_key(|symbol| symbol.address);
            symbols
        })
    }

    /// The function or variable that covers an address of the file.
    pub fn symbol(&self, address: u64) -> Option<Symbol> {
        let symbols = self.symbols();
        let after = symbols.partition_point(|symbol| symbol.address <= address);
        symbols[..after].last().filter(|symbol| address - symbol.address < symbol.bytes).copied()
    }

    pub fn symbol_named(&self, name: &str) -> Option<Symbol> {
        // Of several with one name, the first stays.
        let index = || self.symbols().iter().rev().map(|symbol| (symbol.name, *symbol)).collect();
        self.by_name.get_or_init(index).get(name).copied()
    }

    /// The address of a variable that other modules can see.
    pub fn export(&self, name: &str) -> Option<u64> {
        let exports = self.exports.get_or_init(|| {
            let defined = self.elf.dynamic_symbols().filter(|s| s.is_definition());
            defined
                .filter(|s| s.kind() == SymbolKind::Data)
                .filter_map(|s| Some((s.name().ok()?, s.address())))
                .collect()
        });
        exports.get(name).copied()
    }

    pub fn imports(&self, name: &str) -> bool {
        self.elf.dynamic_symbols().any(|symbol| symbol.is_undefined() && symbol.name() == Ok(name))
    }

    /// How far `region` lies from where the file was linked.
    fn bias(&self, region: &Region) -> Option<u64> {
        // Segments can share a page of the file, so the one that the region covers most is taken.
        let end = region.offset.saturating_add(region.end - region.start);
        let segment = self.elf.segments().max_by_key(|segment| {
            let (offset, bytes) = segment.file_range();
            offset.saturating_add(bytes).min(end).saturating_sub(offset.max(region.offset))
        })?;
        let linked = segment.address().wrapping_sub(segment.file_range().0);
        Some(region.start.wrapping_sub(region.offset).wrapping_sub(linked))
    }
}

/// A module in one process. Adding `bias` to an address of the file gives the process's.
#[derive(Clone, Copy)]
pub(super) struct Loaded {
    pub module: &'static Module,
    pub bias: u64,
}

impl Loaded {
    pub fn linked(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    /// Whether an address of the process lies in the module, its zero-filled data included.
    pub fn holds(&self, address: u64) -> bool {
        let address = self.linked(address);
        self.module.elf.segments().any(|s| address.wrapping_sub(s.address()) < s.size())
    }
}

/// Every module opened so far, by path and inode. They are kept until accscope ends.
#[derive(Default)]
pub(super) struct Modules(RefCell<FxHashMap<FileKey, Option<&'static Module>>>);

type FileKey = (Rc<str>, u64);

impl Modules {
    fn load(&self, space: &AddressSpace, region: &Region) -> Option<Loaded> {
        let mut modules = self.0.borrow_mut();
        let entry = modules.entry((region.path.clone(), region.inode));
        let open = || Some(&*Box::leak(Box::new(Module::open(space, region)?)));
        let module = (*entry.or_insert_with(open))?;
        Some(Loaded { bias: module.bias(region)?, module })
    }

    pub fn at(&self, space: &AddressSpace, pc: u64) -> Option<Loaded> {
        self.load(space, &space.code(pc)?)
    }

    /// A module that was built from `source` before that was last changed.
    pub fn built_before(&self, source: &str) -> Option<&'static Module> {
        let modules = self.0.borrow();
        let mut all = modules.values().flatten().copied();
        all.find(|module| module.sources.borrow().contains(source) && module.is_older_than(source))
    }

    /// The executable, then the libraries that are not the system's.
    pub fn of_user(&self, space: &AddressSpace) -> Vec<Loaded> {
        let files = space.files().into_iter().filter(|file| !system::is_library(&file.path));
        files.filter_map(|file| self.load(space, &file)).collect()
    }
}
