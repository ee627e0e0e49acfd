//! GPU programs that have the release's device runtime linked in.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use offramp_tests::{Double, Program, Run, images_in, place_of};
use xtask::dist::Profile;
use xtask::setup;

use crate::fixtures::{frozen, succeeded};

const PRINTED: &str = "\
-42 -1099511627776 4000000000 beef z 100%
literal|mapped  |map|   7| 3.14|2.500000e-01
a line
device 1 of 4
each thread
each thread
each thread
spmd 500505 500 7
generic 720
heap 100 200
ok
";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Code {
    Bitcode,
    Native,
}

/// The program with the flags that the release's `offramp flags` gave, and its device runtime.
fn as_released(source: &str, arch: &str, code: Code) -> Result<Program> {
    let program = Program::new(frozen("programs").join(source));
    let is_nvidia = arch.starts_with("sm_");
    let particular = match (code, program.is_fortran(), is_nvidia) {
        (Code::Bitcode, true, _) => "-nogpulib -Wl,--embed-bitcode",
        (Code::Bitcode, false, false) => "-nogpulib -fopenmp-target-jit",
        (Code::Bitcode, false, true) => {
            "-nogpulib -fopenmp-target-jit --cuda-feature=+ptx80 \
             -Wl,--device-compiler=--cuda-feature=+ptx80"
        }
        (Code::Native, false, true) => "-foffload-lto -g0",
        (Code::Native, true, true) => "-g0",
        // As where there is no ROCm, which only math needs.
        (Code::Native, _, false) => "-nogpulib -g0",
    };
    let mut flags: Vec<String> = particular.split(' ').map(String::from).collect();
    flags.extend(["-O2".into(), "-fopenmp".into(), format!("--offload-arch={arch}")]);
    flags.push(format!("-L{}", Profile::Release.lib().display()));
    if is_nvidia && code == Code::Native && !program.is_fortran() {
        flags.push(format!("--cuda-path={}", setup::cuda()?.display()));
    }

    let triple = if is_nvidia { "nvptx64-nvidia-cuda" } else { "amdgcn-amd-amdhsa" };
    let folder = format!("-L{}", frozen("device-runtime").join(triple).display());
    let mut for_device_linker: Vec<&str> = vec![&folder, "-lompdevice"];
    if code == Code::Bitcode {
        for_device_linker.extend([
            "--lto-newpm-passes=verify",
            "-mllvm=-enable-lto-internalization=false",
            "-mllvm=-compute-dead=false",
        ]);
    }
    for option in for_device_linker {
        flags.extend(["-Xoffload-linker".into(), option.into()]);
    }
    Ok(program.only_flags(flags))
}

/// Builds the program, and makes sure that the linker has not taken a later runtime.
fn built(program: &Program) -> Result<PathBuf> {
    let executable = program.build()?;
    let image = images_in(&executable)?.remove(0);
    let names = |symbol: &[u8]| image.bytes().windows(symbol.len()).any(|it| it == symbol);
    ensure!(names(b"__offramp_services") && !names(b"__offramp_library"), "{program:?}");
    Ok(executable)
}

pub fn bitcode(source: &str, arch: &str) -> Result<PathBuf> {
    built(&as_released(source, arch, Code::Bitcode)?)
}

/// A cubin or a code object, which the double runs as its twin.
fn native(source: &str, double: Double, twins_arch: &str) -> Result<PathBuf> {
    let executable = built(&as_released(source, double.arch(), Code::Native)?)?;
    let twin = bitcode(source, twins_arch)?;
    Double::add_twin(images_in(&executable)?[0].bytes(), images_in(&twin)?[0].bytes())?;
    Ok(executable)
}

fn c_works(run: impl Fn() -> Result<Run>) -> Result<()> {
    assert_eq!(succeeded(run()?.env("OMP_DEFAULT_DEVICE", "1"))?.stdout, PRINTED);

    let failed = run()?.args(["37"]).finish()?;
    assert!(!failed.status.success() && failed.stdout == "last words of 37\n", "{failed:#?}");
    let place = place_of("../released/programs/gpu.c", "assert(i")?;
    failed.said(&["offramp: error: ", "i != culprit", &place]).map(drop)
}

fn fortran_works(run: impl Fn() -> Result<Run>) -> Result<()> {
    run()?.finish()?.passed()?;

    let stopped = run()?.args(["stop"]).finish()?;
    assert!(!stopped.status.success(), "{stopped:#?}");
    stopped.said(&["STOP as asked"]).map(drop)
}

fn c_works_for(double: Double) -> Result<()> {
    let jit = bitcode("gpu.c", double.arch())?;
    c_works(|| Run::on_simulator(&jit))?;
    Run::on_simulator(&jit)?.args(["37"]).finish()?.said(&["thread 5 of team 1"])?;
    c_works(|| Run::on_double(double, &jit))?;

    let native = native("gpu.c", double, double.arch())?;
    c_works(|| Run::on_double(double, &native))
}

#[test]
fn c_for_nvidia() -> Result<()> {
    c_works_for(Double::Cuda)
}

#[test]
fn c_for_amd() -> Result<()> {
    c_works_for(Double::Hip)
}

#[test]
fn fortran_for_nvidia() -> Result<()> {
    // flang cannot embed bitcode for NVIDIA, so the twin is for an AMD GPU with warps as wide.
    let native = native("gpu.f90", Double::Cuda, "gfx1100")?;
    fortran_works(|| Run::on_double(Double::Cuda, &native))
}

#[test]
fn fortran_for_amd() -> Result<()> {
    let jit = bitcode("gpu.f90", "gfx90a")?;
    fortran_works(|| Run::on_simulator(&jit))?;
    fortran_works(|| Run::on_double(Double::Hip, &jit))?;

    let native = native("gpu.f90", Double::Hip, "gfx90a")?;
    fortran_works(|| Run::on_double(Double::Hip, &native))
}

#[test]
fn a_program_of_today_shares_a_device_with_a_released_library() -> Result<()> {
    for double in Double::BOTH {
        let library = as_released("library.c", double.arch(), Code::Bitcode)?;
        let library = built(&library.flag("-fPIC").flag("-shared"))?;
        let program = Program::new(frozen("programs/importer.c"));
        let program = program.for_gpu(double.arch(), &["--jit"])?.flag("-O2");
        let program = program.flag(library.display().to_string()).build()?;

        for run in [Run::on_simulator(&program)?, Run::on_double(double, &program)?] {
            let lines = [0, 2, 3].map(|byte| format!("the library fills with {byte}\n"));
            assert_eq!(succeeded(run)?.stdout, lines.concat() + "ok\n");
        }
    }
    Ok(())
}
