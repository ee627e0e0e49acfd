#![forbid(unsafe_code)]

use std::error::Error;

use algorithms::{BLOCK, softmax};
use offramp::{Grid, Runtime};

const SIZE: [usize; 2] = [700, 37];

fn main() -> Result<(), Box<dyn Error>> {
    let (device, [width, rows]) = (Runtime::new().best_device()?, SIZE);
    let input: Vec<f32> = (0..width * rows).map(|i| (i * i % 1009) as f32 / 100.0).collect();
    let (mut first, mut second) = (device.upload(&input)?, device.upload(&input)?);

    device
        .launch(Grid::covering(rows, 32), softmax::by_threads(first.slice_mut(..).shaped(SIZE)?))?;
    device.launch(
        Grid::new([1, rows], BLOCK),
        softmax::by_blocks(second.slice_mut(..).shaped(SIZE)?),
    )?;

    let exact = |row: &[f32]| -> Vec<f64> {
        let sum: f64 = row.iter().map(|&it| f64::from(it).exp()).sum();
        row.iter().map(|&it| f64::from(it).exp() / sum).collect()
    };
    let expected: Vec<f64> = input.chunks(width).flat_map(exact).collect();
    for found in [first.to_vec()?, second.to_vec()?] {
        let is_near = |at: &usize| (f64::from(found[*at]) / expected[*at] - 1.0).abs() < 1e-4;
        if let Some(at) = (0..expected.len()).find(|at| !is_near(at)) {
            return Err(format!("element {at} is {}, not {}", expected[at], found[at]).into());
        }
    }
    println!("ok on {}", device.plugin());
    Ok(())
}
