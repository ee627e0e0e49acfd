//! The kit for real GPUs, on the double.

use std::fs;

use anyhow::Result;
use offramp_tests::{Double, Program, Run, exam_code, gpu_programs, kit};

#[test]
fn its_script_runs_the_exam_the_programs_and_the_timings() -> Result<()> {
    let (double, folder) = (Double::Cuda, tempfile::tempdir()?);
    let (arch, programs) = (double.arch(), gpu_programs(double.arch())?);
    kit::build(folder.path(), &[arch.into()], env!("CARGO_BIN_EXE_exam").as_ref())?;
    for program in programs.iter().map(Program::new).chain([kit::timings()]) {
        program.with_twin(arch)?;
    }
    let code = folder.path().join(arch);
    Double::add_twin(
        &fs::read(code.join("exam.cubin"))?,
        &exam_code(arch, &["-emit-llvm", "-c"])?,
    )?;
    // Nothing of Offramp's may come from outside the kit.
    let script = |devices: &str| -> Result<_> {
        let run = Run::plain("sh")
            .args([folder.path().join("run.sh")])
            .args(["1"])
            .with_double(double)?;
        run.env("LD_LIBRARY_PATH", double.folder()?).env("DOUBLE_DEVICES", devices).finish()
    };

    let outcome = script("sm_86,sm_86")?;
    assert!(
        outcome.stdout.ends_with(&format!("\n{} passed, 0 failed\n", programs.len() + 1)),
        "{}",
        outcome.stdout
    );
    let timed = |work: &str| outcome.stdout.lines().filter(|line| line.starts_with(work)).count();
    assert_eq!(
        (outcome.status.code(), timed("launch "), timed("upload "), timed("download ")),
        (Some(0), 1, 5, 5)
    );

    script("sm_75")?.said(&["the kit has no code for sm_75"])?;
    script("")?.said(&["there is no NVIDIA GPU to test"])?;
    fs::remove_dir_all(code.join("programs"))?;
    fs::remove_file(code.join("timings"))?;
    let outcome = script(arch)?;
    assert!(
        outcome.status.code() == Some(1) && outcome.stdout.ends_with("1 passed, 2 failed\n"),
        "{outcome:?}"
    );
    Ok(())
}
