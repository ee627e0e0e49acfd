//! An image to compile, and what becomes of it.

use std::ffi::CStr;

use offramp_core::image::gpu::Vendor;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

/// The kernel that runs an image's constructors, if it has any.
pub const CONSTRUCTOR: &CStr = c"__offramp_construct";

/// The kernel that runs an image's destructors, if it has any.
pub const DESTRUCTOR: &CStr = c"__offramp_destruct";

/// The global in which the host stores the address of each of [`Compiled::imports`].
pub const IMPORT_TABLE: &CStr = c"__offramp_imports";

/// How a [`Vendor`] crosses to the compiler and into the cache.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Vendor")]
pub(crate) enum VendorTag {
    Nvidia,
    Amd,
}

/// What to compile for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// A shared object that the `sim` plugin runs.
    Simulator,
    /// PTX for an architecture such as `sm_80`, or a code object for one such as `gfx90a:xnack-`.
    Gpu(String),
    /// The same as for the simulator, with calls to the checker, as [`checked`](crate::checked) describes.
    Checked {
        /// Whether the device runtime's own variables and barriers are checked too.
        with_runtime: bool,
    },
}

impl Target {
    /// Whether the code is for the host's processor.
    pub fn is_simulated(&self) -> bool {
        !matches!(self, Self::Gpu(_))
    }
}

/// One image to compile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compilation<'a> {
    /// The bitcode.
    #[serde(with = "serde_bytes")]
    pub image: &'a [u8],
    /// The bitcode of the images that it imports from. The first to define a name provides it.
    #[serde(borrow)]
    pub providers: Vec<&'a Bytes>,
    /// What to compile for.
    pub target: Target,
}

impl<'a> Compilation<'a> {
    /// `image` with `providers`.
    pub fn new(
        image: &'a [u8],
        providers: impl IntoIterator<Item = &'a [u8]>,
        target: Target,
    ) -> Self {
        Self { image, providers: providers.into_iter().map(Bytes::new).collect(), target }
    }
}

/// What some bitcode is for, and what it defines and imports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BitcodeSymbols {
    /// Whose GPUs it is for.
    #[serde(with = "VendorTag")]
    pub vendor: Vendor,
    /// The GPU that it was built for, if it names one.
    pub built_for: Option<String>,
    /// What other images may use.
    pub defined: Vec<String>,
    /// What it needs, apart from intrinsics and math, each with whether it can do without.
    pub imported: Vec<(String, bool)>,
}

/// A variable that lives in a provider's loaded image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImportedVariable {
    /// The index in [`Compilation::providers`].
    pub provider: usize,
    /// The name that the provider's compiled image exports it by.
    pub symbol: String,
}

/// A kernel of a compiled image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompiledKernel {
    /// Its symbol.
    pub name: String,
    /// The size of each of its parameters, in bytes.
    pub parameter_sizes: Vec<usize>,
}

/// An image that is ready to load.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compiled {
    /// PTX text, an AMD code object, or a shared object for the simulator.
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// The warp size that the code relies on.
    pub warp_size: u32,
    /// Its kernels, with [`CONSTRUCTOR`] and [`DESTRUCTOR`] among them if it has those.
    pub kernels: Vec<CompiledKernel>,
    /// The variables whose addresses go in [`IMPORT_TABLE`], in order.
    pub imports: Vec<ImportedVariable>,
}
