use offramp::device::*;
use offramp::kernel;

#[kernel]
fn write_to_input(_: &Thread, input: &[f32]) {
    input[0] = 1.0;
}

#[kernel]
fn own_element_twice(_: &Thread, mut out: Disjoint<f32>) {
    let (first, second) = (out.own().unwrap(), out.own().unwrap());
    core::mem::swap(first, second);
}

#[kernel]
fn outlive_the_launch(_: &Thread, _kept: &'static [f32]) {}

#[kernel]
fn raw_write(_: &Thread, mut out: Disjoint<f32>) {
    *out.as_mut_ptr() = 1.0;
}

fn main() {}
