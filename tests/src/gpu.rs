//! Building programs for GPUs, and running them on the simulator.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Error, Result};
use offramp_core::image::gpu::Vendor;
use offramp_core::image::{Image, container};
use offramp_jit::toolkits;
use tempfile::NamedTempFile;
use xtask::compilers::{Clang, llvm_tool};
use xtask::dist::Profile;
use xtask::shell::{self, target};

use crate::{Double, Program, Run, programs_folder};

/// The `offramp` command, with the fetched CUDA tools where flang looks for them.
pub fn offramp() -> Result<Run> {
    Ok(Run::plain(Profile::Release.folder().join("bin/offramp"))
        .env("PATH", crate::program::path_with_cuda()?))
}

impl Program {
    /// The program as `offramp flags` with these `options` has it built.
    pub fn for_gpu(self, arch: &str, options: &[&str]) -> Result<Self> {
        let language = self.is_fortran().then_some("--fortran");
        let outcome =
            offramp()?.args(["flags", "--arch", arch]).args(options).args(language).finish()?;
        anyhow::ensure!(outcome.status.success(), "offramp flags failed: {}", outcome.stderr);
        Ok(self.only_flags(outcome.stdout.split_whitespace()))
    }

    /// The program with a cubin or a code object, optimised.
    pub fn natively(self, arch: &str) -> Result<Self> {
        let program = self.for_gpu(arch, &[])?.flag("-O2");
        // flang 22's debug information for GPUs is malformed.
        Ok(if program.is_fortran() { program.flag("-g0") } else { program })
    }

    /// The program with the bitcode that the doubles run in place of its finished code.
    pub fn twin(self, arch: &str) -> Result<Self> {
        // flang cannot embed bitcode for NVIDIA, and the simulator runs either vendor's.
        let arch = if self.is_fortran() && arch.starts_with("sm_") { "gfx1100" } else { arch };
        Ok(self.for_gpu(arch, &["--jit"])?.flag("-O2"))
    }

    /// Builds it [natively](Program::natively), and its [twin](Program::twin).
    pub fn with_twin(self, arch: &str) -> Result<PathBuf> {
        let twin = self.clone().twin(arch)?.build()?;
        let executable = self.natively(arch)?.build()?;
        Double::add_twin(images_in(&executable)?[0].bytes(), images_in(&twin)?[0].bytes())?;
        Ok(executable)
    }

    /// The program from clang 16 or 19, optimised, with that release's own device runtime.
    pub fn with_llvms_runtime(self, clang: Clang, arch: &str) -> Result<Self> {
        let (vendor, toolkit) = if arch.starts_with("sm_") {
            ("nvptx", format!("--cuda-path={}", xtask::setup::cuda()?.display()))
        } else {
            let folder =
                toolkits::rocm(&Profile::Release.lib().join("offramp")).map_err(Error::msg)?;
            ("amdgpu", format!("--rocm-device-lib-path={}", folder.display()))
        };
        let runtime =
            format!("--libomptarget-{vendor}-bc-path={}", clang.prefix().join("lib").display());
        let usual = [
            "-O2",
            "-g0",
            "-fopenmp",
            "-Wno-unknown-cuda-version",
            "-Wno-unused-command-line-argument",
        ];
        let particular = [format!("--offload-arch={arch}"), toolkit, runtime];
        Ok(self
            .compiled_by(clang)
            .only_flags(usual.map(String::from).into_iter().chain(particular)))
    }
}

impl Run {
    /// The program on the simulator alone, with a cache that the tests share.
    pub fn on_simulator(program: &Path) -> Result<Self> {
        Ok(Self::on(Profile::Release, program)?
            .env("OFFRAMP_DEVICES", "sim")
            .env("OFFRAMP_CACHE_DIR", target("test-cache")))
    }
}

/// The programs under `programs/gpu/` that can be built for `arch`.
pub fn gpu_programs(arch: &str) -> Result<Vec<PathBuf>> {
    /// flang 22 cannot compile calls of math functions for NVIDIA.
    const ONLY_FOR_AMD: &str = "fortran-math-agrees-with-the-host.f90";
    let mut paths: Vec<PathBuf> = Vec::new();
    for entry in programs_folder().join("gpu").read_dir()? {
        paths.push(Path::new("gpu").join(entry?.file_name()));
    }
    paths.retain(|path| !(path.ends_with(ONLY_FOR_AMD) && arch.starts_with("sm_")));
    Ok(paths)
}

/// The image that the exam asks for.
pub fn exam_code(arch: &str, flags: &[&str]) -> Result<Vec<u8>> {
    plain_code(&programs_folder().join("gpu-tools/exam.c"), arch, flags)
}

/// The code of a C file that needs no runtime. `-S` gives PTX, `-c` a cubin, and no flag a code object.
pub fn plain_code(source: &Path, arch: &str, flags: &[&str]) -> Result<Vec<u8>> {
    let (file, text, vendor) =
        (NamedTempFile::new()?, NamedTempFile::new()?, Vendor::of_arch(arch));
    let mut clang = Clang::V22.compiler(source);
    match vendor {
        Some(Vendor::Nvidia) => clang
            .args(["--target=nvptx64-nvidia-cuda", &format!("-march={arch}")])
            .arg(format!("--cuda-path={}", xtask::setup::cuda()?.display())),
        _ => clang.args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={arch}")]),
    };
    clang.args(["-O1", "-nogpulib", "-fvisibility=protected"]).args(flags);
    if vendor == Some(Vendor::Nvidia) && flags == ["-c"] {
        // clang's own cubin would still need linking, so ptxas is given the text.
        fs::write(&text, plain_code(source, arch, &["-S"])?)?;
        clang = Command::new(xtask::setup::cuda()?.join("bin/ptxas"));
        clang.arg(format!("-arch={arch}")).arg(text.path());
    }
    shell::output(clang.arg("-o").arg(file.path()))?;
    Ok(fs::read(file.path())?)
}

/// The device images of a built program or library.
pub fn images_in(binary: &Path) -> Result<Vec<Image>> {
    let section = NamedTempFile::new()?;
    let mut copy = llvm_tool("llvm-objcopy");
    copy.args(["-O", "binary", "--only-section=.llvm.offloading"]).arg(binary).arg(section.path());
    shell::output(&mut copy)?;
    Ok(container::split(&fs::read(section.path())?).into_iter().flat_map(Image::unpack).collect())
}

/// Writes the device image of a built program or library beside it, and returns the file.
pub fn extract_image(binary: &Path) -> Result<PathBuf> {
    let (images, image) = (images_in(binary)?, binary.with_extension("image"));
    anyhow::ensure!(images.len() == 1, "{} has {} images", binary.display(), images.len());
    // Another test may be reading the file.
    let draft = NamedTempFile::new_in(binary.parent().unwrap_or(binary))?;
    fs::write(&draft, images[0].bytes())?;
    draft.persist(&image)?;
    Ok(image)
}

/// The programs of the example `algorithms` that run on any device.
pub const ALGORITHMS: [&str; 3] = ["generic-reduction", "softmax", "radix-sort"];

/// The folder with the Rust examples, which this builds.
pub fn built_examples() -> &'static Path {
    // With the whole workspace selected, cargo reuses what it built for the tests.
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let names = crate::kit::EXAMPLES.into_iter().chain(ALGORITHMS).chain(["with-cudarc"]);
        let bins = names.map(|name| format!("--bin={name}"));
        let mut cargo = shell::cargo();
        shell::output(cargo.args(["build", "--locked", "--workspace", "--test=rust"]).args(bins))
            .unwrap();
        target("debug")
    });
    &BUILT
}
