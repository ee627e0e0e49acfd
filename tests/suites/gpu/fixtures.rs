//! Images, programs and installations that several tests use.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow, bail, ensure};
use offramp_core::image::gpu::Vendor;
use offramp_jit::cache::Cache;
use offramp_jit::toolkits;
use offramp_jit::{Compilation, Compiled, Jit, Target};
use offramp_tests::{Program, Run, programs_folder};
use tempfile::{NamedTempFile, TempDir};
use xtask::compilers::Clang;
use xtask::dist::Profile;
use xtask::{setup, shell};

/// One GPU of each vendor.
pub const BOTH: [&str; 2] = ["sm_80", "gfx90a"];

pub fn source(name: &str) -> PathBuf {
    programs_folder().join("gpu-tools").join(name)
}

/// The installation's `lib/offramp`.
pub fn bundled() -> PathBuf {
    Profile::Release.lib().join("offramp")
}

/// A program whose image is bitcode.
pub fn jit_program(name: &str, arch: &str) -> Result<Program> {
    Ok(Program::new(source(name)).for_gpu(arch, &["--jit"])?.flag("-O2"))
}

/// The flags for clang 19 and LLVM's own device runtime.
pub fn flags_of_llvm_19(arch: &str) -> Result<Vec<String>> {
    let toolkit = match arch.starts_with("sm_") {
        true => format!("--cuda-path={}", setup::cuda()?.display()),
        false => {
            let folder = toolkits::rocm(&bundled()).map_err(|why| anyhow!(why))?;
            format!("--rocm-device-lib-path={}", folder.display())
        }
    };
    let usual = ["-O2", "-fopenmp", "-Wno-unknown-cuda-version"].map(String::from);
    Ok(usual.into_iter().chain([format!("--offload-arch={arch}"), toolkit]).collect())
}

/// The bitcode of a C file that needs no runtime.
pub fn bitcode(name: &str, arch: &str, flags: &[&str]) -> Result<Vec<u8>> {
    let (file, vendor) = (NamedTempFile::new()?, Vendor::of_arch(arch).expect("a GPU"));
    let mut clang = Clang::V22.compiler(&source(name));
    clang.arg(format!("--target={}", vendor.triple()));
    match vendor {
        Vendor::Nvidia => clang.arg(format!("-march={arch}")).arg("--cuda-feature=+ptx80"),
        Vendor::Amd => clang.arg(format!("-mcpu={arch}")),
    };
    clang.args(["-O1", "-nogpulib", "-fvisibility=protected", "-emit-llvm", "-c"]).args(flags);
    shell::output(clang.arg("-o").arg(file.path()))?;
    Ok(fs::read(file.path())?)
}

pub fn gpu(arch: &str) -> Target {
    Target::Gpu(arch.into())
}

pub fn compile(jit: &Jit, compilation: Compilation<'_>) -> Result<Compiled> {
    jit.compile(compilation).map_err(|why| anyhow!(why))
}

pub fn cache_in(folder: &Path) -> Cache {
    Cache { folder: folder.into(), cap: u64::MAX, is_read_only: false }
}

/// Fails unless `result` is an error with each of `parts`.
pub fn refused<T>(result: Result<T, impl ToString>, parts: &[&str]) -> Result<()> {
    let Err(why) = result.map_err(|why| why.to_string()) else { bail!("no error has {parts:?}") };
    ensure!(parts.iter().all(|part| why.contains(part)), "{parts:?} are not all in: {why}");
    Ok(())
}

/// A `lib/offramp` with no toolkits, whose compiler is a script.
pub struct StandIn(pub TempDir);

impl StandIn {
    pub fn new(script: &str) -> Result<Self> {
        let folder = TempDir::new()?;
        symlink(bundled().join("offramp-jit"), folder.path().join("real-jit"))?;
        let stand_in = Self(folder);
        install(&source(script), &stand_in.compiler())?;
        Ok(stand_in)
    }

    pub fn counted() -> Result<Self> {
        Self::new("counted-jit.sh")
    }

    pub fn compiler(&self) -> PathBuf {
        self.0.path().join("offramp-jit")
    }

    pub fn jit(&self, cache: Option<Cache>) -> Result<Jit> {
        Jit::new(self.0.path(), cache).map_err(|why| anyhow!(why))
    }

    /// How many times a counted compiler has been started.
    pub fn runs(&self) -> usize {
        fs::read(self.0.path().join("runs")).map_or(0, |lines| lines.len())
    }
}

/// Copies a program in another process. Had this one written it, a child that another test is
/// starting could hold it open, and it could not be run.
pub fn install(from: &Path, to: &Path) -> Result<()> {
    shell::output(Command::new("install").arg("-D").args([from, to])).map(drop)
}

/// Runs a command that must exit with 0, and returns what it printed.
pub fn printed(mut run: Run) -> Result<String> {
    let outcome = run.finish()?;
    ensure!(outcome.status.success(), "{outcome:?}");
    Ok(outcome.stdout)
}

/// The command, with only the arguments to `keep`.
pub fn with_arguments(command: &Command, keep: impl Fn(&str) -> bool) -> Command {
    let mut copy = Command::new(command.get_program());
    copy.args(command.get_args().filter(|word| keep(&word.to_string_lossy())));
    copy.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    copy.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    copy
}
