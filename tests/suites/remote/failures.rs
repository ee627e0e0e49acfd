//! Servers that die, stall or never start, programs that end badly, and command lines that cannot work.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use offramp_tests::{Outcome, Program, Run, offramp, place_of};
use xtask::remote::Mpi;

use crate::fixtures::{
    BOTH, MPICH, OPEN_MPI, SCENES, Transport, command, host, leaves_no_server, login, servers_of,
    trials,
};

pub fn trials() -> Vec<Trial> {
    let mut trials: Vec<Trial> = trials![
        BOTH => [
            a_kernels_fault_names_its_host_and_line,
            the_programs_status_is_the_jobs,
            a_killed_program_leaves_no_server,
        ],
        [OPEN_MPI] => [
            a_program_that_calls_mpi_is_refused,
            a_program_that_never_offloads_ends_the_job,
            a_second_program_of_one_job_is_refused,
            a_missing_library_is_explained,
        ],
        [MPICH] => [the_programs_status_is_the_jobs, a_program_that_never_offloads_ends_the_job],
        [Transport::Ssh] => [
            a_server_that_does_not_start_is_named,
            another_version_is_refused,
            a_server_stops_at_nonsense,
            options_that_cannot_work_are_refused,
        ],
    ];

    let moments =
        BOTH.into_iter().flat_map(|it| ["kernel", "from-host", "to-host"].map(|at| (it, at)));
    for (transport, moment) in moments.chain([(OPEN_MPI, "from-peer"), (OPEN_MPI, "to-peer")]) {
        trials.push(transport.trial(&format!("killed/{moment}"), move |it| is_killed(it, moment)));
        trials
            .push(transport.trial(&format!("stopped/{moment}"), move |it| is_stopped(it, moment)));
    }
    trials
}

/// Fails unless the run fails, before the suite's own limit, and says each of `parts`.
fn fails(mut run: Run, parts: &[&str]) -> Result<Outcome> {
    let outcome: Outcome = run.finish()?.said(parts)?;
    ensure!(!outcome.status.success() && !outcome.stdout.ends_with("ok\n"), "{outcome:?}");
    Ok(outcome)
}

fn is_killed(transport: Transport, moment: &str) -> Result<()> {
    let report: String = match transport {
        Transport::Ssh => format!("the server on {} has died", transport.first_server()?),
        Transport::Mpi(_) => format!("rank 1: error: the server on {} has died (signal: 9", host()),
    };
    leaves_no_server(&fails(transport.scene(&[], &format!("{moment} kill"))?, &[&report])?)
}

fn is_stopped(transport: Transport, moment: &str) -> Result<()> {
    let outcome: Outcome =
        transport.scene(&["--timeout", "2"], &format!("{moment} stop"))?.finish()?;
    if transport == Transport::Ssh {
        // Nothing can end a stopped process on another machine, but it must end once it runs again.
        // SAFETY: the process is this test's own server.
        unsafe { libc::kill(servers_of(&outcome)?[0], libc::SIGCONT) };
    }
    leaves_no_server(&outcome)?;
    ensure!(!outcome.status.success(), "{outcome:?}");
    let report: String =
        format!("the server on {} has not answered for 2 s", transport.first_server()?);
    outcome.said(&[&report]).map(drop)
}

fn a_kernels_fault_names_its_host_and_line(transport: Transport) -> Result<()> {
    let (server, place) = (transport.first_server()?, place_of(SCENES, "the bad write")?);
    let outcome = fails(transport.scene(&[], "faults")?, &[&server, "writes to 0x10", &place])?;
    ensure!(outcome.stdout.contains("last words"), "{outcome:?}");
    leaves_no_server(&outcome)
}

fn the_programs_status_is_the_jobs(transport: Transport) -> Result<()> {
    for scene in ["exits", "exits-amid-launches"] {
        let outcome: Outcome = transport.scene(&[], scene)?.finish()?;
        ensure!(
            outcome.status.code() == Some(3) && !outcome.stderr.contains("error"),
            "{outcome:?}"
        );
        leaves_no_server(&outcome)?;
    }
    Ok(())
}

fn a_killed_program_leaves_no_server(transport: Transport) -> Result<()> {
    let outcome: Outcome = transport.scene(&[], "is-killed")?.finish()?;
    let signal: Option<i32> = std::os::unix::process::ExitStatusExt::signal(&outcome.status);
    ensure!(signal == Some(9) || outcome.status.code() == Some(128 + 9), "{outcome:?}");
    leaves_no_server(&outcome)
}

/// Behind `env`, only the plugin can tell.
fn a_program_that_calls_mpi_is_refused(transport: Transport) -> Result<()> {
    let halo = Mpi::compiler_flags().iter().fold(Program::new("tools/halo.c"), Program::flag);
    let halo: PathBuf = halo.build()?;
    fails(transport.run(1, &[], &halo)?, &["uses MPI itself", "--bind-rank"])?;
    let wrapped: Run = transport.offramp("run", 1)?.args(["env"]).args([halo]);
    fails(wrapped, &["uses MPI itself", "--bind-rank"]).map(drop)
}

fn a_program_that_never_offloads_ends_the_job(transport: Transport) -> Result<()> {
    let outcome: Outcome = transport.offramp("run", 2)?.args(["true"]).finish()?;
    ensure!(outcome.status.success(), "{outcome:?}");
    outcome.said(&["nothing was run remotely"])?;

    let outcome: Outcome = transport.offramp("run", 2)?.args(["/no/such/program"]).finish()?;
    ensure!(outcome.status.code() == Some(127), "{outcome:?}");
    Ok(())
}

fn a_second_program_of_one_job_is_refused(transport: Transport) -> Result<()> {
    let run: Run = transport.offramp("run", 1)?.args(["sh", "-c", r#""$0" prints && "$0" prints"#]);
    let outcome = fails(run.args([Program::new(SCENES).build()?]), &["another process has had"])?;
    ensure!(outcome.stdout.matches("raw").count() == 1, "{outcome:?}");
    Ok(())
}

fn a_missing_library_is_explained(transport: Transport) -> Result<()> {
    let run: Run = transport.scene(&[], "prints")?.env("OFFRAMP_MPI_LIBRARY", "/no/libmpi.so");
    fails(run, &["cannot load an MPI library", "/no/libmpi.so"]).map(drop)
}

/// The program, which must not run on this machine's devices instead.
fn via(command: &str, options: &[&str]) -> Result<Run> {
    let run: Run = offramp()?.args(["run", "--via", command]).args(options);
    Ok(run.args([Program::new("demo/heat.c").build()?]))
}

fn a_server_that_does_not_start_is_named(_: Transport) -> Result<()> {
    let login: String = login()?;
    let missing: String = format!("{login} env PATH=/nowhere");
    fails(via(&missing, &[])?, &[&format!("`{missing}` did not start"), "install Offramp there"])?;
    fails(offramp()?.args(["devices", "--via", &missing]), &["install Offramp there"])?;

    let silent: String = format!("{login} 'cat > /dev/null;'");
    fails(via(&silent, &["--timeout", "1"])?, &[&format!("`{silent}` has not answered for 1 s")])?;
    fails(
        via("exit 255;", &[])?,
        &["`exit 255;` did not start: its command exited with status 255"],
    )?;
    fails(via("yes", &[])?, &["`yes` does not speak"])?;
    for plugin in ["cuda", "../cpu"] {
        fails(
            via(&login, &["--device", plugin])?,
            &[&host(), &format!("plugin {plugin} is skipped")],
        )?;
    }
    Ok(())
}

/// The greeting is 13 bytes, of which the last is the version. This changes it on its way.
fn another_version_is_refused(_: Transport) -> Result<()> {
    let filter: &str =
        r"{ dd bs=1 count=12; dd bs=1 count=1 of=/dev/null; printf '\143'; cat; } 2>/dev/null";
    let parts = [&*format!("on {} speaks version", host()), "speaks version 99"];
    fails(via(&format!("{filter} | {}", login()?), &[])?, &parts).map(drop)
}

fn a_server_stops_at_nonsense(_: Transport) -> Result<()> {
    let run: Run = Run::plain("sh").args(["-c", &format!("yes | {} offramp serve", login()?)]);
    let report: String = format!("the server on {} stops: a message is malformed", host());
    assert_eq!(fails(run, &[&report])?.status.code(), Some(2));
    Ok(())
}

fn options_that_cannot_work_are_refused(_: Transport) -> Result<()> {
    for (options, reason) in [
        ("--mpi", "--mpi needs a launcher"),
        ("--mpi --bind-rank", "--bind-rank is for"),
        ("--via x --check", "--check runs only on this machine"),
        ("--via x --timeout 0", "invalid value"),
        ("--via=", "one line"),
        ("--remote-only", "required"),
    ] {
        fails(
            Run::plain(command()).args(["run"]).args(options.split(' ')).args(["true"]),
            &[reason],
        )?;
    }
    Ok(())
}
