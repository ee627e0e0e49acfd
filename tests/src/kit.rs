//! The folder that tests and times Offramp on a machine with an NVIDIA GPU and no compiler.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Result, ensure};
use offramp_core::image::gpu::Vendor;
use xtask::compilers::{llvm_runtime, llvm_tool};
use xtask::dist::Profile;
use xtask::shell::{self, root};

use crate::Program;
use crate::gpu::{exam_code, gpu_programs};

const MAX_BYTES: u64 = 50_000_000;

const INSTALLED: [&str; 3] =
    ["bin/offramp", "lib/libomptarget.so.22.1", "lib/offramp/libofframp_plugin_cuda.so"];

/// The program that compares Offramp with bare calls of the driver.
pub fn timings() -> Program {
    Program::new(root().join("tests/kit/timings.c"))
}

/// Copies a program or library without the host's symbols, and returns its size.
fn add(from: &Path, to: &Path) -> Result<u64> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    shell::output(llvm_tool("llvm-strip").arg(from).arg("-o").arg(to))?;
    Ok(to.metadata()?.len())
}

/// Fills `folder`, and returns its size. `exam` is the program of that name.
pub fn build(folder: &Path, archs: &[String], exam: &Path) -> Result<u64> {
    shell::empty_folder(folder)?;
    let mut bytes: u64 = add(exam, &folder.join("bin/exam"))?;
    bytes += add(&llvm_runtime().join("libomp.so"), &folder.join("lib/libomp.so.5"))?;
    // flang's programs need it, and only a compiler would bring it.
    let atomic = shell::output(llvm_tool("clang").arg("-print-file-name=libatomic.so.1"))?;
    bytes += add(atomic.trim().as_ref(), &folder.join("lib/libatomic.so.1"))?;

    for file in INSTALLED {
        bytes += add(&Profile::Release.folder().join(file), &folder.join(file))?;
    }
    symlink("libomptarget.so.22.1", folder.join("lib/libomptarget.so"))?;
    shell::copy(&root().join("tests/kit/run.sh"), &folder.join("run.sh"))?;

    for arch in archs {
        ensure!(
            Vendor::of_arch(arch) == Some(Vendor::Nvidia),
            "`{arch}` is not an NVIDIA GPU such as sm_90"
        );
        let code = folder.join(arch);
        for path in gpu_programs(arch)? {
            let name = path.file_stem().unwrap_or_default();
            bytes += add(
                &Program::new(&path).natively(arch)?.build()?,
                &code.join("programs").join(name),
            )?;
        }
        bytes += add(&timings().natively(arch)?.build()?, &code.join("timings"))?;
        let cubin = exam_code(arch, &["-c"])?;
        fs::write(code.join("exam.cubin"), &cubin)?;
        bytes += cubin.len() as u64;
    }

    ensure!(bytes < MAX_BYTES, "the kit has {bytes} bytes; build it for fewer architectures");
    Ok(bytes)
}
