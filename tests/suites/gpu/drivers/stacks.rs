//! A thread's stack is sized from the image.

use anyhow::Result;
use offramp_tests::{Double, Program, Run, images_in};

use crate::fixtures::{jit_program, source};

/// Each size that the plugin sets. The double also refuses a kernel of unknown needs under the default.
fn limits(run: Run) -> Result<Vec<usize>> {
    let log = run.env("DOUBLE_LOG", "1").finish()?.passed()?.stderr;
    log.lines().filter_map(|line| line.strip_prefix("limit 0 ")).map(|it| Ok(it.parse()?)).collect()
}

#[test]
fn it_is_raised_only_for_an_image_that_needs_it_and_never_lowered() -> Result<()> {
    for double in Double::BOTH {
        let plain = jit_program("saxpy.c", double.arch())?.build()?;
        assert_eq!(limits(Run::on_double(double, &plain)?)?, [0usize; 0]);

        let finished = Program::new(source("greedy.c")).with_twin(double.arch())?;
        for recursive in [jit_program("greedy.c", double.arch())?.build()?, finished] {
            let run = || Run::on_double(double, &recursive).map(|it| it.args(["recurse", "2"]));
            let set = limits(run()?)?;
            assert!(matches!(set[..], [3072..=12_288]), "{set:?}");
            assert_eq!(limits(run()?.env("DOUBLE_STACK", "65536"))?, [0usize; 0]);
            assert_eq!(limits(run()?.env("LIBOMPTARGET_STACK_SIZE", "20K"))?, [20_480]);
        }
    }
    Ok(())
}

#[test]
fn it_has_room_for_a_large_frame_that_is_called_through_a_pointer() -> Result<()> {
    for double in Double::BOTH {
        let program = Program::new(source("large-frame.c"));
        // Otherwise clang moves an array off the stack, in case other threads get its address.
        let with = |program: Program| program.flag("-fopenmp-cuda-mode");
        let bitcode = with(program.clone().twin(double.arch())?).build()?;
        let finished = with(program.natively(double.arch())?).build()?;
        Double::add_twin(images_in(&finished)?[0].bytes(), images_in(&bitcode)?[0].bytes())?;
        // nvlink works this one out, so a cubin needs nothing.
        for executable in [bitcode].into_iter().chain(double.pick(None, Some(finished))) {
            let set = limits(Run::on_double(double, &executable)?)?;
            assert!(matches!(set[..], [30_000..40_000]), "{set:?}");
        }
    }
    Ok(())
}
