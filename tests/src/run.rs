//! Running a built program on Offramp, in a known environment.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Result, ensure};
use xtask::compilers::require_runtime;
use xtask::dist::Profile;
use xtask::shell::root;

/// Long enough for any test on a slow machine. It only ends a hang.
const TIME_LIMIT: &str = "120";

const SETTING_PREFIXES: [&str; 8] =
    ["DOUBLE_", "OMP_", "KMP_", "LIBOMP", "OFFRAMP_", "LD_PRELOAD", "LD_LIBRARY_PATH", "SLURM_"];

pub struct Run(Command);

impl Run {
    /// Any command, with none of the user's OpenMP settings.
    pub fn plain(program: impl AsRef<OsStr>) -> Self {
        Self::within(TIME_LIMIT, program)
    }

    /// As [`Run::plain`], for a command that needs more seconds than any one program does.
    pub fn within(seconds: &str, program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", seconds]).arg(program).stdin(Stdio::null());
        for (name, _) in std::env::vars_os() {
            if SETTING_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        // Both vendors' drivers read this, so a machine's real GPUs change no test.
        command.env("CUDA_VISIBLE_DEVICES", "-1");
        Self(command)
    }

    /// The program on this build of Offramp, checked not to get LLVM's runtime, and not allowed to
    /// fall back to the host.
    pub fn on(profile: Profile, program: &Path) -> Result<Self> {
        Self::plain(program).offloading(profile, program)
    }

    fn offloading(self, profile: Profile, program: &Path) -> Result<Self> {
        require_runtime(program, &profile.lib())?;
        let run = self.folder(program.parent().unwrap_or(program));
        Ok(run.env("LD_LIBRARY_PATH", profile.lib()).env("OMP_TARGET_OFFLOAD", "mandatory"))
    }

    /// As [`Run::on`] with the release build, under valgrind's memcheck.
    pub fn under_valgrind(program: &Path) -> Result<Self> {
        let suppressions = root().join("tests/valgrind.supp");
        let options = "--quiet --fair-sched=yes --read-inline-info=no --leak-check=full \
            --show-leak-kinds=definite --errors-for-leak-kinds=definite";
        let run = Self::plain("valgrind").args(options.split_whitespace());
        let run = run.args([format!("--suppressions={}", suppressions.display())]).args([program]);
        // valgrind runs one thread at a time, so one that spins only holds up the others.
        run.env("KMP_BLOCKTIME", "0").offloading(Profile::Release, program)
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    #[must_use]
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    #[must_use]
    pub fn folder(mut self, folder: &Path) -> Self {
        self.0.current_dir(folder);
        self
    }

    pub fn finish(&mut self) -> Result<Outcome> {
        let output = self.0.output()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Outcome {
            status: output.status,
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        })
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Fails unless the program exited with 0 and its last word was `ok`.
    pub fn passed(self) -> Result<Self> {
        let Self { status, stdout, stderr } = &self;
        let is_ok = status.success() && stdout.split_whitespace().next_back() == Some("ok");
        ensure!(is_ok, "{status}\nstdout:\n{stdout}\nstderr:\n{stderr}");
        Ok(self)
    }

    /// Fails unless standard error has each of `parts`.
    pub fn said(self, parts: &[&str]) -> Result<Self> {
        for part in parts {
            ensure!(self.stderr.contains(part), "`{part}` is not in:\n{}", self.stderr);
        }
        Ok(self)
    }
}
