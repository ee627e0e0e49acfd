//! The Rust API on the CPU device: an empty launch, and saxpy beside the same loop with rayon.

use criterion::{Criterion, criterion_group, criterion_main};
use offramp::{Grid, Runtime};
use rayon::prelude::*;

const LEN: usize = 16 << 20;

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
    criterion.bench_function("rust/saxpy with rayon", |bench| {
        bench.iter(|| y.par_iter_mut().zip(&x).for_each(|(y, x)| *y += a * x))
    });
}

criterion_group!(benches, rust);
criterion_main!(benches);
