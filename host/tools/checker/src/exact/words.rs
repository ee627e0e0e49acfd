//! Putting an incident into words.

use std::path::Path;

use offramp_core::check::races::Touch;
use offramp_core::check::{Allocation, AllocationName, Finding};
use offramp_jit::checked::FrontEnd;
use offramp_plugin::Fault;
use offramp_system::memory::is_mapped;

use super::incidents::{AccessMistake, Incident, OwnObject, Party, Storage};
use crate::checker::Checker;
use crate::current::current_site;
use crate::devices::KernelHistory;
use crate::report::{Diagnostic, FindingId, Language, Position, title, unmangled};
use crate::{errors, warnings};

/// An incident, with what its bytes belong to.
struct Case<'a> {
    checker: &'a Checker,
    index: i32,
    incident: &'a Incident,
    /// The ledger's record, which knows more than a target does.
    allocation: Option<Allocation>,
    kernel: KernelHistory,
}

fn place_in_grid([x, y, z]: [u32; 3]) -> String {
    if [y, z] == [0, 0] { x.to_string() } else { format!("({x}, {y}, {z})") }
}

fn verb(writes: bool) -> &'static str {
    if writes { "writes" } else { "reads" }
}

impl Party {
    /// Such as `3 of team 1, which writes`.
    fn describe(&self) -> String {
        let group: &str = match self.front_end {
            FrontEnd::OpenMp => "team",
            FrontEnd::Rust => "block",
            FrontEnd::Sycl => "work-group",
        };
        let who: String = self.thread.map_or_else(
            || "none, but a copy".into(),
            |(team, thread)| {
                format!("{} of {group} {}", place_in_grid(thread), place_in_grid(team))
            },
        );
        match self.touch {
            Some(Touch { writes, atomic: Some(_) }) => {
                format!("{who}, which {} atomically", verb(writes))
            }
            Some(Touch { writes, .. }) => format!("{who}, which {}", verb(writes)),
            None => who,
        }
    }
}

impl OwnObject {
    fn spelling(&self) -> Option<String> {
        // clang's optimiser adds this when it moves a variable to shared memory.
        let name: &str = self.name.strip_suffix("_shared").unwrap_or(&self.name);
        let is_plain =
            |name: &&str| !name.is_empty() && !name.starts_with('_') && !name.starts_with('.');
        // A `static` one in a function of C has the function's name in front.
        let plain = Some(name)
            .filter(is_plain)
            .and_then(|name| name.split('.').rfind(|it| it.parse::<u32>().is_err()));
        unmangled(name).or(plain.map(String::from))
    }

    fn title(&self) -> String {
        let unnamed: &str = match self.storage {
            Storage::Stack | Storage::Escaped => "a local variable",
            Storage::Shared => "shared memory",
            Storage::Global => "a global variable",
            Storage::Heap => "a block from a kernel's malloc",
        };
        self.spelling().map_or_else(|| unnamed.into(), |name| format!("`{name}`"))
    }
}

impl<'a> Case<'a> {
    fn target(&self) -> Option<&'a OwnObject> {
        self.incident.target.as_ref()
    }

    fn language(&self) -> Language {
        let extension = |file: &str| Path::new(file).extension()?.to_str().map(str::to_lowercase);
        let by_file = self.incident.party.frames.first().and_then(|frame| extension(&frame.file));
        let by_name =
            self.kernel.items.iter().map(|item| Language::of(&AllocationName::Item(item.label)));
        let is_fortran: bool = by_file.is_some_and(|it| it.starts_with('f'))
            || by_name.take(4).any(|it| it == Language::Fortran);
        if is_fortran { Language::Fortran } else { Language::C }
    }

    fn title(&self) -> String {
        let of_ledger = self.allocation.as_ref().map(|allocation| title(self.checker, allocation));
        of_ledger.or(self.target().map(OwnObject::title)).unwrap_or_else(|| "memory".into())
    }

    /// The lines that say where, who, and which element.
    fn start(&self, headline: String) -> Diagnostic<'a> {
        let Incident { party, bytes, loaded_at, .. } = self.incident;
        let mut report = Diagnostic::new(self.checker, headline)
            .site(party.place)
            .frames("in kernel", &party.frames);
        report = report.line("thread", party.describe());
        if loaded_at.first().is_some_and(|frame| Some(frame) != party.frames.first()) {
            report = report.frames("loaded", loaded_at);
        }

        let of_ledger = self.allocation.as_ref().map(|allocation| &allocation.placement.section);
        let width: usize = Some(bytes.len()).filter(|&len| len <= 16).unwrap_or(0);
        let width: usize = self.target().map(|it| it.element).filter(|&it| it > 0).unwrap_or(width);
        match of_ledger.or(self.target().map(|target| &target.bytes)) {
            Some(whole) if *whole != *bytes && !bytes.is_empty() => report.element(
                self.language(),
                bytes.start.wrapping_sub(whole.start).cast_signed(),
                width,
            ),
            _ => report,
        }
    }

    /// The lines about the variable.
    fn about(&self, report: Diagnostic<'a>) -> Diagnostic<'a> {
        if let Some(allocation) = &self.allocation {
            return errors::add_pointer(self.checker, report, &self.kernel, Some(allocation))
                .history(allocation);
        }
        let Some(target) = self.target() else { return report };
        let place: &str = match target.storage {
            Storage::Stack => "on the thread's stack",
            Storage::Escaped => "a local variable that other threads may see",
            Storage::Shared => "in the memory that a team shares",
            Storage::Global => "a global variable",
            Storage::Heap => "on the device's heap",
        };
        let report = report.line(
            "variable",
            format_args!("{}, {place}, {} bytes", target.title(), target.bytes.len()),
        );
        let report = if target.storage == Storage::Heap {
            report.frames("allocated", &target.made_at)
        } else {
            report
        };
        report.frames("freed", target.freed_at.as_deref().unwrap_or_default())
    }

    fn closed(&self, writes: bool) -> Diagnostic<'a> {
        let (address, verb) = (self.incident.bytes.start, verb(writes));
        let Some(target) = self.target() else {
            return errors::bad_address(
                self.checker,
                self.index,
                &self.kernel,
                (verb, address),
                |it| self.start(it),
            );
        };

        let what: String = self.title();
        if target.freed_at.is_some() {
            let (end, fix) = match target.storage {
                Storage::Heap => ("has been freed", "free it after its last use"),
                _ => ("has gone out of scope", "declare it in a scope that outlasts its last use"),
            };
            let report = self.start(format!("a kernel {verb} {what}, which {end}"));
            return self.about(report).of(Finding::UseAfterFree).fix(fix);
        }
        let report = self
            .start(format!("a kernel {verb} {}", errors::outside(&what, &target.bytes, address)));
        self.about(report).of(Finding::OutOfBounds).fix("check the index, or make it larger")
    }

    fn bad_read(&self, finding: Finding) -> Diagnostic<'a> {
        if let Some(allocation) = &self.allocation {
            let start = |it| {
                errors::add_pointer(self.checker, self.start(it), &self.kernel, Some(allocation))
            };
            return warnings::bad_read(self.checker, finding, allocation, start);
        }

        let name: String =
            self.target().and_then(OwnObject::spelling).unwrap_or_else(|| "...".into());
        let fix: String = match (self.target().map(|it| it.storage), self.incident.party.front_end)
        {
            (Some(Storage::Shared), _) => {
                "it does not start as zeros: have the threads set it, and then meet at a barrier"
                    .into()
            }
            (Some(Storage::Heap), _) => "set it first; it does not start as zeros".into(),
            (_, FrontEnd::OpenMp) => format!(
                "set it first; if it is in a `private` clause, `firstprivate({name})` gives it the value from outside"
            ),
            _ => "set it first".into(),
        };
        let report = self.start(format!("a kernel reads {}, which was never filled", self.title()));
        self.about(report).of(finding).fix(fix)
    }

    /// Who races, and what to do about it.
    fn race_between(&self, rival: &Party) -> (&'static str, String) {
        let (party, language) = (&self.incident.party, self.language());
        let whole: String = self.title();
        let name: &str =
            whole.strip_prefix('`').and_then(|it| it.split(['`', '[']).next()).unwrap_or("...");
        if party.work != rival.work {
            let who = if party.thread.and(rival.thread).is_some() {
                "two regions"
            } else {
                "a copy and a `nowait` construct"
            };
            let wait: String = language.directive("taskwait");
            return (
                who,
                format!(
                    "order them with `depend(out: {name})` and `depend(in: {name})`, or put {wait} between them"
                ),
            );
        }

        let is_one_team: bool = party.thread.map(|it| it.0) == rival.thread.map(|it| it.0);
        let fix: String = match (party.front_end, is_one_team) {
            (FrontEnd::Rust, true) => "put `thread.barrier()` between the two".into(),
            (FrontEnd::Sycl, true) => "put `sycl::group_barrier(item.get_group())` between the two, or use a `sycl::atomic_ref`".into(),
            (FrontEnd::Rust, false) => "give each block its own part, or use an atomic with the device's scope".into(),
            (FrontEnd::Sycl, false) => "give each work-group its own part, or use a `sycl::atomic_ref` with `memory_scope::device`".into(),
            (FrontEnd::OpenMp, _) => {
                let (atomic, barrier) = (language.directive("atomic"), language.directive("barrier"));
                let rest: String = match is_one_team {
                    true => format!("to read what another thread writes, put {barrier} or a new construct between"),
                    false => "`critical`, locks and barriers order only the threads of one team".into(),
                };
                // `private` takes no section.
                let whole: &str = name.split(['[', '(']).next().unwrap_or(name);
                format!("for a sum use `reduction(+: {name})` or {atomic}, and for scratch space `private({whole})` or a local variable; {rest}")
            }
        };
        (if is_one_team { "two threads of a team" } else { "two teams" }, fix)
    }

    fn race(&self, rival: &Party) -> Diagnostic<'a> {
        let (who, fix) = self.race_between(rival);
        let mut report =
            self.start(format!("{who} race on {}", self.title())).frames("other", &rival.frames);
        if rival.work != self.incident.party.work {
            report = report.position("other in", Position::of(self.checker, rival.place));
        }
        self.about(report.line("by thread", rival.describe())).of(Finding::Race).fix(fix)
    }

    fn words(&self) -> Diagnostic<'a> {
        let address: usize = self.incident.bytes.start;
        match (self.incident.mistake, &self.incident.rival) {
            (AccessMistake::Closed { writes }, _) => self.closed(writes),
            (AccessMistake::Unfilled, _) => self.bad_read(Finding::UnfilledRead),
            (AccessMistake::Stale, _) => self.bad_read(Finding::StaleRead),
            (AccessMistake::Race { .. }, rival) => {
                self.race(rival.as_ref().unwrap_or(&Party::default()))
            }
            (AccessMistake::WritesConstant, _) => {
                self.about(self.start("a kernel writes to a constant".into()))
            }
            (AccessMistake::BadCall, _) if is_mapped(address) => {
                errors::calls_host(|it| self.start(it))
            }
            (AccessMistake::BadCall, _) => {
                self.start(format!("a kernel calls the invalid address {address:#x}"))
            }
            (AccessMistake::HeapFull, _) => {
                self.start("the device's heap is full".into()).fix("raise LIBOMPTARGET_HEAP_SIZE")
            }
            (AccessMistake::BadFree, _) => {
                let (headline, fix) = match self.target().filter(|it| it.freed_at.is_some()) {
                    Some(_) => {
                        (format!("a kernel frees {} a second time", self.title()), "free it once")
                    }
                    None => (
                        "a kernel frees what its malloc did not return".into(),
                        "pass the pointer that malloc returned",
                    ),
                };
                self.about(self.start(headline)).of(Finding::InvalidFree).fix(fix)
            }
        }
    }
}

/// Reports an incident of this thread's call, and ends the program if it has ended its kernel.
pub(super) fn report(checker: &Checker, index: i32, incident: &Incident) -> Option<FindingId> {
    let address: usize = incident.target.as_ref().map_or(incident.bytes.start, |it| it.bytes.start);
    let allocation: Option<Allocation> = checker.state(index).ledger.find(address).cloned();
    let mut kernel = KernelHistory::default();
    kernel.remember();

    if incident.ends_kernel {
        checker.claim_error();
    }
    let case = Case { checker, index, incident, allocation, kernel };
    let report: Diagnostic<'_> = case.words();
    if incident.ends_kernel { report.stop() } else { report.give() }
}

/// Reports a kernel that has crashed or hung. Only the Rust API can tell its program so, and go on.
pub(super) fn report_fault(checker: &Checker, fault: &Fault) {
    let site = current_site();
    let line: Option<String> = fault.place.as_ref().map(|it| format!("{}:{}", it.file, it.line));
    let report = || {
        Diagnostic::new(checker, format_args!("a kernel fails: {}", fault.report))
            .site(site)
            .in_kernel(line)
    };
    if site.rust.is_none() {
        checker.claim_error();
        report().stop();
    }
    report().give();
}
