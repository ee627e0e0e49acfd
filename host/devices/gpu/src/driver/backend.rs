//! What differs between the vendors' drivers.

use offramp_core::image::gpu::{CodeContents, Vendor};
use offramp_device_protocol::Console;
use offramp_plugin::Failure;

use super::{DriverApi, DriverResult};

/// A number that a driver knows about a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// The threads in a warp.
    WarpSize,
    /// Its multiprocessors, or compute units.
    Processors,
    /// The threads that can be resident on each of those.
    ThreadsPerProcessor,
    /// The most threads of a block, on the axis from 0 to 2.
    MaxThreads(i32),
    /// The most blocks of a grid, on the axis from 0 to 2.
    MaxBlocks(i32),
    /// The most shared memory that a block can be given.
    MaxSharedBytes,
    /// Whether kernels can use any of the host's memory.
    SeesHost,
    /// Whether its memory is the host's.
    IsIntegrated,
}

/// A driver's constants.
#[derive(Clone, Copy, Debug)]
pub struct DriverTraits {
    /// OpenMP's numbers for the API and for its vendor.
    pub foreign: (i32, i32),
    /// The variables by which a user hides devices.
    pub hiding_variables: &'static [&'static str],
    /// The flags for host memory that every device can use, and that a kernel's writes reach at once.
    pub pinned_flags: u32,
    /// The options of a load that give the address and the size of a buffer for its errors.
    pub log_options: Option<[i32; 2]>,
    /// The threads in a block when nothing says otherwise.
    pub usual_threads: u32,
    /// The limit on the heap of the driver's own `malloc`, if LLVM's device runtime calls that.
    pub heap_limit: Option<i32>,
    /// The most threads on one axis of a whole grid.
    pub max_grid_threads: u64,
}

/// One end of a copy between GPUs.
#[derive(Clone, Copy, Debug)]
pub struct PeerAddress {
    /// Where the bytes are.
    pub address: usize,
    /// The [place](Backend::place) of their GPU.
    pub place: usize,
}

/// The calls and rules that are one vendor's own. A *place* is what the driver makes current on a
/// thread: a context or a device.
#[expect(clippy::missing_safety_doc, reason = "handles and addresses must be live")]
pub trait VendorDriver: Send + Sync {
    /// Its constants.
    fn traits(&self) -> DriverTraits;
    /// The driver's number for an attribute.
    fn attribute(&self, attribute: Attribute) -> i32;
    /// The device's architecture, as compilers spell it.
    fn arch(&self, api: &DriverApi, device: i32) -> DriverResult<String>;
    /// The ticks in a second of the clock that kernels read.
    fn clock_frequency(&self, api: &DriverApi, device: i32) -> DriverResult<u64>;
    /// The most blocks that a loop gets when nothing says otherwise, on so many multiprocessors.
    fn filling_blocks(&self, processors: u32) -> u32;
    /// The architecture that the JIT should compile for, to run on `arch`.
    fn jit_target(&self, arch: &str) -> Result<String, String>;
    /// Why this release of the driver cannot load the code, if that is known beforehand.
    fn objection(&self, _contents: &CodeContents) -> Option<String> {
        None
    }

    /// The place of a device with this primary context.
    fn place(&self, device: i32, context: usize) -> usize;
    /// The calling thread's place, if it has one.
    fn current(&self) -> DriverResult<Option<usize>>;
    /// Sets the calling thread's place.
    unsafe fn make_current(&self, place: usize) -> DriverResult;
    /// Lets the current place reach the memory of another.
    unsafe fn enable_peer(&self, peer: usize) -> DriverResult;
    /// Queues a copy between GPUs.
    unsafe fn copy_peer(
        &self,
        to: PeerAddress,
        from: PeerAddress,
        size: usize,
        stream: usize,
    ) -> DriverResult;

    /// Lets a function have this much dynamic shared memory, if the driver must be told.
    unsafe fn allow_shared(&self, _function: usize, _bytes: u32) -> DriverResult {
        Ok(())
    }
    /// The sizes of a function's parameters, if the driver can tell.
    unsafe fn parameter_sizes(&self, _function: usize) -> Option<Vec<usize>> {
        None
    }
    /// Tells of a console, which stays valid in this process until the driver shuts down.
    unsafe fn watch(&self, _console: *const Console) {}
    /// Tells of a likely cause of any fault that ends the process inside the driver.
    fn suspect(&self, _cause: &'static str) {}
}

/// One vendor's plugin.
pub trait Connect {
    /// Whose GPUs it drives.
    const VENDOR: Vendor;
    /// Opens the driver, unless it is absent or too old. It is not initialised yet.
    fn connect() -> Result<(DriverApi, Box<dyn VendorDriver>), Failure>;
}
