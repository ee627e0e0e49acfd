//! Both ways to install, each outside the checkout.

mod from_git;
mod package;

use std::path::{Path, PathBuf};

use anyhow::Result;
use offramp_tests::{Program, Run};
use xtask::compilers::llvm_runtime;

/// A binary that is linked to LLVM's runtime, and that gives a wrong answer on it.
fn wrong_on_llvm() -> Result<PathBuf> {
    let program = Program::new("install/project/main.c").build()?;
    let on_llvm = Run::plain(&program).env("LD_LIBRARY_PATH", llvm_runtime()).finish()?;
    assert_eq!(on_llvm.stdout, "wrong\n");
    Ok(program)
}

/// Any command, for a user whose home this is.
fn as_user(program: impl AsRef<Path>, home: &Path) -> Run {
    let run = Run::plain(program.as_ref()).env("HOME", home).env("XDG_DATA_HOME", "");
    run.env("XDG_CACHE_HOME", "").env("OMP_TARGET_OFFLOAD", "mandatory")
}

/// Runs a command that must exit with 0, and returns what it printed.
fn printed(mut run: Run) -> Result<String> {
    let outcome = run.finish()?;
    anyhow::ensure!(outcome.status.success(), "{}\n{}", outcome.stdout, outcome.stderr);
    Ok(outcome.stdout)
}
