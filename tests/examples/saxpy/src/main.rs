use std::error::Error;

use offramp::{Grid, Runtime};
use saxpy::saxpy;

const LEN: usize = 100_000;

fn main() -> Result<(), Box<dyn Error>> {
    let device = Runtime::new().best_device()?;
    let x: Vec<f32> = (0..LEN).map(|i| i as f32).collect();
    let (on_device, mut y) = (device.upload(&x)?, device.upload(&vec![1.0; LEN])?);

    device.launch(Grid::covering(LEN, 256), saxpy(2.0, &on_device, &mut y))?;

    if let Some((x, y)) = x.iter().zip(y.to_vec()?).find(|&(x, y)| y != 2.0 * x + 1.0) {
        return Err(format!("2 * {x} + 1 came out as {y}").into());
    }
    println!("ok on {}", device.plugin());
    Ok(())
}
