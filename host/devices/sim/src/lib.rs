//! Simulated GPUs. They run nvptx64 and amdgcn bitcode on the CPU, through the JIT.

mod block;
mod context;
mod crash;
mod device;
mod fiber;
mod grid;
mod limits;
mod module;
mod monitor;
mod warp;

use std::ffi::CStr;
use std::ptr;
use std::sync::OnceLock;

use offramp_core::image::gpu::{Vendor, warp_size_of};
use offramp_gpu::GpuSettings;
use offramp_gpu::modules::{self, Modules};
use offramp_jit::Jit;
use offramp_plugin::table::{
    self, Description, Direction, Image, Launch, Load, MemoryKind, Queue, Role, SymbolKind,
};
use offramp_plugin::{Failure, Plugin, export_plugin};
use offramp_system::loader::Scope;
use offramp_system::memory;

use crate::device::SimDevice;
use crate::module::{SimKernel, SimModule};
#[doc(hidden)]
pub use crate::monitor::offramp_sim_attach;

/// As many as the CPU plugin offers, so that programs for several devices can be tried.
const DEVICE_COUNT: usize = 4;

const VENDOR: &str = "OFFRAMP_SIM_VENDOR";

struct Simulator {
    jit: Jit,
    settings: GpuSettings,
    /// Whose code it runs, if not both vendors'.
    vendor: Option<Vendor>,
    devices: [OnceLock<SimDevice>; DEVICE_COUNT],
    modules: Modules<SimModule>,
}

static SIMULATOR: OnceLock<Simulator> = OnceLock::new();

fn simulator() -> Result<&'static Simulator, Failure> {
    SIMULATOR.get().ok_or_else(|| Failure::new("the plugin has not started"))
}

fn chosen_vendor() -> Result<Option<Vendor>, Failure> {
    match offramp_system::environment::text(VENDOR).as_deref() {
        None => Ok(None),
        Some("nvidia") => Ok(Some(Vendor::Nvidia)),
        Some("amd") => Ok(Some(Vendor::Amd)),
        Some(other) => Err(Failure::new(format_args!("{VENDOR}={other} is not `nvidia` or `amd`"))),
    }
}

fn device(index: i32) -> Result<&'static SimDevice, Failure> {
    let device = simulator()?.devices.get(index as usize).and_then(OnceLock::get);
    device.ok_or_else(|| Failure::new("the device is not open"))
}

export_plugin!(offramp_plugin_sim, Simulator);

impl Plugin for Simulator {
    const LINKS: bool = true;

    fn recognizes(image: &Image<'_>) -> bool {
        image.format == table::FORMAT_BITCODE
    }

    fn start() -> Result<i32, Failure> {
        let jit = Jit::for_plugin().map_err(Failure::new)?;
        // Compiled kernels call these for math, and name no library of their own.
        for library in [c"libm.so.6", c"libgcc_s.so.1"] {
            // If one is missing, an image that needs it says so when it loads.
            // SAFETY: both are the system's own.
            let _ = unsafe { Scope::add_to_global(library) };
        }
        let made = Self {
            jit,
            settings: GpuSettings::from_environment(),
            vendor: chosen_vendor()?,
            devices: Default::default(),
            modules: Modules::default(),
        };
        SIMULATOR.get_or_init(|| made);
        crash::catch_signals();
        Ok(DEVICE_COUNT as i32)
    }

    fn describe(_device: i32) -> Result<Description, Failure> {
        let flags = table::SEES_HOST | table::SURVIVES_FORK | table::LOADS_EARLY;
        // Rust's and SYCL's bitcode names no GPU, and so gets the warps of its vendor's usual one.
        let is_wide = |vendor: Vendor| warp_size_of(vendor.default_arch()) == 64;
        let flags =
            flags | if simulator()?.vendor.is_some_and(is_wide) { table::WIDE_WARPS } else { 0 };
        let name = match simulator()?.vendor {
            None => "Simulated NVIDIA or AMD GPU",
            Some(Vendor::Nvidia) => "Simulated NVIDIA GPU",
            Some(Vendor::Amd) => "Simulated AMD GPU",
        };
        Ok(Description::new(name, "bitcode", 0, flags))
    }

    fn rank(_device: i32, image: &Image<'_>) -> Result<i32, Failure> {
        let simulator = simulator()?;
        let vendor = simulator.jit.symbols(image.bytes.get()).map_err(Failure::new)?.vendor;
        if simulator.vendor.is_some_and(|chosen| chosen != vendor) {
            let triple = vendor.triple();
            return Err(Failure::new(format_args!("it is for {triple}, which {VENDOR} rules out")));
        }
        Ok(1)
    }

    fn open(index: i32) -> Result<(), Failure> {
        let simulator = simulator()?;
        let slot = &simulator.devices[index as usize];
        if slot.get().is_none() {
            let opened = SimDevice::new(index as u32, &simulator.settings)?;
            slot.get_or_init(|| opened);
        }
        Ok(())
    }

    fn numbered(index: i32, number: i32) {
        if let Ok(device) = device(index) {
            device.set_number(number as u32);
        }
    }

    fn list_symbols(image: &Image<'_>, visit: &mut dyn FnMut(&CStr, Role)) -> Result<(), Failure> {
        modules::list_symbols(&simulator()?.jit, image.bytes.get(), visit)
    }

    unsafe fn load_image(index: i32, load: &Load<'_>) -> Result<usize, Failure> {
        let Self { jit, modules, .. } = simulator()?;
        Ok(modules.add(load.library, SimModule::load(jit, device(index)?, load)?))
    }

    unsafe fn link(_device: i32, handle: usize, providers: &[usize]) -> Result<(), Failure> {
        // SAFETY: the runtime passes handles that it has not unloaded, and vouches for their code.
        unsafe {
            let providers: Vec<&SimModule> =
                providers.iter().map(|&handle| Modules::get(handle)).collect();
            Modules::<SimModule>::get(handle).link(&providers)
        }
    }

    fn library_removed(library: u64) {
        let Ok(simulator) = simulator() else { return };
        for module in simulator.modules.of_library(library) {
            // SAFETY: the runtime vouched for the code when it loaded it.
            unsafe { module.destruct() };
        }
    }

    unsafe fn unload_image(_device: i32, handle: usize) {
        let Ok(simulator) = simulator() else { return };
        // SAFETY: the runtime gives a handle back once, and vouched for the code when it loaded it.
        unsafe { simulator.modules.remove(handle).destruct() };
    }

    unsafe fn find_symbol(
        _device: i32,
        handle: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        // SAFETY: the runtime passes a handle that it has not unloaded.
        let module: &SimModule = unsafe { Modules::get(handle) };
        let found = match kind {
            SymbolKind::Kernel => {
                module.kernel(name).map(|kernel| ptr::from_ref(kernel).expose_provenance())
            }
            SymbolKind::Variable | SymbolKind::Indirect => module.address_of(name.to_bytes()),
        };
        Ok(found)
    }

    fn allocate(_device: i32, size: usize, _kind: MemoryKind) -> Result<usize, Failure> {
        /// What the vendors' drivers align to.
        const ALIGNMENT: usize = 256;
        let block = memory::allocate_aligned(size, ALIGNMENT).ok_or(Failure::OutOfMemory)?;
        Ok(block.as_ptr().expose_provenance())
    }

    unsafe fn release(_device: i32, address: usize, _kind: MemoryKind) -> Result<(), Failure> {
        // SAFETY: the runtime gives back an address from `allocate`, once.
        unsafe { memory::free(ptr::with_exposed_provenance_mut(address)) };
        Ok(())
    }

    unsafe fn copy(
        _: i32,
        _: Direction,
        to: usize,
        from: usize,
        size: usize,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for both ranges.
        unsafe {
            ptr::with_exposed_provenance_mut::<u8>(to)
                .copy_from(ptr::with_exposed_provenance(from), size)
        };
        Ok(())
    }

    unsafe fn choose_grid(index: i32, kernel: usize, shape: &mut table::Shape) {
        // SAFETY: `find_symbol` made the handle from a kernel of an image that is still loaded.
        let kernel: &SimKernel = unsafe { &*ptr::with_exposed_provenance(kernel) };
        if let Ok(grid) = device(index).and_then(|device| device.choose_grid(kernel, shape)) {
            (shape.teams, shape.threads) = (grid.blocks, grid.threads);
        }
    }

    unsafe fn launch(
        index: i32,
        kernel: usize,
        launch: &Launch<'_>,
        _queue: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: `find_symbol` made the handle from a kernel of an image that is still loaded, and
        // the runtime vouches for the parameters.
        unsafe {
            device(index)?.launch(&*ptr::with_exposed_provenance::<SimKernel>(kernel), launch)
        }
    }
}
