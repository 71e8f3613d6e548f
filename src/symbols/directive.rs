//! Naming one directive: its text, its items and its site.

use super::describe::{self, Described};
use super::dwarf::tail_call;
use super::matching::{Entry, Found, Matching, SCALAR_BYTES};
use super::naming::{NamedItem, Naming};
use super::request::{Text, is_routine};
use super::resolve::Scope;
use super::source::Sources;
use super::stack::{Activation, Stack};
use super::text::{self, Designator, Pragma, Written};
use super::{Stopped, Symbols, site, unwind, wrapper};
use crate::catalog::{Interner, Language, Role, Site, Storage, Variable};
use crate::event::{Clause, Construct, Dialect, Directive, Item, Modifiers};

/// What a runtime knows of a directive's source. libgomp knows nothing.
#[derive(Debug, Default)]
pub struct Hints {
    /// Its file, as the compiler was given it, and its line.
    pub location: Option<(String, u32)>,
    /// What each item is called, such as `a[0:n]`.
    pub names: Vec<Option<String>>,
    /// Whether a routine that is called through a [wrapper](super::wrapper) takes the caller's line.
    pub skips_wrappers: bool,
}

impl Symbols {
    /// Names the items of the directive that the thread has stopped at.
    pub fn name_directive(
        &mut self,
        stopped: &Stopped,
        directive: &mut Directive,
        hints: &Hints,
        interner: &mut Interner,
    ) -> Naming {
        let frames = unwind::frames(&self.modules, stopped);
        let mut stack = Stack::new(&self.modules, stopped, &frames);
        if let Some(frame) = frames.first().filter(|frame| !frame.loaded.module.is_system) {
            let wanted = |name: &str| is_routine(name) || name.starts_with("GOACC_");
            if let Some(jump) = tail_call(frame.loaded.module, frame.pc(), wanted) {
                stack.restore_jump(frame.loaded, jump);
            }
        }
        if let (Some(location), Some(own)) = (&hints.location, stack.activations.first_mut()) {
            own.place.correct(location);
        }
        let in_runtime =
            stack.activations.iter().take_while(|a| a.machine.frame.loaded.module.is_system);
        let activations = &stack.activations[in_runtime.count()..];
        let kernel = (directive.construct == Construct::Kernel)
            .then(|| stack.kernel_variables(&self.modules));
        let mut scope =
            Scope { stack: &stack, activations, kernel: kernel.flatten().unwrap_or_default() };

        let own = activations.first();
        let file = own.and_then(|own| own.place.site.file.as_deref());
        let source = file.and_then(|file| self.sources.get(file));
        let text = source.and_then(|source| Text::read(&source, &scope, directive));
        let mut text = text.unwrap_or_default();
        let is_data = hints.skips_wrappers
            && directive.routine
            && directive.construct != Construct::Malloc
            && !directive.items.is_empty();
        let parameter =
            text.written.first().and_then(|it| Some(it.designator.as_ref()?.name.clone()));
        let wrappers =
            if is_data { wrapper::skip(activations, &mut text, &self.sources) } else { 0 };
        scope.activations = &activations[wrappers..];
        let given = directive.items.clone();
        let mut matching = prepare(&scope, &text, &given, &hints.names);
        match (directive.construct, &matching.entries[..]) {
            (Construct::Malloc, [only]) => matching.found.fill(only.receiver()),
            (Construct::Malloc, _) => {}
            _ => matching.run(),
        }
        // Another call of the wrapper may be another caller's.
        for found in matching.found.iter_mut().flatten().filter(|_| wrappers > 0) {
            found.general_name.clone_from(&parameter);
        }
        if directive.construct == Construct::Kernel
            && hints.names.iter().all(Option::is_none)
            && let Some(pragma) = &text.pragma
        {
            apply_text(pragma, &matching, &mut directive.items);
        }

        let named = directive.items.iter_mut().zip(&given).zip(&matching.found);
        let items = named.enumerate().map(|(index, ((item, given), found))| {
            let mut described = describe_item(&matching, &self.sources, found.as_ref(), item);
            if let (Some(Described { variable, .. }), Some(Some(name))) =
                (&mut described, hints.names.get(index))
                && variable.name.is_empty()
            {
                variable.name.clone_from(name);
            }
            if text.declares && described.as_ref().is_some_and(|d| d.variable.declared) {
                item.modifiers |= Modifiers::MIRROR;
            }
            let named = NamedItem::new(*given, *item, described, found.as_ref(), interner);
            *item = named.named;
            named
        });
        let items = items.collect();
        let mut sites = self.directive_sites(&matching, text.lines, directive);
        let site = self.intern_chain(sites.clone(), interner);
        sites.truncate(1);
        if wrappers > 0 {
            sites = vec![activations[0].place.site.clone()];
        }
        Naming { site, site_alone: self.intern_chain(sites, interner), items }
    }

    /// Whether the source shows that the thread is beginning a `target data` region rather than
    /// making a `target enter data`, which libomptarget is not told.
    pub fn begins_region(&mut self, stopped: &Stopped, hints: &Hints) -> bool {
        let pragma = || {
            let pc = stopped.registers.pc;
            let mut place =
                site::places(self.modules.at(stopped.space, pc)?, pc, true).swap_remove(0);
            place.correct(hints.location.as_ref()?);
            let Site { file, line, language, .. } = place.site;
            let (source, wanted) = (self.sources.get(&file?)?, (Dialect::OpenMp, Construct::Data));
            text::directive_at(&source.lines, line?, language == Some(Language::Fortran), wanted)
        };
        pragma().is_some()
    }

    /// The directive's site, then its callers'.
    fn directive_sites(
        &mut self,
        matching: &Matching,
        lines: Option<(u32, u32)>,
        directive: &Directive,
    ) -> Vec<Site> {
        let at = |site: Site, (first, last): (u32, u32)| Site {
            line: Some(first),
            last_line: (last > first).then_some(last),
            ..site
        };
        // A `declare`d global is mapped when the device starts, by no statement of the program.
        let at_start =
            !directive.routine && directive.items.iter().any(|i| i.clause == Clause::Associate);
        if at_start {
            let [Some(Found { span: Some(span), .. })] = &matching.found[..] else { return vec![] };
            let site = describe::declaration(span, &self.sources).map(|(file, pragma)| {
                let language = span.root.language;
                at(Site { file: Some(file), language, ..Site::default() }, pragma.lines)
            });
            return site.or_else(|| site::of_declaration(span.root.die)).into_iter().collect();
        }
        let Some((own, callers)) = matching.scope.activations.split_first() else { return vec![] };
        self.note_what_is_missing(own);
        let site = own.place.site.clone();
        site.file.iter().for_each(|file| own.machine.frame.loaded.module.add_source(file));
        let lines =
            lines.filter(|_| !site.file.as_deref().is_some_and(|file| self.is_outdated(file)));
        let site = lines.map_or(site.clone(), |lines| at(site, lines));
        [site].into_iter().chain(site::users(callers.iter().map(|caller| &caller.place))).collect()
    }

    fn note_what_is_missing(&mut self, own: &Activation) {
        let module = own.machine.frame.loaded.module.name();
        let caveat = match &own.place.site.file {
            None => format!(
                "`{module}` has directives with no debug information, so they show addresses in \
                 place of names and lines; add `-g` when you compile"
            ),
            Some(file) if self.sources.get(file).is_none() => format!(
                "the source of `{module}` is not where it was compiled, so it is not shown and \
                 some variables may have no name"
            ),
            Some(_) => return,
        };
        if !self.caveats.0.contains(&caveat) {
            self.caveats.0.push(caveat);
        }
    }
}

fn prepare<'s, 'a>(
    scope: &'s Scope<'s, 'a>,
    text: &Text,
    items: &'s [Item],
    hints: &[Option<String>],
) -> Matching<'s, 'a> {
    let own = scope.activations.first();
    let language = own.and_then(|own| own.place.site.language);
    let fresh = own.is_some_and(|own| {
        let module = own.machine.frame.loaded.module;
        own.place.site.file.as_deref().is_some_and(|file| !module.is_older_than(file))
    });
    // A runtime's own names leave the text nothing to add.
    let written = if hints.iter().any(Option::is_some) { &[] } else { &text.written[..] };
    let entries = written.iter().map(|written| Entry::new(written.clone(), scope, fresh));
    let hinted = items.iter().enumerate().map(|(index, item)| {
        let hint = hints.get(index)?.as_deref()?;
        let designator = Designator::parse(hint, language == Some(Language::Fortran));
        let written = Written { designator, clause: item.clause, in_order: false };
        let entry = Entry::new(written, scope, true);
        entry.slot(item).or_else(|| entry.found_anyway(item))
    });
    let (entries, found) = (entries.collect(), hinted.collect());
    Matching {
        scope,
        items,
        entries,
        found,
        reversed: hints.is_empty() && text.is_reversed(language),
    }
}

/// Marks the items of a kernel that its text does not name, and those that it makes private.
fn apply_text(pragma: &Pragma, matching: &Matching, items: &mut [Item]) {
    if pragma.dialect != Dialect::OpenAcc {
        // OpenMP's runtimes are told both.
        return;
    }
    let mut implicit = false;
    for (item, found) in items.iter_mut().zip(&matching.found) {
        let clause = found.as_ref().and_then(|found| found.clause);
        if !item.is_link() {
            implicit = clause.is_none() && !matching.may_be_written(item);
            let private = implicit && item.bytes <= SCALAR_BYTES && !pragma.has("kernels");
            if item.clause == Clause::CopyIn && (private || clause == Some(Clause::FirstPrivate)) {
                item.clause = Clause::FirstPrivate;
            }
        }
        item.modifiers.set(Modifiers::IMPLICIT, implicit && clause.is_none());
    }
}

fn describe_item(
    matching: &Matching,
    sources: &Sources,
    found: Option<&Found>,
    item: &Item,
) -> Option<Described> {
    let scope = matching.scope;
    if let Some(found) = found {
        return Some(describe::describe(scope, sources, found, (item.host, item.bytes)));
    }
    let variable = match scope.stack.by_symbol(item.host) {
        Some(variable) if item.is_link() => Variable { role: Role::Descriptor, ..variable },
        Some(variable) => variable,
        // Such as the strides that a kernel needs.
        None if item.has(Modifiers::IMPLICIT) && matching.is_local_scalar(item) => {
            Variable { role: Role::Temporary, storage: Some(Storage::Stack), ..Variable::default() }
        }
        None => Variable {
            storage: Some(describe::storage(scope.stack, item.host)?),
            ..Variable::default()
        },
    };
    Some(Described { variable, owner: 0..0 })
}
