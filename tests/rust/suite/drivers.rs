//! What Rust programs ask of the vendors' drivers, and of LLVM.

use anyhow::{Context, Result, ensure};
use offramp::{Error, Grid};
use offramp_tests::{Double, Outcome, Run};

use crate::devices::{Kind, device, passing};
use crate::packages::{add_twins, example};

fn on_double(double: Double, name: &str) -> Result<Run> {
    add_twins(&example(name))?;
    Kind::Doubled(double).select(Run::plain(example(name)))
}

fn succeeded(run: &mut Run, plugin: &str) -> Result<Outcome> {
    let outcome: Outcome = run.finish()?;
    let has_ended_well: bool = outcome.stdout.ends_with(&format!("ok on {plugin}\n"));
    ensure!(outcome.status.success() && has_ended_well, "{outcome:?}");
    Ok(outcome)
}

#[test]
fn a_radix_sort_on_a_stream_waits_once_and_allocates_a_handful_of_times() -> Result<()> {
    for double in Double::BOTH {
        let mut run: Run = on_double(double, "radix-sort")?.env("DOUBLE_LOG", "1");
        let log: String = succeeded(&mut run, double.plugin())?.stderr;
        let count = |text: &str, words: &[&str]| {
            text.lines().filter(|line| words.iter().any(|word| line.contains(word))).count()
        };

        // The first launch loads the image, which has waits of its own.
        let (_, sorting) = log.split_once("LaunchKernel").context("nothing was launched")?;
        assert_eq!((count(&log, &["LaunchKernel"]), count(sorting, &["Synchronize"])), (96, 1));
        let allocations: usize = count(&log, &["Alloc", "Malloc"]);
        assert!(allocations <= 8, "{allocations} allocations:\n{log}");
    }
    Ok(())
}

#[test]
fn cudarc_shares_a_buffer_and_a_stream() -> Result<()> {
    let mut run: Run = on_double(Double::Cuda, "with-cudarc")?.env("DOUBLE_LOG", "1");
    let log: String = succeeded(&mut run, "cuda")?.stderr;
    // Only the stream's order puts cudarc's copy after the kernel.
    let (_, after) = log.split_once("call cuLaunchKernel").context("nothing was launched")?;
    let first = after.lines().find(|line| line.contains("Memcpy") || line.contains("Synchronize"));
    assert_eq!(first, Some("call cuMemcpyDtoHAsync"));
    Ok(())
}

fn without_llvm(run: Run, double: Double) -> Run {
    let run: Run = run.env("OFFRAMP_LLVM", "/nonexistent").env("DOUBLE_OWN_LLVM", "1");
    run.env("OFFRAMP_DEVICES", format!("{},cpu", double.plugin()))
}

#[test]
fn ready_made_images_need_no_llvm() -> Result<()> {
    for double in Double::BOTH {
        let mut run: Run = without_llvm(on_double(double, "softmax")?, double);
        assert_eq!(succeeded(&mut run, double.plugin())?.stderr, "");
    }
    Ok(())
}

#[test]
fn a_gpu_that_is_passed_over_for_want_of_llvm_gets_a_warning() -> Result<()> {
    for double in Double::BOTH {
        let mut run: Run = without_llvm(on_double(double, "saxpy")?, double);
        let start =
            format!("warning: kernels run on the CPU and not on {} device 0", double.plugin());
        succeeded(&mut run, "cpu")?.said(&[&start, "OFFRAMP_LLVM=/nonexistent lacks"])?;
    }
    let mut without_gpu: Run = Run::plain(example("saxpy")).env("OFFRAMP_LLVM", "/nonexistent");
    assert_eq!(succeeded(&mut without_gpu, "cpu")?.stderr, "");
    Ok(())
}

/// The test below runs this on the doubles too.
#[test]
fn a_panic_on_a_stream_reaches_whoever_waits() -> Result<()> {
    let stream = device().stream();
    let (values, mut out) = (stream.upload(&[13])?, stream.zeros(1)?);
    let launched = stream.launch(Grid::new(1, 1), kernels::gather(&values, &mut out));
    let failures = match stream.device().plugin() {
        "cuda" | "amdgpu" => {
            launched.map(|()| vec![out.to_vec().map(drop), stream.synchronize()])?
        }
        _ => vec![launched],
    };
    for failure in failures {
        let is_named =
            matches!(&failure, Err(Error::Panic { message, .. }) if message == "13 is unlucky");
        assert!(is_named, "{failure:?}");
    }
    Ok(())
}

#[test]
fn a_gpus_stream_reports_a_panic_later() -> Result<()> {
    let test = ["--exact", "drivers::a_panic_on_a_stream_reaches_whoever_waits"];
    Double::BOTH.into_iter().try_for_each(|double| passing(Kind::Doubled(double), &test).map(drop))
}
