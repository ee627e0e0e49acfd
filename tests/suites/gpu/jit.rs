//! What the JIT makes for real GPUs, and what it refuses.

use std::fs;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};
use offramp_jit::{Compilation, Compiled, ImportedVariable, Jit, Target, toolkits};
use offramp_tests::{Run, extract_image};
use tempfile::{NamedTempFile, TempDir};
use xtask::compilers::llvm_tool;
use xtask::{setup, shell};

use crate::fixtures::{
    BOTH, StandIn, bitcode, bundled, cache_in, compile, gpu, install, jit_program, refused,
};

fn jit() -> Result<Jit> {
    Jit::new(&bundled(), None).map_err(|why| anyhow!(why))
}

fn image_of(name: &str, arch: &str, level: &str) -> Result<Vec<u8>> {
    Ok(fs::read(extract_image(&jit_program(name, arch)?.flag(level).build()?)?)?)
}

/// Has ptxas or LLVM's reader check that the code is whole and is for `arch`, and returns its text
/// or its symbols.
fn accepted(compiled: &Compiled, arch: &str) -> Result<String> {
    let file = NamedTempFile::new()?;
    fs::write(&file, &compiled.code)?;

    let (text, target, kernel) = if arch.starts_with("sm_") {
        let (mut ptxas, cubin) =
            (Command::new(setup::cuda()?.join("bin/ptxas")), NamedTempFile::new()?);
        shell::output(
            ptxas.args(["--gpu-name", arch]).arg(file.path()).arg("-o").arg(cubin.path()),
        )?;
        (String::from_utf8(compiled.code.clone())?, format!(".target {arch}"), ".entry NAME(")
    } else {
        let mut reader = llvm_tool("llvm-readelf");
        let text =
            shell::output(reader.args(["--notes", "--dyn-syms", "--wide"]).arg(file.path()))?;
        let width = if arch == "gfx1100" { 32 } else { 64 };
        ensure!(
            text.contains(&format!(".wavefront_size: {width}")) && compiled.warp_size == width,
            "{text}"
        );
        ensure!(
            !text.lines().any(|line| line.contains(" UND ") && line.contains("GLOBAL")),
            "{text}"
        );
        (text, format!("amdgcn-amd-amdhsa--{arch}"), " NAME.kd")
    };

    ensure!(text.contains(&target) && compiled.kernels.len() == 1, "{text}");
    ensure!(text.contains(&kernel.replace("NAME", &compiled.kernels[0].name)), "{text}");
    Ok(text)
}

#[test]
fn an_image_compiles_for_its_own_gpu_and_a_later_one() -> Result<()> {
    for archs in [["sm_80", "sm_90"], ["gfx90a", "gfx942"]] {
        let image = image_of("dot.c", archs[0], "-O2")?;
        for arch in archs {
            let code = accepted(&compile(&jit()?, Compilation::new(&image, [], gpu(arch)))?, arch)?;
            assert!(code.contains("_kernel_environment"), "{code}");
        }
    }
    Ok(())
}

#[test]
fn the_vendors_math_is_linked_in() -> Result<()> {
    for (built_for, arch, level) in [
        ("sm_80", "sm_80", "-O0"),
        ("sm_80", "sm_90", "-O2"),
        ("gfx90a", "gfx90a", "-O0"),
        ("gfx90a", "gfx942", "-O2"),
        ("gfx1100", "gfx1100", "-O2"),
    ] {
        let image = image_of("math.c", built_for, level)?;
        let code = accepted(&compile(&jit()?, Compilation::new(&image, [], gpu(arch)))?, arch)?;
        assert!(!code.contains(".extern .func"), "{code}");
    }
    Ok(())
}

#[test]
fn a_missing_math_library_is_named() -> Result<()> {
    let bare = StandIn::counted()?;
    for (arch, parts) in BOTH.into_iter().zip([["`__nv_", "CUDA_HOME"], ["`__ocml_", "ROCM_PATH"]])
    {
        let image = image_of("math.c", arch, "-O2")?;
        let result = bare.jit(None)?.compile(Compilation::new(&image, [], gpu(arch)));
        // A toolkit of the machine's own cannot be hidden, and then it must serve.
        match toolkits::math_library(bare.0.path(), arch) {
            Ok(_) => assert!(result.is_ok(), "{result:?}"),
            Err(_) => refused(result, &parts)?,
        }
    }
    Ok(())
}

#[test]
fn a_providers_function_is_copied_and_its_variable_is_not() -> Result<()> {
    for arch in BOTH {
        let image = bitcode("importer.c", arch, &[])?;
        let bystander = bitcode("scale.c", arch, &["-DOFFSET=1"])?;
        let provider = bitcode("provider.c", arch, &["-DFACTOR=5"])?;
        let compilation = Compilation::new(&image, [&bystander[..], &provider[..]], gpu(arch));
        let compiled = compile(&jit()?, compilation)?;
        assert_eq!(compiled.imports, [ImportedVariable { provider: 1, symbol: "level".into() }]);
        let code = accepted(&compiled, arch)?;
        assert!(code.contains("__offramp_imports") && !code.contains("level"), "{code}");
    }
    Ok(())
}

#[test]
fn what_nothing_defines_is_named() -> Result<()> {
    for arch in BOTH {
        let image = bitcode("importer.c", arch, &[])?;
        for target in [gpu(arch), Target::Simulator] {
            let result = jit()?.compile(Compilation::new(&image, [], target));
            refused(result, &["`scaled`", "`level`", "nothing defines"])?;
        }
    }
    Ok(())
}

#[test]
fn warnings_do_not_hide_the_cause() -> Result<()> {
    let image = bitcode("importer.c", "sm_80", &[])?;
    // LLVM warns of each provider whose triple differs.
    let providers = [&b"target triple = \"nvptx64-nvidia-nvcl\""[..]; 4];
    refused(jit()?.compile(Compilation::new(&image, providers, gpu("sm_80"))), &["nothing defines"])
}

#[test]
fn a_program_that_ignores_its_children_gets_its_code() -> Result<()> {
    let (program, cache) = (jit_program("saxpy.c", "sm_80")?.build()?, TempDir::new()?);
    let run = Run::plain("env").args(["--ignore-signal=CHLD"]).args([program]);
    let run = run.env("OFFRAMP_DEVICES", "sim").env("OMP_TARGET_OFFLOAD", "mandatory");
    run.env("OFFRAMP_CACHE_DIR", cache.path()).finish()?.passed().map(drop)
}

#[test]
fn another_vendor_or_warp_size_is_refused() -> Result<()> {
    for (built_for, other, why) in [
        ("sm_80", "gfx90a", "cannot be compiled for gfx90a"),
        ("gfx90a", "sm_80", "cannot be compiled for sm_80"),
        ("gfx90a", "gfx1100", "warp size of gfx90a"),
        ("gfx1100", "gfx942", "warp size of gfx1100"),
    ] {
        let image = bitcode("scale.c", built_for, &["-DOFFSET=1"])?;
        refused(jit()?.compile(Compilation::new(&image, [], gpu(other))), &[why])?;
    }
    let image = bitcode("importer.c", "gfx90a", &[])?;
    for (other, why) in [("sm_80", "other vendor"), ("gfx1100", "another warp size")] {
        let provider = bitcode("provider.c", other, &["-DFACTOR=5"])?;
        refused(jit()?.compile(Compilation::new(&image, [&provider[..]], gpu("gfx90a"))), &[why])?;
    }
    Ok(())
}

#[test]
fn a_gpu_that_llvm_does_not_know_is_refused() -> Result<()> {
    for (built_for, unknown) in [("sm_80", "sm_999"), ("gfx90a", "gfx999")] {
        let image = bitcode("scale.c", built_for, &["-DOFFSET=1"])?;
        refused(jit()?.compile(Compilation::new(&image, [], gpu(unknown))), &[unknown])?;
    }
    Ok(())
}

#[test]
fn garbage_is_an_error() -> Result<()> {
    let image = bitcode("scale.c", "sm_80", &["-DOFFSET=1"])?;
    for garbage in [&image[..image.len() / 2], b"BC\xC0\xDE and no more", b"\x7fELF\0\x01"] {
        refused(jit()?.symbols(garbage), &["LLVM cannot read the image"])?;
        let result = jit()?.compile(Compilation::new(garbage, [], Target::Simulator));
        refused(result, &["LLVM cannot read the image"])?;
    }
    refused(jit()?.symbols(b""), &["not nvptx64 or amdgcn"])
}

#[test]
fn a_crash_is_an_error_and_is_not_cached() -> Result<()> {
    let (crashing, folder) = (StandIn::new("crashing-jit.sh")?, TempDir::new()?);
    let result = crashing.jit(Some(cache_in(folder.path())))?.symbols(&[0; 1 << 20]);
    refused(result, &["the JIT crashed", "SIGSEGV", "its last words"])?;
    assert_eq!(folder.path().read_dir()?.count(), 0);
    Ok(())
}

#[test]
fn a_missing_compiler_is_named() -> Result<()> {
    let stand_in = StandIn::counted()?;
    let jit = stand_in.jit(None)?;
    fs::remove_file(stand_in.compiler())?;
    refused(jit.symbols(b""), &["cannot run the JIT"])?;
    refused(stand_in.jit(None), &["offramp-jit is missing"])
}

#[test]
fn a_missing_or_broken_llvm_is_named() -> Result<()> {
    let (program, prefix) = (jit_program("saxpy.c", "sm_80")?.build()?, TempDir::new()?);
    let fails_with = |part: &str| -> Result<()> {
        let outcome = Run::on_simulator(&program)?.env("OFFRAMP_LLVM", prefix.path()).finish()?;
        ensure!(!outcome.said(&[part])?.status.success(), "it ran with no LLVM");
        Ok(())
    };
    fails_with("lacks lib/libLLVM.so")?;
    install("/bin/true".as_ref(), &prefix.path().join("bin/ld.lld"))?;
    fs::create_dir(prefix.path().join("lib"))?;
    fs::write(prefix.path().join("lib/libLLVM.so"), "text")?;
    fails_with("libLLVM.so: file too short")
}
