//! What works on remote devices, and what it costs in round trips.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use offramp_tests::{Double, Outcome, Program, Run, offramp, place_of};
use serde_json::Value;
use tempfile::TempDir;
use xtask::remote::Mpi;
use xtask::remote::bench::{recording_via, requests_in};

use crate::fixtures::{BOTH, MPICH, OPEN_MPI, Transport, host, login, trials};

const STENCIL: &str = "remote/stencil.c";

pub fn trials() -> Vec<Trial> {
    trials![
        BOTH => [
            a_stencil_is_split_among_four_cpus,
            a_stencil_is_split_among_four_simulators,
            devices_are_listed_first_with_their_hosts,
            output_keeps_its_place,
            a_busy_server_answers_and_is_not_given_up,
            many_nowait_regions_run_at_once,
            threads_share_the_servers,
            large_copies_take_no_more_memory,
            a_profile_and_a_trace_are_made,
        ],
        [OPEN_MPI] => [ranks_share_out_a_nodes_gpus, a_stencil_is_split_among_cuda_doubles],
        [Transport::Mpi(Mpi::OpenTcp), MPICH] => [
            a_stencil_is_split_among_four_cpus,
            threads_share_the_servers,
            large_copies_take_no_more_memory,
        ],
        [Transport::Ssh] => [
            one_server_offers_all_its_gpus,
            gpu_code_imports_from_libraries,
            fortran_output_comes_back,
            settings_for_devices_travel,
            a_login_script_may_print,
            shared_memory_is_declined_with_the_reason,
            a_region_is_one_request,
            loading_takes_no_request_for_each_kernel,
        ],
    ]
}

fn for_simulator(path: &str) -> Result<PathBuf> {
    Program::new(path).for_gpu("sm_80", &["--jit"])?.build()
}

fn a_stencil_is_split_among_four_cpus(transport: Transport) -> Result<()> {
    let run: Run = transport.run(4, &[], &Program::new(STENCIL).build()?)?;
    run.args(["4"]).finish()?.passed().map(drop)
}

fn a_stencil_is_split_among_four_simulators(transport: Transport) -> Result<()> {
    let run: Run = transport.run(4, &["--device", "sim"], &for_simulator(STENCIL)?)?;
    run.args(["4"]).finish()?.passed().map(drop)
}

/// The program's own process gets no GPU, even without `--remote-only`.
fn a_stencil_is_split_among_cuda_doubles(transport: Transport) -> Result<()> {
    let run: Run = transport.offramp("run", 4)?.with_double(Double::Cuda)?;
    run.args([for_simulator(STENCIL)?]).args(["4"]).finish()?.passed().map(drop)
}

/// The copies between its devices are its own business.
fn one_server_offers_all_its_gpus(_: Transport) -> Result<()> {
    let quoted =
        |(name, value): (&str, std::ffi::OsString)| format!(" {name}=\\'{}\\'", value.display());
    let settings: String = Double::Cuda.environment()?.into_iter().map(quoted).collect();
    let via: String = format!("{} env{settings}", login()?);
    let run: Run = offramp()?.args(["run", "--via", &via, "--"]).args([for_simulator(STENCIL)?]);
    run.args(["4"]).env("OMP_TARGET_OFFLOAD", "mandatory").finish()?.passed().map(drop)
}

/// Each device's plugin, and the plugin that its server runs it with.
fn listed(run: Run) -> Result<Vec<String>> {
    let outcome: Outcome = run.args(["--json"]).finish()?;
    ensure!(outcome.status.success(), "{outcome:?}");
    let listing: Value = serde_json::from_str(&outcome.stdout)?;
    let devices: &[Value] = listing["devices"].as_array().context("no devices")?;
    ensure!(devices.iter().all(|device| device["host"] == host()), "{listing}");
    Ok(devices
        .iter()
        .map(|it| format!("{} {}", it["plugin"], it["served_by"]).replace('"', ""))
        .collect())
}

fn devices_are_listed_first_with_their_hosts(transport: Transport) -> Result<()> {
    let devices = listed(transport.offramp("devices", 2)?.env("OFFRAMP_CPU_DEVICES", "1"))?;
    assert_eq!(devices, ["remote cpu", "remote cpu", "cpu null"]);

    let table: String = transport.offramp("devices", 1)?.args(["--device", "sim"]).finish()?.stdout;
    let rows: Vec<Vec<&str>> =
        table.lines().map(|it| it.split_whitespace().take(3).collect()).collect();
    assert_eq!(
        rows[..3],
        [["DEVICE", "HOST", "PLUGIN"], ["0", &host(), "sim"], ["1", "(local)", "sim"]]
    );
    Ok(())
}

fn ranks_share_out_a_nodes_gpus(transport: Transport) -> Result<()> {
    let with =
        |servers: usize| listed(transport.offramp("devices", servers)?.with_double(Double::Cuda)?);
    assert_eq!(with(3)?, ["remote cuda"; 4]);
    assert_eq!(with(5)?, [&["remote cuda"; 4][..], &["remote cpu"]].concat());
    Ok(())
}

fn output_keeps_its_place(transport: Transport) -> Result<()> {
    let expected: String = (0..3).map(|i| format!("host {i}\nkernel {i}\n")).collect();
    assert_eq!(transport.scene(&[], "prints")?.finish()?.stdout, expected + "raw\n");

    let source: &str = "remote/gpu-output.c";
    let outcome = transport.run(1, &["--device", "sim"], &for_simulator(source)?)?.finish()?;
    ensure!(
        outcome.stdout.starts_with("host\nkernel 7\n") && !outcome.status.success(),
        "{outcome:?}"
    );
    let parts = [
        transport.first_server()?,
        "invalid address 0x10".into(),
        place_of(source, "the bad write")?,
    ];
    outcome.said(&parts.each_ref().map(String::as_str)).map(drop)
}

fn fortran_output_comes_back(transport: Transport) -> Result<()> {
    for level in ["-O0", "-O2"] {
        let program: PathBuf = Program::new("remote/prints.f90").flag(level).build()?;
        let outcome: Outcome = transport.run(1, &[], &program)?.finish()?;
        ensure!(outcome.status.success() && outcome.stdout == "kernel 20 F\n", "{outcome:?}");
    }
    Ok(())
}

fn gpu_code_imports_from_libraries(transport: Transport) -> Result<()> {
    let program: PathBuf = for_simulator("libraries/imports-follow-a-chain-of-three")?;
    transport.run(4, &["--device", "sim"], &program)?.finish()?.passed().map(drop)
}

fn a_busy_server_answers_and_is_not_given_up(transport: Transport) -> Result<()> {
    transport.scene(&["--timeout", "2"], "overlaps")?.finish()?.passed().map(drop)
}

fn many_nowait_regions_run_at_once(transport: Transport) -> Result<()> {
    transport.scene(&[], "gathers")?.finish()?.passed().map(drop)
}

fn threads_share_the_servers(transport: Transport) -> Result<()> {
    transport.scene(&[], "crowds")?.finish()?.passed().map(drop)
}

fn large_copies_take_no_more_memory(transport: Transport) -> Result<()> {
    let outcome: Outcome = transport.scene(&[], "copies")?.finish()?.passed()?;
    if transport == Transport::Mpi(Mpi::OpenTcp) {
        ensure!(outcome.stdout.contains("\n0 MiB between, 96 MiB in all"), "{outcome:?}");
    }
    outcome.said(&[&transport.first_server()?, "are not its memory"]).map(drop)
}

fn settings_for_devices_travel(transport: Transport) -> Result<()> {
    transport.scene(&[], "settings")?.env("OMP_NUM_TEAMS_DEV_0", "3").finish()?.passed().map(drop)
}

fn a_profile_and_a_trace_are_made(transport: Transport) -> Result<()> {
    let (folder, program) = (TempDir::new()?, Program::new(STENCIL).build()?);
    let run: Run = transport.run(2, &["--profile", "--trace", "run.json"], &program)?;
    let outcome: Outcome = run.args(["2"]).folder(folder.path()).finish()?.passed()?;
    outcome.said(&["offramp: profile of main", "device to device"])?;

    let trace: Value = serde_json::from_slice(&fs::read(folder.path().join("run.json"))?)?;
    let events: &[Value] =
        trace.as_array().or(trace["traceEvents"].as_array()).context("no events")?;
    let is_kernel = |event: &&Value| event["cat"] == "kernel" && event["ph"] != "E";
    assert_eq!(events.iter().filter(is_kernel).count(), 2 * 10);
    Ok(())
}

fn a_login_script_may_print(_: Transport) -> Result<()> {
    let via: String = format!("{} 'echo Welcome to offramp serve;'", login()?);
    let run: Run = offramp()?.args(["run", "--remote-only", "--via", &via, "--"]);
    run.args([Program::new(STENCIL).build()?]).args(["1"]).finish()?.passed().map(drop)
}

/// It then runs on this machine's devices.
fn shared_memory_is_declined_with_the_reason(transport: Transport) -> Result<()> {
    let program: PathBuf = Program::new("mapping/shared-memory-maps-make-no-copies.c").build()?;
    let outcome: Outcome = transport.offramp("run", 1)?.args([program]).finish()?.passed()?;
    outcome.said(&["no remote device can run", "unified_shared_memory"])?;

    let program: PathBuf =
        Program::new("routines/llvm-alloc-routines-give-usable-memory.c").build()?;
    transport.run(1, &[], &program)?.finish()?.said(&["shares no memory with the host"]).map(drop)
}

fn requests_of(program: &Path, arguments: &[&str]) -> Result<usize> {
    let folder = TempDir::new()?;
    let record: PathBuf = folder.path().join("requests");
    let run: Run =
        offramp()?.args(["run", "--remote-only", "--via", &recording_via(&record), "--"]);
    let outcome: Outcome = run.args([program]).args(arguments).finish()?;
    ensure!(outcome.status.success(), "{outcome:?}");
    requests_in(&record)
}

fn a_region_is_one_request(_: Transport) -> Result<()> {
    let program: PathBuf = Program::new("remote/speed.c").build()?;
    for scenario in ["resident", "arrays"] {
        let few: usize = requests_of(&program, &[scenario, "1"])?;
        assert_eq!(requests_of(&program, &[scenario, "101"])?, few + 100, "{scenario}");
    }
    Ok(())
}

fn loading_takes_no_request_for_each_kernel(_: Transport) -> Result<()> {
    let requests = |kernels: usize| {
        let program = Program::new("remote/many-kernels.c").flag("-O0");
        requests_of(&program.flag(format!("-DKERNELS={kernels}")).build()?, &[])
    };
    // Hello, start, rank, load, one slab, two regions, and leave.
    assert_eq!([requests(10)?, requests(100)?], [8; 2]);
    Ok(())
}
