//! Launching from Rust, with objects that the program loads itself.

use std::fs;

use anyhow::Result;
use offramp::{Argument, Device, Grid, Kernel, Module, Runtime};
use offramp_core::hcf::Object;

use crate::fixtures::{MAIN, TWIST, alone, bend_object, kernel, main_object, twist_object};

fn load(runtime: &Runtime, object: &Object) -> Result<Module> {
    // SAFETY: an object has no constructors.
    Ok(unsafe { runtime.load(&object.write()?) }?)
}

/// What the kernel `call` makes of 16.
pub fn call(device: &Device, kernel: &Kernel) -> offramp::Result<f32> {
    let mut values = device.upload(&[16.0_f32])?;
    // SAFETY: it changes one float for each item.
    unsafe { kernel.launch(Grid::new(1, 1), &[Argument::slice_mut(&mut values)]) }?;
    Ok(values.to_vec()?[0])
}

#[test]
fn the_first_provider_serves_until_its_module_is_dropped() -> Result<()> {
    alone(|_| {
        for plugin in ["cpu", "sim"] {
            let runtime = Runtime::with_plugins(&[plugin]);
            let (main, _bend) =
                (load(&runtime, &main_object()?)?, load(&runtime, &bend_object()?)?);
            let device = main.best_device()?;
            let kernel = main.kernel(&device, "call")?;
            let first = load(&runtime, &twist_object(8, 2)?)?;
            let second = load(&runtime, &twist_object(7, 3)?)?;
            assert_eq!(call(&device, &kernel)?, 8.0);
            assert_eq!(call(&device, &device.sycl_kernel(8, "call")?)?, -1.0);
            drop(first);
            assert_eq!(call(&device, &kernel)?, 12.0);
            drop(second);
            assert!(call(&device, &kernel).unwrap_err().to_string().contains("`_Z5twistf`"));
            let gone = device.sycl_kernel(8, "call").unwrap_err();
            assert_eq!(gone.to_string(), "no HCF object 8 is registered");
        }
        Ok(())
    })
    .map(drop)
}

#[test]
fn an_id_belongs_to_one_set_of_bytes() -> Result<()> {
    let runtime = Runtime::with_plugins(&["cpu"]);
    let (device, object) = (runtime.best_device()?, twist_object(TWIST, 2)?);
    let (first, second) = (load(&runtime, &object)?, load(&runtime, &object)?);
    let why = load(&runtime, &twist_object(TWIST, 3)?).unwrap_err().to_string();
    assert!(why.contains("HCF object 2 is registered already, with other bytes"), "{why}");
    drop(first);
    device.sycl_kernel(TWIST, "call")?;
    drop(second);
    load(&runtime, &twist_object(TWIST, 3)?).map(drop)
}

#[test]
fn each_specialized_value_and_annotation_has_its_own_entry_in_the_cache() -> Result<()> {
    alone(|folder| {
        let runtime = Runtime::with_plugins(&["cpu"]);
        let (device, mut object) = (runtime.best_device()?, main_object()?);
        let (given, mut scaled) = (device.upload(&[1.0_f32, 2.0])?, device.zeros::<f32>(2)?);
        for (table, factor, shift, entries) in [
            ("p p f4+specialized i4", 2.0_f32, -1, 1),
            ("p p f4+specialized i4", 2.0, 5, 1),
            ("p p f4+specialized i4", 3.0, 5, 2),
            ("p+restrict p f4+specialized i4", 3.0, 5, 3),
            ("p p f4+specialized i4+specialized", 3.0, -7, 4),
        ] {
            object.kernels = vec![kernel("scale", table)];
            let kernel = load(&runtime, &object)?.kernel(&device, "scale")?;
            let (out, values) = (Argument::slice_mut(&mut scaled), Argument::slice(&given));
            let arguments = [out, values, Argument::value(factor), Argument::value(shift)];
            // SAFETY: it reads and writes one float for each item.
            unsafe { kernel.launch(Grid::new(1, 2), &arguments) }?;
            assert_eq!(scaled.to_vec()?, [1.0, 2.0].map(|x| x * factor + shift as f32));
            assert_eq!(fs::read_dir(folder.join("cache"))?.count(), entries, "{table}");
        }
        Ok(())
    })
    .map(drop)
}

#[test]
fn the_sources_arguments_are_cut_up_as_the_table_says() -> Result<()> {
    alone(|_| {
        let (runtime, mut object) = (Runtime::with_plugins(&["cpu"]), main_object()?);
        let mut entry = kernel("scale", "p p f4+specialized i4");
        for (parameter, place) in entry.parameters.iter_mut().zip([(2, 0), (0, 0), (1, 8), (1, 0)])
        {
            (parameter.original_index, parameter.offset) = place;
        }
        entry.host_sizes = vec![8, 16, 8];
        object.kernels = vec![entry];
        let (_module, device) = (load(&runtime, &object)?, runtime.best_device()?);
        let kernel = device.sycl_kernel(MAIN, "scale")?;
        let (given, mut scaled) = (device.upload(&[1.0_f32])?, device.zeros::<f32>(1)?);
        for factor in [4.0_f32, 6.0] {
            let record = Argument::value([30, 0xBAD, factor.to_bits(), 0xBAD]);
            let arguments = [Argument::slice(&given), record, Argument::slice_mut(&mut scaled)];
            // SAFETY: it reads and writes one float for each item.
            unsafe { kernel.launch(Grid::new(1, 1), &arguments) }?;
            assert_eq!(scaled.to_vec()?, [30.0 + factor]);
        }
        let (slice, float) = (|| Argument::slice(&given), || Argument::value(1.0_f32));
        for (arguments, expected) in [
            (vec![slice(), Argument::value([0_u32; 3]), slice()], "takes 4 parameters, not 3"),
            (
                vec![slice(), slice(), float(), float()],
                "an integer of 4 bytes as parameter 3, not a float",
            ),
            (vec![slice(), slice(), slice(), float()], "as parameter 2, not a slice"),
            (
                vec![slice(), slice(), Argument::value(1.0_f64), float()],
                "as parameter 2, not 8 bytes",
            ),
        ] {
            // SAFETY: nothing runs.
            let why =
                unsafe { kernel.launch(Grid::new(1, 1), &arguments) }.unwrap_err().to_string();
            assert!(why.contains(expected), "{why}");
        }
        Ok(())
    })
    .map(drop)
}
