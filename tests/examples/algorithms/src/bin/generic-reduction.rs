#![forbid(unsafe_code)]

use std::error::Error;

use algorithms::BLOCK;
use algorithms::reduction::{Max, Operation, Sum, reduce};
use offramp::device::Pod;
use offramp::{Buffer, Device, Grid, Instance, Runtime};

const EACH: usize = 8;

/// Reduces the blocks' results in turn, until one is left.
fn combine<T: Pod, O: Operation<T>>(
    device: &Device,
    values: &[T],
    identity: T,
) -> offramp::Result<T>
where
    reduce<T, O, EACH>: Instance,
{
    let mut values: Buffer<T> = device.upload(values)?;
    while values.len() > 1 {
        let mut results: Buffer<T> = device.zeros(values.len().div_ceil(BLOCK * EACH))?;
        let grid = Grid::new(results.len(), BLOCK);
        device.launch(grid, reduce::<T, O, EACH>(&values, identity, &mut results))?;
        values = results;
    }
    Ok(values.to_vec()?.pop().unwrap_or(identity))
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = Runtime::new().best_device()?;
    let integers: Vec<u64> = (0..100_003).map(|i| i * 2_654_435_761 % 1_000_003).collect();
    let floats: Vec<f32> = integers.iter().map(|&it| it as f32 - 5e5).collect();

    let found = (
        combine::<u64, Sum>(&device, &integers, 0)?,
        combine::<f32, Max>(&device, &floats, f32::MIN)?,
    );
    let expected: (u64, f32) = (integers.iter().sum(), floats.into_iter().fold(f32::MIN, f32::max));
    if found != expected {
        return Err(format!("the sum and the largest are {expected:?}, not {found:?}").into());
    }
    println!("ok on {}", device.plugin());
    Ok(())
}
