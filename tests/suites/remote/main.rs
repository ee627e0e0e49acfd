//! Remote devices, under Open MPI and MPICH and through a real `sshd`, all on this machine.

mod conformance;
mod failures;
mod features;
mod fixtures;
mod programs;

use std::process::ExitCode;

use anyhow::Result;
use libtest_mimic::{Arguments, Trial};

fn main() -> Result<ExitCode> {
    if let Some(checked) = conformance::as_candidate() {
        return checked.map(|()| ExitCode::SUCCESS);
    }

    let groups =
        [conformance::trials(), failures::trials(), features::trials(), programs::trials()?];
    let trials: Vec<Trial> = groups.into_iter().flatten().collect();
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);
    fixtures::stop_sshd();
    Ok(conclusion.exit_code())
}
