//! The frozen files, and the programs that are built from them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use offramp_tests::{Outcome, Program, Run, offramp};
use tempfile::TempDir;
use xtask::dist::Profile;
use xtask::shell::{self, root, target};

/// The launch that made `stored/output.npy`, but for its grid.
pub const SCALE: &str =
    "--with hipsycl_object_8.hcf hipsycl_object_7.hcf scale out:new.npy:f32:2x3 in:input.npy 2 6";

pub fn frozen(path: &str) -> PathBuf {
    root().join("tests/released").join(path)
}

/// Fails unless each line of the frozen `list` is among `today`'s.
pub fn keeps_every_line(list: &str, today: &[String]) -> Result<()> {
    let released = fs::read_to_string(frozen(list))?;
    let lost: Vec<&str> =
        released.lines().filter(|line| !today.iter().any(|it| it == line)).collect();
    ensure!(lost.is_empty(), "these lines of {list} no longer hold: {lost:#?}");
    Ok(())
}

pub fn cpu_program() -> Result<PathBuf> {
    Program::new(frozen("programs/cpu.c")).build()
}

/// `programs/cpu.c`, with these arguments.
pub fn on_cpu(arguments: &str) -> Result<Run> {
    Ok(Run::on(Profile::Release, &cpu_program()?)?.args(arguments.split_whitespace()))
}

/// Runs a command that must exit with 0.
pub fn succeeded(mut run: Run) -> Result<Outcome> {
    let outcome = run.finish()?;
    ensure!(outcome.status.success(), "{outcome:#?}");
    Ok(outcome)
}

/// A folder to work in, which starts as a copy of `stored`.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = TempDir::new()?;
        // The cache is used only if no other user can write to it.
        let mut copy = Command::new("sh");
        copy.args(["-c", r#"umask 077 && cp -r "$0/." "$1""#]);
        shell::output(copy.arg(frozen("stored")).arg(folder.path()))?;
        Ok(Self(folder))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// The `offramp` command with these words, in this folder.
    pub fn offramp(&self, words: &str) -> Result<Run> {
        let run = offramp()?.folder(self.0.path()).args(words.split_whitespace());
        Ok(run.env("OFFRAMP_CACHE_DIR", target("test-cache")))
    }

    /// `offramp run` with these options, on `programs/cpu.c` with these arguments.
    pub fn run(&self, options: &str, arguments: &str) -> Result<Run> {
        let run = self.offramp(&format!("run {options} --"))?.args([cpu_program()?]);
        Ok(run.args(arguments.split_whitespace()).env("OMP_TARGET_OFFLOAD", "mandatory"))
    }

    /// `offramp launch` of [`SCALE`], on the CPU.
    pub fn launch(&self) -> Result<Run> {
        self.offramp(&format!("launch --device cpu --items 6 --shared-memory 512 {SCALE}"))
    }

    /// Builds a frozen C file as a shared library in this folder.
    pub fn library(&self, source: &Path, name: &str) -> Result<PathBuf> {
        let mut clang = xtask::compilers::Clang::V22.compiler(source);
        clang.args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"]).arg(self.path(name));
        shell::output(clang.arg("-I").arg(frozen("plugin")))?;
        Ok(self.path(name))
    }
}
