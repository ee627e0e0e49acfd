//! A kernel runs on a GPU only if that build of it takes what the host passes.

use bytemuck::Zeroable;
use kernels::builds::*;
use offramp::{Error, Grid, Result};

use crate::devices::device;

/// The CPU has only the host's build, and so runs them all.
#[track_caller]
fn assert_refused(launched: Result<()>, parts: &[&str]) {
    match launched {
        Ok(()) if device().plugin() == "cpu" => {}
        Err(Error::Image(why)) if parts.iter().all(|part| why.contains(part)) => {}
        other => panic!("{other:?}"),
    }
}

#[test]
fn wider_elements_are_not_written_past_the_slice() -> Result<()> {
    let device = device();
    let mut values = device.zeros(8)?;
    assert_refused(
        device.launch(Grid::new(1, 4), wider_elements(values.slice_mut(..4))),
        &["`values: Disjoint<Real>` has `f32` (4 bytes", "on the host, but `f64` (8 bytes"],
    );
    assert_eq!(values.slice(4..).to_vec()?, [0.0; 4]);

    let on_stream = device.stream().launch(Grid::new(1, 4), wider_elements(&mut values));
    assert_refused(on_stream, &["Disjoint<Real>"]);
    Ok(())
}

#[test]
fn each_kind_of_difference_is_named() -> Result<()> {
    let (device, one) = (device(), Grid::new(1, 1));
    assert_refused(device.launch(one, larger_tile()), &["`tile: ", "(64 bytes", "(128 bytes"]);
    assert_refused(
        device.launch(one, other_kind(&device.zeros(1)?)),
        &["`[u32; 2]`", "`[f32; 2]`"],
    );
    assert_refused(
        device.launch(one, other_passing(&device.zeros(1)?)),
        &["slice)", "per-thread)"],
    );
    assert_refused(
        device.launch(one, only_on_the_host()),
        &["only on the CPU", "any(test, not(unix))"],
    );

    let tagged = device.launch(one, debug_field(Tagged::zeroed()));
    if size_of::<Tagged>() == size_of::<u32>() {
        return tagged;
    }
    assert_refused(tagged, &["`kernels::builds::Tagged` (8 bytes", "(4 bytes"]);
    Ok(())
}
