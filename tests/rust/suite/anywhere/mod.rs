//! What holds on every device.

mod blocks;
mod builds;
mod numbers;
mod streams;

use kernels::*;
use offramp::{Error, Grid, Result};

use crate::devices::device;

#[test]
fn threads_know_their_places_on_three_axes() -> Result<()> {
    let (device, [width, height, depth], block) = (device(), [7, 5, 4], [3, 2, 3]);
    let mut places = device.zeros(width * height * depth)?;
    let shaped = places.slice_mut(..).shaped([width, height, depth])?;
    device.launch(Grid::covering([width, height, depth], block), locate(shaped))?;
    for (at, found) in places.to_vec()?.into_iter().enumerate() {
        let index = [at % width, at / width % height, at / width / height];
        let (inside, of_block) =
            ([0, 1, 2].map(|i| index[i] % block[i]), [0, 1, 2].map(|i| index[i] / block[i]));
        assert_eq!(found, [index, inside, of_block, block, [3, 3, 2], [9, 6, 6]]);
    }
    Ok(())
}

#[test]
fn every_element_belongs_to_exactly_one_thread_of_any_grid() -> Result<()> {
    let device = device();
    let grids = [
        Grid::new(1, 1),
        Grid::new(3, 5),
        Grid::new([2, 3, 2], [3, 1, 2]),
        Grid::new([9, 9], [8, 8]),
    ];
    for size in [[210, 1, 1], [14, 15, 1], [5, 6, 7], [1, 1, 210]] {
        for grid in grids {
            let mut visits = device.zeros(212)?;
            device.launch(grid, count_visits(visits.slice_mut(1..211).shaped(size)?))?;
            assert_eq!(
                visits.to_vec()?,
                (0..211).chain([0]).collect::<Vec<_>>(),
                "{size:?} {grid:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn values_of_any_size_arrive_whole() -> Result<()> {
    let device = device();
    let particle = Particle { place: [1.5, -2.5, 1e300], mass: 0.25, tags: [7, 65535] };
    let (mut particles, mut sums) = (device.zeros(1)?, device.zeros(1)?);
    device.launch(
        Grid::new(1, 1),
        echo(3, particle, 3 << 100, [-4, -9], &mut particles, &mut sums),
    )?;
    assert_eq!((particles.to_vec()?, sums.to_vec()?), (vec![particle], vec![(1 << 100) + 5]));
    Ok(())
}

#[test]
fn atomics_lose_no_update() -> Result<()> {
    let device = device();
    let (mut unsigned, mut signed) =
        (device.upload(&[0, 0, 0, u32::MAX, 0, 0, 0, 0])?, device.zeros(2)?);
    let (mut single, mut double) = (device.zeros(2)?, device.zeros(2)?);
    device
        .launch(Grid::new(31, 97), tally(&mut unsigned, &mut signed, &mut single, &mut double))?;
    let (sum, xor) = ((0..3007).sum::<u32>(), (0..3007).fold(0, |a, b| a ^ b));
    assert_eq!(unsigned.to_vec()?, [sum, 0xF_FFFF, xor, 0xFFF0_0000, 1, 1, 1, 3006]);
    assert_eq!(signed.to_vec()?, [-3006, 2999]);
    assert_eq!(single.to_vec()?, [1503.5, -3006.0]);
    assert_eq!(double.to_vec()?, [sum.into(), 3006.0]);
    Ok(())
}

#[test]
fn barriers_order_shared_memory_in_blocks_of_any_shape() -> Result<()> {
    let device = device();
    for block in [[1, 1, 1], [100, 1, 1], [5, 3, 7], [32, 32, 1]] {
        let count = block.iter().product::<usize>();
        let mut values: Vec<u32> = (0..5 * count as u32).collect();
        let mut sums = device.upload(&values)?;
        device.launch(Grid::new(5, block), scan(&mut sums))?;
        values
            .chunks_mut(count)
            .for_each(|block| (1..count).for_each(|at| block[at] += block[at - 1]));
        assert_eq!(sums.to_vec()?, values, "{block:?}");
    }
    Ok(())
}

#[test]
fn blocks_that_wait_and_blocks_that_do_not_each_run_once() -> Result<()> {
    let (device, blocks) = (device(), [23, 7, 3]);
    let mut runs = device.zeros(23 * 7 * 3)?;
    device.launch(Grid::new(blocks, 3), wait_in_some_blocks(&mut runs))?;
    assert_eq!(runs.to_vec()?, [3; 23 * 7 * 3]);
    Ok(())
}

#[test]
fn shuffles_work_in_later_and_partial_warps() -> Result<()> {
    let (device, block) = (device(), 149);
    let mut seen = device.zeros(2 * block as usize)?;
    device.launch(Grid::new(2, block as usize), pass_around(&mut seen))?;
    for (own, [warp, lane, first, above, partner]) in (0..).zip(seen.to_vec()?) {
        assert!(matches!(warp, 32 | 64) && lane == own % block % warp);
        let lanes = warp.min(block - (own % block - lane));
        let of = |wanted: u64| if wanted < lanes { own - lane + wanted } else { own };
        let expected = [of(0) << 40 | of(0), of(lane + 3), of(lane ^ 1) % 256];
        assert_eq!(
            [first, above, partner],
            if own % block < warp { [0; 3] } else { expected },
            "{own}"
        );
    }
    Ok(())
}

#[test]
fn math_agrees_with_std() -> Result<()> {
    let (device, inputs) = (device(), [1.25, 2.5, 3.5, 17.75, 40.0]);
    let mut results = device.zeros(inputs.len() * 2 * FUNCTIONS)?;
    device.launch(Grid::new(1, inputs.len()), math(&device.upload(&inputs)?, &mut results))?;
    let expected = inputs.map(|x| functions_of(x as f32, x));
    for (at, (found, expected)) in
        results.to_vec()?.iter().zip(expected.as_flattened().as_flattened()).enumerate()
    {
        let tolerance = 4.0 * [f32::EPSILON.into(), f64::EPSILON][at % 2] * expected.abs();
        assert!(
            (found - expected).abs() <= tolerance,
            "function {}: {found} for {expected}",
            at / 2 % FUNCTIONS
        );
    }
    Ok(())
}

#[test]
fn other_crates_and_formatting_work() -> Result<()> {
    let device = device();
    let mut texts = device.zeros(8)?;
    device.launch(Grid::new(1, 8), spell(&device.upload(b"0.75|0x100")?, &mut texts))?;
    let texts = texts.to_vec()?;
    assert_eq!([&texts[2], &texts[6]], [b"0.25|0xfc\0\0\0\0\0\0\0", b"0.75|0x100\0\0\0\0\0\x01"]);
    assert_eq!(texts[7][15], 0);
    Ok(())
}

/// The parent process checks what this prints.
#[test]
fn output_keeps_its_place() -> Result<()> {
    println!("before");
    device().launch(Grid::new(1, 8), greet(2.5))?;
    println!("after");
    Ok(())
}

#[test]
fn a_panic_comes_back_with_its_message_and_line() -> Result<()> {
    let device = device();
    let (values, mut out) = (device.upload(&(100..400).collect::<Vec<_>>())?, device.zeros(512)?);
    let Err(Error::Panic { message, file, line, .. }) =
        device.launch(Grid::new(1, 301), gather(&values, &mut out))
    else {
        panic!("it read past the end");
    };
    assert!(
        message.starts_with("index out of bounds: the len is 300 but the index is 300"),
        "{message}"
    );
    assert_eq!((file.as_str(), line), ("tests/rust/src/lib.rs", OUT_OF_BOUNDS_LINE));
    // A fault ends a real GPU's context.
    if ["cpu", "sim"].contains(&device.plugin()) {
        let unlucky = device.upload(&(0..256).collect::<Vec<_>>())?;
        let error =
            device.launch(Grid::new(32, 8), gather(&unlucky, &mut out)).unwrap_err().to_string();
        assert!(
            error.contains(&format!("lib.rs:{}: 13 is unlucky", OUT_OF_BOUNDS_LINE + 2)),
            "{error}"
        );
        device.launch(Grid::new(3, 100), gather(&values, &mut out))?;
        assert_eq!(out.slice(..300).to_vec()?, values.to_vec()?);
    }
    Ok(())
}

#[test]
fn unsafe_and_nested_kernels_run() -> Result<()> {
    let device = device();
    let (mut out, mut byte) = (device.zeros(6)?, device.zeros(1)?);
    // SAFETY: there is an element for each thread.
    device.launch(Grid::new(2, 3), unsafe { write_reversed(&mut out) })?;
    device.launch(Grid::new(1, 1), nothing())?;
    device.launch(Grid::new(1, 1), nested::nothing(&mut byte))?;
    assert_eq!((out.to_vec()?, byte.to_vec()?), (vec![5, 4, 3, 2, 1, 0], vec![9]));
    Ok(())
}

#[test]
fn empty_grids_and_buffers_do_nothing() -> Result<()> {
    let device = device();
    let (mut none, mut one) = (device.zeros(0)?, device.zeros(1)?);
    device.launch(Grid::new(2, 2), count_visits(&mut none))?;
    device.launch(Grid::covering(0, 64), count_visits(&mut one))?;
    device.map_mut(&mut [], |none| device.launch(Grid::new(1, 1), count_visits(none)))?;
    assert_eq!((none.to_vec()?, one.to_vec()?), (vec![], vec![0]));
    Ok(())
}

#[test]
fn a_mapping_is_copied_back_only_on_success() -> Result<()> {
    let (device, mut host) = (device(), [10, 10, 10]);
    let failed = device.map_mut(&mut host, |mapped| {
        device.launch(Grid::new(1, 3), count_visits(mapped))?;
        device.launch(Grid::new(1, 0), nothing())
    });
    assert!(matches!(failed, Err(Error::InvalidArgument(_))) && host == [10; 3]);
    host[0] = 20;
    device.map_mut(&mut host, |mut mapped| {
        (0..2).try_for_each(|_| device.launch(Grid::new(1, 3), count_visits(&mut mapped)))
    })?;
    assert_eq!(host, [22, 14, 16]);
    assert_eq!(device.map(&host, |_| device.map(&host[1..], |inner| inner.to_vec()))?, [14, 16]);
    let straddling = device.map(&host[..2], |_| device.map(&host[1..], |inner| inner.to_vec()));
    assert!(matches!(straddling, Err(Error::InvalidArgument(_))), "{straddling:?}");
    Ok(())
}

#[test]
fn buffers_copy_between_devices() -> Result<()> {
    let runtime = offramp::Runtime::with_plugins(&[device().plugin(), "cpu"]);
    let devices = runtime.devices();
    let mut last = devices[0].upload(&[1_u16, 2, 3])?;
    for device in devices.iter().chain([&devices[0]; 2]) {
        let mut next = device.zeros(3)?;
        next.slice_mut(..).copy_from_device(&last)?;
        last = next;
    }
    assert_eq!(last.to_vec()?, [1, 2, 3]);
    Ok(())
}

#[test]
fn many_threads_and_queues_share_a_device() -> Result<()> {
    let device = device();
    let count = |device: &offramp::Device| {
        let mut visits = device.zeros(100)?;
        (0..20).try_for_each(|_| device.launch(Grid::new(4, 8), count_visits(&mut visits)))?;
        visits.to_vec()
    };
    let (queues, expected) =
        ([device.queue()?, device.queue()?], (1..=100).map(|it| 20 * it).collect::<Vec<_>>());
    let events = [0, 1, 0, 1].map(|queue| queues[queue].submit(count));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(count(&device).unwrap(), expected));
        }
    });
    events.into_iter().try_for_each(|event| event.wait().map(|found| assert_eq!(found, expected)))
}
