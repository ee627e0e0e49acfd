//! The self-checking programs that the `programs` suite has built, with only remote devices.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use libtest_mimic::Trial;
use offramp_tests::{Program, programs_folder};

use crate::fixtures::{BOTH, MPICH, Transport};

/// The programs are written for as many devices as the plugin `cpu` has.
const SERVERS: usize = 4;

const GROUPS: [&str; 3] = ["fortran", "mapping", "routines"];

/// Imports, loading and unloading, and what a kernel finds around it.
const OTHERS: [&str; 14] = [
    "cases/huge-allocation-returns-null.c",
    "cases/kernel-in-program-destructor-function.c",
    "cases/kernel-knows-its-device-number.c",
    "cases/kernels-in-library-constructor-and-destructor",
    "cases/kernels-in-static-objects-and-atexit.cpp",
    "cases/nowait-in-library-constructor",
    "cases/library-function-in-main-kernel",
    "cases/reload-starts-with-fresh-globals",
    "kernels/exception-is-caught-inside-a-kernel.cpp",
    "kernels/teams-reductions-combine-every-iteration.c",
    "kernels/thread-limit-bounds-each-team.c",
    "libraries/imports-follow-a-chain-of-three",
    "libraries/library-imports-from-the-program",
    "libraries/two-libraries-import-from-each-other",
];

const FOR_MPICH: [&str; 3] = [
    "mapping/nested-mappers-copy-the-whole-tree.c",
    "mapping/nowait-constructs-follow-their-dependences.c",
    "routines/memcpy-copies-in-every-direction.c",
];

/// A remote device shares no memory with the host, and is lost in the child of a `fork`.
const UNSUITABLE: [&str; 3] =
    ["omp requires unified_shared_memory", "in_child(", "llvm_omp_target_"];

fn is_suitable(path: &Path) -> Result<bool> {
    let path: PathBuf = programs_folder().join(path);
    let main =
        ["main.c", "main.f90"].map(|name| path.join(name)).into_iter().find(|it| it.exists());
    let source: String = fs::read_to_string(main.unwrap_or(path))?;
    Ok(!UNSUITABLE.iter().any(|mark| source.contains(mark)))
}

fn trial(transport: Transport, path: &Path) -> Trial {
    let program = Program::new(path);
    transport.trial(&path.with_extension("").to_string_lossy(), move |transport| {
        let run = transport.run(SERVERS, &[], &program.build()?)?;
        let mut run =
            program.environment().iter().fold(run, |run, (name, value)| run.env(name, value));
        run.finish()?.passed().map(drop)
    })
}

pub fn trials() -> Result<Vec<Trial>> {
    let mut paths: Vec<PathBuf> = OTHERS.map(PathBuf::from).into();
    for group in GROUPS {
        for entry in programs_folder().join(group).read_dir()? {
            let path: PathBuf = Path::new(group).join(entry?.file_name());
            paths.extend(is_suitable(&path)?.then_some(path));
        }
    }
    paths.sort();

    let everywhere = BOTH.into_iter().flat_map(|it| paths.iter().map(move |path| trial(it, path)));
    Ok(everywhere.chain(FOR_MPICH.map(|path| trial(MPICH, path.as_ref()))).collect())
}
