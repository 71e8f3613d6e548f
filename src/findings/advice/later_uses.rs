//! Whether one update is enough, as far as a procedure's text tells.

use super::advisor::{Advisor, may_change};
use super::placing::{Side, Spot};
use crate::event::{Construct, Direction};
use crate::findings::Data;
use crate::symbols::Statement;

/// Whether, even with an update at `spot`, the procedure has a use on one side straight after a
/// write on the other. The checks report only the first such use, so the text has to tell.
pub fn leaves_a_stale_use(
    advisor: &Advisor,
    data: Data,
    spot: Spot,
    name: &str,
    direction: Direction,
) -> bool {
    let Some(procedure) = spot.statement.procedure() else { return true };
    let made = advisor.statement(data.made).filter(|made| procedure.holds(*made));
    let scope = made.filter(|made| made.construct() == Some(Construct::Data)).unwrap_or(procedure);
    let clause =
        |it: Statement| it.directive().and_then(|it| it.naming(name)).map(|(clause, _)| clause);
    let is_exit = |it: &Statement| {
        it.construct() == Some(Construct::ExitData)
            && clause(*it).is_some()
            && spot.statement.precedes(*it)
    };
    let mapped = scope
        .all()
        .filter(|&it| made.is_none_or(|made| made.precedes(it)))
        .take_while(|it| !is_exit(it));
    let mut is_stale = false;
    for it in mapped {
        let copies = it.construct() == Some(Construct::Update)
            && clause(it)
                .is_some_and(|clause| clause.copies_in() == (direction == Direction::Upload));
        let reads = |it: Statement| it.uses(name).count() > usize::from(it.assigns(name));
        let (writes, uses) = match direction {
            Direction::Download => {
                (it.is_kernel() && may_change(it, name), it.is_host_code() && reads(it))
            }
            Direction::Upload => {
                (it.is_host_code() && it.assigns(name), it.is_kernel() && it.all().any(reads))
            }
        };
        is_stale &= !copies && (it != spot.statement || spot.side == Side::After);
        if is_stale && uses {
            return true;
        }
        is_stale |= writes && !(spot.side == Side::After && spot.statement.holds(it));
    }
    // The mapping may end with a later result that the host lacks.
    let end = scope.all().find(is_exit).or((scope != procedure).then_some(scope));
    let drops_it = |end: Statement| {
        let is_later = |it: Statement| end.precedes(it) && !end.holds(it);
        let is_wanted = is_shared(procedure, name)
            || procedure.all().any(|it| is_later(it) && it.mentions(name));
        is_wanted && !clause(end).is_some_and(|clause| clause.copies_out())
    };
    is_stale && direction == Direction::Download && end.is_some_and(drops_it)
}

/// Whether other procedures may know a variable: it is an argument of this one, or declared outside.
fn is_shared(procedure: Statement, name: &str) -> bool {
    let last = procedure.all().last();
    procedure.mentions(name) || last.is_none_or(|last| last.declaration_of(name).is_none())
}
