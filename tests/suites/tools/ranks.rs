//! `offramp run --bind-rank`, and what each rank of a job reports.

use std::path::Path;

use anyhow::Result;
use offramp_tests::{Program, Run, place_of};
use tempfile::TempDir;
use xtask::dist::Profile;

use crate::fixtures::{events, habit, rows};

const OPEN_MPI: &str = "/usr/lib/x86_64-linux-gnu/openmpi";

/// Two ranks of `offramp run`, which talk over loopback only.
fn two_ranks(options: &[&str], program: &Path) -> Run {
    let launcher = "--allow-run-as-root --oversubscribe --bind-to none -n 2 --mca plm isolated \
        --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo";
    let run = Run::plain("mpirun.openmpi").args(launcher.split_whitespace());
    let run =
        run.args([Profile::Release.folder().join("bin/offramp")]).args(["run", "--bind-rank"]);
    run.args(options).args(["--"]).args([program]).env("OMP_TARGET_OFFLOAD", "mandatory")
}

#[test]
fn two_ranks_swap_halos_on_their_own_devices() -> Result<()> {
    let flags = [format!("-I{OPEN_MPI}/include"), format!("-L{OPEN_MPI}/lib"), "-lmpi".into()];
    let program = flags.iter().fold(Program::new("tools/halo.c"), Program::flag).build()?;
    let folder = TempDir::new()?;
    let run = two_ranks(&["--device", "cpu", "--profile", "--trace", "halo.json"], &program);
    let outcome = run.folder(folder.path()).finish()?.passed()?;
    let kernels = rows(&outcome.stderr, &place_of("tools/halo.c", "one step")?);
    assert_eq!(kernels.iter().filter(|row| row.starts_with("50 0 B 200 B main_l")).count(), 2);
    for rank in 0..2 {
        assert!(
            outcome.stdout.contains(&format!("rank {rank} on device {rank} ok")),
            "{outcome:?}"
        );
        assert!(outcome.stderr.contains(&format!("offramp: rank {rank}: profile of")));
        let events = events(&folder.path().join(format!("halo.rank{rank}.json")))?;
        assert_eq!(events[0]["args"]["name"], format!("main rank {rank}"));
        assert!(
            events.len() > 50 && events[1..].iter().all(|event| event["args"]["device"] == rank)
        );
    }
    assert_eq!(folder.path().read_dir()?.count(), 2);
    Ok(())
}

#[test]
fn ranks_share_the_jit_cache() -> Result<()> {
    let program = Program::new("gpu-tools/saxpy.c").for_gpu("sm_80", &["--jit"])?.flag("-O2");
    let cache = TempDir::new()?;
    let run = two_ranks(&["--device", "sim", "--profile"], &program.build()?);
    let outcome = run.env("OFFRAMP_CACHE_DIR", cache.path()).finish()?.passed()?;
    assert_eq!(outcome.stderr.matches("KERNEL").count(), 2, "{outcome:?}");
    // The image's symbols, and its code.
    assert_eq!(cache.path().read_dir()?.count(), 2);
    Ok(())
}

#[test]
fn each_launchers_local_rank_picks_the_default_device() -> Result<()> {
    let cases: [(&[(&str, &str)], usize); 6] = [
        (&[("OMPI_COMM_WORLD_LOCAL_RANK", "1"), ("OMPI_COMM_WORLD_RANK", "6")], 1),
        (&[("MPI_LOCALRANKID", " 2 ")], 2),
        (&[("SLURM_LOCALID", "3")], 3),
        (&[("SLURM_LOCALID", "6")], 2),
        (&[("SLURM_LOCALID", "0"), ("OMPI_COMM_WORLD_LOCAL_RANK", "3")], 3),
        (&[("SLURM_LOCALID", "1"), ("MPI_LOCALRANKID", ""), ("OMP_DEFAULT_DEVICE", "2")], 1),
    ];
    for (settings, device) in cases {
        let run = habit(&["--bind-rank"], "defaults")?;
        let outcome =
            settings.iter().fold(run, |run, (name, value)| run.env(name, value)).finish()?;
        assert_eq!((outcome.stdout, outcome.stderr), (format!("device {device}\nok\n"), "".into()));
    }
    Ok(())
}

#[test]
fn nothing_is_bound_unasked_or_without_a_launcher() -> Result<()> {
    let unasked = habit(&[], "defaults")?.env("SLURM_LOCALID", "3").finish()?;
    let alone = habit(&["--bind-rank"], "defaults")?.finish()?.said(&["no launcher"])?;
    assert_eq!([unasked.stdout, alone.stdout], ["device 0\nok\n"; 2]);
    Ok(())
}
