//! Spells names, places and fixes in the program's own language and dialect.

use crate::catalog::{Catalog, Encoding, Language, Role, SiteId, Variable};
use crate::event::Dialect;
use crate::model::{Mapping, Process};

#[derive(Clone, Copy, Debug)]
pub struct Wording {
    pub language: Option<Language>,
    pub dialect: Dialect,
}

impl Wording {
    /// For a fix that goes at or near `site`.
    pub fn at(site: SiteId, dialect: Dialect, catalog: &Catalog) -> Self {
        Self { language: catalog.site(site).language, dialect }
    }

    /// Whichever of an OpenACC and an OpenMP phrase applies.
    pub fn pick<T>(self, acc: T, omp: T) -> T {
        if self.dialect == Dialect::OpenMp { omp } else { acc }
    }

    /// A whole directive in backquotes, from its OpenACC and OpenMP forms.
    pub fn directive(self, acc: &str, omp: &str) -> String {
        let sentinel = match self.language {
            Some(Language::Fortran) => self.pick("!$acc ", "!$omp "),
            Some(_) => self.pick("#pragma acc ", "#pragma omp "),
            None => "",
        };
        format!("`{sentinel}{}`", self.pick(acc, omp))
    }

    /// How a clause names the data behind a pointer, whose length is not known.
    pub fn pointee(self, name: &str) -> String {
        if self.language == Some(Language::Fortran) {
            name.to_owned()
        } else {
            format!("{name}[0:n]")
        }
    }

    /// The directive that maps `what` until further notice.
    pub fn enter(self, what: &str) -> String {
        self.directive(
            &format!("enter data copyin({what})"),
            &format!("target enter data map(to: {what})"),
        )
    }

    /// The directive that undoes [`enter`](Self::enter).
    pub fn exit(self, what: &str) -> String {
        self.directive(
            &format!("exit data delete({what})"),
            &format!("target exit data map(release: {what})"),
        )
    }
}

/// The directive that unmaps data whose life is ending.
pub fn last_exit(row: &Mapping, process: &Process, catalog: &Catalog) -> String {
    let variable = catalog.variable(row.var).filter(|variable| !variable.name.is_empty());
    let what = variable.map_or("...".to_owned(), |variable| clause_argument(variable, row.bytes));
    let wording = Wording::at(row.made.site, process.dialect, catalog);
    // From GCC 14, only `finalize` removes a Fortran array's descriptor.
    let libgomp = process.devices.values().find_map(|device| {
        device.info.as_ref()?.runtime.as_ref()?.strip_prefix("libgomp ")?.parse::<u32>().ok()
    });
    let is_fortran_openacc =
        wording.language == Some(Language::Fortran) && wording.dialect == Dialect::OpenAcc;
    if is_fortran_openacc && libgomp.is_some_and(|version| version >= 14) {
        return wording.directive(&format!("exit data delete({what}) finalize"), "");
    }
    wording.exit(&what)
}

/// How a clause names `bytes` of a variable: C needs a section where Fortran does not.
pub fn clause_argument(variable: &Variable, bytes: u64) -> String {
    let size = variable.element.as_ref().map_or(0, |element| element.bytes);
    match variable.language {
        Some(Language::C | Language::Cpp) if variable.shape.len() == 1 && size > 0 && bytes > 0 => {
            let first = variable.offset.unwrap_or(0).max(0) as u64 / size;
            format!("{}[{first}:{}]", variable.name, bytes / size)
        }
        _ => variable.name.clone(),
    }
}

/// `` `name` ``, or else the data's address.
pub fn subject(name: Option<&str>, host: Option<u64>) -> String {
    match (name, host) {
        (Some(name), _) => format!("`{name}`"),
        (None, Some(host)) => format!("the data at {host:#x}"),
        (None, None) => "the data".to_owned(),
    }
}

/// `line 15` within the file of `from`, otherwise `ocean.f90:15`; `None` where there is no line.
pub fn place(site: SiteId, from: SiteId, catalog: &Catalog) -> Option<String> {
    let (site, from) = (catalog.site(site), catalog.site(from));
    let line = site.line?;
    Some(if site.file == from.file { format!("line {line}") } else { site.label() })
}

/// The member or the element at an offset, for a record or an array of pointers.
pub fn member(variable: &Variable, offset: i64, bytes: u64) -> Option<String> {
    let element = variable.element.as_ref().filter(|_| variable.role == Role::Data);
    let Some(element) =
        element.filter(|element| element.encoding == Encoding::Record && element.bytes > 0)
    else {
        return (bytes > 8).then(|| variable.element_at(offset));
    };
    let member = variable.members_at(offset).next();
    let separator = if variable.language == Some(Language::Fortran) { "%" } else { "." };
    let parent = variable.element_at(offset);
    Some(match (member, parent.strip_suffix("[0]").filter(|_| bytes == element.bytes)) {
        (Some(member), Some(pointer)) => format!("{pointer}->{}", member.name),
        (Some(member), None) => format!("{parent}{separator}{}", member.name),
        (None, _) => parent,
    })
}
