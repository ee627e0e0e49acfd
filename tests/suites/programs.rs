//! Every self-checking program, on the release build and on the one that checks the lock rules.

use std::path::Path;

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};
use offramp_tests::{Program, Run, programs_folder};
use xtask::compilers::Clang;
use xtask::dist::Profile;

const GROUPS: [&str; 7] =
    ["cases", "demo", "fortran", "kernels", "libraries", "mapping", "routines"];

/// Races need more than one run to show.
const RUNS: [(Profile, usize); 2] = [(Profile::Release, 2), (Profile::Checked, 1)];

/// Programs that touch each part of the interface that differs between compilers.
const FOR_EVERY_CLANG: [&str; 14] = [
    "cases/attached-pointer-survives-updates.c",
    "cases/declare-target-globals-and-link.c",
    "cases/kernel-before-its-image-is-registered",
    "cases/library-function-in-main-kernel",
    "cases/reload-starts-with-fresh-globals",
    "kernels/teams-reductions-combine-every-iteration.c",
    "mapping/firstprivate-scalars-keep-every-bit.c",
    "mapping/forty-kernel-arguments-arrive-in-order.c",
    "mapping/globals-are-constructed-once-on-each-device.cpp",
    "mapping/mapped-lambda-captures-reach-device-copies.cpp",
    "mapping/nested-mappers-copy-the-whole-tree.c",
    "mapping/nested-pointers-are-attached-at-each-level.c",
    "mapping/nowait-constructs-follow-their-dependences.c",
    "mapping/shared-memory-globals-are-the-hosts.c",
];

/// clang 16 and 19 compile a strided update as a contiguous one.
const FOR_CLANG_23: [&str; 8] = [
    "mapping/indirect-function-pointer-calls-the-device-version.c",
    "mapping/strided-update-finds-a-struct-member.c",
    "mapping/strided-update-has-lengths-known-only-at-run-time.c",
    "mapping/strided-update-moves-a-2d-grid.c",
    "mapping/strided-update-moves-a-3d-grid.c",
    "mapping/strided-update-moves-single-bytes.c",
    "mapping/strided-update-moves-the-named-elements.c",
    "mapping/strided-update-without-an-address-stops.c",
];

/// flang's mapping and loops differ by level, and between the CPU and a GPU.
const FOR_EVERY_LEVEL: [&str; 6] = [
    "fortran/components-come-and-go-on-their-own.f90",
    "fortran/declare-target-variables-keep-their-state.f90",
    "fortran/descriptors-say-what-to-map.f90",
    "fortran/loops-keep-their-order-and-their-barriers.f90",
    "fortran/mapped-types-leave-other-arguments-in-place.f90",
    "fortran/mappers-reach-every-component",
];

/// The GPU's programs for what the CPU device's own teams do too.
const FROM_THE_GPU: [&str; 11] = [
    "gpu/allocators-give-each-thread-its-own-memory.c",
    "gpu/barriers-and-single-keep-a-team-in-step.c",
    "gpu/consecutive-loops-and-sections-keep-apart.c",
    "gpu/critical-regions-and-locks-admit-one-thread.c",
    "gpu/distribute-deals-iterations-to-teams.c",
    "gpu/every-schedule-runs-each-iteration-once.cpp",
    "gpu/nested-regions-know-their-ancestors.c",
    "gpu/num-threads-varies-between-regions.c",
    "gpu/queries-describe-the-device-and-the-launch.c",
    "gpu/reductions-combine-the-threads-of-a-team.c",
    "gpu/schedules-deal-chunks-as-specified.c",
];

/// `offramp flags` gives them other code for their loops.
const WITH_INLINED_LOOPS: [&str; 2] =
    ["fortran/loops-count-in-64-bits.f90", "fortran/loops-keep-their-order-and-their-barriers.f90"];

const NOT_UNDER_VALGRIND: [&str; 11] = [
    // Too slow there.
    "libraries/a-million-mappings-stay-apart.c",
    // Each child loses the blocks of the threads that it lacks.
    "libraries/child-launches-after-a-fork-amid-launches.c",
    // These measure the process, limit it, or start it again, none of which valgrind allows.
    "cases/dlopen-cycles-do-not-leak",
    "cases/exit-keeps-other-threads-from-libomp.c",
    "cases/exit-while-another-thread-offloads.c",
    "cases/first-use-from-many-threads.c",
    "cases/five-hundred-libraries",
    "cases/no-image-files-left-behind.c",
    "kernels/threads-have-the-launchers-surroundings",
    "mapping/pool-gives-memory-back.c",
    "mapping/strided-update-needs-no-memory.c",
];

fn with_settings(run: Run, program: &Program) -> Run {
    program.environment().iter().fold(run, |run, (name, value)| run.env(name, value))
}

fn check(program: &Program) -> Result<()> {
    let executable = program.build()?;
    for (profile, runs) in RUNS {
        let mut run = with_settings(Run::on(profile, &executable)?, program);
        for _ in 0..runs {
            run.finish()?.passed()?;
        }
    }
    Ok(())
}

fn check_on_simulator(program: &Program) -> Result<()> {
    Run::on_simulator(&program.build()?)?.finish()?.passed().map(drop)
}

/// Fails on any bad access, use of an undefined value or lost block, in a child process too.
fn check_memory(program: &Program) -> Result<()> {
    let run = Run::under_valgrind(&program.build()?)?;
    let outcome = with_settings(run, program).finish()?.passed()?;
    let is_report = |line: &str| line.starts_with("==");
    ensure!(!outcome.stderr.lines().any(is_report), "{}", outcome.stderr);
    Ok(())
}

fn trial(prefix: &str, path: &Path, program: Program, test: fn(&Program) -> Result<()>) -> Trial {
    let name = format!("{prefix}{}", path.with_extension("").display());
    Trial::test(name, move || test(&program).map_err(|error| format!("{error:#}").into()))
}

fn main() -> Result<()> {
    let mut trials = Vec::new();
    for group in GROUPS {
        for entry in programs_folder().join(group).read_dir()? {
            let path = Path::new(group).join(entry?.file_name());
            let program = Program::new(&path);
            if !program.is_fortran()
                && !NOT_UNDER_VALGRIND.iter().any(|name| path == Path::new(name))
            {
                trials.push(trial("valgrind/", &path, program.clone(), check_memory));
            }
            trials.push(trial("", &path, program, check));
        }
    }
    for clang in [Clang::V16, Clang::V19, Clang::V23] {
        let extra = FOR_CLANG_23.iter().filter(|_| clang == Clang::V23);
        for path in FOR_EVERY_CLANG.iter().chain(extra) {
            let prefix = format!("clang-{}/", clang as u32);
            let program = Program::new(path).compiled_by(clang).flag("-fopenmp-version=51");
            trials.push(trial(&prefix, Path::new(path), program, check));
        }
    }
    for path in FROM_THE_GPU.map(Path::new) {
        trials.push(trial("cpu/", path, Program::new(path), check));
    }
    for path in WITH_INLINED_LOOPS.map(Path::new) {
        for level in ["O0", "O2"] {
            let program = Program::new(path).for_gpu("cpu", &[])?.flag(format!("-{level}"));
            trials.push(trial(&format!("inlined-{level}/"), path, program, check));
        }
    }
    let path = Path::new("kernels/threads-have-the-launchers-surroundings");
    trials.push(trial("libomp/", path, Program::new(path).flag("-DWITH_TASKS"), check));
    for path in FOR_EVERY_LEVEL.map(Path::new) {
        let for_gpu = Program::new(path).for_gpu("gfx90a", &["--jit"])?;
        for level in ["O0", "O2"] {
            let at_level = |program: Program| program.flag(format!("-{level}"));
            trials.push(trial(&format!("{level}/"), path, at_level(Program::new(path)), check));
            let prefix = format!("sim-{level}/");
            trials.push(trial(&prefix, path, at_level(for_gpu.clone()), check_on_simulator));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
