#![forbid(unsafe_code)]

use std::error::Error;

use algorithms::{BLOCK, sort};
use offramp::{Buffer, Grid, Runtime, Stream};

/// Leaves 96 launches on the stream. Each pass's buffers are those that the one before gave back.
fn sort(stream: &Stream, mut keys: Buffer<u32>) -> offramp::Result<Buffer<u32>> {
    let blocks: usize = keys.len().div_ceil(BLOCK);
    for bit in 0..u32::BITS {
        let (mut counts, mut sorted) = (stream.zeros(blocks)?, stream.zeros(keys.len())?);
        stream.launch(Grid::new(blocks, BLOCK), sort::count(bit, &keys, &mut counts))?;
        stream.launch(Grid::new(1, BLOCK), sort::accumulate(&mut counts))?;
        stream.launch(Grid::new(blocks, BLOCK), sort::scatter(bit, &keys, &counts, &mut sorted))?;
        keys = sorted;
    }
    Ok(keys)
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = Runtime::new().best_device()?;
    let mut keys: Vec<u32> = (0..5_003_u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();
    let (stream, mut result) = (device.stream(), device.pinned(keys.len())?);

    let unsorted: Buffer<u32> = stream.upload(&keys)?;
    let start = stream.record()?;
    let sorted: Buffer<u32> = sort(&stream, unsorted)?;
    let end = stream.record()?;
    stream.copy_to_host(&mut result, &sorted)?;

    // The device works meanwhile, and reading its result is the one wait.
    keys.sort_unstable();
    if result.as_slice()? != keys {
        return Err("the keys are not sorted".into());
    }
    println!("sorted in {:?}", end.since(&start)?);
    println!("ok on {}", device.plugin());
    Ok(())
}
