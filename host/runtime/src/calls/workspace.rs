//! What a thread keeps from one construct to the next.

use offramp_core::HostAddr;
use offramp_core::mapping::{MapItem, Plan, Step};

use crate::devices::{Device, HeldLeases};
use crate::error::Result;
use crate::runtime::Runtime;

const CACHED_KERNELS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct KernelKey {
    host: HostAddr,
    device: usize,
    generation: u64,
}

/// The buffers and caches for one construct at a time, on one runtime. A thread that keeps one
/// makes no allocation for a warm launch.
pub struct Workspace {
    /// The items of the next construct.
    pub items: Vec<MapItem>,
    pub(super) plan: Plan,
    /// The copies back that were queued behind the last region's kernel.
    pub(super) early: Vec<Step>,
    pub(super) leases: HeldLeases,
    kernels: [(KernelKey, usize); CACHED_KERNELS],
}

impl Default for Workspace {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            plan: Plan::default(),
            early: Vec::new(),
            leases: HeldLeases::default(),
            kernels: [Default::default(); CACHED_KERNELS],
        }
    }
}

impl Workspace {
    /// The addresses that the last `enter_data` gave its items of type `RETURN`.
    pub fn returns(&self) -> &[usize] {
        self.plan.returns()
    }

    /// [`Runtime::find_kernel`], through a cache.
    #[inline]
    pub fn kernel(&mut self, runtime: &Runtime, device: &Device, host: HostAddr) -> Result<usize> {
        let generation: u64 = runtime.registry().generation();
        let key = KernelKey { host, device: device.number(), generation };
        // A compiler puts a file's keys in consecutive bytes.
        let slot = &mut self.kernels[(host.0 ^ host.0 >> 12 ^ key.device << 4) % CACHED_KERNELS];
        if slot.0 != key {
            *slot = (key, runtime.find_kernel(device, host)?);
        }
        Ok(slot.1)
    }
}
