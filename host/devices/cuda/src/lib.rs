//! NVIDIA GPUs, through the CUDA driver API.
//!
//! The constants are cudarc's. Its functions are not used: they panic when the driver is absent or
//! old, and return an enum that a newer driver's errors would not fit.

use std::ffi::c_char;
use std::ptr;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{self, CUfunction_attribute, CUjit_option, CUlimit, CUresult};
use offramp_core::image::gpu::Vendor;
use offramp_gpu::driver::{
    Attribute, Connect, DriverApi, DriverLibrary, DriverResult, DriverTraits, GpuPlugin,
    PeerAddress, VendorDriver,
};
use offramp_gpu::driver_functions;
use offramp_plugin::{Failure, export_plugin};

/// CUDA's column in [`DriverApi`].
const COLUMN: usize = 0;

/// CUDA 12.0 is the first to read the JIT's PTX 8.0, and 12.9 the PTX 8.8 that it makes from sm_100 on.
const OLDEST_DRIVER: i32 = 12_000;
const DRIVER_FOR_SM_100: i32 = 12_090;

/// The GPUs that LLVM 22 knows. The driver compiles PTX for any later one.
const JIT_TARGETS: [u32; 12] = [70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 120, 121];

/// Kernels read a clock that counts these.
const NANOSECONDS: u64 = 1_000_000_000;

driver_functions! {
    struct CudaVersionCall {
        get(version: &mut i32) = "cuDriverGetVersion";
    }
}

driver_functions! {
    struct CudaCalls {
        get_context(context: &mut usize) = "cuCtxGetCurrent";
        set_context(context: usize) = "cuCtxSetCurrent";
        enable_peer(context: usize, flags: u32) = "cuCtxEnablePeerAccess";
        copy_peer(to: usize, to_context: usize, from: usize, from_context: usize, size: usize, stream: usize)
            = "cuMemcpyPeerAsync";
        set_function_attribute(function: usize, attribute: i32, value: i32) = "cuFuncSetAttribute";
    }
}

driver_functions! {
    /// From CUDA 12.4 on.
    struct LaterCudaCalls {
        parameter(function: usize, index: usize, offset: &mut usize, size: &mut usize) = "cuFuncGetParamInfo";
    }
}

struct Cuda {
    version: i32,
    own: CudaCalls,
    later: Option<LaterCudaCalls>,
}

export_plugin!(offramp_plugin_cuda, GpuPlugin<Cuda>);

fn describe(library: &DriverLibrary, code: i32) -> [*const c_char; 2] {
    ["cuGetErrorName", "cuGetErrorString"].map(|symbol| {
        let mut text: *const c_char = ptr::null();
        // SAFETY: both functions have this type, and work before `cuInit` and after a shutdown.
        unsafe {
            if let Ok(get) =
                library.function::<unsafe extern "C" fn(i32, &mut *const c_char) -> i32>(symbol)
            {
                get(code, &mut text);
            }
        }
        text
    })
}

impl Connect for Cuda {
    const VENDOR: Vendor = Vendor::Nvidia;

    fn connect() -> Result<(DriverApi, Box<dyn VendorDriver>), Failure> {
        // SAFETY: the library of this name is NVIDIA's driver.
        unsafe {
            let library = DriverLibrary::open(&["libcuda.so.1"], describe)
                .map_err(|why| Failure::new(format_args!("there is no NVIDIA driver: {why}")))?;
            let mut version: i32 = 0;
            CudaVersionCall::find(library, 0)?.get(&mut version)?;
            if version < OLDEST_DRIVER {
                let (major, minor) = (version / 1000, version % 1000 / 10);
                return Err(Failure::new(format_args!(
                    "the NVIDIA driver is too old: it has CUDA {major}.{minor}, and 12.0 is needed"
                )));
            }
            let cuda = Self {
                version,
                own: CudaCalls::find(library, 0)?,
                later: LaterCudaCalls::find(library, 0).ok(),
            };
            Ok((DriverApi::find(library, COLUMN)?, Box::new(cuda)))
        }
    }
}

impl VendorDriver for Cuda {
    fn traits(&self) -> DriverTraits {
        const CUDA_DRIVER: i32 = 2;
        const NVIDIA: i32 = 11;
        DriverTraits {
            foreign: (CUDA_DRIVER, NVIDIA),
            hiding_variables: &["CUDA_VISIBLE_DEVICES"],
            pinned_flags: sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP,
            log_options: Some([
                CUjit_option::CU_JIT_ERROR_LOG_BUFFER as i32,
                CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES as i32,
            ]),
            usual_threads: 128,
            heap_limit: Some(CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE as i32),
            max_grid_threads: u64::MAX,
        }
    }

    fn attribute(&self, attribute: Attribute) -> i32 {
        match attribute {
            Attribute::WarpSize => CU_DEVICE_ATTRIBUTE_WARP_SIZE as i32,
            Attribute::Processors => CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT as i32,
            Attribute::ThreadsPerProcessor => {
                CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR as i32
            }
            Attribute::MaxThreads(axis) => CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X as i32 + axis,
            Attribute::MaxBlocks(axis) => CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X as i32 + axis,
            Attribute::MaxSharedBytes => {
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN as i32
            }
            Attribute::SeesHost => CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS as i32,
            Attribute::IsIntegrated => CU_DEVICE_ATTRIBUTE_INTEGRATED as i32,
        }
    }

    fn arch(&self, api: &DriverApi, device: i32) -> DriverResult<String> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: each call only writes its value.
        unsafe {
            api.attribute(&mut major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as i32, device)?;
            api.attribute(&mut minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as i32, device)?;
        }
        Ok(format!("sm_{major}{minor}"))
    }

    fn clock_frequency(&self, _api: &DriverApi, _device: i32) -> DriverResult<u64> {
        Ok(NANOSECONDS)
    }

    fn filling_blocks(&self, _processors: u32) -> u32 {
        3200
    }

    fn jit_target(&self, arch: &str) -> Result<String, String> {
        let actual: u32 = arch.trim_start_matches("sm_").parse().unwrap_or(0);
        let newest = if self.version < DRIVER_FOR_SM_100 { actual.min(90) } else { actual };
        let target = JIT_TARGETS.into_iter().rfind(|&target| target <= newest);
        target
            .map(|target| format!("sm_{target}"))
            .ok_or_else(|| format!("bitcode needs sm_70 or later, not {arch}"))
    }

    fn place(&self, _device: i32, context: usize) -> usize {
        context
    }

    fn current(&self) -> DriverResult<Option<usize>> {
        let mut context: usize = 0;
        // SAFETY: the call only writes the handle.
        unsafe { self.own.get_context(&mut context) }.map(|()| (context != 0).then_some(context))
    }

    unsafe fn make_current(&self, place: usize) -> DriverResult {
        // SAFETY: the caller's promise.
        unsafe { self.own.set_context(place) }
    }

    unsafe fn enable_peer(&self, peer: usize) -> DriverResult {
        // SAFETY: the caller's promise.
        unsafe { self.own.enable_peer(peer, 0) }
    }

    unsafe fn copy_peer(
        &self,
        to: PeerAddress,
        from: PeerAddress,
        size: usize,
        stream: usize,
    ) -> DriverResult {
        // SAFETY: the caller's promise.
        unsafe { self.own.copy_peer(to.address, to.place, from.address, from.place, size, stream) }
    }

    unsafe fn allow_shared(&self, function: usize, bytes: u32) -> DriverResult {
        let attribute =
            CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as i32;
        // SAFETY: the caller's promise.
        unsafe { self.own.set_function_attribute(function, attribute, bytes as i32) }
    }

    /// Nothing gives the count, but an index past the end is an invalid value.
    unsafe fn parameter_sizes(&self, function: usize) -> Option<Vec<usize>> {
        let later = self.later.as_ref()?;
        let mut sizes = Vec::new();
        loop {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the caller's promise.
            match unsafe { later.parameter(function, sizes.len(), &mut offset, &mut size) } {
                Ok(()) => sizes.push(size),
                Err(why) => {
                    return (why.code == CUresult::CUDA_ERROR_INVALID_VALUE as i32)
                        .then_some(sizes);
                }
            }
        }
    }
}
