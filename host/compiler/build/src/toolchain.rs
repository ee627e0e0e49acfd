//! What compiling Rust for a GPU takes: LLVM's tools, and `core` in a private sysroot.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::command::{Result, conda_create, named_by, output};

/// Where in cargo's target folder everything for GPUs is built.
pub const FOLDER: &str = "offramp-gpu";

/// The oldest LLVM that reads what Rust 1.95 writes.
const OLDEST_LLVM: u32 = 22;

/// Rust 1.95 copies a barrier into both arms of a branch unless it has the first two of these. The
/// third keeps functions with equal bodies from becoming aliases, which AMD's linker mishandles.
const GPU_FLAGS: [&str; 3] = [
    "-Zmir-enable-passes=-JumpThreading",
    "-Cllvm-args=-force-attribute=convergent",
    "-Zmerge-functions=disabled",
];

/// One unit of optimised code that cannot unwind, whatever the package's own profiles say.
const PROFILE: [&str; 8] = [
    "inherits='release'",
    "opt-level=3",
    "lto='fat'",
    "codegen-units=1",
    "panic='abort'",
    "debug=false",
    "debug-assertions=false",
    "incremental=false",
];

/// A maker of GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RustTarget {
    /// Its target triple.
    pub triple: &'static str,
    /// The GPU that Rust compiles for. The bitcode serves the others too.
    cpu: &'static str,
    /// What Rust cannot express, as LLVM text.
    pub glue: &'static str,
}

impl RustTarget {
    pub(crate) fn is_nvidia(self) -> bool {
        self.triple.starts_with("nvptx")
    }
}

/// NVIDIA and AMD.
pub const VENDORS: [RustTarget; 2] = [
    RustTarget {
        triple: "nvptx64-nvidia-cuda",
        cpu: "sm_70",
        glue: include_str!("../glue/nvptx.ll"),
    },
    RustTarget {
        triple: "amdgcn-amd-amdhsa",
        cpu: "gfx90a",
        glue: include_str!("../glue/amdgpu.ll"),
    },
];

/// The installed LLVM, and a folder to build in.
pub struct Toolchain {
    folder: PathBuf,
    llvm: PathBuf,
}

impl Toolchain {
    /// One that builds in `folder`. It fails if there is no LLVM.
    pub fn new(folder: PathBuf) -> Result<Self> {
        let named = env::var("OFFRAMP_LLVM")
            .ok()
            .map(|prefix| prefix.trim().to_owned())
            .filter(|prefix| !prefix.is_empty());
        let usual = (OLDEST_LLVM..OLDEST_LLVM + 10).map(|it| format!("/usr/lib/llvm-{it}").into());
        let prefixes: Vec<PathBuf> = named.map_or_else(|| usual.collect(), |it| vec![it.into()]);
        let llvm = prefixes.into_iter().find(|it| it.join("bin/llvm-link").is_file()).ok_or_else(|| {
            format!("they need LLVM {OLDEST_LLVM} or later; install llvm-22 and lld-22, or set OFFRAMP_LLVM to their prefix")
        })?;
        Ok(Self { folder, llvm })
    }

    /// Runs one of LLVM's programs in `folder`, and returns what it printed.
    pub fn llvm(&self, folder: &Path, program: &str, arguments: &str) -> Result<String> {
        let mut command = Command::new(self.llvm.join("bin").join(program));
        output(command.current_dir(folder).args(arguments.split(' ')))
    }

    /// Where cargo puts what it builds for this vendor.
    pub fn built(&self, vendor: RustTarget) -> PathBuf {
        self.folder.join("cargo").join(vendor.triple).join(FOLDER)
    }

    fn flags(&self, vendor: RustTarget) -> Vec<String> {
        let sysroot = self.folder.join("sysroot");
        let place =
            [format!("--sysroot={}", sysroot.display()), format!("-Ctarget-cpu={}", vendor.cpu)];
        place.into_iter().chain(GPU_FLAGS.map(String::from)).collect()
    }

    /// rustc, making a library for this vendor.
    pub fn rustc(&self, vendor: RustTarget) -> Command {
        let mut rustc = named_by("RUSTC", "rustc");
        rustc.env("RUSTC_BOOTSTRAP", "1").args(self.flags(vendor));
        rustc.args(["--edition=2024", "--crate-type=rlib", "-O", "-Cpanic=abort"]);
        rustc.args(["--target", vendor.triple]);
        rustc
    }

    /// A cargo subcommand, for this vendor.
    pub fn cargo(&self, vendor: RustTarget, subcommand: &str) -> Command {
        let mut cargo = named_by("CARGO", "cargo");
        cargo.env("CARGO_TARGET_DIR", self.folder.join("cargo")).env("RUSTC_BOOTSTRAP", "1");
        cargo.env("CARGO_ENCODED_RUSTFLAGS", self.flags(vendor).join("\x1f"));
        // Under `cargo clippy`, a build script inherits it.
        cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
        cargo.args([subcommand, "--profile", FOLDER, "--target", vendor.triple]);
        cargo.args(PROFILE.map(|setting| format!("--config=profile.{FOLDER}.{setting}")));
        cargo
    }

    /// Compiles `core` for both vendors unless it is up to date, and leaves the user's toolchain as it
    /// is. Returns a text that changes whenever `core` is compiled differently.
    pub fn prepare(&self) -> Result<String> {
        fs::create_dir_all(&self.folder)?;
        // Several packages' build scripts may run at once.
        let lock = File::create(self.folder.join("lock"))?;
        lock.lock()?;
        let version = output(named_by("RUSTC", "rustc").arg("--version"))?;
        let stamp = self.folder.join("sysroot/stamp");
        let inputs = format!("{version}{GPU_FLAGS:?}");
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&inputs) {
            let source = self.rust_source(version.split(' ').nth(1).unwrap_or_default())?;
            std::thread::scope(|scope| {
                let source = &source;
                let builds =
                    VENDORS.map(|vendor| scope.spawn(move || self.build_core(vendor, source)));
                builds
                    .into_iter()
                    .try_for_each(|it| it.join().map_err(|_| "building core panicked")?)
            })?;
            fs::write(stamp, &inputs)?;
        }
        Ok(inputs)
    }

    fn build_core(&self, vendor: RustTarget, source: &Path) -> Result<()> {
        let folder = self.folder.join("sysroot/lib/rustlib").join(vendor.triple).join("lib");
        fs::create_dir_all(&folder)?;
        // The device runtime supplies the few functions that would be in this crate.
        let builtins = folder.join("compiler_builtins.rs");
        fs::write(
            &builtins,
            "#![feature(compiler_builtins)] #![compiler_builtins] #![no_builtins] #![no_std]",
        )?;
        for (name, source) in
            [("core", source.join("core/src/lib.rs")), ("compiler_builtins", builtins)]
        {
            let mut rustc = self.rustc(vendor);
            rustc.args(["--cap-lints=allow", "-Zforce-unstable-if-unmarked", "--crate-name", name]);
            output(rustc.arg(source).arg("--out-dir").arg(&folder))?;
        }
        Ok(())
    }

    /// The sources of Rust's standard library: the toolchain's, from rustup if need be, or conda-forge's.
    fn rust_source(&self, version: &str) -> Result<PathBuf> {
        const LIBRARY: &str = "lib/rustlib/src/rust/library";
        let own = Path::new(output(named_by("RUSTC", "rustc").arg("--print=sysroot"))?.trim())
            .join(LIBRARY);
        // If rustup is missing or cannot get them, conda-forge is tried next.
        if own.exists()
            || output(Command::new("rustup").args(["component", "add", "rust-src"])).is_ok()
                && own.exists()
        {
            return Ok(own);
        }
        let home = self.folder.join("rust-src");
        if home.exists() {
            fs::remove_dir_all(&home)?;
        }
        conda_create(&home, &["--no-deps", &format!("rust-src={version}")]).map_err(|why| {
            format!("they need Rust's sources, and `rustup component add rust-src` failed; {why}")
        })?;
        Ok(home.join(LIBRARY))
    }
}
