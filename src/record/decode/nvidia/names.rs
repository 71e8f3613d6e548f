//! Joins the names and lines that the compiler passes with what the debug information adds.

use crate::catalog::{Role, Site, SiteId, VarId, Variable};
use crate::event::{Construct, Dialect, Directive};
use crate::import;
use crate::record::decode::Context;
use crate::symbols::Hints;
use accscope_wire::records::nvidia::Request;
use rustc_hash::FxHashMap;

/// All by the numbers of the compiler's strings.
#[derive(Default)]
pub struct Names {
    texts: FxHashMap<u64, String>,
    sites: FxHashMap<(u64, u32), SiteId>,
    /// With whether a descriptor is meant; and whether the name itself says that it is one.
    variables: FxHashMap<(u64, bool), (VarId, bool)>,
}

impl Names {
    pub fn define(&mut self, number: u64, text: String) {
        // A library that is loaded later may have other strings at the same addresses.
        if self.texts.insert(number, text.clone()).is_some_and(|old| old != text) {
            *self = Self { texts: std::mem::take(&mut self.texts), ..Self::default() };
        }
    }

    pub fn text(&self, number: u64) -> &str {
        self.texts.get(&number).map_or("", String::as_str)
    }

    /// The place of something that has no items.
    pub fn place(&mut self, head: &Request, context: &mut Context) -> SiteId {
        let (dialect, construct) = (Dialect::OpenAcc, Construct::SetDevice);
        let (device, queue, waits, items) = Default::default();
        let mut nothing =
            Directive { dialect, construct, routine: false, device, queue, waits, items };
        self.directive(head, &mut nothing, &[], context)
    }

    /// The place that the compiler gave.
    fn site(&mut self, head: &Request, context: &mut Context) -> SiteId {
        if let Some(&known) = self.sites.get(&(head.file, head.line)) {
            return known;
        }
        let site = import::site(self.text(head.file), head.line, self.text(head.function));
        let site = adopt(site, context);
        *self.sites.entry((head.file, head.line)).or_insert(site)
    }

    /// The variable that the compiler named.
    pub fn variable(&mut self, name: u64, context: &mut Context) -> VarId {
        self.better(name, VarId::UNKNOWN, false, context)
    }

    pub fn descriptor(&mut self, name: u64, context: &mut Context) -> VarId {
        self.better(name, VarId::UNKNOWN, true, context)
    }

    /// `found` where the debug information knows the variable, with its type; or else the bare name.
    #[inline]
    fn better(&mut self, name: u64, found: VarId, is_link: bool, context: &mut Context) -> VarId {
        let (given, says_more) = *self.variables.entry((name, is_link)).or_insert_with(|| {
            let given = self.texts.get(&name).and_then(|text| import::variable(text));
            given.map_or((VarId::UNKNOWN, false), |given| {
                let role = if is_link { Role::Descriptor } else { given.role };
                let says_more = given.role == Role::Descriptor;
                (context.look_up(|_, _, it| it.variable(Variable { role, ..given })), says_more)
            })
        });
        if says_more || found == VarId::UNKNOWN { given } else { found }
    }

    /// Names a directive's items, which the compiler calls `names`, and returns its site.
    #[inline]
    pub fn directive(
        &mut self,
        head: &Request,
        directive: &mut Directive,
        names: &[u64],
        context: &mut Context,
    ) -> SiteId {
        let site = match context.stopped {
            Some(_) => self.name_uncached(head, directive, names, context),
            None => context.name(directive),
        };
        for (item, &name) in directive.items.iter_mut().zip(names).filter(|(_, name)| **name != 0) {
            item.var = self.better(name, item.var, item.is_link(), context);
        }
        if site == SiteId::UNKNOWN { self.site(head, context) } else { site }
    }

    #[cold]
    fn name_uncached(
        &mut self,
        head: &Request,
        directive: &mut Directive,
        names: &[u64],
        context: &mut Context,
    ) -> SiteId {
        let given = import::site(self.text(head.file), head.line, self.text(head.function));
        let name = |&name: &u64| Some(import::variable(self.text(name))?.name);
        let names = if directive.routine { Vec::new() } else { names.iter().map(name).collect() };
        context.name_with_hints(
            directive,
            &Hints { location: given.file.zip(given.line), names, skips_wrappers: true },
        )
    }
}

pub fn adopt(site: Site, context: &mut Context) -> SiteId {
    context.look_up(|symbols, _, interner| symbols.intern_site(site, interner))
}
