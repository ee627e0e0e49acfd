//! Each kind of image, in the exam and in programs.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use offramp_core::image::gpu::{CodeContents, code_object, fatbinary};
use offramp_tests::{Double, Program, Run, exam_code, extract_image};
use tempfile::{NamedTempFile, tempdir};
use xtask::compilers::Clang;
use xtask::{setup, shell};

use super::{plugin_file, scene, stops};
use crate::fixtures::{flags_of_llvm_19, printed, source};

fn exam(double: Double, image: &[u8], devices: &str) -> Result<String> {
    let file = NamedTempFile::new()?;
    fs::write(&file, image)?;
    let run =
        Run::plain(env!("CARGO_BIN_EXE_exam")).with_double(double)?.env("DOUBLE_DEVICES", devices);
    let outcome = run.args([&*plugin_file(double), file.path()]).finish()?;
    ensure!(matches!(outcome.status.code(), Some(0 | 1)), "{outcome:?}");
    Ok(outcome.stdout + &outcome.stderr)
}

fn twin(arch: &str) -> Result<Vec<u8>> {
    exam_code(arch, &["-emit-llvm", "-c"])
}

/// The exam's finished code, which the doubles can run.
fn code(arch: &str, flags: &[&str]) -> Result<Vec<u8>> {
    let code = exam_code(arch, flags)?;
    Double::add_twin(&code, &twin(if arch.starts_with("sm_") { "sm_80" } else { "gfx90a" })?)?;
    Ok(code)
}

/// A cubin for sm_90 and another for sm_80, and PTX for sm_80.
fn fat_binary(option: &str) -> Result<Vec<u8>> {
    let folder = tempdir()?;
    let mut command = Command::new(setup::cuda()?.join("bin/fatbinary"));
    command.current_dir(&folder).args(["-64", "--create=out", option]);
    for (kind, model, flag) in [("elf", 90, "-c"), ("elf", 80, "-c"), ("ptx", 80, "-S")] {
        fs::write(
            folder.path().join(format!("{model}.{kind}")),
            code(&format!("sm_{model}"), &[flag])?,
        )?;
        command.arg(format!("--image3=kind={kind},sm={model},file={model}.{kind}"));
    }
    shell::output(&mut command)?;
    let bytes = fs::read(folder.path().join("out"))?;
    Double::add_twin(&bytes, &twin("sm_80")?).map(|()| bytes)
}

#[test]
fn both_plugins_pass_the_exam_with_each_kind_of_image() -> Result<()> {
    let (plain, compressed) = (fat_binary("--compress=false")?, fat_binary("--compress-all")?);
    let kept = |bytes: &[u8]| {
        fatbinary::members(bytes).unwrap().iter().filter(|it| it.plain.is_some()).count()
    };
    assert_eq!((kept(&plain), kept(&compressed)), (3, 0));

    for (double, image, devices) in [
        (Double::Cuda, twin("sm_80")?, "sm_80,sm_130"),
        (Double::Cuda, code("sm_80", &["-S"])?, "sm_80,sm_120"),
        (Double::Cuda, code("sm_80", &["-c"])?, "sm_80,sm_89"),
        (Double::Cuda, code("sm_120", &["-c"])?, "sm_120,sm_121"),
        (Double::Cuda, code("sm_90a", &["-c"])?, "sm_90,sm_90"),
        (Double::Cuda, plain, "sm_86,sm_90"),
        (Double::Cuda, compressed, "sm_80,sm_90"),
        (Double::Hip, twin("gfx90a")?, "gfx90a:sramecc+:xnack-,gfx942:sramecc+:xnack+"),
        (Double::Hip, code("gfx90a", &[])?, "gfx90a:sramecc+:xnack-,gfx90a:sramecc-:xnack+"),
        (
            Double::Hip,
            code("gfx9-4-generic", &[])?,
            "gfx942:sramecc+:xnack-,gfx950:sramecc+:xnack-",
        ),
    ] {
        assert_eq!(exam(double, &image, devices)?, "2 devices: ok\n", "on {devices}");
    }
    Ok(())
}

#[test]
fn an_image_that_cannot_run_is_declined_with_the_reason() -> Result<()> {
    let ptx = String::from_utf8(code("sm_80", &["-S"])?)?;
    let too_new = ptx.replace(".version 8.", ".version 99.");
    let narrower = ptx.replace(".param .u64 exam_add_param_2", ".param .b8 a[16]");
    let fewer = ptx.replace(",\n\t.param .u64 exam_add_param_2", "");
    [&narrower, &fewer]
        .iter()
        .try_for_each(|text| Double::add_twin(text.as_bytes(), &twin("sm_80")?))?;

    for (double, image, device, reason) in [
        (
            Double::Cuda,
            code("sm_90a", &["-c"])?,
            "sm_100",
            "it has sm_90a code, which sm_100 cannot run",
        ),
        (
            Double::Cuda,
            fat_binary("--compress-all")?,
            "sm_75",
            "[sm_90, sm_80, sm_80], none of which sm_75",
        ),
        (Double::Cuda, twin("sm_80")?, "sm_61", "bitcode needs sm_70 or later"),
        (
            Double::Cuda,
            too_new.into(),
            "sm_80",
            "CUDA_ERROR_INVALID_PTX (compilation failed): ptxas fatal",
        ),
        (Double::Cuda, narrower.into(), "sm_80", "its parameter 2 is larger than a word"),
        (Double::Cuda, fewer.into(), "sm_80", "it takes 2 parameters, not 3"),
        (
            Double::Hip,
            code("gfx90a:xnack+", &[])?,
            "gfx90a:sramecc+:xnack-",
            "it has gfx90a:xnack+ code",
        ),
        (
            Double::Hip,
            code("gfx90a:sramecc-", &[])?,
            "gfx90a:sramecc+:xnack-",
            "it has gfx90a:sramecc- code",
        ),
        (Double::Hip, twin("gfx90a")?, "gfx1100", "relies on the warp size of gfx90a"),
        (Double::Hip, twin("sm_80")?, "gfx90a", "the plugin recognizes its own image"),
    ] {
        let said = exam(double, &image, device)?;
        assert!(said.contains(reason), "`{reason}` is not in: {said}");
    }
    Ok(())
}

#[test]
fn a_cubin_of_cuda_13_says_in_an_attribute_that_it_is_for_one_gpu_alone() -> Result<()> {
    // The last attribute of CUDA 12's `.nv.compat`, and the one that 13 adds for `sm_100a`.
    let (other, specific) = ([2, 6, 1, 0], [2, 9, 1, 0]);
    let mut cubin = exam_code("sm_100", &["-c"])?;
    assert_eq!(CodeContents::read(&cubin)?.arch, "sm_100");
    let at = cubin.windows(8).position(|it| it[..4] == [2, 3, 0, 0] && it[4..] == other);
    cubin[at.expect("the section is there") + 4..][..4].copy_from_slice(&specific);
    assert_eq!(CodeContents::read(&cubin)?.arch, "sm_100a");
    Ok(())
}

#[test]
fn each_reader_finds_the_same_kernel_and_survives_damage() -> Result<()> {
    let fat = fat_binary("--compress=false")?;
    for image in [
        code("sm_80", &["-S"])?,
        code("sm_80", &["-c"])?,
        code("sm_120", &["-c"])?,
        code("gfx90a", &[])?,
    ] {
        let contents = CodeContents::read(&image)?;
        assert_eq!(contents.kernels, [("exam_add".into(), Some(vec![8; 3]))].into());
        assert_eq!(contents.variables["exam_total"], 8);
        assert!(CodeContents::read(&image[..image.len() - 40]).is_err());
        for place in 0..image.len() {
            let mut damaged = image.clone();
            damaged[place] ^= 0xFF >> (place % 8);
            let _ =
                (CodeContents::read(&damaged), code_object::without_automatic_kernels(&damaged));
        }
    }
    assert!((0..fat.len()).step_by(7).all(|len| fatbinary::members(&fat[..len]).is_err()));
    Ok(())
}

#[test]
fn device_globals_are_constructed_when_they_can_print_and_destroyed_at_exit() -> Result<()> {
    for double in Double::BOTH {
        let finished = Program::new("drivers/lifetimes.cpp").with_twin(double.arch())?;
        let bitcode = Program::new("drivers/lifetimes.cpp").for_gpu(double.arch(), &["--jit"])?;
        let bitcode = bitcode.flag("-O2").build()?;
        for run in [
            Run::on_double(double, &bitcode)?,
            Run::on_double(double, &finished)?,
            // It loads images on the default device whether or not that is used.
            Run::on_simulator(&bitcode)?.env("OMP_DEFAULT_DEVICE", "1"),
        ] {
            assert_eq!(printed(run)?, "made 1 on 1\nmade 2 on 1\nsum 3\nended 2\nended 1\n");
        }
    }
    Ok(())
}

#[test]
fn a_program_with_several_images_gives_each_gpu_its_own() -> Result<()> {
    let one = |arch: &str| Program::new(source("devices.c")).natively(arch);
    let program = one("sm_80")?.flag("--offload-arch=sm_90").build()?;
    let twin =
        fs::read(extract_image(&crate::fixtures::jit_program("devices.c", "sm_80")?.build()?)?)?;
    offramp_tests::images_in(&program)?
        .iter()
        .try_for_each(|image| Double::add_twin(image.bytes(), &twin))?;
    for default in ["0", "1"] {
        let run =
            Run::on_double(Double::Cuda, &program)?.env("DOUBLE_DEVICES", "sm_90,sm_75,sm_86");
        assert_eq!(
            printed(run.env("OMP_DEFAULT_DEVICE", default))?,
            "2 devices, ran on the device\n"
        );
    }
    Ok(())
}

#[test]
fn a_reduction_runs_on_llvms_own_runtime_with_the_users_heap_size() -> Result<()> {
    for double in Double::BOTH {
        let program = Program::new(source("dot.c")).compiled_by(Clang::V19);
        let program = program.only_flags(flags_of_llvm_19(double.arch())?);
        let with_bitcode = program.clone().flag("-fopenmp-target-jit").build()?;
        let runtime = Clang::V19.prefix().join("lib");
        let option = double.pick("nvptx", "amdgpu");
        let finished = program
            .flag(format!("--libomptarget-{option}-bc-path={}", runtime.display()))
            .build()?;
        Double::add_twin(
            &fs::read(extract_image(&finished)?)?,
            &fs::read(extract_image(&with_bitcode)?)?,
        )?;
        for executable in [with_bitcode, finished] {
            let run = Run::on_double(double, &executable)?.env("LIBOMPTARGET_HEAP_SIZE", "100M");
            let log = run.env("DOUBLE_LOG", "1").finish()?.passed()?.stderr;
            // On NVIDIA, that runtime's `malloc` is the driver's.
            assert_eq!(log.matches("limit 2 104857600\n").count(), double.pick(1, 0), "{log}");
        }
    }
    Ok(())
}

#[test]
fn bitcode_without_llvm_says_what_to_install() -> Result<()> {
    let run = scene(Double::Cuda, "nested")?.env("OFFRAMP_LLVM", "/no/llvm");
    stops(run, &["cuda device 0 declines", "OFFRAMP_LLVM=/no/llvm lacks"]).map(drop)
}
