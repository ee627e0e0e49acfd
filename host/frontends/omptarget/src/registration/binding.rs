//! `OFFRAMP_BIND_RANK`: giving each rank on a node a default device of its own.
//!
//! A launcher cannot do this, since the devices depend on the program's images.

use std::sync::atomic::{AtomicBool, Ordering};

use offramp_runtime::internal::{Device, Runtime};
use offramp_system::rank;

use crate::{libomp, log};

/// Sets the default device, the first time that there is any device.
pub(crate) fn bind(runtime: &Runtime) {
    static IS_BOUND: AtomicBool = AtomicBool::new(false);
    let Some(first) = runtime.device(0) else { return };
    if IS_BOUND.swap(true, Ordering::Relaxed) {
        return;
    }
    let Some(rank) = rank::on_node() else {
        return log::warn(format_args!(
            "no default device is bound, since no launcher has set a local rank: \
             OMPI_COMM_WORLD_LOCAL_RANK, MPI_LOCALRANKID or SLURM_LOCALID"
        ));
    };
    // Accelerators come first. Where there are too few, sharing one beats running on the CPU.
    let is_alike = |device: &&Device| device.origin().0 == first.origin().0;
    let number = rank as usize % runtime.devices().take_while(is_alike).count();
    libomp::set_default_device(number as i32);
    log::debug(format_args!("local rank {rank} is bound to device {number}"));
}
