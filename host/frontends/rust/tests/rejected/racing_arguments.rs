use offramp::device::*;
use offramp::{Device, Grid, Result, kernel};

#[kernel]
fn copy(_: &Thread, _count: u32, _from: &[f32], _to: Disjoint<f32>) {}

#[kernel]
unsafe fn unchecked(_: &Thread) {}

fn one_buffer_twice(device: &Device) -> Result<()> {
    let mut buffer = device.zeros(4)?;
    device.launch(Grid::new(1, 4), copy(4, &buffer, &mut buffer))
}

fn freed_before_the_launch(device: &Device) -> Result<()> {
    let (from, mut to) = (device.zeros(4)?, device.zeros(4)?);
    let call = copy(4, &from, &mut to);
    drop(from);
    device.launch(Grid::new(1, 4), call)
}

fn mapping_escapes(device: &Device) -> Result<usize> {
    Ok(device.map(&[1.0_f32], |mapped| Ok::<_, offramp::Error>(mapped))?.len())
}

fn unsafe_kernel(device: &Device) -> Result<()> {
    device.launch(Grid::new(1, 1), unchecked())
}

fn main() {}
