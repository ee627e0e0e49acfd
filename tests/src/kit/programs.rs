//! Which OpenMP programs the kit has, and the ways in which each is built.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xtask::compilers::Clang;
use xtask::shell::root;

use super::Destination;
use crate::gpu::{gpu_programs, images_in};
use crate::{Double, Program};

/// Unoptimised code has deep stacks, real calls and the runtime's every branch.
const AT_O0: [&str; 8] = [
    "constructors-that-allocate-run-on-the-device.cpp",
    "failed-assert-stops-the-program.c",
    "fortran-counters-hold-64-bits.f90",
    "generic-kernels-share-the-main-threads-variables.c",
    "nested-regions-know-their-ancestors.c",
    "printf-formats-on-behalf-of-every-thread.c",
    "reductions-combine-the-threads-of-a-team.c",
    "tasks-finish-before-they-are-awaited.cpp",
];

/// NVIDIA's driver compiles these itself, as it does what the JIT makes.
const AS_PTX: [&str; 3] = [
    "constructors-that-allocate-run-on-the-device.cpp",
    "generic-kernels-share-the-main-threads-variables.c",
    "printf-formats-on-behalf-of-every-thread.c",
];

/// One executable of the kit.
pub struct KitProgram {
    pub name: String,
    program: Program,
    /// The same source with bitcode for its image.
    twin: Program,
}

impl KitProgram {
    fn with_offramps_runtime(path: &Path, arch: &str) -> Result<Self> {
        let name: String = path.file_stem().unwrap_or_default().to_string_lossy().into();
        let source = Program::new(path);
        Ok(Self { name, program: source.clone().natively(arch)?, twin: source.twin(arch)? })
    }

    /// As a user of that clang has it built.
    fn with_llvms_runtime(path: &Path, arch: &str, clang: Clang) -> Result<Self> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let program = Program::new(path).with_llvms_runtime(clang, arch)?;
        let twin = program.clone().flag("-fopenmp-target-jit");
        Ok(Self { name: format!("{name}-clang-{}", clang as u32), program, twin })
    }

    fn variant(self, suffix: &str, flags: &[&str]) -> Self {
        let program = flags.iter().fold(self.program, |program, &flag| program.flag(flag));
        Self { name: format!("{}-{suffix}", self.name), program, ..self }
    }

    pub(super) fn build(&self, destination: Destination) -> Result<PathBuf> {
        let executable = self.program.build()?;
        if destination == Destination::Doubles {
            let twin = images_in(&self.twin.build()?)?;
            Double::add_twin(images_in(&executable)?[0].bytes(), twin[0].bytes())?;
        }
        Ok(executable)
    }
}

/// The programs that check themselves.
pub fn checks(arch: &str) -> Result<Vec<KitProgram>> {
    let own = |name: &str| KitProgram::with_offramps_runtime(&Path::new("gpu").join(name), arch);
    let mut programs: Vec<KitProgram> = Vec::new();
    for path in gpu_programs(arch)? {
        programs.push(KitProgram::with_offramps_runtime(&path, arch)?);
    }
    for name in AT_O0 {
        programs.push(own(name)?.variant("O0", &["-O0", "-g0"]));
    }
    for name in AS_PTX.into_iter().filter(|_| arch.starts_with("sm_")) {
        programs.push(own(name)?.variant("ptx", &["-g0", "-Xoffload-linker", "--lto-emit-asm"]));
    }

    // That compiler knows no later GPUs.
    let stock =
        |clang: Clang| KitProgram::with_llvms_runtime("gpu-tools/dot.c".as_ref(), arch, clang);
    if Clang::V19.has_device_runtime(arch) {
        programs.push(stock(Clang::V19)?);
    }
    // For AMD, clang 19's linker crashes at `-O0`.
    if Clang::V19.has_device_runtime(arch) && arch.starts_with("sm_") {
        programs.push(stock(Clang::V19)?.variant("O0", &["-O0"]));
    }
    Ok(programs)
}

/// The programs that print times.
pub fn timed(arch: &str) -> Result<Vec<KitProgram>> {
    let source = |name: &str| root().join("tests/kit").join(name);
    let mut programs = vec![
        KitProgram::with_offramps_runtime(&source("timings.c"), arch)?,
        KitProgram::with_offramps_runtime(&source("triad.f90"), arch)?,
    ];
    if Clang::V19.has_device_runtime(arch) {
        programs.push(KitProgram::with_llvms_runtime(&source("timings.c"), arch, Clang::V19)?);
    }
    Ok(programs)
}
