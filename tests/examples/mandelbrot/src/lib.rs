//! A picture of the Mandelbrot set, with a struct as an argument and a function that the host shares.

#![no_std]

use bytemuck::{Pod, Zeroable};
use offramp::device::*;
use offramp::kernel;

/// The part of the plane that the picture shows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct View {
    pub left: f64,
    pub top: f64,
    pub pixel_size: f64,
    pub most_steps: u64,
}

impl View {
    /// The red, green and blue of one pixel.
    pub fn colour(&self, column: usize, row: usize) -> [u8; 3] {
        let c =
            (self.left + column as f64 * self.pixel_size, self.top - row as f64 * self.pixel_size);
        let orbit = core::iter::successors(Some(c), |(x, y)| {
            Some((x * x - y * y + c.0, 2.0 * x * y + c.1))
        });
        let Some(steps) =
            orbit.take(self.most_steps as usize).position(|(x, y)| x * x + y * y > 4.0)
        else {
            return [0; 3];
        };
        let light = (steps as f64 / self.most_steps as f64).sqrt();
        [light * light, light, light.sqrt()].map(|part| (255.0 * part) as u8)
    }
}

#[kernel]
pub fn draw(_: &Thread, view: View, mut pixels: Disjoint<[u8; 3]>) {
    for (place, pixel) in pixels.iter_mut() {
        *pixel = view.colour(place.x, place.y);
    }
}
