//! Lowering one kernel of an HCF object, whose bitcode is for no device yet, to an ordinary image.

use offramp_core::image::gpu::Vendor;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::Jit;
use crate::compilation::VendorTag;
use crate::protocol::JitJob;

/// What a kernel is lowered for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LoweringTarget {
    /// A shared object for the `cpu` plugin, for a level such as `x86-64-v3`.
    Cpu(String),
    /// Bitcode with a real kernel, for an architecture such as `sm_80` or `gfx90a`.
    Gpu(#[serde(with = "VendorTag")] Vendor, String),
}

impl LoweringTarget {
    /// This machine's processor. The level is in the cache's key, so machines can share a home.
    pub fn host() -> Self {
        Self::Cpu(offramp_system::arch::cpu_level().into())
    }

    /// What suits a device with this plugin and architecture, if anything does.
    pub fn of_device(plugin: &str, arch: &str) -> Option<Self> {
        // The simulator takes either vendor's code, unless this says which.
        let chosen = || offramp_system::environment::text("OFFRAMP_SIM_VENDOR").unwrap_or_default();
        let arch: &str = match arch {
            // LLVM's plugins launch nothing but OpenMP regions.
            _ if plugin == "legacy" => return None,
            offramp_system::arch::NAME => return Some(Self::host()),
            "bitcode" if chosen() == "amd" => Vendor::Amd.default_arch(),
            "bitcode" => Vendor::Nvidia.default_arch(),
            gpu => gpu,
        };
        // A GPU's features matter only to the compilation that follows.
        Some(Self::Gpu(Vendor::of_arch(arch)?, arch.split(':').next()?.into()))
    }

    /// The processor's name.
    pub fn processor(&self) -> &str {
        let (Self::Cpu(name) | Self::Gpu(_, name)) = self;
        name
    }
}

/// What is known of a parameter before the launch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownParameter {
    /// Its size in the parameter table, which the code must agree with.
    pub size: usize,
    /// Whether the table calls it a pointer.
    pub is_pointer: bool,
    /// Whether no other parameter reaches what it points to.
    pub is_restrict: bool,
    /// The bits of the constant that it becomes. It is still passed.
    pub value: Option<u64>,
}

/// One kernel to lower. All of it is in the cache's key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lowering<'a> {
    /// The bitcode.
    #[serde(with = "serde_bytes")]
    pub image: &'a [u8],
    /// The bitcode of the images that it imports from. The first to define a name provides it.
    #[serde(borrow)]
    pub providers: Vec<&'a Bytes>,
    /// The kernel's symbol.
    pub kernel: &'a str,
    /// Its parameters.
    pub parameters: Vec<KnownParameter>,
    /// Whether it was compiled with `global-sizes-fit-in-int`.
    pub sizes_fit_in_int: bool,
    /// What to lower it for.
    pub destination: LoweringTarget,
}

impl<'a> Lowering<'a> {
    /// Adds the bitcode of another provider.
    pub fn import_from(&mut self, provider: &'a [u8]) {
        self.providers.push(Bytes::new(provider));
    }
}

/// An image with one kernel, which takes the parameters of the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lowered {
    /// A shared object for the host, or nvptx64 or amdgcn bitcode.
    #[serde(with = "serde_bytes")]
    pub image: Vec<u8>,
    /// The kernel's name there, which has only the characters that PTX allows.
    pub kernel: String,
}

impl Jit {
    /// Lowers one kernel.
    pub fn lower(&self, lowering: Lowering<'_>) -> Result<Lowered, String> {
        let (kernel, processor) = (lowering.kernel, lowering.destination.processor());
        let description: String = format!("SYCL kernel {kernel:.200} for {processor}");
        self.ask(JitJob::Lower(lowering), &description)
    }
}
