use offramp::device::*;
use offramp::kernel;

#[kernel]
fn no_instances<T: Pod>(_: &Thread, _value: T) {}

#[kernel(instances(<f32>))]
fn not_generic(_: &Thread) {}

#[kernel(fast)]
fn unknown_option(_: &Thread) {}

#[kernel(instances(<f32, 4>))]
fn listed<T: Pod, const N: usize>(_: &Thread, _value: T) {}

fn unlisted() {
    let _ = listed::<f32, 8>(1.0);
}

#[kernel]
#[inline]
#[target_feature(enable = "avx512f")]
fn needs_a_processor(_: &Thread) {}

fn main() {}
