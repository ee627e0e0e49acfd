//! Correct programs get no error from the checker, and only the warnings that are pinned.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use offramp_tests::{Program, programs_folder};

use crate::run;

/// A worker is lost in the child of a `fork` and has its own rounding mode, and the checker's records take
/// memory and time.
const UNSUITABLE: [&str; 5] = ["fork()", "in_child(", "fesetround(", "status.h", "COUNT = 1000000"];

/// Each program that gets warnings, with their names. Most test a rule of mapping by reading a stale copy.
const WARNINGS: &str = include_str!("warnings.txt");

/// The program's line for [`WARNINGS`], if it needs one.
fn warnings_of(name: &str, stderr: &str) -> Option<String> {
    let headlines = stderr.lines().filter(|line| line.starts_with("offramp: warning: "));
    let names = headlines.filter_map(|line| Some(line.strip_suffix(']')?.rsplit_once(" [")?.1));
    let names: Vec<&str> = names.collect::<BTreeSet<&str>>().into_iter().collect();
    (!names.is_empty()).then(|| format!("{name} {}", names.join(" ")))
}

/// The findings of a program with several host threads may depend on their order, and are not pinned.
const THREADED: [&str; 5] = ["pthread_create", "std::thread", "nowait", "_async", "omp task"];

fn has_any(path: &Path, marks: &[&str]) -> Result<bool> {
    let main =
        ["main.c", "main.f90"].map(|name| path.join(name)).into_iter().find(|it| it.exists());
    let source = fs::read_to_string(main.as_deref().unwrap_or(path))?;
    Ok(marks.iter().any(|mark| source.contains(mark)))
}

/// Runs the programs that the `programs` suite has built, and wants at least `least` of them.
fn group_passes(group: &str, least: usize) -> Result<()> {
    let (mut count, mut warned) = (0, BTreeSet::new());
    for entry in programs_folder().join(group).read_dir()? {
        let path = entry?.path();
        if has_any(&path, &UNSUITABLE)? {
            continue;
        }
        let program = Program::new(&path);
        let executable = program.build()?;
        let run = run(&["--check"], &executable)?.folder(executable.parent().unwrap_or(&path));
        let settings = program.environment();
        let mut run = settings.iter().fold(run, |run, (name, value)| run.env(name, value));
        let outcome = run.finish()?.passed().with_context(|| path.display().to_string())?;
        ensure!(!outcome.stderr.contains("error:"), "{}: {}", path.display(), outcome.stderr);
        let name = format!("{group}/{}", path.file_name().unwrap_or_default().display());
        if !has_any(&path, &THREADED)? {
            warned.extend(warnings_of(&name, &outcome.stderr));
        }
        count += 1;
    }
    ensure!(count >= least, "only {count} programs of {group} were run");

    let pinned = WARNINGS.lines().filter(|line| line.starts_with(&format!("{group}/")));
    let pinned: BTreeSet<String> = pinned.map(String::from).collect();
    let changed: Vec<&String> = pinned.symmetric_difference(&warned).collect();
    ensure!(changed.is_empty(), "these are pinned or given, and not both: {changed:#?}");
    Ok(())
}

#[test]
fn the_cases_pass() -> Result<()> {
    group_passes("cases", 25)
}

#[test]
fn the_other_test_programs_pass() -> Result<()> {
    let groups =
        [("fortran", 9), ("kernels", 8), ("libraries", 8), ("mapping", 40), ("routines", 20)];
    let failures = groups.into_iter().filter_map(|(group, least)| group_passes(group, least).err());
    let failures: Vec<String> = failures.map(|why| format!("{why:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[test]
fn the_demo_and_good_habits_get_no_warning() -> Result<()> {
    for source in ["demo/heat.c", "checking/habits.c"] {
        let program = Program::new(source).build()?;
        let stderr: String = run(&["--check"], &program)?.finish()?.passed()?.stderr;
        assert!(
            stderr.lines().count() == 1 && stderr.ends_with(": no findings\n"),
            "{source}: {stderr}"
        );
    }
    Ok(())
}

#[test]
fn shared_memory_runs_unchecked_and_says_so() -> Result<()> {
    let program = Program::new("mapping/shared-memory-maps-make-no-copies.c").build()?;
    let outcome = run(&["--check"], &program)?.finish()?.passed()?;
    outcome.said(&["nothing is checked", "unified_shared_memory"]).map(drop)
}
