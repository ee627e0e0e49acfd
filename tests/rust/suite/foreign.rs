//! Code from a C compiler, launched by name.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use offramp::{Argument, Device, Error, Grid, Module, Runtime};
use offramp_tests::Double;
use tempfile::TempDir;
use xtask::compilers::llvm_tool;
use xtask::shell::{self, root};

const SHARED_OBJECT: &[&str] = &["-shared", "-fPIC"];
const NVIDIA: &[&str] = &["--target=nvptx64-nvidia-cuda", "-march=sm_80", "--cuda-feature=+ptx80"];
const AMD: &[&str] = &["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a"];
const BITCODE: &[&str] = &["-c", "-emit-llvm"];

fn compile(folder: &TempDir, options: &[&str]) -> Result<PathBuf> {
    let image = folder.path().join("image");
    let mut clang = llvm_tool("clang");
    clang.args(["-O2", "-nogpulib"]).args(options).arg(root().join("tests/rust/foreign/scale.c"));
    shell::output(clang.arg("-o").arg(&image)).map(|_| image)
}

fn load(plugins: &[&str], options: &[&str]) -> Result<Module> {
    // SAFETY: the code is the test's own.
    Ok(unsafe { Runtime::with_plugins(plugins).load_file(compile(&TempDir::new()?, options)?) }?)
}

fn scales(module: &Module, plugin: &str, grid: Grid) -> Result<()> {
    let device = module.best_device()?;
    assert_eq!(device.plugin(), plugin);
    let (from, mut to) = (device.upload(&[1.0, 2.0, 3.0, 4.0])?, device.zeros::<f64>(4)?);
    let arguments = [
        Argument::value(-1_i8),
        Argument::value(1.5_f32),
        Argument::slice(&from),
        Argument::slice_mut(&mut to),
    ];
    // SAFETY: the kernel takes these, and has four elements for each.
    unsafe { module.kernel(&device, "scale")?.launch(grid, &arguments) }?;
    assert_eq!(to.to_vec()?, [-1.5, -3.0, -4.5, -6.0]);
    let missing = module.kernel(&device, "not_a_function").unwrap_err();
    assert!(
        matches!(&missing, Error::Image(why) if why.contains("`not_a_function` cannot be found")),
        "{missing}"
    );
    Ok(())
}

#[test]
fn a_shared_objects_functions_take_integers_floats_and_pointers() -> Result<()> {
    let module = load(&["sim", "cpu"], SHARED_OBJECT)?;
    scales(&module, "cpu", Grid::new(1, 1))?;
    let device = module.best_device()?;
    let (kernel, mut out) = (module.kernel(&device, "weigh")?, device.zeros::<f64>(1)?);
    drop(module);
    let numbers =
        (1..=6_i64).map(Argument::value).chain((1..=8).map(|it| Argument::value(f64::from(it))));
    let arguments: Vec<_> = numbers
        .chain([Argument::value(-2), Argument::value(3.0_f32), Argument::slice_mut(&mut out)])
        .collect();
    // SAFETY: the function takes these.
    unsafe {
        let refused = kernel.launch(Grid::new(1, 2), &arguments).unwrap_err();
        assert!(refused.to_string().contains("must have one thread"), "{refused}");
        kernel.launch(Grid::new(1, 1), &arguments)?;
    }
    assert_eq!(out.to_vec()?, [21.0 + 360.0 - 200.0 + 3000.0]);
    Ok(())
}

/// Every kind of image that the device takes.
fn images_for(device: &Device) -> Result<Vec<Vec<u8>>> {
    let folder = TempDir::new()?;
    let build = |options: &[&[&str]]| anyhow::Ok(fs::read(compile(&folder, &options.concat())?)?);
    let vendor =
        if device.plugin() == "amdgpu" || device.name().contains("AMD") { AMD } else { NVIDIA };
    let mut images = vec![build(&[vendor, BITCODE])?];
    match device.plugin() {
        "cpu" => return Ok(vec![build(&[SHARED_OBJECT])?]),
        "amdgpu" => images.push(build(&[AMD])?),
        "cuda" => {
            let ptx = build(&[NVIDIA, &["-S"]])?;
            let mut ptxas = Command::new(xtask::setup::cuda()?.join("bin/ptxas"));
            shell::output(ptxas.current_dir(&folder).args([
                "-arch=sm_80",
                "image",
                "-o",
                "cubin",
            ]))?;
            let commented = [b"/* Written by hand. */\n", &ptx[..]].concat();
            images.extend([ptx, commented, fs::read(folder.path().join("cubin"))?]);
        }
        _ => {}
    }
    images[1..].iter().try_for_each(|code| Double::add_twin(code, &images[0]))?;
    Ok(images)
}

pub mod anywhere {
    use super::*;

    #[test]
    fn every_kind_of_image_runs_and_a_gpu_checks_the_arguments() -> Result<()> {
        let device = crate::devices::device();
        let (runtime, is_cpu) =
            (Runtime::with_plugins(&[device.plugin()]), device.plugin() == "cpu");
        for image in images_for(&device)? {
            // SAFETY: the code is the test's own.
            let module = unsafe { runtime.load(&image) }?;
            scales(&module, device.plugin(), Grid::new(1, if is_cpu { 1 } else { 4 }))?;
            if !is_cpu {
                let kernel = module.kernel(&module.best_device()?, "scale")?;
                // SAFETY: the plugin refuses the launch.
                let refused =
                    unsafe { kernel.launch(Grid::new(1, 1), &[Argument::value(1.0)]) }.unwrap_err();
                assert!(
                    refused.to_string().contains("arguments of [1, 4, 8, 8] bytes, not [8]"),
                    "{refused}"
                );
            }
        }
        Ok(())
    }
}

#[test]
fn what_cannot_be_loaded_or_run_says_why() -> Result<()> {
    let (runtime, folder) = (Runtime::with_plugins(&["cpu"]), TempDir::new()?);
    let object = fs::read(compile(&folder, SHARED_OBJECT)?)?;
    for (bytes, why) in [
        (&b""[..], "not device code"),
        (b"hello", "not device code"),
        (&object[..900], "is damaged"),
    ] {
        // SAFETY: none of them is code.
        let error = unsafe { runtime.load(bytes) }.unwrap_err();
        assert!(matches!(&error, Error::Image(text) if text.contains(why)), "{error}");
    }
    // SAFETY: there is no such file.
    let missing = unsafe { runtime.load_file(folder.path().join("none")) };
    assert!(matches!(missing, Err(Error::File { .. })));
    let error = load(&["cpu"], &[NVIDIA, &["-S"]].concat())?.best_device().unwrap_err();
    assert!(
        matches!(&error, Error::NoDevice(why) if why.contains("PTX") && why.contains("plugin cpu declines")),
        "{error}"
    );
    Ok(())
}
