//! A plan as C or Fortran. The program runs its kernels, and then the same code with no directives.

use crate::plan::{
    Directive, Guard, Language, Operand, Operation, Plan, Statement, Type, Variable,
};

struct Writer {
    is_c: bool,
    has_directives: bool,
    results: String,
    lines: Vec<String>,
}

pub fn source(plan: &Plan, language: Language) -> String {
    let is_c = language == Language::C;
    let names = |prefix: &str| -> Vec<String> {
        plan.results.iter().map(|it| format!("{prefix}{}", it.number)).collect()
    };
    let code = |has_directives: bool| {
        let mut writer =
            Writer { is_c, has_directives, results: names("v").join(", "), lines: Vec::new() };
        plan.results.iter().for_each(|&result| {
            writer.lines.push(format!("v{} = 1{}", result.number, writer.end()))
        });
        plan.kernels.iter().for_each(|kernel| writer.statement(kernel));
        writer.lines.join("\n")
    };
    let each = |line: &dyn Fn(&Variable) -> String| {
        plan.results.iter().map(line).collect::<Vec<String>>().join("\n")
    };
    let (offloaded, serial) = (code(true), code(false));

    if is_c {
        let declarations = each(&|it| format!("{} v{n}, got{n};", c_type(it.of), n = it.number));
        let keeping = each(&|it| format!("got{n} = v{n};", n = it.number));
        let checks = each(&|it| {
            format!(
                "if (got{n} != v{n}) return printf(\"v{n} is %g, not %g\\n\", (double)got{n}, (double)v{n}), 1;",
                n = it.number
            )
        });
        return format!(
            "#include <stdio.h>\nint main(void) {{\n{declarations}\n{offloaded}\n{keeping}\n{serial}\n{checks}\nputs(\"ok\");\n}}\n"
        );
    }

    let mut declarations: Vec<String> = Vec::new();
    plan.kernels.iter().for_each(|kernel| declare(kernel, &mut declarations));
    let declarations = declarations.join("\n")
        + "\n"
        + &each(&|it| format!("{} :: v{n}, got{n}", fortran_type(it.of), n = it.number));
    let keeping = each(&|it| format!("got{n} = v{n}", n = it.number));
    let checks = each(&|it| {
        format!(
            "if (got{n} /= v{n}) then\nprint *, 'v{n} is', got{n}, 'not', v{n}\nstop 1\nend if",
            n = it.number
        )
    });
    format!(
        "program generated\nimplicit none\n{declarations}\n{offloaded}\n{keeping}\n{serial}\n{checks}\nprint '(a)', 'ok'\nend program\n"
    )
}

fn c_type(of: Type) -> &'static str {
    ["int", "long", "float", "double", "double _Complex"][of as usize]
}

fn fortran_type(of: Type) -> &'static str {
    ["integer", "integer(8)", "real", "real(8)", "complex(8)"][of as usize]
}

fn declare(statement: &Statement, declarations: &mut Vec<String>) {
    let body = match statement {
        Statement::Update(..) => return,
        Statement::Block(_, body) => body,
        Statement::Local(local, body) => {
            declarations.push(format!("{} :: v{}", fortran_type(local.of), local.number));
            body
        }
        Statement::Loop { counter, body, .. } => {
            declarations.push(format!("integer :: i{counter}"));
            body
        }
    };
    body.iter().for_each(|inner| declare(inner, declarations));
}

/// The variables that C would declare in this code, outside any construct in it.
fn own_names(code: &[Statement]) -> Vec<String> {
    let of = |statement: &Statement| match statement {
        Statement::Local(local, body) => {
            [vec![format!("v{}", local.number)], own_names(body)].concat()
        }
        Statement::Loop { directive: None, counter, body, .. } => {
            [vec![format!("i{counter}")], own_names(body)].concat()
        }
        _ => Vec::new(),
    };
    code.iter().flat_map(of).collect()
}

impl Writer {
    fn end(&self) -> &'static str {
        if self.is_c { ";" } else { "" }
    }

    fn pragma(&mut self, text: &str) {
        if self.has_directives {
            self.lines.push(if self.is_c {
                format!("#pragma omp {text}")
            } else {
                format!("!$omp {}", text.replace("for", "do"))
            });
        }
    }

    fn end_pragma(&mut self, name: &str) {
        if !self.is_c {
            self.pragma(&format!("end {name}"));
        }
    }

    fn directive(
        &mut self,
        Directive { name, clauses, reductions }: &Directive,
        body: &[Statement],
    ) {
        let mut words: Vec<String> = [vec![name.to_string()], clauses.clone()].concat();
        for variable in reductions {
            let operator =
                ["+", "max", if self.is_c { "^" } else { "ieor" }][variable.operation as usize];
            words.push(format!("reduction({operator}: v{})", variable.number));
        }
        if name.starts_with("target") {
            words.push(format!("map(tofrom: {})", self.results));
        }
        // flang 22 cannot privatise on a lone `target`, whose scalars are its own anyway.
        let own = own_names(body);
        if !self.is_c && !own.is_empty() && *name != "target" {
            words.push(format!("private({})", own.join(", ")));
        }
        self.pragma(&words.join(if self.is_c { " " } else { " &\n!$omp " }));
    }

    fn body(&mut self, body: &[Statement]) {
        self.lines.extend(self.is_c.then(|| "{".into()));
        body.iter().for_each(|statement| self.statement(statement));
        self.lines.extend(self.is_c.then(|| "}".into()));
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Update(variable, guard, operand) => self.update(*variable, *guard, operand),
            Statement::Local(local, body) => {
                let of = if self.is_c { c_type(local.of) } else { "" };
                self.lines.push(format!("{of} v{} = 2{}", local.number, self.end()));
                body.iter().for_each(|statement| self.statement(statement));
            }
            Statement::Block(directive, body) => {
                self.directive(directive, body);
                self.body(body);
                self.end_pragma(directive.name);
            }
            Statement::Loop { directive, counter: n, trips, body } => {
                directive.iter().for_each(|directive| self.directive(directive, body));
                self.lines.push(match self.is_c {
                    true => format!("for (int i{n} = 1; i{n} <= {trips}; i{n}++)"),
                    false => format!("do i{n} = 1, {trips}"),
                });
                self.body(body);
                self.lines.extend((!self.is_c).then(|| "end do".into()));
            }
        }
    }

    fn update(&mut self, variable: Variable, guard: Guard, operand: &Operand) {
        let number = match operand {
            Operand::Counters(counters, salt) => {
                counters.iter().fold(salt.to_string(), |sum, n| format!("{sum} + {n} * i{n}"))
            }
            Operand::Local(local) if self.is_c => format!("(int)v{}", local.number),
            Operand::Local(local) => format!("int(v{})", local.number),
        };
        // Small enough that a sum in a `float` stays exact.
        let small =
            if self.is_c { format!("({number}) % 251") } else { format!("mod({number}, 251)") };
        let value = match (self.is_c, variable.of) {
            (true, Type::Complex) => format!("__builtin_complex((double)({small}), 1.0)"),
            (true, of) => format!("({})({small})", c_type(of)),
            (false, of) => ["int(X)", "int(X, 8)", "real(X)", "real(X, 8)", "cmplx(X, 1, 8)"]
                [of as usize]
                .replace('X', &small),
        };

        let name = format!("v{}", variable.number);
        let line = match (self.is_c, variable.operation) {
            (true, Operation::Sum) => format!("{name} += {value};"),
            (true, Operation::Xor) => format!("{name} ^= {value};"),
            (true, Operation::Max) => format!("if ({name} < {value}) {{ {name} = {value}; }}"),
            (false, Operation::Sum) => format!("{name} = {name} + {value}"),
            (false, Operation::Xor) => format!("{name} = ieor({name}, {value})"),
            (false, Operation::Max) => format!("{name} = max({name}, {value})"),
        };
        match guard {
            Guard::Atomic if self.is_c && variable.operation == Operation::Max => {
                self.pragma("atomic compare")
            }
            Guard::Atomic => self.pragma("atomic"),
            Guard::Critical => self.pragma("critical"),
            Guard::Nothing | Guard::LoopsReduce => {}
        }
        self.lines.push(line);
        if guard == Guard::Critical {
            self.end_pragma("critical");
        }
    }
}
