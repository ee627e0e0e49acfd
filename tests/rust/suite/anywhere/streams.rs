//! Streams. The doubles do queued work only when it is waited for, so there a missing wait gives old data.

use kernels::{count_visits, gather};
use offramp::{Error, Grid, Result, Runtime};

use crate::devices::device;

fn grid() -> Grid {
    Grid::new(1, 3)
}

#[test]
fn whatever_uses_a_buffer_next_waits_for_the_stream() -> Result<()> {
    let device = device();
    let (first, second) = (device.stream(), device.stream());
    let (mut values, mut copy) = (device.zeros(3)?, device.zeros(3)?);

    first.launch(grid(), count_visits(&mut values))?;
    assert_eq!(values.to_vec()?, [1, 2, 3]);

    first.launch(grid(), count_visits(&mut values))?;
    second.copy(&mut copy, &values)?;
    first.fill(&mut values, 9)?;
    assert_eq!((values.to_vec()?, copy.to_vec()?), (vec![9; 3], vec![2, 4, 6]));

    first.copy(&mut copy, &values)?;
    values.slice_mut(..).copy_from(&[0; 3])?;
    second.launch(grid(), count_visits(&mut copy))?;
    device.launch(grid(), gather(&copy, &mut values))?;
    assert_eq!(values.to_vec()?, [10, 11, 12]);

    first.fill(&mut copy, 5)?;
    std::thread::scope(|scope| {
        (0..3).for_each(|_| drop(scope.spawn(|| assert_eq!(copy.to_vec().unwrap(), [5; 3]))));
    });
    Ok(())
}

#[test]
fn memory_outlasts_the_work_on_it() -> Result<()> {
    let (device, mut host) = (device(), [10, 10, 10]);
    let (stream, other) = (device.stream(), device.stream());
    device.map_mut(&mut host, |mapped| stream.launch(grid(), count_visits(mapped)))?;
    assert_eq!(host, [11, 12, 13]);

    let mut out = device.zeros(3)?;
    device.map(&host, |mapped| stream.copy(&mut out, mapped))?;
    device.map(&[0_u32; 3], |_| Ok::<(), Error>(()))?;
    assert_eq!(out.to_vec()?, host);

    // The pool gives the same block again, while another stream has yet to read it.
    let pooled = stream.upload(&[4, 5, 6])?;
    other.copy(&mut out, &pooled)?;
    let address = pooled.slice(..).as_ptr();
    drop(pooled);
    let again = stream.zeros::<u32>(3)?;
    assert_eq!(again.slice(..).as_ptr(), address);
    drop(stream);
    assert_eq!((again.to_vec()?, out.to_vec()?), (vec![0; 3], vec![4, 5, 6]));

    other.fill(&mut out, 1)?;
    std::mem::forget(other);
    assert_eq!(out.to_vec()?, [1; 3]);
    Ok(())
}

#[test]
fn pinned_memory_waits_for_its_copies() -> Result<()> {
    let device = device();
    let (stream, mut values, mut pinned) = (device.stream(), device.zeros(3)?, device.pinned(3)?);
    assert_eq!(pinned.as_slice()?, [0; 3]);
    pinned.as_mut_slice()?.fill(20);
    stream.copy_to_device(&mut values, &pinned)?;
    pinned.as_mut_slice()?.fill(99);

    stream.launch(grid(), count_visits(&mut values))?;
    stream.copy_to_host(&mut pinned, &values)?;
    stream.launch(grid(), count_visits(&mut values))?;
    assert_eq!(pinned.as_slice()?, [21, 22, 23]);

    stream.copy_to_host(&mut pinned, &values)?;
    drop(pinned);
    stream.synchronize()
}

#[test]
fn a_fill_sets_exactly_its_elements_to_any_value() -> Result<()> {
    let stream = device().stream();
    for (len, value) in [(0, [1, 2, 3]), (5, [7; 3]), (5, [1, 2, 3]), (100_001, [1_u8, 2, 3])] {
        let mut values = stream.zeros(len + 2)?;
        stream.fill(values.slice_mut(1..=len), value)?;
        assert!(
            values.to_vec()? == [&[[0; 3]], &vec![value; len][..], &[[0; 3]]].concat(),
            "{len}"
        );
    }
    let large: Vec<u32> = vec![3; 5 << 20];
    assert_eq!(stream.upload(&large)?.slice(large.len() - 1..).to_vec()?, [3]);
    Ok(())
}

#[test]
fn events_are_in_the_order_of_the_work() -> Result<()> {
    let stream = device().stream();
    let (mut values, start) = (stream.zeros(3)?, stream.record()?);
    stream.launch(grid(), count_visits(&mut values))?;
    let end = stream.record()?;
    assert!(!end.since(&start)?.is_zero() && start.since(&end)?.is_zero());
    Ok(())
}

#[test]
fn raw_memory_is_shared_and_not_freed() -> Result<()> {
    let device = device();
    let (stream, mut owner) = (device.stream(), device.zeros::<u32>(4)?);
    let start: *mut u32 = owner.slice_mut(1..).as_mut_ptr();
    // SAFETY: the owner is not used until the other is dropped. The rest are refused.
    unsafe {
        let mut borrowed = device.buffer_from_raw(start, 3)?;
        stream.launch(grid(), count_visits(&mut borrowed))?;
        for bad in [std::ptr::null_mut(), start.wrapping_byte_add(1)] {
            assert!(matches!(device.buffer_from_raw(bad, 1), Err(Error::InvalidArgument(_))));
        }
    }
    assert_eq!(owner.to_vec()?, [0, 1, 2, 3]);

    let raw = stream.raw()?;
    assert_eq!(raw.is_some(), ["cuda", "amdgpu"].contains(&device.plugin()));
    stream.launch(grid(), count_visits(owner.slice_mut(1..)))?;
    stream.synchronize()?;
    assert_eq!((stream.raw()?, owner.to_vec()?), (raw, vec![0, 2, 4, 6]));
    Ok(())
}

#[test]
fn a_stream_refuses_what_makes_no_sense() -> Result<()> {
    let (device, stranger) = (device(), Runtime::with_plugins(&["cpu"]).best_device()?);
    let (stream, mut own, mut other) = (device.stream(), device.zeros(3)?, stranger.zeros(3)?);
    for refused in [
        stream.launch(grid(), count_visits(&mut other)),
        stream.fill(&mut other, 1),
        stream.copy(&mut own, &other),
        stream.copy(&mut own, &device.zeros(2)?),
        stream.copy_to_host(&mut device.pinned(4)?, &own),
        stream.copy_to_device(&mut own, &device.pinned(2)?),
        stream.record()?.since(&stranger.stream().record()?).map(drop),
    ] {
        assert!(matches!(refused, Err(Error::InvalidArgument(_))), "{refused:?}");
    }
    for len in [1 << 58, usize::MAX] {
        assert!(matches!(stream.zeros::<u64>(len), Err(Error::OutOfMemory { .. })));
    }
    stream.synchronize()
}
