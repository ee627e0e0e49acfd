//! Arithmetic, and the panics that it has.

use kernels::numbers::*;
use offramp::device::Half;
use offramp::{Error, Grid, Result};

use crate::devices::device;

#[test]
fn a_remainder_is_exact() -> Result<()> {
    let (device, pairs) =
        (device(), [[1e10, 3.0], [-7.5, 2.0], [1e30, 1e-3], [5.0, f64::INFINITY]]);
    let narrow: [[f32; 2]; 4] = pairs.map(|pair| pair.map(|it| it as f32));
    let (mut singles, mut doubles) = (device.upload(&narrow)?, device.upload(&pairs)?);
    device.launch(Grid::new(1, 4), remainders(&mut singles, &mut doubles))?;
    assert_eq!(singles.to_vec()?, narrow.map(|[a, b]| [a % b, b]));
    assert_eq!(doubles.to_vec()?, pairs.map(|[a, b]| [a % b, b]));
    Ok(())
}

#[test]
fn native_math_is_near_to_std() -> Result<()> {
    let (device, inputs) = (device(), [0.3_f32, 1.25, 2.75]);
    let mut values = device.upload(&inputs.map(|x| [x; 9]))?;
    device.launch(Grid::new(1, 3), approximate(&mut values))?;
    for (x, found) in inputs.into_iter().zip(values.to_vec()?) {
        let exact = [
            x.exp2(),
            x.log2(),
            x.sin(),
            x.cos(),
            x.sqrt(),
            x.powf(-0.5),
            x.recip(),
            x.exp(),
            x.ln(),
        ];
        assert!(found.iter().zip(exact).all(|(a, b)| (a / b - 1.0).abs() < 1e-5), "{found:?}");
    }
    Ok(())
}

#[test]
fn halves_round_to_even_and_overflow() -> Result<()> {
    let device = device();
    let mut values = device.upload(&[2048.0, 1.0, 60_000.0].map(|x| [Half::from_f32(x); 5]))?;
    device.launch(Grid::new(1, 3), halves(3.0, &mut values))?;
    let found: Vec<[f32; 5]> = values.to_vec()?.iter().map(|it| it.map(Half::to_f32)).collect();
    let expected = [
        [2052.0, 2045.0, 6144.0, 682.5, 3.0],
        [4.0, -2.0, 3.0, 1365.0 / 4096.0, -1.0],
        [60_000.0, 60_000.0, f32::INFINITY, 20_000.0, 3.0],
    ];
    assert_eq!(found, expected);
    Ok(())
}

#[test]
fn fusing_and_black_box_change_no_exact_result() -> Result<()> {
    let (device, one) = (device(), Grid::new(1, 1));
    let (mut real, mut whole) = (device.upload(&[2.0])?, device.upload(&[6])?);
    device.launch(one, fused(3.0, 1.0, &mut real))?;
    device.launch(one, separate(2.0, 0.5, &mut real))?;
    device.launch(one, opaque(&mut whole))?;
    assert_eq!((real.to_vec()?, whole.to_vec()?), (vec![14.5], vec![7]));
    Ok(())
}

#[test]
fn light_panics_say_what_cores_do() -> Result<()> {
    // A fault ends a GPU's context, so the simulator stands for them.
    let device = device();
    let cpu = offramp::Runtime::with_plugins(&["cpu"]).best_device()?;
    let device = if device.plugin() == "sim" { &device } else { &cpu };
    let panic_on = |device: &offramp::Device, way: u32, operands: [usize; 2]| {
        let (values, mut out) = (device.zeros(10)?, device.zeros(1)?);
        match device.launch(Grid::new(1, 1), fail(way, operands, &values, &mut out)) {
            Err(Error::Panic { message, file, line, .. }) => Ok((message, file, line)),
            other => other.map(|()| panic!("way {way} did not panic")),
        }
    };

    let indices = [10, 1_000_000_000_007, usize::MAX].map(|index| (0, [index, 0]));
    let ranges = [[11, 12], [0, 100], [5, 0], [9, 11]].map(|range| (1, range));
    for (way, operands) in [&indices[..], &ranges, &[2, 3, 4, 5].map(|way| (way, [10, 0]))].concat()
    {
        assert_eq!(panic_on(device, way, operands)?, panic_on(&cpu, way, operands)?);
    }
    Ok(())
}
