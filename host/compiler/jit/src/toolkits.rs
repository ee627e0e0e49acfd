//! Finding LLVM, and the parts of CUDA and ROCm that compiling for a GPU needs.
//!
//! `bundled` is the `lib/offramp` folder of an installation, whose `toolkits` may have both.

use std::path::{Path, PathBuf};

use offramp_core::image::gpu::{Vendor, warp_size_of};
use offramp_system::environment;
use serde::{Deserialize, Serialize};

/// The oldest LLVM that reads clang 22's bitcode.
const OLDEST_LLVM: u32 = 22;

/// The programs that link AMD's and NVIDIA's code. Each vendor's folder in `bundled` has a stand-in.
pub const LINKERS: [&str; 2] = ["ld.lld", "clang-nvlink-wrapper"];

/// An installed LLVM.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Llvm {
    /// Its shared library.
    pub library: PathBuf,
    /// Its linker, since its C interface has none.
    pub linker: PathBuf,
}

impl Llvm {
    /// The one under `OFFRAMP_LLVM`, or else Debian's oldest that is new enough.
    pub fn find() -> Result<Self, String> {
        if let Some(prefix) = environment::path("OFFRAMP_LLVM") {
            let lacks =
                || format!("OFFRAMP_LLVM={} lacks lib/libLLVM.so or bin/ld.lld", prefix.display());
            return Self::under(&prefix).ok_or_else(lacks);
        }
        let mut versions = OLDEST_LLVM..OLDEST_LLVM + 10;
        versions.find_map(|version| Self::under(Path::new(&format!("/usr/lib/llvm-{version}")))).ok_or_else(|| {
            format!("bitcode needs LLVM {OLDEST_LLVM} or later; install llvm-22 and lld-22, or set OFFRAMP_LLVM to their prefix")
        })
    }

    fn under(prefix: &Path) -> Option<Self> {
        let is_library = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("libLLVM") && name.contains(".so")
        };
        let files =
            prefix.join("lib").read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.path()));
        let library = files.filter(is_library).filter(|path| path.is_file()).min()?;
        Some(Self {
            library,
            linker: Some(prefix.join("bin/ld.lld")).filter(|path| path.is_file())?,
        })
    }
}

/// The version of PTX that came with CUDA 13, which clang 22 never picks by itself.
pub const PTX_OF_CUDA_13: &str = "+ptx90";

/// The feature that picks a version of PTX with all that the device runtime uses.
pub fn ptx_feature(arch: &str) -> &'static str {
    match arch.trim_start_matches("sm_").trim_end_matches(char::is_alphabetic).parse::<u32>() {
        Ok(88 | 110) => PTX_OF_CUDA_13,
        Ok(100..) => "+ptx88",
        _ => "+ptx80",
    }
}

const LIBDEVICE: &str = "nvvm/libdevice/libdevice.10.bc";

/// The CUDA folder whose `ptxas` is on the `PATH`, which is the only one that flang can find.
pub fn cuda_on_path() -> Option<PathBuf> {
    let ptxas = environment::paths("PATH")
        .into_iter()
        .map(|folder| folder.join("ptxas"))
        .find(|file| file.is_file())?;
    Some(ptxas.canonicalize().ok()?.ancestors().nth(2)?.into())
        .filter(|root: &PathBuf| is_cuda(root))
}

fn is_cuda(root: &Path) -> bool {
    [LIBDEVICE, "bin/ptxas", "bin/nvlink", "include"].iter().all(|part| root.join(part).exists())
}

/// Each CUDA folder with `ptxas`, `nvlink` and the math library, the preferred one first.
pub fn all_cuda(bundled: &Path) -> impl Iterator<Item = PathBuf> {
    let usual = ["/usr/local/cuda".into(), bundled.join("toolkits/cuda")];
    let named = [environment::path("CUDA_HOME"), environment::path("CUDA_PATH"), cuda_on_path()]
        .into_iter()
        .flatten();
    named.chain(usual).filter(|root| is_cuda(root))
}

/// The first of [`all_cuda`].
pub fn cuda(bundled: &Path) -> Result<PathBuf, String> {
    all_cuda(bundled).next().ok_or_else(|| {
        format!("no CUDA toolkit has bin/ptxas, bin/nvlink and {LIBDEVICE}; install one and set CUDA_HOME")
    })
}

/// The folder with ROCm's device libraries.
pub fn rocm(bundled: &Path) -> Result<PathBuf, String> {
    let roots = environment::path("ROCM_PATH")
        .into_iter()
        .chain(["/opt/rocm".into(), bundled.join("toolkits/rocm")]);
    let mut folders =
        roots.flat_map(|root| [root.join("amdgcn/bitcode"), root.join("lib/amdgcn/bitcode")]);
    folders.find(|folder| folder.join("ocml.bc").is_file()).ok_or_else(|| {
        "no ROCm has amdgcn/bitcode/ocml.bc; install its device libraries and set ROCM_PATH".into()
    })
}

/// Whether a function is from NVIDIA's libdevice or AMD's device libraries.
pub fn is_vendor_math(name: &str) -> bool {
    ["__nv_", "__ocml_", "__ockl_"].iter().any(|prefix| name.starts_with(prefix))
}

/// The bitcode files of the vendor's math library for `arch`, in the order to link them.
pub fn math_library(bundled: &Path, arch: &str) -> Result<Vec<PathBuf>, String> {
    if Vendor::of_arch(arch) == Some(Vendor::Nvidia) {
        return Ok(vec![cuda(bundled)?.join(LIBDEVICE)]);
    }
    let folder = rocm(bundled)?;
    let model = arch.trim_start_matches("gfx").split(':').next().unwrap_or_default();
    let wide = if warp_size_of(arch) == 64 { "on" } else { "off" };
    let names = format!(
        "ocml ockl oclc_daz_opt_off oclc_unsafe_math_off oclc_finite_only_off oclc_correctly_rounded_sqrt_on \
         oclc_wavefrontsize64_{wide} oclc_isa_version_{model} oclc_abi_version_600"
    );
    // Later releases have dropped some of the switches.
    Ok(names
        .split(' ')
        .map(|name| folder.join(format!("{name}.bc")))
        .filter(|file| file.is_file())
        .collect())
}
