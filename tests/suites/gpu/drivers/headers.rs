//! What the plugins take the drivers to be, against the vendors' own headers.

use std::fs;
use std::path::Path;

use anyhow::Result;
use offramp_gpu::driver::{Api, Attribute, Signature};
use xtask::compilers::Clang;
use xtask::{setup, shell};

/// Lets a function's parameters be compared with a list of sizes.
const PRELUDE: &str = "
template <unsigned long...> struct Sizes;
template <class Result, class... Parameters> auto sizes(Result (*)(Parameters...))
    -> Sizes<sizeof(Result), sizeof(Parameters)...> *;
";

fn check(
    header: &str,
    folder: &Path,
    functions: &[Signature],
    facts: &[(String, i64)],
) -> Result<()> {
    let mut text = format!("#include <{header}>\n{PRELUDE}");
    for (symbol, sizes) in functions {
        let sizes: String = sizes.iter().map(|size| format!(", {size}")).collect();
        text +=
            &format!("static_assert(__is_same(decltype(sizes(&{symbol})), Sizes<4{sizes}> *));\n");
    }
    for (expression, value) in facts {
        text += &format!("static_assert(({expression}) == {value});\n");
    }
    let file = tempfile::Builder::new().suffix(".cpp").tempfile()?;
    fs::write(&file, text)?;
    let mut clang = Clang::V22.compiler(file.path());
    clang.args([
        "-fsyntax-only",
        "-D__HIP_PLATFORM_AMD__",
        "-D__HIP_DISABLE_CPP_FUNCTIONS__",
        "-isystem",
    ]);
    shell::output(clang.arg(folder)).map(drop)
}

/// The constants that the vendors share, given one vendor's names for them.
fn shared_facts(names: [&str; 10]) -> Vec<(String, i64)> {
    let [flags, attach] = [Api::NON_BLOCKING, Api::ATTACH_GLOBAL].map(|flag| flag as i32);
    let limits = [Api::STACK_SIZE, Api::FUNCTION_THREADS, Api::FUNCTION_SHARED_BYTES];
    let errors =
        [Api::OUT_OF_MEMORY, Api::SHUT_DOWN, Api::NO_DEVICE, Api::NOT_FOUND, Api::KERNEL_FAULTS[8]];
    let values = [flags, attach].into_iter().chain(limits).chain(errors);
    names.into_iter().map(String::from).zip(values.map(i64::from)).collect()
}

/// The plugin's other constants are cudarc's, which are generated from this header.
#[test]
fn cuda_agrees() -> Result<()> {
    let mut facts = shared_facts([
        "CU_STREAM_NON_BLOCKING",
        "CU_MEM_ATTACH_GLOBAL",
        "CU_LIMIT_STACK_SIZE",
        "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
        "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
        "CUDA_ERROR_OUT_OF_MEMORY",
        "CUDA_ERROR_DEINITIALIZED",
        "CUDA_ERROR_NO_DEVICE",
        "CUDA_ERROR_NOT_FOUND",
        "CUDA_ERROR_LAUNCH_FAILED",
    ]);
    for limit in ["CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM", "CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM"] {
        facts.push((format!("{limit}_Z - {limit}_X"), 2));
    }
    check("cuda.h", &setup::cuda_headers(), &offramp_plugin_cuda::signatures(), &facts)
}

#[test]
fn hip_agrees() -> Result<()> {
    let mut facts = shared_facts([
        "hipStreamNonBlocking",
        "hipMemAttachGlobal",
        "hipLimitStackSize",
        "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
        "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
        "hipErrorOutOfMemory",
        "hipErrorDeinitialized",
        "hipErrorNoDevice",
        "hipErrorNotFound",
        "hipErrorLaunchFailure",
    ]);
    for (name, attribute) in [
        ("WarpSize", Attribute::WarpSize),
        ("MultiprocessorCount", Attribute::Processors),
        ("MaxThreadsPerMultiProcessor", Attribute::ThreadsPerProcessor),
        ("MaxBlockDimX", Attribute::MaxThreads(0)),
        ("MaxBlockDimZ", Attribute::MaxThreads(2)),
        ("MaxGridDimX", Attribute::MaxBlocks(0)),
        ("MaxGridDimZ", Attribute::MaxBlocks(2)),
        ("MaxSharedMemoryPerBlock", Attribute::MaxSharedBytes),
        ("PageableMemoryAccess", Attribute::SeesHost),
        ("Integrated", Attribute::IsIntegrated),
    ] {
        facts.push((
            format!("hipDeviceAttribute{name}"),
            offramp_plugin_amdgpu::attribute_number(attribute).into(),
        ));
    }
    let flags = "hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent";
    facts.push((flags.into(), offramp_plugin_amdgpu::PINNED_FLAGS.into()));
    // Debian's header is that of HIP 5.2, which lacks these.
    facts.retain(|(name, _)| name != "hipLimitStackSize");
    let mut functions = offramp_plugin_amdgpu::signatures();
    functions.retain(|(symbol, _)| {
        !["hipGetDevicePropertiesR0600", "hipDeviceSetLimit"].contains(symbol)
    });
    check("hip/hip_runtime_api.h", &setup::old_hip().join("usr/include"), &functions, &facts)
}
