//! The kernels that are part of a Rust program's own code. There is nothing to load.

use std::ffi::{CStr, CString};

use hashbrown::HashMap;
use offramp_device_protocol::native::Entry;
use offramp_plugin::table::Load;

use crate::grid;
use crate::run::CpuKernel;

pub(crate) struct NativeImage(HashMap<CString, CpuKernel>);

impl NativeImage {
    /// # Safety
    /// The image must have the address of a block function for each entry.
    pub(crate) unsafe fn new(load: &Load<'_>) -> Self {
        grid::install_hook();
        grid::catch_overflows();
        let (addresses, _) = load.image.bytes.get().as_chunks();
        let kernels = load.entries.get().iter().zip(addresses).map(|(listed, &address)| {
            // SAFETY: the caller's promise.
            let entry =
                unsafe { std::mem::transmute::<usize, Entry>(usize::from_ne_bytes(address)) };
            let name: &CStr = listed.name.get();
            let rust_name = Some(name.to_string_lossy().replace('$', "::").into());
            (name.into(), CpuKernel::Blocks(grid::BlockKernel { entry, rust_name }))
        });
        Self(kernels.collect())
    }

    pub(crate) fn kernel(&self, name: &CStr) -> Option<&CpuKernel> {
        self.0.get(name)
    }
}
