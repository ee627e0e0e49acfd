//! Each driver call fails in turn.

use std::ffi::CStr;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use offramp_core::image::Image;
use offramp_core::image::gpu::CodeContents;
use offramp_plugin::Driver;
use offramp_plugin::table::{
    Convention, Direction, Launch, Load, MemoryKind, Queue, Shape, SymbolKind,
};
use offramp_tests::{Double, Program, Run, extract_image, open_plugin, table_image};

use super::{error, plugin_file};

const OUT_OF_MEMORY: &str = "2";

fn call_count(run: Run) -> Result<usize> {
    let outcome = run.env("DOUBLE_LOG", "1").finish()?;
    ensure!(outcome.status.success(), "{outcome:?}");
    Ok(outcome.stderr.lines().filter(|line| line.starts_with("call ")).count())
}

#[test]
fn a_program_is_right_or_stops_with_the_drivers_error() -> Result<()> {
    for double in Double::BOTH {
        let program = Program::new("gpu-tools/dot.c").with_twin(double.arch())?;
        let base =
            || Run::plain(&program).env("OMP_TARGET_OFFLOAD", "mandatory").with_double(double);
        let run = || base().map(|run| run.env("DOUBLE_DEVICES", double.arch()));
        let mut stopped: usize = 0;
        for call in 1..=call_count(run()?)? {
            let outcome =
                run()?.env("DOUBLE_FAIL", call.to_string()).finish()?.said(&["double: failing"])?;
            if outcome.status.success() {
                outcome.passed()?;
            } else {
                outcome.said(&["offramp: error: ", &error(double, "UNKNOWN")]).context(call)?;
                stopped += 1;
            }
        }
        assert!(stopped > 50, "only {stopped} failures were noticed");
    }
    Ok(())
}

#[test]
fn a_program_outlasts_one_refusal_of_memory_anywhere() -> Result<()> {
    for double in Double::BOTH {
        let program = Program::new("gpu-tools/dot.c").with_twin(double.arch())?;
        let log = Run::on_double(double, &program)?.env("DOUBLE_LOG", "1").finish()?.stderr;
        let calls = log.lines().filter(|line| line.starts_with("call ")).zip(1..);
        let takes_memory =
            |name: &str| ["lloc", "Load", "Create", "Launch"].iter().any(|it| name.contains(it));
        for (name, call) in calls.filter(|(name, _)| takes_memory(name)) {
            let run = Run::on_double(double, &program)?.env("DOUBLE_FAIL", call.to_string());
            run.env("DOUBLE_ERROR", OUT_OF_MEMORY)
                .finish()?
                .said(&["failing"])?
                .passed()
                .context(name.to_owned())?;
        }
    }
    Ok(())
}

/// Gives something back when it is dropped, as the runtime would.
struct Undo<F: FnMut()>(F);

impl<F: FnMut()> Drop for Undo<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Uses nearly all of the table on the image of `dot.c`.
///
/// # Safety
/// The image must be that one.
unsafe fn exercise(driver: &Driver, image: &Image, name: &CStr) -> Result<()> {
    let none = || [][..].into();
    driver.start()?;
    driver.open(0).and(driver.open(1))?;

    // SAFETY: the caller's promise. Each block has a word, and outlives the work on it.
    unsafe {
        let load = Load {
            image: table_image(image),
            library: 0,
            entries: none(),
            bindings: [][..].into(),
            providers: [][..].into(),
        };
        let handle = driver.load_image(0, &load)?;
        let _module = Undo(|| driver.unload_image(0, handle));
        driver.link(0, handle, &[])?;
        let kernel =
            driver.find_symbol(0, handle, name, SymbolKind::Kernel)?.context("no kernel")?;
        let block = |device: i32, kind: MemoryKind| {
            let address = driver.allocate(device, 8, kind)?;
            anyhow::Ok((address, Undo(move || drop(driver.release(device, address, kind)))))
        };
        let (pinned, _pinned) = block(0, MemoryKind::Pinned)?;
        let (managed, _managed) = block(0, MemoryKind::Managed)?;
        let ((sum, _sum), (other, _other)) =
            (block(0, MemoryKind::Device)?, block(1, MemoryKind::Device)?);
        (pinned as *mut f64).write(6.0);
        (managed as *mut f64).write(7.0);
        let (mut result, mut queue) = (0.5f64, Queue::default());
        let at = &raw mut result as usize;
        let parameters = [1, sum, pinned, managed];
        let shape = Shape { has_teams: 1, ..Shape::single(Convention::EnvironmentFirst) };
        let started =
            (driver.copy(0, Direction::ToDevice, sum, at, 8, &mut queue)).and_then(|()| {
                driver.launch(
                    0,
                    kernel,
                    &Launch { parameters: parameters[..].into(), shape },
                    &mut queue,
                )
            });
        started.and(driver.synchronize(0, &mut queue))?;
        driver.copy_between((1, other), (0, sum), 8)?;
        // The upload must see what the download before it brings.
        let started = (driver.copy(1, Direction::ToHost, at, other, 8, &mut queue))
            .and_then(|()| driver.copy(1, Direction::ToDevice, managed, at, 8, &mut queue));
        started.and(driver.synchronize(1, &mut queue))?;
        assert_eq!((result, (managed as *const f64).read()), (42.5, 42.5));
    }
    Ok(())
}

/// Prints what is live after a run that may fail and one that must not.
fn exercise_twice(double: Double, image: &str) -> Result<()> {
    let image = Image::bare(&fs::read(image)?);
    let kernels = CodeContents::read(image.bytes())?.kernels;
    let name = std::ffi::CString::new(kernels.into_keys().next().context("no kernel")?)?;
    // SAFETY: the files are the project's own, and the image is that of `dot.c`.
    unsafe {
        let driver = Driver::new(open_plugin(&plugin_file(double))?)?;
        if let Err(why) = exercise(&driver, &image, &name) {
            ensure!(why.to_string().contains(&error(double, "UNKNOWN")), "{why}");
            // A device that cannot be described is not tried again.
            if driver.start().is_ok() && driver.describe(0).and(driver.describe(1)).is_ok() {
                exercise(&driver, &image, &name)?;
            }
        }
        let live =
            Library::new(double.soname())?.get::<extern "C" fn() -> usize>(b"double_live")?();
        println!("[{live} live]");
    }
    Ok(())
}

/// A driver counts its calls from the start of the process, so each failure is this test again.
#[test]
fn the_plugin_leaks_nothing_and_works_afterwards() -> Result<()> {
    if let Ok(image) = env::var("EXERCISE_IMAGE") {
        let is_cuda = env::var("OFFRAMP_DEVICES")? == Double::Cuda.plugin();
        return exercise_twice(if is_cuda { Double::Cuda } else { Double::Hip }, &image);
    }

    for double in Double::BOTH {
        let image = extract_image(&Program::new("gpu-tools/dot.c").with_twin(double.arch())?)?;
        let run = || {
            let name = "drivers::failures::the_plugin_leaks_nothing_and_works_afterwards";
            let run = Run::plain(env::current_exe()?).args(["--exact", "--nocapture", name]);
            let run = run.with_double(double)?.env("DOUBLE_DEVICES", [double.arch(); 2].join(","));
            anyhow::Ok(run.env("EXERCISE_IMAGE", &image))
        };
        let live = |mut run: Run| -> Result<usize> {
            let outcome = run.finish()?;
            let count =
                outcome.stdout.split_once(" live]").and_then(|(text, _)| text.rsplit('[').next());
            count.and_then(|count| count.parse().ok()).with_context(|| format!("{outcome:?}"))
        };
        // The heap and the console, and on each device a stream with its staging, one with a reduction's buffer.
        let kept = live(run()?)?;
        assert_eq!(kept, 7);
        for call in 1..=call_count(run()?)? {
            let left = live(run()?.env("DOUBLE_FAIL", call.to_string()))?;
            assert!(left <= kept, "{left} are live after call {call} of {double:?} has failed");
        }
    }
    Ok(())
}
