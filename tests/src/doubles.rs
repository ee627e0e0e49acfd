//! Running programs on the `cuda` and `amdgpu` plugins, with doubles in place of the drivers.
//!
//! `doubles/src/lib.rs` lists the variables that change how a double behaves. As on a real GPU, a
//! kernel's fault ruins its device for the rest of the process.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use offramp_core::image::gpu::{CodeKind, code_object};
use tempfile::TempDir;
use xtask::dist::Profile;
use xtask::shell::target;

use crate::Run;

const FILE: &str = "libofframp_doubles.so";

/// A driver's double. Each has four devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Double {
    Cuda,
    Hip,
}

impl Double {
    pub const BOTH: [Self; 2] = [Self::Cuda, Self::Hip];

    /// The first of the two for CUDA, and the second for HIP.
    pub fn pick<T>(self, cuda: T, hip: T) -> T {
        if self == Self::Cuda { cuda } else { hip }
    }

    /// The plugin that drives it.
    pub fn plugin(self) -> &'static str {
        self.pick("cuda", "amdgpu")
    }

    /// What its devices are, unless `DOUBLE_DEVICES` says otherwise.
    pub fn arch(self) -> &'static str {
        self.pick("sm_80", "gfx90a")
    }

    /// The name that its plugin opens it by.
    pub fn soname(self) -> &'static str {
        self.pick("libcuda.so.1", "libamdhip64.so.7")
    }

    /// A folder with nothing but the double.
    pub fn folder(self) -> Result<PathBuf> {
        let program = env::current_exe()?;
        let built = [program.with_file_name(FILE), program.with_file_name("deps").join(FILE)];
        let built =
            built.into_iter().find(|file| file.exists()).context("the doubles are not built")?;
        let folder = built.with_file_name(format!("double-{}", self.plugin()));
        fs::create_dir_all(&folder)?;
        // LLVM's runtime opens NVIDIA's driver by the name that has no version.
        for name in [self.soname()].into_iter().chain(self.pick(Some("libcuda.so"), None)) {
            // Relative, so that a copy of the folder uses its own double. Several tests may get here at once.
            let link = folder.join(name);
            let is_there = symlink(Path::new("..").join(FILE), &link).is_ok() || link.exists();
            ensure!(is_there, "cannot make {}", link.display());
        }
        Ok(folder)
    }

    /// The variables with which any program, in C or in Rust, has this double's devices and no
    /// others. Bitcode images need nothing more; finished code needs [`Double::add_twin`].
    pub fn environment(self) -> Result<Vec<(&'static str, OsString)>> {
        let lib = Profile::Release.lib();
        Ok(vec![
            ("OFFRAMP_DEVICES", self.plugin().into()),
            ("LD_LIBRARY_PATH", env::join_paths([&self.folder()?, &lib])?),
            ("CUDA_VISIBLE_DEVICES", "0,1,2,3".into()),
            ("DOUBLE_SIMULATOR", lib.join("offramp/libofframp_plugin_sim.so").into()),
            ("OFFRAMP_JIT_KEEP", target("test-twins").into()),
            ("OFFRAMP_CACHE_DIR", target("test-cache").into()),
        ])
    }

    /// Has the doubles run `bitcode` when they are given `code`, which has the same source.
    pub fn add_twin(code: &[u8], bitcode: &[u8]) -> Result<()> {
        let given = match CodeKind::of(code) {
            Some(CodeKind::CodeObject) => code_object::without_automatic_kernels(code)?,
            Some(CodeKind::Ptx) => code.split(|&byte| byte == 0).next().unwrap_or_default().into(),
            _ => code.into(),
        };

        // Several tests may add one twin at once, so its folder appears whole, and the first stays.
        let root = target("test-twins");
        let folder = root.join(&blake3::hash(&given).to_hex()[..32]);
        fs::create_dir_all(&root)?;
        let draft = TempDir::new_in(&root)?;
        fs::write(draft.path().join("0.bc"), bitcode)?;
        let is_there = fs::rename(&draft, &folder).is_ok() || folder.exists();
        ensure!(is_there, "cannot make {}", folder.display());
        Ok(())
    }
}

impl Run {
    /// An OpenMP program on a double alone.
    pub fn on_double(double: Double, program: &Path) -> Result<Self> {
        Self::on(Profile::Release, program)?.with_double(double)
    }

    /// Adds [`Double::environment`].
    pub fn with_double(self, double: Double) -> Result<Self> {
        Ok(double.environment()?.into_iter().fold(self, |run, (name, value)| run.env(name, value)))
    }
}
