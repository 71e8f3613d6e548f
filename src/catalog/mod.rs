//! The places, variables and source lines that events cite by number.

#![forbid(unsafe_code)]

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A place in the program. The default is "unknown".
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct SiteId(pub u32);

/// A variable, as one directive saw it. The default is "unknown".
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct VarId(pub u32);

impl SiteId {
    pub const UNKNOWN: Self = Self(0);
}

impl VarId {
    pub const UNKNOWN: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Language {
    C,
    Cpp,
    Fortran,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// The path as the debug information or the log gave it.
    pub file: Option<String>,
    /// For a directive, its first line.
    pub line: Option<u32>,
    /// The last line of a directive that is continued.
    pub last_line: Option<u32>,
    pub function: Option<String>,
    pub language: Option<Language>,
    /// `module+0xoffset`: what is shown when there is no line.
    pub address: Option<String>,
    /// The call that led here, where it was looked up.
    pub caller: SiteId,
}

impl Site {
    /// `ocean.f90:15`, or the best that is known, or else `?`.
    pub fn label(&self) -> String {
        self.known_label().unwrap_or_else(|| "?".to_owned())
    }

    /// The [`label`](Self::label), if anything is known of the place.
    pub fn known_label(&self) -> Option<String> {
        let file = self.file.as_deref().and_then(|f| f.rsplit('/').next());
        match (file, self.line, &self.function) {
            (Some(file), Some(line), _) => Some(format!("{file}:{line}")),
            (None, Some(line), _) => Some(format!("line {line}")),
            (.., Some(function)) => Some(function.clone()),
            (Some(file), ..) => Some(file.to_owned()),
            _ => self.address.clone(),
        }
    }
}

/// How the bytes of one element are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Encoding {
    Float,
    Complex,
    Signed,
    Unsigned,
    Logical,
    Character,
    Pointer,
    /// A struct, a class or a derived type.
    Record,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Element {
    /// As the language spells it: `real(8)`, `double`, `type(grid)`.
    pub name: String,
    pub bytes: u64,
    pub encoding: Encoding,
    /// The members of a record, in order.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub offset: u64,
    pub bytes: u64,
    /// `Pointer` for allocatable and pointer members too; `Record` for arrays.
    pub encoding: Encoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dimension {
    pub lower: i64,
    pub extent: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Data,
    /// The descriptor or address slot of the named array or pointer, not its elements.
    Descriptor,
    /// Storage that the compiler made, such as a packed copy of a section.
    Temporary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Storage {
    Stack,
    Heap,
    Static,
    Constant,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    /// As the directive's scope knows it, without a section: `u`, `box%rho`, `p->x`.
    pub name: String,
    /// The owner's name, where `name` is a dummy argument or a pointer into something else.
    pub origin: Option<String>,
    pub role: Role,
    pub storage: Option<Storage>,
    pub element: Option<Element>,
    /// The whole array's bounds, fastest-varying first. Empty for scalars, or where unknown.
    pub shape: Vec<Dimension>,
    /// Bytes from the variable's first element to the start of the item. Without it, `shape` gives
    /// no subscripts.
    pub offset: Option<i64>,
    pub language: Option<Language>,
    /// Whether a `declare` directive ties it to the device, which makes its mapping a mirror.
    pub declared: bool,
}

impl Variable {
    /// The element `at` bytes into the item: `u(3,2)`, `a[5]`, or the bare name.
    pub fn element_at(&self, at: i64) -> String {
        let size = self.element.as_ref().map_or(0, |e| e.bytes as i64);
        let offset = self.offset.unwrap_or(0).wrapping_add(at);
        if size <= 0 || (self.is_scalar() && (0..size).contains(&offset)) {
            return self.name.clone();
        }
        let fortran = self.language == Some(Language::Fortran);
        if self.offset.is_none() && !self.shape.is_empty() {
            // Only its distance from the start of the item is known.
            let (open, close) = if fortran { ('(', ')') } else { ('[', ']') };
            return format!("{}{open}{:+}{close}", self.name, offset.div_euclid(size));
        }
        let mut rest = offset.div_euclid(size);
        let mut indices = Vec::new();
        for dimension in &self.shape[..self.shape.len().saturating_sub(1)] {
            let extent = (dimension.extent as i64).max(1);
            indices.push(dimension.lower.wrapping_add(rest.rem_euclid(extent)));
            rest = rest.div_euclid(extent);
        }
        let lower = self.shape.last().map_or(i64::from(fortran), |d| d.lower);
        indices.push(lower.wrapping_add(rest));
        let indices = indices.iter().map(i64::to_string);
        if fortran {
            format!("{}({})", self.name, indices.collect::<Vec<_>>().join(","))
        } else {
            format!("{}[{}]", self.name, indices.rev().collect::<Vec<_>>().join("]["))
        }
    }

    /// The members that hold the byte `at` bytes into the item: none in padding, several in a union.
    pub fn members_at(&self, at: i64) -> impl Iterator<Item = &Member> {
        let offset = self.offset.unwrap_or(0).wrapping_add(at);
        self.element.iter().flat_map(move |element| {
            let within = offset.checked_rem_euclid(element.bytes as i64);
            element.members.iter().filter(move |member| {
                let own = member.offset..member.offset.saturating_add(member.bytes);
                within.is_some_and(|within| own.contains(&(within as u64)))
            })
        })
    }

    /// An array of unknown length, as behind a C pointer, has one dimension of extent 0.
    pub fn is_scalar(&self) -> bool {
        self.shape.is_empty()
    }

    /// `200 × real(8)` for an item of `bytes`, where the element is known.
    pub fn extent(&self, bytes: u64) -> Option<String> {
        let element = self.element.as_ref().filter(|_| self.role != Role::Descriptor)?;
        match bytes.checked_div(element.bytes)? {
            1 if self.is_scalar() => Some(element.name.clone()),
            count => Some(format!("{count} × {}", element.name)),
        }
    }
}

/// One addition to a [`Catalog`]. It precedes the first event that cites it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Definition {
    Site(SiteId, Site),
    Variable(VarId, Variable),
    /// Consecutive lines of a source file, the first being line `first`.
    Source {
        file: String,
        first: u32,
        lines: Vec<String>,
    },
}

/// Every definition so far. An id that was never defined reads as unknown.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    sites: rustc_hash::FxHashMap<SiteId, Site>,
    variables: rustc_hash::FxHashMap<VarId, Variable>,
    sources: BTreeMap<String, BTreeMap<u32, String>>,
    unknown: Site,
}

impl Catalog {
    pub fn define(&mut self, definition: Definition) {
        match definition {
            Definition::Site(id, site) => drop(self.sites.insert(id, site)),
            Definition::Variable(id, variable) => drop(self.variables.insert(id, variable)),
            Definition::Source { file, first, lines } => {
                let numbered = (first..=u32::MAX).zip(lines);
                self.sources.entry(file).or_default().extend(numbered);
            }
        }
    }

    pub fn site(&self, id: SiteId) -> &Site {
        self.sites.get(&id).unwrap_or(&self.unknown)
    }

    /// Whether two sites are one line, whichever calls led there.
    pub fn same_place(&self, one: SiteId, other: SiteId) -> bool {
        let (a, b) = (self.site(one), self.site(other));
        one == other
            || (a.line, &a.file) == (b.line, &b.file)
                && (a.line.is_some() || a.address.is_some() && a.address == b.address)
    }

    pub fn variable(&self, id: VarId) -> Option<&Variable> {
        self.variables.get(&id)
    }

    pub fn name(&self, id: VarId) -> Option<&str> {
        Some(self.variable(id)?.name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn has_source(&self) -> bool {
        !self.sources.is_empty()
    }

    /// The stored lines of a file, by number.
    pub fn source(&self, file: &str) -> Option<&BTreeMap<u32, String>> {
        self.sources.get(file)
    }

    /// The source of a site, with its continuation lines; nothing where it is not stored.
    pub fn directive_lines(&self, id: SiteId) -> impl Iterator<Item = &str> {
        let site = self.site(id);
        let stored = site.file.as_deref().and_then(|file| self.source(file)).zip(site.line);
        let own = stored
            .map(|(lines, first)| lines.range(first..=site.last_line.unwrap_or(first).max(first)));
        own.into_iter().flatten().map(|(_, line)| line.as_str())
    }

    /// The same, joined.
    pub fn directive_text(&self, id: SiteId) -> String {
        self.directive_lines(id).collect()
    }

    pub fn line(&self, file: &str, line: u32) -> Option<&str> {
        self.source(file)?.get(&line).map(String::as_str)
    }
}

/// Gives equal sites and variables one id each, and collects the definitions of new ones.
#[derive(Debug, Default)]
pub struct Interner {
    sites: rustc_hash::FxHashMap<Site, SiteId>,
    variables: rustc_hash::FxHashMap<Variable, VarId>,
    /// To be passed on before the next event.
    pub fresh: Vec<Definition>,
}

impl Interner {
    pub fn site(&mut self, site: Site) -> SiteId {
        if site == Site::default() {
            return SiteId::UNKNOWN;
        }
        let id = SiteId(self.sites.len() as u32 + 1);
        *self.sites.entry(site).or_insert_with_key(|site| {
            self.fresh.push(Definition::Site(id, site.clone()));
            id
        })
    }

    pub fn variable(&mut self, variable: Variable) -> VarId {
        let id = VarId(self.variables.len() as u32 + 1);
        *self.variables.entry(variable).or_insert_with_key(|variable| {
            self.fresh.push(Definition::Variable(id, variable.clone()));
            id
        })
    }
}
