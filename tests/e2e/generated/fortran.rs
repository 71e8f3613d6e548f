//! Plans as Fortran.

use super::plan::*;
use super::writer::{Scope, Syntax, indented};

pub struct Fortran;

fn element(plan: &Plan) -> &'static str {
    match plan.element {
        Element::Double => "real(8)",
        Element::Float => "real(4)",
        Element::Int => "integer",
    }
}

impl Syntax for Fortran {
    fn sentinel(&self) -> &'static str {
        "!$"
    }

    fn selector(&self) -> char {
        '%'
    }

    fn section(&self, scope: Scope, var: Var, span: &Span) -> String {
        match self.name(scope, var) {
            name if span.len() == scope.plan.variables[var].length => name,
            name => format!("{name}({}:{})", span.start + 1, span.end),
        }
    }

    fn work(&self, scope: Scope, work: &Work, on_host: bool) -> String {
        let Work { operation, target, source, ref span, stride, constant } = *work;
        let is_scalar = |var: Var| scope.plan.variables[var].shape == Shape::Scalar;
        let (first, last) = (span.start + 1, span.end);
        let as_arrays = on_host && operation != Operation::Fill && !is_scalar(target);
        let at = |var: Var, shift: isize| {
            let (name, shifted) = (self.name(scope, var), |index: usize| index as isize + shift);
            match shift {
                _ if is_scalar(var) => name,
                _ if as_arrays => format!("{name}({}:{}:{stride})", shifted(first), shifted(last)),
                0 => format!("{name}(i)"),
                _ => format!("{name}(i {shift:+})"),
            }
        };
        let (to, from) = (at(target, 0), at(source, 0));
        let assignment = match operation {
            Operation::Print if as_arrays => return format!("print *, sum({from})\n"),
            Operation::Print => return format!("print *, {from}\n"),
            Operation::Fill => format!("{to} = i + {constant} + step\n"),
            Operation::Assign => format!("{to} = {from}\n"),
            Operation::Add => format!("{to} = {to} + {from}\n"),
            Operation::Stencil => format!("{to} = {} + {}\n", at(source, -1), at(source, 1)),
        };
        match as_arrays {
            true => assignment,
            false => format!("do i = {first}, {last}, {stride}\n  {assignment}end do\n"),
        }
    }

    fn governed(&self, directive: &str, end: &str, body: &str) -> String {
        format!("{directive}{}{end}", indented(body))
    }

    fn repeat(&self, times: u32, depth: usize, body: &str) -> String {
        format!("do round{depth} = 1, {times}\n{}  step = step + 1\nend do\n", indented(body))
    }

    fn helper(&self, name: &str, scope: Scope, vars: &[Var], body: &str) -> (String, String) {
        let extent = match scope.plan.variables[vars[0]].length {
            _ if body.len().is_multiple_of(2) => ":".to_owned(),
            length => length.to_string(),
        };
        let names =
            |scope| vars.iter().map(|&var| self.name(scope, var)).collect::<Vec<_>>().join(", ");
        let parameters = names(Scope { in_helper: true, ..scope });
        let declarations = format!(
            "{}, dimension({extent}) :: {parameters}\ninteger, value :: step\ninteger :: i\n",
            element(scope.plan)
        );
        (
            format!(
                "subroutine {name}({parameters}, step)\n{}end subroutine\n",
                indented(&(declarations + body))
            ),
            format!("call {name}({}, step)\n", names(scope)),
        )
    }

    fn procedure(&self, name: &str, plan: &Plan, helpers: &str, body: &str) -> String {
        let element = element(plan);
        let mut shared = format!(
            "type field\n  integer :: count\n  {element}, allocatable :: values(:)\nend type\n"
        );
        let mut local = "integer :: i, step, round0, round1, round2\n".to_owned();
        let (mut start, mut end) = ("step = 0\n".to_owned(), String::new());
        for (var, Variable { name, storage, shape, length }) in plan.variables.iter().enumerate() {
            let declaration = match (shape, storage) {
                (Shape::Scalar, _) => format!("{element} :: {name}\n"),
                (Shape::Member, _) => format!("type(field) :: {name}\n"),
                (_, Storage::Heap) if var == 2 => format!("{element}, pointer :: {name}(:)\n"),
                (_, Storage::Heap) => format!("{element}, allocatable :: {name}(:)\n"),
                _ => format!("{element} :: {name}({length})\n"),
            };
            let in_module = *storage == Storage::Static || (*storage == Storage::Heap && var == 1);
            *(if in_module { &mut shared } else { &mut local }) += &declaration;
            if *shape == Shape::Member || *storage == Storage::Heap {
                let name = self.name(Scope { plan, in_helper: false }, var);
                start += &format!("allocate({name}({length}))\n");
                end += &format!("deallocate({name})\n");
            }
        }
        format!(
            "module {name}_module\n  implicit none\n{}contains\n{helpers}subroutine {name}()\n{}end subroutine\nend module\n\n",
            indented(&shared),
            indented(&format!("{local}{start}{body}{end}"))
        )
    }

    fn program(&self, names: &[String], procedures: &str) -> String {
        let uses: String =
            names.iter().map(|name| format!("  use {name}_module, only: {name}\n")).collect();
        let calls: String =
            names.iter().map(|name| format!("  if (which == '{name}') call {name}()\n")).collect();
        format!(
            "{procedures}program generated\n{uses}  character(32) :: which\n  \
             call get_command_argument(1, which)\n{calls}end program\n"
        )
    }
}
