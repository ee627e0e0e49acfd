//! Rows, shared memory, votes, reductions and grid-stride loops.

use kernels::blocks::*;
use offramp::{Error, Grid, Result};

use crate::devices::device;

#[test]
fn reductions_and_scans_keep_their_order_in_blocks_of_any_shape() -> Result<()> {
    let device = device();
    let warp = device.warp_size() as u32;
    for block in [[1, 1, 1], [33, 1, 1], [5, 3, 7], [256, 1, 1]] {
        let count = block.iter().product::<usize>() as u32;
        let mut results = device.zeros(3 * count as usize)?;
        device.launch(Grid::new(3, block), combine(&mut results))?;

        for (own, found) in (0..count).cycle().zip(results.to_vec()?) {
            let first: u32 = own - own % warp;
            let last: u32 = (first + warp).min(count) - 1;
            let expected = [[first, last, 0], [first, own, 0], [0, count - 1, 0], [0, own, 0]];
            assert_eq!(found, expected, "{block:?}");
        }
    }
    Ok(())
}

#[test]
fn votes_and_shuffles_see_their_own_warp() -> Result<()> {
    let (device, count) = (device(), 149);
    let (mut seen, warp) = (device.zeros(count as usize)?, device.warp_size() as u64);
    device.launch(Grid::new(1, count as usize), vote(&mut seen))?;

    for (own, found) in (0..).zip(seen.to_vec()?) {
        let (lane, first) = (own % warp, own - own % warp);
        let lanes: u64 = warp.min(count - first);
        let thirds: u64 = (0..lanes).step_by(3).map(|lane| 1 << lane).sum();
        let has_seventy = u64::from((first..first + lanes).contains(&70));
        let below: u64 = if lane >= 2 { own - 2 } else { own };
        let across: u64 = if lane ^ 5 < lanes { own ^ 5 } else { own };
        assert_eq!(found, [warp, thirds, has_seventy, 1 - has_seventy, 1, 0, below, across]);
    }
    Ok(())
}

#[test]
fn a_fence_publishes_to_other_blocks() -> Result<()> {
    let device = device();
    let (mut parts, mut state) = (device.zeros(300)?, device.zeros(2)?);
    device.launch(Grid::new(100, 3), sum_in_last_block(&mut parts, &mut state))?;
    assert_eq!(state.to_vec()?, [300, (0..300).sum()]);
    Ok(())
}

#[test]
fn each_row_and_output_has_one_owner() -> Result<()> {
    const ROWS: usize = 500;
    let (device, blocks, threads) = (device(), 3, 70);
    let (mut of_threads, mut of_blocks) = (device.zeros(2 * ROWS)?, device.zeros(2 * ROWS)?);
    let (mut for_blocks, mut for_warps) = (device.zeros(ROWS)?, device.zeros(ROWS)?);
    let call = sign(
        of_threads.slice_mut(..).shaped([2, ROWS])?,
        of_blocks.slice_mut(..).shaped([2, ROWS])?,
        &mut for_blocks,
        &mut for_warps,
    );
    device.launch(Grid::new(blocks, threads), call)?;

    let marks = |width: usize, owner: &dyn Fn(usize) -> usize| -> Vec<u32> {
        (0..width * ROWS).map(|at| (1000 * owner(at / width) + at / width + 1) as u32).collect()
    };
    let (warp, warps) = (device.warp_size(), threads.div_ceil(device.warp_size()));
    assert_eq!(of_threads.to_vec()?, marks(2, &|row| row % (blocks * threads)));
    assert_eq!(of_blocks.to_vec()?, marks(2, &|row| row % blocks * threads));
    assert_eq!(for_blocks.to_vec()?, marks(1, &|at| at % blocks * threads));
    assert_eq!(
        for_warps.to_vec()?,
        marks(1, &|at| at / warps % blocks * threads + at % warps * warp)
    );
    Ok(())
}

#[test]
fn each_instance_shares_slices_whose_lengths_the_launch_chooses() -> Result<()> {
    let (device, grid) = (device(), Grid::new(2, 3));
    let mut lengths = device.zeros(6)?;
    let mut narrow = device.upload(&[0, 1, 2, 3, 4, 5].map(|it: u16| [it, 7, 2 * it]))?;
    device.launch(grid, reverse::<[u16; 3]>(&mut narrow, &mut lengths, 5, 3))?;
    assert_eq!(narrow.to_vec()?, [2, 1, 0, 5, 4, 3].map(|it| [it, 7, 2 * it]));
    assert_eq!(lengths.to_vec()?, [[5, 3, 3]; 6]);

    let mut wide = device.upload(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(|it: f64| [it, -it]))?;
    device.launch(grid, reverse::<[f64; 2]>(&mut wide, &mut lengths, 40_001, 3))?;
    assert_eq!(wide.to_vec()?, [2.0, 1.0, 0.0, 5.0, 4.0, 3.0].map(|it| [it, -it]));
    assert_eq!(lengths.to_vec()?, [[40_001, 3, 3]; 6]);

    for (threads, len, words) in [
        (3, 3072, "at most 49152 bytes of shared memory"),
        (3, usize::MAX, "at most 49152 bytes of shared memory"),
        (129, 129, "`kernels::blocks::reverse::f64_2` has at most 128 threads, not 129"),
    ] {
        let call = reverse::<[f64; 2]>(&mut wide, &mut lengths, 0, len);
        let refusal = device.launch(Grid::new(1, threads), call);
        assert!(
            matches!(&refusal, Err(Error::InvalidArgument(why)) if why.contains(words)),
            "{refusal:?}"
        );
    }
    Ok(())
}

#[test]
fn a_grid_stride_loop_gives_each_thread_its_own_elements_in_order() -> Result<()> {
    let device = device();
    for (size, blocks, block) in
        [([1000, 1, 1], [5, 1, 1], [16, 1, 1]), ([37, 9, 5], [2, 1, 2], [8, 2, 1])]
    {
        let grid: [usize; 3] = [0, 1, 2].map(|axis| blocks[axis] * block[axis]);
        let mut turns = device.zeros(grid.iter().product())?;
        let mut visits = device.zeros(size.iter().product())?;
        let call = trace_strides(&mut turns, visits.slice_mut(..).shaped(size)?);
        device.launch(Grid::new(blocks, block), call)?;

        let mut counts: Vec<u32> = vec![0; turns.len()];
        for (at, found) in visits.to_vec()?.into_iter().enumerate() {
            let [x, y, z] = [at % size[0], at / size[0] % size[1], at / size[0] / size[1]];
            let owner: usize = (z % grid[2] * grid[1] + y % grid[1]) * grid[0] + x % grid[0];
            assert_eq!(found, [owner as u32, counts[owner]], "{at} of {size:?}");
            counts[owner] += 1;
        }
    }
    Ok(())
}

#[test]
fn the_turns_of_a_loop_may_depend_on_each_other() -> Result<()> {
    let (device, grid) = (device(), Grid::new(1, 32));
    let each = |value: fn(u32) -> u32| (0..96).map(value).collect::<Vec<u32>>();
    let mut values = device.upload(&each(|at| u32::from(at != 33)))?;

    device.launch(grid, stride_until(&mut values))?;
    assert_eq!(values.to_vec()?, each(|at| if at == 33 { 0 } else { 2 - u32::from(at == 65) }));
    device.launch(grid, stride_counting(10, &mut values))?;
    assert_eq!(values.to_vec()?, each(|at| 11 + at / 32));

    let mut values = device.upload(&each(|at| at))?;
    device.launch(grid, stride_shuffling(&mut values))?;
    assert_eq!(values.to_vec()?, each(|at| at ^ 1));
    Ok(())
}
