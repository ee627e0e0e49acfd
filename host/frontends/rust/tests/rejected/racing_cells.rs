use offramp::device::*;
use offramp::kernel;

#[kernel]
fn plain_shared_slice(_: &Thread, #[shared] _all: &[core::cell::Cell<f32>]) {}

#[kernel]
fn mutable_shared_slice(_: &Thread, #[shared] _all: &mut [SharedCell<f32>]) {}

#[kernel]
fn plain_view(_: &Thread, #[shared] cells: &[SharedCell<f32>]) {
    SharedCell::as_plain(cells);
}

#[kernel]
fn raw_write(_: &Thread, cells: &[SharedCell<f32>]) {
    *cells[0].as_ptr() = 1.0;
}

#[kernel]
fn whole_slice_for_a_block(_: &Thread, #[per_block] _all: &[f32]) {}

#[kernel]
fn two_owners(_: &Thread, #[per_block] #[per_warp] _all: Rows<f32>) {}

fn main() {}
