//! What the plugins take the drivers to be, against the vendors' own headers.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use offramp_gpu::driver::{Attribute, DriverApi};
use xtask::compilers::Clang;
use xtask::{setup, shell};

/// Lets a function's parameters be compared with a list of sizes.
const PRELUDE: &str = "
template <unsigned long...> struct Sizes;
template <class Result, class... Parameters> auto sizes(Result (*)(Parameters...))
    -> Sizes<sizeof(Result), sizeof(Parameters)...> *;
";

struct DriverFunction {
    symbol: String,
    /// The size of each parameter.
    sizes: Vec<usize>,
}

/// Reads `name(to: usize, flags: u32) = "cuName" | "hipName"`, and takes the symbol in `column`.
fn read_declaration(declaration: &str, column: usize) -> Result<DriverFunction> {
    let size = |parameter: &str| match parameter.split_once(':').map(|(_, of)| of.trim()) {
        Some("u8") => Ok(1),
        Some("i32" | "u32") => Ok(4),
        Some(of) if of == "usize" || of.starts_with(['&', '*']) => Ok(size_of::<usize>()),
        _ => bail!("the size of `{parameter}` is not known"),
    };

    let parts = declaration.split_once('(').and_then(|(_, rest)| rest.split_once(')'));
    let (parameters, symbols) = parts.with_context(|| format!("cannot read `{declaration}`"))?;
    let symbol = symbols.split('"').nth(1 + 2 * column).context("a function has no symbol")?;
    let parameters = parameters.split(',').filter(|parameter| !parameter.trim().is_empty());
    Ok(DriverFunction {
        symbol: symbol.into(),
        sizes: parameters.map(size).collect::<Result<_>>()?,
    })
}

/// The functions of each `driver_functions!` in a source file under `host/devices`.
fn declared_in(file: &str, column: usize) -> Result<Vec<DriverFunction>> {
    let source = fs::read_to_string(shell::root().join("host/devices").join(file))?;
    let mut functions: Vec<DriverFunction> = Vec::new();
    for table in source.split("\ndriver_functions! {").skip(1) {
        let body = table.split_once("struct ").and_then(|(_, rest)| rest.split(['{', '}']).nth(1));
        for declaration in body.context("a table has no body")?.trim_end().split_terminator(';') {
            functions.push(read_declaration(declaration, column)?);
        }
    }
    ensure!(!functions.is_empty(), "{file} declares no functions");
    Ok(functions)
}

/// Every function that a plugin calls: its column of the shared table, and its own.
fn functions_of(plugin: &str, column: usize) -> Result<Vec<DriverFunction>> {
    let mut functions = declared_in("gpu/src/driver/api.rs", column)?;
    functions.extend(declared_in(&format!("{plugin}/src/lib.rs"), 0)?);
    Ok(functions)
}

fn check(
    header: &str,
    folder: &Path,
    functions: &[DriverFunction],
    facts: &[(String, i64)],
) -> Result<()> {
    let mut text = format!("#include <{header}>\n{PRELUDE}");
    for DriverFunction { symbol, sizes } in functions {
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
fn shared_facts(names: [&str; 11]) -> Vec<(String, i64)> {
    let [flags, attach] =
        [DriverApi::NON_BLOCKING, DriverApi::ATTACH_GLOBAL].map(|flag| flag as i32);
    let limits =
        [DriverApi::STACK_SIZE, DriverApi::FUNCTION_THREADS, DriverApi::FUNCTION_SHARED_BYTES];
    let errors = [
        DriverApi::OUT_OF_MEMORY,
        DriverApi::SHUT_DOWN,
        DriverApi::NO_DEVICE,
        DriverApi::NOT_FOUND,
        DriverApi::NOT_READY,
        DriverApi::KERNEL_FAULTS[8],
    ];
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
        "CUDA_ERROR_NOT_READY",
        "CUDA_ERROR_LAUNCH_FAILED",
    ]);
    for limit in ["CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM", "CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM"] {
        facts.push((format!("{limit}_Z - {limit}_X"), 2));
    }
    check("cuda.h", &setup::cuda_headers(), &functions_of("cuda", 0)?, &facts)
}

#[test]
fn a_wrong_declaration_is_found() -> Result<()> {
    let agrees = |declaration: &str| -> Result<bool> {
        let function = read_declaration(declaration, 0)?;
        Ok(check("cuda.h", &setup::cuda_headers(), &[function], &[]).is_ok())
    };
    assert!(agrees(r#"init(flags: u32) = "cuInit""#)?);
    assert!(!agrees(r#"init(flags: usize) = "cuInit""#)?);
    Ok(())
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
        "hipErrorNotReady",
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
    let mut functions = functions_of("amdgpu", 1)?;
    functions.retain(|DriverFunction { symbol, .. }| {
        !["hipGetDevicePropertiesR0600", "hipDeviceSetLimit"].contains(&symbol.as_str())
    });
    check("hip/hip_runtime_api.h", &setup::old_hip().join("usr/include"), &functions, &facts)
}
