//! The compilers that Offramp is tested with, and LLVM's runtime, which it is measured against.

use std::path::{Path, PathBuf};
use std::process::Command;

use offramp_system::arch::{MULTIARCH, OPENMP_TRIPLE};

use crate::shell::target;

/// Where Debian installs LLVM 22.
pub const LLVM: &str = "/usr/lib/llvm-22";

pub const CPU_OFFLOAD: [&str; 2] = ["-fopenmp", TARGETS_FLAG];

/// `concat!` takes only literals.
const TARGETS_FLAG: &str = {
    const NAME: &[u8] = b"-fopenmp-targets=";
    const BYTES: [u8; NAME.len() + OPENMP_TRIPLE.len()] = {
        let mut bytes = [0; _];
        let (name, triple) = bytes.split_at_mut(NAME.len());
        name.copy_from_slice(NAME);
        triple.copy_from_slice(OPENMP_TRIPLE.as_bytes());
        bytes
    };
    let Ok(flag) = str::from_utf8(&BYTES) else { panic!("both parts are text") };
    flag
};

/// The folder with LLVM's own libomptarget.
pub fn llvm_runtime() -> PathBuf {
    Path::new(LLVM).join("lib")
}

/// One of LLVM 22's programs.
pub fn llvm_tool(name: &str) -> Command {
    Command::new(Path::new(LLVM).join("bin").join(name))
}

/// A version of clang. All but 22 are unpacked under `target/`, since their libomp packages conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clang {
    V16 = 16,
    V19 = 19,
    V22 = 22,
    V23 = 23,
}

impl Clang {
    /// Where the packages are unpacked.
    pub fn home(self) -> PathBuf {
        target(&format!("tools/clang-{}", self as u32))
    }

    /// The folder with this version's `bin` and `lib`.
    pub fn prefix(self) -> PathBuf {
        match self {
            Self::V22 => LLVM.into(),
            Self::V16 | Self::V19 => self.home().join(format!("usr/lib/llvm-{}", self as u32)),
            Self::V23 => self.home(),
        }
    }

    /// Whether this version comes with LLVM's device runtime for that GPU. Debian's 22 has none.
    pub fn has_device_runtime(self, arch: &str) -> bool {
        let vendor = if arch.starts_with("sm_") { "nvptx" } else { "amdgpu" };
        self.prefix().join(format!("lib/libomptarget-{vendor}-{arch}.bc")).exists()
    }

    /// The compiler for `source`, which its extension picks.
    pub fn compiler(self, source: &Path) -> Command {
        let prefix = self.prefix();
        let extension = source.extension().unwrap_or_default();
        let mut command =
            Command::new(prefix.join(if extension == "f90" { "bin/flang" } else { "bin/clang" }));
        if extension == "cpp" {
            command.arg("--driver-mode=g++");
        }

        match self {
            Self::V22 => &mut command,
            Self::V16 | Self::V19 => {
                let libraries = self.home().join("usr/lib").join(MULTIARCH);
                command.env(
                    "LD_LIBRARY_PATH",
                    format!("{}:{}", libraries.display(), prefix.join("lib").display()),
                );
                command.arg("-L").arg(prefix.join("lib"))
            }
            // conda-forge's build has no linker wrapper, so it borrows 22's.
            Self::V23 => {
                command.args([
                    "--no-default-config",
                    "--sysroot=/",
                    &format!("--target={OPENMP_TRIPLE}"),
                    "-B",
                ]);
                command.arg(prefix.join("borrowed")).arg("-isystem").arg(prefix.join("include"))
            }
        };
        command.arg(source);
        command
    }
}

/// A program that takes its libomptarget from `runtime` and may not fall back to the host.
pub fn offloading(program: &Path, runtime: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(program.parent().unwrap_or(Path::new(".")));
    command.env("LD_LIBRARY_PATH", runtime).env("OMP_TARGET_OFFLOAD", "mandatory");
    command
}

/// Fails unless the loader takes the program's libomptarget from `runtime`. A dangling link would
/// select the system's in silence.
pub fn require_runtime(program: &Path, runtime: &Path) -> anyhow::Result<()> {
    let listing =
        crate::shell::output(offloading(program, runtime).env("LD_TRACE_LOADED_OBJECTS", "1"))?;
    let is_foreign =
        |line: &&str| line.contains("libomptarget") && !line.contains(&*runtime.to_string_lossy());
    match listing.lines().find(is_foreign) {
        Some(line) => {
            anyhow::bail!("{} would not use {}: {line}", program.display(), runtime.display())
        }
        None => Ok(()),
    }
}
