use offramp::device::*;
use offramp::kernel;

#[kernel]
fn whole_slice(_: &Thread, _all: &mut [f32]) {}

#[kernel]
fn plain_shared_memory(_: &Thread, #[shared] _all: &mut [f32; 4]) {}

#[kernel]
fn cells_in_shared_memory(_: &Thread, #[shared] _all: &[core::cell::Cell<f32>; 4]) {}

#[kernel]
fn no_thread(_value: f32) {}

#[kernel]
fn with_result(_: &Thread) -> f32 {
    0.0
}

fn main() {}
