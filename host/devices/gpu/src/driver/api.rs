//! Opening a driver, and calling it.
//!
//! Handles and device addresses are words here. Results are plain integers, since a newer driver
//! may return one that no list of ours has.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::fmt;

use offramp_plugin::Failure;
use offramp_system::loader::{Resolve, Scope};

/// A driver's shared library, which is never unloaded.
pub struct DriverLibrary {
    file: Scope,
    /// The name that it was opened by.
    pub name: String,
    describe: fn(&Self, i32) -> [*const c_char; 2],
}

impl DriverLibrary {
    /// The first of `names` that loads. `describe` gives an error's name and its text, or nulls.
    ///
    /// # Safety
    /// The library's constructors run, and the strings of `describe` must stay valid.
    pub unsafe fn open(
        names: &[impl AsRef<OsStr>],
        describe: fn(&Self, i32) -> [*const c_char; 2],
    ) -> Result<&'static Self, String> {
        let mut reasons: Vec<String> = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            // SAFETY: the caller's promise.
            match unsafe { Scope::open(name, Resolve::Lazily) } {
                Ok(file) => {
                    let name = name.to_string_lossy().into();
                    return Ok(Box::leak(Box::new(Self { file, name, describe })));
                }
                Err(why) => reasons.push(why),
            }
        }

        // A library that is there and does not load says more than those that are absent.
        let is_absent = |(why, name): (&String, &OsStr)| {
            why.starts_with(&format!("{}: cannot open", name.display()))
        };
        let telling =
            reasons.iter().zip(names.iter().map(AsRef::as_ref)).position(|it| !is_absent(it));
        Err(reasons.into_iter().nth(telling.unwrap_or(0)).unwrap_or_default())
    }

    /// The function with this symbol.
    ///
    /// # Safety
    /// `F` must be its type.
    pub unsafe fn function<F: Copy>(&self, symbol: &str) -> Result<F, Failure> {
        // SAFETY: the caller's promise, and the library stays loaded.
        let found = unsafe { self.file.function::<F>(&CString::new(symbol).unwrap_or_default()) };
        found.ok_or_else(|| Failure::new(format_args!("{} lacks `{symbol}`", self.name)))
    }

    #[doc(hidden)]
    #[inline]
    pub fn answer(&'static self, call: &'static str, code: i32) -> DriverResult {
        if code == 0 { Ok(()) } else { Err(DriverError { library: self, call, code }) }
    }
}

/// A driver's error, and the call that returned it.
#[derive(Clone, Copy)]
pub struct DriverError {
    library: &'static DriverLibrary,
    call: &'static str,
    /// The driver's number for it.
    pub code: i32,
}

/// What a call of a driver gives.
pub type DriverResult<T = ()> = Result<T, DriverError>;

impl DriverError {
    pub(super) fn is_kernel_fault(&self) -> bool {
        DriverApi::KERNEL_FAULTS.contains(&self.code)
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { library, call, code } = *self;
        // SAFETY: `DriverLibrary::open` was promised C strings or nulls.
        let read = |text: *const c_char| unsafe { text.as_ref().map(|_| CStr::from_ptr(text)) };
        let [name, text] = (library.describe)(library, code).map(read);
        match name {
            Some(name) => write!(f, "{call} returned {}", name.to_string_lossy()),
            None => write!(f, "{call} returned error {code}"),
        }?;
        match text.filter(|&text| Some(text) != name) {
            Some(text) => write!(f, " ({})", text.to_string_lossy()),
            None if code == DriverApi::SHUT_DOWN => f.write_str(" (the driver has shut down)"),
            None => Ok(()),
        }
    }
}

impl From<DriverError> for Failure {
    #[cold]
    fn from(refusal: DriverError) -> Self {
        match refusal.code {
            DriverApi::OUT_OF_MEMORY => Self::Exhausted(refusal.to_string().into()),
            _ => Self::new(refusal),
        }
    }
}

/// Defines a table of a driver's functions. Each may have one symbol for each vendor.
#[macro_export]
macro_rules! driver_functions {
    (
        $(#[$about:meta])* $visibility:vis struct $table:ident {
            $($function:ident($($parameter:ident: $type:ty),*) = $($symbol:literal)|+;)*
        }
    ) => {
        $(#[$about])*
        $visibility struct $table {
            library: &'static $crate::driver::DriverLibrary,
            $($function: (&'static str, unsafe extern "C" fn($($type),*) -> i32),)*
        }

        #[allow(missing_docs, clippy::missing_safety_doc, clippy::too_many_arguments)]
        impl $table {
            /// Finds the functions by the symbols in this column.
            ///
            /// # Safety
            /// The library must be the driver that the column is for.
            $visibility unsafe fn find(
                library: &'static $crate::driver::DriverLibrary,
                column: usize,
            ) -> Result<Self, offramp_plugin::Failure> {
                Ok(Self {
                    library,
                    $($function: {
                        let symbol: &str = [$($symbol),+][column];
                        // SAFETY: the caller's promise.
                        (symbol.trim_end_matches("_v2"), unsafe { library.function(symbol) }?)
                    },)*
                })
            }

            $(
                #[inline]
                $visibility unsafe fn $function(&self, $($parameter: $type),*) -> $crate::driver::DriverResult {
                    let (name, function) = self.$function;
                    // SAFETY: the caller keeps the vendor's rules for this function.
                    self.library.answer(name, unsafe { function($($parameter),*) })
                }
            )*
        }
    };
}

driver_functions! {
    /// The calls that CUDA and HIP share, in that order. The vendors document each one's rules.
    pub struct DriverApi {
        init(flags: u32) = "cuInit" | "hipInit";
        device_count(count: &mut i32) = "cuDeviceGetCount" | "hipGetDeviceCount";
        device(device: &mut i32, index: i32) = "cuDeviceGet" | "hipDeviceGet";
        device_name(name: *mut u8, len: i32, device: i32) = "cuDeviceGetName" | "hipDeviceGetName";
        total_memory(bytes: &mut usize, device: i32) = "cuDeviceTotalMem_v2" | "hipDeviceTotalMem";
        attribute(value: &mut i32, attribute: i32, device: i32)
            = "cuDeviceGetAttribute" | "hipDeviceGetAttribute";
        can_access_peer(can: &mut i32, device: i32, peer: i32)
            = "cuDeviceCanAccessPeer" | "hipDeviceCanAccessPeer";
        retain_context(context: &mut usize, device: i32)
            = "cuDevicePrimaryCtxRetain" | "hipDevicePrimaryCtxRetain";
        set_limit(limit: i32, value: usize) = "cuCtxSetLimit" | "hipDeviceSetLimit";
        limit(value: &mut usize, limit: i32) = "cuCtxGetLimit" | "hipDeviceGetLimit";
        wait_for_device() = "cuCtxSynchronize" | "hipDeviceSynchronize";
        load_module(module: &mut usize, code: *const u8, count: u32, options: *mut i32, values: *mut usize)
            = "cuModuleLoadDataEx" | "hipModuleLoadDataEx";
        unload_module(module: usize) = "cuModuleUnload" | "hipModuleUnload";
        function(function: &mut usize, module: usize, name: *const c_char)
            = "cuModuleGetFunction" | "hipModuleGetFunction";
        global(address: &mut usize, size: &mut usize, module: usize, name: *const c_char)
            = "cuModuleGetGlobal_v2" | "hipModuleGetGlobal";
        function_attribute(value: &mut i32, attribute: i32, function: usize)
            = "cuFuncGetAttribute" | "hipFuncGetAttribute";
        allocate(address: &mut usize, size: usize) = "cuMemAlloc_v2" | "hipMalloc";
        allocate_managed(address: &mut usize, size: usize, flags: u32)
            = "cuMemAllocManaged" | "hipMallocManaged";
        free(address: usize) = "cuMemFree_v2" | "hipFree";
        allocate_pinned(address: &mut usize, size: usize, flags: u32)
            = "cuMemHostAlloc" | "hipHostMalloc";
        free_pinned(address: usize) = "cuMemFreeHost" | "hipHostFree";
        create_stream(stream: &mut usize, flags: u32) = "cuStreamCreate" | "hipStreamCreateWithFlags";
        destroy_stream(stream: usize) = "cuStreamDestroy_v2" | "hipStreamDestroy";
        wait_for_stream(stream: usize) = "cuStreamSynchronize" | "hipStreamSynchronize";
        query_stream(stream: usize) = "cuStreamQuery" | "hipStreamQuery";
        upload(to: usize, from: usize, size: usize, stream: usize)
            = "cuMemcpyHtoDAsync_v2" | "hipMemcpyHtoDAsync";
        download(to: usize, from: usize, size: usize, stream: usize)
            = "cuMemcpyDtoHAsync_v2" | "hipMemcpyDtoHAsync";
        copy(to: usize, from: usize, size: usize, stream: usize)
            = "cuMemcpyDtoDAsync_v2" | "hipMemcpyDtoDAsync";
        fill(to: usize, value: u8, size: usize, stream: usize) = "cuMemsetD8Async" | "hipMemsetD8Async";
        create_event(event: &mut usize, flags: u32) = "cuEventCreate" | "hipEventCreateWithFlags";
        destroy_event(event: usize) = "cuEventDestroy_v2" | "hipEventDestroy";
        record_event(event: usize, stream: usize) = "cuEventRecord" | "hipEventRecord";
        time_events(milliseconds: &mut f32, from: usize, to: usize)
            = "cuEventElapsedTime" | "hipEventElapsedTime";
        launch(
            function: usize, blocks_x: u32, blocks_y: u32, blocks_z: u32,
            threads_x: u32, threads_y: u32, threads_z: u32, shared_bytes: u32,
            stream: usize, parameters: *const usize, extra: *mut c_void
        ) = "cuLaunchKernel" | "hipModuleLaunchKernel";
    }
}

/// Both vendors use these numbers.
impl DriverApi {
    /// The error for an argument that is out of range.
    pub const INVALID_VALUE: i32 = 1;
    /// The error for a device that is full.
    pub const OUT_OF_MEMORY: i32 = 2;
    /// The error for any call once the driver has shut down.
    pub const SHUT_DOWN: i32 = 4;
    /// The error of a driver that has no device.
    pub const NO_DEVICE: i32 = 100;
    /// The error for a symbol that a module lacks.
    pub const NOT_FOUND: i32 = 500;
    /// The answer for a stream whose work is not finished.
    pub const NOT_READY: i32 = 600;
    /// The error for a kernel that has used an address with no memory.
    pub const ILLEGAL_ADDRESS: i32 = 700;
    /// The errors that a kernel's fault becomes.
    pub const KERNEL_FAULTS: [i32; 9] = [700, 702, 710, 714, 715, 716, 717, 718, 719];
    /// A stream that does not wait for the program's own work on the default stream.
    pub const NON_BLOCKING: u32 = 1;
    /// Managed memory that any stream may use.
    pub const ATTACH_GLOBAL: u32 = 1;
    /// The limit on a thread's stack.
    pub const STACK_SIZE: i32 = 0;
    /// The most threads that a function's block may have.
    pub const FUNCTION_THREADS: i32 = 0;
    /// The shared memory that a function declares.
    pub const FUNCTION_SHARED_BYTES: i32 = 1;
}
