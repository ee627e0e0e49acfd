//! AMD GPUs, through the module API of HIP 6 and later.

mod aborts;

use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::ptr;

use offramp_core::image::gpu::{CodeContents, Vendor};
use offramp_device_protocol::Console;
use offramp_gpu::driver::{
    Attribute, Connect, DriverApi, DriverLibrary, DriverResult, DriverTraits, GpuPlugin,
    PeerAddress, VendorDriver,
};
use offramp_gpu::driver_functions;
use offramp_plugin::{Failure, export_plugin};

/// HIP's column in [`DriverApi`].
const COLUMN: usize = 1;

/// The last is opened only to say that it is too old.
const SONAMES: [&str; 4] =
    ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "libamdhip64.so.5"];

/// The first release that loads the code objects of version 6, which LLVM makes from 20 on.
const FOR_CODE_OBJECT_6: (i32, i32) = (6, 3);

/// `hipDeviceAttributeWallClockRate`, in kilohertz.
const WALL_CLOCK_RATE: i32 = 10_017;

/// `hipHostMallocPortable`, `hipHostMallocMapped` and `hipHostMallocCoherent`.
pub const PINNED_FLAGS: u32 = 0x1 | 0x2 | 0x4000_0000;

/// `hipDeviceProp_tR0600`, whose layout is fixed for as long as it has that name.
#[repr(C, align(8))]
struct Properties {
    before: [u8; 1160],
    arch: [u8; 256],
    after: [u8; 56],
}

driver_functions! {
    struct HipVersionCall {
        get(version: &mut i32) = "hipRuntimeGetVersion";
    }
}

driver_functions! {
    struct HipCalls {
        properties(properties: &mut Properties, device: i32) = "hipGetDevicePropertiesR0600";
        get_device(device: &mut i32) = "hipGetDevice";
        set_device(device: i32) = "hipSetDevice";
        enable_peer(device: i32, flags: u32) = "hipDeviceEnablePeerAccess";
        copy_peer(to: usize, to_device: i32, from: usize, from_device: i32, size: usize, stream: usize)
            = "hipMemcpyPeerAsync";
    }
}

/// HIP's number for an attribute.
pub fn attribute_number(attribute: Attribute) -> i32 {
    match attribute {
        Attribute::IsIntegrated => 16,
        Attribute::MaxThreads(axis) => 26 + axis,
        Attribute::MaxBlocks(axis) => 29 + axis,
        Attribute::ThreadsPerProcessor => 57,
        Attribute::Processors => 63,
        Attribute::SeesHost => 65,
        Attribute::MaxSharedBytes => 74,
        Attribute::WarpSize => 87,
    }
}

struct Hip {
    /// Some releases tell it only when they have a device.
    release: Option<(i32, i32)>,
    own: HipCalls,
}

export_plugin!(offramp_plugin_amdgpu, GpuPlugin<Hip>);

fn describe(library: &DriverLibrary, code: i32) -> [*const c_char; 2] {
    // SAFETY: both functions have this type, and take any number.
    ["hipGetErrorName", "hipGetErrorString"].map(|symbol| unsafe {
        let get = library.function::<unsafe extern "C" fn(i32) -> *const c_char>(symbol);
        get.map_or(ptr::null(), |get| get(code))
    })
}

/// `ROCM_PATH`, then the loader's own folders, then the usual place. An old HIP comes after all those.
fn candidates() -> Vec<PathBuf> {
    let named = offramp_system::environment::path("ROCM_PATH").filter(|root| root.is_absolute());
    let folders: Vec<PathBuf> = named
        .map(|root| root.join("lib"))
        .into_iter()
        .chain(["".into(), "/opt/rocm/lib".into()])
        .collect();
    let in_each = |names: &[&str]| -> Vec<PathBuf> {
        folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
    };
    let (known, other) = SONAMES.split_at(2);
    [in_each(known), in_each(other)].concat()
}

impl Connect for Hip {
    const VENDOR: Vendor = Vendor::Amd;

    fn connect() -> Result<(DriverApi, Box<dyn VendorDriver>), Failure> {
        // SAFETY: a library of these names is HIP.
        unsafe {
            let library = DriverLibrary::open(&candidates(), describe)
                .map_err(|why| Failure::new(format_args!("there is no HIP runtime: {why}")))?;
            let mut version: i32 = 0;
            let told = HipVersionCall::find(library, 0)?.get(&mut version);
            let release = told.ok().map(|()| (version / 10_000_000, version / 100_000 % 100));
            let too_old = |found: String| {
                Failure::new(format_args!(
                    "the HIP runtime is too old: {found}, and HIP 6.0 is needed"
                ))
            };
            if let Some((major @ ..6, minor)) = release {
                return Err(too_old(format!("{} is HIP {major}.{minor}", library.name)));
            }
            let own = HipCalls::find(library, 0).map_err(|lack| too_old(lack.to_string()))?;
            Ok((DriverApi::find(library, COLUMN)?, Box::new(Self { release, own })))
        }
    }
}

impl VendorDriver for Hip {
    fn traits(&self) -> DriverTraits {
        const HIP: i32 = 5;
        const AMD: i32 = 1;
        DriverTraits {
            foreign: (HIP, AMD),
            hiding_variables: &[
                "HIP_VISIBLE_DEVICES",
                "ROCR_VISIBLE_DEVICES",
                "CUDA_VISIBLE_DEVICES",
                "GPU_DEVICE_ORDINAL",
            ],
            pinned_flags: PINNED_FLAGS,
            log_options: None,
            usual_threads: 256,
            heap_limit: None,
            max_grid_threads: u32::MAX.into(),
        }
    }

    fn attribute(&self, attribute: Attribute) -> i32 {
        attribute_number(attribute)
    }

    fn arch(&self, _api: &DriverApi, device: i32) -> DriverResult<String> {
        let mut properties = Properties { before: [0; _], arch: [0; _], after: [0; _] };
        // SAFETY: the call only writes the record.
        unsafe { self.own.properties(&mut properties, device) }?;
        Ok(CStr::from_bytes_until_nul(&properties.arch)
            .unwrap_or_default()
            .to_string_lossy()
            .into())
    }

    fn clock_frequency(&self, api: &DriverApi, device: i32) -> DriverResult<u64> {
        let mut kilohertz: i32 = 0;
        // SAFETY: the call only writes the value.
        unsafe { api.attribute(&mut kilohertz, WALL_CLOCK_RATE, device) }?;
        Ok(u64::from(kilohertz as u32) * 1000)
    }

    fn filling_blocks(&self, processors: u32) -> u32 {
        processors.saturating_mul(4)
    }

    fn jit_target(&self, arch: &str) -> Result<String, String> {
        Ok(arch.into())
    }

    fn objection(&self, contents: &CodeContents) -> Option<String> {
        let (major, minor) = self.release.filter(|&release| release < FOR_CODE_OBJECT_6)?;
        (contents.version >= 6).then(|| {
            format!(
                "its code object has version {}, which needs HIP 6.3, not {major}.{minor}; \
                 build it with -mcode-object-version=5",
                contents.version
            )
        })
    }

    fn place(&self, device: i32, _context: usize) -> usize {
        device as usize
    }

    fn current(&self) -> DriverResult<Option<usize>> {
        let mut device: i32 = 0;
        // SAFETY: the call only writes the number.
        unsafe { self.own.get_device(&mut device) }.map(|()| Some(device as usize))
    }

    unsafe fn make_current(&self, place: usize) -> DriverResult {
        // SAFETY: HIP checks the number.
        unsafe { self.own.set_device(place as i32) }
    }

    unsafe fn enable_peer(&self, peer: usize) -> DriverResult {
        // SAFETY: HIP checks the number.
        unsafe { self.own.enable_peer(peer as i32, 0) }
    }

    unsafe fn copy_peer(
        &self,
        to: PeerAddress,
        from: PeerAddress,
        size: usize,
        stream: usize,
    ) -> DriverResult {
        let (to_device, from_device) = (to.place as i32, from.place as i32);
        // SAFETY: the caller's promise.
        unsafe {
            self.own.copy_peer(to.address, to_device, from.address, from_device, size, stream)
        }
    }

    unsafe fn watch(&self, console: *const Console) {
        // SAFETY: the caller's promise.
        unsafe { aborts::watch(console) };
    }

    fn suspect(&self, cause: &'static str) {
        aborts::suspect(cause);
    }
}
