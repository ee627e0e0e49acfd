use std::error::Error;

use matmul::{TILE, multiply};
use offramp::{Grid, Runtime};

const ROWS: usize = 70;
const DEPTH: usize = 50;
const COLUMNS: usize = 90;

fn main() -> Result<(), Box<dyn Error>> {
    let device = Runtime::new().best_device()?;
    // Small whole numbers, so that every order of adding gives the same sum.
    let a: Vec<f32> = (0..ROWS * DEPTH).map(|i| (i % 7) as f32 - 3.0).collect();
    let b: Vec<f32> = (0..DEPTH * COLUMNS).map(|i| (i % 11) as f32).collect();
    let (on_device, mut product) =
        ((device.upload(&a)?, device.upload(&b)?), device.zeros(ROWS * COLUMNS)?);

    let rows = product.slice_mut(..).shaped([COLUMNS, ROWS])?;
    let grid = Grid::covering([COLUMNS, ROWS], [TILE, TILE]);
    device.launch(grid, multiply(DEPTH, &on_device.0, &on_device.1, rows))?;

    for (index, found) in product.to_vec()?.into_iter().enumerate() {
        let (row, column) = (index / COLUMNS, index % COLUMNS);
        let expected: f32 = (0..DEPTH).map(|k| a[row * DEPTH + k] * b[k * COLUMNS + column]).sum();
        if found != expected {
            return Err(format!("row {row}, column {column} is {expected}, not {found}").into());
        }
    }
    println!("ok on {}", device.plugin());
    Ok(())
}
