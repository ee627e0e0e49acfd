//! What decides the size of a launch: OpenMP's variables for each device, and the compiler's record.

use anyhow::Result;
use offramp_tests::{Double, Outcome, Program, Run};
use xtask::dist::Profile;

const CONTROLS: &str = "process/controls.c";

fn with(run: Run, settings: &str) -> Result<Outcome> {
    let pairs = settings.split_whitespace().filter_map(|setting| setting.split_once('='));
    pairs.fold(run, |run, (name, value)| run.env(name, value)).finish()?.passed()
}

fn on_cpu(program: Program, plugin: &str) -> Result<Run> {
    Ok(Run::on(Profile::Checked, &program.build()?)?.env("OFFRAMP_DEVICES", plugin))
}

fn for_gpu(path: &str, arch: &str) -> Result<std::path::PathBuf> {
    Program::new(path).for_gpu(arch, &["--jit"])?.build()
}

#[test]
fn a_device_takes_the_most_specific_form_of_a_variable() -> Result<()> {
    let cases = [
        ("OMP_NUM_TEAMS_ALL=3 OMP_TEAMS_THREAD_LIMIT_ALL=1", "3 x 1\n3 x 1\nok\n"),
        (
            "OMP_NUM_TEAMS=9 OMP_NUM_TEAMS_ALL=7 OMP_NUM_TEAMS_DEV=5 OMP_NUM_TEAMS_DEV_1=3 \
             OMP_TEAMS_THREAD_LIMIT_ALL=2 OMP_TEAMS_THREAD_LIMIT_DEV_0=1",
            "5 x 1\n3 x 2\nok\n",
        ),
        (
            "OMP_NUM_TEAMS=4 OMP_NUM_TEAMS_DEV_0=2 OMP_TEAMS_THREAD_LIMIT=2 OMP_THREAD_LIMIT_DEV_1=1",
            "2 x 2\n4 x 1\nok\n",
        ),
    ];
    for (settings, expected) in cases {
        let mut runs: Vec<Run> = Vec::new();
        for path in [CONTROLS, "process/controls.f90"] {
            runs.push(on_cpu(Program::new(path), "cpu")?);
            runs.push(on_cpu(Program::new(path), "isolated")?);
            runs.push(Run::on_simulator(&for_gpu(path, "gfx90a")?)?);
        }
        for double in Double::BOTH {
            runs.push(Run::on_double(double, &for_gpu(CONTROLS, double.arch())?)?);
        }
        for (index, run) in runs.into_iter().enumerate() {
            // A CPU device shares this many threads among its teams, and otherwise one for each core.
            let Outcome { stdout, stderr, .. } = with(run.env("OMP_NUM_THREADS", "8"), settings)?;
            assert_eq!((&*stdout, &*stderr), (expected, ""), "run {index} with {settings}");
        }
    }
    Ok(())
}

#[test]
fn a_cpu_device_has_its_own_control_variables() -> Result<()> {
    let settings = "OMP_NUM_THREADS=2 OMP_NUM_THREADS_DEV_0=3 OMP_THREAD_LIMIT_DEV_0=5 \
        OMP_SCHEDULE_DEV=dynamic,4 OMP_SCHEDULE_DEV_1=Guided,7 OMP_MAX_ACTIVE_LEVELS_DEV_1=3 \
        OMP_DYNAMIC_DEV_1=true OMP_NUM_TEAMS_ALL=2 OMP_NUM_TEAMS_DEV_1=6";
    let expected = "schedule 2,4 levels 1 dynamic 0 teams 2 threads 3 of 5\n\
        schedule 3,7 levels 3 dynamic 1 teams 6 threads 2 of 9\n\
        host: teams 2 threads 2\nok\n";
    for plugin in ["cpu", "isolated"] {
        let outcome = with(on_cpu(Program::new(CONTROLS).flag("-DON_CPU"), plugin)?, settings)?;
        assert!(outcome.stdout.ends_with(expected) && outcome.stderr.is_empty(), "{outcome:?}");
    }
    Ok(())
}

#[test]
fn a_form_that_does_nothing_gets_one_warning() -> Result<()> {
    let cpu = || on_cpu(Program::new(CONTROLS), "cpu");
    let sim = || Run::on_simulator(&for_gpu(CONTROLS, "gfx90a")?);
    for (run, setting, warning) in [
        (cpu()?, "OMP_STACKSIZE_DEV=1M", "OMP_STACKSIZE_DEV has no effect on a CPU device"),
        (cpu()?, "OMP_NUM_TEAMS_ALL=many", "OMP_NUM_TEAMS_ALL=many is ignored"),
        (cpu()?, "OMP_SCHEDULE_DEV=static,0", "OMP_SCHEDULE_DEV=static,0 is ignored"),
        (cpu()?, "OMP_NUM_TEAMS_DEV_4=2", "OMP_NUM_TEAMS_DEV_4 had no effect"),
        (cpu()?, "OMP_NUM_TEAMS_DEV_X=2", "OMP_NUM_TEAMS_DEV_X had no effect"),
        (sim()?, "OMP_NUM_THREADS_ALL=2", "OMP_NUM_THREADS_ALL has no effect on a GPU"),
        (sim()?, "OMP_NUM_TEAMS_DEV=0", "OMP_NUM_TEAMS_DEV=0 is ignored"),
    ] {
        assert_eq!(with(run, setting)?.said(&[warning])?.stderr.lines().count(), 1, "{setting}");
    }
    Ok(())
}

#[test]
fn a_grid_of_several_dimensions_comes_from_the_record_alone() -> Result<()> {
    let program = Program::new("process/axes.c").for_gpu("gfx90a", &["--jit"])?;
    let program = program.flag("-fopenmp-extensions").flag("-Wl,--wrap=__tgt_target_kernel");
    Run::on_simulator(&program.build()?)?.finish()?.passed().map(drop)
}
