use std::error::Error;

use offramp::{Grid, Runtime};

fn main() -> Result<(), Box<dyn Error>> {
    let device = Runtime::new().best_device()?;
    let values: Vec<u32> = (0..1_000_003_u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();
    let mut total: [u64; 1] = [0];

    device.map(&values, |values| {
        device.map_mut(&mut total, |total| {
            device.launch(Grid::new(64, 256), reduction::sum(values, total))
        })
    })?;

    let expected: u64 = values.iter().map(|&value| u64::from(value)).sum();
    if total != [expected] {
        return Err(format!("the sum is {expected}, not {}", total[0]).into());
    }
    println!("ok on {}", device.plugin());
    Ok(())
}
