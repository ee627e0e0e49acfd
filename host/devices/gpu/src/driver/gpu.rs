//! One GPU: what it is, its context, and its memory.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use offramp_device_protocol::DeviceEnvironment;
use offramp_plugin::table::{self, Description, MemoryKind};
use offramp_plugin::{Failure, Fault, FaultKind};
use offramp_system::stderr;
use offramp_system::sync::Mutex;

use super::services::ServiceMemory;
use super::stream::GpuStream;
use super::{Attribute, DriverApi, DriverError, DriverResult, DriverTraits, VendorDriver};
use crate::GpuSettings;

/// LLVM's RPC client is left as zeros, so a call faults on its null mailbox and cannot wait for ever.
const UNSERVED_CALL: &str = "the kernel may have called the host through LLVM's RPC, as the printf \
    and malloc of its C library for GPUs do, and Offramp does not serve that; build with `offramp flags`";

/// A driver that has been initialised.
pub(super) struct GpuDriver {
    pub(super) api: DriverApi,
    pub(super) backend: Box<dyn VendorDriver>,
    pub(super) traits: DriverTraits,
    pub(super) settings: GpuSettings,
    pub(super) device_count: u32,
}

pub(super) struct Gpu {
    pub(super) driver: &'static GpuDriver,
    /// The driver's handle for it.
    pub(super) device: i32,
    pub(super) description: Description,
    pub(super) arch: String,
    pub(super) warp_size: u32,
    pub(super) resident_threads: u32,
    pub(super) filling_blocks: u32,
    pub(super) max_threads: [u32; 3],
    pub(super) max_blocks: [u32; 3],
    pub(super) max_shared_bytes: u32,
    clock_frequency: u64,
    number: AtomicU32,
    /// Known once the device has its number.
    settings: OnceLock<GpuSettings>,
    /// Made at the first use, since each costs time and memory, and a program may use one GPU of many.
    context: OnceLock<usize>,
    /// One bit for each device whose memory this one has been asked to reach.
    peers: AtomicU64,
    /// The most stack that an image has asked for.
    wanted_stack: Mutex<usize>,
    /// Whether an image could call the host through LLVM's RPC.
    has_rpc_client: AtomicBool,
    pub(super) lent: ServiceMemory,
    /// The size of each pinned block that the program has, by its address.
    pub(super) pinned: Mutex<BTreeMap<usize, usize>>,
    #[expect(clippy::vec_box, reason = "the runtime holds a stream by its address")]
    pub(super) idle: Mutex<Vec<Box<GpuStream>>>,
}

/// Proof that the GPU is current on this thread. The program may use the driver too, so whatever was
/// current before is put back.
pub(super) struct Current {
    pub(super) gpu: &'static Gpu,
    pub(super) api: &'static DriverApi,
    pub(super) context: usize,
    pub(super) place: usize,
    previous: Option<usize>,
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: the driver gave this place. If the program has destroyed it, nothing can be done.
            let _ = unsafe { self.gpu.driver.backend.make_current(previous) };
        }
    }
}

impl Gpu {
    pub(super) fn new(driver: &'static GpuDriver, index: i32) -> DriverResult<Self> {
        let GpuDriver { api, backend, .. } = driver;
        let (mut device, mut memory, mut name) = (0, 0, [0u8; 256]);
        // SAFETY: the driver checks the index, and the name's buffer is longer than it is told.
        unsafe {
            api.device(&mut device, index)?;
            api.device_name(name.as_mut_ptr(), name.len() as i32 - 1, device)?;
            api.total_memory(&mut memory, device)?;
        }

        let ask = |attribute: Attribute| -> DriverResult<u32> {
            let mut value: i32 = 0;
            // SAFETY: the call only writes the value.
            unsafe { api.attribute(&mut value, backend.attribute(attribute), device) }?;
            Ok(value as u32)
        };
        let axes = |attribute: fn(i32) -> Attribute| -> DriverResult<[u32; 3]> {
            Ok([ask(attribute(0))?, ask(attribute(1))?, ask(attribute(2))?])
        };

        let arch = backend.arch(api, device)?;
        // An AMD GPU can take a page fault only in this mode, whatever the system supports.
        let sees_host = ask(Attribute::SeesHost)? != 0 && !arch.contains("xnack-");
        let sharing = match (sees_host, ask(Attribute::IsIntegrated)? != 0) {
            (true, true) => table::SEES_HOST | table::ZERO_COPY,
            (true, false) => table::SEES_HOST,
            (false, _) => 0,
        };
        // A driver opens its compiler when it first loads a module.
        let flags = table::ACCELERATOR | table::LOADS_EARLY | sharing;
        let warp_size: u32 = ask(Attribute::WarpSize)?.max(1);
        let flags: u32 = flags | if warp_size == 64 { table::WIDE_WARPS } else { 0 };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();

        let processors: u32 = ask(Attribute::Processors)?.max(1);
        Ok(Self {
            driver,
            device,
            description: Description::new(&name, &arch, memory as u64, flags),
            arch,
            warp_size,
            resident_threads: processors.saturating_mul(ask(Attribute::ThreadsPerProcessor)?),
            filling_blocks: backend.filling_blocks(processors),
            max_threads: axes(Attribute::MaxThreads)?,
            max_blocks: axes(Attribute::MaxBlocks)?,
            max_shared_bytes: ask(Attribute::MaxSharedBytes)?,
            clock_frequency: backend.clock_frequency(api, device)?,
            number: AtomicU32::new(0),
            settings: OnceLock::new(),
            context: OnceLock::new(),
            peers: AtomicU64::new(0),
            wanted_stack: Mutex::new(0),
            has_rpc_client: AtomicBool::new(false),
            lent: ServiceMemory::default(),
            pinned: Mutex::default(),
            idle: Mutex::default(),
        })
    }

    pub(super) fn set_number(&self, number: u32) {
        self.number.store(number, Ordering::Relaxed);
        self.settings.get_or_init(|| self.driver.settings.for_device(number));
    }

    #[inline]
    pub(super) fn settings(&self) -> &GpuSettings {
        self.settings.get().unwrap_or(&self.driver.settings)
    }

    pub(super) fn environment(&self) -> DeviceEnvironment {
        DeviceEnvironment {
            device_count: self.driver.device_count,
            device_number: self.number.load(Ordering::Relaxed),
            clock_frequency: self.clock_frequency,
            resident_warps: (self.resident_threads / self.warp_size).into(),
            ..DeviceEnvironment::default()
        }
    }

    #[inline]
    pub(super) fn enter(&'static self) -> DriverResult<Current> {
        match self.context.get() {
            Some(&context) => self.enter_context(context),
            None => self.enter_first(),
        }
    }

    /// Tries twice, since giving up would leak something or leave work running.
    #[inline]
    pub(super) fn enter_to_finish(&'static self) -> DriverResult<Current> {
        self.enter().or_else(|_| self.enter())
    }

    #[inline]
    fn enter_context(&'static self, context: usize) -> DriverResult<Current> {
        let GpuDriver { api, backend, .. } = self.driver;
        let place = backend.place(self.device, context);
        let previous = backend.current()?;
        if previous != Some(place) {
            // SAFETY: the context is retained for as long as the process lives.
            unsafe { backend.make_current(place) }?;
        }
        Ok(Current { gpu: self, api, context, place, previous: previous.filter(|&it| it != place) })
    }

    /// Threads that race here get the same context. None waits, since the driver may call the loader.
    #[cold]
    fn enter_first(&'static self) -> DriverResult<Current> {
        let GpuDriver { api, settings, .. } = self.driver;
        let mut context: usize = 0;
        // SAFETY: the handle is the driver's.
        unsafe { api.retain_context(&mut context, self.device) }?;
        let current = self.enter_context(context)?;
        if let Some(size) = settings.stack_size {
            // SAFETY: the driver checks the size.
            unsafe { api.set_limit(DriverApi::STACK_SIZE, size) }?;
        }
        self.context.get_or_init(|| context);
        Ok(current)
    }

    /// Whether a copy of these bytes of the host needs no staging.
    pub(super) fn is_pinned(&self, address: usize, size: usize) -> bool {
        let pinned = self.pinned.lock();
        pinned
            .range(..=address)
            .next_back()
            .is_some_and(|(start, len)| address + size <= start + len)
    }

    pub(super) fn note_rpc_client(&self) {
        self.has_rpc_client.store(true, Ordering::Relaxed);
        self.driver.backend.suspect(UNSERVED_CALL);
    }

    /// The driver's error, after the crash report of the kernel that caused it.
    #[cold]
    pub(super) fn failure(&self, refusal: DriverError) -> Failure {
        if !refusal.is_kernel_fault() {
            return refusal.into();
        }
        match self.lent.fault() {
            Some(fault) => Fault { report: format!("{}; {refusal}", fault.report), ..fault },
            None if refusal.code == DriverApi::ILLEGAL_ADDRESS
                && self.has_rpc_client.load(Ordering::Relaxed) =>
            {
                Fault::new(FaultKind::Other, format!("{refusal}; {UNSERVED_CALL}"))
            }
            None => Fault::new(FaultKind::Other, refusal.to_string()),
        }
        .into()
    }

    /// # Safety
    /// The block must come from [`Current::allocate`] with this kind, and not be used again.
    pub(super) unsafe fn release(&'static self, address: usize, kind: MemoryKind) -> DriverResult {
        // SAFETY: the caller's promise.
        let freed = self.enter_to_finish().and_then(|current| unsafe {
            match kind {
                MemoryKind::Device | MemoryKind::Managed => current.api.free(address),
                MemoryKind::Pinned => current.api.free_pinned(address),
            }
        });
        // A driver that has shut down has freed everything.
        freed.or_else(
            |refusal| if refusal.code == DriverApi::SHUT_DOWN { Ok(()) } else { Err(refusal) },
        )
    }
}

impl Current {
    pub(super) fn allocate(&self, size: usize, kind: MemoryKind) -> DriverResult<usize> {
        let mut address = 0;
        let size = size.max(1);
        // SAFETY: each call only writes the address.
        unsafe {
            match kind {
                MemoryKind::Device => self.api.allocate(&mut address, size),
                MemoryKind::Managed => {
                    self.api.allocate_managed(&mut address, size, DriverApi::ATTACH_GLOBAL)
                }
                MemoryKind::Pinned => self.api.allocate_pinned(
                    &mut address,
                    size,
                    self.gpu.driver.traits.pinned_flags,
                ),
            }
        }
        .map(|()| address)
        .map_err(|mut refusal| {
            // The vendors do not say which of the two a size gets that no device could have.
            if refusal.code == DriverApi::INVALID_VALUE && size as u64 > self.gpu.description.memory
            {
                refusal.code = DriverApi::OUT_OF_MEMORY;
            }
            refusal
        })
    }

    /// Gives each thread at least this much stack, unless the user has chosen a size. The limit is the
    /// program's too, so it is never lowered.
    pub(super) fn raise_stack(&self, wanted: usize) -> DriverResult {
        let mut asked = self.gpu.wanted_stack.lock();
        if self.gpu.driver.settings.stack_size.is_some() || *asked >= wanted {
            return Ok(());
        }
        let (mut limit, mut size) = (0, wanted);
        // SAFETY: the call only writes the value.
        unsafe { self.api.limit(&mut limit, DriverApi::STACK_SIZE) }?;

        // The size is a guess, so less may do where the memory or the driver does not allow it.
        while size > limit
            // SAFETY: the driver checks the size.
            && let Err(why) = unsafe { self.api.set_limit(DriverApi::STACK_SIZE, size) }
        {
            if ![DriverApi::INVALID_VALUE, DriverApi::OUT_OF_MEMORY].contains(&why.code) {
                return Err(why);
            }
            size = size.next_power_of_two() / 2;
        }
        *asked = wanted;
        drop(asked);

        if size < wanted {
            stderr::warn(format_args!(
                "a kernel may need {wanted} bytes of stack, but the driver gives each thread only {}",
                size.max(limit)
            ));
        }
        Ok(())
    }

    pub(super) fn block(&self, size: usize, kind: MemoryKind) -> DriverResult<GpuAllocation> {
        Ok(GpuAllocation { gpu: self.gpu, address: self.allocate(size, kind)?, size, kind })
    }

    /// Asks once for a direct path to the peer. Without one the driver copies through the host.
    pub(super) fn befriend(&self, peer: &Gpu, place: usize) {
        let bit = 1u64.checked_shl(peer.device as u32).unwrap_or(0);
        let mut can: i32 = 0;
        // SAFETY: the handles are the driver's.
        unsafe {
            if self.gpu.peers.fetch_or(bit, Ordering::Relaxed) & bit != bit
                && self.api.can_access_peer(&mut can, self.gpu.device, peer.device).is_ok()
                && can != 0
            {
                let _ = self.gpu.driver.backend.enable_peer(place);
            }
        }
    }
}

/// Memory of the plugin's own.
pub(super) struct GpuAllocation {
    gpu: &'static Gpu,
    pub(super) address: usize,
    pub(super) size: usize,
    kind: MemoryKind,
}

impl Drop for GpuAllocation {
    fn drop(&mut self) {
        // SAFETY: the block is this value's own. A driver that cannot free it has lost its context.
        let _ = unsafe { self.gpu.release(self.address, self.kind) };
    }
}
