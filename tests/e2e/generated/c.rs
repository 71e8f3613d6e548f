//! Plans as C and C++.

use super::plan::*;
use super::writer::{Scope, Syntax, indented};

pub struct C {
    pub plus_plus: bool,
}

fn element(plan: &Plan) -> &'static str {
    match plan.element {
        Element::Double => "double",
        Element::Float => "float",
        Element::Int => "int",
    }
}

impl C {
    /// The lines that give a variable its storage, and that end it.
    fn lifetime(&self, plan: &Plan, variable: &Variable) -> (String, String) {
        let (Variable { name, storage, shape, length }, element) = (variable, element(plan));
        let class = if *storage == Storage::Static { "static " } else { "" };
        let heap = |pointer: &str| match self.plus_plus {
            true => (
                format!("{pointer} = new {element}[{length}];\n"),
                format!("delete[] {pointer};\n"),
            ),
            false => {
                let allocation = format!("{pointer} = malloc({length} * sizeof({element}));\n");
                (allocation, format!("free({pointer});\n"))
            }
        };
        let (declaration, (allocation, release)) = match (shape, storage) {
            (Shape::Scalar, _) => (format!("{class}{element} {name};\n"), Default::default()),
            (Shape::Member, _) => (
                format!(
                    "{class}struct {{ long count; {element} *values; }} {name} = {{{length}}};\n"
                ),
                heap(&format!("{name}.values")),
            ),
            (_, Storage::Heap) if self.plus_plus && length % 4 == 0 => {
                let owner = format!("std::vector<{element}> {name}_store({length});\n");
                (owner + &format!("{element} *{name} = {name}_store.data();\n"), Default::default())
            }
            (_, Storage::Heap) => (format!("{element} *{name};\n"), heap(name)),
            _ => (format!("{class}{element} {name}[{length}];\n"), Default::default()),
        };
        (declaration + &allocation, release)
    }
}

impl Syntax for C {
    fn sentinel(&self) -> &'static str {
        "#pragma "
    }

    fn selector(&self) -> char {
        '.'
    }

    fn section(&self, scope: Scope, var: Var, span: &Span) -> String {
        let Variable { storage, shape, length, .. } = scope.plan.variables[var];
        let is_pointer = scope.in_helper || storage == Storage::Heap || shape == Shape::Member;
        match self.name(scope, var) {
            name if span.len() == length && !is_pointer => name,
            name => format!("{name}[{}:{}]", span.start, span.len()),
        }
    }

    fn work(&self, scope: Scope, work: &Work, on_host: bool) -> String {
        let Work { operation, target, source, span: Span { start, end }, stride, constant } = *work;
        let at = |var: Var, index: &str| match scope.plan.variables[var].shape {
            Shape::Scalar => self.name(scope, var),
            _ => format!("{}[{index}]", self.name(scope, var)),
        };
        let (to, from) = (at(target, "i"), at(source, "i"));
        let head = format!("for (int i = {start}; i < {end}; i += {stride})");
        let assignment = match operation {
            Operation::Assign if on_host && stride == 1 => {
                let [to, from] = [target, source].map(|var| at(var, &start.to_string()));
                return format!("memcpy(&{to}, &{from}, {} * sizeof {to});\n", end - start);
            }
            Operation::Print => {
                return format!("sum = 0;\n{head}\n  sum += {from};\nprintf(\"%.17g\\n\", sum);\n");
            }
            Operation::Fill => format!("{to} = i + {constant} + step"),
            Operation::Assign => format!("{to} = {from}"),
            Operation::Add => format!("{to} += {from}"),
            Operation::Stencil => {
                format!("{to} = {} + {}", at(source, "i - 1"), at(source, "i + 1"))
            }
        };
        format!("{head}\n  {assignment};\n")
    }

    fn governed(&self, directive: &str, _: &str, body: &str) -> String {
        format!("{directive}{{\n{}}}\n", indented(body))
    }

    fn repeat(&self, times: u32, _: usize, body: &str) -> String {
        format!("for (int round = 0; round < {times}; round++, step++) {{\n{}}}\n", indented(body))
    }

    fn helper(&self, name: &str, scope: Scope, vars: &[Var], body: &str) -> (String, String) {
        let inside = Scope { in_helper: true, ..scope };
        let parameter =
            |&var: &Var| format!("{} *{}, ", element(scope.plan), self.name(inside, var));
        let parameters: String = vars.iter().map(parameter).collect();
        let arguments: String = vars.iter().map(|&var| self.name(scope, var) + ", ").collect();
        (
            format!(
                "static void {name}({parameters}int step) {{\n  double sum;\n{}}}\n\n",
                indented(body)
            ),
            format!("{name}({arguments}step);\n"),
        )
    }

    fn procedure(&self, name: &str, plan: &Plan, helpers: &str, body: &str) -> String {
        let (start, end): (String, String) =
            plan.variables.iter().map(|variable| self.lifetime(plan, variable)).unzip();
        let body = indented(&format!("double sum;\nint step = 0;\n{start}{body}{end}"));
        format!("{helpers}__attribute__((noinline)) void {name}(void) {{\n{body}}}\n\n")
    }

    fn program(&self, names: &[String], procedures: &str) -> String {
        let headers = ["stdio.h", "stdlib.h", "string.h"]
            .into_iter()
            .chain(self.plus_plus.then_some("vector"));
        let headers: String = headers.map(|header| format!("#include <{header}>\n")).collect();
        let call = |name| format!("  if (!strcmp(argv[1], \"{name}\")) {name}();\n");
        let calls: String = names.iter().map(call).collect();
        format!("{headers}\n{procedures}int main(int argc, char **argv) {{\n{calls}}}\n")
    }
}
