//! `offramp inspect` and `offramp launch` on this program's own kernels.

use std::{env, fs};

use anyhow::{Result, ensure};
use offramp_tests::offramp;
use tempfile::TempDir;
use xtask::shell::target;

#[test]
fn the_command_shows_and_launches_a_rust_kernel() -> Result<()> {
    let (folder, program) = (TempDir::new()?, env::current_exe()?);
    let run = |vendor: &str, command: &str, words: &str| {
        let run = offramp()?.folder(folder.path()).env("OFFRAMP_CACHE_DIR", target("test-cache"));
        let run = run.env("OFFRAMP_DEVICES", "sim").env("OFFRAMP_SIM_VENDOR", vendor);
        let outcome = run.args([command]).args([&program]).args(words.split(' ')).finish()?;
        ensure!(outcome.status.success(), "{}", outcome.stderr);
        Ok(outcome.stdout)
    };
    let report = run("amd", "inspect", "--extract images")?;
    for part in ["Rust, bitcode", "nvptx64-nvidia-cuda", " kernels::echo\n", "0 (sim)"] {
        assert!(report.contains(part), "`{part}` is not in:\n{report}");
    }
    for vendor in ["nvidia", "amd"] {
        run(vendor, "launch", "count_visits --threads 4 out:visits.npy:u32:3")?;
        assert!(
            fs::read(folder.path().join("visits.npy"))?.ends_with(bytemuck::cast_slice(&[1, 2, 3]))
        );
        let values = format!("u8:4 bytes:{} u128:100 bytes:09000200", "ab".repeat(32));
        run(vendor, "launch", &format!("echo {values} out:particle.npy:u8:32 out:sum.npy:c128:1"))?;
        assert!(fs::read(folder.path().join("particle.npy"))?.ends_with(&[0xAB; 32]));
        assert!(fs::read(folder.path().join("sum.npy"))?.ends_with(&32_u128.to_le_bytes()));
    }
    Ok(())
}
