//! y = a x + y, with a thread for each element.

#![no_std]

use offramp::device::*;
use offramp::kernel;

#[kernel]
pub fn saxpy(thread: &Thread, a: f32, x: &[f32], mut y: Disjoint<f32>) {
    if let (Some(x), Some(y)) = (x.get(thread.index().x), y.own()) {
        *y += a * x;
    }
}
