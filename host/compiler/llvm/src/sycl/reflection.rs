//! What a kernel may ask about the device that it is lowered for.

use offramp_core::image::gpu::{Vendor, warp_size_of};
use offramp_jit::sycl::LoweringTarget;

/// What the name of every builtin starts with.
pub const BUILTIN_PREFIX: &str = "__acpp_sscp_";

/// The most work items in a group.
pub const MAX_GROUP: u32 = 1024;

/// The work items in a sub-group.
pub fn sub_group_size(destination: &LoweringTarget) -> u32 {
    match destination {
        LoweringTarget::Cpu(_) => 1,
        LoweringTarget::Gpu(_, arch) => warp_size_of(arch),
    }
}

/// What `jit_reflect_QUERY` gives, in AdaptiveCpp's numbering, or `None` if it is not known.
pub fn reflect(destination: &LoweringTarget, query: &str) -> Option<u64> {
    let model = |prefix: &str, radix: u32| {
        let digits = destination.processor().trim_start_matches(prefix);
        let digits = digits.trim_end_matches(|c: char| !c.is_digit(radix));
        u64::from_str_radix(digits, radix).unwrap_or(0)
    };

    let is_cpu: bool = matches!(destination, LoweringTarget::Cpu(_));
    let (compiler, runtime, vendor, arch) = match destination {
        LoweringTarget::Cpu(_) => (3, 4, 0, 0),
        LoweringTarget::Gpu(Vendor::Nvidia, _) => (1, 0, 4318, model("sm_", 10)),
        LoweringTarget::Gpu(Vendor::Amd, _) => (2, 1, 1022, model("gfx", 16)),
    };

    Some(match query {
        "compiler_backend" => compiler,
        "runtime_backend" => runtime,
        "target_vendor_id" => vendor,
        "target_arch" => arch,
        "target_is_cpu" => is_cpu.into(),
        "target_is_gpu" => (!is_cpu).into(),
        "target_has_independent_forward_progress" => {
            (matches!(destination, LoweringTarget::Gpu(Vendor::Nvidia, _)) && arch >= 70).into()
        }
        _ => match query.strip_prefix("knows_")? {
            known if known.starts_with("knows_") => 0,
            known => reflect(destination, known).is_some().into(),
        },
    })
}

/// The value of a builtin that the JIT answers by itself.
pub fn constant(
    destination: &LoweringTarget,
    builtin: &str,
    sizes_fit_in_int: bool,
) -> Option<u64> {
    match builtin.strip_prefix(BUILTIN_PREFIX)? {
        "if_global_sizes_fit_in_int" => Some(sizes_fit_in_int.into()),
        name => reflect(
            destination,
            name.strip_prefix("jit_reflect_").or(name.strip_prefix("s2_reflect_"))?,
        ),
    }
}
