//! One device of a runtime, and launching on it.

use std::fmt;
use std::ptr::{self, NonNull};

use offramp_core::{DeviceAddr, HostAddr};
use offramp_plugin::table::{self, Shape};
use offramp_runtime::internal::{self as engine, Arguments, FoundKernel, Pointer, Site};
use offramp_system::stdio::CStream;

use crate::{Error, Result, Runtime};

/// A CPU, a GPU or a simulated GPU, with memory of its own.
///
/// A clone is the same device, and any number of threads may use it.
#[derive(Clone)]
pub struct Device {
    pub(crate) runtime: Runtime,
    engine: NonNull<engine::Device>,
}

// SAFETY: the pointer stands for a shared reference into the runtime, which is `Send` and `Sync`.
unsafe impl Send for Device where engine::Device: Sync {}

// SAFETY: as above.
unsafe impl Sync for Device where engine::Device: Sync {}

impl Device {
    pub(crate) fn new(runtime: &Runtime, engine: &engine::Device) -> Self {
        Self { runtime: runtime.clone(), engine: engine.into() }
    }

    #[inline]
    pub(crate) fn engine(&self) -> &engine::Device {
        // SAFETY: a runtime never moves or drops a device, and `self` keeps the runtime.
        unsafe { self.engine.as_ref() }
    }

    /// Differs from that of every other device that is alive, in any runtime.
    #[inline]
    pub(crate) fn identity(&self) -> usize {
        self.engine.addr().get()
    }

    /// The plugin that drives it: `cpu`, `cuda`, `amdgpu`, `sim`, or one of the user's.
    pub fn plugin(&self) -> &str {
        self.engine().origin().0
    }

    /// The name of its model.
    pub fn name(&self) -> String {
        self.engine().description().name()
    }

    /// Its architecture, such as `x86_64`, `sm_90` or `gfx942:sramecc+:xnack-`.
    pub fn arch(&self) -> String {
        self.engine().description().arch()
    }

    /// The size of its memory in bytes, if that is known.
    pub fn memory(&self) -> Option<u64> {
        Some(self.engine().description().memory).filter(|&bytes| bytes > 0)
    }

    /// The threads in a full warp, as [`Thread::warp_size`](crate::device::Thread::warp_size) gives it.
    pub fn warp_size(&self) -> usize {
        if self.engine().description().has(table::WIDE_WARPS) { 64 } else { 32 }
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.engine().description().has(table::ACCELERATOR)
    }

    /// The way to use it on behalf of the program's call, which is this one's caller.
    #[inline]
    #[track_caller]
    pub(crate) fn call(&self) -> engine::Call<'_> {
        self.runtime.0.engine.call(Site::of_caller())
    }

    /// One of its addresses.
    #[inline]
    pub(crate) fn pointer(&self, address: DeviceAddr) -> Pointer<'_> {
        Pointer::on(self.engine(), address)
    }

    /// Runs a kernel, and waits for it. `key` is a Rust kernel's, or null.
    ///
    /// # Safety
    /// The kernel must be loaded on this device, and be sound to run with these arguments.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn run(
        &self,
        key: HostAddr,
        kernel: FoundKernel<'_>,
        shape: Shape,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        let call = self.runtime.0.engine.call(Site { kernel: key, ..Site::of_caller() });
        // SAFETY: the caller vouches for the kernel and its arguments.
        let ran = unsafe { call.launch(self.engine(), kernel, shape, arguments) };
        self.flush_output();
        ran.map_err(Error::of)
    }

    /// A GPU's output goes through C's buffer, and must come before the program's next line.
    #[inline]
    pub(crate) fn flush_output(&self) {
        if !self.engine().description().has(table::PLAIN_MEMORY) {
            CStream::Out.flush();
        }
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.engine(), other.engine())
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (plugin, index) = self.engine().origin();
        write!(f, "{plugin} device {index} ({})", self.name())
    }
}
