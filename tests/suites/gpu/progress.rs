//! The sign of life during a long compilation or simulation.

use std::path::PathBuf;

use anyhow::Result;
use offramp_tests::Run;
use xtask::dist::Profile;
use xtask::shell::target;

use crate::fixtures::{StandIn, bundled, install, jit_program, printed};

fn slow_program() -> Result<PathBuf> {
    jit_program("slow.c", "sm_80")?.build()
}

#[test]
fn a_long_simulation_shows_a_sign_of_life_on_a_terminal_alone() -> Result<()> {
    let program: PathBuf = slow_program()?;
    let command: String = format!("'{}'", program.display());
    let on_terminal = Run::plain("script")
        .args(["--quiet", "--return", "--command", &command, "/dev/null"])
        .env("LD_LIBRARY_PATH", Profile::Release.lib())
        .env("OFFRAMP_DEVICES", "sim")
        .env("OFFRAMP_CACHE_DIR", target("test-cache"));

    let (shown, piped) = std::thread::scope(|scope| {
        let shown = scope.spawn(|| printed(on_terminal));
        let piped = Run::on_simulator(&program).and_then(|mut run| run.finish());
        (shown.join().expect("it does not panic"), piped)
    });
    let shown: String = shown?;
    for part in ["offramp: busy for ", " s: simulating launch ", "`spin_l5`, at block 1 of 1"] {
        assert!(shown.contains(part), "{shown}");
    }
    assert_eq!(piped?.stderr, "");
    Ok(())
}

#[test]
fn a_long_compilation_shows_one_in_a_log_if_asked() -> Result<()> {
    let slow = StandIn::new("slow-jit.sh")?;
    let plugin: &str = "libofframp_plugin_sim.so";
    install(&bundled().join(plugin), &slow.0.path().join(plugin))?;

    let run = Run::on_simulator(&jit_program("devices.c", "sm_80")?.build()?)?;
    let run = run.env("OFFRAMP_PLUGIN_PATH", slow.0.path()).env("OFFRAMP_PROGRESS", "1");
    let outcome = run.env("OFFRAMP_CACHE_DIR", slow.0.path().join("cache")).finish()?;
    outcome.said(&["offramp: busy for 3 s: the JIT is working out the "]).map(drop)
}
