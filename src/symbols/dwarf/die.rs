//! A debugging information entry that can follow its own references.

use super::{DebugInfo, Reader, Unit};
use crate::catalog::Language;
use gimli::AttributeValue as Value;
use gimli::constants as dw;
use std::path::PathBuf;

/// Bounds every chain of references, since damaged information can hold a cycle.
pub(in crate::symbols) const MAX_LINKS: usize = 16;

#[derive(Clone, Copy)]
pub(in crate::symbols) struct Die {
    pub(super) debug: &'static DebugInfo,
    pub(super) unit: &'static Unit,
    pub(super) offset: gimli::UnitOffset,
    pub tag: gimli::DwTag,
}

impl PartialEq for Die {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.unit, other.unit) && self.offset == other.offset
    }
}

impl Die {
    pub(super) fn at(
        debug: &'static DebugInfo,
        unit: &'static Unit,
        offset: gimli::UnitOffset,
    ) -> Option<Self> {
        let tag = unit.raw.entries_raw(Some(offset)).ok()?.read_abbreviation().ok()??.tag();
        Some(Self { debug, unit, offset, tag })
    }

    /// The entry that a reference among this one's attributes leads to.
    pub fn follow(self, reference: Value<Reader>) -> Option<Self> {
        let (offset, is_shared) = match reference {
            Value::UnitRef(offset) => return Self::at(self.debug, self.unit, offset),
            Value::DebugInfoRef(offset) => (offset, self.unit.is_shared),
            Value::DebugInfoRefSup(offset) => (offset, true),
            _ => return None,
        };
        let units = if is_shared { self.debug.shared.as_ref()? } else { &self.debug.units };
        let unit = units.holding(offset.0, is_shared)?;
        Self::at(self.debug, unit, offset.to_unit_offset(&unit.raw.header)?)
    }

    /// An attribute of this very entry.
    pub fn own(self, name: gimli::DwAt) -> Option<Value<Reader>> {
        let mut entries = self.unit.raw.entries_raw(Some(self.offset)).ok()?;
        let specs = entries.read_abbreviation().ok()??.attributes();
        let index = specs.iter().position(|spec| spec.name() == name)?;
        entries.skip_attributes(&specs[..index]).ok()?;
        Some(entries.read_attribute(specs[index]).ok()?.value())
    }

    /// This entry, then the abstract instance and the declaration that it completes.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        let origin = |die: &Self| {
            let link = die.own(dw::DW_AT_abstract_origin);
            die.follow(link.or_else(|| die.own(dw::DW_AT_specification))?)
        };
        std::iter::successors(Some(self), origin).take(MAX_LINKS)
    }

    /// An attribute, inherited if need be, with the entry that has it.
    pub fn find(self, name: gimli::DwAt) -> Option<(Self, Value<Reader>)> {
        self.lineage().find_map(|die| Some((die, die.own(name)?)))
    }

    /// The entry that an attribute refers to.
    pub fn target(self, name: gimli::DwAt) -> Option<Self> {
        let (die, reference) = self.find(name)?;
        die.follow(reference)
    }

    pub fn has(self, name: gimli::DwAt) -> bool {
        self.find(name).is_some_and(|(_, value)| value != Value::Flag(false))
    }

    pub fn children(self) -> Vec<Self> {
        let (mut children, Self { debug, unit, .. }) = (Vec::new(), self);
        let Ok(mut tree) = unit.raw.entries_tree(Some(self.offset)) else { return children };
        let Ok(root) = tree.root() else { return children };
        let mut nodes = root.children();
        while let Ok(Some(node)) = nodes.next() {
            let entry = node.entry();
            children.push(Self { debug, unit, offset: entry.offset(), tag: entry.tag() });
        }
        children
    }

    /// A code address, as it was linked.
    pub fn address(self, name: gimli::DwAt) -> Option<u64> {
        self.unit.dwarf.attr_address(&self.unit.raw, self.own(name)?).ok()?
    }

    /// Where a function is entered.
    pub fn entry_pc(self) -> Option<u64> {
        let entry = self.unit.raw.entry(self.offset).ok()?;
        Some(self.unit.dwarf.die_ranges(&self.unit.raw, &entry).ok()?.next().ok()??.begin)
    }

    pub fn number(self, name: gimli::DwAt) -> Option<u64> {
        self.find(name)?.1.udata_value()
    }

    pub fn text(self, name: gimli::DwAt) -> Option<&'static str> {
        let (die, value) = self.find(name)?;
        str::from_utf8(die.unit.dwarf.attr_string(&die.unit.raw, value).ok()?.slice()).ok()
    }

    pub fn name(self) -> Option<&'static str> {
        self.text(dw::DW_AT_name)
    }

    pub fn is_function(self) -> bool {
        matches!(self.tag, dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine)
    }

    /// Its unit's own entry.
    pub fn root(self) -> Option<Self> {
        Self::at(self.debug, self.unit, self.unit.raw.header.root_offset())
    }

    /// The language it was written in. After link-time optimisation only its origin tells.
    pub fn language(self) -> Option<Language> {
        let Value::Language(code) = self.lineage().last()?.root()?.own(dw::DW_AT_language)? else {
            return None;
        };
        match code.static_string()?.strip_prefix("DW_LANG_")? {
            name if name.starts_with("Fortran") => Some(Language::Fortran),
            name if name.starts_with("C_plus_plus") || name == "CUDA" => Some(Language::Cpp),
            "C" | "C89" | "C99" | "C11" | "C17" | "C23" => Some(Language::C),
            _ => None,
        }
    }

    /// The path that an attribute such as `DW_AT_call_file` stands for.
    pub fn file(self, name: gimli::DwAt) -> Option<String> {
        let (die, Value::FileIndex(index)) = self.find(name)? else { return None };
        let header = die.unit.raw.line_program.as_ref()?.header();
        die.unit.path(header, header.file(index)?).into_os_string().into_string().ok()
    }
}

impl Unit {
    /// The path of a file of its line table.
    fn path(
        &self,
        header: &gimli::LineProgramHeader<Reader>,
        file: &gimli::FileEntry<Reader>,
    ) -> PathBuf {
        let folder = file.directory(header).filter(|_| file.directory_index() != 0);
        let parts = folder.into_iter().chain([file.path_name()]);
        let parts = parts.filter_map(|part| self.dwarf.attr_string(&self.raw, part).ok());
        self.raw
            .comp_dir
            .into_iter()
            .chain(parts)
            .map(|p| p.to_string_lossy().into_owned())
            .collect()
    }
}

impl DebugInfo {
    /// Every file that the line tables name.
    pub fn source_files(&self) -> Vec<PathBuf> {
        let units = (0..self.units.all.len()).filter_map(|index| self.units.get(index, false));
        let files = |unit: &Unit| {
            let header = unit.raw.line_program.as_ref()?.header();
            Some(header.file_names().iter().map(|file| unit.path(header, file)).collect::<Vec<_>>())
        };
        units.filter_map(files).flatten().collect()
    }
}
