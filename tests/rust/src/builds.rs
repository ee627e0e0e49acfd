//! Kernels that the host's build and the GPUs' see differently.

use bytemuck::Zeroable;
use offramp::device::*;
use offramp::kernel;

#[cfg(unix)]
type Real = f32;
#[cfg(not(unix))]
type Real = f64;

#[cfg(unix)]
type Word = u32;
#[cfg(not(unix))]
type Word = f32;

const TILE: usize = if cfg!(unix) { 16 } else { 32 };

#[derive(Clone, Copy, bytemuck::Pod, Zeroable)]
#[repr(C)]
pub struct Tagged {
    #[cfg(debug_assertions)]
    pub tag: u32,
    pub value: u32,
}

#[kernel]
pub fn wider_elements(_: &Thread, mut values: Disjoint<Real>) {
    values.iter_mut().for_each(|(_, value)| *value = 1.0);
}

#[kernel]
pub fn other_kind(_: &Thread, _words: &[[Word; 2]]) {}

#[kernel]
pub fn larger_tile(_: &Thread, #[shared] tile: &[Atomic<u32>; TILE]) {
    tile[TILE - 1].store(0);
}

#[kernel]
pub fn debug_field(_: &Thread, _tagged: Tagged) {}

#[cfg(unix)]
#[kernel]
pub fn other_passing(_: &Thread, _values: &[f32]) {}

#[cfg(not(unix))]
#[kernel]
pub fn other_passing(_: &Thread, _values: Disjoint<f32>) {}

#[cfg(unix)]
#[kernel]
pub fn only_on_the_host(_: &Thread) {}
