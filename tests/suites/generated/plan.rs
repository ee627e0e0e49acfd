//! A random program's structure, in no particular language.
//!
//! Every statement adds to a variable with an operation that is exact and takes its operands in any
//! order, under whatever protection the threads around it need. So the serial answer is the only one.

use fastrand::Rng;

/// The most iterations that a nest of loops may have in all.
const BUDGET: u32 = 3000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Fortran,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Int,
    Long,
    Float,
    Double,
    Complex,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Sum,
    Max,
    Xor,
}

#[derive(Clone, Copy)]
pub struct Variable {
    pub number: usize,
    pub of: Type,
    pub operation: Operation,
}

/// What keeps an update from racing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// Only this thread has the variable, or this copy of it.
    Nothing,
    Atomic,
    Critical,
    /// The region's threads share it, and each loop in the region reduces into it.
    LoopsReduce,
}

pub enum Operand {
    /// A hash of the enclosing loops' counters, which are numbered, and this salt.
    Counters(Vec<usize>, u32),
    /// What a local variable has gathered.
    Local(Variable),
}

pub enum Statement {
    Update(Variable, Guard, Operand),
    /// A variable of one thread or team, the code that gathers into it, and the update that uses it.
    Local(Variable, Vec<Statement>),
    /// With no directive, it is a serial loop.
    Loop {
        directive: Option<Directive>,
        counter: usize,
        trips: u32,
        body: Vec<Statement>,
    },
    Block(Directive, Vec<Statement>),
}

pub struct Directive {
    /// In C's words, such as `parallel for`.
    pub name: &'static str,
    pub clauses: Vec<String>,
    pub reductions: Vec<Variable>,
}

pub struct Plan {
    /// The variables that the host reads.
    pub results: Vec<Variable>,
    pub kernels: Vec<Statement>,
}

/// What the code at one point may use.
#[derive(Clone)]
struct Scope {
    variables: Vec<(Variable, Guard)>,
    counters: Vec<usize>,
    iterations: u32,
    /// How many parallel regions it is in.
    regions: u32,
    depth: u32,
}

struct Planner {
    random: Rng,
    language: Language,
    names: usize,
}

pub fn plan(seed: u64, language: Language) -> Plan {
    let mut planner = Planner { random: Rng::with_seed(seed), language, names: 0 };
    let results: Vec<Variable> =
        (0..planner.random.usize(1..=4)).map(|_| planner.variable()).collect();
    let variables = results.iter().map(|&variable| (variable, Guard::Nothing)).collect();
    let scope = Scope { variables, counters: Vec::new(), iterations: 1, regions: 0, depth: 0 };
    let kernels = (0..planner.pick(&[1, 1, 2, 3])).map(|_| planner.kernel(scope.clone())).collect();
    Plan { results, kernels }
}

impl Planner {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn name(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    fn variable(&mut self) -> Variable {
        use {Operation::*, Type::*};
        let (of, operation) = self.pick(&[
            (Int, Sum),
            (Int, Max),
            (Int, Xor),
            (Long, Sum),
            (Long, Xor),
            (Float, Sum),
            (Float, Max),
            (Double, Sum),
            (Double, Max),
            (Complex, Sum),
        ]);
        Variable { number: self.name(), of, operation }
    }

    /// Half of the time, a clause with one of these values.
    fn clause(&mut self, name: &str, values: &[&str]) -> Option<String> {
        self.random.bool().then(|| format!("{name}({})", self.pick(values)))
    }

    /// A directive, and the guards that its threads then need in `scope`.
    fn directive(&mut self, name: &'static str, scope: &mut Scope) -> Directive {
        let has = |word: &str| name.split(' ').any(|it| it == word);
        let is_fortran = self.language == Language::Fortran;
        let mut clauses: Vec<String> = Vec::new();
        if has("teams") {
            clauses.extend(self.clause("num_teams", &["1", "2", "3", "7"]));
            clauses.extend(self.clause("thread_limit", &["1", "5", "24", "32", "33", "64", "100"]));
        }
        if has("distribute") && !is_fortran {
            clauses.extend(self.clause("dist_schedule", &["static", "static, 1", "static, 5"]));
        }
        if has("parallel") {
            let counts: &[&str] =
                if scope.regions > 0 { &["1", "2"] } else { &["1", "3", "24", "32", "65"] };
            clauses.extend(self.clause("num_threads", counts));
            scope.regions += 1;
        }
        if has("for") {
            clauses.extend(
                self.clause(
                    "schedule",
                    &["static", "static, 3", "dynamic", "dynamic, 4", "guided"],
                ),
            );
        }

        use Guard::*;
        let mut reductions: Vec<Variable> = Vec::new();
        for (variable, guard) in &mut scope.variables {
            // flang 22 drops the imaginary part of an atomic update, on the host too.
            let atomic = if is_fortran && variable.of == Type::Complex { Nothing } else { Atomic };
            *guard = match *guard {
                // `critical` does not keep other teams out.
                Nothing if has("teams") => self.pick(&[Nothing, Nothing, atomic]),
                Nothing if has("parallel") && has("for") => {
                    self.pick(&[Nothing, Nothing, atomic, Critical])
                }
                Nothing if has("parallel") => self.pick(&[Nothing, LoopsReduce, atomic, Critical]),
                LoopsReduce if has("for") => Nothing,
                // The barrier after it keeps the other constructs away.
                LoopsReduce => {
                    *guard = Nothing;
                    continue;
                }
                _ => continue,
            };
            reductions.extend((*guard == Nothing).then_some(*variable));
        }
        Directive { name, clauses, reductions }
    }

    fn kernel(&mut self, scope: Scope) -> Statement {
        match self.random.u32(..10) {
            0 | 1 => self.a_loop(Some("target teams distribute parallel for"), scope),
            2..=5 => self.a_loop(Some("target teams distribute"), scope),
            6 => self.a_loop(Some("target parallel for"), scope),
            7 => self.region("target parallel", scope),
            _ => self.block("target", scope),
        }
    }

    fn a_loop(&mut self, name: Option<&'static str>, mut scope: Scope) -> Statement {
        let directive = name.map(|name| self.directive(name, &mut scope));
        let wanted: u32 = self.pick(&[0, 1, 2, 3, 5, 7, 20, 20, 33, 64, 70, 150, 300]);
        let (counter, trips) = (self.name(), wanted.min(BUDGET / scope.iterations));
        scope.counters.push(counter);
        scope.iterations *= trips.max(1);
        Statement::Loop { directive, counter, trips, body: self.serial_code(scope) }
    }

    fn block(&mut self, name: &'static str, mut scope: Scope) -> Statement {
        let directive = self.directive(name, &mut scope);
        Statement::Block(directive, self.serial_code(scope))
    }

    /// A parallel region, whose threads share out each construct in it.
    fn region(&mut self, name: &'static str, mut scope: Scope) -> Statement {
        let directive = self.directive(name, &mut scope);
        let construct = |planner: &mut Self| match planner.random.u32(..3) {
            0 => planner.block("single", scope.clone()),
            _ => planner.a_loop(Some("for"), scope.clone()),
        };
        Statement::Block(
            directive,
            (0..self.random.usize(1..=3)).map(|_| construct(self)).collect(),
        )
    }

    /// Code that one thread runs.
    fn serial_code(&mut self, mut scope: Scope) -> Vec<Statement> {
        scope.depth += 1;
        (0..self.random.usize(1..=2)).map(|_| self.statement(scope.clone())).collect()
    }

    fn statement(&mut self, mut scope: Scope) -> Statement {
        let may_fork = scope.regions < 2 && scope.iterations <= 40;
        match self.random.u32(..10) {
            _ if scope.depth > 3 => self.update(&scope, None),
            0..=2 if may_fork => self.a_loop(Some("parallel for"), scope),
            3 if may_fork => self.region("parallel", scope),
            4..=6 => {
                let local = self.variable();
                let use_of_it = self.update(&scope, Some(local));
                scope.variables = vec![(local, Guard::Nothing)];
                let name = may_fork.then_some("parallel for");
                let gathering = if may_fork && self.random.u32(..3) == 0 {
                    self.region("parallel", scope)
                } else {
                    self.a_loop(name, scope)
                };
                Statement::Local(local, vec![gathering, use_of_it])
            }
            7 => self.a_loop(None, scope),
            _ => self.update(&scope, None),
        }
    }

    fn update(&mut self, scope: &Scope, local: Option<Variable>) -> Statement {
        let (variable, guard) = self.pick(&scope.variables);
        let counters = Operand::Counters(scope.counters.clone(), self.random.u32(..100));
        Statement::Update(variable, guard, local.map_or(counters, Operand::Local))
    }
}
