//! Code from a C compiler, launched by name.

use std::path::PathBuf;

use anyhow::Result;
use offramp::{Argument, Error, Grid, Module, Runtime};
use tempfile::TempDir;
use xtask::compilers::llvm_tool;
use xtask::shell::{self, root};

const SHARED_OBJECT: &[&str] = &["-shared", "-fPIC"];
const NVIDIA: [&str; 2] = ["--target=nvptx64-nvidia-cuda", "-march=sm_80"];
const AMD: [&str; 2] = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a"];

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
        matches!(&missing, Error::Image(why) if why.contains("lacks `not_a_function`")),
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

#[test]
fn bitcode_runs_on_the_simulator_which_checks_the_arguments() -> Result<()> {
    for vendor in [NVIDIA, AMD] {
        let module = load(&["cpu", "sim"], &[&vendor[..], &["-c", "-emit-llvm"]].concat())?;
        scales(&module, "sim", Grid::new(1, 4))?;
        let kernel = module.kernel(&module.best_device()?, "scale")?;
        // SAFETY: the simulator refuses the launch.
        let refused =
            unsafe { kernel.launch(Grid::new(1, 1), &[Argument::value(1.0)]) }.unwrap_err();
        assert!(
            refused.to_string().contains("arguments of [1, 4, 8, 8] bytes, not [8]"),
            "{refused}"
        );
    }
    Ok(())
}

#[test]
fn what_cannot_be_loaded_or_run_says_why() -> Result<()> {
    let (runtime, folder) = (Runtime::with_plugins(&["cpu"]), TempDir::new()?);
    let object = std::fs::read(compile(&folder, SHARED_OBJECT)?)?;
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
    let error = load(&["cpu"], &[&NVIDIA[..], &["-S"]].concat())?.best_device().unwrap_err();
    assert!(
        matches!(&error, Error::NoDevice(why) if why.contains("PTX") && why.contains("plugin cpu declines")),
        "{error}"
    );
    Ok(())
}
