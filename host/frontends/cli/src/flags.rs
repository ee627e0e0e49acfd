//! `offramp flags`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use offramp_core::image::gpu::Vendor;
use offramp_jit::toolkits::{self, PTX_OF_CUDA_13, ptx_feature};
use offramp_system::arch::OPENMP_TRIPLE;
use offramp_system::stderr;

use crate::installation::Installation;
use crate::private::{self, Retention};

/// They make the device's linker only join the bitcode. The JIT optimises it, and until then every
/// function must stay, since another library may import it.
const KEEP_BITCODE_WHOLE: [&str; 3] = [
    "--lto-newpm-passes=verify",
    "-mllvm=-enable-lto-internalization=false",
    "-mllvm=-compute-dead=false",
];

/// They let kernels print through the program's own Fortran library. An image for the CPU has a copy of
/// that library, whose functions the first lets the program's replace.
const SHARE_FORTRAN_OUTPUT: [&str; 2] = [
    "-Wl,--export-dynamic-symbol=_FortranAio*",
    "-Wl,--undefined=_FortranAioBeginFlush,--undefined=_FortranAioBeginExternalListOutput",
];

#[derive(Args)]
pub struct Choice {
    /// `cpu`, an NVIDIA GPU such as `sm_90`, or an AMD GPU such as `gfx942`
    #[arg(long)]
    arch: String,
    /// Embed bitcode, which needs no vendor toolkit and also runs on the simulator
    #[arg(long)]
    jit: bool,
    /// Print flags for flang, not clang
    #[arg(long)]
    fortran: bool,
}

#[derive(Default)]
struct Flags {
    compile: Vec<String>,
    link: Vec<String>,
}

impl Flags {
    fn for_device_linker(&mut self, options: impl IntoIterator<Item = impl Into<String>>) {
        self.link
            .extend(options.into_iter().map(|it| format!("-Wl,--device-linker={}", it.into())));
    }

    /// For flags of several words, which are in a file that the compiler reads.
    fn add_file(&mut self, file: &Path) {
        self.compile.push(format!("--config={}", file.display()));
    }
}

/// The flags for compiling and linking, on one line. Each is one word that needs no other, since CMake
/// drops a word that it has seen before, and moves some.
pub fn line(installation: &Installation, choice: &Choice) -> Result<String> {
    let installation =
        Installation { lib: private::plain_path(&installation.lib, Retention::Lasting)? };
    let arch = choice.arch.trim().to_lowercase();
    let lib = installation.lib.display();
    let mut flags = Flags {
        compile: vec!["-fopenmp".into()],
        link: vec![format!("-L{lib}"), format!("-Wl,-rpath,{lib}")],
    };

    match Vendor::of_arch(&arch) {
        Some(vendor) => {
            add_gpu(&mut flags, &installation.lib.join("offramp"), vendor, &arch, choice)?
        }
        None if arch == "cpu" => {
            ensure!(!choice.jit, "--jit is for GPUs; the CPU device runs ordinary code");
            flags.compile.push(format!("-fopenmp-targets={OPENMP_TRIPLE}"));
            flags.for_device_linker([format!("-L{lib}")]);
            if choice.fortran {
                add_fortran_loops(&mut flags, &installation.lib.join("offramp/cpu-loops.bc"));
            }
        }
        None => bail!(
            "`{arch}` is not an architecture; use cpu, sm_NN (such as sm_90) or gfxNNN (such as gfx942)"
        ),
    }

    if choice.fortran {
        flags.link.extend(SHARE_FORTRAN_OUTPUT.map(String::from));
        if arch == "cpu" {
            flags.for_device_linker([SHARE_FORTRAN_OUTPUT[0].trim_start_matches("-Wl,")]);
        }
    } else {
        // So that one set of flags also serves a compile that does not link.
        flags.compile.push("-Qunused-arguments".into());
    }

    let words = [flags.compile, flags.link].concat();
    if let Some(word) = words.iter().find(|word| word.contains(char::is_whitespace)) {
        bail!("a shell would split `{word}` at its space; move that folder, or link to it");
    }
    Ok(words.join(" "))
}

/// Gives flang the runtime's loops, so that it can inline their bodies.
fn add_fortran_loops(flags: &mut Flags, bitcode: &Path) {
    if !bitcode.is_file() {
        return stderr::warn(format_args!(
            "loops will be several times slower without {}, which `cargo install` cannot build",
            bitcode.display()
        ));
    }
    flags.add_file(&bitcode.with_file_name("flang-cpu.cfg"));
}

fn add_gpu(
    flags: &mut Flags,
    bundled: &Path,
    vendor: Vendor,
    arch: &str,
    choice: &Choice,
) -> Result<()> {
    let runtime = bundled.join(vendor.triple());
    ensure!(
        runtime.join("libompdevice.a").is_file(),
        "{} has no device runtime, which `cargo install` cannot build; in a checkout, run \
         `cargo xtask package`, and use the command in that archive",
        runtime.display()
    );

    flags.compile.push(format!("--offload-arch={arch}"));
    if !choice.fortran {
        flags.add_file(&runtime.join("clang.cfg"));
    } else if vendor == Vendor::Amd {
        flags.add_file(&runtime.join("flang-amd.cfg"));
    }

    flags.for_device_linker([format!("-L{}", runtime.display()), "-lompdevice".into()]);
    if choice.jit {
        flags.compile.push("-nogpulib".into());
        flags.for_device_linker(KEEP_BITCODE_WHOLE);
        if choice.fortran {
            flags.link.push("-Wl,--embed-bitcode".into())
        } else {
            flags.compile.push("-fopenmp-target-jit".into());
            flags.add_file(&runtime.join("clang-jit.cfg"));
        }
    }
    if !choice.jit {
        flags.link.push(format!("-Wl,--device-compiler=-B{}", runtime.display()));
    }

    match vendor {
        Vendor::Nvidia => add_nvidia(flags, bundled, arch, choice),
        Vendor::Amd if choice.jit => Ok(()),
        Vendor::Amd => {
            flags.compile.push(match toolkits::rocm(bundled) {
                Ok(folder) => format!("--rocm-device-lib-path={}", folder.display()),
                Err(why) => {
                    stderr::warn(format_args!("kernels that use math will not link: {why}"));
                    "-nogpulib".into()
                }
            });
            Ok(())
        }
    }
}

fn add_nvidia(flags: &mut Flags, bundled: &Path, arch: &str, choice: &Choice) -> Result<()> {
    let number: Option<u32> =
        arch.trim_start_matches("sm_").trim_end_matches(char::is_alphabetic).parse().ok();
    ensure!(number >= Some(70), "{arch} is too old: the device runtime needs sm_70 or later");

    // With no toolkit to ask, clang would pick a version of PTX that is too old.
    let feature = format!("--cuda-feature={}", ptx_feature(arch));
    let with_feature = [format!("-Wl,--device-compiler={feature}"), feature];
    if choice.jit {
        ensure!(
            !choice.fortran,
            "flang cannot embed bitcode for NVIDIA; leave out --jit, or use --arch gfx90a for the simulator"
        );
        flags.link.extend(with_feature);
        return Ok(());
    }

    let preferred = toolkits::cuda(bundled).map_err(|why| anyhow!("{why}, or use --jit"))?;
    let cuda: PathBuf = toolkits::all_cuda(bundled).find(|root| builds_for(root, arch)).ok_or_else(|| {
        anyhow!(
            "the ptxas in {} does not know {arch}; set CUDA_HOME to a toolkit that does, or use --jit",
            preferred.display()
        )
    })?;
    if ptx_feature(arch) == PTX_OF_CUDA_13 {
        ensure!(!choice.fortran, "flang 22 cannot write the PTX 9.0 that {arch} needs");
        flags.link.extend(with_feature);
    }

    if choice.fortran {
        let bin = cuda.join("bin");
        ensure!(
            toolkits::cuda_on_path().is_some_and(|root| builds_for(&root, arch)),
            "flang finds CUDA only through the PATH; run: export PATH={}:$PATH",
            bin.display()
        );
    } else {
        // Without LTO each file would get a runtime of its own, with its own idea of the team.
        flags.compile.extend([format!("--cuda-path={}", cuda.display()), "-foffload-lto".into()]);
    }
    Ok(())
}

/// Whether a toolkit can build for this GPU: CUDA 13 has dropped sm_70, and 12 lacks sm_110. One that
/// lists no GPUs is given the benefit of the doubt.
fn builds_for(toolkit: &Path, arch: &str) -> bool {
    let help = Command::new(toolkit.join("bin/ptxas")).arg("--help").output();
    let help: String =
        help.map(|it| String::from_utf8_lossy(&it.stdout).into()).unwrap_or_default();
    help.contains(&format!("'{arch}'")) || !help.contains("'sm_")
}
