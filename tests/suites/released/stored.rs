//! Files that the release wrote, and that Offramp reads again.

use std::fs;

use anyhow::Result;

use crate::fixtures::{SCALE, Scratch, succeeded};

#[test]
fn dumped_objects_run_on_a_stored_array_and_give_the_same_file() -> Result<()> {
    for options in [
        "--device cpu --items 6 --threads 4 --shared-memory 16",
        "--device sim --blocks 3,1,1 --threads 2 --shared-memory 8",
    ] {
        let scratch = Scratch::new()?;
        succeeded(scratch.offramp(&format!("launch {options} {SCALE}"))?)?;
        assert_eq!(fs::read(scratch.path("new.npy"))?, fs::read(scratch.path("output.npy"))?);
    }
    Ok(())
}

#[test]
fn launch_takes_every_form_of_argument() -> Result<()> {
    let scratch = Scratch::new()?;
    let launch = |arguments: &str| {
        let kernel = "--with hipsycl_object_8.hcf hipsycl_object_7.hcf 0";
        let words = format!("launch --threads 6 --shared-memory 24 {kernel} {arguments}");
        succeeded(scratch.offramp(&words)?)
    };

    // The kernel subtracts the input times the factor, and the stored output is -2 times the input.
    launch("inout:output.npy in:input.npy -1.5 i32:6")?;
    launch("inout:output.npy in:input.npy f32:-1.5 bytes:06000000")?;
    launch("inout:output.npy null -1.5 0")?;
    assert_eq!(fs::read(scratch.path("output.npy"))?, fs::read(scratch.path("input.npy"))?);
    Ok(())
}

#[test]
fn a_cache_is_listed_verified_added_to_and_cleared() -> Result<()> {
    let scratch = Scratch::new()?;
    let folder = scratch.path("cache");
    let cache = |action: &str| -> Result<String> {
        let run = scratch.offramp(&format!("cache {action}"))?;
        Ok(succeeded(run.env("OFFRAMP_CACHE_DIR", &folder))?.stdout)
    };
    assert!(cache("list")?.contains("SYCL kernel scale"));

    succeeded(scratch.launch()?.env("OFFRAMP_CACHE_DIR", &folder))?;
    assert_eq!(fs::read(scratch.path("new.npy"))?, fs::read(scratch.path("output.npy"))?);
    assert!(cache("verify")?.contains(" 0 damaged"));

    cache("clear")?;
    assert_eq!(folder.read_dir()?.count(), 0);
    Ok(())
}
