//! What a program sees of the host's side: which error it gets, and what a kernel prints.

use std::env;

use anyhow::{Result, bail};
use offramp::{Argument, Device, Error, Grid, Runtime};
use offramp_tests::Run;
use released_kernels::{greet, user};
use xtask::shell::{root, target};

/// The device that this process is to test.
pub fn device() -> Device {
    let plugin = env::var("RELEASED_PLUGIN").unwrap_or("cpu".into());
    let device = Runtime::with_plugins(&[&plugin]).best_device().unwrap();
    assert_eq!(device.plugin(), plugin);
    device
}

#[test]
fn anywhere_a_kernel_prints_and_its_panic_has_a_place() -> Result<()> {
    let device = device();
    device.launch(Grid::new(1, 1), greet(&device.upload(&[7])?))?;

    let outside = device.launch(Grid::new(1, 1), greet(&device.zeros(0)?));
    let Err(Error::Panic { message, file, line, .. }) = outside else { bail!("{outside:?}") };
    let index = include_str!("../src/lib.rs").lines().position(|it| it.contains("values[at]"));
    assert!(message.contains("the len is 0 but the index is 0"), "{message}");
    assert!(file.ends_with("src/lib.rs") && index == Some(line as usize - 1), "{file}:{line}");
    Ok(())
}

#[test]
fn anywhere_slices_are_lent_and_work_is_queued() -> Result<()> {
    let (device, grid) = (device(), Grid::new(1, 2));
    let mut y = [10.0, 20.0];
    device.map(&[1.0, 2.0], |x| {
        device.map_mut(&mut y, |y| device.launch(grid, user::saxpy(2.0, x, y)))
    })?;
    assert_eq!(y, [12.0, 24.0]);

    let event = device.queue()?.submit(move |device| {
        let mut copy = device.zeros::<f32>(2)?;
        copy.slice_mut(..).copy_from_device(&device.upload(&y)?)?;
        copy.to_vec()
    });
    assert_eq!(event.wait()?, y);
    Ok(())
}

#[test]
#[ignore = "it would fill the user's cache; `passes_on` runs it with another"]
fn anywhere_dumped_objects_are_loaded() -> Result<()> {
    let plugin = device().plugin().to_owned();
    let runtime = Runtime::with_plugins(&[&plugin]);
    let file = |id: u32| root().join(format!("tests/released/stored/hipsycl_object_{id}.hcf"));
    // SAFETY: an HCF object has no constructors.
    let (module, _library) = unsafe { (runtime.load_file(file(7))?, runtime.load_file(file(8))?) };

    let device = module.best_device()?;
    let (input, mut output) = (device.upload(&[1.0_f32, 2.0])?, device.zeros::<f32>(2)?);
    for kernel in [module.kernel(&device, "scale")?, device.sycl_kernel(7, "scale")?] {
        let arguments = [
            Argument::slice_mut(&mut output),
            Argument::slice(&input),
            Argument::value(-3.0_f32),
            Argument::value(2_i32),
        ];
        // SAFETY: `programs/sycl.cpp` takes these, and stays inside two elements.
        unsafe { kernel.launch(Grid::new(1, 2).with_shared_memory(8), &arguments) }?;
    }
    assert_eq!(output.to_vec()?, [6.0, 12.0]);
    Ok(())
}

#[test]
fn each_mistake_has_its_kind_of_error() {
    let (runtime, device) = (Runtime::with_plugins(&["cpu"]), device());
    assert!(matches!(Runtime::with_plugins(&["absent"]).best_device(), Err(Error::NoDevice(_))));
    let huge = device.zeros::<u8>(1 << 60);
    assert!(matches!(huge, Err(Error::OutOfMemory { bytes, .. }) if bytes == 1 << 60));
    let crowded = device.launch(Grid::new(1, 1025), greet(&device.zeros(0).unwrap()));
    assert!(matches!(crowded, Err(Error::InvalidArgument(_))));

    // SAFETY: neither is code.
    let (prose, absent) = unsafe { (runtime.load(b"prose"), runtime.load_file("/absent")) };
    assert!(matches!(prose, Err(Error::Image(_))));
    assert!(matches!(absent, Err(Error::File { .. })));
}

/// Runs the tests that suit any device, in a process of their own.
fn passes_on(plugin: &str, vendor: &str) -> Result<()> {
    let words = "kernels:: host::anywhere_ --include-ignored --nocapture --test-threads=1";
    let run = Run::plain(env::current_exe()?).args(words.split(' ')).env("RELEASED_PLUGIN", plugin);
    let run = run.env("OFFRAMP_SIM_VENDOR", vendor);
    let outcome = run.env("OFFRAMP_CACHE_DIR", target("test-cache")).finish()?;
    let has_passed = outcome.status.success() && outcome.stdout.contains("thread 0 reads 7\n");
    assert!(has_passed, "{}\n{}", outcome.stdout, outcome.stderr);
    Ok(())
}

#[test]
fn on_the_cpu() -> Result<()> {
    passes_on("cpu", "")
}

#[test]
fn on_simulated_nvidia() -> Result<()> {
    passes_on("sim", "nvidia")
}

#[test]
fn on_simulated_amd() -> Result<()> {
    passes_on("sim", "amd")
}

#[test]
fn inspect_finds_its_kernels() -> Result<()> {
    let run = offramp_tests::offramp()?.args(["inspect", "--json"]).args([env::current_exe()?]);
    let report = run.env("OFFRAMP_CACHE_DIR", target("test-cache")).finish()?.stdout;
    assert_eq!(report.matches(r#""model": "Rust""#).count(), 2, "{report}");
    assert!(report.contains(r#""name": "released_kernels::user::saxpy""#), "{report}");
    Ok(())
}
