//! Each family of builtins, on the CPU and on the simulator for both vendors.

use std::f64::consts::PI;

use anyhow::Result;
use offramp_tests::Double;

use crate::fixtures::{PLACES, Place, Scratch, TWIST, bend_object, twist_object};

fn everywhere() -> impl Iterator<Item = Place> {
    PLACES.into_iter().chain(Double::BOTH.map(Place::Driver))
}

#[test]
fn a_vector_add_covers_its_range_and_no_more() -> Result<()> {
    let scratch = Scratch::new()?;
    let a: Vec<f32> = (0..1003).map(|i| i as f32).collect();
    scratch.put_array("a.npy", "f4", &a)?;
    scratch.put_array("b.npy", "f4", &[0.5_f32; 1003])?;
    for place in everywhere() {
        scratch
            .launch(place, "--items 1000 main.hcf add out:c.npy:f32:1003 in:a.npy in:b.npy 1000")?;
        let expected: Vec<f32> =
            a.iter().map(|&a| if a < 1000.0 { a + 0.5 } else { 0.0 }).collect();
        assert_eq!(scratch.array::<f32>("c.npy")?, expected, "{place:?}");
    }
    Ok(())
}

#[test]
fn each_item_of_three_axes_runs_once_and_knows_its_place() -> Result<()> {
    let scratch = Scratch::new()?;
    let expected: Vec<i32> =
        (0..8 * 9 * 10).map(|i| 4_000_000 + i / 90 * 10_000 + i / 10 % 9 * 100 + i % 10).collect();
    for place in PLACES {
        scratch
            .launch(place, "--blocks 2,3,4 --threads 5,3,2 main.hcf places out:o.npy:i32:8x9x10")?;
        assert_eq!(scratch.array::<i32>("o.npy")?, expected, "{place:?}");
    }
    Ok(())
}

#[test]
fn a_reduction_meets_at_barriers_in_local_memory() -> Result<()> {
    let scratch = Scratch::new()?;
    scratch.put_array("in.npy", "i4", &(1..=1024).collect::<Vec<i32>>())?;
    for place in everywhere() {
        let grid = "--blocks 8 --threads 128 --shared-memory 528";
        scratch.launch(place, &format!("{grid} main.hcf reduce 16 in:in.npy out:sum.npy:i32:1"))?;
        assert_eq!(scratch.array::<i32>("sum.npy")?, [1024 * 1025 / 2], "{place:?}");
    }
    Ok(())
}

#[test]
fn restrict_moves_no_access_across_a_barrier() -> Result<()> {
    let scratch = Scratch::new()?;
    for place in PLACES {
        scratch.put_array("v.npy", "i4", &[0, 1, 2, 3, 4])?;
        scratch.launch(place, "--threads 5 main.hcf rotate inout:v.npy")?;
        assert_eq!(scratch.array::<i32>("v.npy")?, [3, 4, 0, 1, 2], "{place:?}");
    }
    Ok(())
}

#[test]
fn atomics_lose_no_update() -> Result<()> {
    let scratch = Scratch::new()?;
    for place in PLACES {
        let arrays = "out:i.npy:i32:8 out:f.npy:f32:2";
        scratch.launch(place, &format!("--blocks 10 --threads 30 main.hcf atomics {arrays}"))?;
        assert_eq!(
            scratch.array::<i32>("i.npy")?,
            [-299, -1, -600, -1, 300, 44, 7, 900],
            "{place:?}"
        );
        assert_eq!(scratch.array::<f32>("f.npy")?, [150.0, 299.0], "{place:?}");
    }
    Ok(())
}

#[test]
fn collectives_span_groups_and_sub_groups_of_any_size() -> Result<()> {
    let scratch = Scratch::new()?;
    for (place, lanes) in PLACES.into_iter().zip([1, 32, 64]) {
        scratch.launch(place, "--blocks 2 --threads 70 main.hcf groups out:o.npy:i32:140x8")?;
        for (row, own) in scratch.array::<i32>("o.npy")?.chunks(8).zip((0..70).cycle()) {
            let first = own / lanes * lanes;
            let size = lanes.min(70 - first);
            assert_eq!(
                row,
                [2415, -64, 33, 10, size * 101, first, own, 69 / lanes + 1],
                "{place:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn math_agrees_with_the_host() -> Result<()> {
    let (scratch, x) = (Scratch::new()?, 2.75_f64);
    let expected = [
        &[x.sin(), x.ln(), (PI * x).cos(), 1.0 / x.sqrt(), x.powf(1.5), -3.0 * x, -x * x * x][..],
        &[-x.cbrt(), 44.0, 0.6875, 2.0, 0.25, -3.0, (2.0 * PI.sqrt()).ln(), -1.0, x.exp(), 4.0],
        &[1.0, f64::from(0x4600), 30.0, x.exp(), 1e17 % x],
    ]
    .concat();
    for place in PLACES {
        scratch.launch(place, "main.hcf math out:o.npy:f64:22 2.75")?;
        for (index, (got, wanted)) in
            scratch.array::<f64>("o.npy")?.iter().zip(&expected).enumerate()
        {
            let tolerance = if index == 15 { 1e-6 } else { 1e-14 };
            assert!(
                (got / wanted - 1.0).abs() < tolerance,
                "{place:?} {index}: {got}, not {wanted}"
            );
        }
    }
    Ok(())
}

#[test]
fn reflection_describes_the_target() -> Result<()> {
    let scratch = Scratch::new()?;
    let answers = [(3, 0, 0), (1, 4318, 70), (2, 1022, 0x90a), (1, 4318, 80), (2, 1022, 0x90a)];
    for (place, (backend, vendor, arch)) in everywhere().zip(answers) {
        scratch.launch(place, "main.hcf reflect out:o.npy:i32:7")?;
        let expected = [backend, vendor, (place == Place::Cpu).into(), arch, -1, backend, 0];
        assert_eq!(scratch.array::<i32>("o.npy")?, expected, "{place:?}");
    }
    Ok(())
}

#[test]
fn tables_stacks_structs_and_printing_survive_the_move_from_the_host() -> Result<()> {
    let scratch = Scratch::new()?;
    let bytes = [2.0_f64, 0.5, 0.0].map(f64::to_le_bytes).concat();
    let pair: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let own = |i: usize| [2.0, 3.0, 5.0, 7.0][(i + i * 7 % 40) % 4] * (i * 7 % 40) as f64;
    for place in PLACES {
        let arguments = format!("out:o.npy:f64:9 bytes:{pair} out:n.npy:i32:9");
        let outcome =
            scratch.launch(place, &format!("--threads 9 main.hcf memories {arguments}"))?;
        let expected: Vec<f64> = (0..9).map(|i| own(i) * 2.0 + 0.5).collect();
        assert_eq!(scratch.array::<f64>("o.npy")?, expected, "{place:?}");
        assert_eq!((scratch.array::<i32>("n.npy")?, &*outcome.stdout), (vec![1; 9], "odd\n"));
    }
    Ok(())
}

#[test]
fn a_failed_assertion_says_so_and_fails_the_launch() -> Result<()> {
    let scratch = Scratch::new()?;
    for place in PLACES {
        scratch.launch(place, "main.hcf check 1")?;
        let outcome = scratch.command(place, "launch main.hcf check -1")?.finish()?;
        assert!(
            outcome.stdout.ends_with("kernels.cpp: assertion failed: value > 0\n"),
            "{outcome:?}"
        );
        assert!(!outcome.status.success());
    }
    Ok(())
}

#[test]
fn rebuilding_a_library_changes_the_result_at_once() -> Result<()> {
    let scratch = Scratch::new()?;
    scratch.embed("libbend.so", &bend_object()?, &["-shared", "-s"])?;
    let library = ["-shared", "-s", "-Wl,--no-as-needed", "-lbend"];
    scratch.embed("libtwist.so", &twist_object(TWIST, 2)?, &library)?;
    let program = ["-DMAIN", "-s", "-Wl,--no-as-needed", "-ltwist"];
    scratch.embed("program", &crate::fixtures::main_object()?, &program)?;
    for factor in [2, 3] {
        // Even its id stays the same.
        scratch.embed("libtwist.so", &twist_object(TWIST, factor)?, &library)?;
        for place in PLACES {
            scratch.put_array("v.npy", "f4", &[4.0_f32, 25.0])?;
            scratch.launch(place, "--threads 2 program call inout:v.npy")?;
            let expected = [2.0, 5.0].map(|root| root * factor as f32);
            assert_eq!(scratch.array::<f32>("v.npy")?, expected, "{place:?}");
        }
    }
    scratch.put_array("v.npy", "f4", &[4.0_f32])?;
    scratch.put("other.hcf", twist_object(9, 2)?.write()?)?;
    scratch.launch(Place::Cpu, "--with other.hcf program call inout:v.npy")?;
    assert_eq!(scratch.array::<f32>("v.npy")?, [4.0]);
    Ok(())
}

#[test]
fn what_nothing_supplies_is_refused_by_name() -> Result<()> {
    let scratch = Scratch::new()?;
    for place in PLACES {
        for (kernel, named) in [
            ("sort", "builtin `__acpp_sscp_work_group_sort_i32`"),
            ("misdeclared", "`__acpp_sscp_tan_f64 as i32 (i32)`"),
            ("call", "imports `_Z5twistf`, which no registered object exports"),
            ("dynamic", "`fcall_specialized_config`"),
        ] {
            let words = format!("launch main.hcf {kernel} out:o.npy:i32:1");
            scratch.refused(place, &words, &[&format!("`{kernel}`"), named])?;
        }
    }
    assert!(!scratch.path("o.npy").exists());
    Ok(())
}

#[test]
fn the_checker_names_a_forgotten_barrier_and_unfilled_local_memory() -> Result<()> {
    let scratch = Scratch::new()?;
    let cases = [
        ("64 1", &["exactly: no findings"][..]),
        ("64 0", &["race on shared memory [race]", "sycl::group_barrier"]),
        ("63 1", &["reads shared memory, which was never filled [unfilled-read]"]),
    ];
    for place in [Place::Sim("nvidia"), Place::Sim("amd")] {
        for (numbers, parts) in cases {
            let words = format!(
                "launch --threads 64 --shared-memory 256 main.hcf reverse out:o.npy:i32:64 {numbers}"
            );
            scratch.command(place, &words)?.env("OFFRAMP_CHECK", "1").finish()?.said(parts)?;
        }
    }
    Ok(())
}
