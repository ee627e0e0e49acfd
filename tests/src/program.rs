//! A test program's sources, and building them.
//!
//! A program is one source file, or a folder with `main.*` and any of these: `lib*.c` or `lib*.cpp`,
//! each built as a shared library; `link`, the names of the libraries that `main` links; `flags`, for the compiler;
//! and `env`, with a `NAME=value` on each line.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xtask::compilers::{CPU_OFFLOAD, Clang, LLVM};
use xtask::device::VENDORS;
use xtask::dist::Profile;
use xtask::shell::{self, root, target};

pub fn programs_folder() -> PathBuf {
    root().join("tests/programs")
}

#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    clang: Clang,
    flags: Vec<String>,
}

impl Program {
    /// The program at `path` under `programs/`, for clang 22 and the CPU device.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: programs_folder().join(path),
            clang: Clang::V22,
            flags: CPU_OFFLOAD.map(String::from).into(),
        }
    }

    #[must_use]
    pub fn compiled_by(self, clang: Clang) -> Self {
        Self { clang, ..self }
    }

    #[must_use]
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Replaces the flags that choose the CPU device.
    #[must_use]
    pub fn only_flags(self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { flags: flags.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn is_fortran(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "f90")
            || self.path.join("main.f90").exists()
    }

    /// The variables in its `env` file.
    pub fn environment(&self) -> Vec<(String, String)> {
        let settings = self.words("env");
        let pairs = settings.iter().filter_map(|setting| setting.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn words(&self, file: &str) -> Vec<String> {
        let text = fs::read_to_string(self.path.join(file)).unwrap_or_default();
        text.split_whitespace().map(String::from).collect()
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        if self.path.is_file() { Ok(vec![self.path.clone()]) } else { files_in(&self.path) }
    }

    /// Builds the program unless it is up to date, and returns its executable.
    pub fn build(&self) -> Result<PathBuf> {
        ensure!(Profile::Release.lib().exists(), "Offramp is not built; run `cargo xtask test`");
        let files = self.files()?;
        let mut digest = DefaultHasher::new();
        (&self.path, self.clang, &self.flags, include_str!("program.rs")).hash(&mut digest);
        for file in files.iter().chain(&files_in(&programs_folder())?) {
            fs::read(file)?.hash(&mut digest);
        }
        // A GPU program has the device runtime linked in.
        if self.flags.iter().any(|flag| flag.ends_with("-lompdevice")) {
            VENDORS.iter().try_for_each(|vendor| {
                fs::read(vendor.archive()).map(|bytes| bytes.hash(&mut digest))
            })?;
        }

        let name = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let folder = target(&format!("programs/{name}-{:016x}", digest.finish()));
        fs::create_dir_all(&folder)?;
        // Several tests may want one program at once.
        let lock = File::create(folder.with_extension("lock"))?;
        lock.lock()?;

        let executable = folder.join("main");
        if !executable.exists() {
            self.compile_all(&files, &folder)?;
        }
        Ok(executable)
    }

    fn compile_all(&self, files: &[PathBuf], folder: &Path) -> Result<()> {
        let stem =
            |file: &Path| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_main = |file: &&PathBuf| **file == self.path || stem(file) == "main";
        for library in files.iter().filter(|file| !is_main(file) && stem(file).starts_with("lib")) {
            self.compile(
                library,
                folder,
                &format!("{}.so", stem(library)),
                &["-fPIC".into(), "-shared".into()],
            )?;
        }
        let mut links: Vec<String> =
            ["-L.", "-Wl,-rpath,$ORIGIN", "-Wl,--no-as-needed"].map(String::from).into();
        links.extend(self.words("link").iter().map(|library| format!("-l{library}")));
        self.compile(
            files.iter().find(is_main).context("the folder has no main file")?,
            folder,
            "main",
            &links,
        )
    }

    fn compile(&self, source: &Path, folder: &Path, output: &str, extra: &[String]) -> Result<()> {
        let mut compiler = self.clang.compiler(source);
        compiler
            .current_dir(folder)
            .args(["-O1", "-g", "-o", output])
            .args(&self.flags)
            .args(self.words("flags"));
        let is_fortran = self.is_fortran();
        if is_fortran {
            compiler.env("PATH", path_with_cuda()?);
        } else {
            compiler.args(["-Wall", "-Werror", "-I"]).arg(programs_folder());
        }
        // The rest link against LLVM's runtime, as users' existing binaries do.
        if self.flags.iter().any(|flag| flag == CPU_OFFLOAD[1])
            && (is_fortran || self.clang == Clang::V23)
        {
            for folder in [Profile::Release.lib(), Path::new(LLVM).join("lib")] {
                let option = format!("-L{}", folder.display());
                compiler.args([&option, "-Xoffload-linker", &option]);
            }
        }
        shell::output(compiler.args(["-ldl", "-lpthread", "-lm"]).args(extra)).map(drop)
    }
}

/// The `PATH`, with the CUDA tools in front.
pub(crate) fn path_with_cuda() -> Result<OsString> {
    let cuda = xtask::setup::cuda()?.join("bin");
    Ok(env::join_paths(
        [cuda].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())),
    )?)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files: Vec<PathBuf> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.retain(|file| file.is_file());
    files.sort();
    Ok(files)
}
