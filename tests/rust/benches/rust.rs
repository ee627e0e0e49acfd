//! The Rust API on the CPU device: an empty launch, and kernels that are written for GPUs, each beside
//! rayon's plain loop for the same result.

use criterion::{Criterion, criterion_group, criterion_main};
use offramp::{Buffer, Grid, Runtime};
use rayon::prelude::*;
use released_kernels::user::{self, B};

const LEN: usize = 16 << 20;

/// The side of the square that the kernels with barriers work on.
const SIDE: usize = 2048;

fn rust(criterion: &mut Criterion) {
    let device = Runtime::with_plugins(&["cpu"]).best_device().unwrap();
    criterion.bench_function("rust/empty launch", |bench| {
        bench.iter(|| device.launch(Grid::new(1, 1), kernels::nothing()).unwrap())
    });

    let (x, mut y) = (vec![1.0_f32; LEN], vec![2.0_f32; LEN]);
    let (on_device, mut out) = (device.upload(&x).unwrap(), device.upload(&y).unwrap());
    let a = std::hint::black_box(0.5);
    criterion.bench_function("rust/saxpy", |bench| {
        bench.iter(|| {
            device.launch(Grid::covering(LEN, 256), saxpy::saxpy(a, &on_device, &mut out)).unwrap()
        })
    });
    criterion.bench_function("rust/saxpy_stride", |bench| {
        bench.iter(|| {
            device.launch(Grid::new(64, B), user::saxpy_stride(a, &on_device, &mut out)).unwrap()
        })
    });
    criterion.bench_function("rust/saxpy with rayon", |bench| {
        bench.iter(|| y.par_iter_mut().zip(&x).for_each(|(y, x)| *y += a * x))
    });
}

/// Times a kernel and then rayon's loop.
fn compare(
    criterion: &mut Criterion,
    name: &str,
    mut kernel: impl FnMut() -> offramp::Result<()>,
    mut plain: impl FnMut(),
) {
    criterion.bench_function(&format!("rust/{name}"), |bench| bench.iter(|| kernel().unwrap()));
    criterion.bench_function(&format!("rust/{name} with rayon"), |bench| bench.iter(&mut plain));
}

fn tiles(criterion: &mut Criterion) {
    let device = Runtime::with_plugins(&["cpu"]).best_device().unwrap();
    let x: Vec<f32> = (0..SIDE * SIDE).map(|at| (at % 7) as f32).collect();
    let mut y: Vec<f32> = vec![0.0; x.len()];
    let (input, mut output) = (device.upload(&x).unwrap(), device.upload(&y).unwrap());
    let (grid, size) = (Grid::covering([SIDE; 2], [16, 16]), [SIDE; 2]);

    compare(
        criterion,
        "transpose",
        || device.launch(grid, user::transpose(&input, output.slice_mut(..).shaped(size)?)),
        || {
            y.par_chunks_mut(SIDE).enumerate().for_each(|(row, out)| {
                out.iter_mut().enumerate().for_each(|(column, out)| *out = x[column * SIDE + row]);
            });
        },
    );

    compare(
        criterion,
        "stencil_halo",
        || device.launch(grid, user::stencil_halo(&input, output.slice_mut(..).shaped(size)?)),
        || {
            let rows = y[SIDE..].par_chunks_mut(SIDE).zip(x.par_windows(3 * SIDE).step_by(SIDE));
            rows.for_each(|(out, around)| {
                let [above, own, below] = [0, 1, 2].map(|row| &around[row * SIDE..][..SIDE]);
                for at in 1..SIDE - 1 {
                    out[at] = 0.25 * (own[at - 1] + own[at + 1] + above[at] + below[at]);
                }
            });
        },
    );

    let mut total: Buffer<f32> = device.zeros(1).unwrap();
    compare(
        criterion,
        "reduce",
        || device.launch(Grid::covering(x.len(), B), user::reduce(&input, &mut total)),
        || _ = std::hint::black_box(x.par_iter().sum::<f32>()),
    );
}

fn prefix_sum(criterion: &mut Criterion) {
    const PART: usize = 1 << 16;
    let device = Runtime::with_plugins(&["cpu"]).best_device().unwrap();
    let x: Vec<u32> = (0..SIDE * SIDE).map(|at| at as u32 % 7).collect();
    let mut y: Vec<u32> = vec![0; x.len()];
    let (input, mut output) = (device.upload(&x).unwrap(), device.upload(&y).unwrap());
    let (grid, mut sums) = (Grid::covering(x.len(), B), device.zeros(x.len() / B).unwrap());
    let exclusive = |sum: &mut u32, value: &u32| Some(std::mem::replace(sum, *sum + value));

    compare(
        criterion,
        "prefix sum",
        || {
            device.launch(grid, user::scan_blocks(&input, &mut output, &mut sums))?;
            let offsets: Vec<u32> = sums.to_vec()?.iter().scan(0, exclusive).collect();
            device.launch(grid, user::add_offsets(&device.upload(&offsets)?, &mut output))
        },
        || {
            let sums: Vec<u32> = x.par_chunks(PART).map(|part| part.iter().sum()).collect();
            let offsets: Vec<u32> = sums.iter().scan(0, exclusive).collect();
            y.par_chunks_mut(PART).zip(x.par_chunks(PART)).zip(offsets).for_each(
                |((y, x), offset)| {
                    y.iter_mut()
                        .zip(x.iter().scan(offset, exclusive))
                        .for_each(|(y, sum)| *y = sum);
                },
            );
        },
    );
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20);
    targets = rust, tiles, prefix_sum
}
criterion_main!(benches);
