//! Room for the main thread of a generic kernel.
//!
//! That thread takes a warp of its own, but the compilers bound the whole block by `thread_limit` or
//! `num_threads`. A limit of 24 would leave no worker at all.

use offramp_core::image::gpu::Vendor;
use offramp_device_protocol::MODE_GENERIC;

use super::Repair;
use super::configuration::{Configuration, Field};
use crate::ir::IrModule;

const MAX_THREADS: u64 = 1024;

const AMD_BOUNDS: &str = "amdgpu-flat-work-group-size";

/// Raises the limit of each generic kernel that states one.
pub fn add_main_warps(module: IrModule, vendor: Vendor, warp_size: u32) -> Repair {
    // A limit that the compiler chose is also the size of the launch, so it stays.
    let chosen: u64 = if vendor == Vendor::Amd { 256 } else { 128 };
    let kernels = Configuration::all(module).into_iter();
    let raised = kernels.filter_map(|kernel| raise(kernel, chosen, warp_size.into())).count() > 0;

    // flang gives a kernel's bounds to its parts too. LLVM works those out again from their callers.
    for function in module.functions().into_iter().filter(|it| raised && !it.is_kernel()) {
        function.remove_setting(AMD_BOUNDS);
    }
    Repair::made_if(raised)
}

fn raise(configuration: Configuration, chosen: u64, warp_size: u64) -> Option<()> {
    let (mode, limit) = (configuration.get(Field::Mode)?, configuration.get(Field::MaxThreads)?);
    if mode != MODE_GENERIC.into() || limit == chosen || !(1..MAX_THREADS).contains(&limit) {
        return None;
    }

    let raised = MAX_THREADS.min(limit + warp_size);
    let kernel = configuration.kernel;
    configuration.set(Field::MaxThreads, raised);
    for (name, before) in
        [("omp_target_thread_limit", ""), ("nvvm.maxntid", ""), (AMD_BOUNDS, "1,")]
    {
        if kernel.setting(name).is_some() {
            kernel.add_setting(name, &format!("{before}{raised}"));
        }
    }
    Some(())
}
