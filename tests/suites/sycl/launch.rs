//! `offramp launch`: naming a kernel, arguments, `.npy` files and the cache.

use std::fs;

use anyhow::Result;
use offramp_tests::Program;

use crate::fixtures::{Place, Scratch, kernel, main_object, source, succeeded};

#[test]
fn a_warm_launch_compiles_nothing_and_a_read_only_cache_stays_as_it_is() -> Result<()> {
    let scratch = Scratch::new()?;
    let cache = scratch.path("cache");
    let launch = |factor: f32, read_only: &str| -> Result<Vec<u64>> {
        let words = format!("launch main.hcf scale out:o.npy:f32:1 in:v.npy {factor} -1");
        let run = scratch.command(Place::Cpu, &words)?.env("OFFRAMP_CACHE_DIR", &cache);
        succeeded(run.env("ACPP_RT_NO_JIT_CACHE_POPULATION", read_only).finish()?)?;
        assert_eq!(scratch.array::<f32>("o.npy")?, [10.0 * factor - 1.0]);
        // A compilation would put a new file in an entry's place.
        let files = cache.read_dir().into_iter().flatten();
        files.map(|file| Ok(std::os::unix::fs::DirEntryExt::ino(&file?))).collect()
    };
    scratch.put_array("v.npy", "f4", &[10.0_f32])?;
    assert_eq!(launch(2.0, "1")?, [0; 0]);
    let stored = launch(2.0, "0")?;
    assert_eq!(stored.len(), 1);
    assert_eq!(launch(2.0, "")?, stored);
    assert_eq!(launch(3.0, " True ")?, stored);
    Ok(())
}

#[test]
fn arrays_keep_their_shape_and_order() -> Result<()> {
    let scratch = Scratch::new()?;
    let header = "{\"descr\": \"<i4\", \"fortran_order\": True, \"shape\": (2, 1, 3, 2)}\n";
    let start = [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes()]
        .concat();
    // Each element is its own index in C's order, which is the order that the kernel rotates.
    let values: [i32; 12] = [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11];
    scratch.put("v.npy", [&start[..], bytemuck::cast_slice(&values)].concat())?;
    scratch.launch(Place::Cpu, "--threads 12 main.hcf rotate inout:v.npy")?;
    assert_eq!(
        fs::read(scratch.path("v.npy"))?,
        [&start[..], bytemuck::cast_slice(&values.map(|value| (value + 3) % 12))].concat()
    );

    scratch.launch(Place::Cpu, "main.hcf add out:a:b.npy:u8:2x3 out:e.npy:f64:0 null 0")?;
    let header = format!("{:117}\n", "{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3), }");
    let expected = [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &[0; 6]].concat();
    assert_eq!(fs::read(scratch.path("a:b.npy"))?, expected);
    assert!(String::from_utf8_lossy(&fs::read(scratch.path("e.npy"))?).contains("'shape': (0,)"));
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let scratch = Scratch::new()?;
    scratch.put_array("v.npy", "f4", &[1.0_f32; 4])?;
    let good = fs::read(scratch.path("v.npy"))?;
    let edited = |from: &str, to: &str| {
        let text = String::from_utf8_lossy(&good[10..128]).replace(from, to);
        [&good[..10], text.as_bytes(), &good[128..]].concat()
    };
    scratch.put("cut.npy", &good[..good.len() - 1])?;
    scratch.put("head.npy", &good[..40])?;
    scratch.put("big.npy", edited("<f4", ">f4"))?;
    scratch.put("objects.npy", edited("<f4", "|O8"))?;

    let mut object = main_object()?;
    object.kernels = vec![kernel("add", "p p p i4"), kernel("math", "p"), kernel("absent", "p")];
    scratch.put("wrong.hcf", object.write()?)?;

    for (words, expected) in [
        ("main.hcf nothing", "has no kernel `nothing`; it has:\n  0: add (object 18"),
        ("main.hcf re", "fits several kernels"),
        ("main.hcf 99", "has no kernel `99`"),
        ("main.hcf add null", "`add` takes 4 arguments, not 1"),
        ("main.hcf 6 null 1 2", "`groups` takes 1 argument"),
        ("main.hcf math 5 1", "argument 0 (`5`)"),
        (
            "main.hcf math null in:v.npy",
            "it is a buffer, but the parameter's type is floating-point",
        ),
        ("main.hcf math null i64:1", "it is an integer"),
        ("main.hcf math null f32:1", "takes a float of 8 bytes as parameter 1, not 4 bytes"),
        ("main.hcf scale null null 1e50 0", "`1e50` is not a number that fits f32"),
        ("main.hcf scale null null 1e999 0", "`1e999` is not a number that fits f32"),
        ("main.hcf math null f64:-1e999", "`-1e999` is not a number that fits f64"),
        ("main.hcf scale null null 1 5000000000", "is not a number that fits u32"),
        ("main.hcf places in:cut.npy", "cut.npy: its shape needs 16 bytes, but it has 15"),
        ("main.hcf places in:head.npy", "its header is cut short"),
        ("main.hcf places in:big.npy", "big-endian"),
        ("main.hcf places in:objects.npy", "`|O8` is not a number"),
        ("main.hcf places in:main.hcf", "it is not a .npy file"),
        ("main.hcf places out:o.npy:f32:4000000000x4000000000x9", "its shape is too large"),
        ("main.hcf places out:no/o.npy:i32:1", "cannot write no/o.npy"),
        ("--threads 2000 main.hcf places null", "a block has from 1 to 1024 threads"),
        ("--with none.so main.hcf places null", "none.so"),
        (
            "wrong.hcf add null null null 0",
            "parameter 3 is a value of 8 bytes in its code, but a value of 4",
        ),
        ("wrong.hcf math null", "its code takes 2 parameters, but its table has 1"),
        ("wrong.hcf absent null", "its image does not define it"),
    ] {
        scratch.refused(Place::Cpu, &format!("launch {words}"), &[expected])?;
    }
    Ok(())
}

#[test]
fn an_openmp_region_runs_on_the_cpu_and_on_a_gpu() -> Result<()> {
    let (scratch, program) = (Scratch::new()?, Program::new(source("region.c")));
    let for_gpu = program.clone().for_gpu("sm_80", &["--jit"])?;
    for (place, program) in [(Place::Cpu, program), (Place::Sim("nvidia"), for_gpu)] {
        fs::copy(program.build()?, scratch.path("program"))?;
        scratch.put_array("v.npy", "f8", &[1.0_f64; 6])?;
        scratch.launch(place, "--blocks 2 program weigh i32:5 inout:v.npy")?;
        assert_eq!(scratch.array::<f64>("v.npy")?, [1.0, 2.0, 3.0, 4.0, 1.0, 1.0], "{place:?}");
    }
    Ok(())
}
