//! Advice to add an update, at a spot where it overwrites nothing newer on any round.

use super::advisor::{Advice, Advisor, Spelling, may_change};
use super::history::{Seen, is_same};
use super::later_uses::leaves_a_stale_use;
use super::placing::{self, Code, Side, Spot, is_plain};
use crate::catalog::{SiteId, Storage, Variable};
use crate::edits::{Edit, Reword};
use crate::event::{Construct, Dialect, Direction};
use crate::findings::{Data, Remedy};
use crate::symbols::{Shape, Statement};

/// What makes a copy of a whole mapping unsafe, wherever it stands.
const UNSAFE_TO_UPLOAD: Seen = Seen::BOTH_NEWER.union(Seen::UNKNOWN);
const UNSAFE_TO_DOWNLOAD: Seen = UNSAFE_TO_UPLOAD.union(Seen::PARTLY_WRITTEN);

pub fn download(advisor: &Advisor, data: Data, kernel: SiteId, used: SiteId) -> Option<Advice> {
    let certain = reverse(advisor, data, used, Direction::Download)
        .or_else(|| download_before_use(advisor, data, kernel, used))
        .or_else(|| download_after_kernel(advisor, data, kernel));
    certain.or_else(|| uncertain(advisor, data, advisor.statement(used)?, Direction::Download))
}

pub fn upload(advisor: &Advisor, data: Data, write: SiteId, used: SiteId) -> Option<Advice> {
    let after_write = || upload_after_write(advisor, data, write, used);
    let certain = reverse(advisor, data, used, Direction::Upload)
        .or_else(|| is_mostly_unchanged(advisor, data, used).then(after_write)?)
        .or_else(|| upload_before_use(advisor, data, used))
        .or_else(after_write);
    certain.or_else(|| uncertain(advisor, data, advisor.statement(used)?, Direction::Upload))
}

/// Whether a copy of all of a mapping would put one side's pointers on the other.
pub fn holds_pointers(advisor: &Advisor, data: Data) -> bool {
    let variable = advisor.catalog.variable(data.var);
    advisor.life(data).seen.contains(Seen::POINTERS)
        || variable.is_some_and(Variable::holds_pointers)
}

/// A detector names the member itself, where the type is known.
pub fn by_member(advisor: &Advisor, data: Data) -> Option<Advice> {
    let variable = advisor.catalog.variable(data.var).filter(|it| !it.holds_pointers())?;
    Some(Advice::words(format!(
        "update only the members that changed: the device's copy of `{}` holds device pointers, \
         which a copy of all of it would overwrite",
        variable.name
    )))
}

/// Whether mending one remedy leaves nothing of a later one.
pub fn covers(advisor: &Advisor, earlier: &Remedy, later: &Remedy) -> bool {
    use Remedy::{CopyIn, Download, Upload};
    let same_place = |one, other| advisor.catalog.same_place(one, other);
    let same_data = |one, other| is_same(one, other, advisor.catalog);
    match (earlier, later) {
        (
            &Download { data, kernel, used, .. },
            &Download { data: other, kernel: cause, used: next, .. },
        ) => {
            let follows = || Some(advisor.statement(used)?.dominates(advisor.statement(next)?));
            same_data(data, other) && same_place(kernel, cause) && follows() == Some(true)
        }
        (&Upload { data, write, used }, &Upload { data: other, write: cause, used: next }) => {
            let follows = || {
                let (used, next) = (advisor.statement(used)?, advisor.statement(next)?);
                let name = advisor.spell(data, used)?.name;
                let writes = |it: Statement| it.is_host_code() && it.may_change(&name);
                Some(used.dominates(next) && !used.until(next).any(writes))
            };
            same_data(data, other) && same_place(write, cause) && follows() == Some(true)
        }
        (&CopyIn { data, .. }, &CopyIn { data: other, kernel }) => {
            same_data(data, other) && kernel == SiteId::UNKNOWN
        }
        _ => false,
    }
}

/// An update that only ever went against the newer data was meant to go the other way.
pub fn reverse(advisor: &Advisor, data: Data, used: SiteId, wanted: Direction) -> Option<Advice> {
    let update = advisor.directive(used, Construct::Update)?;
    let name = advisor.spell(data, update)?.name;
    let (clause, item) = update.directive()?.naming(&name)?;
    let seen = advisor.uses(used, &name)?.seen;
    let (newer, is_against) = match wanted {
        Direction::Download => (Seen::DEVICE_NEWER, clause.copies_in()),
        Direction::Upload => (Seen::HOST_NEWER, clause.copies_out()),
    };
    (is_against && seen - Seen::QUEUED == newer && placing::is_waited_for(update)).then_some(())?;
    let text = format!(
        "{} copies the wrong way: use `{}({item})` there",
        advisor.place(update),
        update_clause(advisor, wanted)
    );
    Some(Advice { text, edits: vec![advisor.reword(update, Reword::Reverse { name })?] })
}

fn download_before_use<'a>(
    advisor: &Advisor<'a, '_>,
    data: Data,
    kernel: SiteId,
    used: SiteId,
) -> Option<Advice> {
    let spell = |spot: Spot<'a>| Some((spot, advisor.spell(data, spot.statement)?));
    let (spot, spelling) = placing::spots_before(advisor, used).find_map(spell)?;
    let reader = spot.statement;
    let (name, seen) = (&spelling.name, spelling.life.seen);
    let follows_kernel = advisor.kernel(kernel).is_some_and(|kernel| {
        let writes = |it: Statement| it.is_host_code() && it.may_change(name);
        kernel.dominates(spot.statement) && !kernel.until(spot.statement).any(writes)
    });
    let made = advisor.statement(data.made).filter(|made| made.procedure() == reader.procedure());
    let is_mapped_by = |it: Statement| made.is_none_or(|made| made.precedes(it));
    let host_only_reads = !seen.intersects(Seen::HOST_NEWER | Seen::UNWRITTEN)
        && !reader
            .procedure()?
            .all()
            .any(|it| it.is_host_code() && it.assigns(name) && is_mapped_by(it));
    let is_in_time =
        !seen.contains(Seen::REVERTED) || reader.construct() == Some(Construct::Update);
    (is_in_time && !seen.intersects(UNSAFE_TO_DOWNLOAD) && (follows_kernel || host_only_reads))
        .then_some(())?;
    update(advisor, data, spot, &spelling, Direction::Download)
}

fn download_after_kernel(advisor: &Advisor, data: Data, site: SiteId) -> Option<Advice> {
    let kernel = advisor.kernel(site)?;
    let spelling = advisor.spell(data, kernel)?;
    let found = advisor.uses(site, &spelling.name);
    let found = found.map_or(spelling.life.seen, |uses| uses.seen);
    let leaves_nothing_older =
        may_change(kernel, &spelling.name) || !found.intersects(Seen::HOST_NEWER | Seen::UNWRITTEN);
    (leaves_nothing_older && !spelling.life.seen.intersects(UNSAFE_TO_DOWNLOAD)).then_some(())?;
    update(
        advisor,
        data,
        Spot::beside(kernel, Side::After, |_| false)?,
        &spelling,
        Direction::Download,
    )
}

/// Whether an upload before each use would more often than not have nothing new to bring.
fn is_mostly_unchanged(advisor: &Advisor, data: Data, used: SiteId) -> bool {
    let count = || {
        let spelling = advisor.spell(data, advisor.statement(used)?)?;
        let uses = advisor.uses(used, &spelling.name)?;
        Some(uses.count > 2 * spelling.life.host_changes)
    };
    count().unwrap_or(false)
}

fn upload_before_use(advisor: &Advisor, data: Data, used: SiteId) -> Option<Advice> {
    let user = advisor.kernel(used).or(advisor.directive(used, Construct::Update))?;
    let Spelling { name, life, .. } = advisor.spell(data, user)?;
    let is_input = !life.seen.intersects(Seen::DEVICE_NEWER | Seen::UNKNOWN);
    let found = advisor.uses(used, &name).map(|uses| uses.seen);
    let is_safe_here = found.is_some_and(|seen| !seen.contains(Seen::DEVICE_NEWER));
    (is_input || is_safe_here && !life.seen.intersects(UNSAFE_TO_UPLOAD)).then_some(())?;
    let may_pass = |it: Statement| {
        is_input
            && (it.is_kernel()
                || !it.is_host_code() && it.construct().is_none()
                || is_plain(it) && !it.assigns(&name))
    };
    // The host may also write it under another name, so a loop is left only if it changed just once.
    let spot = Spot::beside(user, Side::Before, |it| {
        may_pass(it) && (life.host_changes <= 1 || it.shape() != Shape::Loop)
    })?;
    update(advisor, data, spot, &advisor.spell(data, spot.statement)?, Direction::Upload)
}

fn upload_after_write(
    advisor: &Advisor,
    data: Data,
    write: SiteId,
    used: SiteId,
) -> Option<Advice> {
    let user = advisor.statement(used);
    let writer = advisor.statement(write).or_else(|| only_writer(advisor, data, user?))?;
    let name = advisor.spell(data, writer)?.name;
    let mut spot = Spot::beside(writer, Side::After, is_plain)?;
    let run_on = spot.statement.following().take_while(|it| it.all().all(is_plain));
    if let Some(last) = run_on.filter(|&it| may_change(it, &name)).last() {
        spot = Spot::at(last, Side::After, writer)?;
    }
    let (statement, procedure) = (spot.statement, writer.procedure()?);
    let is_later = |it: &Statement| statement.precedes(*it) && !statement.holds(*it);
    // The use may come first in the text: in a loop's next round, or at the end of a region around the write.
    let before_use = |it: &Statement| match user.filter(|&user| procedure.holds(user)) {
        Some(user) if statement.precedes(user) => it.precedes(user),
        Some(user) if user.holds(statement) => user.holds(*it),
        Some(user) => statement
            .around()
            .any(|both| both.shape() == Shape::Loop && both.holds(user) && both.holds(*it)),
        None => true,
    };
    let mut later = procedure.all().filter(is_later).take_while(before_use);
    let spelling = advisor.spell(data, statement)?;
    let is_last_write = !later.any(|it| it.is_host_code() && it.may_change(&name));
    (is_last_write && !spelling.life.seen.intersects(UNSAFE_TO_UPLOAD | Seen::CHANGED_OVER_KERNEL))
        .then_some(())?;
    update(advisor, data, spot, &spelling, Direction::Upload)
}

/// The one assignment of the host's that can lie between a mapping and its use in the same procedure.
fn only_writer<'a>(
    advisor: &Advisor<'a, '_>,
    data: Data,
    user: Statement<'a>,
) -> Option<Statement<'a>> {
    let made = advisor.statement(data.made).filter(|made| made.dominates(user))?;
    let name = advisor.spell(data, user)?.name;
    let is_global = user.declaration_of(&name).is_none();
    let mut writers = made
        .until(user)
        .filter(|it| it.is_host_code() && (it.may_change(&name) || is_global && it.calls()));
    writers.next().filter(|it| it.assigns(&name) && writers.next().is_none())
}

fn update_clause(advisor: &Advisor, direction: Direction) -> &'static str {
    match direction {
        Direction::Upload => advisor.pick("device", "to"),
        Direction::Download => advisor.pick("self", "from"),
    }
}

/// Whether the text shows that a mapping exists whenever a statement runs.
fn is_present(advisor: &Advisor, data: Data, name: &str, at: Statement) -> bool {
    let holds_it = |user: Statement| user.directive().is_some_and(|it| it.naming(name).is_some());
    let unmaps =
        |it: Statement| it.construct() == Some(Construct::ExitData) && holds_it(it) || it.calls();
    let is_entered = |made: Statement| made.dominates(at) && !made.until(at).any(unmaps);
    advisor.catalog.variable(data.var).is_some_and(|variable| variable.declared)
        || at.around().any(|it| it.construct() == Some(Construct::Data) && holds_it(it))
        || advisor.directive(data.made, Construct::EnterData).is_some_and(is_entered)
}

fn update(
    advisor: &Advisor,
    data: Data,
    spot: Spot,
    spelling: &Spelling,
    direction: Direction,
) -> Option<Advice> {
    (!leaves_a_stale_use(advisor, data, spot, &spelling.name, direction)).then_some(())?;
    let (near, mut edits, mut needs) = (spot.statement, Vec::new(), String::new());
    let mut code = vec![update_code(advisor, data, near, spelling, direction)?];
    if matches!(code[0], Code::Statement(_))
        && let Some((line, edit)) = openacc_interface(near)
    {
        needs = format!(", and `{line}` for it");
        edits.push(edit?);
    }
    if spelling.life.seen.contains(Seen::QUEUED) {
        code.insert(0, Code::Directive(advisor.pick("wait", "taskwait").to_owned()));
    }
    edits.extend(spot.insert(advisor, &code)?);
    let quoted: Vec<_> = code.iter().map(|code| quote(advisor, near, code)).collect();
    Some(Advice {
        text: format!("add {} {}{needs}", quoted.join(" and "), spot.describe(advisor)),
        edits,
    })
}

fn quote(advisor: &Advisor, near: Statement, code: &Code) -> String {
    match code {
        Code::Directive(text) => advisor.quote(near, text),
        Code::Statement(text) => format!("`{text}`"),
    }
}

fn update_code(
    advisor: &Advisor,
    data: Data,
    at: Statement,
    spelling: &Spelling,
    direction: Direction,
) -> Option<Code> {
    let (clause, name) = (update_clause(advisor, direction), &spelling.name);
    let variable = advisor.catalog.variable(data.var)?;
    let mut item = spelling.item.clone();
    if advisor.dialect() == Dialect::OpenMp {
        return Some(Code::Directive(format!("target update {clause}({item})")));
    }
    // GCC drops a `declare`d global from an update that names it whole.
    if variable.declared && variable.storage == Some(Storage::Static) && item == *name {
        item = match (at.is_fortran(), variable.shape.len()) {
            (true, 0) => return Some(Code::Statement(format!("call acc_update_{clause}({name})"))),
            (false, 0) => {
                return Some(Code::Statement(format!(
                    "acc_update_{clause}(&{name}, sizeof {name})"
                )));
            }
            (true, rank) => format!("{name}({})", vec![":"; rank].join(",")),
            (false, _) => format!("{name}[:]"),
        };
    }
    let lenient = if is_present(advisor, data, name, at) { "" } else { " if_present" };
    Some(Code::Directive(format!("update {clause}({item}){lenient}")))
}

/// The line that declares OpenACC's routines and the edit that adds it, unless it is there.
fn openacc_interface(near: Statement) -> Option<(&'static str, Option<Edit>)> {
    let outline = near.outline;
    if !near.is_fortran() {
        let line = "#include <openacc.h>";
        let is_sure = |(number, text): &(u32, &str)| {
            text.trim_start().starts_with("#include")
                && outline.is_compiled_with(*number, near.first())
        };
        let includes = || outline.numbered_lines().filter(is_sure);
        let at = includes().next().map_or(near.around().last()?.first(), |first| first.0);
        let edit = placing::around(near, (at, at), vec![line.to_owned()], Vec::new());
        return includes().all(|it| !it.1.contains("openacc.h")).then_some((line, Some(edit)));
    }
    let mut visible = near.around().flat_map(Statement::children);
    if visible.any(|it| {
        it.tokens() == ["use", "openacc"] || it.tokens().contains(&"openacc_lib".to_owned())
    }) {
        return None;
    }
    let first = near.procedure()?.children().find(|it| it.first() > 0)?;
    let lines =
        crate::edits::statement_lines(outline.form, placing::indentation(first), "use openacc");
    let lines = lines.filter(|_| {
        !first.starts_midline() && outline.is_compiled_with(first.first(), near.first())
    });
    Some((
        "use openacc",
        lines
            .map(|lines| placing::around(first, (first.first(), first.first()), lines, Vec::new())),
    ))
}

/// Words for where no update is certain to be right.
fn uncertain(
    advisor: &Advisor,
    data: Data,
    user: Statement,
    direction: Direction,
) -> Option<Advice> {
    let name = advisor.catalog.name(data.var)?;
    // What needs an upload at a region's own lines is the download at its end.
    let head = if user.shape() == Shape::Block { user.parent()? } else { user };
    let place = match direction == Direction::Upload && head.construct() == Some(Construct::Data) {
        true => format!("the end of the region at {}", advisor.place(head)),
        false => advisor.place(user),
    };
    let (verb, source, other) = match direction {
        Direction::Upload => ("upload", "the host", "the device"),
        Direction::Download => ("copy back", "the kernels", "the host"),
    };
    let spelling = advisor.spell(data, user);
    let seen = spelling.as_ref().map_or(advisor.life(data).seen, |it| it.life.seen);
    let harms = if direction == Direction::Upload {
        UNSAFE_TO_UPLOAD | Seen::CHANGED_OVER_KERNEL
    } else {
        UNSAFE_TO_DOWNLOAD
    };
    if seen.intersects(harms - Seen::UNKNOWN) {
        return Some(Advice::words(format!(
            "before {place}, {verb} just the elements that {source} wrote, with a section in an \
             update; all of `{name}` would overwrite values that {other} needs"
        )));
    }
    let Some(spelling) = spelling else {
        let made = advisor.statement(data.made).map(|made| format!(" at {}", advisor.place(made)));
        return Some(Advice::words(format!(
            "{verb} what {source} wrote before {place} runs, with an update where that data is in \
             scope; it is mapped as `{name}`{}",
            made.unwrap_or_default()
        )));
    };
    let code = update_code(advisor, data, user, &spelling, direction)?;
    let needs = matches!(code, Code::Statement(_)).then(|| openacc_interface(user)).flatten();
    Some(Advice::words(format!(
        "add {}{} between the write by {source} and {place}, where it runs only after such a write",
        quote(advisor, user, &code),
        needs.map_or(String::new(), |(line, _)| format!(", which needs `{line}`,"))
    )))
}
