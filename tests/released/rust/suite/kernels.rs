//! The user's kernels give the right answers. `host` runs these tests on the simulator too.

use anyhow::Result;
use glam::{Vec3, Vec4};
use half::f16;
use offramp::Grid;
use released_kernels::user::*;

use crate::host::device;

const LEN: usize = 2 * B;

fn sequence<T>(len: usize, element: impl Fn(usize) -> T) -> Vec<T> {
    (0..len).map(element).collect()
}

fn line() -> Grid {
    Grid::covering(LEN, B)
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * b.abs().max(1e-2);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{found:?}");
}

#[test]
fn elementwise_floats() -> Result<()> {
    let (device, x) = (device(), sequence(LEN, |i| i as f32 / 64.0));
    let each = |change: fn(f32) -> f32| sequence(LEN, |i| change(x[i]));
    let input = device.upload(&x)?;

    let mut y = device.zeros(LEN)?;
    device.launch(line(), saxpy(2.0, &input, &mut y))?;
    device.launch(Grid::new(3, 7), saxpy_stride(3.0, &input, &mut y))?;
    assert_eq!(y.to_vec()?, each(|x| 5.0 * x));

    device.launch(line(), fmod(3.0, &mut y))?;
    device.launch(line(), sine(&mut y))?;
    device.launch(line(), expo(&mut y))?;
    device.launch(line(), gelu32(&mut y))?;
    assert_close(&y.to_vec()?, &each(|x| gelu((5.0 * x % 3.0).sin().exp())));
    Ok(())
}

#[test]
fn other_crates_numbers() -> Result<()> {
    let (device, one) = (device(), Grid::new(1, 1));
    let mut double = device.upload(&[0.5])?;
    device.launch(one, gelu64(&mut double))?;
    assert!((double.to_vec()?[0] - gelu(0.5_f64)).abs() < 1e-12);

    let (x, mut y) = (device.upload(&[f16::from_f32(1.5)])?, device.upload(&[f16::ONE])?);
    device.launch(one, axpy16(f16::from_f32(2.0), &x, &mut y))?;
    assert_eq!(y.to_vec()?, [f16::from_f32(4.0)]);

    let mut wide = device.upload(&[u64::MAX - 9])?;
    device.launch(one, mul128(u64::MAX, &mut wide))?;
    assert_eq!(wide.to_vec()?, [81]);

    let mut total = device.zeros(1)?;
    device.launch(Grid::new(2, 8), monte_carlo(50, &mut total))?;
    assert_eq!(total.to_vec()?, [(0..16).map(|seed| hits(seed, 50)).sum::<u64>()]);
    Ok(())
}

#[test]
fn vectors() -> Result<()> {
    let device = device();
    let bodies = sequence(B, |i| Vec4::new(i as f32, (i * i) as f32 / 64.0, 1.0, 2.0));
    let (places, grid) = (device.upload(&bodies)?, Grid::new(1, B));
    let mut scaled = device.zeros(B)?;
    device.launch(grid, copy4(&places, &mut scaled))?;
    assert_eq!(scaled.to_vec()?, sequence(B, |i| bodies[i] * 2.5));

    let (mut speeds, mut directions) = (device.zeros(B)?, device.zeros(B)?);
    device.launch(grid, nbody(1.0, &places, &mut speeds))?;
    device.launch(grid, nbody_tiled(2.0, &places, &mut speeds))?;
    device.launch(grid, normalize(&speeds, &mut directions))?;
    let pulled: Vec3 = bodies.iter().map(|&other| pull(bodies[0].truncate(), other)).sum();
    assert_close(&speeds.to_vec()?[0].to_array(), &(3.0 * pulled).to_array());
    assert_close(&directions.to_vec()?[0].to_array(), &pulled.normalize().to_array());
    Ok(())
}

#[test]
fn reductions() -> Result<()> {
    let device = device();
    let (bytes, mut bins) = (device.upload(&sequence(768, |i| i as u8))?, device.zeros(256)?);
    device.launch(line(), histogram(&bytes, &mut bins))?;
    assert_eq!(bins.to_vec()?, [3; 256]);

    let (values, mut total) = (device.upload(&sequence(500, |i| i as f32))?, device.zeros(1)?);
    device.launch(line(), reduce(&values, &mut total))?;
    assert_eq!(total.to_vec()?, [124_750.0]);

    let rows = device.upload(&sequence(LEN, |i| (1.0 + (i % 2) as f32 * 2.0).ln()))?;
    let expected = sequence(LEN, |i| (1.0 + (i % 2) as f32 * 2.0) / LEN as f32);
    let mut shares = device.zeros(2 * LEN)?;
    let first = shares.slice_mut(..LEN).shaped([B, 2])?;
    device.launch(Grid::new([1, 2], 1), softmax_thread(&rows, first))?;
    let second = shares.slice_mut(LEN..).shaped([B, 2])?;
    device.launch(Grid::new([1, 2], B), softmax_block(&rows, second))?;
    assert_close(&shares.to_vec()?, &expected.repeat(2));
    Ok(())
}

#[test]
fn scans_and_scatters() -> Result<()> {
    let device = device();
    let keys = device.upload(&sequence(LEN, |i| i as u32))?;
    let (mut flags, mut places) = (device.zeros(LEN)?, device.zeros(LEN)?);
    let mut sums = device.zeros(2)?;
    device.launch(line(), flag(0, &keys, &mut flags))?;
    device.launch(line(), scan_blocks(&flags, &mut places, &mut sums))?;
    let offsets = device.upload(&[0, sums.to_vec()?[0]])?;
    device.launch(line(), add_offsets(&offsets, &mut places))?;

    let mut sorted = device.zeros(LEN)?;
    device.launch(line(), split(&keys, &flags, &places, &mut sorted))?;
    assert_eq!(sorted.to_vec()?, sequence(LEN, |i| (i % B * 2 + i / B) as u32));

    let items = device.upload(&sequence(LEN, |i| Vec3::splat(i as f32)))?;
    let mut kept = device.zeros(B)?;
    // SAFETY: `places` is the scan of `flags`, of which `B` are set.
    device.launch(line(), unsafe { compact(&items, &flags, &places, &mut kept) })?;
    assert_eq!(kept.to_vec()?, sequence(B, |i| Vec3::splat(2.0 * i as f32)));
    Ok(())
}

#[test]
fn matrices() -> Result<()> {
    const N: usize = 32;
    let (device, grid) = (device(), Grid::covering([N, N], [16, 16]));
    let cells = sequence(N * N, |i| (i * i % 11) as f32);
    let (a, mut b) = (device.upload(&cells)?, device.zeros(N * N)?);

    let is_inside = |i: usize| [i / N, i % N].iter().all(|at| (1..N - 1).contains(at));
    let mean = |i: usize| 0.25 * (cells[i - 1] + cells[i + 1] + cells[i - N] + cells[i + N]);
    let smoothed = sequence(N * N, |i| if is_inside(i) { mean(i) } else { 0.0 });
    let mut c = device.zeros(N * N)?;
    device.launch(grid, stencil(&a, b.slice_mut(..).shaped([N, N])?))?;
    device.launch(grid, stencil_halo(&a, c.slice_mut(..).shaped([N, N])?))?;
    assert_eq!([b.to_vec()?, c.to_vec()?], [&smoothed[..]; 2]);

    device.launch(grid, transpose(&a, b.slice_mut(..).shaped([N, N])?))?;
    device.launch(grid, matmul(&a, &b, c.slice_mut(..).shaped([N, N])?))?;
    let product = |i: usize| (0..N).map(|k| cells[i / N * N + k] * cells[i % N * N + k]).sum();
    assert_eq!(c.to_vec()?, sequence::<f32>(N * N, product));
    Ok(())
}

#[test]
fn sparse_matrices() -> Result<()> {
    let device = device();
    let rows = device.upload(&[0, 1, 101])?;
    let columns = device.upload(&sequence(101, |i| i as u32 % 2))?;
    let (values, x) = (device.upload(&[2.0; 101])?, device.upload(&[1.0, 10.0])?);

    let mut y = device.zeros(4)?;
    device.launch(Grid::new(1, 2), spmv(&rows, &columns, &values, &x, y.slice_mut(..2)))?;
    device.launch(Grid::new(1, 128), spmv_warp(&rows, &columns, &values, &x, y.slice_mut(2..)))?;
    assert_eq!(y.to_vec()?, [2.0, 1100.0, 2.0, 1100.0]);
    Ok(())
}
