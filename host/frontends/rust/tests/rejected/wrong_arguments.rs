use offramp::device::*;
use offramp::{Device, Grid, Result, kernel};

#[kernel]
fn copy(_: &Thread, _count: u32, _from: &[f32], _to: Disjoint<f32>) {}

fn too_few(from: &offramp::Buffer<f32>, device: &Device) -> Result<()> {
    device.launch(Grid::new(1, 1), copy(1, from))
}

fn wrong_value(from: offramp::Slice<f32>, to: offramp::SliceMut<f32>, device: &Device) -> Result<()> {
    device.launch(Grid::new(1, 1), copy(1.5, from, to))
}

fn wrong_element(from: offramp::Slice<f64>, to: offramp::SliceMut<f32>, device: &Device) -> Result<()> {
    device.launch(Grid::new(1, 1), copy(1, from, to))
}

fn shared_for_writing(from: offramp::Slice<f32>, device: &Device) -> Result<()> {
    device.launch(Grid::new(1, 1), copy(1, from, from))
}

fn host_memory(to: offramp::SliceMut<f32>, device: &Device) -> Result<()> {
    device.launch(Grid::new(1, 1), copy(1, &[1.0_f32], to))
}

#[kernel]
fn host_pointer(_: &Thread, _text: Option<&'static str>) {}

fn main() {}
